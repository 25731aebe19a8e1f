"""The tables of a sweep over several vars, and of what a search ruled out."""

from __future__ import annotations

from collections.abc import Iterator

from bench.analysis.ladder import Ladder
from bench.analysis.requirements import shown_status
from bench.analysis.run_data import RunData
from bench.analysis.winner import ruled_out_rows
from bench.analysis.wording import format_change, format_interval, format_value, listing, metric_label, series_label
from bench.report.document import Cell, Table, verdict_cell
from bench.report.requirements import status_cell

MOST_RULED_OUT = 12


def ranking_tables(run: RunData, ladder: Ladder) -> Iterator[Table]:
    for ranking in ladder.rankings:
        body: list[list[Cell | str]] = []
        for rank, each in enumerate(ranking.ranked, 1):
            for row in each.headlines:
                place = " ".join((row.workload, row.point, series_label(row)))
                body.append(
                    [
                        str(rank),
                        each.new.state,
                        *(run.state(each.new.state).swept[var] for var in ranking.vars),
                        " ".join(place.split()) * (len(each.headlines) > 1),
                        format_value(row.new, row.unit),
                        format_change(row.change, row.low, row.high),
                        format_interval(row.low, row.high),
                        verdict_cell(row.verdict),
                        status_cell(shown_status(each.requirements)),
                    ]
                )
        first = ranking.ranked[0]
        metrics = listing(metric_label(row.metric) for row in first.headlines)
        head = ["rank", "state", *ranking.vars, "of", "value", "change", "95% interval", "verdict", "requirements"]
        align = "rl" + "l" * len(ranking.vars) + "lrrrll"
        yield Table(head, body, align, f"ranked by {metrics}, against {first.base.state}").without_empty_columns()


def ruled_out_tables(run: RunData) -> Iterator[Table]:
    if rows := ruled_out_rows(run):
        some = f": the first {MOST_RULED_OUT} of {len(rows)}" * (len(rows) > MOST_RULED_OUT)
        yield Table(("candidate", "why"), rows[:MOST_RULED_OUT], caption=f"ruled out{some}")
