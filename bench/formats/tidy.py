"""Tidy CSV, one row per trial and metric, as runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from operator import getitem, itemgetter
from typing import Any

from bench.formats import sheets
from bench.formats.base import Unusable
from bench.formats.sheets import BadLine, quoted
from bench.formats.tidy_cells import OPTIONAL, REQUIRED, TidyColumn
from bench.model import units
from bench.model.goal import Goal
from bench.model.labels import as_label, check_label
from bench.model.metrics import METRICS
from bench.model.records import Measurement, Metric, RunRecord, SearchRecord, StateKind, StateRecord, TrialRecord
from bench.model.search import MOST_VALUES, MOST_VARS, candidate_with, name_of
from bench.model.version import __version__

MOST_LINES = 2_000_000
_NO_VALUE = frozenset(("", "na", "n/a", "nan", "null", "none"))
_TRIAL_KEY = itemgetter("state", "round", "workload", "point", "load", "status", "attempt")
_RANK = {"as-found": 0, "baseline": 1, "step": 2, "variant": 3, "reference": 3}
_KIND_BY_NAME: dict[str, StateKind] = {"baseline": "baseline", "as_found": "as-found"}
_factor = lru_cache(maxsize=256)(units.factor)

TidyRow = dict[str, Any]  # by column, and its `line`


def is_tidy(text: str) -> bool:
    return _header(text) is not None


def read_tidy(text: str, name: str, label: str | None = None) -> list[tuple[RunRecord, list[TrialRecord]]]:
    """The runs in the order of the file. `name` is the file's; `label` replaces the `run` of a file with one."""
    header = _header(text)
    if header is None:
        raise Unusable(f"{name} is not tidy CSV. Its header must be {','.join(REQUIRED)}.")
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise Unusable(f"{name} has more than {MOST_LINES:,} lines. Split it between runs.")
    try:
        runs = _gather(text, header)
    except BadLine as error:
        raise Unusable(f"{name}, {error}") from None
    if not runs:
        raise Unusable(f"{name} has a header and no rows. Export it again.")
    if label is not None and len(runs) > 1:
        raise Unusable(f"{name} holds {len(runs)} runs, which its `run` column labels. Leave out --label.")
    if not any(trial.metrics for run in runs.values() for trial in run.trials.values() if trial.row["status"] == "ok"):
        raise Unusable(f"{name} has no value from a trial that counts. Check its `value` and `status` columns.")
    next(iter(runs.values())).warnings += _near_twins("run", runs)
    return [
        run.records(name, check_label(label) if label is not None else as_label(key) or None)
        for key, run in runs.items()
    ]


def _header(text: str) -> sheets.Header | None:
    return sheets.find_header(text, REQUIRED, at_least=4)


def _gather(text: str, header: sheets.Header) -> dict[str, _Run]:
    if lacking := [name for name in REQUIRED if name not in header.names]:
        cause = f"the header lacks {', '.join(lacking)}. It needs {','.join(REQUIRED)}, though cells may be empty."
        raise BadLine(header.line, cause)
    present = [name for name in (*REQUIRED, *OPTIONAL) if name in header.names and name != "value"]
    if twice := [name for name in (*present, "value") if header.names.count(name) > 1]:
        raise BadLine(header.line, f"the header has {twice[0]} twice. Remove one of the two columns.")
    columns = [TidyColumn(name) for name in present]
    pick, value_at = itemgetter(*map(header.names.index, present)), header.names.index("value")
    absent = {name: TidyColumn(name)[""] for name in OPTIONAL if name not in present}
    mark = sheets.decimal_mark((line, cells[value_at]) for line, cells in sheets.data_rows(text, header))
    runs: dict[str, _Run] = defaultdict(_Run)
    for line, cells in sheets.data_rows(text, header):
        try:
            row: TidyRow = dict(zip(present, map(getitem, columns, pick(cells)), strict=True), **absent, line=line)
            runs[row["run"]].add(row, cells[value_at], mark)
        except ValueError as error:
            raise BadLine(line, f"{error}".removesuffix(".") + ("" if str(error).endswith("?") else ".")) from None
    return runs


@dataclass(slots=True)
class _Trial:
    row: TidyRow  # its first
    metrics: dict[tuple[str, str, str], tuple[Metric, int]] = field(default_factory=dict)


@dataclass
class _Run:
    states: dict[str, TidyRow] = field(default_factory=dict)  # the first row of each
    trials: dict[tuple[Any, ...], _Trial] = field(default_factory=dict)
    own_units: dict[str, str] = field(default_factory=dict)  # of metrics that bench does not know
    valueless: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, row: TidyRow, value: str, mark: str) -> None:
        first = self.states.setdefault(row["state"], row)
        if row["kind"] and row["kind"] != first["kind"]:
            if first["kind"]:
                raise ValueError(f"{quoted(row['state'])} is a {first['kind']} on line {first['line']}. Give one kind")
            first["kind"] = row["kind"]
        counts = row["status"] == "ok"
        key = (*_TRIAL_KEY({**row, "attempt": 0} if counts else row), None if counts else row["started_at"])
        trial = self.trials.get(key) or self.trials.setdefault(key, _Trial(row))
        if value.strip().lower() in _NO_VALUE:
            if counts and row["metric"]:
                self.valueless.append(row["line"])
            return
        metric = self._metric(row, value, mark)
        _, line = trial.metrics.setdefault((metric.name, metric.direction, metric.host), (metric, row["line"]))
        if line != row["line"] and counts:
            raise ValueError(
                f"line {line} already gives {quoted(metric.name)} for this run, state, round, workload and point. "
                "Give each repeat its own round"
            )

    def _metric(self, row: TidyRow, cell: str, mark: str) -> Metric:
        name, unit = row["metric"], row["unit"]
        try:
            value = sheets.number(cell, mark)
        except ValueError as error:
            raise ValueError(f"column value: {error}. Correct it, or leave it empty") from None
        if not name:
            raise ValueError("column metric: it is empty. Fill it in, or remove the line")
        if name not in METRICS:
            if self.own_units.setdefault(name, unit) != unit:
                raise ValueError(f"{quoted(name)} was in {quoted(self.own_units[name])} above. Use one unit for it")
            return Metric(name, value, row["direction"], row["host"], unit)
        factor = _factor(unit, METRICS[name].unit)
        if factor is None:
            raise ValueError(f"column unit: {quoted(unit)} is no sure unit of {name}. Give it in {METRICS[name].unit}")
        if value < 0:
            raise ValueError(f"column value: {name} cannot be negative. Correct it, or leave it empty")
        return Metric(name, value * factor, row["direction"], row["host"])

    def records(self, name: str, label: str | None) -> tuple[RunRecord, list[TrialRecord]]:
        rows = [trial.row for trial in self.trials.values()]
        shift = 1 if any(row["round"] == 0 for row in rows) else 0
        times = [row["started_at"] for row in rows if row["started_at"]]
        order = "started_at" if len(times) == len(rows) else "round"
        trials = [_trial(each, shift) for each in sorted(self.trials.values(), key=lambda each: each.row[order])]
        states = _ladder([row for row in self.states.values() if row["kind"] != "candidate"])
        search, names = _search([row for row in self.states.values() if row["kind"] == "candidate"], states)
        trials = [replace(trial, state=names.get(trial.state, trial.state)) for trial in trials]
        run = RunRecord(
            name="import",
            goal=Goal(),
            status="imported",
            states=states,
            search=search,
            label=label,
            description=f"From {name}",
            bench_version=__version__,
            quick=any(row["quick"] for row in rows),
            extended=any(row["extended"] for row in rows),
            auto_rounds=any(row["auto_rounds"] for row in rows),
            precision=rows[0]["precision"] or None,
            rounds=len({row["round"] for row in rows if row["state"] not in names}),
            started_at=min(times, default=datetime.now(UTC)),
            warnings=(*self.warnings, *self._doubts(rows, shift)),
        )
        return run, trials

    def _doubts(self, rows: Sequence[TidyRow], shift: int) -> Iterable[str]:
        if self.valueless:
            yield f"{len(self.valueless)} row(s) have no value and are left out, the first on line {self.valueless[0]}."
        if shift:
            yield "The file counts rounds from 0, and bench from 1: each is one higher here."
        if self.own_units:
            yield f"bench does not know {', '.join(map(quoted, self.own_units))}, so not which way is better."
        for column in ("state", "workload", "point"):
            yield from _near_twins(column, dict.fromkeys(row[column] for row in rows))


def _trial(trial: _Trial, shift: int) -> TrialRecord:
    same = ("state", "workload", "point", "status", "tool", "load", "reason", "started_at", "warmup", "measure", "boot")
    measurement = Measurement(tuple(metric for metric, _ in trial.metrics.values()))
    return TrialRecord(round=trial.row["round"] + shift, measurement=measurement, **{n: trial.row[n] for n in same})


def _search(candidates: Sequence[TidyRow], states: Sequence[StateRecord]) -> tuple[SearchRecord | None, dict[str, str]]:
    """The search of these candidates, and their names in it. Its pick is the steps that give one of its values."""
    values: dict[str, list[str]] = {}
    for var, value in dict.fromkeys(pair for row in candidates for pair in (row["swept"] or {}).items()):
        values.setdefault(var, []).append(value)
    if not candidates:
        return None, {}
    if len(values) > MOST_VARS or sum(map(len, values.values())) > MOST_VALUES:
        raise Unusable("The file's candidates have more values than a search can. Check its `kind` column.")
    pick = {it.name: it.swept[it.name] for it in states if it.swept.get(it.name) in values.get(it.name, ())}
    names = {row["state"]: name_of(values, candidate_with(values, row["swept"] or {})) for row in candidates}
    base = next((it.parent for it in states if it.name in pick), states[-1].name if states else None)
    return SearchRecord(values, base or "baseline", pick=pick), names


def _near_twins(column: str, names: Iterable[str]) -> list[str]:
    seen: dict[str, str] = {}
    return [
        f"The {column}s {quoted(twin)} and {quoted(name)} are kept apart. If they are one, spell them alike."
        for name in names
        if (twin := seen.setdefault(sheets.keyword(name), name)) != name
    ]


def _kinds(rows: Sequence[TidyRow]) -> dict[str, StateKind]:
    kinds: dict[str, StateKind] = {}
    for row in rows:
        by_name = _KIND_BY_NAME.get(sheets.keyword(row["state"]), "step")
        kinds[row["state"]] = by_name if row["kind"] in (None, "step") else row["kind"]
    steps = [name for name, kind in kinds.items() if kind == "step"]
    if steps and len(kinds) > 1 and "baseline" not in kinds.values():
        kinds[steps[0]] = "baseline"
    return kinds


def _ladder(rows: Sequence[TidyRow]) -> tuple[StateRecord, ...]:
    """Where the file does not say, a step stands on the one before it, and the others on the last step."""
    kinds = _kinds(rows)
    states: dict[str, StateRecord] = {}
    top = None
    for row in sorted(rows, key=lambda row: _RANK[kinds[row["state"]]]):
        name, kind = row["state"], kinds[row["state"]]
        parent = states.get(row["parent"], top)
        steps = tuple(step for step in parent.steps if step != row["leaves_out"]) if parent else ()
        states[name] = StateRecord(
            name,
            kind,
            parent.name if parent else None,
            steps=steps if kind in ("as-found", "baseline") or row["leaves_out"] else (*steps, name),
            leaves_out=row["leaves_out"] or None,
            swept=row["swept"] or {},
            boot_side=row["boot_side"],
            sides=row["sides"] or {},
        )
        if kind not in ("variant", "reference"):
            top = states[name]
    return tuple(states.values())
