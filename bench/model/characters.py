"""Control characters. Text from a host, a file or a user must not steer a terminal or break a generated file."""

from __future__ import annotations

import re
from collections.abc import Callable

_UNKNOWN = "\ufffd"
_UNFIT_FOR_DOCUMENTS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def _space_or_mark(character: str) -> str:
    return " " if character.isspace() else _UNKNOWN


def printable(text: str, stand_in: str | Callable[[str], str] = _space_or_mark) -> str:
    """The text on one line, with `stand_in` in place of each character that cannot be printed."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else stand_in(each) if callable(stand_in) else stand_in for each in text)


def escaped(text: str) -> str:
    """For text that is to be judged: nothing in it is hidden, or acts on the terminal."""
    return printable(text, lambda character: ascii(character)[1:-1])


def printable_in_document(text: str) -> str:
    """A report keeps line breaks, wide spaces and joiners. It loses only what XML forbids, or what reorders text."""
    return _UNFIT_FOR_DOCUMENTS.sub(_UNKNOWN, text.replace("\r\n", "\n"))
