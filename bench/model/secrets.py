"""Secret vars. A mark stands for the value in the scenario and in all that is stored."""

from __future__ import annotations

import re

MARK = re.compile(r"@secret:(\w+)@")  # a plain word to the shell, so that no quoting changes it
_PASSWORD_NAME = re.compile(
    r"passw|passphrase|secret|token(?!s)|credential|(?:api|access|private)_?key"
    r"|(?<!by)pass$|pwd$|(?:^|_)(?:pw|key|auth|psk|chap)$",
    re.IGNORECASE,
)


def mark_of(name: str) -> str:
    return f"@secret:{name}@"


def is_named_like_a_password(name: str) -> bool:
    return bool(_PASSWORD_NAME.search(name))
