"""Numbers and findings as people read them. Tables, charts and pages all take their words from here."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

from bench.analysis.rows import Row, Value
from bench.analysis.run_data import OVERALL, Series
from bench.analysis.standouts import best_point, worse_points
from bench.model.metrics import METRICS, split_direction
from bench.model.records import RunRecord

UNFINISHED = {
    "running": "is still being measured",
    "paused": "is paused for a reboot",
    "interrupted": "was interrupted",
    "died": "died before it ended",
}
_PREFIXED = {
    "us": ((1e6, " s"), (1e3, " ms"), (1, " µs")),
    "s": ((1, " s"), (1e-3, " ms")),
    "B/s": ((1e10, " GB/s"), (1e6, " MB/s"), (1e3, " kB/s"), (1, " B/s")),
    "bit/s": ((1e9, " Gbit/s"), (1e6, " Mbit/s"), (1e3, " kbit/s"), (1, " bit/s")),
    "1/s": ((1e4, "k/s"), (1, "/s")),
    "count": ((1, ""),),
    "%": ((1, "%"),),
}
_MOST_DECIMALS = 3
_DIVISORS = {1e10: 1e9, 1e4: 1e3}  # 7509 MB/s and 1250/s read better than 7.51 GB/s and 1.25k/s


def format_number(value: float) -> str:
    """Three significant digits, and every digit before the point."""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value) * 1.0005)))}f}"


def format_value(value: float, unit: str, *, signed: bool = False) -> str:
    """`61.2 µs`, `7509 MB/s`, `98.6 Gbit/s`."""
    steps = _PREFIXED.get(unit, ((1, f" {unit}".rstrip()),))
    start, suffix = next((step for step in steps if abs(value) >= step[0]), steps[-1])
    number = format_number(value / _DIVISORS.get(start, start))
    if unit == "count" and value == round(value) and abs(value) < 1e12:
        number = str(round(value))
    return f"{'+' if signed and value > 0 else ''}{number}{suffix}"


def format_percent(fraction: float, *, signed: bool = False, decimals: int | None = None) -> str:
    """`38%`, `2.4%`."""
    percent = 100 * fraction
    if round(percent, decimals or 1) == 0:
        return f"{0:.{decimals or 1}f}%"
    style = f".{decimals}f" if decimals else ".1f" if abs(percent) < 9.95 else ".0f" if abs(percent) < 1e6 else ".1e"
    return f"{percent:{'+' if signed else ''}{style}}%"


def format_ratio(ratio: float) -> str:
    return f"{format_number(ratio)}x"


def format_change(change: float | None, low: float | None = None, high: float | None = None) -> str:
    """`-38%`, and from about twofold on `+139% (2.39x)`. It is not rounded out of its interval."""
    if change is None:
        return "from zero"
    percent = format_percent(change, signed=True, decimals=_decimals_within(change, low, high))
    return percent + (f" ({format_ratio(1 + change)})" if change >= 0.995 else "")


def format_interval(low: float | None, high: float | None, *, signed: bool = True) -> str:
    """`-41 to -35%`, or `32.8 to 33.2%` where the ends would read the same; empty where there is none."""
    if low is None or high is None:
        return ""
    start, end = (format_percent(each, signed=signed, decimals=_decimals(low, high)) for each in (low, high))
    return "no spread" if start == end else f"{start[:-1]} to {end}"


def _decimals(low: float | None, high: float | None) -> int | None:
    """The fewest decimals that tell an interval's ends apart; None for the usual ones."""
    if low is None or high is None:
        return None
    tried = (None, *range(1, _MOST_DECIMALS + 1))
    return next((each for each in tried if _rounded(low, each) != _rounded(high, each)), None)


def _decimals_within(change: float, low: float | None, high: float | None) -> int | None:
    """The usual decimals, unless they would give `33% (33.2 to 33.4%)`."""
    if low is None or high is None or (decimals := _decimals(low, high)) is None:
        return None
    inside = _rounded(low, decimals) <= _rounded(change, None) <= _rounded(high, decimals)
    return None if inside else decimals


def _rounded(fraction: float, decimals: int | None) -> float:
    return float(format_percent(fraction, decimals=decimals)[:-1])


def metric_label(metric: str, direction: str = "", host: str = "") -> str:
    label = METRICS[metric].label if metric in METRICS else metric
    return " ".join(filter(None, (direction_label(direction), label, f"on {host}" if host else "")))


def series_label(figure: Row | Value | Series) -> str:
    return metric_label(figure.metric, figure.direction, figure.host)


def series_title(figure: Row | Value) -> str:
    """Of a table: `disk: read IOPS, overall`."""
    return f"{figure.workload}: {series_label(figure)}" + ", overall" * (figure.point == OVERALL)


def direction_label(direction: str) -> str:
    """`read`, or `db's read` for the section `db`."""
    section, plain = split_direction(direction)
    return f"{section}'s {plain}".strip() if section else plain


def place_label(workload: str, point: str) -> str:
    return f"{workload} {point}".strip()


def unset_option(name: str, options: Collection[str]) -> str:
    """What a workload's option is in a state that does not give it."""
    return "(as in the job file)" if "job_file" in options and name != "job_file" else "(not set)"


def run_label(run: RunRecord) -> str:
    """`run 3 (proxmox-qd1, quick rehearsal)`."""
    marks = (
        "" if run.status == "imported" and run.label else run.name,
        run.label,
        run.member and f"on {run.member}",
        "quick rehearsal" * run.quick,
        "extended" * run.extended,
        run.status if run.status != "done" else "",
    )
    return f"run {run.number} ({', '.join(dict.fromkeys(filter(None, marks)))})"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b, c, d and 3 more`."""
    shown = list(dict.fromkeys(names))
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def conclusion(subject: str, label: str, rows: Sequence[Row], tolerance: float) -> str:
    """What one series shows, from its points' rows and then its summary row: `tuned cuts mean latency by 38% ...`."""
    row = rows[-1]
    if len(rows) > 1 and row.point != OVERALL:
        return f"{subject} {point_by_point(label, rows)}."
    text = _summary(subject, label, row, tolerance)
    if best := best_point(rows):
        lead = "at best" if row.verdict == "better" else "it does gain"
        text += f"; {lead} {_size(best)}, at {best.point}"
    if worse := worse_points(rows):
        text += f"; it is worse at {listing(each.point for each in worse)}"
    return text + "."


def point_by_point(label: str, rows: Sequence[Row]) -> str:
    """For a sweep without `overall`: `cuts mean latency by 12% at iodepth=1, and makes no change at iodepth=8`."""
    parts: list[str] = []
    for verdict in ("worse", "better", "no change", "inconclusive"):
        if not (own := [row for row in rows if row.verdict == verdict]):
            continue
        where = "at every point" if len(own) == len(rows) else f"at {listing((row.point for row in own), 3)}"
        what = "it" if parts else label
        ends = sorted(own, key=lambda row: abs(row.gain))
        size = " to ".join(dict.fromkeys(_size(row) for row in (ends[0], ends[-1]) if row.change is not None))
        change = f"{change_verb(own[0])} {what}{f' by {size}' * bool(size)} {where}"
        words = {
            "worse": f"{change}, which is worse",
            "better": change,
            "no change": f"makes no change to {what} {where}",
        }
        parts.append(words.get(verdict, f"is inconclusive{f' on {label}' * (not parts)} {where}"))
    return "; ".join(parts)


def change_verb(row: Row) -> str:
    return "raises" if row.difference > 0 else "cuts" if row.verdict == "better" else "lowers"


def small_change(row: Row) -> str:
    """`gains 1.0%`, for a change that is established but within the tolerance; else empty."""
    if row.verdict != "no change" or row.low is None or row.high is None or row.low <= 0 <= row.high:
        return ""
    if row.series.lower_is_better is None:
        return f"{'adds' if row.low > 0 else 'takes off'} {_size(row)}"
    return f"{'gains' if row.gain > 0 else 'loses'} {_size(row)}"


def _size(row: Row) -> str:
    return format_percent(abs(row.change or 0), decimals=_decimals_within(row.change or 0, row.low, row.high))


def _summary(subject: str, label: str, row: Row, tolerance: float) -> str:
    if row.change is None:
        rise = f"{subject} takes {label} from 0 to {format_value(row.new, row.unit)}"
        return f"{rise}, which is {row.verdict}" + (f": {row.reason}" if row.reason else "")
    change = format_change(row.change, row.low, row.high)
    if row.low is None or row.high is None:
        return f"{subject} shows {change} in {label}, with no verdict: {row.reason}"
    span = format_interval(row.low, row.high)
    sizes = format_interval(*sorted((abs(row.low), abs(row.high))), signed=False)
    if small := small_change(row):
        return f"{subject} {small}, within the {100 * tolerance:g}% tolerance, on {label} ({sizes})"
    if row.verdict == "no change":
        return f"{subject} makes no change to {label} ({span})"
    if row.verdict == "inconclusive":
        return f"{subject} shows {change} in {label} ({span}), which is inconclusive: {row.reason}"
    loss = ", which is worse" * (row.verdict == "worse")
    return f"{subject} {change_verb(row)} {label} by {_size(row)} ({sizes}){loss}"
