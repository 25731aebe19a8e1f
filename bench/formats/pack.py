"""A whole run in one file: a zip of `bench-pack.json`, for the run, and `trials/N.json` for each trial.

A pack comes from someone else. It is read in memory, checked field by field, and gives an imported run: one that
nothing will resume or restore.
"""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cache
from typing import Any, BinaryIO, TypeVar

from bench.model.errors import BenchError
from bench.model.labels import check_label
from bench.model.records import RunRecord, TrialRecord, plain
from bench.model.search import MOST_VALUES, MOST_VARS, is_candidate

FORMAT = 2  # 2 added the goal, without which an older bench would judge the run wrongly
LARGEST_FILE = 200 << 20
LARGEST_PART = 256 << 20
LARGEST_TOTAL = 4 << 30
MOST_RATIO = 100  # a part may unpack to this many times its packed size
_INDEX = "bench-pack.json"
_LARGEST_COUNT = 2**31 - 1
_REMEDY = "Get it again, or make it anew with `bench pack`."

T = TypeVar("T")


@dataclass(frozen=True)
class _Version:
    format: int


@dataclass(frozen=True)
class _PackedRun(RunRecord):
    environment: dict[str, Any] = field(default_factory=dict)  # checked as `_Environment`, and kept whole
    owner: Any = None  # this and the checkpoint are never used
    checkpoint: Any = None


@dataclass(frozen=True)
class _Index:
    format: int
    trials: int
    run: _PackedRun


@dataclass(frozen=True)
class _Environment:
    """The parts of a host's environment that comparisons and reports go through."""

    facts: dict[str, str | float | None] | None = None
    tools: dict[str, str | None] | None = None
    topology: dict[str, Any] | None = None
    doctor: list[dict[str, Any]] | dict[str, Any] | None = None


def dump_pack(file: BinaryIO, run: RunRecord, count: int, trials: Iterable[TrialRecord]) -> None:
    """The same run gives the same bytes, so a second import is noticed. Raises ValueError if the run is too large."""
    with zipfile.ZipFile(file, "w") as pack:
        public = {name: value for name, value in vars(run).items() if name not in ("owner", "checkpoint")}
        _add(pack, _INDEX, {"format": FORMAT, "trials": count, "run": public})
        for place, trial in enumerate(trials, 1):
            _add(pack, f"trials/{place}.json", trial)
        _check_sizes(pack.infolist())
    if file.tell() > LARGEST_FILE:
        raise ValueError(f"the limit is {LARGEST_FILE >> 20} MiB")


def _add(pack: zipfile.ZipFile, name: str, record: object) -> None:
    data = json.dumps(record, default=plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    like_a_bomb = len(data) > 0.9 * MOST_RATIO * len(zlib.compress(data))  # a reader would refuse it compressed
    pack.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_STORED if like_a_bomb else zipfile.ZIP_DEFLATED)


def is_pack(first_bytes: bytes) -> bool:
    return first_bytes.startswith(b"PK\3\4")


class _Trials(Sequence[TrialRecord]):
    """Trials are unpacked one at a time, because the raw output of a long run would not fit in memory."""

    def __init__(self, pack: zipfile.ZipFile) -> None:
        self._pack = pack
        self._places = range(1, len(pack.infolist()))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        return _read(self._pack, f"trials/{self._places[index]}.json", TrialRecord)


def read_pack(data: bytes, name: str, label: str | None = None) -> tuple[RunRecord, Sequence[TrialRecord]]:
    try:
        pack = zipfile.ZipFile(io.BytesIO(data))
        if _INDEX not in pack.namelist():
            raise BenchError(f"{name} is a zip file and no pack. Unzip it, or save a spreadsheet as CSV.")
        _check_sizes(pack.infolist())
        if _read(pack, _INDEX, _Version).format > FORMAT:
            raise BenchError(f"{name} was packed by a newer bench. Upgrade bench to import it.")
        index, trials = _read(pack, _INDEX, _Index), _Trials(pack)
        if index.trials != len(trials):
            raise ValueError(f"it should hold {index.trials} trials")
        if fault := next(_faults(index.run, trials), None):
            raise ValueError(fault)
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, RuntimeError, OverflowError) as error:
        raise BenchError(f"{name} is not a sound pack: {str(error)[:200]!r}. {_REMEDY}") from None
    return _as_imported(index.run, label), trials


def _check_sizes(parts: Iterable[zipfile.ZipInfo]) -> None:
    total = 0
    for part in parts:
        total += part.file_size
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it uses another compression than deflate")
        if part.file_size > LARGEST_PART or total > LARGEST_TOTAL:
            raise ValueError(f"the limits are {LARGEST_PART >> 20} MiB a trial and {LARGEST_TOTAL >> 30} GiB in all")
        if part.file_size > MOST_RATIO * part.compress_size:
            raise ValueError(f"a part unpacks to more than {MOST_RATIO} times its size")


@cache
def _adapters() -> dict[type, Any]:
    from pydantic import TypeAdapter

    return {each: TypeAdapter(each) for each in (_Version, _Index, _Environment, TrialRecord)}


def _checked(record_type: type[T], data: bytes, part: str) -> T:
    from pydantic import ValidationError

    try:
        record: T = _adapters()[record_type].validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise ValueError(f"{part} {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return record


def _read(pack: zipfile.ZipFile, part: str, record_type: type[T]) -> T:
    with pack.open(part) as file:
        return _checked(record_type, file.read(pack.getinfo(part).file_size), part)  # no more than it declares


def _faults(run: RunRecord, trials: Iterable[TrialRecord]) -> Iterator[str]:
    parents = {state.name: state.parent for state in run.states}
    if len(parents) < len(run.states) or any(not name or "\0" in name for name in parents):
        yield "its states lack distinct names"
    below: set[str | None] = {None}
    for name, parent in parents.items():
        if parent not in below:
            yield f"the state {name} stands on none before it"
        below.add(name)
    if search := run.search:
        pick = search.pick or {}
        if not 0 < len(search.values) <= MOST_VARS or not 0 < sum(map(len, search.values.values())) <= MOST_VALUES:
            yield "its search has too few or too many values"
        if not {search.base, *pick} <= parents.keys() or any(
            it not in search.values.get(var, ()) for var, it in pick.items()
        ):
            yield "its search names a state or a value that it lacks"
    for host, environment in run.environment.items():
        _checked(_Environment, json.dumps(environment).encode(), f"the environment of {host}")
    counts = [run.rounds, run.planned_trials, *(state.boot_side for state in run.states)]
    times = [run.started_at, run.finished_at]
    for trial in trials:
        if trial.state not in parents and not (run.search and is_candidate(trial.state)):
            yield f"a trial is of the unknown state {trial.state}"
        if any(math.isinf(metric.value) for metric in trial.measurement.metrics):
            yield "a value is infinite"
        counts += [trial.round - 1, trial.round, trial.boot, *{counter.cpu or 0 for counter in trial.telemetry}]
        times.append(trial.started_at)
    if not all(0 <= count <= _LARGEST_COUNT for count in counts):
        yield "a count is out of range"
    if not all(1900 < time.astimezone(UTC).year < 2200 for time in times if time):
        yield "a time is out of range"


def _as_imported(run: RunRecord, label: str | None) -> RunRecord:
    warnings = list(run.warnings)
    if run.status not in ("done", "imported"):
        warnings.append(f"When this run was packed, its status was '{run.status}': it may lack trials.")
    label = run.label if label is None else label
    return replace(
        RunRecord(**vars(run)),
        number=0,
        status="imported",
        label=None if label is None else check_label(label),
        restored=True,
        owner=None,
        checkpoint=None,
        fleet=None,  # its fleet stays behind
        warnings=warnings,
    )
