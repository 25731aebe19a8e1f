"""Latency against throughput over a sweep of load, with the knee and the requirements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.analysis.curve import Curve, Load, curves_of
from bench.analysis.curve_wording import axis_labels, curve_name, knee_phrase, mix_note
from bench.analysis.rows import Value
from bench.model.metrics import in_section, split_direction
from bench.report.charts import labels
from bench.report.lettering import text_width, wrap
from bench.report.style import BLUE, INK, MUTED, ORANGE, RED, SKY, SMALL, TEXT, WIDTH, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, choose

_BASELINE = Look(MUTED, "white", marker="s", line="-")
_STATES = (
    Look(BLUE, "white", marker="o", line="-"),
    Look(ORANGE, INK, marker="D", line="-"),
    Look(SKY, BLUE, marker="^", line="-"),
)
_KNEES = {
    "found": ("knee", Look("none", INK, marker="o")),
    "unsure": ("may be the knee", Look("none", MUTED, marker="D")),
}
_LIMIT = Look(RED, line="--")
_LEFT, _RIGHT = 0.9, 0.25
_WIDEST_LINEAR = 8  # a wider ratio of latencies would flatten the part before the knee


def draw(view: RunView, choices: ChartChoices) -> Chart:
    family = _chosen(view, choices)
    lead = next((curve for curve in family if curve.state == view.run.tuned), family[0])
    rate, latency = axis_labels(lead)
    phrase = knee_phrase(lead) or f"{latency} of {lead.section}, as {lead.option} rises"
    chart = Chart(
        f"{lead.state}: {phrase}" if len(view.run.states) > 1 else labels.capitalised(phrase),
        labels.joined("REHEARSAL (--quick)" * view.record.quick, curve_name(lead), "down and to the right is better"),
    )
    loads = [load for curve in family for load in curve.loads]
    across = labels.Scale.of(rate, loads[0].throughput.unit, max(load.throughput.value for load in loads))
    up = labels.Scale.of(latency, loads[0].latency.unit, max(load.latency.value for load in loads))
    upright, level = (_limits(lead, value) for value in (loads[0].throughput, loads[0].latency))
    right = 1.1 * max(map(across, (*upright.values(), *(load.throughput.value for load in loads))))
    heights = [up(each) for each in (*level.values(), *(load.latency.value for load in loads))]
    logs = max(heights) > _WIDEST_LINEAR * min(heights)

    panels = _panels(family, view.run.baseline)
    height = 3.6 if len(panels) == 1 else 2.6
    for panel in panels:
        key = [(curve.state, replace(look, line="")) for curve, look in panel] * (len(view.run.states) > 1)
        key += [entry for status, entry in _KNEES.items() if any(_knee_status(curve) == status for curve, _ in panel)]
        chart.add_key([*key, *((require, _LIMIT) for require in upright | level)])
        axes = chart.add_panel(height, left=_LEFT, right=_RIGHT)
        axes.set(xlim=(0, right), xlabel=wrap(across.title, WIDTH - _LEFT - _RIGHT, TEXT, lines=1))
        axes.set_ylabel(wrap(up.title, height, TEXT, lines=1))
        _scale_latency(axes, min(heights), max(heights), logs=logs)
        for limit in upright.values():
            axes.axvline(across(limit), **_LIMIT.plot())
        for limit in level.values():
            axes.axhline(up(limit), **_LIMIT.plot())
        for curve, look in panel:
            _draw_curve(axes, curve, look, across, up)
        named = lead if any(curve is lead for curve, _ in panel) else panel[-1][0]
        _name_loads(axes, named, across, up)
    note = labels.interval_note(any(load.latency.low is not None for load in loads), "each level")
    mix = mix_note(lead)
    chart.add_note(
        f"{note} Labels: {lead.option}."
        + " Latency is on a log scale." * logs
        + f" {labels.capitalised(mix)}." * bool(mix)
    )
    return chart


def _chosen(view: RunView, choices: ChartChoices) -> list[Curve]:
    """`point` is the other swept options, or any point of the curve. `direction` is a job file's section."""
    curves = view.analyses.curves(view.record.number)
    if not curves:
        raise NothingToDraw(
            f"Run {view.record.number} has no curve. That takes a workload swept over depth, jobs, clients or rate, "
            "such as `iodepth: [1, 4, 16]`, whose metrics have a latency and a rate with their units."
        )
    workload = choose("workload swept over load", choices.workload, (each.workload for each in curves))
    curves = curves_of(view.run, choices.metric) if choices.metric else curves
    if not (curves := [each for each in curves if each.workload == workload]):
        raise NothingToDraw(f"The chart 'curve' takes a latency as its `metric`, and '{choices.metric}' is none.")

    others_of: dict[str | None, str] = {load.point: each.others for each in curves for load in each.loads}
    others = choose("point", others_of.get(choices.point, choices.point), (each.others for each in curves))
    curves = sorted((each for each in curves if each.others == others), key=lambda each: each.knee is None)

    # A curve holds all directions of its section, so naming one of them names the section.
    section_of: dict[str | None, str] = {
        in_section(each.section, name): each.section for each in curves for name in each.directions
    }
    section = choose("section", section_of.get(choices.direction, choices.direction), (each.section for each in curves))
    curves = [each for each in curves if each.section == section]
    if choices.state:
        state = choose("state", view.measured_state(choices.state), (each.state for each in curves))
        return [each for each in curves if each.state == state]
    return curves


def _panels(family: Sequence[Curve], baseline: str | None) -> list[list[tuple[Curve, Look]]]:
    """A few states to a panel, each time with the baseline. More lines than that cannot be told apart."""
    base = [(curve, _BASELINE) for curve in family if curve.state == baseline and len(family) > 1]
    others = [curve for curve in family if not base or curve.state != baseline]
    size = math.ceil(len(others) / math.ceil(len(others) / len(_STATES)))
    return [[*base, *zip(others[at : at + size], _STATES, strict=False)] for at in range(0, len(others), size)]


def _limits(curve: Curve, value: Value) -> dict[str, float]:
    """The requirements on one axis. One on a single direction's rate is no line on an axis of their sum."""
    return {
        check.require: check.limit
        for load in curve.loads
        for check in load.checks
        if check.metric == value.metric
        and check.limit is not None
        and check.limit > 0
        and split_direction(check.direction)[0] == curve.section
        and (value.metric == load.latency.metric or check.direction == value.direction)
    }


def _knee_status(curve: Curve) -> str:
    return curve.knee.status if curve.knee else ""


def _scale_latency(axes: Axes, low: float, high: float, *, logs: bool) -> None:
    if logs:
        axes.set(yscale="log", ylim=(low / 1.5, high * 1.6))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=12))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        axes.set_ylim(0, high * 1.15)
    axes.locator_params(axis="x", nbins=6)
    axes.grid()


def _spot(load: Load, across: labels.Scale, up: labels.Scale) -> tuple[float, float]:
    return across(load.throughput.value), up(load.latency.value)


def _draw_curve(axes: Axes, curve: Curve, look: Look, across: labels.Scale, up: labels.Scale) -> None:
    spots = [_spot(load, across, up) for load in curve.loads]
    axes.plot(*zip(*spots, strict=True), markersize=6, zorder=3, label=curve.state, **look.plot())
    for load, (x, y) in zip(curve.loads, spots, strict=True):
        for value, scale, line, at in ((load.throughput, across, axes.hlines, y), (load.latency, up, axes.vlines, x)):
            if value.low is not None and value.high is not None:
                line(at, scale(value.low), scale(value.high), look.fill, linewidth=0.8, alpha=0.55)
    if curve.knee and curve.knee.status in _KNEES:
        name, ring = _KNEES[curve.knee.status]
        ringed = [_spot(load, across, up) for load in curve.knee.candidates]
        size = 15 if ring.marker == "o" else 11
        axes.plot(*zip(*ringed, strict=True), markersize=size, zorder=4, label=name, **ring.plot())


def _name_loads(axes: Axes, curve: Curve, across: labels.Scale, up: labels.Scale) -> None:
    """Above and to the left, where a rising curve leaves room. A name that would touch another is left out."""
    knee = curve.knee.best if curve.knee else None
    taken: list[tuple[float, float, float]] = []  # left, right and height, in inches
    for load in sorted(curve.loads, key=lambda load: load is not knee):
        text, spot = wrap(load.level.partition("=")[2], 0.8, SMALL, lines=1), _spot(load, across, up)
        x, y = axes.transData.transform(spot) / axes.figure.dpi
        width = text_width(text, SMALL)
        start = max(x - 0.09 - width, _LEFT + 0.04)
        if all(start > b or start + width < a or abs(y - level) > 0.16 for a, b, level in taken):
            taken.append((start - 0.05, start + width + 0.05, y))
            axes.annotate(text, spot, ((start - x) * 72, 8.5), textcoords="offset points", size=SMALL, zorder=5)
