"""One direction of one fio log, summed up as its rows pass, in memory that does not grow with their number."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from bench.formats.base import Unusable
from bench.formats.fio.logs import IDLE_GAP, KINDS, RATES, Log

EPOCH_MILLISECONDS = 10**12
_MOST_WINDOWS_A_SECOND = 20
_MOST_BINS = 50_000


@dataclass(slots=True)
class _Bin:
    first: int
    last: int
    rows: int = 0
    values: int = 0
    bytes: int = 0


class Series:
    """Times are in milliseconds."""

    def __init__(self, kind: str, time: int) -> None:
        self.metric, self._scale = KINDS[kind]
        self.first = self.last = self._previous = time
        self.width = 100  # of a bin
        self.sizes: set[int] = set()  # two at most, and 0 if any row has none
        self.gaps: Counter[int] = Counter()  # between rows
        self.last_gap = 0
        self.restarts = False
        self.rows = self._values = self._bytes = self._first_value = 0
        self._values_after: Counter[int] = Counter()  # by the gap before their rows
        self._base = time if time >= EPOCH_MILLISECONDS else 0
        self._bins: dict[int, _Bin] = {}

    def add(self, time: int, value: int, size: int) -> None:
        if not self.rows:
            self._first_value = value
        elif (gap := time - self._previous) > 0:
            self.gaps[gap] += 1
            self._values_after[gap] += value
            self.last_gap, self.last = gap, max(self.last, time)
        elif gap < 0:
            self.restarts, self.first = True, min(self.first, time)
        self._previous = time
        self.rows += 1
        self._values += value
        self._bytes += size
        if not size or len(self.sizes) < 2:
            self.sizes.add(size)
        self._put(time, time, 1, value, size)
        if len(self._bins) > _MOST_BINS:
            bins, self._bins, self.width = self._bins, {}, self.width * 10
            for each in bins.values():
                self._put(each.first, each.last, each.rows, each.values, each.bytes)

    def _put(self, first: int, last: int, rows: int, values: int, size: int) -> None:
        key = (first - self._base) // self.width
        own = self._bins.get(key) or self._bins.setdefault(key, _Bin(first, last))
        own.last = last
        own.rows += rows
        own.values += values
        own.bytes += size

    @property
    def per_io(self) -> bool:
        """A row that averages a window has no block size, except from fio 2."""
        dense = self.rows > _MOST_WINDOWS_A_SECOND * max(self.last - self.first, 50) / 1000
        return 0 not in self.sizes and (dense or self._values == self.rows)

    @property
    def is_rate(self) -> bool:
        return self.metric in RATES

    @property
    def mean(self) -> float:
        return self._values / self.rows * self._scale

    def idle(self, window: float) -> float:
        """The time for which an averaged log has no rows."""
        return sum((gap - window) * count for gap, count in self.gaps.items() if gap > IDLE_GAP * window)

    def start(self, origin: float, window: float) -> float:
        """A log that begins late has lost its start, or its direction began late."""
        return origin if self.per_io or origin < self.first <= origin + IDLE_GAP * window else self.first - window

    def work(self, origin: float, window: float) -> float:
        """The I/Os or bytes of a log of rates. An averaged row stands for the time since the last, unless idle."""
        if self.per_io:  # such rows are events, whose values are not rates
            return self._bytes if self.metric == "bandwidth" else self._values
        later = sum(values * (window if gap > IDLE_GAP * window else gap) for gap, values in self._values_after.items())
        return (self._first_value * (self.first - self.start(origin, window)) + later) * self._scale / 1000

    def by_step(self, origin: float, window: float, step: float) -> dict[int, float]:
        """The figure of each `step`, by the number of its end."""
        bins, per_io = sorted(self._bins.values(), key=lambda each: each.first), self.per_io
        counted = per_io or step > 1.5 * window  # a step holds many rows
        inside: dict[int, list[_Bin]] = defaultdict(list)
        for each in bins:
            inside[int((each.first - origin) // step) + 1 if counted else round((each.first - origin) / step)].append(
                each
            )
        found = {}
        for number, own in inside.items():
            values = sum(each.values for each in own) * self._scale
            if not (self.is_rate and counted):
                found[number] = values / sum(each.rows for each in own)
            elif per_io:
                found[number] = (
                    (sum(each.bytes for each in own) if self.metric == "bandwidth" else values) * 1000 / step
                )
            else:
                found[number] = values * window / step
        if self.is_rate and max(inside) - min(inside) <= 10 * _MOST_BINS:
            for (before, earlier), (after, later) in pairwise(inside.items()):
                if per_io or later[0].first - earlier[-1].last > IDLE_GAP * window:
                    found |= dict.fromkeys(range(before + 1, after), 0.0)
        if self.is_rate and counted:
            del found[max(inside)]  # it is not a whole step
        return found


def read_series(log: Log) -> dict[str, Series]:
    by_direction: dict[str, Series] = {}
    for time, value, direction, size in log.rows():
        if direction not in by_direction:
            by_direction[direction] = Series(log.kind, time)
        by_direction[direction].add(time, value, size)
    if any(one.restarts and not one.per_io for one in by_direction.values()):
        raise Unusable(
            "its time starts again, so it holds several jobs or runs, and nothing tells which. "
            "Log with per_job_logs=1, or import fio's own output"
        )
    return by_direction


def averaging_window(every: Iterable[Series]) -> float:
    """`log_avg_msec`, which no log states: the shortest of the common gaps, since the longer ones hold idle time."""
    averaged = [one for one in every if not one.per_io]
    gaps: Counter[int] = Counter()
    for one in averaged:
        gaps += one.gaps - Counter([one.last_gap] if one.gaps.total() > 1 else [])  # the last may be a sliver
    first = min((one.first for one in averaged), default=0)
    if not gaps:
        return first if 0 < first < EPOCH_MILLISECONDS else 1000
    window: float = max(gaps)
    for low in sorted(gaps):
        near = Counter({gap: gaps[gap] for gap in gaps if low <= gap <= 1.5 * low})
        if near.total() >= gaps.total() / 4:
            window = median(Counter({gap: -(-1000 * n // near.total()) for gap, n in near.items()}).elements())
            break
    # Where every burst fits in one window, only the first row shows its length.
    return first if 50 <= first < window / IDLE_GAP and first % 50 <= 2 + first / 100 else window
