"""The tables of a fleet's results, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bench.analysis.fleet import COUNTED, FleetComparison, FleetLadder
from bench.analysis.pooling import Pool
from bench.analysis.requirements import shown_status
from bench.analysis.rows import Row, summary_rows, telling_point
from bench.analysis.run_data import OVERALL
from bench.analysis.wording import (
    format_change,
    format_interval,
    format_value,
    series_label,
    series_title,
)
from bench.report.document import Cell, Table, verdict_cell
from bench.report.requirements import status_cell

_CHANGE = ("change", "95% interval", "verdict")
_Line = tuple[str, str, Pool]  # its two names, and its figures


def ladder_tables(ladder: FleetLadder) -> Iterator[Table]:
    for comparisons, are_totals in ((ladder.steps, False), (ladder.totals, True)):
        by_title: dict[str, list[_Line]] = {}
        for each in comparisons:
            name, rows = each.mean.new.state, summary_rows(each.mean.headline_rows)
            against = f"{'in total, ' * are_totals}against {each.mean.base.state}"
            if ladder.totals and not are_totals and each.kind == "step":
                against = "each step against the one before"
            for row in rows:
                line = name, telling_point(row, rows), each.pool(row)
                by_title.setdefault(f"{series_title(row)}; {against}", []).append(line)
        yield from (_pooled(("state", "point"), lines, title) for title, lines in by_title.items())


def pooled_tables(fleet: FleetComparison) -> Iterator[Table]:
    """Every point of each headline, and then the other metrics."""
    by_title: dict[tuple[str, str], list[_Line]] = {}
    for row in fleet.mean.headline_rows:
        title = f"{row.workload}: {series_label(row)}"
        by_title.setdefault(("", title), []).append(("", row.point, fleet.pool(row)))
    others = [row for row in summary_rows(fleet.mean.rows) if row.series not in fleet.mean.headline_series]
    for row in others:
        line = series_label(row), telling_point(row, others), fleet.pool(row)
        by_title.setdefault(("metric", f"{row.workload}: other metrics"), []).append(line)
    yield from (_pooled((first, "point"), lines, title) for (first, title), lines in by_title.items())


def host_table(fleet: FleetComparison, row: Row, most: int | None = None) -> Table:
    """The worst host first. Of more than `most`, those in the middle are left out."""
    pool = fleet.pool(row)
    cells: list[list[Cell | str]] = [
        [
            name,
            str(fleet.members[name].new.run),
            *(format_value(value, own.unit) for value in (own.base, own.new)),
            *_change_cells(own)[:2],
            Cell("harmed", verdict="worse") if name in pool.harmed else verdict_cell(own.verdict),
            status_cell(shown_status(fleet.members[name].requirements)),
        ]
        for name, own in pool.hosts.items()
    ]
    if most and len(cells) > most:
        cells[most - most // 4 : -(most // 4)] = [[f"({len(cells) - most} more)", *[""] * 7]]
    head = ("host", "run", "before", "after", *_CHANGE, "requirements")
    point = f", {row.point}" * (row.point not in ("", OVERALL))
    caption = f"{series_title(row)}{point}; each host{', the worst first' * bool(pool.worst)}"
    return Table(head, cells, "lrrrrrll", caption).without_empty_columns()


def _change_cells(row: Row) -> list[Cell | str]:
    return [format_change(row.change, row.low, row.high), format_interval(row.low, row.high), verdict_cell(row.verdict)]


def _pooled(names: tuple[str, str], lines: Sequence[_Line], title: str) -> Table:
    counted = [each for each in COUNTED if each != "no change" or any(pool.verdicts[each] for *_, pool in lines)]
    cells: list[list[Cell | str]] = [
        [
            *own,
            *_change_cells(pool.mean),
            "/".join(str(pool.verdicts[each]) for each in counted),
            Cell(str(len(pool.harmed)), verdict="worse") if pool.harmed else "",
            "disagree" * pool.disagree,
        ]
        for *own, pool in lines
    ]
    tallied = "/".join("same" if each == "no change" else COUNTED[each] for each in counted)
    head = (*names, "mean", *_CHANGE[1:], tallied, "harmed", "hosts")
    return Table(head, cells, "llrrlrrl", title).without_empty_columns()
