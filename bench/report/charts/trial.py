"""A trial over time, with its warm-up shaded."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from bench.analysis.naming import state_in
from bench.analysis.run_data import StoredTrial
from bench.analysis.wording import format_value, metric_label
from bench.report.charts import labels
from bench.report.charts.bars import axis_end
from bench.report.lettering import wrap
from bench.report.style import BLUE, MUTED, PALE, TEXT, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, choose

_HEIGHT = 2.3
_NOT_METRICS = ("run", "trial", "state", "round", "workload", "point", "direction", "at", "warmup")


def draw(view: RunView, choices: ChartChoices) -> Chart:
    attempts = _attempts(view, choices)
    frames = [(attempt, view.store.samples(view.record.number, attempt.trial)) for attempt in attempts]
    frames = [(attempt, frame) for attempt, frame in frames if len(frame) > 1]
    if not frames:
        raise NothingToDraw("This trial has no samples over time: its tool, or the imported file, gave none.")
    last, samples = frames[-1]
    sampled = [name for name in samples.columns if name not in _NOT_METRICS and samples[name].notna().any()]
    known = [each for each in view.all_series if each.workload == last.workload and each.metric in sampled]
    metric = choose("sampled metric", choices.metric, (each.metric for each in known))
    direction = choose("direction", choices.direction, samples.loc[samples[metric].notna(), "direction"].unique())
    series = next(each for each in known if each.metric == metric)
    lines = [
        (attempt, frame[frame["direction"] == direction].dropna(subset=metric))
        for attempt, frame in frames
        if metric in frame
    ]
    lines = [(attempt, frame) for attempt, frame in lines if len(frame)]
    where = last.point, direction, f"round {last.round}"
    chart = Chart(
        _title(last, lines[-1][1], metric, series.unit), labels.subtitle(series, *where, quick=view.record.quick)
    )
    looks = [Look(MUTED, line="--"), Look(BLUE, line="-")][-len(lines) :]
    warm_up = lines[-1][1].loc[lines[-1][1]["warmup"], "at"].max()
    key = [(f"{attempt.state} (trial {attempt.trial})", look) for (attempt, _), look in zip(lines, looks, strict=True)]
    chart.add_key(key + [("warm-up, not counted", Look(PALE))] * bool(warm_up > 0))

    largest = max(frame[metric].max() for _, frame in lines)
    scale = labels.Scale.of(metric_label(metric), series.unit, largest)
    duration = max(frame["at"].max() for _, frame in lines)
    per, time_unit = (60, "min") if duration > 300 else (1, "s")
    axes = chart.add_panel(_HEIGHT)
    if warm_up > 0:
        axes.axvspan(0, warm_up / per, color=PALE, linewidth=0, zorder=0)
    for (_, frame), look in zip(lines, looks, strict=True):
        # A sample is the interval that ends at its time, so it is drawn as a step.
        times, values = [0, *frame["at"] / per], [*frame[metric].head(1), *frame[metric]]
        dense = {"linewidth": 0.8, "linestyle": "-"} if len(frame) > 150 else {}
        axes.plot(times, [*map(scale, values)], drawstyle="steps-pre", **look.plot(**dense))
    axes.set(
        xlim=(0, axis_end(duration / per) * 1.01),
        ylim=(0, axis_end(scale(largest)) * 1.08),
        xlabel=f"time ({time_unit})",
    )
    axes.set_ylabel(wrap(scale.title, _HEIGHT + 0.4, TEXT, lines=1))
    axes.locator_params(nbins=6)
    axes.grid(axis="y")
    return chart


def _attempts(view: RunView, choices: ChartChoices) -> list[StoredTrial]:
    """The trial asked for; else the first of the state asked for, or of both the baseline and the tuned state."""
    if choices.trial is not None:
        number = choose("trial", str(choices.trial), (str(attempt.trial) for attempt in view.run.attempts))
        attempt = next(attempt for attempt in view.run.attempts if str(attempt.trial) == number)
        state = choices.state and state_in(view.record, choices.state).state
        for name, wanted in (("workload", choices.workload), ("point", choices.point), ("state", state)):
            if wanted not in (None, own := getattr(attempt, name)):
                raise NothingToDraw(f"Trial {number} is of the {name} '{own}', not '{wanted}'. Leave out one choice.")
        return [attempt]
    series, point = view.place(replace(choices, metric=None))
    states = [view.measured_state(choices.state)] if choices.state else view.ends()
    counted = view.run.counted(workload=series.workload, point=point)
    firsts = (next((attempt for attempt in counted if attempt.state == state), None) for state in states)
    return list(filter(None, firsts))


def _title(attempt: StoredTrial, samples: pd.DataFrame, metric: str, unit: str) -> str:
    counted = samples.loc[~samples["warmup"], metric]
    if counted.empty or attempt.status != "ok":
        return f"{attempt.state}: this trial is not counted ({attempt.reason or 'no sample after the warm-up'})"
    low, high = (format_value(value, unit) for value in (counted.min(), counted.max()))
    span = f"at {low}" if low == high else f"between {low} and {high}"
    return f"Within one trial of {attempt.state}, {metric_label(metric)} lies {span}"
