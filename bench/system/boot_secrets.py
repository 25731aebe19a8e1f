"""Takes secrets out of a kernel command line, which may carry iSCSI passwords, keys and provisioning tokens."""

from __future__ import annotations

import re
from itertools import takewhile

HIDDEN = "[hidden]"

_WORD = re.compile(r'(?:[^\s"]|"[^"]*"?)+')
_SECRET_NAME = re.compile(
    r"(?<!by)pass(?!through|ive)|pwd?\b|secret|token|(?<!hot)key(?!map|board|table)|cred|auth|chap|psk|cookie|licen[sc]e"
    r"|setenv|user[-_]?data|seed|hash(?:ed)?\b|crypt(?!device)|\bpin\b",
    re.IGNORECASE,
)
# A login before an address, a URL (whose path or query may be a token), or an option list with a secret in it.
_SECRET_VALUE = re.compile(r":.*@|://|(?:pass|secret|token|key|cred)[\w.-]*[=:]", re.IGNORECASE)
_HARMLESS_VALUE = re.compile(r"on|off|[01YN]|yes|no|true|false|auto")


def without_secrets(command_line: str) -> str:
    """The kernel's own options. What follows `--` is for init, and may be anything."""
    return " ".join(map(_without_secret, takewhile(lambda word: word != "--", _WORD.findall(command_line))))


def _without_secret(word: str) -> str:
    name, equals, value = word.partition("=")
    if _SECRET_VALUE.search(name):
        return HIDDEN
    if equals and not _HARMLESS_VALUE.fullmatch(value) and (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value)):
        return f"{name}={HIDDEN}"
    return word
