"""Reads a batch of files, keeping what each gave or why it gave nothing."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bench.formats.base import Unrecognised, Unusable
from bench.formats.fio.log_sets import LogName, is_log
from bench.formats.pack import is_pack, read_pack
from bench.formats.recognition import Execution, read_output, without_debris
from bench.formats.text import decode
from bench.formats.tidy import is_tidy, read_tidy
from bench.model.errors import BenchError
from bench.model.records import RunRecord, TrialRecord
from bench.results.importing.files import InputFile, printable
from bench.results.importing.fio_logs import as_log, read_log_files

MAX_BATCH_BYTES = 1 << 30

ImportedRun = tuple[RunRecord, Sequence[TrialRecord]]


@dataclass(frozen=True)
class Source:
    """One file, or the logs of one fio run. It holds a tool's executions, or whole runs."""

    name: str
    digest: str
    original: str = ""
    executions: Sequence[Execution] = ()
    runs: Sequence[ImportedRun] = ()
    of_logs: bool = False


@dataclass
class Batch:
    sources: list[Source] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_batch(files: Iterable[InputFile], label: str | None) -> Batch:
    reader = _Reader(label)
    for file in files:
        reader.read(file)
    return reader.finish()


class _Reader:
    def __init__(self, label: str | None) -> None:
        self._label = label
        self._batch = Batch()
        self._first_with: dict[str, str] = {}  # a file's name by its digest
        self._logs: dict[tuple[str, str], dict[LogName, InputFile]] = defaultdict(dict)
        self._strangers: list[str] = []
        self._bytes = 0

    def read(self, file: InputFile) -> None:
        try:
            if name := as_log(file):
                self._logs[os.path.dirname(os.path.abspath(file.path)), name.prefix][name] = file
                return
            data = file.content()
            self._bytes += len(data)
            if self._bytes <= MAX_BATCH_BYTES:
                self._take(file, data)
        except Unusable as error:
            # A folder may hold job files, notes and charts. An empty .json, though, is a run that failed.
            expected = file.named or (file.path.endswith(".json") and str(error) == "it is empty")
            if isinstance(error, Unrecognised) and not expected:
                self._strangers.append(file.shown)
            else:
                self._refuse(file.shown, error)
        except BenchError as error:
            self._refuse(file.shown, error)
        if self._bytes > MAX_BATCH_BYTES:
            raise BenchError(f"The files come to over {MAX_BATCH_BYTES >> 30} GiB. Import them in several batches.")

    def finish(self) -> Batch:
        for logs in self._logs.values():
            files = [file.shown for file in logs.values()]
            name = files[0] + (f" and {len(files) - 1} more of its logs" if len(files) > 1 else "")
            try:
                result, digest, original = read_log_files(logs)
            except Unusable as error:
                self._refuse(name, error)
            else:
                self._add(Source(name, digest, original, [[result]], of_logs=True))
        if self._strangers:
            some = ", ".join(self._strangers[:5]) + (", ..." if len(self._strangers) > 5 else "")
            self._batch.notes.append(f"{len(self._strangers)} file(s) hold no results and are passed over: {some}")
        return self._batch

    def _take(self, file: InputFile, data: bytes) -> None:
        source = Source(file.shown, hashlib.sha256(data).hexdigest())
        if is_pack(data):
            self._add(replace(source, runs=[read_pack(data, file.shown, self._label)]))
            return
        text = decode(data)
        if is_log(without_debris(text[:300])):
            raise Unusable(
                "it is a fio log, whose kind only its name tells. Name it like job_lat.1.log, job_iops.1.log or "
                "job_bw.1.log"
            )
        if is_tidy(text):
            self._add(replace(source, runs=read_tidy(text, file.shown, self._label)))
        else:
            self._add(replace(source, original=text, executions=read_output(text)))

    def _add(self, source: Source) -> None:
        if source.digest in self._first_with:
            self._batch.notes.append(f"{source.name} is the same as {self._first_with[source.digest]}: it counts once.")
        else:
            self._first_with[source.digest] = source.name
            self._batch.sources.append(source)

    def _refuse(self, name: str, error: BenchError) -> None:
        text = printable(str(error))
        self._batch.refusals.append((text if text.startswith(name) else f"{name}: {text}").rstrip(".") + ".")
