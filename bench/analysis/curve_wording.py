"""A curve in words and as JSON. The terminal, the report and the chart all take theirs from here."""

from __future__ import annotations

from typing import Any

from bench.analysis.curve import Curve, Knee, Load
from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.wording import format_value, listing, metric_label


def curve_name(curve: Curve) -> str:
    """`disk bs=4k, reader`."""
    return ", ".join(filter(None, (f"{curve.workload} {curve.others}".strip(), curve.section)))


def axis_labels(curve: Curve) -> tuple[str, str]:
    """Of the throughput and of the latency."""
    load = curve.loads[0]
    return metric_label(load.throughput.metric), metric_label(load.latency.metric)


def mix_note(curve: Curve) -> str:
    if len(curve.directions) < 2:
        return ""
    return f"{listing(curve.directions)} are added up, and the latency is that of the slower"


def knee_phrase(curve: Curve) -> str:
    """`the knee is at iodepth=8`; empty for a curve that can have none."""
    if not (knee := curve.knee):
        return ""
    level = knee.best.level
    if knee.status == "found":
        return f"the knee is at {level}"
    if knee.status == "not reached":
        return f"the sweep has not passed the knee, which is at {level} or beyond"
    if knee.status == "passed":
        return f"the sweep starts at or past the knee, which is at {level} or below"
    if _too_few_rounds(curve):
        return f"the knee is not established, and {level} measured best"
    first, last = knee.candidates[0], knee.candidates[-1]
    below = " or below" * (first is curve.loads[0] and not first.is_lightest_possible)
    return f"the knee is unsure, from {first.level}{below} to {last.level}{' or beyond' * (last is curve.loads[-1])}"


def curve_sentences(curve: Curve, subject: str) -> list[str]:
    """The knee, then the highest load that meets the requirements. The latter holds for all sections alike."""
    if not curve.knee:
        return []
    sentences = [f"{subject}: {knee_phrase(curve)}{_knee_details(curve, curve.knee)}."]
    if curve.has_requirements:
        sentences.append(f"{subject}: {_requirements_phrase(curve)}.")
    return sentences


def curve_as_json(curve: Curve) -> dict[str, Any]:
    first, knee, highest = curve.loads[0], curve.knee, curve.highest_met
    return {
        **{name: getattr(curve, name) for name in ("state", "workload", "section", "option", "others")},
        "throughput_metric": first.throughput.metric,
        "throughput_unit": first.throughput.unit,
        "latency_metric": first.latency.metric,
        "latency_unit": first.latency.unit,
        "points": [_load_as_json(load) for load in curve.loads],
        "knee": knee.load.point if knee and knee.load else None,
        "knee_status": knee and knee.status,
        "knee_candidates": [load.point for load in knee.candidates] if knee else [],
        "highest_met": highest and highest.point,
        "summary": curve_sentences(curve, f"{curve_name(curve)}, {curve.state}"),
    }


def _load_as_json(load: Load) -> dict[str, Any]:
    figures = {
        name + suffix: getattr(value, field)
        for name, value in (("throughput", load.throughput), ("latency", load.latency))
        for suffix, field in (("", "value"), ("_low", "low"), ("_high", "high"))
    }
    return {"point": load.point, **figures, "direction": load.latency.direction, "requirements": load.status or None}


def _too_few_rounds(curve: Curve) -> bool:
    return max(load.latency.n for load in curve.loads) < MIN_ROUNDS


def _figures(curve: Curve, load: Load) -> str:
    rate, latency = axis_labels(curve)
    done, wait = (format_value(each.value, each.unit) for each in (load.throughput, load.latency))
    return f"{rate} {done}, {latency} {wait}"


def _knee_details(curve: Curve, knee: Knee) -> str:
    figures = f" ({_figures(curve, knee.best)})"
    if knee.status == "unsure" and _too_few_rounds(curve):
        return f"{figures}: an interval needs {MIN_ROUNDS} rounds"
    if knee.status == "unsure":
        return f"; {knee.best.level} measured best{figures}"
    return figures + {"not reached": ". Add heavier loads", "passed": ". Add lighter loads"}.get(knee.status, "")


def _requirements_phrase(curve: Curve) -> str:
    highest = curve.highest_met
    names = listing(check.require for load in curve.loads for check in load.checks)
    at = curve.loads.index(highest) if highest else -1
    unsure = [load.level for load in curve.loads[at + 1 :] if load.status == "unsure"]
    doubt = f"; it is unsure at {listing(unsure)}" * bool(unsure)
    if not highest:
        return f"no load {'is shown to meet' if unsure else 'meets'} {names}{doubt}"
    text = f"the highest load that meets {names} is {highest.level} ({_figures(curve, highest)})"
    if missed := [load.level for load in curve.loads[:at] if load.status == "missed"]:
        doubt += f"; it is missed at the lighter {listing(missed)}"
    return text + ", the heaviest of the sweep" * (highest is curve.loads[-1]) + doubt
