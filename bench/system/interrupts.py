"""`/proc/interrupts`, and what drivers say of a queue in an IRQ's name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

# Between the counts and the name: `IO-APIC-edge`, `PCI-MSI 524288-edge`, `GICv3 27 Level` or `xen-dyn -event`.
_CHIP = re.compile(r"\S+(?:\s+\d+(?:-\S+)?(?=\s|$))?(?:\s+(?:Level|Edge)\b)?(?:\s+-\S+)?\s*")
_CONTROL = re.compile(r"async|(?:^|[-_:])(?:ctrl|config|misc|mbx|mbox|mgmnt|admin|fwevt|fdir)", re.IGNORECASE)
_QUEUE = re.compile(r"(?:[-.]|_comp|[-\d]q|[-_](?:rx|tx|txrx|rxtx|queue))(\d{1,5})(?:-(?:rx|tx))?$", re.IGNORECASE)


@dataclass(frozen=True)
class Interrupt:
    names: list[str]  # a shared line has several
    counts: Mapping[int, int]  # by CPU


def parse_interrupts(text: str) -> dict[int, Interrupt]:
    """The numbered lines. The header names the online CPUs; without one (grep's output) they count from 0."""
    cpus: list[int] | None = None
    found = {}
    # No kernel prints a number this long, and `int` refuses the longest.
    for line in re.sub(r"\d{21,}", "?", text.lstrip("\ufeff")).splitlines():
        label, colon, rest = line.strip().partition(":")
        if not colon and label.startswith("CPU"):
            cpus = [int(number) for number in re.findall(r"CPU([0-9]+)", label)]
        elif label.isdecimal():
            words = rest.split()
            counts = list(takewhile(str.isdecimal, words if cpus is None else words[: len(cpus)]))
            description = " ".join(words[len(counts) :])
            by_cpu = dict(zip(cpus or range(len(counts)), map(int, counts), strict=False))
            found[int(label)] = Interrupt(_CHIP.sub("", description, count=1).split(", "), by_cpu)
    return found


def queue_number(name: str) -> int | None:
    """The queue in `mlx5_comp3@pci:...`, `eth0-TxRx-3` or `virtio0-input.3`; None for a control vector."""
    name = name.partition("@")[0]
    match = _QUEUE.search(name)
    return int(match[1]) if match and not _CONTROL.search(name) else None
