"""Bars in groups, from zero, with their intervals: upright where the labels fit, else lying down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bench.report.lettering import text_height, text_width, wrap
from bench.report.style import INK, MUTED, SMALL, TEXT, WIDTH, Chart, Look

_MOST_GROUPS = 60
_UPRIGHT_HEIGHT = 2.7
_UPRIGHT_WIDTH = WIDTH - 1.05


@dataclass(frozen=True)
class Bar:
    value: float
    low: float | None
    high: float | None
    look: Look

    @property
    def reach(self) -> float:
        return max(self.value, self.high or 0)


@dataclass(frozen=True)
class Group:
    name: str
    bars: Sequence[Bar | None]  # None leaves a gap where a series has no value
    label: str = ""
    detail: str = ""
    established: bool = True

    @property
    def reach(self) -> float:
        return max((bar.reach for bar in self.bars if bar), default=0)


def draw_groups(chart: Chart, groups: Sequence[Group], group_title: str, value_title: str) -> None:
    room = _UPRIGHT_WIDTH / len(groups) - 0.06
    words = [(word, TEXT, False) for group in groups for word in group.name.split()]
    labels = [text for group in groups for text in ((group.label, TEXT, True), (group.detail, SMALL, False))]
    fits = all(text_width(*text) <= room for text in words + labels)
    if len(groups) > 2 and fits and all("…" not in wrap(group.name, room, TEXT) for group in groups):
        _upright(chart, groups, room, group_title, value_title)
    else:
        draw_lying(chart, groups, value_title)


def axis_end(reach: float) -> float:
    return reach or 1.0


def _top(groups: Sequence[Group]) -> float:
    """An interval from a few wild rounds may run off the chart, rather than flatten every bar."""
    tallest = max((bar.value for group in groups for bar in group.bars if bar), default=0)
    return axis_end(min(max(group.reach for group in groups), 2 * tallest))


def _upright(chart: Chart, groups: Sequence[Group], room: float, group_title: str, value_title: str) -> None:
    names = [wrap(group.name, room, TEXT) for group in groups]
    below = max(text_height(name, TEXT) for name in names) + (0.38 if group_title else 0.16)
    axes = chart.add_panel(_UPRIGHT_HEIGHT, below=below)
    top = _top(groups)
    _draw_bars(axes, groups, top, upright=True)
    axes.set_xticks(range(len(groups)), names)
    axes.set(xlim=(-0.5, len(groups) - 0.5), ylim=(0, top * 1.18), xlabel=group_title)
    axes.set_ylabel(wrap(value_title, _UPRIGHT_HEIGHT, TEXT, lines=1))
    axes.tick_params(length=0, pad=5)
    axes.locator_params(axis="y", nbins=6)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")
    for place, group in enumerate(groups):
        at = (place, min(group.reach, top))
        if group.detail:
            write_beside(axes, group.detail, at, (0, 4), ha="center", size=SMALL, color=MUTED)
        write_beside(axes, group.label, at, (0, 15 if group.detail else 4), ha="center", **emphasis(group.established))


def draw_lying(chart: Chart, groups: Sequence[Group], value_title: str) -> None:
    if len(groups) > _MOST_GROUPS:
        chart.add_note(f"The first {_MOST_GROUPS} of {len(groups)}.")
        groups = groups[:_MOST_GROUPS]
    count = len(groups[0].bars)
    thickness = 0.3 if len(groups) * count <= 6 else 0.2 if len(groups) * count <= 16 else 0.115
    room = label_room([(group.label, group.detail, group.established) for group in groups])
    axes = chart.add_rows([group.name for group in groups], count * thickness + 0.1, right=room)
    top = _top(groups)
    _draw_bars(axes, groups, top, upright=False)
    axes.set(xlim=(0, top * 1.01), xlabel=wrap(value_title, 4, TEXT, lines=1))
    for place, group in enumerate(groups):
        label_row(axes, (top * 1.01, place), group.label, group.detail, group.established)


def label_room(words: Sequence[tuple[str, str, bool]]) -> float:
    """The margin that `label_row` needs."""
    return 0.35 + max(text_width(label, TEXT, bold) + text_width(detail, SMALL) for label, detail, bold in words)


def label_row(axes: Axes, at: tuple[float, float], label: str, detail: str, established: bool) -> None:
    write_beside(axes, label, at, (6, 0), va="center_baseline", **emphasis(established))
    shift = 11 + text_width(label, TEXT, established) * 72 if label else 6
    write_beside(axes, detail, at, (shift, 0), va="center_baseline", size=SMALL, color=MUTED)


def emphasis(established: bool) -> dict[str, str]:
    return {"weight": "bold", "color": INK} if established else {"weight": "normal", "color": MUTED}


def write_beside(
    axes: Axes, text: str, at: tuple[float, float], points: tuple[float, float], **options: object
) -> None:
    if text:
        axes.annotate(text, at, points, textcoords="offset points", annotation_clip=False, **options)  # type: ignore[arg-type]


def _draw_bars(axes: Axes, groups: Sequence[Group], top: float, *, upright: bool) -> None:
    count = len(groups[0].bars)
    width = min(0.8 / count, 0.55)
    intervals = []
    for place, group in enumerate(groups):
        for index, bar in enumerate(group.bars):
            if bar is None:
                continue
            middle = place + (index - (count - 1) / 2) * width
            side, breadth = middle - width * 0.46, width * 0.92
            shape = ((side, 0), breadth, bar.value) if upright else ((0, side), bar.value, breadth)
            axes.add_artist(Rectangle(*shape, **bar.look.bar()))
            if bar.low is not None and bar.high is not None:
                intervals.append((middle, bar.low, bar.high))
    draw_intervals(axes, intervals, upright=upright, end=top)


def draw_intervals(
    axes: Axes, intervals: Sequence[tuple[float, float, float]], *, upright: bool = False, end: float = float("inf")
) -> None:
    """Whiskers at (place, low, high). One that goes on beyond `end` finishes in an arrow."""
    if not intervals:
        return
    places, lows, highs = zip(*intervals, strict=True)
    (axes.vlines if upright else axes.hlines)(places, lows, [min(high, end) for high in highs], INK, linewidth=1)
    caps = [(place, value) for place, *ends in intervals for value in ends if value <= end]
    arrows = [(place, end) for place, _, high in intervals if high > end]
    for marks, marker in ((caps, "_" if upright else "|"), (arrows, "^" if upright else ">")):
        if marks:
            along, values = zip(*marks, strict=True)
            axes.plot(*((along, values) if upright else (values, along)), marker, color=INK, markersize=4.5)
