"""One open database. Each method is one transaction."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

from sqlalchemy import Connection

from bench.model.errors import BenchError
from bench.model.records import Attempt, RunRecord, TrialRecord
from bench.store import leftovers, queries, rows, upgrade, whole_run, writes
from bench.store.database import Database
from bench.store.location import parse_location

if TYPE_CHECKING:
    import pandas as pd

RunName = int | str | None  # a number, a label, or the newest


def open_store(location: str | os.PathLike[str] | None = None, *, create: bool = False) -> Store:
    """`location` is a path or a PostgreSQL URL. The default is `$BENCH_DB`, else `results/bench.db`."""
    database = Database(parse_location(location))
    try:
        upgrade.prepare(database, create=create or leftovers.wait_for(database.location))
        leftovers.take_in(database)
    except BaseException:
        database.close()
        raise
    return Store(database)


def why_unwritable(location: str | os.PathLike[str] | None = None) -> str | None:
    """What would keep a new run out of that database. Asking makes and changes nothing."""
    try:
        with closing(Database(parse_location(location))) as database:
            upgrade.check_writable(database)
    except BenchError as error:
        return str(error)
    return None


def _checked_row(run: RunRecord) -> rows.Row:
    if len({state.name for state in run.states}) < len(run.states):
        raise BenchError(f"Two states of the run {run.name!r} have the same name. Rename one.")
    return rows.run_row(run)


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.location = database.location.shown
        self._new: dict[int, rows.Row] = {}  # runs that are still as they were created here

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def reading(self, run: RunName) -> Iterator[tuple[Connection, int]]:
        with self.database.reading() as connection:
            yield connection, queries.find_run(connection, self.database.location, run)

    @contextmanager
    def writing(self, run: RunName) -> Iterator[tuple[Connection, int]]:
        self._new.clear()
        with self.database.writing() as connection:
            yield connection, queries.find_run(connection, self.database.location, run, lock=True)

    def create_run(self, run: RunRecord) -> int:
        row = _checked_row(run)
        with self.database.writing() as connection:
            ((number, uid),) = writes.add_runs(connection, [row])
        self._new[number] = whole_run.of_new(number, uid, row)
        return number

    def add_runs(self, runs: Iterable[tuple[RunRecord, Iterable[TrialRecord]]]) -> list[int]:
        """All of them or none."""
        run_rows, trial_rows = [], []
        for run, trials in runs:
            run_rows.append(_checked_row(run))
            trial_rows.append([rows.trial_row(trial) for trial in trials])
        with self.database.writing() as connection:
            added = dict(writes.add_runs(connection, run_rows))
            for number, own in zip(added, trial_rows, strict=True):
                for row in own:
                    row["run"] = number
            writes.add_trials(connection, [row for own in trial_rows for row in own])
        return list(added)

    def update_run(self, number: RunName, **changes: Any) -> None:
        row = rows.run_changes(changes)
        with self.writing(number) as found:
            writes.update_run(*found, row)

    def whole_run(self, number: int) -> rows.Row:
        """Needs no database for a run that was just created here."""
        if number in self._new:
            return self._new.pop(number)
        with self.reading(number) as found:
            return whole_run.read(*found)

    def run(self, run: RunName = None) -> RunRecord:
        with self.reading(run) as found:
            return queries.run_record(*found)

    def run_records(self) -> list[RunRecord]:
        """Oldest first, with every setting and environment. `summaries` is far quicker."""
        with self.database.reading() as connection:
            return queries.run_records(connection)

    def summaries(self) -> list[queries.RunSummary]:
        """Oldest first."""
        with self.database.reading() as connection:
            return queries.summaries(connection)

    def attempts(self, number: RunName) -> list[Attempt]:
        """In the order measured."""
        with self.reading(number) as found:
            return queries.attempts(*found)

    def trial_ids(self, number: RunName) -> list[int]:
        with self.reading(number) as found:
            return queries.trial_ids(*found)

    def trial(self, trial_id: int) -> TrialRecord:
        with self.database.reading() as connection:
            return queries.trial(connection, int(trial_id))

    def imported(self, digests: Iterable[str]) -> dict[str, int]:
        """For each digest that some run has among its `sources`, the newest such run."""
        with self.database.reading() as connection:
            return queries.imported(connection, list(digests))

    def counted(self, metric: str) -> list[queries.CountedValue]:
        """One metric's values in the counted trials of all runs."""
        with self.database.reading() as connection:
            return queries.counted(connection, metric)

    def metric_names(self) -> list[str]:
        with self.database.reading() as connection:
            return queries.metric_names(connection)

    def columns(self, number: RunName, kind: Literal["trials", "samples", "telemetry"]) -> Mapping[str, Any]:
        """The columns of the DataFrame of that name, for a reader that has no time to import pandas."""
        from bench.store import arrays

        with self.reading(number) as found:
            return arrays.trials(*found) if kind == "trials" else arrays.unpacked(*found, kind)

    def runs(self) -> pd.DataFrame:
        from bench.store import frames

        return frames.runs(self.summaries())

    def trials(self, number: RunName) -> pd.DataFrame:
        from bench.store import frames

        with self.reading(number) as found:
            return frames.trials(*found)

    def samples(self, number: RunName, trial: int | None = None) -> pd.DataFrame:
        from bench.store import frames

        with self.reading(number) as found:
            return frames.unpacked(*found, "samples", trial)

    def telemetry(self, number: RunName, trial: int | None = None) -> pd.DataFrame:
        from bench.store import frames

        with self.reading(number) as found:
            return frames.unpacked(*found, "telemetry", trial)
