"""A fleet's forest plot: each host's change with its interval, the worst at the top, and their mean below."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bench.analysis.fleet import FleetComparison, tally
from bench.analysis.pooling import Pool
from bench.analysis.rows import Row
from bench.analysis.run_data import OVERALL
from bench.analysis.wording import count_of, format_interval, metric_label
from bench.report.charts import labels
from bench.report.style import BLUE, GREY, INK, MUTED, ORANGE, PALE, RED, SMALL, Chart, Look, styled
from bench.report.view import ChartChoices, NothingToDraw, choose, chosen_rows

_MOST_NAMED = 40  # a larger fleet has a line for each host, and then names only its worst
_WORST_NAMED = 10
_RIGHT, _PER_LETTER = 1.9, 0.085  # inches for the figures beside the plot: at least, and for each character
_LOOKS = {
    "harmed": Look(RED, RED, marker="X"),
    "worse": Look(ORANGE, ORANGE, marker="s"),
    "not established": Look("white", MUTED, marker="o"),
    "no change": Look(GREY, MUTED, marker="o"),
    "better": Look(BLUE, BLUE, marker="o"),
}
_MEAN = Look(INK, INK, marker="D")
_Mark = tuple[str, Row, Look]


def draw(fleet: FleetComparison, choices: ChartChoices) -> Chart:
    rows = chosen_rows(fleet.mean, choices)
    rows = [row for row in rows if row.series == rows[0].series]
    point = choose("point", choices.point, sorted((row.point for row in rows), key=lambda point: point != OVERALL))
    pool = fleet.pools[rows[0].series, point]
    mean = pool.mean
    marks = [(name, row, _LOOKS[_word(pool, name)]) for name, row in pool.hosts.items() if row.change is not None]
    if not marks:
        raise NothingToDraw(f"{metric_label(mean.metric)} starts from zero on every host, so it has no ratio to draw.")
    title = f"On average, {labels.headline(fleet.mean.subject, [mean])}"
    title += (
        f", but it harms {count_of(len(pool.harmed), 'host')}" if pool.harmed else "; hosts disagree" * pool.disagree
    )
    about = labels.point_phrase(point), f"against {fleet.mean.base.state}", f"hosts: {tally(pool)}"
    average = [(f"mean of {count_of(mean.n_new, 'host')}", mean, _MEAN)] * (mean.change is not None)
    unseen = fleet.size - len(marks)
    with styled():
        chart = Chart(title, labels.subtitle(mean.series, mean.direction, *about, quick=fleet.mean.quick))
        chart.add_key([(word, look) for word, look in _LOOKS.items() if any(look is each[2] for each in marks)])
        panels, right = [], max(_RIGHT, *(_PER_LETTER * len(_figures(row)) for _, row, _ in (*marks, *average)))
        if len(marks) > _MOST_NAMED:
            panels.append(_every_host(chart, marks, right))
            chart.add_note(f"The {'worst' if pool.worst else 'last'} {_WORST_NAMED}, and the mean of all:")
        panels.append(_named(chart, [*(marks[:_WORST_NAMED] if panels else marks), *average], right))
        for axes in panels:
            _scale(axes, [row for _, row, _ in marks], mean)
        panels[-1].set_xlabel(f"change in {metric_label(mean.metric, host=mean.host)}")
        chart.add_note(
            "Whiskers: 95% intervals, on a log scale. Harmed: worse even when the number of hosts is allowed for."
            + f" Not drawn, with no result or no ratio: {count_of(unseen, 'host')}." * bool(unseen)
        )
    return chart


def _word(pool: Pool, name: str) -> str:
    verdict = pool.hosts[name].verdict
    return "harmed" if name in pool.harmed else "not established" if verdict == "inconclusive" else verdict


def _figures(row: Row) -> str:
    interval = format_interval(row.low, row.high)
    return labels.change_label(row) + f" ({interval})" * bool(interval)


def _named(chart: Chart, marks: Sequence[_Mark], right: float) -> Axes:
    axes = chart.add_rows([name for name, _, _ in marks], 0.22, right=right)
    _plot(axes, marks, size=6, thickness=1.4)
    for at, (_, row, look) in enumerate(marks):
        text, weight = _figures(row), "bold" if look is _MEAN else "normal"
        axes.text(1.02, at, text, transform=axes.get_yaxis_transform(), va="center", size=SMALL, weight=weight)
        if look is _MEAN:
            axes.axhspan(at - 0.5, at + 0.5, color=PALE, linewidth=0, zorder=0)
    return axes


def _every_host(chart: Chart, marks: Sequence[_Mark], right: float) -> Axes:
    axes = chart.add_panel(3.2, right=right, below=0.4)
    _plot(axes, marks, size=3 if len(marks) < 150 else 1.8, thickness=0.7 if len(marks) < 150 else 0.3)
    axes.set_ylim(1.02 * len(marks), -0.03 * len(marks))
    axes.set_yticks([])
    axes.set_ylabel(f"all {len(marks)} hosts")
    axes.grid(axis="x")
    return axes


def _plot(axes: Axes, marks: Sequence[_Mark], *, size: float, thickness: float) -> None:
    for look in dict.fromkeys(look for _, _, look in marks):
        own = [(at, row) for at, (_, row, its) in enumerate(marks) if its is look]
        if spans := [(at, _log(row.low), _log(row.high)) for at, row in own if row.low is not None]:
            places, lows, highs = zip(*spans, strict=True)
            axes.hlines(places, lows, highs, color=look.edge, linewidth=thickness, alpha=min(1, 0.3 + thickness / 2))
        axes.plot([_log(row.change) for _, row in own], [at for at, _ in own], **look.plot(markersize=size))


def _log(change: float | None) -> float:
    return math.log(max(1 + (change or 0), 0.01))


def _scale(axes: Axes, rows: Sequence[Row], mean: Row) -> None:
    """In logs, as the mean is. A wide interval runs off the chart rather than squeeze all others."""
    centres = [0, *(_log(row.change) for row in rows)]
    room = max(0.35 * (max(centres) - min(centres)), 0.05)
    ends = [*centres, *(_log(end) for row in (*rows, mean) for end in (row.low, row.high) if end is not None)]
    low, high = max(min(ends), min(centres) - room) - room / 8, min(max(ends), max(centres) + room) + room / 8
    if high - low < 1.2:
        ticks = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(math.expm1(low), math.expm1(high)))
    else:
        step = math.ceil((high - low) / 6 / math.log(2))
        ticks = [2.0 ** (step * power) - 1 for power in range(-7, 8)]
    ticks = [round(float(tick), 6) for tick in ticks if tick > -0.99 and low <= _log(tick) <= high]
    axes.set_xticks([*map(_log, ticks)], [*map(_tick_label, ticks)])
    axes.set_xlim(low, high)
    axes.axvline(0, color=INK, linewidth=0.9)
    axes.axvline(_log(mean.change), color=MUTED, linewidth=0.9, linestyle="--")


def _tick_label(change: float) -> str:
    return f"{change + 1:.0f}x" if change > 9 else f"{100 * change:+.4g}%" if change else "0"
