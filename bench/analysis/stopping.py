"""When a run with `precision` has enough rounds. The rule looks at widths only, never at a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from bench.analysis.comparison import NothingToCompare, Side, compare
from bench.analysis.intervals import narrowing
from bench.analysis.rows import state_values, summary_rows
from bench.analysis.run_data import Columns, RunData
from bench.model.records import RunRecord

# A few rounds can agree by luck, and stopping just then would leave intervals that are too narrow. So the
# intervals must also have been narrow enough this many rounds ago, and ever since.
CONFIRMING_ROUNDS = 2
_CONFIRMING_SHARE = 0.2  # of many short rounds


class _Width(NamedTuple):
    states: Sequence[str]
    half: float | None
    rounds: int
    is_across_restart: bool = False


def precise_enough(trials: Columns, record: RunRecord, target: float) -> bool:
    """Whether every headline of the ladder is known to within ±`target`."""
    precise, wanting = _judged(trials, record, target)
    return bool(precise) and not wanting


def precise_states(trials: Columns, record: RunRecord, target: float) -> list[str]:
    """Those that no comparison needs more of."""
    precise, wanting = _judged(trials, record, target)
    return sorted(precise - wanting)


def expected_width(run: RunData, rounds: int) -> float | None:
    """The usual half-width after that many rounds, of states that no restart parts if there are any."""
    known = [each for each in _widths(run) if each.half is not None]
    near = [each for each in known if not each.is_across_restart] or known
    return median((each.half or 0) * float(narrowing(each.rounds, rounds)) for each in near) if near else None


def _judged(trials: Columns, record: RunRecord, target: float) -> tuple[set[str], set[str]]:
    """The states in a comparison that is precise enough, and those in one that is not."""
    whole, columns = RunData(record, trials), {name: np.array(trials[name], dtype=object) for name in trials}
    if not whole.states:
        return set(), set()
    wanted = np.isin(columns["metric"], [series.metric for series in whole.headlines])
    wanted |= any("/" in series.direction for series in whole.headlines)  # a section's headline depends on the rest
    last = max(each.round for each in whole.attempts)
    agos = (
        [max(CONFIRMING_ROUNDS, int(_CONFIRMING_SHARE * last))]
        if record.auto_rounds
        else range(1, CONFIRMING_ROUNDS + 1)
    )
    widths = list(_widths(whole))
    for ago in agos if any(_is_within(each, target) for each in widths) else ():
        kept = wanted & (columns["round"] <= last - ago)
        earlier = list(_widths(RunData(record, {name: column[kept] for name, column in columns.items()})))
        widths += earlier or [_Width([state.name for state in whole.states], None, 0)]
    return (
        {state for each in widths if _is_within(each, target) for state in each.states},
        {state for each in widths if not _is_within(each, target) for state in each.states},
    )


def _is_within(width: _Width, target: float) -> bool:
    return width.half is not None and width.half <= target


def _widths(run: RunData) -> Iterator[_Width]:
    if len(run.states) == 1:
        name, deciding = run.states[0].name, run.named(run.goal.metric) or run.headlines
        for value in summary_rows([each for each in state_values(run, name) if each.series in deciding]):
            half = _half(value.low, value.high)
            yield _Width([name], half and half / (abs(value.value) or 1), value.n)
    for state in run.states:
        for other in filter(None, {run.parent(state.name), run.baseline} - {state.name}):
            try:
                rows = compare(Side(run, other), Side(run, state.name)).headlines
            except NothingToCompare:
                continue
            for row in rows:
                yield _Width([other, state.name], _half(row.low, row.high), row.n_new, row.visits is not None)


def _half(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else (high - low) / 2
