"""Whether a state's trials fall into separate groups, which an average would hide."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bench.analysis.causes import Explanation, explain
from bench.analysis.intervals import Array
from bench.analysis.run_data import RunData, Series
from bench.analysis.wording import format_value, place_label

FEWEST_TRIALS = 8
_FEWEST_MEMBERS = 3
_MOST_PARTS = 6  # clusters, and strays that belong to none
_MOST_STRAYS = 0.1
_MOST_CUTS = 400  # of more values than this, only the widest gaps are tried as cuts
_LEAST_DISTANCE = 0.05
_TWO_GAPS = 0.78
_VALLEY_DEPTH = 2.35  # in square roots of counts, where chance gives about 0.5


@dataclass(frozen=True)
class Cluster:
    centre: float
    rounds: Sequence[int]
    trials: Sequence[int]
    causes: Sequence[str]  # what telemetry shows in these trials and not in the others


@dataclass(frozen=True)
class Clustering:
    state: str
    series: Series
    point: str
    clusters: Sequence[Cluster]  # lowest first
    sentence: str


def find_clusters(values: Sequence[float]) -> list[list[int]]:
    """The indexes in each cluster, lowest first; none where the values form one hump."""
    if len(values) < FEWEST_TRIALS or min(values) <= 0:
        return []
    order = np.argsort(values)
    logs = np.log(np.asarray(values)[order])
    fewest = max(_FEWEST_MEMBERS, math.ceil(0.07 * len(logs)))
    best: list[slice] = []
    for parts in _partitions(logs):
        clusters = [part for part in parts if part.stop - part.start >= fewest]
        strays = len(logs) - sum(part.stop - part.start for part in clusters)
        if len(clusters) <= max(len(best), 1) or strays > _MOST_STRAYS * len(logs):
            continue
        # A stray between two clusters counts with the nearer, so that dropping it cannot make a gap.
        inner = logs[clusters[0].start : clusters[-1].stop]
        middles = [(logs[a].mean() + logs[b].mean()) / 2 for a, b in pairwise(clusters)]
        groups = np.split(inner, np.searchsorted(inner, middles))
        if min(map(len, groups)) < fewest:
            continue
        # One hump seldom shows two false gaps at once, so each of two may be less clear than a lone one must be.
        if min(_clearness(a, b) for a, b in pairwise(groups)) >= (_TWO_GAPS if len(groups) == 3 else 1):
            best = clusters
    return [sorted(order[part].tolist()) for part in best]


def clusterings(run: RunData, state: str) -> Iterator[Clustering]:
    for series in run.headline_series(state):
        for point, by_round in run.by_point(state, series).items():
            rounds = sorted(by_round)
            groups = [[rounds[index] for index in group] for group in find_clusters([by_round[r] for r in rounds])]
            if not groups:
                continue
            trial_of = {a.round: a.trial for a in run.counted(state=state, workload=series.workload, point=point)}
            trials = [[trial_of[number] for number in group] for group in groups]
            explanation = explain(run, state, series, trials)
            clusters = [
                Cluster(float(np.median([by_round[number] for number in group])), group, ids, causes)
                for group, ids, causes in zip(groups, trials, explanation.causes, strict=True)
            ]
            sentence = _sentence(state, series, point, clusters, rounds)
            sentence += "".join(f" In every cluster, {each}." for each in explanation.saturated_in_all)
            sentence += _unexplained(explanation)
            yield Clustering(state, series, point, clusters, sentence)


def _partitions(logs: Array) -> Iterator[list[slice]]:
    """The least-squares split of sorted values into 2, 3, ... parts."""
    widest = np.argsort(np.diff(logs))[-_MOST_CUTS:] + 1
    cuts = np.array([0, *sorted(widest), len(logs)])
    centred = logs - logs.mean()
    sums, squares = (np.concatenate([[0], np.cumsum(each)])[cuts] for each in (centred, centred**2))
    sizes = cuts[None, :] - cuts[:, None]
    scatter = squares[None, :] - squares[:, None] - (sums[None, :] - sums[:, None]) ** 2 / np.maximum(sizes, 1)
    scatter[sizes <= 0] = np.inf
    least, starts = scatter[0], []
    for _ in range(_MOST_PARTS - 1):
        totals = least[:, None] + scatter
        least = totals.min(axis=0)
        starts.append(totals.argmin(axis=0))
        edges = [len(cuts) - 1]
        for start in reversed(starts):
            edges.append(start[edges[-1]])
        yield [slice(int(cuts[a]), int(cuts[b])) for a, b in pairwise([0, *reversed(edges)])]


def _clearness(lower: Array, upper: Array) -> float:
    """1 or more for a gap that one hump hardly ever gives.

    Cutting one hump in two leaves the halves about 3 standard deviations apart; more, by luck, in few trials.
    """
    count = len(lower) + len(upper)
    distance = upper.mean() - lower.mean()
    within = math.sqrt((lower.var() * len(lower) + upper.var() * len(upper)) / (count - 2))
    within = max(within, (lower.std(ddof=1) + upper.std(ddof=1)) / 2)
    if distance < _LEAST_DISTANCE:
        return 0.0
    needed_distance = max((3.6 + 28 / count) * within, 1e-9)
    needed_depth = _VALLEY_DEPTH + 0.5 * math.log(max(count / 30, 1))  # more trials have more places for a chance gap
    return float(min(distance / needed_distance, _valley_depth(lower, upper) / needed_depth))


def _valley_depth(lower: Array, upper: Array) -> float:
    """How much sparser the trials lie between the two than in either. A peak with a long tail has no such place."""
    density = min(len(group) / (3.5 * max(float(group.std(ddof=1)), 1e-9)) for group in (lower, upper))
    below, above = lower[::-1][: len(lower) // 4 + 1], upper[: len(upper) // 4 + 1]
    expected = (above[None, :] - below[:, None]) * density
    seen = np.add.outer(np.arange(len(below)), np.arange(len(above)))
    return float((np.sqrt(expected) - np.sqrt(seen)).max())


def _sentence(state: str, series: Series, point: str, clusters: Sequence[Cluster], rounds: Sequence[int]) -> str:
    parts = []
    for cluster in clusters:
        text = f"{len(cluster.trials)} trials near {format_value(cluster.centre, series.unit)}"
        first, last = cluster.rounds[0], cluster.rounds[-1]
        if len(cluster.rounds) > _FEWEST_MEMBERS and sum(first <= n <= last for n in rounds) == len(cluster.rounds):
            text += f" (rounds {first} to {last}, in a row)"
        parts.append(f"{text}: {'; '.join(cluster.causes)}." if cluster.causes else f"{text}.")
    place = place_label(series.workload, point)
    return f"{state} ({place}) falls into {len(clusters)} clusters, which its average hides. {' '.join(parts)}"


def _unexplained(explanation: Explanation) -> str:
    if any(explanation.causes):
        return ""
    if not explanation.has_telemetry:
        return " These trials have no telemetry, so the cause is unknown. Measure with `bench run` and telemetry on."
    return " No telemetry explains them beyond chance. Measure more rounds, with the tool and the interrupts pinned."
