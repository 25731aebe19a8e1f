"""What will spoil a measurement on a host. It only reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from typing import get_args

from bench.hosts import Files, Host
from bench.model.cpusets import name_cpus
from bench.model.errors import BenchError
from bench.system.doctor.diagnosis import Diagnosis, HostView, PeerLink, Status
from bench.system.doctor.heat import check_temperatures
from bench.system.doctor.links import check_link_speed, check_mtu, check_pcie
from bench.system.doctor.locality import check_locality
from bench.system.doctor.neighbours import check_daemons, check_load, check_steal
from bench.system.doctor.power import check_governor, check_idle_states
from bench.system.doctor.routes import routes_between, routes_to_peer
from bench.system.nic_queues import carrying_ports
from bench.system.nics import physical_ports
from bench.system.ports import read_ports, watched_ports
from bench.system.topology import read_topology

_HOST_CHECKS = (check_temperatures, check_daemons, check_governor, check_idle_states, check_load, check_steal)
_NIC_CHECKS = (check_pcie, check_link_speed, check_mtu)
_SAMPLE_SECONDS = 1.0
_QUICK_SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class HostUse:
    """What a run does with one host."""

    interfaces: Sequence[str] = ()  # those that the scenario names
    pinned: Mapping[str, Sequence[int]] = field(default_factory=dict)  # CPUs, by who runs there: `Workload disk`
    servers: Sequence[tuple[str, str | None]] = ()  # the hosts that it sends to, each with its address if one is named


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
    in_use = carrying_ports(files, *interfaces) if interfaces else []
    routes = routes_to_peer(host, peer, interfaces) if host and peer else []
    ports = read_ports(files, in_use or physical_ports(files))
    pinned = {"The workload": cpus} if cpus else {}
    view = HostView(files, topology, ports, frozenset(in_use), pinned, routes, samples, peer.name if peer else None)
    return _worst_first([*_diagnose(view), *check_locality(view)])


def before_run(hosts: Mapping[str, Host], uses: Mapping[str, HostUse]) -> dict[str, list[dict[str, str]]]:
    """By host, the findings as JSON, for the hosts as they are before any step."""
    linux = [host for host in hosts.values() if host.system == "Linux"]
    samples = _cpu_samples(linux, _QUICK_SAMPLE_SECONDS)
    routes = _routes(hosts, uses)
    found = {name: [_not_linux(host)] for name, host in hosts.items()}
    for host, cpu_samples in zip(linux, samples, strict=True):
        use = uses[host.name]
        named = [*use.interfaces, *(route.interface for route in routes[host.name])]
        ports = read_ports(host, watched_ports(host, named))
        in_use = frozenset(port.name for port in ports if named)
        view = HostView(host, read_topology(host), ports, in_use, use.pinned, routes[host.name], cpu_samples)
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
    commands = ["sleep 0.05; cat /proc/stat", f"sleep {seconds}; cat /proc/stat"]
    with ThreadPoolExecutor(len(hosts) or 1) as pool:
        return list(pool.map(lambda host: [done.stdout for done in host.run_many(commands).values()], hosts))


def _routes(hosts: Mapping[str, Host], uses: Mapping[str, HostUse]) -> dict[str, list[PeerLink]]:
    routes: dict[str, list[PeerLink]] = defaultdict(list)
    for client, use in uses.items():
        for server, address in dict.fromkeys(use.servers):
            for name, route in routes_between(hosts[client], hosts[server], address).items():
                if route not in routes[name]:
                    routes[name].append(route)
    return routes
