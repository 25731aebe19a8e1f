"""The words on a chart: its title, its subtitle, and the names of its axes and points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from bench.analysis.requirements import Check, status_of
from bench.analysis.rows import Row, Value
from bench.analysis.run_data import OVERALL, Series
from bench.analysis.wording import (
    change_verb,
    direction_label,
    format_percent,
    format_value,
    listing,
    metric_label,
    point_by_point,
    small_change,
)
from bench.report.charts.bars import Bar
from bench.report.style import BLUE, GREY, ORANGE, RED, SKY, Look

BEFORE = Look(GREY)
REFERENCE = Look(ORANGE)
BY_VERDICT = {
    "better": Look(BLUE),
    "worse": Look(RED, "white", "\\\\\\"),
    "no change": Look(SKY, BLUE),
    "inconclusive": Look("white", BLUE, "////"),
}
_VERDICT_WORDS = {"inconclusive": "not established"}
_OPTION_NAMES = {
    "bs": "block size",
    "rw": "pattern",
    "iodepth": "queue depth",
    "numjobs": "jobs",
    "parallel": "streams",
}
_RATE_NAMES = {"k/s": "thousands per second", "/s": "per second", "": ""}


@dataclass(frozen=True)
class Scale:
    """An axis, in the unit in which its largest value is written."""

    divisor: float
    title: str

    @classmethod
    def of(cls, label: str, unit: str, largest: float) -> Scale:
        written = format_value(largest or 1, unit)
        shown = written.lstrip("0123456789.-+").strip()
        if "e+" in written or "e-" in written or unit not in ("us", "B/s", "bit/s", "1/s"):
            return cls(1, f"{label} ({unit})" if unit else label)
        divisor = 10 ** round(math.log10(abs((largest or 1) / float(written.removesuffix(shown)))))
        return cls(divisor, f"{label} ({_RATE_NAMES.get(shown, shown)})")

    def __call__(self, value: float) -> float:
        return value / self.divisor

    def bar(self, value: float, look: Look, low: float | None = None, high: float | None = None) -> Bar:
        return Bar(self(value), None if low is None else self(low), None if high is None else self(high), look)

    def level(self, value: Value, look: Look) -> Bar:
        return self.bar(value.value, look, value.low, value.high)

    def changed(self, row: Row, look: Look | None = None) -> Bar:
        """The new value, with the interval of the change: it clears the old value where the change is established."""
        low, high = (None if end is None else row.base + abs(row.base) * end for end in (row.low, row.high))
        return self.bar(row.new, look or BY_VERDICT[row.verdict], low, high)


def headline(subject: str, rows: Sequence[Row], checks: Sequence[Check] = ()) -> str:
    """A title from the summary rows of one workload: one for each direction, or for each point of it."""
    by_series = [list(own) for _, own in groupby(rows, lambda row: row.series)]
    claims = []
    for own in by_series:
        row = own[0]
        label = metric_label(row.metric, row.direction * (len(by_series) > 1 or "/" in row.direction), row.host)
        claims.append(_claim(row, label) if len(own) == 1 else point_by_point(label, own))
    return f"{subject} {' and '.join(claims)}{shortfall(checks)}"


def shortfall(checks: Sequence[Check]) -> str:
    """What a title adds so that its gain does not hide a requirement."""
    status = status_of(checks)
    names = listing((check.require for check in checks if check.status == status), 2)
    return {"met": "", "missed": f", but misses {names}", "unsure": f"; {names} is unsure"}[status]


def _claim(row: Row, label: str) -> str:
    overall = " overall" * (row.point == OVERALL)
    if small := small_change(row):
        return f"{small} on {label}{overall} (within the tolerance)"
    if row.verdict == "no change":
        return f"makes no change to {label}{overall}"
    if row.verdict == "inconclusive" or row.change is None:
        return f"shows {change_label(row)} in {label}{overall}" + " (not established)" * (row.verdict == "inconclusive")
    return f"{change_verb(row)} {label} by {format_percent(abs(row.change))}{overall}"


def change_label(row: Row) -> str:
    return "a rise from zero" if row.change is None else format_percent(row.change, signed=True)


def change_words(row: Row, detail: str = "") -> tuple[str, str, bool]:
    """A change's label, its detail (by default the difference), and whether it is established."""
    detail = detail or format_value(row.difference, row.unit, signed=True)
    return change_label(row), detail, row.verdict in ("better", "worse")


def verdict_key(name: str, rows: Sequence[Row]) -> list[tuple[str, Look]]:
    """An entry for each verdict that the rows have."""
    present = [verdict for verdict in BY_VERDICT if any(row.verdict == verdict for row in rows)]
    if name and present == ["better"]:
        return [(name, BY_VERDICT["better"])]
    words = [_VERDICT_WORDS.get(verdict, verdict) for verdict in present]
    names = [f"{name}: {word}" if name and index == 0 else word for index, word in enumerate(words)]
    return [(text, BY_VERDICT[verdict]) for text, verdict in zip(names, present, strict=True)]


def subtitle(series: Series, *parts: str, quick: bool) -> str:
    good = {True: "lower is better", False: "higher is better", None: ""}[series.lower_is_better]
    good += " (a guess)" * series.is_guessed
    return joined("REHEARSAL (--quick)" * quick, series.workload, *parts, good)


def capitalised(label: str) -> str:
    """`mean latency` gets a capital, and `p99 latency` stays as it is."""
    return label if label[1:2].isdigit() else label[:1].upper() + label[1:]


def joined(*parts: str) -> str:
    return "  ·  ".join(filter(None, parts))


def point_phrase(point: str) -> str:
    return "geometric mean of all points" if point == OVERALL else point


def interval_note(has_intervals: bool, of: str) -> str:
    return f"Whiskers: 95% interval of {of}." if has_intervals else "No intervals: they need three rounds or more."


def point_names(workload: str, places: Sequence[tuple[str, str]], *, short: bool = True) -> tuple[str, list[str]]:
    """The axis title, and a name for each (point, direction). With one swept option, `bs=4k` is `4k` by block size."""
    options = {tuple(word.partition("=")[0] for word in point.split() if "=" in word) for point, _ in places}
    (option, *others) = next(iter(options)) or ("",)
    alone = short and bool(option) and not others and len(options) == 1 and len(places) > 2
    mixed = {point for point, same in groupby(sorted(point for point, _ in places)) if len(list(same)) > 1}
    names = []
    for point, direction in places:
        name, side = point.removeprefix(f"{option}=") if alone else point, direction_label(direction)
        names.append((f"{name} ({side})" if name else side) if point in mixed else name or workload)
    return (_OPTION_NAMES.get(option, option) if alone else ""), names


def by_point(rows: Sequence[Row]) -> list[Row]:
    """The rows without `overall`, and with each point's directions side by side."""
    order = list(dict.fromkeys(row.point for row in rows))
    return sorted((row for row in rows if row.point != OVERALL), key=lambda row: order.index(row.point))
