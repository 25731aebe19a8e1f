"""The matrix as a heat map, with each group's CPUs side by side."""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np
from matplotlib.patches import Rectangle

from bench.analysis.core_latency import Grouping
from bench.report.style import HEAT, INK, ORANGE, SMALL, WIDTH, Chart, Look, styled

_SIDE = 5.6  # inches
_MOST_WITH_FIGURES = 16
_MOST_LABELS = 32


def matrix_chart(grouping: Grouping) -> Chart:
    matrix = grouping.matrix
    cpus = [cpu for group in grouping.groups for cpu in group]
    places = [matrix.cpus.index(cpu) for cpu in cpus]
    grid = np.array([[math.nan if a == b else matrix.between(a, b) for b in places] for a in places])
    highest = float(np.nanmax(grid))
    side = min(_SIDE, max(2.4, 0.5 * len(cpus)))
    with styled():
        chart = Chart(grouping.headline, ": ".join(filter(None, (matrix.model, "core-to-core latency"))))
        chart.add_key([("a group", Look("none", edge=ORANGE))])
        axes = chart.add_panel(side, left=0.7, right=WIDTH - 0.7 - side, below=0.6)
        image = axes.imshow(grid, cmap=HEAT, vmin=0, vmax=highest, aspect="auto", interpolation="nearest")
        scale = chart.colorbar(image, cax=axes.inset_axes((1 + 0.2 / side, 0, 0.15 / side, 1)), label="latency (ns)")
        scale.ax.set_frame_on(False)
        ticks = range(0, len(cpus), math.ceil(len(cpus) / _MOST_LABELS))
        labels = [str(cpus[tick]) for tick in ticks]
        axes.set_xticks(ticks, labels, size=SMALL, rotation=90 if len(ticks) > 24 else 0)
        axes.set_yticks(ticks, labels, size=SMALL)
        axes.set(xlabel="CPU", ylabel="CPU", frame_on=False)
        axes.tick_params(length=0)
        sizes = list(map(len, grouping.groups))
        for end, size in zip(accumulate(sizes), sizes, strict=True):
            corner = (end - size - 0.5,) * 2
            axes.add_patch(Rectangle(corner, size, size, fill=False, edgecolor=ORANGE, linewidth=1.6, clip_on=False))
        if len(cpus) <= _MOST_WITH_FIGURES:
            for (row, column), latency in np.ndenumerate(grid):
                if row != column:
                    colour = "white" if latency > 0.55 * highest else INK
                    axes.text(column, row, f"{latency:.0f}", ha="center", va="center", size=SMALL, color=colour)
        if grouping.l3_groups is not None:
            chart.add_note(grouping.verdict)
    return chart
