"""One open database. Each method is one transaction, unless it says otherwise."""

from __future__ import annotations

import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import Connection, select

from bench.model.errors import BenchError
from bench.model.records import Attempt, RunRecord, TrialRecord
from bench.store import leftovers, queries, rows, upgrade, whole_run, writes
from bench.store.database import Database
from bench.store.location import parse_location
from bench.store.queries import CountedValue
from bench.store.schema import LARGEST_KEY, attachments, metrics, sources, trials

if TYPE_CHECKING:
    import pandas as pd

RunName = int | str | None  # a number, a label, or the newest

_TRIALS_AT_ONCE = 50


def open_store(location: str | os.PathLike[str] | None = None, *, create: bool = False) -> Store:
    """`location` is a path or a PostgreSQL URL. The default is `$BENCH_DB`, else `results/bench.db`."""
    database = Database(parse_location(location))
    try:
        upgrade.prepare(database, create=create or leftovers.have_run_for(database.location))
        leftovers.take_in(database)
    except BaseException:
        database.close()
        raise
    return Store(database)


def why_unwritable(location: str | os.PathLike[str] | None = None) -> str | None:
    """Says why a new run could not be stored there, if it could not. It creates and changes nothing."""
    try:
        with closing(Database(parse_location(location))) as database:
            upgrade.check_writable(database)
    except BenchError as error:
        return str(error)
    return None


def _new_run_row(run: RunRecord) -> rows.Row:
    if len({state.name for state in run.states}) < len(run.states):
        raise BenchError(f"Two states of the run {run.name!r} have the same name. Rename one.")
    return {**rows.run_row(run), "uid": uuid.uuid4().hex}


class Store(AbstractContextManager["Store"]):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.location = database.location.shown
        self._just_created: dict[int, rows.Row] = {}  # runs that this store has made and not changed since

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
        self._just_created.clear()
        with self.database.writing() as connection:
            yield connection, queries.find_run(connection, self.database.location, run, lock=True)

    def create_run(self, run: RunRecord) -> int:
        row = _new_run_row(run)
        with self.database.writing() as connection:
            (number,) = writes.add_runs(connection, [row])
        self._just_created[number] = {**row, "number": number, "trials": [], "writers": {}}
        return number

    def add_runs(self, runs: Iterable[tuple[RunRecord, Iterable[TrialRecord]]]) -> list[int]:
        """Adds all of the runs or none, and gives their numbers."""
        run_rows, trial_rows = [], []
        for run, its_trials in runs:
            run_rows.append(_new_run_row(run))
            trial_rows.append([rows.trial_row(trial) for trial in its_trials])
        with self.database.writing() as connection:
            numbers = writes.add_runs(connection, run_rows)
            writes.add_trials(connection, dict(zip(numbers, trial_rows, strict=True)))
        return numbers

    def update_run(self, run: RunName, **changes: Any) -> None:
        row = rows.run_changes(changes)
        with self.writing(run) as found:
            writes.update_run(*found, row)

    def whole_run(self, number: int) -> rows.Row:
        """Gives the run with its trials as one row. A run that was just created here needs no database for that."""
        if number in self._just_created:
            return self._just_created.pop(number)
        with self.reading(number) as found:
            return whole_run.read(*found)

    def run(self, run: RunName = None) -> RunRecord:
        with self.reading(run) as found:
            return queries.run_record(*found)

    def run_records(self) -> list[RunRecord]:
        """Gives every run, oldest first, with its settings and environment. `summaries` is far quicker."""
        with self.database.reading() as connection:
            return queries.run_records(connection)

    def summaries(self) -> list[queries.RunSummary]:
        """Gives a summary of every run, oldest first."""
        with self.database.reading() as connection:
            return queries.summaries(connection)

    def attempts(self, run: RunName) -> list[Attempt]:
        """Gives every trial's place and status, in the order measured."""
        query = select(*trials.c["state", "round", "workload", "point", "status"]).order_by(trials.c.id)
        with self.reading(run) as (connection, number):
            return [Attempt(*row) for row in connection.execute(query.where(trials.c.run == number))]

    def trial_ids(self, run: RunName) -> list[int]:
        with self.reading(run) as (connection, number):
            return list(connection.scalars(select(trials.c.id).where(trials.c.run == number).order_by(trials.c.id)))

    def trial(self, trial_id: int) -> TrialRecord:
        return next(self.trial_records([trial_id]))

    def trial_records(self, trial_ids: Sequence[int]) -> Iterator[TrialRecord]:
        """Reads a few at a time, so that neither memory nor the wait of a run that writes grows with their number."""
        for start in range(0, len(trial_ids), _TRIALS_AT_ONCE):
            # A DataFrame gives numpy's integers, which the drivers do not take.
            ids = [int(each) for each in trial_ids[start : start + _TRIALS_AT_ONCE]]
            keys = [each for each in ids if 0 < each <= LARGEST_KEY]
            figures, packed = defaultdict(list), defaultdict(list)
            with self.database.reading() as connection:
                found = {
                    row["id"]: row for row in connection.execute(select(trials).where(trials.c.id.in_(keys))).mappings()
                }
                in_order = select(metrics).where(metrics.c.trial.in_(keys)).order_by(metrics.c.position)
                for figure in connection.execute(in_order).mappings():
                    figures[figure["trial"]].append(figure)
                for part in connection.execute(select(attachments).where(attachments.c.trial.in_(keys))):
                    packed[part.trial].append(part)
            for each in ids:
                if each not in found:
                    raise BenchError(f"There is no trial {each}. The `trial` column of a run's trials has their ids.")
                yield rows.trial_record(found[each], figures[each], packed[each])

    def imported(self, digests: Iterable[str]) -> dict[str, int]:
        """For each digest that some run has among its `sources`, gives the newest such run."""
        wanted = set(digests)
        with self.database.reading() as connection:
            found = connection.execute(select(*sources.c["digest", "run"]).order_by(sources.c.run))
            return {digest: run for digest, run in found if digest in wanted}

    def counted(self, metric: str) -> list[CountedValue]:
        """Gives one metric's values in the counted trials of all runs."""
        query = select(*trials.c["run", "state", "workload", "point", "load"])
        query = query.add_columns(*metrics.c["direction", "host", "name", "unit", "value"]).join_from(trials, metrics)
        query = query.where(trials.c.status == "ok", metrics.c.name == metric, metrics.c.value.is_not(None))
        with self.database.reading() as connection:
            return list(map(CountedValue._make, connection.execute(query.order_by(trials.c.id, metrics.c.position))))

    def metric_names(self) -> list[str]:
        with self.database.reading() as connection:
            return sorted(connection.scalars(select(metrics.c.name).distinct()))

    def columns(
        self, run: RunName, kind: Literal["trials", "samples", "telemetry"], trial: int | None = None
    ) -> Mapping[str, Any]:
        """Gives the columns of the DataFrame of that name without importing pandas, which is slow to load.

        `trial` narrows the samples or the telemetry to one trial.
        """
        from bench.store import arrays

        with self.reading(run) as (connection, number):
            if kind != "trials":
                return arrays.unpacked(connection, number, kind, trial)
            result = queries.results(connection, number)
            found = result.all()
        columns = zip(*found, strict=True) if found else [()] * len(result.keys())
        return dict(zip(result.keys(), map(list, columns), strict=True))

    def runs(self) -> pd.DataFrame:
        from bench.store import frames

        return frames.runs(self.summaries())

    def trials(self, run: RunName) -> pd.DataFrame:
        from bench.store import frames

        return frames.typed(self.columns(run, "trials"))

    def samples(self, run: RunName, trial: int | None = None) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns(run, "samples", trial))

    def telemetry(self, run: RunName, trial: int | None = None) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns(run, "telemetry", trial)).astype({"cpu": "Int64"})
