"""Which states `rounds: auto` holds for longer, and when, so that it notices an effect that arrives slowly."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bench.planning.plan import Plan, State, Trial
from bench.planning.windows import Windows
from bench.scenario.points import Point

if TYPE_CHECKING:
    from bench.analysis.slow_effects import Held

SPACING = 8  # short trials between two probes, which each is set against
_SECONDS, _SIZE = 22.0, 0.095  # a probe looks for an effect of this size (10%, in logs) within this time
_SHORTEST = 5.0
_WINDOW_SHARE = 0.2
# Shares of the run's time.
_FIRST_SHARE = 0.2  # for one probe of each state
_LONGER_SHARE = 0.04  # the same, where the scenario's warm-up asks for longer probes
_WHOLE_SHARE = 0.56  # for all probes
_BASELINE_EVERY = 6  # probes of another state; it is the steps that have something new to arrive

Target = Sequence[str]  # a state and a workload


def _targets(points: Mapping[State, Sequence[Point]]) -> list[tuple[str, str]]:
    return list(dict.fromkeys((state.name, point.workload) for state, own in points.items() for point in own))


def probe_seconds(plan: Plan, trial_seconds: float) -> float:
    """It is 0 where the time allows no probe that is much longer than a trial."""
    each = plan.seconds / len(_targets({state: state.points for state in plan.measured}))
    asked = min(max(spec.longest_warmup for spec in plan.scenario.workloads), _LONGER_SHARE * each)
    seconds = min(max(_SECONDS, asked, 3 * trial_seconds), _FIRST_SHARE * each)
    return seconds if seconds >= max(_SHORTEST, 2 * trial_seconds) else 0


def affordable(plan: Plan, seconds: float, spent: float, downtime_share: float) -> int:
    return max(int((_WHOLE_SHARE * (1 - downtime_share) * plan.seconds - spent) / seconds), 0) if seconds else 0


def still_to_probe(
    points: Mapping[State, Sequence[Point]], held: Iterable[Held], most: int, trial_seconds: float
) -> list[tuple[str, str]]:
    """A state is probed until a slow effect is found or ruled out, unless the noise leaves no hope of either."""
    known = {(each.state, each.series.workload): each for each in held}
    every = _targets(points)
    steps = [each for each in every if each[0] != every[0][0]] or every
    turns = max((known[each].probes for each in steps if each in known), default=0)
    size = _SIZE * min(max(1.1 - trial_seconds / _SECONDS, 0.25), 1)  # long trials hold a part of the effect already

    def wants_more(target: tuple[str, str], each: Held) -> bool:
        if abs(each.change) > 1.3 * each.visible or abs(each.change) + 2.3 * each.error < size:
            return False
        has_hope = each.seconds > 0.9 * _SECONDS and 2 * each.noise / math.sqrt(each.probes + most / len(steps)) < size
        is_its_turn = target in steps or each.probes <= turns / _BASELINE_EVERY
        return abs(each.change) > 0.8 * each.visible or (has_hope and is_its_turn)

    wanted = [each for each in every if each not in known or wants_more(each, known[each])]
    return sorted(wanted, key=lambda each: (known[each].probes if each in known else 0, each not in steps))[:most]


def with_probes(trials: Sequence[Trial], wanted: Sequence[Target], windows: Windows, seconds: float) -> list[Trial]:
    """The trials, with as many probes among them as find a place."""
    placed, left, since = [], list(wanted), SPACING // 2
    for trial in trials:
        placed.append(trial)
        since += 1
        # It follows a short trial of its own state and point, so it adds no change of state.
        if since >= SPACING and (target := next((each for each in left if _is_of(trial, each)), None)):
            placed.append(_as_probe(trial, windows, seconds))
            left.remove(target)
            since = 0
    return placed


def _as_probe(trial: Trial, windows: Windows, seconds: float) -> Trial:
    measure = max(_WINDOW_SHARE * seconds, trial.point.job.measure)
    return replace(trial, point=windows.held(trial.point, seconds - measure, measure), is_probe=True)


def _is_of(trial: Trial, target: Target) -> bool:
    return (trial.state.name, trial.point.workload) == tuple(target)
