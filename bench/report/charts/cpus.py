"""The CPU map: how busy each CPU was in a trial, grouped by L3 cache, and where the tool and the interrupts ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from bench.analysis.run_data import Series
from bench.analysis.wording import format_value
from bench.model.cpusets import format_cpu_list
from bench.report.charts import labels
from bench.report.lettering import text_width, wrap
from bench.report.style import HEAT, INK, MARGIN, MUTED, ORANGE, SMALL, WIDTH, Chart, Look
from bench.report.view import ChartChoices, RunView, choose

_MOST_COLUMNS = 68  # of a band: 64 CPUs and the gaps between their groups
_MOST_ROWS = 40
_MARKED_SHARE = 0.1
_CLOSE = 0.02
_MARKS = {
    "tool": ("the tool ran here", Look("white", INK, marker="o")),
    "nic_interrupts": ("NIC interrupts", Look(ORANGE, INK, marker="^")),
}

Groups = list[tuple[str, list[int]]]


def draw(view: RunView, choices: ChartChoices) -> Chart:
    series, point = view.place(replace(choices, metric=None, host=None))
    trials, which = _trials(view, choices, series, point)
    counters = [view.store.telemetry(view.record.number, trial) for trial in trials]
    frame = pd.concat(counters) if counters else pd.DataFrame(columns=["host", "name", "at", "cpu"])
    frame = frame[frame["at"].isna() & frame["cpu"].notna()]
    host = choose("host with telemetry", choices.host, frame.loc[frame["name"] == "busy", "host"].unique())
    frame = frame[frame["host"] == host]
    grids = {
        name: frame[frame["name"] == name].pivot_table("value", "trial", "cpu", "max").reindex(list(trials))
        for name in ("busy", *_MARKS)
    }
    busy = grids.pop("busy")
    marked = {name: grid.ge(grid.sum(axis=1) * _MARKED_SHARE, axis=0) & (grid > 0) for name, grid in grids.items()}
    marked = {name: grid for name, grid in marked.items() if grid.to_numpy().any()}

    chart = Chart(
        _title(busy, host, {} if choices.state else trials),
        labels.joined("REHEARSAL (--quick)" * view.record.quick, series.workload, point, which),
    )
    shades = [(f"{level:.0%}" + " busy" * (level == 1), Look(to_hex(HEAT(level)))) for level in (0.0, 0.5, 1.0)]
    chart.add_key(shades + [_MARKS[name] for name in marked])
    names = [wrap(name, 1.7, SMALL, lines=1) for name in trials.values()]
    left = MARGIN + 0.1 + max(text_width(name, SMALL) for name in names)
    bands = list(_bands(_groups(view, host, [int(cpu) for cpu in busy.columns])))
    columns = max(len(_columns(band)) for band in bands)
    cell = min((WIDTH - left - MARGIN) / columns, 0.9)
    height = 0.24 if len(names) * len(bands) <= 12 else 0.15
    for band in bands:
        right = WIDTH - left - cell * len(_columns(band))
        axes = chart.add_panel(
            height * len(names), left=left, right=right, above=0.24, below=0.44 if band is bands[-1] else 0.24
        )
        _draw_band(axes, band, busy, marked, cell)
        axes.set_yticks(range(len(names)), names, size=SMALL)
    axes.set_xlabel("CPU number")
    if marked:
        chart.add_note(f"Marked: each CPU with at least {_MARKED_SHARE:.0%} of the tool's time, or of the interrupts.")
    return chart


def _title(busy: pd.DataFrame, host: str, states: dict[int, str]) -> str:
    """One CPU is named only if no other comes close to it."""
    peaks = busy.max()
    cpu, peak = peaks.idxmax(), peaks.max()
    if (close := int((peaks >= peak - _CLOSE).sum())) > 1:
        return f"{close} CPUs on {host} peak at about {peak:.0%} busy"
    where = f" in {states[busy.index[int(busy[cpu].argmax())]]}" if states else ""
    return f"CPU {cpu} is the busiest on {host}: up to {peak:.0%}{where}"


def _trials(view: RunView, choices: ChartChoices, series: Series, point: str) -> tuple[dict[int, str], str]:
    """Chooses and names the trials to draw, and describes that choice. An average would blur their placements."""
    counted = view.run.counted(workload=series.workload, point=point)
    if choices.state is None:
        firsts = {attempt.state: attempt.trial for attempt in reversed(counted)}
        names = {firsts[state.name]: state.name for state in view.run.states if state.name in firsts}
        return names, "each state's first trial"
    state = view.measured_state(choices.state)
    values = view.run.by_point(state, series).get(point, {})
    own = [attempt for attempt in counted if attempt.state == state and attempt.round in values]
    own.sort(key=lambda attempt: values[attempt.round])
    which = "each trial"
    if len(own) > _MOST_ROWS:
        which = f"{_MOST_ROWS} of the {len(own)} trials"
        own = [own[row * (len(own) - 1) // (_MOST_ROWS - 1)] for row in range(_MOST_ROWS)]
    names = {each.trial: f"round {each.round}, {format_value(values[each.round], series.unit)}" for each in own}
    return names, f"{which} of {choices.state}, ordered by result"


def _groups(view: RunView, host: str, cpus: Sequence[int]) -> Groups:
    known = (view.record.environment.get(host, {}).get("topology") or {}).get("l3_groups") or []
    groups = [(f"L3 #{number}", [cpu for cpu in group if cpu in cpus]) for number, group in enumerate(known)]
    rest = sorted(set(cpus) - {cpu for _, group in groups for cpu in group})
    return [(name, group) for name, group in (*groups, ("L3 unknown", rest)) if group]


def _bands(groups: Groups) -> Iterator[Groups]:
    band: Groups = []
    for name, cpus in groups:
        for start in range(0, len(cpus), 64):
            part = (name, cpus[start : start + 64])
            if len(_columns([*band, part])) > _MOST_COLUMNS + len(band) // 2:
                yield band
                band = []
            band.append(part)
    yield band


def _columns(band: Groups) -> list[int]:
    """CPU numbers, with -1 for the gap between two groups."""
    return [cpu for _, cpus in band for cpu in (*cpus, -1)][:-1]


def _draw_band(axes: Axes, band: Groups, busy: pd.DataFrame, marked: dict[str, pd.DataFrame], cell: float) -> None:
    columns = _columns(band)
    shades = HEAT(busy.reindex(columns=columns).to_numpy(dtype=float))
    axes.imshow(shades, aspect="auto", interpolation="none")
    axes.hlines(np.arange(len(busy) - 1) + 0.5, -0.5, len(columns) - 0.5, "white", linewidth=1)
    axes.vlines(np.arange(len(columns) - 1) + 0.5, -0.5, len(busy) - 0.5, "white", linewidth=0.5)
    apart = 0.07 / cell if len(marked) > 1 and cell > 0.26 else 0  # in a narrow cell, the triangle stands in the circle
    for side, (name, grid) in zip((-1, 1), marked.items(), strict=False):
        rows, places = np.nonzero(grid.reindex(columns=columns, fill_value=False).to_numpy())
        size = 7 if name == "tool" else 6 if apart or len(marked) == 1 else 4
        axes.plot(
            places + side * apart,
            rows,
            markersize=size,
            **_MARKS[name][1].plot(markeredgewidth=0.6),
        )
    every = 1 if cell > text_width(str(max(columns)), SMALL) + 0.04 else 0
    ticks: list[int] = []
    start = 0
    for name, cpus in band:
        room = min(cell * (len(cpus) + 0.8), cell * (len(cpus) + 1) - 0.12)
        title = next(
            (text for text in (f"{name}: {format_cpu_list(cpus)}", name) if text_width(text, SMALL) < room), name[3:]
        )
        axes.annotate(
            title,
            (start - 0.5, -0.5),
            (0, 4),
            textcoords="offset points",
            size=SMALL,
            color=MUTED,
            annotation_clip=False,
        )
        stride = every or (4 if cell * 4 > 0.3 else 8)
        ticks += range(start, start + len(cpus), stride)
        start += len(cpus) + 1
    axes.set_xticks(ticks, [str(columns[tick]) for tick in ticks], size=SMALL)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(busy) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
