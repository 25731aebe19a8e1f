"""iperf3 as a workload: bench starts a fresh server and client for every trial."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import ClassVar

from bench.hosts import HostLost
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.model.loads import stream_load
from bench.model.records import Measurement
from bench.system.programs import missing_program
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import unusable_cpus
from bench.workloads.iperf3.command import client_commands, client_script, complaint, read_trial, server_commands
from bench.workloads.iperf3.options import DEFAULT_PORT, UDP_BITRATE, Iperf3Options
from bench.workloads.iperf3.path_mtu import check_path
from bench.workloads.iperf3.window import MAX_SECONDS, Window
from bench.workloads.listeners import Listeners, NotListening, serving, traffic_address
from bench.workloads.options import OptionProblem

_CONNECT_SECONDS = 0.05
_RELISTEN_SECONDS = 0.3  # an existing server turns clients away for a moment after each test


class Iperf3(Workload):
    """Network throughput over TCP or UDP.

    Options go under iperf3's long names, in which `_` may stand for `-`.
    """

    name = "iperf3"
    finest_window, runs_whole_seconds = 0.1, True
    example = "client: local, server: guest, client_cpu: 6, server_cpu: 6"
    options_model = Iperf3Options
    host_options = ("client", "server")
    measures = ("throughput", "retransmits", "jitter", "loss")
    cpu_options: ClassVar[Mapping[str, str]] = {"client_cpu": "client", "server_cpu": "server"}

    def __init__(self) -> None:
        self._addresses: dict[tuple[str, str, str], str] = {}

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        yield from Iperf3Options.problems(self.name, job.options)
        if _window(job).seconds > MAX_SECONDS:
            yield OptionProblem("", "An iperf3 test lasts a day at most. Shorten `warmup` or `measure`.")

    def hosts(self, job: Job) -> list[str]:
        return super().hosts(job)[: 1 if "existing_server" in job.options else None]

    def load(self, job: Job) -> str:
        options = Iperf3Options.of(job.options)
        return stream_load("udp" if options.udp else "tcp", options.process_count * options.parallel)

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        all_options = [Iperf3Options.of(job.options) for job in jobs]
        findings = list(_check_hosts(all_options, session))
        findings = findings or list(self._check_servers(jobs, session))
        if any(options.udp and not options.bitrate for options in all_options):
            findings.append(
                Finding(f"UDP without `bitrate` is sent at {UDP_BITRATE}bit/s only. Give the rate to test.")
            )
        return findings

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        said = {name: session.hosts[name].run("iperf3 --version", check=False).stdout for name in self.hosts(job)}
        versions = {name: re.search(r"iperf (\S+)", text) for name, text in said.items()}
        return {name: {"tools": {"iperf3": version[1]}} for name, version in versions.items() if version}

    def prepare(self, job: Job, session: Session) -> None:
        options = Iperf3Options.of(job.options)
        if options.path_mtu:
            check_path(session.hosts[options.client], self._address(options, session), options.path_mtu)
        if options.existing_server:
            time.sleep(_RELISTEN_SECONDS)

    def run(self, job: Job, session: Session) -> Measurement:
        options, window = Iperf3Options.of(job.options), _window(job)
        limit = job.limit + 2  # the windows may have been rounded up

        def measure(ports: range, servers: Sequence[str] = ()) -> Measurement:
            clients = client_commands(options, window, self._address(options, session), ports)
            session.starting(window.warmup - job.warmup + _CONNECT_SECONDS)
            with session.start(options.client, client_script(clients), limit) as process:
                return read_trial(window, [*servers, *clients], len(clients), process.wait())

        if options.existing_server:
            first = options.port or DEFAULT_PORT
            return measure(range(first, first + options.process_count))
        try:
            with self._serving(job, session, limit + 30) as listeners:
                return measure(listeners.ports, listeners.commands)
        except NotListening as error:
            return Measurement(error=str(error))

    def _address(self, options: Iperf3Options, session: Session) -> str:
        key = (options.client, options.server, options.server_address)
        if not options.existing_server and key not in self._addresses:
            client, server = session.hosts[options.client], session.hosts[options.server]
            self._addresses[key] = traffic_address(client, server, options.server_address)
        return options.existing_server or self._addresses[key]

    def _serving(self, job: Job, session: Session, limit: float) -> AbstractContextManager[Listeners]:
        options = Iperf3Options.of(job.options)
        commands = partial(server_commands, options, _window(job), self._address(options, session))
        count, port = options.process_count, options.port
        return serving(session, options.server, commands, count=count, limit=limit, first_port=port, explain=complaint)

    def _check_servers(self, jobs: Sequence[Job], session: Session) -> Iterator[Finding]:
        """Starts each kind of server for a moment, which shows whether the address is the host's own."""
        own = [job for job in jobs if "existing_server" not in job.options]
        kinds = {tuple(map(job.options.get, ("client", "server", "server_address", "port"))): job for job in own}
        for job in kinds.values():
            try:
                address = self._address(Iperf3Options.of(job.options), session)
                with self._serving(job, session, 90):
                    pass
            except HostLost:
                raise
            except NotListening as error:
                advice = f" If {address} is not its own address, give one that is in `server_address`."
                yield Finding(f"{error}.{'' if 'in use' in str(error) else advice}", blocks=True)
            except BenchError as error:
                yield Finding(str(error), blocks=True)


def _window(job: Job) -> Window:
    return Window.fitted(job.warmup, job.measure, job.interval, own_server="existing_server" not in job.options)


def _check_hosts(all_options: Sequence[Iperf3Options], session: Session) -> Iterator[Finding]:
    cpus: dict[str, set[int]] = defaultdict(set)
    for options in all_options:
        cpus[options.client].update(options.client_cpu)
        if not options.existing_server:
            cpus[options.server].update(options.server_cpu)
    for name, pinned in cpus.items():
        host = session.hosts[name]
        found = [missing_program(host, "iperf3"), unusable_cpus(host, pinned)]
        if pinned and host.system == "Linux":
            found.append(missing_program(host, "taskset", "util-linux"))
        if any(options.path_mtu and options.client == name for options in all_options):
            elsewhere = Finding(f"{name}: `path_mtu` needs Linux's ping on the client. Leave it out.", blocks=True)
            found.append(missing_program(host, "ping", "iputils-ping") if host.system == "Linux" else elsewhere)
        yield from filter(None, found)
