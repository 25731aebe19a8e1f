"""CSV as spreadsheets save it: any separator, title rows, local number formats, and text that looks like a formula."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, TextIO

_SEPARATORS = ",;\t|"
_TITLE_LINES = 40
_FORMULA = re.compile(r"'*[=+\-@\s]")
_DEBRIS = re.compile(r"\x00|\x1b\[[0-9;]*m")  # padding, and the colours of a terminal
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,3})?"
_GROUPS = r"[1-9][0-9]{0,2}(?:[%s '’][0-9]{3})+"
_NUMBER_WITH = {
    ".": re.compile(rf"[+-]?(?:(?:[0-9]+|{_GROUPS % ','})(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"),
    ",": re.compile(rf"[+-]?(?:[0-9]+|{_GROUPS % '.'})(?:,[0-9]+)?{_EXPONENT}"),
}
_GROUP_MARKS = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


class BadLine(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]  # lower case, with _ between words


def guard(text: str) -> str:
    """Text that a spreadsheet will not run. `cell_text` takes the mark off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    text = unicodedata.normalize("NFC", _DEBRIS.sub("", cell).strip())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def keyword(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).strip(" \t\"'.\ufeff").lower())


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def find_header(text: str, known: Collection[str], at_least: int) -> Header | None:
    for number, line in enumerate(islice(io.StringIO(text[:65536], newline=None), _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            names = [keyword(cell) for cell in line.rstrip("\n").split(separator)]
            if len(set(names).intersection(known)) >= at_least:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                return Header(number, separator, [keyword(cell) for cell in cells])
    return None


def data_rows(text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and cells, as many as the header has. Blank rows and repeats of the header are left out."""
    width = len(header.names)
    named = max(index for index, name in enumerate(header.names) if name) + 1
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = header.line + reader.line_num
            joined = "".join(cells).strip()
            if not joined or joined == "```" or _is_header(cells, header):
                continue
            if len(cells) != width:
                if len(cells) < named:
                    cause = "Is the file cut short? Complete or remove the line."
                    raise BadLine(line, f"it has {len(cells)} of the header's {named} cells. {cause}")
                if "".join(cells[width:]).strip():
                    cause = f"Put quotes around a cell that holds {header.separator!r}."
                    raise BadLine(line, f"it has {len(cells)} cells, and the header {width}. {cause}")
                cells = [*cells, *[""] * width][:width]
            yield line, cells
    except csv.Error as error:
        raise BadLine(header.line + reader.line_num, f"it is not CSV ({error}). Check its quotes.") from None


def _is_header(cells: list[str], header: Header) -> bool:
    """The header comes again in the middle of files that were joined with `cat`."""
    return cells[0].strip("\ufeff ").lower() == header.names[0] and list(map(keyword, cells)) == header.names


def decimal_mark(cells: Iterable[tuple[int, str]]) -> str:
    """The mark that a whole column uses: `1,234` alone could be either, but not beside `12,5` or `12.5`."""
    numbered = [(line, _digits(cell)) for line, cell in cells]
    if not any("," in text or text.count(".") > 1 for _, text in numbered):
        return "."
    sure: dict[str, tuple[int, str]] = {}
    for line, text in numbered:
        fitting = [mark for mark, form in _NUMBER_WITH.items() if form.fullmatch(text)]
        if len(fitting) == 1:
            sure.setdefault(fitting[0], (line, text))
    remedy = "Write all numbers with a decimal point and no mark between thousands."
    if len(sure) == 2:
        (line, text), (other_line, other) = sure[","], sure["."]
        raise BadLine(line, f"{quoted(text)} and {quoted(other)} on line {other_line} differ in decimal mark. {remedy}")
    for line, text in () if sure else numbered:
        if "," in text and _NUMBER_WITH[","].fullmatch(text):
            raise BadLine(line, f"the comma in {quoted(text)} may mark decimals or thousands. {remedy}")
    return next(iter(sure), ".")


def number(cell: str, mark: str = ".") -> float:
    text = _digits(cell)
    if not _NUMBER_WITH[mark].fullmatch(text):
        raise ValueError(f"{quoted(cell.strip())} is not a number")
    value = float(text.translate(_GROUP_MARKS[mark]))
    if abs(value) > 1e100:
        raise ValueError(f"{quoted(text)} is too large")
    return value


def _digits(cell: str) -> str:
    return (cell if cell.isascii() else unicodedata.normalize("NFKC", cell)).strip()


def write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_written_cell, columns))
    writer.writerows(map(_written_cell, row) for row in rows)


def _written_cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(re.sub("\r\n?", "\n", value) if "\r" in value else value)  # csv would not quote a bare CR
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return None if isinstance(value, float) and not math.isfinite(value) else value
