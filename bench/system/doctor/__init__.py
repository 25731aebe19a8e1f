"""What will spoil a measurement on a host. It only reads."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, get_args

from bench.hosts.base import Files, Host
from bench.model.cpusets import name_cpus
from bench.model.errors import BenchError
from bench.system.doctor.diagnosis import Diagnosis, HostView, Route, Status
from bench.system.doctor.heat import check_temperatures
from bench.system.doctor.links import check_link_speed, check_mtu, check_pcie
from bench.system.doctor.locality import check_locality
from bench.system.doctor.neighbours import check_daemons, check_load, check_steal
from bench.system.doctor.power import check_governor, check_idle_states
from bench.system.doctor.routes import routes_between, routes_to_peer
from bench.system.nics import physical_ports
from bench.system.ports import read_ports, watched_ports
from bench.system.topology import cpus_in, read_topology

if TYPE_CHECKING:
    from bench.workloads import Job

__all__ = ["Diagnosis", "before_run", "examine", "lines"]

_HOST_CHECKS = (check_temperatures, check_daemons, check_governor, check_idle_states, check_load, check_steal)
_NIC_CHECKS = (check_pcie, check_link_speed, check_mtu)
_SAMPLE_SECONDS = 1.0
_QUICK_SAMPLE_SECONDS = 0.2
# The options that pin a tool, each with the one that names its host.
_PINNING = {"cpus_allowed": "host", "client_cpu": "client", "server_cpu": "server"}


def examine(
    files: Files, interfaces: Sequence[str] = (), cpus: Sequence[int] = (), peer: Host | None = None
) -> list[Diagnosis]:
    """`bench doctor`: problems first. `cpus` are a workload's, and `peer` is the other end of its traffic."""
    host = files if isinstance(files, Host) else None
    if host and host.system != "Linux":
        return [_not_linux(host)]
    samples = _cpu_samples([host], _SAMPLE_SECONDS)[0] if host else ()
    topology = read_topology(files)
    if topology.cpus and (missing := set(cpus).difference(topology.cpus)):
        raise BenchError(f"--cpus names {name_cpus(missing)}. Choose among the host's: {name_cpus(topology.cpus)}.")
    in_use = [port for name in interfaces for port in physical_ports(files, name) or [name]]
    routes = routes_to_peer(host, peer, interfaces) if host and peer else []
    ports = read_ports(files, list(dict.fromkeys(in_use)) or physical_ports(files))
    pinned = {"The workload": cpus} if cpus else {}
    view = HostView(files, topology, ports, frozenset(in_use), pinned, routes, samples, peer.name if peer else None)
    return _worst_first([*_diagnose(view), *check_locality(view)])


def before_run(
    hosts: Mapping[str, Host], jobs: Sequence[Job], interfaces: Mapping[str, Sequence[str]] | None = None
) -> dict[str, list[dict[str, str]]]:
    """By host, the findings as JSON, for the hosts as they are before any step. `interfaces` are by host too."""
    linux = [host for host in hosts.values() if host.system == "Linux"]
    samples = _cpu_samples(linux, _QUICK_SAMPLE_SECONDS)
    routes = _routes(hosts, jobs)
    found = {name: [_not_linux(host)] for name, host in hosts.items()}
    for host, cpu_samples in zip(linux, samples, strict=True):
        named = [*(interfaces or {}).get(host.name, ()), *(route.interface for route in routes[host.name])]
        ports = read_ports(host, watched_ports(host, named))
        in_use = frozenset(port.name for port in ports if named)
        view = HostView(host, read_topology(host), ports, in_use, _pinned(host, jobs), routes[host.name], cpu_samples)
        # A workload that may never touch a NIC is not judged by its distance from one.
        found[host.name] = [*_diagnose(view), *check_locality(view if named else replace(view, ports=()))]
    return {name: list(map(asdict, _worst_first(diagnoses))) for name, diagnoses in found.items()}


def lines(diagnoses: Sequence[Diagnosis]) -> Iterator[str]:
    for diagnosis in diagnoses:
        yield f"{diagnosis.status:<8} {diagnosis.text}"
        if diagnosis.status == "problem":
            yield f"{'':<8}   evidence: {diagnosis.evidence}"
        if diagnosis.remedy:
            yield f"{'':<8}   remedy: {diagnosis.remedy}"
    problems, unknown, fine = (sum(each.status == status for each in diagnoses) for status in get_args(Status))
    yield ""
    yield f"{problems} problem{'s' * (problems != 1)}, {unknown} unknown, {fine} fine"


def _diagnose(view: HostView) -> list[Diagnosis]:
    return [diagnosis for check in (*_NIC_CHECKS, *_HOST_CHECKS) for diagnosis in check(view)]


def _worst_first(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    return sorted(diagnoses, key=lambda diagnosis: get_args(Status).index(diagnosis.status))


def _not_linux(host: Host) -> Diagnosis:
    return Diagnosis("system", "unknown", f"Nothing was checked: the checks are for Linux, and this is {host.system}.")


def _cpu_samples(hosts: Sequence[Host], seconds: float) -> list[list[str]]:
    """On all hosts at once and before the other checks, so that bench's own work is not taken for load."""
    script = f"sleep 0.05; cat /proc/stat; sleep {seconds}; echo @; cat /proc/stat"
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(host.start(script, limit=60)) for host in hosts]
        return [process.wait().stdout.split("@\n") for process in processes]


def _routes(hosts: Mapping[str, Host], jobs: Sequence[Job]) -> dict[str, list[Route]]:
    routes: dict[str, list[Route]] = defaultdict(list)
    paths = (
        (job.options.get("client", "local"), job.options.get("server", "local"), job.options.get("server_address"))
        for job in jobs
    )
    for client, server, address in dict.fromkeys(paths):
        if client != server and {client, server} <= hosts.keys():
            for name, route in routes_between(hosts[client], hosts[server], address).items():
                if route not in routes[name]:
                    routes[name].append(route)
    return routes


def _pinned(host: Host, jobs: Sequence[Job]) -> dict[str, list[int]]:
    """By workload, the CPUs of the first state that pins it."""
    pinned: dict[str, list[int]] = {}
    for job in jobs:
        for option, host_option in _PINNING.items():
            if job.options.get(host_option, "local") == host.name and (cpus := cpus_in(job.options.get(option))):
                end = "" if host_option == "host" else f"'s {host_option}"
                pinned.setdefault(f"Workload {job.workload}{end}", cpus)
    return pinned
