"""The CPU lines of `/proc/stat`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple


class CpuTime(NamedTuple):
    """In the kernel's ticks. `busy` holds `softirq`, and the time of this host's own guests."""

    busy: int
    softirq: int
    idle: int
    steal: int

    @property
    def total(self) -> int:
        return self.busy + self.idle + self.steal


def parse_cpu_times(text: str) -> dict[int, CpuTime]:
    times = {}
    for cpu, columns in re.findall(r"^cpu([0-9]{1,5})((?: +[0-9]{1,20}){8})", text, re.MULTILINE):
        user, nice, system, idle, iowait, irq, softirq, steal = map(int, columns.split())
        times[int(cpu)] = CpuTime(user + nice + system + irq + softirq, softirq, idle + iowait, steal)
    return times


def time_between(before: Mapping[int, CpuTime], after: Mapping[int, CpuTime]) -> dict[int, CpuTime]:
    """For the CPUs that were online at both times, and counted some."""
    spent = {
        cpu: CpuTime(*(max(new - old, 0) for old, new in zip(before[cpu], after[cpu], strict=True)))
        for cpu in after
        if cpu in before
    }
    return {cpu: time for cpu, time in spent.items() if time.total}
