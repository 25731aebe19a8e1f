"""Fits a trial's windows to iperf3, which counts in whole seconds and omits 60 at most, and reads them out again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.formats.base import Unusable
from bench.formats.iperf3.transfer import TrafficInterval, Transfer, one_after_another

MAX_SECONDS = 86400
_MAX_OMIT = 60
_STEPS = (0.1, 60)  # the shortest and longest interval that iperf3 takes


@dataclass(frozen=True)
class Window:
    warmup: float
    measure: float
    step: float  # seconds per interval
    by_iperf3: bool  # it leaves out the warm-up itself, and its totals are the window's

    @staticmethod
    def fitted(warmup: float, measure: float, interval: float, *, own_server: bool) -> Window:
        """Where bench has to cut the window out, the warm-up grows to a whole number of intervals."""
        step = min(max(interval, _STEPS[0]), _STEPS[1])
        if not own_server:  # it reports each second, whatever the client asks
            warmup, measure, step = math.ceil(warmup), math.ceil(measure), 1
        if warmup == int(warmup) <= _MAX_OMIT and measure == int(measure):
            return Window(warmup, measure, step if warmup % step < 1e-9 and step <= measure else min(step, 1), True)
        step = max(round(measure / math.ceil(measure / step - 1e-9), 3), _STEPS[0])
        return Window(math.ceil(warmup / step - 1e-9) * step, max(measure, step), step, False)

    @property
    def seconds(self) -> int:
        return int(self.measure) if self.by_iperf3 else math.ceil(self.warmup + self.measure - 1e-9)

    def arguments(self) -> list[str]:
        omit = ["--omit", str(int(self.warmup))] if self.by_iperf3 and self.warmup else []
        return ["--time", str(self.seconds), *omit, "--interval", f"{self.step:g}"]

    def cut(self, transfer: Transfer) -> Transfer:
        """The test with the window's totals, its warm-up marked, and nothing after it."""
        shortest = min(total.seconds for total in transfer.totals.values())
        if shortest < 0.9 * self.seconds:
            raise Unusable(f"the test was cut short: iperf3 measured {shortest:.3g} s of {self.seconds}")
        if self.by_iperf3:
            return transfer
        totals, intervals = {}, []
        for direction in transfer.totals:
            received, sent = (self._marked(transfer.series(direction, received=side)) for side in (True, False))
            intervals += received
            inside = [each.figures for each in received if not each.omitted]
            if not inside:
                raise Unusable("iperf3's receiver reported no interval inside the measurement window")
            counts = [each.figures.retransmits for each in sent if not each.omitted]
            retransmits = sum(filter(None, counts)) if counts and None not in counts else None
            totals[direction] = replace(one_after_another(inside), retransmits=retransmits)
        return replace(transfer, totals=totals, intervals=intervals)

    def _marked(self, series: Sequence[TrafficInterval]) -> list[TrafficInterval]:
        marked: list[TrafficInterval] = []
        start = 0.0
        for interval in series:
            middle = start + interval.figures.seconds / 2
            if start < self.warmup + self.measure - self.step / 2 or all(each.omitted for each in marked):
                marked.append(replace(interval, omitted=middle < self.warmup))
            start += interval.figures.seconds
        return marked
