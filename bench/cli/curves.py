"""The curves in `bench show` and at the end of `bench run`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from bench.analysis.curve import Curve
from bench.analysis.run_data import RunData
from bench.report.curve_table import curve_table, sentences_of
from bench.report.document import Table

_MOST_TABLES_OF_A_FAMILY = 4


def curve_blocks(run: RunData, curves: Sequence[Curve]) -> Iterator[Table | list[str]]:
    """With one state the sentences are the run's finding, which comes last and is not among these."""
    for _, same in groupby(curves, lambda curve: curve.family):
        family = list(same)
        ends = [curve for curve in family if curve.state in (run.baseline, run.tuned)]
        shown = family if len(family) <= _MOST_TABLES_OF_A_FAMILY else ends
        yield from (curve_table(run, curve) for curve in shown)
        if len(shown) < len(family):
            yield ["The other states' points are in `bench report` and `bench show --json`."]
        if len(run.states) > 1:
            yield sentences_of(run, family)
