"""The chart of one metric across runs."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes

from bench.analysis.wording import format_value, metric_label
from bench.model.errors import BenchError
from bench.report.lettering import wrap
from bench.report.style import BLUE, GREY, MARGIN, MUTED, SMALL, TEXT, WIDTH, Chart, Look, styled
from bench.results.history import HistoryLine

_MOST_PANELS = 16
_MOST_TICKS = 8
_MEASURED = Look(BLUE, edge=BLUE, marker="o")
_QUICK = Look("white", edge=BLUE, marker="o")


def history_chart(lines: Sequence[HistoryLine]) -> Chart:
    if len(lines) > _MOST_PANELS:
        raise BenchError(
            f"That is {len(lines)} loads, and a chart holds {_MOST_PANELS}. Narrow it with --workload or --point, "
            "or a fleet with --member."
        )
    by_number = {level.run.number: level.run for line in lines for level in line.levels}
    runs = sorted(by_number)
    names = [
        "\n".join(filter(None, (str(run), wrap(by_number[run].label or "", 0.75, SMALL, lines=1)))) for run in runs
    ]
    label = metric_label(lines[0].levels[0].first.metric)
    span = f"runs {runs[0]} to {runs[-1]}" if len(runs) > 1 else f"run {runs[0]}"
    with styled():
        chart = Chart(
            f"{label[:1].upper()}{label[1:]} over {span}",
            "Each run's mean, with a bar from its lowest trial to its highest. Drift between runs is not in the bars.",
        )
        if any(run.quick for run in by_number.values()):
            chart.add_key([("quick rehearsal", _QUICK)])
        for line in lines:
            axes = chart.add_panel(2.4 if len(lines) == 1 else 1.3, left=1.05, above=0.35, below=0.62)
            axes.set_title(wrap(line.title, WIDTH - 1.3 - MARGIN, TEXT, lines=1), loc="left", size=TEXT)
            _draw(axes, line, runs)
            step = -(-len(runs) // _MOST_TICKS)
            axes.set_xticks(range(len(runs))[::-step], names[::-step], size=SMALL)
            axes.set_xlim(-0.5, len(runs) - 0.5)
        axes.set_xlabel("run")
    return chart


def _draw(axes: Axes, line: HistoryLine, runs: Sequence[int]) -> None:
    levels = line.levels
    places = [runs.index(level.run.number) for level in levels]
    axes.plot(places, [level.value for level in levels], color=GREY, linewidth=1.2)
    axes.vlines(places, [level.lowest for level in levels], [level.highest for level in levels], color=MUTED)
    for look in (_MEASURED, _QUICK):
        own = [(x, level.value) for x, level in zip(places, levels, strict=True) if level.run.quick == (look is _QUICK)]
        axes.plot([x for x, _ in own], [y for _, y in own], markersize=5 if len(runs) < 40 else 3, **look.plot())
    axes.set_ylim(
        min(0, *(1.1 * level.lowest for level in levels)), max(0, *(1.1 * each.highest for each in levels)) or 1
    )
    axes.locator_params(axis="y", nbins=4)
    axes.yaxis.set_major_formatter(lambda value, _: format_value(value, levels[0].first.unit) if value else "0")
    axes.grid(axis="y")
