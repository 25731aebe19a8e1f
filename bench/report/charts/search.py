"""What a search tried. Its figures steered the search, and prove nothing."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.analysis.effects import fit_effects
from bench.analysis.intervals import Array
from bench.analysis.tried import Figures, Tried
from bench.analysis.wording import count_of, format_percent, format_value, metric_label
from bench.model.search import candidate_with
from bench.report.charts import labels
from bench.report.charts.bars import label_room, label_row
from bench.report.lettering import wrap
from bench.report.style import BLUE, GREY, INK, MUTED, ORANGE, PALE, RED, SKY, TEXT, Chart, Look
from bench.report.view import ChartChoices, NothingToDraw, RunView, choose

_PICKED, _OTHER = Look(BLUE, "white", marker="o"), Look("white", MUTED, marker="o")
_PICK, _UNCHANGED = Look(ORANGE, INK, marker="D"), Look(GREY, INK, marker="s")
_WITHIN, _BEYOND = Look(SKY, BLUE, marker="o"), Look(RED, "white", marker="X")
_HEIGHT = 3.6
_NO_PROOF = "These figures steered the search, and may flatter its pick. Only the fresh rounds give verdicts."


def draw_values(view: RunView, choices: ChartChoices) -> Chart:
    tried, goal = _measured(view)
    values, sign = tried.search.values, -1 if view.run.goal.better == "lower" else 1
    effects, pick = fit_effects(tried, goal.scores), candidate_with(values, tried.search.pick or {})
    rows = []  # the var, the value, its change with the ends of that, and its words
    for var, (name, own) in enumerate(values.items()):
        options = np.array([[*pick[:var], choice, *pick[var + 1 :]] for choice in range(len(own) + 1)])
        gains, doubts = effects.at(options) - effects.at(options[:1]), effects.doubt(options, options[0])
        for choice, value in enumerate(own, 1):
            count = tried.counts[var, choice]
            ends = [math.expm1(min(sign * gains[choice] + side * doubts[choice], 50)) for side in (0, -2, 2)]
            has_failed = any(each.candidate[var] == choice for each in tried.failures)
            detail = count_of(count, "trial") if count else "failed" if has_failed else "not tried"
            label = format_percent(ends[0], signed=True) if count else ""
            rows.append((var, f"{name} = {value}", ends if count else [], (label, detail, pick[var] == choice)))
    metric = metric_label(goal.metric)
    measured = [row for row in rows if row[2]]
    best = max(measured, key=lambda row: sign * row[2][0], default=None)
    is_clear = best and min(sign * end for end in best[2]) > 0
    chart = Chart(
        f"In the search, {best[1]} did most for {metric}"
        if best and is_clear
        else f"In the search, no value clearly helped {metric}",
        labels.joined(
            "each value against leaving it as it is, with the others as picked", f"{view.run.goal.better} is better"
        ),
    )
    chart.add_key([("picked", _PICKED)] * any(pick) + [("not picked", _OTHER)])
    axes = chart.add_rows([row[1] for row in rows], 0.24, right=label_room([row[3] for row in rows]))
    reach = [end for row in measured for end in row[2]]
    low, high = min([*reach, -0.01]), max([*reach, 0.01])
    low, high = low - 0.04 * (high - low), high + 0.04 * (high - low)
    axes.axvline(0, color=MUTED, linewidth=0.8)
    for place, (var, _, ends, words) in enumerate(rows):
        if var % 2:
            axes.axhspan(place - 0.5, place + 0.5, color=PALE, alpha=0.5, linewidth=0, zorder=0)
        if ends:
            axes.hlines(place, ends[1], ends[2], MUTED, linewidth=1)
            axes.plot(
                ends[0], place, markersize=8 if words[2] else 6, zorder=3, **(_PICKED if words[2] else _OTHER).plot()
            )
        label_row(axes, (high, place), *words)
    axes.set(xlim=(low, high), xlabel=wrap(f"estimated change in {metric}", 4, TEXT, lines=1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:+g}%" if value else "0"))
    chart.add_note(f"Whiskers: two standard deviations of the estimate. {_NO_PROOF}")
    return chart


def draw_candidates(view: RunView, choices: ChartChoices) -> Chart:
    tried, goal = _measured(view)
    judged = {each.name: (each, tried.of_requirement(each, view.run.goal)) for each in view.run.goal.requirements}
    requirement, limited = judged[choose("requirement", choices.metric, judged)]
    if limited is None or limited.limit is None:
        raise NothingToDraw(f"The search did not measure {requirement.name}.")
    every, groups = np.unique(tried.candidates, axis=0, return_inverse=True)
    across, up = (_typical(each.values, groups.ravel()) for each in (limited, goal))
    within = np.array([requirement.holds(value, limited.limit) for value in across])
    chart = Chart(
        f"{within.sum()} of {count_of(len(every), 'candidate')} measured within {requirement.text}",
        labels.joined(
            "each candidate's typical trial in the search",
            f"{view.run.goal.better} {metric_label(goal.metric)} is better",
        ),
    )
    pick = candidate_with(tried.search.values, tried.search.pick or {})
    marks = [
        ("within the limit", _WITHIN, within, 6),
        ("beyond it", _BEYOND, ~within, 7),
        ("nothing changed", _UNCHANGED, ~every.any(axis=1), 8),
        ("the pick", _PICK, (every == pick).all(axis=1) & any(pick), 9),
    ]
    chart.add_key([(name, look) for name, look, own, _ in marks if own.any()] + [("limit", Look(INK, line="--"))])
    axes, scale = chart.add_panel(_HEIGHT, left=0.9), labels.Scale.of(metric_label(goal.metric), goal.unit, up.max())
    for _, look, own, size in marks:
        axes.plot(across[own], up[own] / scale.divisor, markersize=size, **look.plot())
    axes.axvline(limited.limit, **Look(INK, line="--").plot(linewidth=1))
    ends = min(across.min(), limited.limit), max(across.max(), limited.limit)
    if ends[0] > 0 and ends[1] > 10 * ends[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if ends[1] < 1e3 * ends[0] else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value, limited.unit)))
    axes.set(xlabel=metric_label(limited.metric), ylabel=wrap(scale.title, _HEIGHT, TEXT, lines=1))
    axes.grid()
    chart.add_note(_NO_PROOF)
    return chart


def _measured(view: RunView) -> tuple[Tried, Figures]:
    tried = view.run.tried
    if len(tried.good) < 2 or (goal := tried.of_goal(view.run.goal)) is None:
        raise NothingToDraw(f"Run {view.record.number} has no search with trials of a goal. `bench tune` makes one.")
    return tried, goal


def _typical(values: Array, groups: Array) -> Array:
    return np.array([np.median(values[groups == group]) for group in range(groups.max() + 1)])
