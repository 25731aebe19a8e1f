"""Two states compared: the rows, what they mean in words, and what to beware of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from bench.analysis.cost import Cost, cost_series, costs_from
from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.matching import Place, is_known, load_differences, match_points
from bench.analysis.naming import TUNED, StateRef, tuned_of
from bench.analysis.requirements import Check, checks_of, clause, status_of
from bench.analysis.rows import TOLERANCE, Row, Verdict, compare_series, summary_rows
from bench.analysis.run_data import ByPoint, RunData, Series
from bench.analysis.side_effects import family, side_effects
from bench.analysis.standouts import best_point
from bench.analysis.wording import conclusion, listing, metric_label, place_label
from bench.model.errors import BenchError, did_you_mean


class NothingToCompare(BenchError):
    """The two states share no measurement."""


@dataclass(frozen=True)
class Comparison:
    base: StateRef
    new: StateRef
    rows: Sequence[Row]  # by workload, its headline metric first; each series' points, then `overall`
    headline_series: frozenset[Series]
    paired: bool
    quick: bool
    tolerance: float
    costs: Sequence[Cost] = ()
    warnings: Sequence[str] = ()
    differences: Sequence[str] = ()  # between the loads, and the environments of two runs
    subject: str = ""  # what the sentences call the new side
    title: str = ""
    goal_series: frozenset[Series] = frozenset()  # if there are any, the other headlines are shown but decide nothing
    requirements: Sequence[Check] = ()  # of the new state
    to_settle: str = ""  # the command for that, if it is inconclusive

    @property
    def headline_rows(self) -> list[Row]:
        """Every point of each workload's headline metric."""
        return [row for row in self.rows if row.series in self.headline_series]

    @property
    def deciding_rows(self) -> list[Row]:
        return [row for row in self.rows if row.series in (self.goal_series or self.headline_series)]

    @property
    def headlines(self) -> list[Row]:
        """The rows that the states are judged by: `overall` or else each point, per workload and direction."""
        return summary_rows(self.deciding_rows)

    @property
    def sentences(self) -> list[str]:
        """One for each headline series, the goal's first, and then what else got worse."""
        return self.sentences_about(self.subject)

    def sentences_about(self, subject: str) -> list[str]:
        leading = sorted(self.headline_rows, key=lambda row: row.series not in self.goal_series)
        several = len({row.workload for row in leading}) > 1
        found = []
        for series, rows in groupby(leading, lambda row: row.series):
            alone = sum(each.workload == series.workload and each.direction != "" for each in self.headline_series) < 2
            label = metric_label(series.metric, series.direction * (not alone or "/" in series.direction), series.host)
            text = conclusion(subject, label, list(rows), self.tolerance)
            found.append(f"{series.workload}: {text}" if several else text)
        if self.requirements:  # in the same sentence, so that no gain is quoted without it
            joint = "and" if status_of(self.requirements) == "met" else "but"
            found[0] = f"{found[0].removesuffix('.')}; {joint} it {clause(self.requirements)}."
        return found + side_effects(self._unwatched_rows(), self.tolerance, name_workloads=several)

    def _unwatched_rows(self) -> list[Row]:
        """The rows that no other sentence covers.

        The cost covers CPU use, and a missed requirement covers its metric. A workload whose headline is worse needs
        no further warning.
        """
        missed = {family(each) for each in self.requirements if each.status == "missed"}
        lost = {row.workload for row in summary_rows(self.headline_rows) if row.verdict == "worse"}
        return [
            row
            for row in self.rows
            if row.series not in self.headline_series and family(row) not in missed
            if row.metric != "cpu" and row.workload not in lost
        ]

    @property
    def sentence(self) -> str:
        return self.sentence_about(self.subject)

    def sentence_about(self, subject: str) -> str:
        return " ".join(self.sentences_about(subject))

    @property
    def verdicts(self) -> set[Verdict]:
        return {row.verdict for row in self.headlines}

    @property
    def knows_good_directions(self) -> bool:
        """Whether each headline's good direction is known or declared, and so no guess."""
        return all(row.series.is_sure for row in self.headlines)

    @property
    def helps(self) -> bool:
        """Whether a headline is better: as a whole, or at a point that differs from the rest."""
        each_series = (list(rows) for _, rows in groupby(self.deciding_rows, lambda row: row.series))
        return "better" in self.verdicts or any(map(best_point, each_series))

    @property
    def is_established(self) -> bool:
        return "better" in self.verdicts and "worse" not in self.verdicts

    @property
    def can_win(self) -> bool:
        """Whether the new state may be chosen: it meets the requirements, and no good direction is a guess."""
        return status_of(self.requirements) == "met" and self.knows_good_directions

    @property
    def gain(self) -> float:
        """The mean over `headlines` of the log of the ratio, signed so that more is better."""
        return float(np.mean([row.gain for row in self.headlines]))

    def only(self, metrics: Sequence[str]) -> Comparison:
        """Keeps only these metrics, and makes each a headline. `all` is every metric. An empty list does nothing."""
        if not metrics:
            return self
        known = [row.metric for row in self.rows]
        for metric in metrics:
            if metric not in (*known, "all"):
                raise BenchError(f"These states share no metric '{metric}'. {did_you_mean(metric, known)}")
        rows = [row for row in self.rows if row.metric in metrics or "all" in metrics]
        return replace(self, rows=rows, headline_series=frozenset(row.series for row in rows), goal_series=frozenset())

    def as_json(self) -> dict[str, Any]:
        return {
            "base": self.base._asdict(),
            "new": self.new._asdict(),
            "rows": [vars(row) | {"headline": row.series in self.headline_series} for row in self.rows],
            "requirements": [vars(check) for check in self.requirements],
            "warnings": list(self.warnings),
            "summary": self.sentences,
            "paired": self.paired,
            "quick": self.quick,
            "tolerance": self.tolerance,
            "differences": list(self.differences),
            "cost": [cost.as_json() for cost in self.costs],
        }


# Compares two states of one run by their names. It gives None where they have nothing in common.
Compare = Callable[[str | None, str | None], Comparison | None]


@dataclass(frozen=True)
class Side:
    run: RunData
    state: str

    @property
    def ref(self) -> StateRef:
        return StateRef(self.run.record.number, self.state)

    @property
    def loads(self) -> dict[Place, str]:
        return {Place(*place): load for (state, *place), load in self.run.loads.items() if state == self.state}

    @property
    def load_labels(self) -> list[str]:
        return [load or place_label(*place) for place, load in self.loads.items()]


def compare(base: Side, new: Side, tolerance: float = TOLERANCE) -> Comparison:
    """The numbers, with the warnings that arise from lining the two sides up. `Analyses` adds the others."""
    for side in (base, new):
        _require_trials(side)
    if base.ref == new.ref:
        raise NothingToCompare(f"Both names mean {base.ref}. Name two states: `bench show {base.ref.run}` lists them.")
    same_run = base.ref.run == new.ref.run
    matches = {place: place for place in new.loads if place in base.loads} if same_run else {}
    matches = matches or match_points(base.loads, new.loads)
    shared = list(_shared(_figures(base), _figures(new), matches))
    if not shared:
        raise NothingToCompare(
            f"{base.ref} and {new.ref} have no point in common: the first has {_contents(base)}, and the second "
            f"{_contents(new)}. Measure both with the same pattern, block size, depth and jobs, or the same streams."
        )
    paired = same_run and _can_pair(shared)
    visits = (
        new.run.visits(base.state, new.state) if paired else (base.run.batches(base.state), new.run.batches(new.state))
    )

    def rows_of(series: Series, before: ByPoint, after: ByPoint) -> list[Row]:
        points = [point for point in after if not paired or before[point].keys() & after[point].keys()]
        if not points:
            return []
        return compare_series(
            series,
            {point: before[point] for point in points},
            {point: after[point] for point in points},
            paired=paired,
            with_overall=new.run.has_overall(series.workload)
            and (len(points) > 1 or sum(place.workload == series.workload for place in matches) > 1),
            tolerance=tolerance,
            run_noise=new.run.noise(series, tuple(points)) if paired else 0.0,
            visits=visits,
            short_rounds=new.run.record.auto_rounds,
        )

    rows = [row for each in shared for row in rows_of(*each)]
    present = list(dict.fromkeys(row.series for row in rows))
    headlines, workloads = new.run.headlines_among(present), [series.workload for series in present]
    rows.sort(key=lambda row: (workloads.index(row.workload), row.series not in headlines))
    aim = new.run.goal.metric
    spent = _shared(cost_series(_figures(base), aim), cost_series(_figures(new), aim), matches)
    unlike = load_differences(base.loads, new.loads, matches)
    return Comparison(
        base.ref,
        new.ref,
        rows,
        frozenset(headlines),
        paired,
        base.run.record.quick or new.run.record.quick,
        tolerance,
        costs_from([row for each in spent for row in rows_of(*each)]),
        list(_lining_up_warnings(base, new, matches, unlike, same_run and not paired)),
        unlike,
        subject=_subject(base, new),
        goal_series=frozenset(new.run.named(new.run.goal.metric)).intersection(present),
        requirements=checks_of(new.run, new.state),
    )


def _require_trials(side: Side) -> None:
    if side.loads:
        return
    reasons = [attempt.reason for attempt in side.run.attempts if attempt.state == side.state and attempt.reason]
    cause = f"its trials failed ({reasons[-1]})" if reasons else f"the run is {side.run.record.status}"
    raise NothingToCompare(
        f"{side.ref} has no counted trial: {cause}. `bench show {side.ref.run}` shows what it has measured; "
        "name a state of another run as RUN:STATE."
    )


def _figures(side: Side) -> dict[Series, ByPoint]:
    return {series: side.run.by_point(side.state, series) for series in side.run.series(side.state)}


def _shared(
    base: dict[Series, ByPoint], new: dict[Series, ByPoint], matches: dict[Place, Place]
) -> Iterator[tuple[Series, ByPoint, ByPoint]]:
    """Each series that both sides have, under the new side's names."""
    by_name = {series[:4]: series for series in base}
    for series, after in new.items():
        before = {}
        for point in after:
            place = matches.get(Place(series.workload, point))
            same = place and by_name.get((place.workload, *series[1:4]))
            # One run may have declared a metric's unit, and the other not.
            if place and same and len({same.unit, series.unit} - {""}) < 2 and (values := base[same].get(place.point)):
                before[point] = values
        if before:
            yield series, before, {point: after[point] for point in before}


def _can_pair(shared: Sequence[tuple[Series, ByPoint, ByPoint]]) -> bool:
    """Rounds are paired, unless too few are shared and the unpaired rounds would give an interval."""
    sides = [(before[point], after[point]) for _, before, after in shared for point in after]
    pairs = max(len(a.keys() & b.keys()) for a, b in sides)
    return pairs >= MIN_ROUNDS or (pairs > 0 and max(min(len(a), len(b)) for a, b in sides) < MIN_ROUNDS)


def _subject(base: Side, new: Side) -> str:
    """What a sentence calls the new side. A step's name alone would credit it with the gain of the steps below."""
    if base.ref.run != new.ref.run:
        return str(new.ref) if new.state == base.state else new.state
    names = [state.name for state in new.run.record.states]
    between = new.run.record.states[names.index(base.state) + 1 : names.index(new.state)]
    if new.run.state(new.state).kind != "step" or not any(s.kind == "step" and not s.skipped for s in between):
        return new.state
    return TUNED if new.state == tuned_of(new.run.record.states) else f"the ladder up to {new.state}"


def _contents(side: Side) -> str:
    places = listing(side.load_labels)
    return f"{places} ({listing(metric_label(s.metric, s.direction) for s in side.run.headline_series(side.state))})"


def _lining_up_warnings(
    base: Side, new: Side, matches: dict[Place, Place], unlike: Sequence[str], unpairable: bool
) -> Iterator[str]:
    if unlike and (base.ref.run != new.ref.run or not new.run.record.scenario_text):  # else a step asked for it
        yield (
            f"The loads of {base.ref} and {new.ref} differ: {listing(unlike, 8)}. Unless that is the change that "
            "you are testing, measure both with the same load."
        )
    for side, used in ((base, set(matches.values())), (new, set(matches))):
        if alone := [place_label(*place) for place in side.loads if place not in used]:
            yield f"Left out, with no single match on the other side: {listing(alone)} of {side.ref}."
    guessed = [
        f"'{place_label(*a)}' with '{place_label(*b)}'"
        for b, a in matches.items()
        if a != b and not (is_known(base.loads[a]) and is_known(new.loads[b]))
    ]
    if guessed:
        yield f"The load is not fully recorded, so check that these are the same test: {listing(guessed, 2)}."
    if unpairable:
        yield (
            f"{base.state} and {new.state} share too few rounds to be paired, so drift between their rounds is not "
            "in the interval. Measure both in each round."
        )
