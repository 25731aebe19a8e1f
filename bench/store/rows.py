"""Records as table rows, and back."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from functools import cache
from typing import Any

from bench.model.checkpoint import Checkpoint
from bench.model.labels import check_label
from bench.model.metrics import METRICS
from bench.model.owner import Owner, is_alive
from bench.model.records import Measurement, Metric, RunRecord, SettingRecord, StateRecord, TrialRecord
from bench.store import series

Row = dict[str, Any]


@cache
def _field_names(record_type: type) -> frozenset[str]:
    return frozenset(field.name for field in fields(record_type))


def _own(record_type: type, row: Mapping[Any, Any], *tuples: str) -> Row:
    """The part of a row that a record has fields for. JSON gave lists for those named in `tuples`."""
    names = _field_names(record_type)
    return {name: tuple(value) if name in tuples else value for name, value in row.items() if name in names}


def run_changes(changes: Mapping[str, Any]) -> Row:
    """Fields of a RunRecord, as `writes.update_run` takes them."""
    if unknown := changes.keys() - (_field_names(RunRecord) - {"number"}):
        raise TypeError(f"A run has no field {', '.join(sorted(unknown))} to set.")
    row = dict(changes)
    if row.get("label") is not None:
        check_label(row["label"])
    for name, column in (("owner", "owner"), ("checkpoint", "control")):
        if name in row:
            value = row.pop(name)
            row[column] = asdict(value) if value else {}
    if "states" in row:
        row["states"] = [state_row(state) for state in row["states"]]
    return row


def run_row(run: RunRecord) -> Row:
    return run_changes({name: value for name, value in vars(run).items() if name != "number"})


def run_record(row: Mapping[Any, Any], states: Iterable[StateRecord], sources: Mapping[str, str]) -> RunRecord:
    values = {**_own(RunRecord, row, "warnings", "tags"), "status": present_status(row)}
    values["owner"] = Owner.from_json(row["owner"])
    values["checkpoint"] = Checkpoint.from_json(row["control"]) if row["control"] else None
    return RunRecord(**values, states=tuple(states), sources=sources)


def present_status(row: Mapping[Any, Any]) -> Any:
    has_died = row["status"] == "running" and is_alive(Owner.from_json(row["owner"])) is False
    return "died" if has_died else row["status"]


def state_row(state: StateRecord) -> Row:
    return {**vars(state), "settings": [vars(setting) for setting in state.settings]}


def state_record(row: Mapping[Any, Any]) -> StateRecord:
    settings = tuple(SettingRecord(**_own(SettingRecord, setting, "consents")) for setting in row["settings"])
    return StateRecord(**{**_own(StateRecord, row, "steps"), "settings": settings})


def _known_unit(metric: str) -> str:
    return METRICS[metric].unit if metric in METRICS else ""


def trial_row(trial: TrialRecord) -> Row:
    """With its `metrics` and `attachments`. Packing is done here, so that no lock is held meanwhile."""
    row = {**vars(trial), **vars(trial.measurement)}
    del row["measurement"]
    row["metrics"] = [
        {**vars(metric), "value": float(metric.value), "unit": metric.unit or _known_unit(metric.name)}
        for metric in row["metrics"]
    ]
    row["attachments"] = {kind: pack(value) for kind, pack in _PACKERS.items() if (value := row.pop(kind))}
    return row


def trial_record(
    row: Mapping[Any, Any], metrics: Iterable[Mapping[Any, Any]], attachments: Mapping[str, bytes]
) -> TrialRecord:
    values = {**row, **{kind: _UNPACKERS[kind](data) for kind, data in attachments.items()}}
    measurement = Measurement(**_own(Measurement, values, "warnings"), metrics=tuple(map(_metric, metrics)))
    return TrialRecord(**_own(TrialRecord, values), measurement=measurement)


def _metric(row: Mapping[Any, Any]) -> Metric:
    value = math.nan if row["value"] is None else row["value"]
    unit = "" if row["unit"] == _known_unit(row["name"]) else row["unit"]
    return Metric(row["name"], value, row["direction"], row["host"], unit)


def _pack_text(text: str) -> bytes:
    return zlib.compress(text.encode(errors="surrogatepass"), 3)


def _unpack_text(data: bytes) -> str:
    return zlib.decompress(data).decode(errors="surrogatepass")


_PACKERS: dict[str, Any] = {
    "samples": series.pack_samples,
    "telemetry": series.pack_telemetry,
    "raw_output": _pack_text,
}
_UNPACKERS: dict[str, Any] = {
    "samples": series.unpack_samples,
    "telemetry": series.unpack_telemetry,
    "raw_output": _unpack_text,
}
