"""The DataFrames of runs and of trials, whose columns keep their types even when they are empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bench.store import queries

_TIME = "datetime64[us, UTC]"
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("run", "trial", "round", "boot", "rounds", "trials", "planned_trials"), "int64"),
    **dict.fromkeys(("value", "warmup", "measure"), "float64"),
    **dict.fromkeys(("quick", "extended", "restored"), "bool"),
    **dict.fromkeys(("started_at", "finished_at"), _TIME),
}


def typed(columns: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(values, dtype=_TYPES.get(name)) for name, values in columns.items()})


def runs(summaries: Sequence[queries.RunSummary]) -> pd.DataFrame:
    names = queries.RunSummary.__annotations__
    plain = [{**vars(run), "states": tuple(state.name for state in run.states)} for run in summaries]
    return typed({"run" if name == "number" else name: [run[name] for run in plain] for name in names})
