"""Numbers and findings as people read them. Tables, charts and pages all take their words from here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from bench.model.metrics import METRICS

if TYPE_CHECKING:
    from bench.analysis.rows import Row
    from bench.model.records import RunRecord

UNFINISHED = {
    "running": "is still being measured",
    "paused": "is paused for a reboot",
    "interrupted": "was interrupted",
    "died": "died before it ended",
}
_PREFIXED = {
    "us": ((1e6, " s"), (1e3, " ms"), (1, " µs")),
    "B/s": ((1e10, " GB/s"), (1e6, " MB/s"), (1e3, " kB/s"), (1, " B/s")),
    "bit/s": ((1e9, " Gbit/s"), (1e6, " Mbit/s"), (1e3, " kbit/s"), (1, " bit/s")),
    "1/s": ((1e4, "k/s"), (1, "/s")),
    "count": ((1, ""),),
    "%": ((1, "%"),),
}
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


def format_percent(fraction: float, *, signed: bool = False) -> str:
    """`38%`, `2.4%`."""
    percent = 100 * fraction
    if round(percent, 1) == 0:
        return "0.0%"
    style = ".1f" if abs(percent) < 9.95 else ".0f" if abs(percent) < 1e6 else ".1e"
    return f"{percent:{'+' if signed else ''}{style}}%"


def format_ratio(ratio: float) -> str:
    return f"{format_number(ratio)}x"


def format_change(change: float | None) -> str:
    """`-38%`, and from about twofold on `+139% (2.39x)`."""
    if change is None:
        return "from zero"
    return format_percent(change, signed=True) + (f" ({format_ratio(1 + change)})" if change >= 0.995 else "")


def format_interval(low: float | None, high: float | None, *, signed: bool = True) -> str:
    """`-41 to -35%`; empty where there is none."""
    if low is None or high is None:
        return ""
    return f"{format_percent(low, signed=signed)[:-1]} to {format_percent(high, signed=signed)}"


def metric_label(metric: str, direction: str = "", host: str = "") -> str:
    label = METRICS[metric].label if metric in METRICS else metric
    return " ".join(filter(None, (direction, label, f"on {host}" if host else "")))


def place_label(workload: str, point: str) -> str:
    return f"{workload} {point}".strip()


def run_label(run: RunRecord) -> str:
    """`run 3 (proxmox-qd1, quick rehearsal)`."""
    marks = (
        "" if run.status == "imported" and run.label else run.name,
        run.label,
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


def best_point(rows: Sequence[Row]) -> Row | None:
    """Of one series' rows, the point with the largest established gain."""
    points = [row for row in rows[:-1] if row.verdict == "better" and row.change is not None]
    return max(points, key=lambda row: row.gain) if points and len(rows) > 2 else None


def conclusion(subject: str, label: str, rows: Sequence[Row]) -> str:
    """What one series shows, from its points' rows and then its summary row: `tuned cuts mean latency by 38% ...`."""
    row = rows[-1]
    text = _summary(subject, label, row)
    if (best := best_point(rows)) and best.change is not None:
        lead = "at best" if row.verdict == "better" else "it does gain"
        text += f"; {lead} {format_percent(abs(best.change))}, at {best.point}"
    if row.verdict != "worse" and (worse := [each.point for each in rows[:-1] if each.verdict == "worse"]):
        text += f"; it is worse at {listing(worse)}"
    return text + "."


def _summary(subject: str, label: str, row: Row) -> str:
    if row.change is None:
        rise = f"{subject} takes {label} from 0 to {format_value(row.new, row.unit)}"
        return f"{rise}, which is {row.verdict}" + (f": {row.reason}" if row.reason else "")
    if row.low is None or row.high is None:
        return f"{subject} shows {format_change(row.change)} in {label}, with no verdict: {row.reason}"
    span = format_interval(row.low, row.high)
    if row.verdict == "no change":
        return f"{subject} makes no change to {label} ({span})"
    if row.verdict == "inconclusive":
        return f"{subject} shows {format_change(row.change)} in {label} ({span}), which is inconclusive: {row.reason}"
    verb = "raises" if row.change > 0 else "cuts" if row.verdict == "better" else "lowers"
    near, far = sorted((abs(row.low), abs(row.high)))
    text = f"{subject} {verb} {label} by {format_percent(abs(row.change))} ({format_interval(near, far, signed=False)})"
    return text + (", which is worse" if row.verdict == "worse" else "")
