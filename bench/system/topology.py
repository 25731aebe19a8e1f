"""Which CPUs share a core, an L3 cache, a NUMA node and a socket."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.hosts import Files
from bench.model.cpusets import parse_cpu_list, parse_cpu_mask

CPU = "/sys/devices/system/cpu"
NODE = "/sys/devices/system/node"

_INTEL_KINDS = ("/sys/devices/cpu_core/cpus", "/sys/devices/cpu_atom/cpus")
# Cores of one kind differ by a few percent, where the firmware favours some of them.
_SLOWER_KIND = 0.85

Group = tuple[int, ...]


@dataclass(frozen=True)
class Topology:
    """Online CPUs only. Groups are in the order of their first CPU; a kind that the host does not show has none."""

    cpus: Group = ()
    cores: tuple[Group, ...] = ()
    l3_groups: tuple[Group, ...] = ()
    sockets: tuple[Group, ...] = ()
    nodes: Mapping[int, Group] = field(default_factory=dict)  # by the kernel's number; none is without CPUs
    forbidden: frozenset[int] = frozenset()  # outside the login's cpuset or affinity mask
    model: str = ""
    core_kinds: tuple[Group, ...] = ()  # the CPUs of each kind of core, the fastest first; none if all are alike

    @property
    def numa_nodes(self) -> tuple[Group, ...]:
        return tuple(self.nodes.values())

    @property
    def allowed(self) -> Group:
        return tuple(cpu for cpu in self.cpus if cpu not in self.forbidden)

    @property
    def size(self) -> str:
        counts = {"CPU": self.cpus, "core": self.cores, "L3 group": self.l3_groups, "NUMA node": self.nodes}
        sizes = {kind: len(members) for kind, members in {**counts, "socket": self.sockets}.items()}
        return ", ".join(f"{size} {kind}{'s' * (size > 1)}" for kind, size in sizes.items() if size)

    def core_of(self, cpu: int) -> Group:
        return _holding(self.cores, cpu) or (cpu,)

    def l3_group_of(self, cpu: int) -> Group:
        return _holding(self.l3_groups, cpu)

    def socket_of(self, cpu: int) -> Group:
        return _holding(self.sockets, cpu)

    def speed_rank(self, cpu: int) -> int:
        """0 for the fastest kind of core."""
        return next((rank for rank, cpus in enumerate(self.core_kinds) if cpu in cpus), 0)

    def node_of(self, cpu: int) -> int | None:
        return next((node for node, cpus in self.nodes.items() if cpu in cpus), None)

    def as_json(self) -> dict[str, object]:
        kinds = {"cores": self.cores, "sockets": self.sockets, "numa_nodes": self.numa_nodes}
        return {
            "model": self.model,
            "cpus": list(self.cpus),
            "allowed_cpus": list(self.allowed),
            **{kind: list(map(list, groups)) for kind, groups in {**kinds, "l3_groups": self.l3_groups}.items()},
            "numa_node_numbers": list(self.nodes),
            "core_kinds": list(map(list, self.core_kinds)),
        }


def _holding(groups: Iterable[Group], cpu: int) -> Group:
    return next((group for group in groups if cpu in group), ())


def read_topology(files: Files) -> Topology:
    """In one round trip. A host without sysfs gives a topology without CPUs."""
    each = f"{CPU}/cpu[0-9]*"
    texts = files.read_all(
        f"{CPU}/online",
        f"{each}/online",
        f"{each}/topology/physical_package_id",
        f"{each}/topology/core_siblings_list",
        f"{each}/topology/thread_siblings*",
        f"{each}/cache/index*/level",
        f"{each}/cache/index*/shared_cpu_*",
        f"{NODE}/node[0-9]*/cpulist",
        f"{NODE}/node[0-9]*/cpumap",
        f"{each}/cpu_capacity",
        f"{each}/cpufreq/cpuinfo_max_freq",
        *_INTEL_KINDS,
        "/proc/self/status",
        "/proc/cpuinfo",
    )
    online = _online_cpus(texts)

    def members(list_path: str, mask_path: str = "") -> Group:
        found = cpus_in(texts.get(list_path)) or _cpus_in_mask(texts.get(mask_path))
        return tuple(sorted(online.intersection(found)))

    cores = []
    packages: dict[object, list[int]] = defaultdict(list)
    for cpu in sorted(online):
        folder = f"{CPU}/cpu{cpu}/topology"
        cores.append(members(f"{folder}/thread_siblings_list", f"{folder}/thread_siblings"))
        number = texts.get(f"{folder}/physical_package_id", "").strip()
        if package := number if number.isdecimal() else members(f"{folder}/core_siblings_list") or number:
            packages[package].append(cpu)
    if paired := set().union(*cores):
        cores += [(cpu,) for cpu in online - paired]
    caches = [path.removesuffix("/level") for path in texts if path.endswith("/level") and texts[path].strip() == "3"]
    nodes = {
        node: members(f"{NODE}/node{node}/cpulist", f"{NODE}/node{node}/cpumap")
        for node in sorted(_numbers_in(texts, rf"{NODE}/node([0-9]+)/"))
    }
    mask = re.search(r"^Cpus_allowed_list:(.*)", texts.get("/proc/self/status", ""), re.MULTILINE)
    allowed = online.intersection(cpus_in(mask and mask[1])) or online
    model = re.search(r"^(?:model name|cpu|Processor)\s*: (.*)", texts.get("/proc/cpuinfo", ""), re.MULTILINE)
    return Topology(
        cpus=tuple(sorted(online)),
        cores=_distinct(cores),
        l3_groups=_distinct(members(f"{cache}/shared_cpu_list", f"{cache}/shared_cpu_map") for cache in caches),
        sockets=_distinct(map(tuple, packages.values())),
        nodes={node: cpus for node, cpus in nodes.items() if cpus},
        forbidden=frozenset(online - allowed),
        model=" ".join(model[1].split()) if model else "",
        core_kinds=_core_kinds(texts, sorted(online)),
    )


def _core_kinds(texts: Mapping[str, str], cpus: Sequence[int]) -> tuple[Group, ...]:
    """By Intel's own lists, else by the scheduler's capacities (Arm), else by top frequencies (AMD's compact cores)."""
    listed = tuple(tuple(sorted(set(cpus).intersection(cpus_in(texts.get(path))))) for path in _INTEL_KINDS)
    if all(listed):
        return listed
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        found = {cpu: texts.get(f"{CPU}/cpu{cpu}/{name}", "").strip() for cpu in cpus}
        speeds = {cpu: int(text) for cpu, text in found.items() if re.fullmatch("[1-9][0-9]{0,11}", text)}
        kinds: list[list[int]] = []
        for cpu in sorted(speeds, key=lambda cpu: -speeds[cpu]):
            if not kinds or speeds[cpu] < _SLOWER_KIND * speeds[kinds[-1][0]]:
                kinds.append([])
            kinds[-1].append(cpu)
        if len(kinds) > 1 and len(speeds) == len(cpus):
            return tuple(tuple(sorted(kind)) for kind in kinds)
    return ()


def cpus_in(text: str | None) -> list[int]:
    """The CPUs that a sysfs file lists; none if it is missing or damaged."""
    try:
        return parse_cpu_list(text or "")
    except ValueError:
        return []


def _cpus_in_mask(text: str | None) -> list[int]:
    return parse_cpu_mask(text) if text and re.fullmatch(r"[0-9a-fA-F,]{1,4096}\s*", text) else []


def _online_cpus(texts: Mapping[str, str]) -> set[int]:
    if listed := cpus_in(texts.get(f"{CPU}/online")):
        return set(listed)
    described = _numbers_in(texts, rf"{CPU}/cpu([0-9]+)/topology/")
    online = {cpu for cpu in described if texts.get(f"{CPU}/cpu{cpu}/online", "1").strip() != "0"}
    return online or _numbers_in(texts.get("/proc/cpuinfo", "").splitlines(), r"processor\s*: ([0-9]{1,5})$")


def _numbers_in(lines: Iterable[str], pattern: str) -> set[int]:
    return {int(match[1]) for match in map(re.compile(pattern).match, lines) if match}


def _distinct(groups: Iterable[Group]) -> tuple[Group, ...]:
    return tuple(sorted(set(filter(None, groups))))
