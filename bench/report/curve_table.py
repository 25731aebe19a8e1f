"""A curve as a table, for the terminal and the report alike. Nothing here draws, so `bench show` starts quickly."""

from __future__ import annotations

from collections.abc import Sequence

from bench.analysis.curve import Curve, Load
from bench.analysis.curve_wording import axis_labels, curve_name, curve_sentences, mix_note
from bench.analysis.rows import Value
from bench.analysis.run_data import RunData
from bench.analysis.wording import format_value
from bench.report.document import Cell, Table
from bench.report.requirements import status_cell


def curve_table(run: RunData, curve: Curve, *, stacked: bool = False) -> Table:
    """With `stacked`, each interval is a second line of its figure's cell, which keeps the table narrow."""
    rate, latency = axis_labels(curve)

    def cells(value: Value) -> list[Cell]:
        figure, span = format_value(value.value, value.unit), _span(value)
        return [Cell(figure, span), Cell("")] if stacked else [Cell(figure), Cell(span)]

    rows: list[list[Cell | str]] = [
        [
            load.level.partition("=")[2],
            *cells(load.throughput),
            *cells(load.latency),
            status_cell(load.status if curve.knee else ""),  # the swept section's table has them
            _marks(curve, load),
        ]
        for load in curve.loads
    ]
    head = (curve.option, rate, "95% interval", latency, "latency's 95% interval", "requirements", "note")
    caption = "; ".join(filter(None, (f"{_subject(run, curve)}: {latency} against {rate}", mix_note(curve))))
    return Table(head, rows, "rrrrrll", caption).without_empty_columns()


def sentences_of(run: RunData, curves: Sequence[Curve]) -> list[str]:
    return [sentence for curve in curves for sentence in curve_sentences(curve, _subject(run, curve))]


def curve_findings(run: RunData, curves: Sequence[Curve]) -> list[str]:
    """A run of one state has nothing to compare, so its curves are its finding."""
    return sentences_of(run, curves) if len(run.states) == 1 else []


def _subject(run: RunData, curve: Curve) -> str:
    return curve_name(curve) + f", {curve.state}" * (len(run.states) > 1)


def _span(value: Value) -> str:
    if value.low is None or value.high is None:
        return ""
    return f"{format_value(value.low, value.unit)} to {format_value(value.high, value.unit)}"


def _marks(curve: Curve, load: Load) -> str:
    knee = curve.knee
    if not knee:
        return ""
    mark = {"found": "knee", "unsure": "knee?"}.get(knee.status, "") * (load in knee.candidates)
    return ", ".join(filter(None, (mark, "highest met" * (load is curve.highest_met))))
