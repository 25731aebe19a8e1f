"""The analysis of a stored fleet, and which of a user's words mean one."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, singledispatch

from bench.analysis.cautions import goal_faults
from bench.analysis.comparison import Comparison, NothingToCompare
from bench.analysis.fleet import FleetComparison, FleetLadder, absence, commonest, pooled
from bench.analysis.naming import TUNED, StateRef, tuned_of
from bench.analysis.run_data import RunData
from bench.model.errors import BenchError, did_you_mean
from bench.results.analyses import Analyses
from bench.store import RunName, Store, fleets

AS_FOUND = "as-found"
_LONGEST_PROBLEM = 80


@dataclass(frozen=True)
class Fleet:
    uid: str  # names it for good, while a newer fleet can take its label
    label: str
    name: str
    runs: Mapping[str, int]  # by member
    problems: Mapping[str, str]  # of each member that has no run; empty if it has not begun
    states: frozenset[str]


@singledispatch  # a redacted store has its own
def find_fleet(store: Store, name: RunName) -> Fleet | None:
    """By its label or uid, or else the fleet of the newest run. None if that is no fleet."""
    record = fleets.named(store, name)
    if not record and isinstance(name, str) and not name.isdecimal():
        record = next((each for each in fleets.every(store) if each.uid == name), None)
    if not record:
        return None
    runs = fleets.member_runs(store, record)
    return Fleet(
        record.uid,
        record.label,
        record.name,
        {member: run.number for member, run in runs.items()},
        {member.name: member.problem for member in record.members if member.name not in runs},
        frozenset(state.name for run in runs.values() for state in run.states),
    )


def runs_named(store: Store, name: RunName) -> list[RunName]:
    """A fleet stands for the runs of its members."""
    return [*fleet.runs.values()] if (fleet := find_fleet(store, name)) else [name]


def fleet_and_state(store: Store, word: str | None) -> tuple[Fleet, str] | None:
    """What `LABEL:STATE`, `LABEL` or `STATE` means, if it is a fleet's. A label alone gives no state."""
    newest = find_fleet(store, None)
    if word is None or (newest and word in (*newest.states, TUNED)):
        return (newest, word or "") if newest else None
    label, colon, state = word.partition(":")
    if fleet := find_fleet(store, label):
        return fleet, state
    if not colon and not word.isdecimal():  # a state alone must not stand for whichever member of a fleet began last
        with suppress(BenchError):
            found = Analyses(store).resolve(word, word)[0]
            if (uid := store.run(found.run).fleet) and (fleet := find_fleet(store, uid)):
                return fleet, word
    return None


def fleet_and_pair(store: Store, base: str, new: str) -> tuple[Fleet, str, str] | None:
    """None if neither word means a fleet."""
    first, second = fleet_and_state(store, base), fleet_and_state(store, new)
    # As for runs, a state that is named alone is looked for beside the other.
    for found in filter(None, (first, second)):
        states = [
            each[1] if each and each[0].uid == found[0].uid else word for each, word in ((first, base), (second, new))
        ]
        if all(state and (state in (*found[0].states, TUNED) or state not in (base, new)) for state in states):
            return found[0], states[0], states[1]
    if either := first or second:
        label = either[0].label
        raise BenchError(
            f"'{base if first else new}' means the fleet {label}, and a fleet is compared only with itself, as in "
            f"`bench compare {label}:baseline {label}:tuned`. To compare one of its hosts with another run, give "
            f"NUMBER:STATE on both sides. `bench list --label {label}` has the numbers."
        )
    return None


class FleetAnalyses:
    """`metrics` take the place of the headlines, as in `Comparison.only`."""

    def __init__(self, analyses: Analyses, fleet: Fleet, metrics: Sequence[str] = ()) -> None:
        self.analyses = analyses
        self.fleet = fleet
        self._metrics = metrics
        self._compared: dict[tuple[str, str], FleetComparison] = {}
        self.absent = {
            name: textwrap.shorten(problem, _LONGEST_PROBLEM, placeholder=" [...]").rstrip(".") or "not begun"
            for name, problem in fleet.problems.items()
        }
        begun = {name: analyses.run(number) for name, number in fleet.runs.items()}
        has_full = any(run.states and not run.record.quick for run in begun.values())
        for name, run in begun.items():
            if not run.states or (run.record.quick and has_full):
                self.absent[name] = "only a --quick rehearsal" if run.states else "no counted trial"
        self.runs = {name: run for name, run in begun.items() if name not in self.absent}
        self.baseline = commonest([run.baseline for run in self.runs.values() if run.baseline] or ["baseline"])
        faults = [next(goal_faults(run, analyses.flags), "") for run in self.runs.values()]
        if faults and all(faults):
            raise BenchError(faults[0])
        known = {
            series.metric for run in self.runs.values() for each in run.states for series in run.figures(each.name)
        }
        for metric in (each for each in metrics if known and each not in (*known, "all")):
            raise BenchError(f"The fleet {fleet.label} has no metric '{metric}'. {did_you_mean(metric, sorted(known))}")

    def compare(self, base: str, new: str) -> FleetComparison:
        """Each member's `tuned` is its own last step."""
        fleet = self.fleet
        for word in (word for word in (base, new) if fleet.states and word not in (*fleet.states, TUNED)):
            raise BenchError(
                f"The fleet {fleet.label} has no state '{word}'. {did_you_mean(word, sorted(fleet.states))}"
            )
        if (base, new) not in self._compared:
            found = {name: self._of_member(run, base, new) for name, run in self.runs.items()}
            members = {name: each for name, each in found.items() if not isinstance(each, str)}
            missing = self.absent | {name: each for name, each in found.items() if isinstance(each, str)}
            if not members:
                why = absence(missing, len(missing))
                raise NothingToCompare(f"The fleet {fleet.label} cannot compare {base} with {new}. {why}")
            self._compared[base, new] = pooled(fleet.label, (base, new), members, self.runs, missing)
        return self._compared[base, new]

    def _of_member(self, run: RunData, *words: str) -> Comparison | str:
        """Or why there is none, in words that members can share."""
        base, new = ((tuned_of(run.record.states) or word) if word == TUNED else word for word in words)
        for name in (name for name in (base, new) if all(state.name != name for state in run.states)):
            skipped = any(state.skipped for state in run.record.states if name in (state.name, TUNED))
            return f"{name} was skipped" if skipped else f"no counted trial of {name}"
        try:
            found = self.analyses.numbers(StateRef(run.record.number, base), StateRef(run.record.number, new))
        except NothingToCompare:
            return "both names mean one state" if base == new else "no point in common"
        shared = [metric for metric in self._metrics if metric in ("all", *(row.metric for row in found.rows))]
        return found.only(shared) if shared or not self._metrics else "the metric was not measured"

    @cached_property
    def ladder(self) -> FleetLadder:
        runs = list(self.runs.values())
        parents: dict[str, list[str | None]] = {state.name: [] for run in runs for state in run.record.states}
        for run in runs:
            for state in run.states:
                parents[state.name].append(run.parent(state.name))
        baseline = self.baseline
        below = {name: commonest(own) or baseline for name, own in parents.items() if own and name != baseline}
        steps = [self._if_any(parent, name) for name, parent in below.items()]
        totals = [self._if_any(baseline, name) for name in below] if set(below.values()) != {baseline} else []
        return FleetLadder(
            self.fleet.label,
            self.fleet.name,
            self.runs,
            self.absent,
            [*filter(None, steps)],
            [*filter(None, totals)],
            self._if_any(baseline, TUNED),
            self._if_any(AS_FOUND, TUNED) if AS_FOUND in parents else None,
        )

    def _if_any(self, base: str, new: str) -> FleetComparison | None:
        with suppress(NothingToCompare):
            return self.compare(base, new) if self.runs else None
        return None


def compare_named(analyses: Analyses, base: str, new: str, metrics: Sequence[str]) -> Comparison | FleetComparison:
    """Two states as a user names them."""
    if pair := fleet_and_pair(analyses.store, base, new):
        return FleetAnalyses(analyses, pair[0], metrics).compare(*pair[1:])
    return analyses.compare(*analyses.resolve(base, new)).only(metrics)
