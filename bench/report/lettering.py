"""Measures and wraps a chart's text without drawing it, so that a chart is laid out in one pass."""

from __future__ import annotations

import logging
import re
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font

from bench.model.characters import printable_in_document

FONT = "DejaVu Sans"  # comes with matplotlib, and is wider than whatever a browser puts in its place
_MEASURED_AT = 100
_BEFORE_UNIT = re.compile(r"(?<=\d) (?:[µm]?s|\w+/s)\b")


@cache
def _font(bold: bool) -> FT2Font:
    font = FT2Font(findfont(FontProperties(family=[FONT], weight="bold" if bold else "normal")))
    font.set_size(_MEASURED_AT, 72)
    return font


@cache
def _advance(character: str, bold: bool) -> float:
    if unicodedata.east_asian_width(character) in "WF" or not _font(bold).get_char_index(ord(character)):
        return 1.15
    return _font(bold).load_char(ord(character)).linearHoriAdvance / 65536 / _MEASURED_AT


def fallback_fonts(text: str) -> list[str]:
    """The families of installed fonts that have the characters which `FONT` lacks, such as Chinese ones."""
    return list(dict.fromkeys(filter(None, (_fallback(each) for each in text if not each.isascii()))))


@cache
def _fallback(character: str) -> str | None:
    if _font(False).get_char_index(ord(character)):
        return None
    return next((family for family in _installed() if ord(character) in _characters(family)), None)


@cache
def _installed() -> dict[str, list[str]]:
    """Each family's files, with sans-serif families first. matplotlib's own list misses fonts installed after it."""
    # Many such fonts have no bold, and matplotlib would say so on the terminal.
    logging.getLogger("matplotlib.font_manager").addFilter(lambda record: "font weight" not in str(record.msg))
    families: dict[str, list[str]] = {}
    for path in sorted(findSystemFonts(), key=lambda path: ("sans" not in Path(path).name.lower(), path)):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
            font = FT2Font(path)
            if font.scalable:
                families.setdefault(font.family_name, []).append(path)
    return families


@cache
def _characters(family: str) -> frozenset[int]:
    """Also makes the family known to matplotlib."""
    paths = _installed()[family]
    try:
        for path in set(paths) - {entry.fname for entry in fontManager.ttflist}:
            fontManager.addfont(path)
        return frozenset(FT2Font(paths[0]).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()


def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width of the longest line, in inches."""
    return max(sum(_advance(character, bold) for character in line) for line in text.split("\n")) * size / 72 * 1.02


def text_height(text: str, size: float) -> float:
    return (text.count("\n") + 1) * size * 1.25 / 72


def wrap(text: str, width: float, size: float, *, lines: int = 2, bold: bool = False) -> str:
    """Fits text into a width in inches. What does not fit goes from the middle: long names differ at their ends."""
    rest = " ".join(printable_in_document(text).split())
    done: list[str] = []
    while (fits := _fitting(rest, width, size, bold)) < len(rest):
        if len(done) == lines - 1:
            tail = _fitting(rest[::-1], width - text_width("…", size, bold), size, bold)
            head = tail // 2 if lines == 1 else 0
            rest = f"{rest[: max(head - 1, 0)]}…{rest[len(rest) - tail + head :]}"
            break
        cut = rest.rfind(" ", 0, fits + 1)
        if _BEFORE_UNIT.match(rest, max(cut, 0)):
            cut = rest.rfind(" ", 0, cut)
        if cut < fits // 3:
            cut = max(rest.rfind(mark, 0, fits) for mark in "-_/,:") + 1
        if cut <= fits // 3:
            cut = fits
        done.append(rest[:cut].rstrip())
        rest = rest[cut:].lstrip()
    return "\n".join([*done, rest])


def _fitting(text: str, width: float, size: float, bold: bool) -> int:
    """How many characters fit: at least one."""
    used = 0.0
    for count, character in enumerate(text):
        used += text_width(character, size, bold)
        if used > width:
            return max(count, 1)
    return len(text)
