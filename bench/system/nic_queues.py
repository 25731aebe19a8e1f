"""A NIC's queues: how many are in use, and what steers traffic to them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from glob import escape

from bench.hosts import CommandFailed, Files, Host
from bench.model.cpusets import parse_cpu_mask
from bench.system.ethtool import Sizes, parse_features, parse_sizes
from bench.system.flows import Rule, parse_rules
from bench.system.nics import NET, Irq, driver_of, read_links

# Before Linux 6.8, bnxt has the feature only for the kernel's own steering. Distributions backport the rest, so a
# symbol that came with it tells, and no version does. Nothing is known of a driver from outside the kernel's tree.
_BNXT_WITHOUT_RULES = """! grep -qs O /sys/module/bnxt_en/taint && grep -qw bnxt_get_rxnfc /proc/kallsyms &&
! grep -qw bnxt_insert_ntp_filter /proc/kallsyms"""


@dataclass(frozen=True)
class Masks:
    """CPUs by queue. A NIC with one transmit queue has no XPS."""

    rps: dict[int, list[int]]
    xps: dict[int, list[int]]


def carrying_ports(files: Files, *interfaces: str) -> list[str]:
    return read_links(files).carrying_ports(interfaces)


def read_channels(host: Host, port: str) -> Sizes:
    return parse_sizes(host.run(["ethtool", "-l", port], check=False).stdout)


def usable_queues(channels: Mapping[str, str | int]) -> int:
    """Combined channels; where there are none, the fewer of receive and transmit."""
    return int(channels.get("combined", 0)) or min(int(channels.get(side, 0)) for side in ("rx", "tx"))


def count_queues(host: Host, interface: str) -> int:
    """Of the port that has the fewest. Without channels, a driver still shows its queues in sysfs."""

    def of_port(port: str) -> int:
        folder = f"{escape(f'{NET}/{port}')}/queues"
        listed = (len(host.glob(f"{folder}/{side}-*")) for side in ("rx", "tx"))
        return usable_queues(read_channels(host, port).current) or min(listed) or 1

    return min(map(of_port, carrying_ports(host, interface)))


def mask_path(port: str, kind: str, queue: int | str) -> str:
    """`kind` is rps or xps."""
    return f"{NET}/{port}/queues/{'rx' if kind == 'rps' else 'tx'}-{queue}/{kind}_cpus"


def read_masks(files: Files, port: str) -> Masks:
    masks = Masks({}, {})
    for path, text in files.read_all(*(mask_path(escape(port), kind, "*") for kind in ("rps", "xps"))).items():
        if (match := re.search(r"-([0-9]+)/(rps|xps)_cpus$", path)) and text.strip():
            getattr(masks, match[2])[int(match[1])] = parse_cpu_mask(text)
    return masks


def irqs_by_queue(irqs: Sequence[Irq]) -> list[list[Irq]]:
    """In the order of the queues, whether the driver counts them from 0 or from 1."""
    numbers = sorted({irq.queue for irq in irqs if irq.queue is not None})
    return [[irq for irq in irqs if irq.queue == number] for number in numbers]


def has_ntuple(host: Host, port: str) -> bool:
    feature = parse_features(host.run(["ethtool", "-k", port], check=False).stdout).get("ntuple-filters")
    if feature is None or (feature.fixed and not feature.on):
        return False
    return driver_of(host, port) != "bnxt_en" or not host.run(_BNXT_WITHOUT_RULES, check=False).ok


def read_rules(host: Host, port: str) -> list[Rule]:
    """Empty for a NIC that has no steering, or that is gone. Any other failure must not pass for that."""
    done = host.run(f"ethtool -n {shlex.quote(port)}", check=False)
    if not done.ok and not re.search("not supported|No such device|Invalid argument", done.stderr):
        raise CommandFailed(f"{host.name}: the flow rules of {port} cannot be read: {done.reason}")
    return parse_rules(done.stdout)


def doubling(highest: int) -> list[int]:
    """Queue counts to try: 1, 2, 4 and so on, and last `highest` itself."""
    return [1 << power for power in range((highest - 1).bit_length())] + [highest]
