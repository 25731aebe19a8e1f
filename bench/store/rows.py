"""Records as table rows, and back."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from bench.model.checkpoint import Checkpoint
from bench.model.fleet import FleetRecord, Member
from bench.model.goal import Goal
from bench.model.inputs import Inputs
from bench.model.labels import check_label
from bench.model.metrics import METRICS, DeclaredMetric
from bench.model.owner import Owner, is_alive
from bench.model.records import Measurement, Metric, RunRecord, SearchRecord, SettingRecord, StateRecord, TrialRecord
from bench.store import series

Row = dict[str, Any]


def _fields_for(record_type: Any, row: Mapping[Any, Any], *tuples: str) -> Row:
    """Gives the part of a row that the record has fields for. The JSON lists named in `tuples` become tuples."""
    names = record_type.__dataclass_fields__
    return {name: tuple(value) if name in tuples else value for name, value in row.items() if name in names}


def run_changes(changes: Mapping[str, Any]) -> Row:
    """Turns fields of a RunRecord into the row that `writes.update_run` takes."""
    if unknown := changes.keys() - (RunRecord.__dataclass_fields__.keys() - {"number"}):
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
    values = {**_fields_for(RunRecord, row, "warnings", "tags"), "status": present_status(row)}
    values["owner"] = Owner.from_json(row["owner"])
    values["checkpoint"] = Checkpoint.from_json(row["control"]) if row["control"] else None
    values["goal"] = Goal(**_fields_for(Goal, row["goal"], "require")) if row["goal"] else None
    values["metrics"] = {
        workload: {name: DeclaredMetric(**_fields_for(DeclaredMetric, each)) for name, each in declared.items()}
        for workload, declared in (row["metrics"] or {}).items()
    }
    values["inputs"] = Inputs(**_fields_for(Inputs, row["inputs"] or {}))
    values["auto_rounds"] = bool(row["auto_rounds"])
    if search := row["search"]:
        values["search"] = SearchRecord(**{**_fields_for(SearchRecord, search), "settings": _settings(search)})
    return RunRecord(**values, states=tuple(states), sources=sources)


def fleet_record(row: Mapping[Any, Any]) -> FleetRecord:
    values = {**_fields_for(FleetRecord, row["control"]), "label": row["label"]}
    values["members"] = tuple(Member(**_fields_for(Member, each, "secrets")) for each in values["members"])
    values["inputs"] = Inputs(**_fields_for(Inputs, values["inputs"]))
    return FleetRecord(**{**values, "owner": Owner.from_json(values["owner"])})


def present_status(row: Mapping[Any, Any]) -> Any:
    has_died = row["status"] == "running" and is_alive(Owner.from_json(row["owner"])) is False
    return "died" if has_died else row["status"]


def state_row(state: StateRecord) -> Row:
    return {**vars(state), "settings": [vars(setting) for setting in state.settings]}


def _settings(row: Mapping[Any, Any]) -> tuple[SettingRecord, ...]:
    return tuple(SettingRecord(**_fields_for(SettingRecord, setting, "consents")) for setting in row["settings"])


def state_record(row: Mapping[Any, Any]) -> StateRecord:
    settings = _settings(row)
    return StateRecord(**{**_fields_for(StateRecord, row, "steps"), "settings": settings, "sides": row["sides"] or {}})


def _known_unit(metric: str) -> str:
    return METRICS[metric].unit if metric in METRICS else ""


def trial_row(trial: TrialRecord) -> Row:
    """The row includes `metrics` and `attachments`. They are packed here, before any lock is taken."""
    row = {**vars(trial), **vars(trial.measurement)}
    del row["measurement"]
    row["metrics"] = [
        {**vars(metric), "value": float(metric.value), "unit": metric.unit or _known_unit(metric.name)}
        for metric in row["metrics"]
    ]
    row["attachments"] = {kind: pack(value) for kind, (pack, _) in _ATTACHMENTS.items() if (value := row.pop(kind))}
    return row


def trial_record(
    row: Mapping[Any, Any], metrics: Iterable[Mapping[Any, Any]], attachments: Iterable[Any]
) -> TrialRecord:
    values = dict(row)
    for attachment in attachments:
        _, unpack = _ATTACHMENTS[attachment.kind]
        values[attachment.kind] = unpack(attachment.data)
    measurement = Measurement(**_fields_for(Measurement, values, "warnings"), metrics=tuple(map(_metric, metrics)))
    return TrialRecord(**_fields_for(TrialRecord, values), measurement=measurement)


def _metric(row: Mapping[Any, Any]) -> Metric:
    value = math.nan if row["value"] is None else row["value"]
    unit = "" if row["unit"] == _known_unit(row["name"]) else row["unit"]
    return Metric(row["name"], value, row["direction"], row["host"], unit)


def _pack_text(text: str) -> bytes:
    return zlib.compress(text.encode(errors="surrogatepass"), 3)


def _unpack_text(data: bytes) -> str:
    return zlib.decompress(data).decode(errors="surrogatepass")


_ATTACHMENTS: dict[str, Any] = {  # how each kind is packed and unpacked
    "samples": (series.pack_samples, series.unpack_samples),
    "telemetry": (series.pack_telemetry, series.unpack_telemetry),
    "raw_output": (_pack_text, _unpack_text),
}
