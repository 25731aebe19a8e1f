"""Reads that give DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select

from bench.store import queries, schema, series

_TIME = "datetime64[us, UTC]"
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("run", "trial", "round", "boot", "rounds", "trials", "planned_trials"), "int64"),
    **dict.fromkeys(("value", "warmup", "measure"), "float64"),
    **dict.fromkeys(("quick", "extended", "restored"), "bool"),
    **dict.fromkeys(("started_at", "finished_at"), _TIME),
}
_OF_TRIAL = ["run", "trial", "state", "round", "workload", "point"]


def _frame(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    columns = zip(*rows, strict=True) if rows else ([] for _ in names)
    return pd.DataFrame(
        {name: pd.Series(list(values), dtype=_TYPES.get(name)) for name, values in zip(names, columns, strict=True)}
    )


def runs(summaries: Sequence[queries.RunSummary]) -> pd.DataFrame:
    names = ["run" if name == "number" else name for name in queries.RunSummary.__annotations__]
    plain = [{**vars(run), "states": tuple(state.name for state in run.states)} for run in summaries]
    return _frame(names, [list(run.values()) for run in plain])


def trials(connection: Connection, run: int) -> pd.DataFrame:
    return _frame(*queries.results(connection, schema.trials.c.run == run))


def samples(connection: Connection, run: int, trial: int | None) -> pd.DataFrame:
    frame = _unpacked(connection, "samples", run, trial, ["direction", "at", "warmup"])
    frame["warmup"] = frame["warmup"].astype(bool)
    # A command's own metric may be called `round`, say: that one keeps its prefix.
    bare = {name: name.removeprefix(series.METRIC_PREFIX) for name in frame.columns}
    return frame.rename(columns={name: short for name, short in bare.items() if short not in frame.columns})


def telemetry(connection: Connection, run: int, trial: int | None) -> pd.DataFrame:
    frame = _unpacked(connection, "telemetry", run, trial, ["host", "name", "cpu", "device", "at", "value"])
    frame["cpu"] = frame["cpu"].astype("Int64")
    return frame


def _unpacked(connection: Connection, kind: str, run: int, trial: int | None, first: list[str]) -> pd.DataFrame:
    table, packed = schema.trials, schema.attachments
    query = (
        select(*table.c["run", "id", "state", "round", "workload", "point"], packed.c.data)
        .join(packed)
        .where(table.c.run == run, packed.c.kind == kind)
        .order_by(table.c.id)
    )
    rows = connection.execute(query if trial is None else query.where(table.c.id == int(trial))).all()
    blocks = [series.unpack(row.data) for row in rows]
    lengths = [len(block["at"].numbers) for block in blocks]
    frame = _frame(_OF_TRIAL, [row[:-1] for row in rows])
    frame = frame.take(np.repeat(np.arange(len(rows)), lengths)).reset_index(drop=True)
    for name in dict.fromkeys([*first, *(name for block in blocks for name in block)]):
        parts = [_values(block.get(name), length) for block, length in zip(blocks, lengths, strict=True)]
        empty = np.empty(0, dtype=object if name in ("direction", "host", "name", "device") else float)
        frame[name] = np.concatenate([empty, *parts])
    return frame


def _values(column: series.Column | None, length: int) -> Any:
    if column is None:
        return np.full(length, np.nan)
    numbers = np.frombuffer(column.numbers)
    return numbers if column.texts is None else np.array(column.texts, dtype=object)[numbers.astype(np.intp)]
