"""Turns the bytes of a user's file into text."""

from __future__ import annotations

import codecs

_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(data: bytes) -> str:
    """The text of UTF-8, or of what Windows writes. A byte that has no character becomes U+FFFD."""
    data = data.removeprefix(codecs.BOM_UTF8)  # a file keeps this mark when Windows-1252 text is appended to it
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    import chardet  # only the commands that read a file pay for loading it

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    # chardet names no encoding where over 1% of the bytes are control characters, as in a log with colour codes.
    return found["encoding"] or "cp1252"
