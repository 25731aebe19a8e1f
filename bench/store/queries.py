"""Reads that work inside their caller's transaction. None needs pandas."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Result, Table, case, func, inspect, select

from bench.model.errors import BenchError, did_you_mean
from bench.model.labels import steps_back, too_few_runs
from bench.model.records import RunRecord, RunStatus, StateKind
from bench.store import failures, rows
from bench.store.location import Location
from bench.store.schema import LARGEST_KEY, deleted_runs, fleets, metrics, runs, sources, states, trials, writers


class StateSummary(NamedTuple):
    name: str
    kind: StateKind
    skipped: str


@dataclass(frozen=True)
class RunSummary:
    """Enough of a run to list it or to find a state in it, without its bulky parts."""

    number: int
    label: str | None
    name: str
    status: RunStatus
    quick: bool
    extended: bool
    restored: bool
    rounds: int
    planned_trials: int
    started_at: datetime | None
    finished_at: datetime | None
    notes: str
    tags: Sequence[str]
    trials: int  # how many have the status `ok`
    states: Sequence[StateSummary]
    member: str | None = None  # its host's name, if it is one of a fleet's runs


class CountedValue(NamedTuple):
    run: int
    state: str
    workload: str
    point: str
    load: str
    direction: str
    host: str
    metric: str
    unit: str
    value: float


def _as_run_number(text: str) -> int | None:
    """Gives None for a label. A number beyond the column's range becomes 0, which no run has."""
    if not (text.isascii() and text.isdigit()):
        return None
    return int(text) if len(text) < 11 and int(text) <= LARGEST_KEY else 0


def labelled(connection: Connection, text: str) -> int | str | None:
    """What `LABEL` or `LABEL~N` names: a run's number, a fleet's uid, or nothing. A fleet counts as one."""
    if sharing := _having_label(connection, text):
        return sharing[-1]
    # Only now, since a label may itself end like that.
    if (back := steps_back(text)) and (sharing := _having_label(connection, back[0])):
        if back[1] >= len(sharing):
            raise too_few_runs(text, back[0], len(sharing))
        return sharing[-1 - back[1]]
    return None


def _having_label(connection: Connection, label: str) -> list[int | str]:
    """Oldest first."""
    own = connection.execute(select(*fleets.c["after_run", "number", "uid"]).where(fleets.c.label == label)).all()
    alone = select(runs.c.number).where(
        runs.c.label == label, func.coalesce(runs.c.fleet, "").not_in([it.uid for it in own])
    )
    return [each[-1] for each in sorted([*map(tuple, own), *((it, 0, it) for it in connection.scalars(alone))])]


def find_run(connection: Connection, location: Location, run: int | str | None, *, lock: bool = False) -> int:
    """Gives the number of the newest run that `run` names; None names any. `lock` keeps other writers off the run."""
    query = select(runs.c.number).order_by(runs.c.number.desc()).limit(1)
    text = str(run).strip()
    numbered = _as_run_number(text) is not None
    if run is not None:
        named = _as_run_number(text) if numbered else labelled(connection, text)
        if isinstance(named, str):
            raise BenchError(
                f"{text!r} is a fleet, and this takes one run. Give a member's number from `bench list --label`."
            )
        query = query.where(runs.c.number == (named or 0))
    number: int | None = connection.scalar(query.with_for_update() if lock else query)
    if number is not None:
        return number
    newest = connection.scalar(select(func.max(runs.c.number)))
    if newest is None:
        raise failures.missing(location)
    if numbered:
        raise BenchError(f"There is no run {text} in {location.shown}. The newest is {newest}; see `bench list`.")
    labels = connection.scalars(select(runs.c.label).where(runs.c.label.is_not(None)).order_by(runs.c.number.desc()))
    raise BenchError(
        f"No run in {location.shown} has the label {text!r}. {did_you_mean(text, labels)} See `bench list`."
    )


def deleted(connection: Connection) -> dict[str, int]:
    """Gives the numbers that the deleted runs had, by uid."""
    if not inspect(connection).has_table(deleted_runs.name):
        return {}
    return {row.uid: row.number for row in connection.execute(select(deleted_runs))}


def number_of(connection: Connection, uid: str, *, lock: bool = False) -> int | None:
    query = select(runs.c.number).where(runs.c.uid == uid)
    number: int | None = connection.scalar(query.with_for_update() if lock else query)
    return number


def writes_made(connection: Connection, run: int | None) -> dict[str, int]:
    """Counts the writes that have arrived from each of the run's writers."""
    return {row.id: row.written for row in connection.execute(select(writers).where(writers.c.run == run))}


def run_record(connection: Connection, run: int) -> RunRecord:
    return run_records(connection, run)[0]


def run_records(connection: Connection, run: int | None = None) -> list[RunRecord]:
    """Reads one run, or else all of them, oldest first."""

    def read(table: Table, key: str, order: str) -> Iterable[Any]:
        query = select(table).order_by(table.c[key], table.c[order])
        return connection.execute(query if run is None else query.where(table.c[key] == run)).mappings()

    states_of = defaultdict(list)
    for row in read(states, "run", "position"):
        states_of[row["run"]].append(rows.state_record(row))
    sources_of: dict[int, dict[str, str]] = defaultdict(dict)
    for row in read(sources, "run", "name"):
        sources_of[row["run"]][row["digest"]] = row["name"]
    return [
        rows.run_record(row, states_of[row["number"]], sources_of[row["number"]])
        for row in read(runs, "number", "number")
    ]


def summaries(connection: Connection, fleet: str | None = None) -> list[RunSummary]:
    """Of every run, or of a fleet's."""
    chosen = [runs.c.fleet == fleet] if fleet else []
    states_of = defaultdict(list)
    in_order = select(*states.c["run", "name", "kind", "skipped"]).order_by(states.c.run, states.c.position)
    for run, *state in connection.execute(in_order.join(runs).where(*chosen) if fleet else in_order):
        states_of[run].append(StateSummary(*state))
    counted = select(func.count()).where(trials.c.run == runs.c.number, trials.c.status == "ok").scalar_subquery()
    own = [runs.c[name] for name in RunSummary.__annotations__ if name in runs.c]
    found = []
    query = select(*own, runs.c.owner, counted.label("trials")).where(*chosen)
    for row in connection.execute(query.order_by(runs.c.number)):
        values = {**row._asdict(), "status": rows.present_status(row._mapping), "tags": tuple(row.tags)}
        del values["owner"]
        found.append(RunSummary(**values, states=tuple(states_of[row.number])))
    return found


def trial_count(connection: Connection, run: int) -> int:
    return connection.scalar(select(func.count()).where(trials.c.run == run)) or 0


def results(connection: Connection, run: int) -> Result[Any]:
    """Gives a row for each trial and metric, in the order measured."""
    return connection.execute(
        select(
            trials.c.run,
            trials.c.id.label("trial"),
            trials.c.state,
            func.coalesce(states.c.kind, case((trials.c.state.like("candidate %"), "candidate"), else_="step")).label(
                "kind"
            ),
            *trials.c["round", "workload", "tool", "point", "load"],
            *(func.coalesce(metrics.c[name], "").label(name) for name in ("direction", "host")),
            func.coalesce(metrics.c.name, "").label("metric"),
            metrics.c.value,
            func.coalesce(metrics.c.unit, "").label("unit"),
            *trials.c["status", "reason"],
            runs.c.quick,
            *trials.c["started_at", "boot", "warmup", "measure"],
        )
        .select_from(trials)
        .join(runs)
        .outerjoin(metrics)
        .outerjoin(states, (states.c.run == trials.c.run) & (states.c.name == trials.c.state))
        .where(trials.c.run == run)
        .order_by(trials.c.id, metrics.c.position)
    )
