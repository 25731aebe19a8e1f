"""The windows that `rounds: auto` gives a point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from bench.analysis.intervals import MIN_ROUNDS
from bench.model.metrics import share_beyond
from bench.model.pace import Mean, Pace, PointPace
from bench.planning.pilot import pace_key
from bench.planning.plan import Plan
from bench.scenario.points import Point
from bench.workloads import all_tools

_SHORTEST_WARMUP, _SHORTEST_MEASURE = 0.1, 0.5
_PILOT_SHARE, _LONGEST_PILOT_WARMUP = 0.06, 30.0  # the share is of the run's time
_WARMUP_MARGIN = 1.5
_WARMUP_SHARE = 0.2  # of the time that a trial has to spare
_SAMPLES_A_WINDOW, _FINEST_INTERVAL = 10, 0.1


@dataclass(frozen=True)
class Windows:
    """The scenario's own warm-up is the longest that a point gets."""

    plan: Plan
    pace: Pace
    change: float  # seconds of changing state for each trial

    def for_pilot(self, point: Point) -> Point:
        """It has a long warm-up, whose samples tell how much of that is needed."""
        known, share = self._known(point), self._share
        if known.own_windows:
            return self._with_windows(point, *known.own_windows)
        has_tail = any(share_beyond(name.rpartition(".")[2].lower()) for name in self.plan.scenario.goal.names)
        needed = share / 8 if has_tail and not known.seconds.taken else known.needed
        return self._asked(point, self._pilot_warmup(point), self._measure(point, 0, needed))

    def regular(self, point: Point, extra: float = 0) -> Point:
        known = self._known(point)
        if known.own_windows:
            return self._with_windows(point, *known.own_windows)
        warmup = self._pilot_warmup(point)
        if known.settling:  # the upper quartile of the states
            settling = sorted(known.settling)[math.ceil(0.75 * len(known.settling)) - 1]
            warmup = min(max(_WARMUP_MARGIN * settling, _SHORTEST_WARMUP), point.job.warmup)
        warmup = point.job.warmup if self.plan.auto.keeps_warmup else warmup
        # A window as long as the time around it is within 30% of the best, whether the noise is slow or quick.
        measure = self._measure(point, known.dead.value + self.change + warmup, known.needed)
        longer = min(warmup + _WARMUP_SHARE * extra, point.job.warmup)
        return self._asked(point, longer, measure + extra - (longer - warmup))

    def seconds(self, point: Point, extra: float = 0) -> float:
        """Of a trial with the point's regular windows, its change of state included."""
        point = self.regular(point, extra)
        known, windows = self._known(point), point.job.warmup + point.job.measure
        if known.own_windows:
            return self.change + max(known.seconds.value, windows * point.fills_windows)
        return self.change + windows + known.dead.value

    def is_too_short(self, point: Point) -> bool:
        return point.job.measure < 0.8 * self._known(point).needed

    def held(self, point: Point, warmup: float, measure: float = 0) -> Point:
        """With windows of at least these lengths, even for a program that keeps its own time."""
        longer = self._with_windows(point, max(point.job.warmup, warmup), max(point.job.measure, measure))
        return replace(longer, fills_windows=True)

    def _with_windows(self, point: Point, warmup: float, measure: float) -> Point:
        job, tool = point.job, all_tools()[point.tool]
        own = next(spec for spec in self.plan.scenario.workloads if spec.name == point.workload)
        takes_fractions = own.longest_warmup % tool.finest_window or own.measure % tool.finest_window
        step = min(tool.finest_window, 0.1) if takes_fractions else tool.finest_window
        if warmup != own.longest_warmup:
            warmup = round(math.ceil(warmup / step - 0.2) * step, 3)
        if measure != own.measure:
            measure = round(max(round(measure / step), 1) * step, 3)
            if tool.runs_whole_seconds:
                measure = round(max(round(warmup + measure), math.ceil(warmup + _SHORTEST_MEASURE)) - warmup, 3)
        interval = min(own.interval, max(math.floor(10 * measure / _SAMPLES_A_WINDOW) / 10, _FINEST_INTERVAL, step))
        longest = (own.longest_warmup + own.measure) * tool.may_keep_own_time
        job = replace(job, warmup=warmup, measure=measure, interval=interval, longest=longest)
        return replace(point, job=job, auto_warmup=False, fills_windows=self.plan.auto.keeps_warmup and warmup > 0)

    @property
    def _share(self) -> float:
        """The run's time, for each trial of a round."""
        return self.plan.seconds / sum(len(state.points) for state in self.plan.measured)

    def _known(self, point: Point) -> PointPace:
        return self.pace.points.get(pace_key(point)) or PointPace(dead=Mean(all_tools()[point.tool].overhead))

    def _pilot_warmup(self, point: Point) -> float:
        return min(point.job.warmup, max(_PILOT_SHARE * self._share, _SHORTEST_WARMUP), _LONGEST_PILOT_WARMUP)

    def _measure(self, point: Point, idle: float, needed: float) -> float:
        longest = 0.8 * self._share / MIN_ROUNDS - idle
        return max(min(_SHORTEST_MEASURE, point.job.measure), min(max(idle, needed), longest))

    def _asked(self, point: Point, warmup: float, measure: float) -> Point:
        """A window that a flag gave stays as it is."""
        job, auto = point.job, self.plan.auto
        return self._with_windows(
            point, job.warmup if auto.keeps_warmup else warmup, job.measure if auto.keeps_measure else measure
        )
