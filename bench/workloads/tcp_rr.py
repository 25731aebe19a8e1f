"""Request and response over TCP, with fio's network engine at both ends.

A listener serves one connection, on a port of its own. So the warm-up and the window each have a port per socket.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from bench.formats.fio.jobs import WARMUP_JOB, complaints
from bench.formats.fio.options import parse_size
from bench.hosts import HostLost
from bench.model.cpusets import format_cpu_list
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.model.loads import request_response_load
from bench.model.records import Measurement, Metric
from bench.system.programs import missing_program
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import unusable_cpus
from bench.workloads.fio.checks import fio_version
from bench.workloads.fio.command import milliseconds, phases, read_trial, trial_script
from bench.workloads.fio.handover import MOST_JOBS, START_SECONDS, Handover
from bench.workloads.listeners import NetworkOptions, NotListening, serving, traffic_address
from bench.workloads.options import OptionProblem, PinnedCpus, read_by, whole_number

_DEFAULT_SIZE = 64
_SECONDS_A_SOCKET = 0.005  # to make its thread and connect it


def _size(text: str) -> int:
    if not 0 < (size := parse_size(text)) <= 1 << 20:
        raise ValueError(f"'{text}' is not a size from 1 byte to 1M.")
    return size


class TcpRrOptions(NetworkOptions):
    sockets: Annotated[int, read_by(whole_number(1, 1000))] = Field(
        1, description="Up to 1000, with a thread each at both ends. Default: 1."
    )
    size: Annotated[int, read_by(_size)] = Field(
        _DEFAULT_SIZE, description=f"Bytes in a request, and in a response. Default: {_DEFAULT_SIZE}."
    )
    client_cpu: PinnedCpus = Field(
        (), description="A CPU, `auto`, or a set, which the threads take in turn. Linux only. Default: `none`."
    )
    server_cpu: PinnedCpus = Field((), description="As `client_cpu`.")
    port: Annotated[int | None, read_by(whole_number(1, 65535))] = Field(
        None,
        description="The first of two ports per socket: the warm-up has connections of its own. "
        "Default: free ones from 20000 to 32000.",
    )

    def conflicts(self) -> Iterator[OptionProblem]:
        if self.port and self.port + 2 * self.sockets > 65536:
            yield OptionProblem("port", "tcp_rr takes two ports per socket, from `port` up. Give a lower one.")

    def section(self, name: str, address: str, port: int, cpus: Sequence[int]) -> list[str]:
        """What both ends of one phase share. Job N takes the Nth port."""
        protocol = "tcpv6" if ":" in address else "tcp"
        words = [f"--name={name}", "--ioengine=net", f"--protocol={protocol}", f"--port={port}", "--pingpong=1"]
        words += ["--nodelay=1", f"--bs={self.size}", f"--numjobs={self.sockets}", "--thread", "--group_reporting"]
        # The size is one that no trial reaches. fio's map of that many blocks would not fit in memory, so it is off.
        words += ["--size=1P", "--norandommap"]
        return words + ([f"--cpus_allowed={format_cpu_list(cpus)}", "--cpus_allowed_policy=split"] if cpus else [])


class TcpRr(Workload):
    """Requests and responses over TCP, by fio's network engine at both ends."""

    name = "tcp_rr"
    finest_window = 0.01
    example = "client: local, server: guest, sockets: 150"
    options_model = TcpRrOptions
    host_options = ("client", "server")
    measures = ("transactions", "latency_mean", "latency_p50", "latency_p99", "latency_p999")
    cpu_options: ClassVar[Mapping[str, str]] = {"client_cpu": "client", "server_cpu": "server"}
    overhead = 0.8

    def __init__(self) -> None:
        self._addresses: dict[TcpRrOptions, str] = {}

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        return TcpRrOptions.problems(self.name, job.options)

    def load(self, job: Job) -> str:
        options = TcpRrOptions.of(job.options)
        size = "" if options.size == _DEFAULT_SIZE else f" size={options.size}"
        return request_response_load("tcp", options.sockets) + size

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        all_options = dict.fromkeys(TcpRrOptions.of(job.options) for job in jobs)
        return list(dict.fromkeys(finding for options in all_options for finding in self._check(options, session)))

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        return {name: {"tools": {"fio": fio_version(session.hosts[name])}} for name in self.hosts(job)}

    def run(self, job: Job, session: Session) -> Measurement:
        options = TcpRrOptions.of(job.options)
        address, sockets = self._address(options, session), options.sockets
        is_seamless = job.warmup and sockets <= MOST_JOBS and session.hosts[options.client].system == "Linux"
        handover = Handover(sockets if is_seamless else 0)
        lead = START_SECONDS + (handover.seconds if job.warmup else 0) + sockets * _SECONDS_A_SOCKET * len(phases(job))

        def listeners(ports: range) -> list[str]:
            sections = (options.section("listen", address, port, options.server_cpu) for port in ports[::sockets])
            return [shlex.join(["fio", "--minimal", *words, "--listen", "--rw=read"]) for words in sections]

        limit, count, first = job.limit + 10 * lead, sockets * len(phases(job)), options.port
        try:
            with serving(session, options.server, listeners, count=count, limit=limit + 60, first_port=first) as up:
                command = _client_command(job, options, address, up.ports[::sockets], handover)
                session.starting(lead)
                # SIGPIPE from a broken connection would end fio before it says what happened.
                script = trial_script(f"trap '' PIPE; ulimit -n $(ulimit -Hn) 2>/dev/null\n{command}")
                with session.start(options.client, script, limit) as process:
                    done = process.wait()
        except NotListening as error:
            return Measurement(error=str(error))
        measurement = read_trial(job, "\n".join([*up.commands, command]), done)
        if "connect" in complaints(done.stderr + done.stdout):
            advice = f"Check that {options.client} reaches ports {up.ports[0]} to {up.ports[-1]} at {address}"
            return replace(measurement, error=f"{measurement.error.rstrip('.')}. {advice}")
        return _as_transactions(measurement)

    def _address(self, options: TcpRrOptions, session: Session) -> str:
        if options not in self._addresses:
            client, server = session.hosts[options.client], session.hosts[options.server]
            self._addresses[options] = traffic_address(client, server, options.server_address)
        return self._addresses[options]

    def _check(self, options: TcpRrOptions, session: Session) -> Iterator[Finding]:
        for name, cpus in ((options.client, options.client_cpu), (options.server, options.server_cpu)):
            host = session.hosts[name]
            if missing := missing_program(host, "fio") or unusable_cpus(host, cpus):
                yield missing
            elif not host.run("fio --enghelp=net", check=False).ok:
                yield Finding(f"{name}: this fio has no net engine, which tcp_rr needs. Install another.", blocks=True)
        try:
            self._address(options, session)
        except HostLost:
            raise
        except BenchError as error:
            yield Finding(str(error), blocks=True)


def _client_command(job: Job, options: TcpRrOptions, address: str, first_ports: range, handover: Handover) -> str:
    words = ["fio", "--output-format=json", "--eta=never"]
    for (name, seconds), port in zip(phases(job).items(), first_ports, strict=True):
        words += [*options.section(name, address, port, options.client_cpu), f"--hostname={address}"]
        words += handover.arguments(warmup=name == WARMUP_JOB, first=True)
        words += ["--rw=write", "--time_based", f"--runtime={milliseconds(seconds)}ms", "--lat_percentiles=1"]
        words += [f"--log_avg_msec={milliseconds(job.interval)}", f"--write_lat_log={name}", f"--write_iops_log={name}"]
    return handover.around(shlex.join(words))


def _as_transactions(measurement: Measurement) -> Measurement:
    """To fio, a request with its response is one write."""

    def renamed(values: Iterable[tuple[str, float]]) -> dict[str, float]:
        kept = ((name, value) for name, value in values if name == "iops" or name.startswith("latency_"))
        return {"transactions" if name == "iops" else name: value for name, value in kept}

    totals = renamed((metric.name, metric.value) for metric in measurement.metrics)
    samples = [replace(each, values=renamed(each.values.items()), direction="") for each in measurement.samples]
    return replace(measurement, metrics=[Metric(name, value) for name, value in totals.items()], samples=samples)
