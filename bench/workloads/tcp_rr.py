"""Request and response over TCP, with fio's network engine at both ends.

A listener serves one connection, on a port of its own. So the warm-up and the window each have a port per socket.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from bench.formats.fio.jobs import complaints
from bench.formats.fio.options import parse_size
from bench.hosts import HostLost
from bench.model.cpusets import format_cpu_list
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.model.loads import request_response_load
from bench.model.records import Measurement, Metric
from bench.system.programs import missing_program
from bench.workloads.base import Job, OptionProblem, Session, Workload
from bench.workloads.common import pinned_cpus, unusable_cpus, whole_number
from bench.workloads.fio.command import milliseconds, phases, read_trial, trial_script
from bench.workloads.listeners import NotListening, is_address, serving, traffic_address

_MOST_SOCKETS = 1000
_DEFAULT_SIZE = 64
_START_SECONDS = 0.3  # of each phase, as for fio
_SECONDS_A_SOCKET = 0.005  # to make its thread and connect it


def _size(text: str) -> str:
    if not 0 < (size := parse_size(text)) <= 1 << 20:
        raise ValueError(f"'{text}' is not a size from 1 byte to 1M.")
    return str(size)


def _address(text: str) -> str:
    if not is_address(text):
        raise ValueError(f"{text[:60]!r} is not a host name or an IP address.")
    return "" if text == "auto" else text


_READERS: dict[str, Callable[[str], str]] = {
    "client": str,
    "server": str,
    "server_address": _address,
    "sockets": whole_number(1, _MOST_SOCKETS),
    "size": _size,
    "port": whole_number(1, 65535),
    **dict.fromkeys(("client_cpu", "server_cpu"), lambda text: format_cpu_list(pinned_cpus(text))),
}


@dataclass(frozen=True)
class Request:
    """Valid options, read."""

    client: str = "local"
    server: str = "local"
    server_address: str = ""
    sockets: str = "1"
    size: str = str(_DEFAULT_SIZE)
    port: str = ""
    client_cpu: str = ""
    server_cpu: str = ""

    @staticmethod
    def of(job: Job) -> Request:
        return Request(**{name: _READERS[name](text.strip()) for name, text in job.options.items()})

    def section(self, name: str, address: str, port: int, cpus: str) -> list[str]:
        """What both ends of one phase share. Job N takes the Nth port."""
        protocol = "tcpv6" if ":" in address else "tcp"
        words = [f"--name={name}", "--ioengine=net", f"--protocol={protocol}", f"--port={port}", "--pingpong=1"]
        words += ["--nodelay=1", f"--bs={self.size}", f"--numjobs={self.sockets}", "--thread", "--group_reporting"]
        # No trial gets to the end of that size. A map of its blocks would not fit in memory.
        words += ["--size=1P", "--norandommap"]
        return words + ([f"--cpus_allowed={cpus}", "--cpus_allowed_policy=split"] if cpus else [])


class TcpRr(Workload):
    name = "tcp_rr"
    host_options = ("client", "server")
    cpu_options: ClassVar[Mapping[str, str]] = {"client_cpu": "client", "server_cpu": "server"}
    overhead = 1.5

    def __init__(self) -> None:
        self._addresses: dict[Request, str] = {}

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        found = []
        for name, text in job.options.items():
            try:
                _READERS[name](text.strip())
            except KeyError:
                found.append(OptionProblem(name, f"tcp_rr has no option {name[:60]!r}. {did_you_mean(name, _READERS)}"))
            except ValueError as error:
                found.append(OptionProblem(name, f"{name}: {error}"))
        if not found and int((request := Request.of(job)).port or 0) + 2 * int(request.sockets) > 65536:
            found.append(OptionProblem("port", "tcp_rr takes two ports per socket, from `port` up. Give a lower one."))
        return found

    def load(self, job: Job) -> str:
        request = Request.of(job)
        size = "" if request.size == str(_DEFAULT_SIZE) else f" size={request.size}"
        return request_response_load("tcp", int(request.sockets)) + size

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        requests = dict.fromkeys(map(Request.of, jobs))
        return list(dict.fromkeys(finding for request in requests for finding in self._check(request, session)))

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        said = {name: session.hosts[name].run("fio --version", check=False).stdout for name in self.hosts(job)}
        return {name: {"tools": {"fio": text.strip().removeprefix("fio-")}} for name, text in said.items()}

    def run(self, job: Job, session: Session) -> Measurement:
        request = Request.of(job)
        address, sockets = self._address(request, session), int(request.sockets)
        lead = (_START_SECONDS + sockets * _SECONDS_A_SOCKET) * len(phases(job))

        def listeners(ports: range) -> list[str]:
            sections = (request.section("listen", address, port, request.server_cpu) for port in ports[::sockets])
            return [shlex.join(["fio", "--minimal", *words, "--listen", "--rw=read"]) for words in sections]

        limit, count, first = job.limit + 10 * lead, sockets * len(phases(job)), int(request.port or 0)
        try:
            with serving(session, request.server, listeners, count=count, limit=limit + 60, first_port=first) as up:
                command = _client_command(job, request, address, up.ports[::sockets])
                session.starting(lead)
                script = f"ulimit -n $(ulimit -Hn) 2>/dev/null\n{trial_script(command)}"
                with session.start(request.client, script, limit) as process:
                    done = process.wait()
        except NotListening as error:
            return Measurement(error=str(error))
        measurement = read_trial(job, "\n".join([*up.commands, command]), done)
        if "connect" in complaints(done.stderr + done.stdout):
            advice = f"Check that {request.client} reaches ports {up.ports[0]} to {up.ports[-1]} at {address}"
            return replace(measurement, error=f"{measurement.error.rstrip('.')}. {advice}")
        return _as_transactions(measurement)

    def _address(self, request: Request, session: Session) -> str:
        if request not in self._addresses:
            client, server = session.hosts[request.client], session.hosts[request.server]
            self._addresses[request] = traffic_address(client, server, request.server_address)
        return self._addresses[request]

    def _check(self, request: Request, session: Session) -> Iterator[Finding]:
        for name, cpus in ((request.client, request.client_cpu), (request.server, request.server_cpu)):
            host = session.hosts[name]
            if missing := missing_program(host, "fio") or unusable_cpus(host, pinned_cpus(cpus or None)):
                yield missing
            elif not host.run("fio --enghelp=net", check=False).ok:
                yield Finding(f"{name}: this fio has no net engine, which tcp_rr needs. Install another.", blocks=True)
        try:
            self._address(request, session)
        except HostLost:
            raise
        except BenchError as error:
            yield Finding(str(error), blocks=True)


def _client_command(job: Job, request: Request, address: str, first_ports: range) -> str:
    words = ["fio", "--output-format=json", "--eta=never"]
    for (name, seconds), port in zip(phases(job).items(), first_ports, strict=True):
        words += [*request.section(name, address, port, request.client_cpu), "--stonewall", f"--hostname={address}"]
        words += ["--rw=write", "--time_based", f"--runtime={milliseconds(seconds)}ms", "--lat_percentiles=1"]
        words += [f"--log_avg_msec={milliseconds(job.interval)}", f"--write_lat_log={name}", f"--write_iops_log={name}"]
    return shlex.join(words)


def _as_transactions(measurement: Measurement) -> Measurement:
    """To fio, a request with its response is one write."""

    def renamed(values: Iterable[tuple[str, float]]) -> dict[str, float]:
        kept = ((name, value) for name, value in values if name == "iops" or name.startswith("latency_"))
        return {"transactions" if name == "iops" else name: value for name, value in kept}

    totals = renamed((metric.name, metric.value) for metric in measurement.metrics)
    samples = [replace(each, values=renamed(each.values.items()), direction="") for each in measurement.samples]
    return replace(measurement, metrics=[Metric(name, value) for name, value in totals.items()], samples=samples)
