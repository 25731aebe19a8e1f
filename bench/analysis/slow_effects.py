"""What the probes of `rounds: auto` show: whether a state measures otherwise once it has been held for a while.

A probe is set against the short trials just before and after it, so the machine's slow noise mostly cancels.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from bench.analysis.intervals import critical_t
from bench.analysis.run_data import RunData, Series
from bench.analysis.settling import with_a_longer_warmup
from bench.analysis.wording import format_percent, listing, metric_label
from bench.model.metrics import share_beyond
from bench.model.quantities import format_duration

_NEIGHBOURS = 4  # on each side
_ERROR_RATE = 0.07  # for all states of a run together
_FEW_PROBES = 7
_AFTER = 0.6  # the weight of the trials after a probe, which lie closer to its window
_SMALLEST = 0.02
_SHORTEST_ADVICE = 30  # seconds of warm-up: a short probe may have seen only the start of an effect
# A probe's noise is first taken to be this share of the usual difference between two neighbouring trials. That guess
# weighs as much as this many probes.
_PROBE_NOISE, _WORTH = 0.7, 4


@dataclass(frozen=True)
class Held:
    """One state's probes of one workload. Changes and errors are in logs."""

    state: str
    series: Series
    seconds: float
    probes: int
    change: float
    noise: float  # of one probe
    visible: float  # the change past which it is told from noise

    @property
    def error(self) -> float:
        return self.noise / math.sqrt(self.probes)

    @property
    def has_moved(self) -> bool:
        return abs(self.change) > self.visible


class _Contrasts(NamedTuple):
    state: str
    series: Series
    seconds: float
    values: Sequence[float]  # how far each probe lies from its neighbours
    step: float  # the usual difference between two neighbours


def held_states(run: RunData) -> list[Held]:
    headlines = filter(None, (_steadiest_headline(run, workload) for workload in run.workloads if run.probes))
    found = [each for series in headlines for each in _contrasts(run, series)]
    probes = sum(len(each.values) for each in found)
    # The schedule looks again after each probe, so every further one is a further chance of a false warning.
    return [_judged(each, _ERROR_RATE * len(each.values) / probes * min(_FEW_PROBES / probes, 1)) for each in found]


def slow_effect_warnings(run: RunData, states: Sequence[str]) -> Iterator[str]:
    if moved := [each for each in held_states(run) if each.has_moved and each.state in states]:
        most, seconds = max(moved, key=lambda each: abs(each.change)), max(each.seconds for each in moved)
        command = with_a_longer_warmup(run.record, max(math.ceil(1.4 * seconds), _SHORTEST_ADVICE), len(run.loads))
        yield (
            f"An effect arrives slowly in {listing(each.state for each in moved)}: after {format_duration(seconds)} "
            f"there, {metric_label(most.series.metric, most.series.direction)} has moved by "
            f"{format_percent(math.expm1(min(most.change, 50)), signed=True)}, which the short rounds do not include. "
            f"Measure with a longer warm-up: `{command}`."
        )


def what_was_looked_for(run: RunData) -> str:
    """The limit of a run of short rounds, as a sentence."""
    if not run.record.auto_rounds or not run.states:
        return ""
    if not (held := held_states(run)):
        return (
            "No state was held for longer than its trials, so an effect that takes longer to arrive would not be seen."
        )
    seconds, size = min(each.seconds for each in held), max(each.visible for each in held)
    missed = [state.name for state in run.states if all(each.state != state.name for each in held)]
    states = f"States other than {listing(missed)}" if missed else "States"
    return (
        f"{states} were also held for {format_duration(seconds)}, to see effects that arrive slowly. "
        f"One that is slower, or under about {format_percent(min(size, 10))}, may be missed."
    )


def _steadiest_headline(run: RunData, workload: str) -> Series | None:
    """A percentile depends on the length of its window, so its mean takes its place."""
    if not (series := next((each for each in run.headlines if each.workload == workload), None)):
        return None
    name = f"{series.metric.partition('_')[0]}_mean" if share_beyond(series.metric) else series.metric
    known = (each for state in run.states for each in run.figures(state.name))
    return next((each for each in known if each[:4] == series._replace(metric=name)[:4]), series)


def _contrasts(run: RunData, series: Series) -> Iterator[_Contrasts]:
    logs = {
        (state.name, point): {number: math.log(value) for number, value in rounds.items() if value > 0}
        for state in run.states
        for point, rounds in run.by_point(state.name, series).items()
    }
    means = {place: fmean(own.values()) for place, own in logs.items() if len(own) > 1}
    residuals: list[float] = []
    probes = []
    for each in run.attempts:
        if each.workload == series.workload and (place := (each.state, each.point)) in means:
            if each.status == "ok" and each.round in logs[place]:
                residuals.append(logs[place][each.round] - means[place])
            elif (probe := run.probes.get(each.trial)) and (value := probe.values.get(series[:4], 0)) > 0:
                probes.append((each.state, probe.seconds, math.log(value) - means[place], len(residuals)))
    by_state = defaultdict(list)
    for state, seconds, residual, at in probes:
        sides = residuals[max(at - _NEIGHBOURS, 0) : at], residuals[at : at + _NEIGHBOURS]
        near = [fmean(side) for side in sides if side] or [0]
        by_state[state].append((seconds, residual - (1 - _AFTER) * near[0] - _AFTER * near[-1]))
    steps = [(after - before) ** 2 for before, after in pairwise(residuals)]
    for state, own in by_state.items() if steps else ():
        lengths, contrasts = zip(*own, strict=True)
        yield _Contrasts(state, series, min(lengths), contrasts, math.sqrt(fmean(steps)))


def _judged(found: _Contrasts, error_rate: float) -> Held:
    state, series, seconds, contrasts, step = found
    change, freedom = fmean(contrasts), _WORTH + len(contrasts) - 1
    squares = _WORTH * (_PROBE_NOISE * step) ** 2 + sum((each - change) ** 2 for each in contrasts)
    noise = math.sqrt(squares / freedom)
    # The guess at the noise rests on many short trials, so it has more degrees of freedom than its weight suggests.
    visible = float(critical_t(freedom + 4 * _WORTH, error_rate)) * noise / math.sqrt(len(contrasts))
    return Held(state, series, seconds, len(contrasts), change, noise, max(visible, _SMALLEST))
