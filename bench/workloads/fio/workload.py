"""fio as a workload: checks its jobs, gets their target ready and runs a trial."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.loads import joint_load
from bench.model.metrics import METRICS
from bench.model.records import Measurement
from bench.system.programs import missing_program
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import unusable_cpus
from bench.workloads.fio import checks, filling
from bench.workloads.fio.command import read_trial, trial_command, trial_script
from bench.workloads.fio.handover import START_SECONDS, Handover, handover_for
from bench.workloads.fio.job_file import FileSection, read_job_file
from bench.workloads.fio.job_sections import JobFile
from bench.workloads.fio.options import FioOptions
from bench.workloads.fio.sections import File, Section
from bench.workloads.fio.target import Target, describe_disk, empty_share, look_at
from bench.workloads.options import OptionProblem

_DEVICE_PATIENCE = 60  # udev makes a by-id name some seconds after a restart


class Fio(Workload):
    """Storage latency, IOPS and bandwidth.

    fio's other options for the pattern, rate, queue, syncing, buffers, priority and engine go under their whole names.
    Those for timing and output, and those that run programs, load code, name other files or change the host, are
    refused with the reason. `4k` and `4KiB` are both 4096 bytes, although fio itself reads `4KiB` as 4000.
    A job file means what it means to fio.
    """

    name = "fio"
    example = "size: 1G, rw: randread, bs: [4k, 16k, 64k]"
    options_model = FioOptions
    cpu_options: ClassVar[Mapping[str, str]] = {"cpus_allowed": "host"}
    file_option = "job_file"
    finest_window = 0.01
    measures = ("iops", "bandwidth", *(name for name in METRICS if name.startswith(("latency_", "sync_"))))
    overhead = 0.4

    def __init__(self) -> None:
        self._job_files: dict[str, list[FileSection]] = {}
        self._is_new: dict[tuple[str, str], bool] = {}
        self._folders: dict[tuple[str, str], filling.Folder | None] = {}
        self._targets: dict[tuple[str, str], Target] = {}
        self._scratch_made: set[tuple[str, str]] = set()
        self._sampled: set[tuple[str, str, range]] = set()

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        try:
            job_file = self._job_file(job)
        except BenchError as error:
            return [OptionProblem("job_file", str(error))]
        return job_file.problems() if job_file else FioOptions.problems(self.name, job.options)

    def sweeps(self, job: Job) -> Mapping[str, tuple[str, ...]]:
        with contextlib.suppress(BenchError):  # `validate` says it
            if (job_file := self._job_file(job)) and len(job_file.stages) > 1:
                return {"section": tuple(job_file.stages)}
        return {}

    def lone_sections(self, job: Job) -> Iterable[str]:
        stages = job_file.stages if (job_file := self._job_file(job)) else {}
        return [name for name, sections in stages.items() if len(sections) == 1]

    def notes(self, job: Job) -> Iterable[str]:
        return job_file.notes() if (job_file := self._job_file(job)) else ()

    def load(self, job: Job) -> str:
        return joint_load({section.name: section.options.load for section in self._sections(job)})

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        by_host = defaultdict(list)
        for job in jobs:
            by_host[self.hosts(job)[0]].append(self._sections(job))
        findings = (each for name, trials in by_host.items() for each in self._check(session, name, trials))
        return list(dict.fromkeys(findings))

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        host = session.hosts[self.hosts(job)[0]]
        places = dict.fromkeys((file.filename, file.directory) for file in self._files(host, self._sections(job)))
        facts = {"disk under test": "; ".join(dict.fromkeys(self._disk(host, *place) for place in places))}
        if job_file := self._job_file(job):
            facts |= {f"section {name} of {job.workload}": text for name, text in job_file.facts().items()}
        return {host.name: {"tools": {"fio": checks.fio_version(host)}, "facts": facts}}

    def prepare(self, job: Job, session: Session) -> None:
        host = session.hosts[self.hosts(job)[0]]
        files = self._files(host, self._sections(job))
        for file in files:
            if file.filename:
                self._prepare_target(session, host, file)
            elif file.is_scratch and (host.name, path := self._path(session, file, files)) not in self._scratch_made:
                size = _scratch_bytes(file, files)
                _require_room(host, file.directory, path, size)
                filling.make_scratch(session, host, path, size)
                self._scratch_made.add((host.name, path))

    def run(self, job: Job, session: Session) -> Measurement:
        host, sections = session.hosts[self.hosts(job)[0]], self._sections(job)
        files = self._files(host, sections)
        paths = [[self._path(session, file, files) for file in self._files(host, [section])] for section in sections]
        handover = self._handover(host, sections) if job.warmup else Handover()
        command = trial_command(job, sections, paths, handover)
        session.starting(START_SECONDS + (handover.seconds if job.warmup else 0))
        with session.start(host.name, trial_script(command), job.limit) as process:
            measurement = read_trial(job, command, process.wait(), [section.name for section in sections])
        if measurement.error:  # a reboot may have taken the scratch files
            self._scratch_made -= {(host.name, path) for own in paths for path in own}
        return measurement

    def _handover(self, host: Host, sections: Sequence[Section]) -> Handover:
        def span(file: File) -> int:
            return len(file.span(self._targets[host.name, file.filename].size if file.filename else 0))

        return handover_for([(each.options, [span(file) for file in self._files(host, [each])]) for each in sections])

    def _job_file(self, job: Job) -> JobFile | None:
        if not (name := job.options.get("job_file")) or job.inputs is None:
            return None
        if name not in self._job_files:
            self._job_files[name] = read_job_file(name, job.inputs)
        return JobFile(self._job_files[name], job.options, job.inputs)

    def _sections(self, job: Job) -> list[Section]:
        job_file = self._job_file(job)
        return job_file.sections() if job_file else [Section.only(FioOptions.of(job.options))]

    def _files(self, host: Host, sections: Sequence[Section]) -> list[File]:
        """A file that fio would make is a scratch file in its folder. That is decided once, for the whole run."""
        files = [file for section in sections for file in section.files]
        for file in files:
            if file.may_be_new and (host.name, file.filename) not in self._is_new:
                self._is_new[host.name, file.filename] = look_at(host, file.filename).kind == "missing"
        return [
            file.as_scratch() if file.may_be_new and self._is_new[host.name, file.filename] else file for file in files
        ]

    def _disk(self, host: Host, filename: str, directory: str) -> str:
        if not filename:
            folder = self._folder(host, directory)
            return f"a scratch file on {describe_disk(host, folder.path)}" if folder else ""
        target = look_at(host, filename)
        return ("a file on " if target.kind == "file" else "") + describe_disk(host, target.path) or filename

    def _check(self, session: Session, name: str, trials: Sequence[Sequence[Section]]) -> Iterator[Finding]:
        host = session.hosts[name]
        if host.system != "Linux":
            yield Finding(f"{name}: bench runs fio on Linux only, and this host runs {host.system}.", blocks=True)
            return
        all_options = [section.options for sections in trials for section in sections]
        cpus = {cpu for options in all_options for cpu in options.cpus_allowed}
        missing = list(filter(None, (missing_program(host, "fio"), unusable_cpus(host, cpus))))
        yield from missing or checks.check_build(host, all_options)
        targets: dict[str, Target] = {}
        ranges: dict[tuple[Target, range], list[FioOptions]] = defaultdict(list)
        scratch: dict[str, set[tuple[int, str]]] = defaultdict(set)
        for sections in trials:
            for section in sections:
                for finding in checks.check_options(section.options):
                    yield replace(finding, text=f"Section {section.name}: {finding.text}") if section.name else finding
            for file in (files := self._files(host, sections)):
                yield from checks.check_file(host, file)
                if file.filename:
                    target = targets[file.filename] = targets.get(file.filename) or look_at(host, file.filename)
                    ranges[target, file.span(target.size)].append(file.options)
                elif file.is_scratch:
                    scratch[file.directory].add((_scratch_bytes(file, files), file.key))
        for (target, span), sharing in ranges.items():
            yield from checks.check_target(host, target, span, sharing)
        for directory, wanted in scratch.items():
            folder = self._folder(host, directory)
            # A resumed run may have its files already.
            paths = {filling.scratch_path(session, folder, size, key): size for size, key in wanted} if folder else {}
            absent = sum(size for path, size in paths.items() if not look_at(host, path).size)
            yield from checks.check_folder(host, directory, folder, absent)

    def _prepare_target(self, session: Session, host: Host, file: File) -> None:
        """Looks again before every trial: a device may have been mounted, renamed or replaced since the last."""
        patience = _DEVICE_PATIENCE if file.filename.startswith("/dev/") else 0
        target = look_at(host, file.filename, patience=patience)
        options, span = file.options, file.span(target.size)
        if reason := checks.unfit(host, target, span, writes=options.writes):
            raise BenchError(reason)
        if options.writes:
            _require_consent(session, host, target)
        if options.fills and (host.name, target.path, span) not in self._sampled:
            if (share := empty_share(host, target, span)) >= 0.5:
                _require_consent(session, host, target)
                if reason := checks.unfillable(host, target, span, share, thorough=True):
                    raise BenchError(reason)
                filling.fill(session, host, target.path, span)
            self._sampled.add((host.name, target.path, span))
        self._targets[host.name, file.filename] = target

    def _folder(self, host: Host, directory: str) -> filling.Folder | None:
        if (host.name, directory) not in self._folders:
            self._folders[host.name, directory] = filling.scratch_folder(host, directory)
        return self._folders[host.name, directory]

    def _path(self, session: Session, file: File, files: Sequence[File]) -> str:
        host = session.hosts[file.options.host]
        if file.filename:
            return self._targets[host.name, file.filename].path
        if not file.is_scratch:
            return "none"
        if (folder := self._folder(host, file.directory)) is None:
            raise BenchError(f"{host.name}: no folder for the scratch file can be written to. Set `directory`.")
        return filling.scratch_path(session, folder, _scratch_bytes(file, files), file.key)


def _scratch_bytes(file: File, files: Sequence[File]) -> int:
    """Sections that name the same file share it, so it has to be large enough for each."""
    same = (other for other in files if other.is_scratch and (other.directory, other.key) == (file.directory, file.key))
    return max(filling.scratch_bytes(other.span(0)) for other in same)


def _require_room(host: Host, directory: str, path: str, size: int) -> None:
    """The plan has checked each of a search's values only alone, and filling the disk would hurt all who use it."""
    needed = 0 if look_at(host, path).size == size else size
    for finding in checks.check_folder(host, directory, filling.scratch_folder(host, directory), needed):
        if finding.blocks:
            raise BenchError(finding.text)


def _require_consent(session: Session, host: Host, target: Target) -> None:
    if Consent.WRITES not in session.allowed:
        raise BenchError(f"{host.name}: {target.path} would have to be written to. That needs `--allow writes`.")
