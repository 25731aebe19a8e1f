"""fio as a workload: checks its jobs, gets their target ready and runs a trial."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.metrics import METRICS
from bench.model.records import Measurement
from bench.system.programs import missing_program
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import unusable_cpus
from bench.workloads.fio import checks, filling
from bench.workloads.fio.command import read_trial, trial_command, trial_script
from bench.workloads.fio.options import FioOptions
from bench.workloads.fio.target import Target, describe_disk, empty_share, look_at
from bench.workloads.options import OptionProblem

# fio takes this long to start a job, and as long again between the warm-up and the measuring one.
_START_SECONDS = 0.3
_DEVICE_PATIENCE = 60  # udev makes a by-id name some seconds after a restart


class Fio(Workload):
    """Storage latency, IOPS and bandwidth.

    fio's other options for the pattern, rate, queue, syncing, buffers, priority and engine go under their whole names.
    Those for timing and output, and those that run programs, load code, name other files or change the host, are
    refused with the reason. `4k` and `4KiB` are both 4096 bytes, although fio itself reads `4KiB` as 4000.
    """

    name = "fio"
    example = "size: 1G, rw: randread, bs: [4k, 16k, 64k]"
    options_model = FioOptions
    cpu_options: ClassVar[Mapping[str, str]] = {"cpus_allowed": "host"}
    measures = ("iops", "bandwidth", *(name for name in METRICS if name.startswith(("latency_", "sync_"))))
    overhead = 0.7

    def __init__(self) -> None:
        self._folders: dict[tuple[str, str], filling.Folder | None] = {}
        self._paths: dict[tuple[str, str], str] = {}
        self._scratch_made: set[tuple[str, str]] = set()
        self._sampled: set[tuple[str, str, range]] = set()

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        return FioOptions.problems(self.name, job.options)

    def load(self, job: Job) -> str:
        return FioOptions.of(job.options).load

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        by_host = defaultdict(list)
        for options in (FioOptions.of(job.options) for job in jobs):
            by_host[options.host].append(options)
        findings = (each for name, all_options in by_host.items() for each in self._check(session, name, all_options))
        return list(dict.fromkeys(findings))

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        options = FioOptions.of(job.options)
        host = session.hosts[options.host]
        if options.filename:
            target = look_at(host, options.filename)
            disk = ("a file on " if target.kind == "file" else "") + describe_disk(host, target.path)
            disk = disk or options.filename
        else:
            folder = self._folder(host, options.directory)
            disk = f"a scratch file on {describe_disk(host, folder.path)}" if folder else ""
        version = host.run("fio --version", check=False).stdout.strip().removeprefix("fio-")
        return {host.name: {"tools": {"fio": version}, "facts": {"disk under test": disk}}}

    def prepare(self, job: Job, session: Session) -> None:
        options = FioOptions.of(job.options)
        host = session.hosts[options.host]
        if options.filename:
            self._prepare_target(session, host, options)
        elif options.ioengine != "null" and (host.name, path := self._path(session, options)) not in self._scratch_made:
            filling.make_scratch(session, host, path, filling.scratch_bytes(options.span(0)))
            self._scratch_made.add((host.name, path))

    def run(self, job: Job, session: Session) -> Measurement:
        options = FioOptions.of(job.options)
        path = self._path(session, options)
        command = trial_command(job, options, path)
        session.starting(_START_SECONDS * (2 if job.warmup else 1))
        with session.start(options.host, trial_script(command), job.limit) as process:
            measurement = read_trial(job, command, process.wait())
        if measurement.error:  # a reboot may have taken the scratch file
            self._scratch_made.discard((options.host, path))
        return measurement

    def _check(self, session: Session, name: str, all_options: Sequence[FioOptions]) -> Iterator[Finding]:
        host = session.hosts[name]
        if host.system != "Linux":
            yield Finding(f"{name}: bench runs fio on Linux only, and this host runs {host.system}.", blocks=True)
            return
        cpus = {cpu for options in all_options for cpu in options.cpus_allowed}
        missing = list(filter(None, (missing_program(host, "fio"), unusable_cpus(host, cpus))))
        yield from missing or checks.check_build(host, all_options)
        targets: dict[str, Target] = {}
        ranges: dict[tuple[Target, range], list[FioOptions]] = defaultdict(list)
        scratch_sizes: dict[str, set[int]] = defaultdict(set)
        for options in all_options:
            yield from checks.check_options(options)
            if options.filename:
                target = targets.get(options.filename) or look_at(host, options.filename)
                targets[options.filename] = target
                ranges[target, options.span(target.size)].append(options)
            elif options.ioengine != "null":
                scratch_sizes[options.directory].add(filling.scratch_bytes(options.span(0)))
        for (target, span), sharing in ranges.items():
            yield from checks.check_target(host, target, span, sharing)
        for directory, sizes in scratch_sizes.items():
            folder = self._folder(host, directory)
            # A resumed run may have its files already.
            absent = [n for n in sizes if folder and not look_at(host, filling.scratch_path(session, folder, n)).size]
            yield from checks.check_folder(host, directory, folder, sum(absent))

    def _prepare_target(self, session: Session, host: Host, options: FioOptions) -> None:
        """Looks again before every trial: a device may have been mounted, renamed or replaced since the last."""
        patience = _DEVICE_PATIENCE if options.filename.startswith("/dev/") else 0
        target = look_at(host, options.filename, patience=patience)
        span = options.span(target.size)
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
        self._paths[host.name, options.filename] = target.path

    def _folder(self, host: Host, directory: str) -> filling.Folder | None:
        if (host.name, directory) not in self._folders:
            self._folders[host.name, directory] = filling.scratch_folder(host, directory)
        return self._folders[host.name, directory]

    def _path(self, session: Session, options: FioOptions) -> str:
        if options.filename:
            return self._paths[options.host, options.filename]
        if options.ioengine == "null":
            return "none"
        folder = self._folder(session.hosts[options.host], options.directory)
        if folder is None:
            raise BenchError(f"{options.host}: no folder for the scratch file can be written to. Set `directory`.")
        return filling.scratch_path(session, folder, filling.scratch_bytes(options.span(0)))


def _require_consent(session: Session, host: Host, target: Target) -> None:
    if Consent.WRITES not in session.allowed:
        raise BenchError(f"{host.name}: {target.path} would have to be written to. That needs `--allow writes`.")
