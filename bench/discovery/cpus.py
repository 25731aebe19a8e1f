"""Settles CPUs that are left `auto`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self, get_args

from pydantic import Field, model_validator

from bench.discovery import Finder, FoundVars, Hosts, Vars, VarValue
from bench.discovery.placement import Relation, Role, place
from bench.hosts import Files, Host
from bench.model.arguments import Arguments, CpuList, Interfaces
from bench.model.cpusets import MAX_CPUS, format_cpu_list, name_cpus, parse_cpu_list
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.system.nics import physical_ports
from bench.system.ports import read_ports, watched_ports
from bench.system.topology import Topology, read_topology


class CpuRequest(Arguments):
    """What one role wants. `one`, `rest` and a bare number are short forms."""

    count: int = Field(default=1, ge=1, le=MAX_CPUS)
    rest: bool = False
    distinct: bool = False
    as_list: bool = False
    same_core: str | None = None
    same_l3: str | None = None
    other_l3: str | None = None

    @classmethod
    def long_form(cls, given: object) -> object:
        if isinstance(given, Mapping | CpuRequest):
            return given
        word = str(given).strip().lower()
        if word not in ("one", "rest") and not word.isdecimal():
            raise ValueError(f"'{given}' is no wish for CPUs. Write one, rest, a number, or like {{same_l3: ROLE}}.")
        return {"rest": True} if word == "rest" else {"count": 1 if word == "one" else word}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self.relations) + self.rest + (self.count > 1) > 1:
            raise ValueError("Give only one of count, rest, same_core, same_l3 and other_l3.")
        return self

    @property
    def relations(self) -> list[tuple[Relation, str]]:
        return [(kind, getattr(self, kind)) for kind in get_args(Relation) if getattr(self, kind)]

    def role(self, name: str) -> Role:
        relation, anchor = self.relations[0] if self.relations else (None, "")
        return Role(name, None if self.rest else self.count, self.distinct, relation, anchor)


class CpusArguments(Arguments):
    roles: dict[str, CpuRequest] = Field(min_length=1)
    interface: Interfaces | None = None
    avoid: CpuList = ()

    @model_validator(mode="after")
    def _anchors_come_first(self) -> Self:
        names = list(self.roles)
        for index, (name, request) in enumerate(self.roles.items()):
            for _, anchor in request.relations:
                if anchor not in names[:index]:
                    raise ValueError(f"'{anchor}' is no role above {name}. {did_you_mean(anchor, names[:index])}")
        return self


class CpusFinder(Finder[CpusArguments]):
    """Distinct physical cores in one L3 group on the NIC's NUMA node, for vars in order of priority."""

    name = "cpus"
    arguments = CpusArguments

    def find(self, host: Host, arguments: CpusArguments, known: Vars, hosts: Hosts) -> FoundVars:
        return find_cpus(host, host.name, arguments, known)


def choose_cpus(host: Host, roles: Sequence[str], interface: str | None) -> FoundVars:
    """One CPU for each role."""
    if not roles:
        return FoundVars()
    arguments = CpusArguments(roles=dict.fromkeys(roles, CpuRequest()), interface=(interface,) if interface else None)
    return find_cpus(host, host.name, arguments, {})


def find_cpus(files: Files, host: str, arguments: CpusArguments, known: Vars) -> FoundVars:
    topology = read_topology(files)
    given = {name: _given(name, known[name]) for name in arguments.roles if known.get(name, "auto") != "auto"}
    placement = place(
        topology,
        [request.role(name) for name, request in arguments.roles.items()],
        given=given,
        near=_cpus_near(files, topology, arguments.interface),
        avoid=arguments.avoid,
    )
    findings = [Finding(f"{host}: {warning}") for warning in placement.warnings]
    for name, cpus in given.items():
        if topology.cpus and (missing := set(cpus).difference(topology.cpus)):
            text = f"{host}: {name} names {name_cpus(missing)}, and it has only {name_cpus(topology.cpus)} online."
            findings.append(Finding(f"{text} Choose among those, or leave {name} as auto.", blocks=True))
    return FoundVars(
        values={
            name: list(map(str, cpus)) if arguments.roles[name].as_list else _in_order(cpus)
            for name, cpus in placement.cpus.items()
            if name not in given
        },
        why=placement.why,
        unavailable={name: f"on {host}, {reason}" for name, reason in placement.unavailable.items()},
        findings=findings,
    )


def _given(name: str, value: VarValue) -> list[int]:
    try:
        cpus = parse_cpu_list(value if isinstance(value, str) else ",".join(value))
    except ValueError as error:
        raise BenchError(f"{name}: {error}") from None
    if not cpus:
        raise BenchError(f"{name} names no CPU. Write it like 3 or 4-7, or leave it as auto.")
    return cpus


def _cpus_near(files: Files, topology: Topology, interfaces: Sequence[str] | None) -> set[int]:
    """The CPUs on the nodes of the interfaces' ports or, without any, of the fastest ports that are up."""
    names = [port for name in interfaces for port in physical_ports(files, name)] if interfaces else None
    if len(topology.sockets) < 2 and len(topology.nodes) < 2:
        return set()
    ports = read_ports(files, watched_ports(files, ()) if names is None else names)
    if not interfaces:
        ports = [port for port in ports if (port.speed or 0) == max(other.speed or 0 for other in ports)]
    return {
        cpu
        for port in ports
        if port.numa_node is not None
        for cpu in topology.nodes.get(port.numa_node) or port.local_cpus
    }


def _in_order(cpus: Sequence[int]) -> str:
    """A CPU list that keeps the order: `5-7,1`."""
    runs: list[list[int]] = []
    for cpu in cpus:
        if runs and cpu == runs[-1][-1] + 1:
            runs[-1].append(cpu)
        else:
            runs.append([cpu])
    return ",".join(map(format_cpu_list, runs))
