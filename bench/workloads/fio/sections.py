"""The jobs that run together in one trial, and their files. A workload without a job file has one section."""

from __future__ import annotations

import hashlib
import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

from pydantic import Field

from bench.formats.fio.options import parse_size
from bench.workloads.fio.options import ENGINES, FioOptions, Switch, one_of, plain
from bench.workloads.options import passing_on, read_by, whole_number

MAX_FILES = 256


def _file_sizes(text: str) -> str:
    return "-".join(str(parse_size(end)) for end in re.split("[-:]", text, maxsplit=1))


@passing_on({"openfiles file_service_type lockfile": Annotated[str, read_by(plain)]})
class SectionOptions(FioOptions):
    """A job file has fio's defaults, and a section may have several files."""

    ioengine: Annotated[str, read_by(one_of(*ENGINES))] = Field("psync")
    direct: Switch = Field("0")
    nrfiles: Annotated[int, read_by(whole_number(1, MAX_FILES))] = Field(1)
    filesize: Annotated[str, read_by(_file_sizes)] = Field("")

    @cached_property
    def passed(self) -> dict[str, str]:
        sized_by_file = self.filesize and not self.size
        return {name: value for name, value in super().passed.items() if name != "size" or not sized_by_file}

    def span(self, target_bytes: int, files: int = 1) -> range:
        span = super().span(target_bytes, files)
        return range(span.start, max(span.stop, *(int(end or 0) for end in self.filesize.split("-"))))


@dataclass(frozen=True)
class File:
    """An existing file or device, or without a `filename`, a scratch file."""

    options: FioOptions
    filename: str
    directory: str
    one_of: int = 1  # so many files share the section's `size`
    key: str = ""  # tells a trial's scratch files apart
    may_be_new: bool = False  # fio would make it if it were missing
    deleted_by: str = ""  # the place of a job file's `unlink`
    instead_of: str = ""  # the missing file that this scratch file stands for

    @property
    def is_scratch(self) -> bool:
        return not self.filename and self.options.ioengine != "null"

    def as_scratch(self) -> File:
        folder, name = posixpath.split(self.filename)
        key = "-" + hashlib.sha256(name.encode()).hexdigest()[:12]
        return replace(self, filename="", directory=posixpath.normpath(folder), key=key, instead_of=self.filename)

    def span(self, target_bytes: int) -> range:
        return self.options.span(target_bytes, self.one_of)


@dataclass(frozen=True)
class Section:
    options: FioOptions
    files: tuple[File, ...]
    name: str = ""  # only where the job file has others that run beside it
    file_for_each_job: bool = False  # otherwise all its jobs share all its files

    @classmethod
    def only(cls, options: FioOptions) -> Section:
        return cls(options, (File(options, options.filename, options.directory),))
