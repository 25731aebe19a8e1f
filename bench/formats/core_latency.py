"""The output of `core-to-core-latency`: its table, also as a web page flattens it, and its CSV."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from bench.formats.base import Unusable
from bench.formats.sheets import cell_text, decimal_mark, number, quoted
from bench.model.latency_matrix import Matrix

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# After a cell comes its standard error, whose ± may not have survived the file's encoding.
_CELL = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(?:(?:[^\x00-\x7f]{1,3}|\+/?-|\?{1,2})[0-9.]+)?")
_REMEDY = "Save the tool's whole output: core-to-core-latency > FILE 2>&1."


def parse_matrices(text: str) -> list[Matrix]:
    """One for each benchmark that the tool ran. Where a file has both forms, the table names the CPUs and wins."""
    text = _COLOUR.sub("", text).replace("\0", "").replace("\ufeff", "")
    model = re.search(r"\bCPU: (.{1,80}?)\s+Num cores", text)
    try:
        matrices = _tables_or_sheets(text, model[1] if model else "")
    except (ValueError, csv.Error) as error:
        raise Unusable(f"{str(error).rstrip('.')}. {_REMEDY}") from None
    if not matrices:
        raise Unusable(f"it holds no table or CSV of core-to-core-latency. {_REMEDY}")
    if not all(latency > 0 for matrix in matrices for row in matrix.rows for latency in row):
        raise Unusable("a latency in it is zero or less, so the tool's clock failed. Measure again.")
    return matrices


def _tables_or_sheets(text: str, model: str) -> list[Matrix]:
    try:
        matrices = [Matrix(rows, cpus, model) for cpus, rows in _tables(text)]
    except ValueError:
        # Whole numbers between tabs can begin as a table does.
        if "\t" in text:
            with contextlib.suppress(ValueError, csv.Error):
                if sheets := list(_csv_matrices(text)):
                    return sheets
        raise
    return matrices or list(_csv_matrices(text))


def _tables(text: str) -> Iterator[tuple[list[int], list[list[float]]]]:
    # Line breaks are not relied on. A table is a run of numbers: the CPUs, then each CPU with its row.
    words = [word for word in re.sub(r"Num [a-z ]+: *[0-9]+", "Num", text).split() if word not in ("-", ">", "|")]
    for is_numeric, run in groupby(map(_CELL.fullmatch, words), bool):
        matches = list(filter(None, run)) if is_numeric else []
        cells = [float(cell[1]) for cell in matches]
        size = cells.index(cells[0], 1) if cells and cells[0] in cells[1:] else 0
        cpus, body = cells[:size], cells[size:]
        if size < 2 or len(set(cpus)) < size or not all(cpu.is_integer() for cpu in cpus):
            continue
        is_full = body[size : size + 1] == cpus[1:2] and len(body) >= size * size
        if not is_full and body[1:2] != cpus[1:2]:
            continue
        rows, at = [], 0
        for index, cpu in enumerate(cpus):
            width = size - 1 if is_full else index
            if body[at : at + 1] != [cpu] or len(body) <= at + width:
                raise ValueError(f"its table is cut short or damaged at the row of CPU {cpu:.0f}")
            rows.append(body[at + 1 : at + 1 + width])
            at += 1 + width
        if at < len(body) and all(cell[0] == cell[1] for cell in matches):  # a ± would prove it a table
            raise ValueError(f"its table has more numbers than {size} CPUs give")
        yield list(map(int, cpus)), _lower_half(rows) if is_full else rows


def _lower_half(rows: Sequence[Sequence[float]]) -> list[list[float]]:
    """Of rows that lack only the diagonal: the mean of the two ways."""
    return [[(row[other] + rows[other][one - 1]) / 2 for other in range(one)] for one, row in enumerate(rows)]


def _csv_matrices(text: str) -> Iterator[Matrix]:
    lines = text.splitlines()
    separator = next((mark for mark in ";\t|" if sum(mark in line for line in lines) * 2 > len(lines)), ",")
    numbered = [
        (line, list(map(cell_text, cells)))
        for line, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)
        if len(cells) > 1 and any(map(str.strip, cells)) and re.fullmatch(r"[\s0-9.,eE+-]*", "".join(cells))
    ]
    mark = decimal_mark((line, cell) for line, cells in numbered for cell in cells if cell)
    rows = [[number(cell, mark) for cell in cells if cell] for _, cells in numbered]
    if len(rows) > 2 and len(rows[0]) > 1 and rows[0] == [row[0] for row in rows[1:]]:  # CPUs along the top and side
        text = " ".join(f"{value:f}" for row in rows for value in row)
        if labelled := [Matrix(latencies, cpus) for cpus, latencies in _tables(text)]:
            yield from labelled
            return
    at = 0
    while at < len(rows):
        first, cells = numbered[at]
        is_full = not cells[0]
        size = len(rows[at]) + 1 if is_full else len(cells)
        widths = [size - 1] * size if is_full else list(range(1, size))
        block = rows[at : at + len(widths)]
        spare = not is_full and at + len(widths) - 1 == len(rows) and size > 2
        for index, width in enumerate(widths[:-1] if spare else widths):
            # A last row without the empty cells after it may end in the middle of a number.
            if index >= len(block) or len(block[index]) != width or (not is_full and numbered[at + index][1][-1]):
                line = numbered[at + index - 1][0] + 1 if index else first
                found = f"is {quoted(lines[line - 1])}" if line <= len(lines) else "is missing"
                raise ValueError(
                    f"the matrix of {size} CPUs from line {first} is cut short or damaged: "
                    f"line {line} should hold {width} number{'s' * (width > 1)}, and {found}"
                )
        yield Matrix(_lower_half(block) if is_full else [[], *block], spare_column=spare)
        at += len(widths)
