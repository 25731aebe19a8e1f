"""Gives CPUs to roles: a physical core each, of the fastest kind, in one L3 group, near the NIC. It sees no host."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bench.model.cpusets import format_cpu_list, name_cpus
from bench.system.topology import Group, Topology

Relation = Literal["same_core", "same_l3", "other_l3"]


@dataclass(frozen=True)
class Role:
    name: str
    count: int | None = 1  # None: the rest of the L3 group
    distinct: bool = False  # it gets no CPUs at all if it would have to share a core
    relation: Relation | None = None
    anchor: str = ""  # the earlier role that the relation is to


@dataclass
class Placement:
    cpus: dict[str, list[int]] = field(default_factory=dict)  # by role, the nearest first
    why: dict[str, str] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def place(
    topology: Topology,
    roles: Sequence[Role],
    *,
    given: Mapping[str, Sequence[int]] | None = None,
    near: Collection[int] = (),
    avoid: Collection[int] = (),
) -> Placement:
    """Roles come in order of priority. Those in `given` keep their CPUs; `near` are the CPUs of the NIC's node."""
    placer = _Placer(topology, roles, given or {}, set(near), set(avoid))
    for role in roles:
        if role.name not in placer.result.cpus:
            placer.settle(role)
    return placer.result


class _Impossible(Exception):
    """The machine has no such CPU; the text says why."""


class _Placer:
    def __init__(
        self,
        topology: Topology,
        roles: Sequence[Role],
        given: Mapping[str, Sequence[int]],
        near: set[int],
        avoid: set[int],
    ) -> None:
        self.topology = topology
        self.result = Placement(cpus={role.name: list(given[role.name]) for role in roles if role.name in given})
        self.usable = [cpu for cpu in topology.allowed if cpu not in avoid]
        self.near = near.intersection(self.usable)
        self.core = {cpu: topology.core_of(cpu) for cpu in topology.cpus}
        # Where the host shows no L3 cache, a socket is the best guess at one.
        self.group = {cpu: topology.l3_group_of(cpu) or topology.socket_of(cpu) or topology.cpus for cpu in self.core}
        self.home = self._home(roles)

    def settle(self, role: Role) -> None:
        try:
            if not self.usable:
                raise _Impossible("no CPU is left to choose from" if self.core else "the host does not show its CPUs")
            if role.relation:
                cpus, why = self._related(role)
            else:
                cpus, why = self._rest(role) if role.count is None else self._counted(role, role.count)
        except _Impossible as reason:
            self.result.unavailable[role.name] = str(reason)
        else:
            self.result.cpus[role.name], self.result.why[role.name] = cpus, why
            self._mention_core_kind(role, cpus)

    def _mention_core_kind(self, role: Role, cpus: Sequence[int]) -> None:
        if slow := [cpu for cpu in cpus if self.topology.speed_rank(cpu)]:
            self.result.warnings.append(
                f"{role.name} is on a slower kind of core ({name_cpus(slow)}), since no free one of the fastest "
                f"({name_cpus(self.topology.core_kinds[0])}) fits. That may lower its figures."
            )
        elif self.topology.core_kinds:
            self.result.why[role.name] += ", of the fastest kind"

    def _home(self, roles: Sequence[Role]) -> Group:
        """The L3 group for the roles: that of the first CPU given, else the one near the NIC with most fast cores.

        Among equals, it avoids the group of CPU 0, where the kernel does its housekeeping.
        """
        together = [role for role in roles if role.relation != "other_l3"]
        for role in together:
            for cpu in self.result.cpus.get(role.name, ()):
                if cpu in self.group:
                    return self.group[cpu]
        wanted = sum(role.count or len(self.core) for role in together if role.relation != "same_core")
        free = [cpu for cpu in self._free_cores(self.usable) if not self.near or cpu in self.near]

        def merit(group: Group) -> tuple[int, int, bool, int]:
            own = set(free).intersection(group)
            fastest = min(map(self.topology.speed_rank, own), default=len(self.core))
            return -fastest, min(len(own), wanted), 0 not in group, -group[0]

        return max({self.group[cpu] for cpu in self.usable}, key=merit, default=())

    def _nearest(self, group: Group) -> list[int]:
        """The usable CPUs, by their distance from a group."""
        first = next((cpu for cpu in group if cpu in self.near), group[0])
        node, socket = self.topology.node_of(first), set(self.topology.socket_of(first))
        on_node = set(self.topology.nodes[node]) if node is not None else set()

        def distance(cpu: int) -> tuple[object, ...]:
            ranks = (self.group[cpu] != group, cpu not in on_node, cpu not in socket, cpu not in self.near)
            return *ranks, self.topology.speed_rank(cpu), self.group[cpu][0], 0 in self.core[cpu], cpu

        return sorted(self.usable, key=distance)

    def _holders(self, cpus: Collection[int]) -> list[str]:
        return [name for name, held in self.result.cpus.items() if set(held).intersection(cpus)]

    def _free_cores(self, cpus: Sequence[int]) -> list[int]:
        """One CPU of each core that no role has."""
        taken = {self.core.get(cpu) for held in self.result.cpus.values() for cpu in held}
        firsts: dict[Group, int] = {}
        for cpu in cpus:
            if self.core[cpu] not in taken:
                firsts.setdefault(self.core[cpu], cpu)
        return list(firsts.values())

    def _counted(self, role: Role, count: int) -> tuple[list[int], str]:
        nearest = self._nearest(self.home)
        cpus = self._free_cores(nearest)[:count]
        if len(cpus) == count:
            return cpus, self._describe(cpus)
        shortage = f"the host has only {self._size()}"
        if role.distinct:
            raise _Impossible(f"{count} free physical core{'s are' if count > 1 else ' is'} needed, and {shortage}")
        rank = {name: -index for index, name in enumerate(self.result.cpus)}

        def harm(cpu: int) -> tuple[int, list[int]]:
            """Idle SMT siblings go first, then the CPUs of the roles that matter least."""
            return len(self._holders([cpu])), [rank[name] for name in self._holders(self.core[cpu])]

        cpus += sorted((cpu for cpu in nearest if cpu not in cpus), key=harm)[: count - len(cpus)]
        return cpus, self._shared(role, cpus, shortage)

    def _rest(self, role: Role) -> tuple[list[int], str]:
        nearest = self._nearest(self.home)
        if free := self._free_cores(nearest):
            rank = self.topology.speed_rank
            cpus = [cpu for cpu in free if (self.group[cpu], rank(cpu)) == (self.group[free[0]], rank(free[0]))]
            cpus = sorted(self.near.intersection(cpus) or cpus)
            if cpus[0] not in self.home:
                self.result.warnings.append(f"{role.name} is {name_cpus(cpus)}: {self._describe(cpus)}.")
                return cpus, self._describe(cpus)
            return cpus, f"the other core{'s' * (len(cpus) > 1)} of {self._label(self.home)}{self._locality(cpus)}"
        siblings = [cpu for cpu in nearest if not self._holders([cpu])]
        if role.distinct or not siblings:
            raise _Impossible(f"no other core is left: the host has only {self._size()}")
        return siblings, self._shared(role, siblings, f"the host has only {self._size()}")

    def _related(self, role: Role) -> tuple[list[int], str]:
        if role.anchor in self.result.unavailable:
            raise _Impossible(self.result.unavailable[role.anchor])
        anchor = self.result.cpus[role.anchor][0]
        if role.relation == "same_core":
            return [anchor], f"the CPU of {role.anchor}"
        group = self.topology.l3_group_of(anchor)
        if not group:
            raise _Impossible(f"the host does not show which CPUs share an L3 cache with CPU {anchor}")
        same = role.relation == "same_l3"
        free = [cpu for cpu in self._free_cores(self._nearest(group)) if (cpu in group) == same]
        if free:
            place = "another core in the L3 group of" if same else f"in {self._label(self.group[free[0]])}, away from"
            return free[:1], f"{place} {role.anchor}"
        if same:
            raise _Impossible(f"{self._label(group)} has no free core beside that of {role.anchor}")
        if len(self.topology.l3_groups) == 1:
            raise _Impossible(f"the host has only one L3 group ({name_cpus(group)})")
        raise _Impossible(f"no core outside {self._label(group)} is free and allowed")

    def _shared(self, role: Role, cpus: Sequence[int], shortage: str) -> str:
        others = self._holders({sibling for cpu in cpus for sibling in self.core[cpu]})
        what = "a CPU" if self._holders(cpus) else "a physical core"
        why = f"{f'shares {what} with ' + ', '.join(others) if others else 'has fewer cores than it asks'}: {shortage}"
        self.result.warnings.append(
            f"{role.name} ({name_cpus(cpus)}) {why}. The result will not show what cores of their own would give."
        )
        return why

    def _describe(self, cpus: Sequence[int]) -> str:
        inside = [cpu for cpu in cpus if cpu in self.home]
        outside = [cpu for cpu in cpus if cpu not in self.home]
        if not outside:
            own = "a core of its own" if len(cpus) == 1 else "cores of their own"
            return f"{own} in {self._label(self.home)}{self._locality(cpus)}"
        full = f"{self._label(self.home)} is full"
        if inside:
            return f"{format_cpu_list(inside)} with the others; {format_cpu_list(outside)} nearby, since {full}"
        return f"nearby, since {full}"

    def _label(self, group: Group) -> str:
        if group in self.topology.l3_groups:
            return f"L3 group {format_cpu_list(group)}"
        return f"{name_cpus(group)} (the host shows no L3 cache)"

    def _locality(self, cpus: Sequence[int]) -> str:
        if not self.near:
            return ""
        return ", on the NIC's NUMA node" if self.near.issuperset(cpus) else ", not on the NIC's NUMA node"

    def _size(self) -> str:
        cores = len({self.core[cpu] for cpu in self.usable})
        return f"{cores} {'usable ' * (len(self.usable) < len(self.core))}core{'s' * (cores > 1)}"
