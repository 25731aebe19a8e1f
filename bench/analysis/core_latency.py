"""Which CPUs are near each other in a matrix, and whether the kernel's L3 groups say the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import median
from typing import Protocol

from bench.model.cpusets import format_cpu_list
from bench.model.latency_matrix import Matrix

_STEP = 1.5  # the least rise in latency that counts as leaving a group

Group = tuple[int, ...]


class CpuLayout(Protocol):
    def core_of(self, cpu: int) -> Group: ...
    def l3_group_of(self, cpu: int) -> Group: ...


@dataclass(frozen=True)
class Grouping:
    matrix: Matrix
    groups: Sequence[Group]
    within: float | None  # median ns
    across: float | None
    l3_groups: Sequence[Group] | None  # of the measured CPUs; None without a host that shows them

    @property
    def matches_l3(self) -> bool | None:
        return None if self.l3_groups is None else list(self.groups) == list(self.l3_groups)

    @property
    def headline(self) -> str:
        if self.across is None:
            return f"One group of CPUs, about {self.within:.0f} ns apart"
        within = "" if self.within is None else f"{self.within:.0f} ns within a group, "
        return f"{len(self.groups)} groups of CPUs: {within}{self.across:.0f} ns between groups"

    @property
    def verdict(self) -> str:
        if self.l3_groups is None:
            return "Not checked against the L3 groups: that needs a host that shows them (--ssh or --sysroot)."
        if self.matches_l3:
            return "The L3 groups that the kernel reports are the same."
        kernel = "; ".join(map(format_cpu_list, self.l3_groups))
        return f"The kernel reports other L3 groups ({kernel}), and `auto` follows those: give CPUs by number."

    def lines(self) -> Iterator[str]:
        yield f"{self.matrix.model}: {self.headline}" if self.matrix.model else self.headline
        yield from (f"  {format_cpu_list(group)}" for group in self.groups)
        yield self.verdict

    def as_json(self) -> dict[str, object]:
        places = range(len(self.matrix.cpus))
        return {
            "model": self.matrix.model,
            "cpus": list(self.matrix.cpus),
            "groups": self.groups,
            "within_ns": self.within,
            "across_ns": self.across,
            "l3_groups": self.l3_groups,
            "matches_l3": self.matches_l3,
            "latency_ns": [[None if a == b else self.matrix.between(a, b) for b in places] for a in places],
        }


def find_groups(matrix: Matrix, topology: CpuLayout | None = None) -> Grouping:
    """The groups below the first clear rise in latency, leaving aside the rise from SMT siblings to other cores."""
    links = _shortest_links(matrix)
    groups: list[Group] = [tuple(sorted(matrix.cpus))]
    for count, (low, high) in enumerate(pairwise(links), 1):
        if high[0] >= low[0] * _STEP:
            parts = _joined(matrix.cpus, links[:count])
            if not all(set(part) <= set(topology.core_of(part[0])) if topology else len(part) <= 2 for part in parts):
                groups = parts
                break
    group_of = {cpu: index for index, group in enumerate(groups) for cpu in group}
    latencies = defaultdict(list)
    for (one, first), (other, second) in combinations(enumerate(matrix.cpus), 2):
        latencies[group_of[first] == group_of[second]].append(matrix.between(one, other))
    within, across = (median(latencies[same]) if latencies[same] else None for same in (True, False))
    return Grouping(matrix, groups, within, across, _measured_l3_groups(matrix.cpus, topology))


def _shortest_links(matrix: Matrix) -> list[tuple[float, int, int]]:
    """The minimum spanning tree, shortest link first, as latency and two CPUs."""
    nearest = {place: (matrix.between(0, place), 0) for place in range(1, len(matrix.cpus))}
    links = []
    while nearest:
        joining = min(nearest, key=nearest.__getitem__)
        latency, anchor = nearest.pop(joining)
        links.append((latency, matrix.cpus[anchor], matrix.cpus[joining]))
        nearest = {place: min(best, (matrix.between(joining, place), joining)) for place, best in nearest.items()}
    return sorted(links)


def _joined(cpus: Sequence[int], links: Sequence[tuple[float, int, int]]) -> list[Group]:
    part_of: dict[int, Group] = {cpu: (cpu,) for cpu in cpus}
    for _, one, other in links:
        merged = tuple(sorted(part_of[one] + part_of[other]))
        part_of.update(dict.fromkeys(merged, merged))
    return sorted(set(part_of.values()))


def _measured_l3_groups(cpus: Sequence[int], topology: CpuLayout | None) -> list[Group] | None:
    if topology is None or not all(map(topology.l3_group_of, cpus)):
        return None
    return sorted({tuple(sorted(set(topology.l3_group_of(cpu)).intersection(cpus))) for cpu in cpus})
