"""What each state gains against the CPU that it uses."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from bench.analysis.rows import Row
from bench.analysis.variants import StateCost
from bench.analysis.wording import format_ratio, metric_label, place_label
from bench.report.charts import labels
from bench.report.lettering import text_width, wrap
from bench.report.style import BLUE, GREY, INK, MUTED, ORANGE, RED, SMALL, TEXT, WIDTH, Chart, Look
from bench.report.view import ChartChoices, RunView, choose

_HEIGHT = 3.7
_LINE = 0.17
_START = Look(GREY, INK, marker="s")
_KEY = {
    "state": Look(BLUE, "white", marker="o"),
    "beaten: another measured more work for less CPU": Look(RED, "white", marker="X"),
    "reference": Look(ORANGE, INK, marker="D"),
}


def draw(view: RunView, choices: ChartChoices) -> Chart:
    workload = choose(
        "workload with CPU figures", choices.workload, (each.cost.work.workload for each in view.ladder.costs)
    )
    costs = costs_of(view, workload)
    baseline, first = view.run.baseline or "", costs[0].cost.work
    work = metric_label(first.metric)
    own = [each for each in costs if view.run.state(each.state).kind != "reference"] or costs
    most = max(own, key=lambda each: each.cost.work_ratio)
    doubt = " (not established)" * (most.cost.work.verdict == "inconclusive")
    chart = Chart(
        f"{most.state} gives {format_ratio(most.cost.work_ratio)} the {work}{doubt} "
        f"for {format_ratio(most.cost.cpu_ratio)} the CPU{labels.shortfall(view.rung(most.state).requirements)}",
        labels.joined(
            "REHEARSAL (--quick)" * view.record.quick,
            place_label(workload, costs[0].cost.where),
            f"against {baseline}",
            "up and to the left is better",
        ),
    )
    roles = [_role(view, each) for each in costs]
    chart.add_key(
        [(name, look) for name, look in _KEY.items() if name in roles] + [("same work per core", Look(GREY, line="--"))]
    )
    axes = chart.add_panel(_HEIGHT, left=0.9)
    spots = [(1.0, 1.0), *((each.cost.cpu_ratio, each.cost.work_ratio) for each in costs)]
    limits = [_limits(values) for values in zip(*spots, strict=True)]
    axes.axline((0, 0), (1, 1), **Look(GREY, line="--").plot())
    whiskers = False
    for each, (across, up) in zip(costs, spots[1:], strict=True):
        for row, draw_line, at in ((each.cost.cpu, axes.hlines, up), (each.cost.work, axes.vlines, across)):
            if span := _ratios(row):
                draw_line(at, *span, MUTED, linewidth=0.7, alpha=0.6)
                whiskers = True
    for spot, look in zip(spots, [_START, *(_KEY[role] for role in roles)], strict=True):
        axes.plot(*spot, markersize=9 if look.marker in "oX" else 7, zorder=3, **look.plot())
    axes.set(xlim=limits[0], ylim=limits[1], xlabel="CPU used (times the baseline's cores)")
    axes.set_ylabel(wrap(f"{work} (times the baseline's)", _HEIGHT, TEXT, lines=1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.locator_params(nbins=6)
    axes.grid()
    _name_spots(axes, [baseline, *(each.state for each in costs)], spots, limits)
    chart.add_note(labels.interval_note(whiskers, "each change"))
    return chart


def costs_of(view: RunView, workload: str) -> list[StateCost]:
    """Leave-one-out variants are no candidates, and would only crowd the others."""
    own = [each for each in view.ladder.costs if each.cost.work.workload == workload]
    return [each for each in own if not view.run.state(each.state).leaves_out] or own


def _role(view: RunView, cost: StateCost) -> str:
    state, beaten, reference = _KEY
    return reference if view.run.state(cost.state).kind == "reference" else beaten if cost.beaten_sentence else state


def _ratios(row: Row) -> tuple[float, float] | None:
    return None if row.low is None or row.high is None else (1 + row.low, 1 + row.high)


def _limits(values: Sequence[float]) -> tuple[float, float]:
    room = max((max(values) - min(values)) * 0.18, 0.05)
    return max(min(values) - room, 0), max(values) + room


def _name_spots(
    axes: Axes, names: Sequence[str], spots: Sequence[tuple[float, float]], limits: Sequence[tuple[float, float]]
) -> None:
    """Each name takes the nearest free place, and a line leads to it from afar. Lengths are inches."""
    size = (WIDTH - 1.15, _HEIGHT)
    places = [
        [(value - low) / (high - low) * length for value, (low, high), length in zip(spot, limits, size, strict=True)]
        for spot in spots
    ]
    taken = [(x - 0.07, x + 0.07, y) for x, y in places]
    offsets = [(side * gap, line * _LINE) for gap in (0.1, 0.4, 1, 2) for side in (1, -1) for line in range(-20, 21)]
    # A name that is level with its dot would lie on a whisker.
    offsets.sort(key=lambda offset: math.hypot(*offset) + 0.15 * (offset[1] == 0))
    for name, spot, (x, y) in zip(names, spots, places, strict=True):
        text = wrap(name, 1.9, SMALL, lines=1)
        width = text_width(text, SMALL)
        for across, up in offsets:
            left = x + across - width * (across < 0)
            inside = 0.03 < left < size[0] - width and _LINE / 2 < y + up < size[1]
            if inside and all(
                left > b or left + width < a or abs(y + up - level) > _LINE * 0.9 for a, b, level in taken
            ):
                break
        taken.append((left - 0.05, left + width + 0.05, y + up))
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.7, "shrinkA": 0, "relpos": (float(across < 0), 0.5)}
        axes.annotate(
            text,
            spot,
            (across * 72, up * 72),
            textcoords="offset points",
            ha="left" if across > 0 else "right",
            va="center",
            size=SMALL,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8},
            arrowprops=leader if math.hypot(across, up) > 0.25 else None,
        )
