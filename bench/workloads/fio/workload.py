"""fio as a workload: checks its jobs, gets their target ready and runs a trial."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.records import Measurement
from bench.system.programs import missing_program
from bench.workloads.base import Job, OptionProblem, Session, Workload
from bench.workloads.common import pinned_cpus, unusable_cpus
from bench.workloads.fio import checks, filling
from bench.workloads.fio.command import read_trial, trial_command, trial_script
from bench.workloads.fio.options import Request, problems
from bench.workloads.fio.target import Target, describe_disk, empty_share, look_at

# fio takes this long to start a job, and as long again between the warm-up and the measuring one.
_START_SECONDS = 0.3
_DEVICE_PATIENCE = 60  # udev makes a by-id name some seconds after a restart


class Fio(Workload):
    name = "fio"
    cpu_options: ClassVar[Mapping[str, str]] = {"cpus_allowed": "host"}
    overhead = 0.7

    def __init__(self) -> None:
        self._folders: dict[tuple[str, str], filling.Folder | None] = {}
        self._paths: dict[tuple[str, str], str] = {}
        self._scratch_made: set[tuple[str, str]] = set()
        self._sampled: set[tuple[str, str, range]] = set()

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        return problems(job.options)

    def load(self, job: Job) -> str:
        return Request.of(job.options).load

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        by_host = defaultdict(list)
        for request in (Request.of(job.options) for job in jobs):
            by_host[request.host].append(request)
        findings = (each for name, requests in by_host.items() for each in self._check(session, name, requests))
        return list(dict.fromkeys(findings))

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        request = Request.of(job.options)
        host = session.hosts[request.host]
        if request.filename:
            target = look_at(host, request.filename)
            disk = ("a file on " if target.kind == "file" else "") + describe_disk(host, target.path)
            disk = disk or request.filename
        else:
            folder = self._folder(host, request.directory)
            disk = f"a scratch file on {describe_disk(host, folder.path)}" if folder else ""
        version = host.run("fio --version", check=False).stdout.strip().removeprefix("fio-")
        return {host.name: {"tools": {"fio": version}, "facts": {"disk under test": disk}}}

    def prepare(self, job: Job, session: Session) -> None:
        request = Request.of(job.options)
        host = session.hosts[request.host]
        if request.filename:
            self._prepare_target(session, host, request)
        elif request.engine != "null" and (host.name, path := self._path(session, request)) not in self._scratch_made:
            filling.make_scratch(session, host, path, filling.scratch_bytes(request.span(0)))
            self._scratch_made.add((host.name, path))

    def run(self, job: Job, session: Session) -> Measurement:
        request = Request.of(job.options)
        path = self._path(session, request)
        command = trial_command(job, request, path)
        session.starting(_START_SECONDS * (2 if job.warmup else 1))
        with session.start(request.host, trial_script(command), job.limit) as process:
            measurement = read_trial(job, command, process.wait())
        if measurement.error:  # a reboot may have taken the scratch file
            self._scratch_made.discard((request.host, path))
        return measurement

    def _check(self, session: Session, name: str, requests: Sequence[Request]) -> Iterator[Finding]:
        host = session.hosts[name]
        if host.system != "Linux":
            yield Finding(f"{name}: bench runs fio on Linux only, and this host runs {host.system}.", blocks=True)
            return
        cpus = {cpu for request in requests for cpu in pinned_cpus(request.passed.get("cpus_allowed"))}
        missing = list(filter(None, (missing_program(host, "fio"), unusable_cpus(host, cpus))))
        yield from missing or checks.check_build(host, requests)
        targets: dict[str, Target] = {}
        ranges: dict[tuple[Target, range], list[Request]] = defaultdict(list)
        scratch_sizes: dict[str, set[int]] = defaultdict(set)
        for request in requests:
            yield from checks.check_options(request)
            if request.filename:
                target = targets.get(request.filename) or look_at(host, request.filename)
                targets[request.filename] = target
                ranges[target, request.span(target.size)].append(request)
            elif request.engine != "null":
                scratch_sizes[request.directory].add(filling.scratch_bytes(request.span(0)))
        for (target, span), sharing in ranges.items():
            yield from checks.check_target(host, target, span, sharing)
        for directory, sizes in scratch_sizes.items():
            folder = self._folder(host, directory)
            # A resumed run may have its files already.
            absent = [n for n in sizes if folder and not look_at(host, filling.scratch_path(session, folder, n)).size]
            yield from checks.check_folder(host, directory, folder, sum(absent))

    def _prepare_target(self, session: Session, host: Host, request: Request) -> None:
        """Looks again before every trial: a device may have been mounted, renamed or replaced since the last."""
        patience = _DEVICE_PATIENCE if request.filename.startswith("/dev/") else 0
        target = look_at(host, request.filename, patience=patience)
        span = request.span(target.size)
        if reason := checks.unfit(host, target, span, writes=request.writes):
            raise BenchError(reason)
        if request.writes:
            _require_consent(session, host, target)
        if request.fills and (host.name, target.path, span) not in self._sampled:
            if (share := empty_share(host, target, span)) >= 0.5:
                _require_consent(session, host, target)
                if reason := checks.unfillable(host, target, span, share, thorough=True):
                    raise BenchError(reason)
                filling.fill(session, host, target.path, span)
            self._sampled.add((host.name, target.path, span))
        self._paths[host.name, request.filename] = target.path

    def _folder(self, host: Host, directory: str) -> filling.Folder | None:
        if (host.name, directory) not in self._folders:
            self._folders[host.name, directory] = filling.scratch_folder(host, directory)
        return self._folders[host.name, directory]

    def _path(self, session: Session, request: Request) -> str:
        if request.filename:
            return self._paths[request.host, request.filename]
        if request.engine == "null":
            return "none"
        folder = self._folder(session.hosts[request.host], request.directory)
        if folder is None:
            raise BenchError(f"{request.host}: no folder for the scratch file can be written to. Set `directory`.")
        return filling.scratch_path(session, folder, filling.scratch_bytes(request.span(0)))


def _require_consent(session: Session, host: Host, target: Target) -> None:
    if Consent.WRITES not in session.allowed:
        raise BenchError(f"{host.name}: {target.path} would have to be written to. That needs `--allow writes`.")
