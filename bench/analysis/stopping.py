"""When a run with `precision` has enough rounds. The rule looks at widths only, never at a verdict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bench.analysis.comparison import NothingToCompare, Side, compare
from bench.analysis.rows import state_values, summary_rows
from bench.analysis.run_data import RunData
from bench.model.records import RunRecord

if TYPE_CHECKING:
    import pandas as pd

# A few rounds can agree by luck, and stopping just then would leave intervals that are too narrow. So the
# intervals must also have been narrow enough this many rounds ago, and ever since.
CONFIRMING_ROUNDS = 2


def precise_enough(trials_frame: pd.DataFrame, run_record: RunRecord, target: float) -> bool:
    """Whether every headline of the ladder is known to within ±`target`."""
    if trials_frame.empty:
        return False
    last, whole = trials_frame["round"].max(), RunData(run_record, dict(trials_frame))
    if not any("/" in series.direction for series in whole.headlines):  # a section's headline depends on the rest
        trials_frame = trials_frame[trials_frame["metric"].isin([series.metric for series in whole.headlines])]
    for ago in range(CONFIRMING_ROUNDS + 1):
        widths = list(_half_widths(RunData(run_record, dict(trials_frame[trials_frame["round"] <= last - ago]))))
        if not widths or any(width is None or width > target for width in widths):
            return False
    return True


def _half_widths(run: RunData) -> Iterator[float | None]:
    if len(run.states) == 1:
        deciding = run.named(run.goal.metric) or run.headlines
        for value in summary_rows([each for each in state_values(run, run.states[0].name) if each.series in deciding]):
            known = value.low is not None and value.high is not None
            yield ((value.high or 0) - (value.low or 0)) / 2 / (abs(value.value) or 1) if known else None
    for state in run.states:
        for other in {run.parent(state.name), run.baseline} - {state.name}:
            try:
                rows = compare(Side(run, other), Side(run, state.name)).headlines if other else []
            except NothingToCompare:
                continue
            yield from (None if row.low is None or row.high is None else (row.high - row.low) / 2 for row in rows)
