"""The analysis of stored runs. Commands, reports and the Python API all take their numbers from here."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bench.analysis import cautions, naming
from bench.analysis.clusters import Clustering, clusterings
from bench.analysis.comparison import Comparison, NothingToCompare, Side, compare
from bench.analysis.curve import Curve, curves_of
from bench.analysis.differences import across_runs_warnings, differences
from bench.analysis.ladder import Ladder, build_ladder
from bench.analysis.naming import StateRef
from bench.analysis.rows import TOLERANCE, Value, state_values
from bench.analysis.run_data import Columns, RunData
from bench.analysis.settling import how_to_settle
from bench.analysis.tabulate import LadderRow, ladder_rows
from bench.analysis.wording import count_of, run_label
from bench.model.errors import BenchError, did_you_mean
from bench.model.goal import Goal
from bench.model.labels import steps_back
from bench.model.metrics import METRICS
from bench.model.units import factor
from bench.store import RunName, Store


def _in_known_units(trials: Columns) -> Columns:
    """A run from before goals may have `duration` in ms, as a program's own name. It would match no newer run."""
    units, values = list(trials["unit"]), list(trials["value"])
    for at, (metric, unit, value) in enumerate(zip(trials["metric"], units, values, strict=True)):
        if unit and metric in METRICS and value is not None and (scale := factor(unit, METRICS[metric].unit)):
            units[at], values[at] = METRICS[metric].unit, value * scale
    return {**trials, "unit": units, "value": values}


def numbered(store: Store, word: str) -> str:
    """`LABEL~1:STATE` with the run's number, where fleets have that label too: only the store counts each as one."""
    label, colon, state = word.partition(":")
    if colon and (back := steps_back(label)) and any(run.member for run in store.summaries() if run.label == back[0]):
        return f"{store.run(label).number}:{state}"
    return word


class Analyses:
    """Reads each run once and keeps what it works out, so make a new one to see trials that were added since."""

    def __init__(self, store: Store, tolerance: float = TOLERANCE, flags: Goal | None = None) -> None:
        """`flags` go on top of each run's own goal."""
        if not 0 <= tolerance < 1:
            raise BenchError(f"The tolerance is a fraction from 0 to below 1, such as 0.02, not {tolerance}.")
        self.store = store
        self._tolerance = tolerance
        self.flags = flags or Goal()
        self._runs: dict[RunName, RunData] = {}
        self._ladders: dict[int, Ladder] = {}
        self._curves: dict[int, list[Curve]] = {}
        self._comparisons: dict[tuple[StateRef, StateRef], Comparison] = {}
        self._clusterings: dict[StateRef, list[Clustering]] = {}

    def run(self, run: RunName = None) -> RunData:
        """`run` is a number or a label, and the newest by default."""
        if run not in self._runs:
            record = self.store.run(run)
            number = record.number
            if number not in self._runs:
                read = partial(self.store.columns, number)
                trials = read("trials") if record.goal else _in_known_units(read("trials"))
                self._runs[number] = RunData(
                    record, trials, partial(read, "samples"), partial(read, "telemetry"), self.flags
                )
            self._runs[run] = self._runs[number]
        return self._runs[run]

    def resolve(self, base: str, new: str) -> tuple[StateRef, StateRef]:
        base, new = (numbered(self.store, word) for word in (base, new))
        if base.count(":") == new.count(":") == 1 and "~" not in base + new:
            with suppress(BenchError):  # Exact names need no list of all runs. If they fail, the list explains why.
                return naming.resolve_pair([self.run(word.partition(":")[0]).record for word in (base, new)], base, new)
        return naming.resolve_pair(self.store.summaries(), base, new)

    def compare(self, base: StateRef, new: StateRef) -> Comparison:
        """The comparison carries every warning that bears on these two states."""
        self._check_flags(new.run)
        found = self.numbers(base, new)
        warnings: list[str] = []
        differing = []
        if base.run != new.run:
            sides = self._side(base), self._side(new)
            differing = [line for line in differences(*sides) if line not in found.differences]
            warnings += across_runs_warnings(*sides, differing)
        warnings += [*found.warnings, *cautions.about_rows(found)]
        for number in dict.fromkeys((base.run, new.run)):
            warnings += self._cautions(number, [ref.state for ref in (base, new) if ref.run == number])
        if base.run == new.run:
            found = replace(found, to_settle=how_to_settle(self.run(new.run).record, [found]))
        return replace(found, warnings=list(dict.fromkeys(warnings)), differences=[*found.differences, *differing])

    def ladder(self, run: RunName = None) -> Ladder:
        """Its comparisons carry no warnings about the data: `warnings` gives those once for the run."""
        data = self.run(run)
        number = data.record.number
        self._check_flags(number)

        def within(base: str | None, new: str | None) -> Comparison | None:
            try:
                return self.numbers(StateRef(number, base), StateRef(number, new)) if base and new else None
            except NothingToCompare:
                return None

        if number not in self._ladders:
            self._ladders[number] = build_ladder(data, within, self._tolerance)
        return self._ladders[number]

    def values(self, run: RunName = None) -> list[Value]:
        data = self.run(run)
        return [value for state in data.states for value in state_values(data, state.name)]

    def ladder_rows(self, run: RunName = None, metrics: Sequence[str] = ()) -> list[LadderRow]:
        """The rows of each workload's headline metric, or else of `metrics`, where `all` is every one."""
        data, values = self.run(run), self.values(run)
        known = [value.metric for value in values]
        for metric in metrics:
            if metric not in (*known, "all"):
                raise BenchError(f"Run {data.record.number} has no metric '{metric}'. {did_you_mean(metric, known)}")
        if "all" not in metrics:
            values = [
                value for value in values if value.metric in metrics or (not metrics and value.series in data.headlines)
            ]
        return list(ladder_rows(self.ladder(run), data, values))

    def curves(self, run: RunName = None) -> list[Curve]:
        data = self.run(run)
        if data.record.number not in self._curves:
            self._curves[data.record.number] = curves_of(data)
        return self._curves[data.record.number]

    def clusters(self, run: RunName = None) -> list[Clustering]:
        data = self.run(run)
        return self._clusters(data.record.number, [state.name for state in data.states])

    def warnings(self, run: RunName = None) -> list[str]:
        data = self.run(run)
        record = data.record
        tried = {attempt.state for attempt in data.attempts}
        found = self._cautions(record.number, [state.name for state in record.states if state.name in tried])
        if not record.restored and record.status != "running":
            found.insert(0, f"Run {record.number} left a host changed. `bench restore` puts it back.")
        for rung in self.ladder(run).rungs:
            if rung.against_parent:
                found += [*rung.against_parent.warnings, *cautions.about_rows(rung.against_parent)]
        if total := self.ladder(run).total:
            found += cautions.about_signs(total)
        return list(dict.fromkeys([*found, *cautions.about_limits(data)]))

    def _check_flags(self, number: int) -> None:
        """A fault of the stored goal is only a warning, since the run must stay readable."""
        run = self.run(number)
        if faults := list(cautions.goal_faults(run, self.flags)):
            raise BenchError(faults[0])

    def _side(self, ref: StateRef) -> Side:
        return Side(self.run(ref.run), ref.state)

    def numbers(self, base: StateRef, new: StateRef) -> Comparison:
        """The comparison without the warnings about its data, which take far longer to find."""
        if (base, new) not in self._comparisons:
            found = compare(self._side(base), self._side(new), self._tolerance)
            runs = " and ".join(run_label(self.run(n).record) for n in dict.fromkeys((base.run, new.run)))
            rounds = max(min(row.n_base, row.n_new) for row in found.rows)
            how = count_of(rounds, "paired round") if found.paired else "unpaired"
            if visits := max(row.visits or 0 for row in found.rows):
                how += f", which count as {count_of(visits, 'visit')} to each side of a restart" * (visits < rounds)
            self._comparisons[base, new] = replace(found, title=f"{base} -> {new}, from {runs}; {how}")
        return self._comparisons[base, new]

    def _clusters(self, number: int, states: list[str]) -> list[Clustering]:
        refs = [StateRef(number, state) for state in states]
        for ref in refs:
            if ref not in self._clusterings:
                self._clusterings[ref] = list(clusterings(self.run(number), ref.state))
        return [each for ref in refs for each in self._clusterings[ref]]

    def _cautions(self, number: int, states: list[str]) -> list[str]:
        run = self.run(number)
        return [*cautions.about_run(run), *cautions.about_states(run, states, self._clusters(number, states))]
