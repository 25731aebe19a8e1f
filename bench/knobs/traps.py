"""Kernel files that take a value, and then do nothing or not what their name suggests."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.hosts import Host
from bench.knobs import Change
from bench.model.findings import Finding


class _Trap(NamedTuple):
    ending: str  # of the setting's key
    text: str
    since: tuple[int, int] = (0, 0)  # the version of Linux
    value: str = ""  # any, if empty


_TRAPS = (
    _Trap(
        "net.core.default_qdisc",
        "applies only to queues that are made afterwards, so by itself it changes nothing on a NIC that is up. "
        "Replace the NIC's qdisc as well.",
    ),
    _Trap("net.ipv4.tcp_adv_win_scale", "reads back, but does nothing from Linux 6.6 on. Leave it out.", (6, 6)),
    _Trap("net.ipv4.tcp_low_latency", "reads back, but does nothing from Linux 4.14 on. Leave it out.", (4, 14)),
    _Trap(
        "/queue/io_poll",
        "ignores writes from Linux 5.16 on. Give the driver poll queues instead, with its `poll_queues` parameter.",
        (5, 16),
    ),
    _Trap(
        "/queue/write_cache",
        "= write through only stops the kernel's flushes, and leaves the device's cache on. Any gain is then false, "
        "and a power cut may lose data. Turn the cache off in the device instead.",
        value="write through",
    ),
)


def trap_findings(host: Host, changes: Sequence[Change]) -> Iterator[Finding]:
    for trap in _TRAPS:
        own = [it for it in changes if it.setting.key.endswith(trap.ending) and trap.value in ("", it.value)]
        if own and _linux(host) >= trap.since:
            yield Finding(f"{own[0].setting.key} {trap.text}")


def _linux(host: Host) -> tuple[int, int]:
    version = re.match(r"([0-9]+)\.([0-9]+)", host.read("/proc/sys/kernel/osrelease") or "")
    return (int(version[1]), int(version[2])) if version else (0, 0)
