"""Reads samples and telemetry as numpy arrays, by column name. It does not need pandas."""

from __future__ import annotations

from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from bench.store import schema, series

_OF_TRIAL: dict[str, type] = {
    "run": np.int64,
    "trial": np.int64,
    "state": object,
    "round": np.int64,
    "workload": object,
    "point": object,
}
_ALWAYS_PACKED: dict[str, dict[str, type]] = {
    "samples": {"direction": object, "at": float, "warmup": bool},
    "telemetry": {"host": object, "name": object, "cpu": float, "device": object, "at": float, "value": float},
}


def unpacked(connection: Connection, run: int, kind: str, trial: int | None = None) -> dict[str, Any]:
    """Gives the run's samples or telemetry, in the order of its trials."""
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
    found: dict[str, Any] = {
        name: np.array([row[at] for row in rows], dtype).repeat(lengths)
        for at, (name, dtype) in enumerate(_OF_TRIAL.items())
    }
    for name in dict.fromkeys([*_ALWAYS_PACKED[kind], *(name for block in blocks for name in block)]):
        parts = [_values(block.get(name), length) for block, length in zip(blocks, lengths, strict=True)]
        # A command's own metric may be called `round`, say. That one keeps its prefix.
        short = name.removeprefix(series.METRIC_PREFIX)
        found[name if short in found else short] = np.concatenate([[], *parts]).astype(
            _ALWAYS_PACKED[kind].get(name, float), copy=False
        )
    return found


def _values(column: series.Column | None, length: int) -> Any:
    if column is None:
        return np.full(length, np.nan)
    numbers = np.frombuffer(column.numbers)
    return numbers if column.texts is None else np.array(column.texts, dtype=object)[numbers.astype(np.intp)]
