"""What sysfs says of a host's network ports: their link, their PCIe link, their place in the machine and their IRQs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from glob import escape

from bench.hosts import Files
from bench.system.interrupts import parse_interrupts
from bench.system.nics import NET, Irq, device_path, driver_in, port_irqs, read_links
from bench.system.topology import cpus_in

_UP = ("up", "unknown")  # some virtual NICs never say more than `unknown`
LINK_FILES = ("current_link_speed", "current_link_width", "max_link_speed", "max_link_width")
# What headers, descriptors and acknowledgements leave for TCP's payload, at the usual 256 bytes a transaction.
_TCP_SHARE = 0.8


@dataclass(frozen=True)
class PcieLink:
    speed: float  # GT/s a lane
    width: int
    max_speed: float
    max_width: int

    @property
    def downgraded(self) -> bool:
        return self.speed < self.max_speed or self.width < self.max_width

    @property
    def gbits(self) -> float:
        """Gbit/s each way, after the line code."""
        coding = 8 / 10 if self.speed < 8 else 128 / 130 if self.speed < 64 else 242 / 256
        return self.speed * self.width * coding

    @property
    def tcp_gbits(self) -> float:
        return self.gbits * _TCP_SHARE

    def __str__(self) -> str:
        speed = f"{self.speed:g} GT/s" + (f" of {self.max_speed:g} GT/s" if self.speed < self.max_speed else "")
        return f"x{self.width} of x{self.max_width} at {speed}"


@dataclass(frozen=True)
class Port:
    """An interface. What it lacks, or the host does not show, is None or empty."""

    name: str
    state: str = ""
    mtu: int | None = None
    speed: int | None = None  # Mbit/s
    duplex: str = ""
    driver: str = ""
    device: str = ""  # its folder under /sys/devices
    numa_node: int | None = None
    local_cpus: Sequence[int] = ()
    pcie: PcieLink | None = None
    irqs: Sequence[Irq] = ()
    irq_cpus: Mapping[int, Sequence[int]] = field(default_factory=dict)  # by IRQ, where it is delivered now

    @property
    def up(self) -> bool:
        return self.state in _UP

    @property
    def link(self) -> str:
        """`up, 25 Gbit/s, MTU 9000`."""
        speed = f"{self.speed / 1000:g} Gbit/s" if self.up and self.speed else ""
        mtu = f"MTU {self.mtu}" if self.mtu else ""
        return ", ".join(filter(None, ("up" if self.up else self.state, speed, mtu)))

    @property
    def bus_address(self) -> str:
        return self.device.rpartition("/")[2]

    @property
    def traffic_irqs(self) -> list[int]:
        """The queues' IRQs; all of them where their names do not tell queues from control vectors."""
        return [irq.number for irq in self.irqs if irq.queue is not None] or [irq.number for irq in self.irqs]

    @property
    def interrupt_cpus(self) -> set[int]:
        return {cpu for irq in self.traffic_irqs for cpu in self.irq_cpus.get(irq, ())}

    def as_json(self) -> dict[str, object]:
        plain = ("name", "state", "mtu", "speed", "driver", "bus_address", "numa_node")
        return {
            **{name: getattr(self, name) for name in plain},
            "local_cpus": list(self.local_cpus),
            "pcie": self.pcie and {**asdict(self.pcie), "gbits": round(self.pcie.gbits, 1)},
            "irqs": [irq.number for irq in self.irqs],
            "vectors": [
                {"irq": irq.number, "name": irq.name, "queue": irq.queue, "cpus": [*self.irq_cpus.get(irq.number, ())]}
                for irq in self.irqs
                if irq.name
            ],
        }


def watched_ports(files: Files, interfaces: Sequence[str]) -> list[str]:
    """The ports behind the interfaces, or each itself where it has none; without any, the physical ports that are up.

    An interface that does not exist is left out: the check before a run is what refuses it.
    """
    links = read_links(files)
    if interfaces:
        return links.carrying_ports(name for name in interfaces if name in links.lower)
    states = files.read_all(f"{NET}/*/operstate")
    return [port for port in sorted(links.physical) if states.get(f"{NET}/{port}/operstate", "").strip() in _UP]


def read_ports(files: Files, names: Sequence[str]) -> list[Port]:
    if not names:
        return []
    interrupts = parse_interrupts(files.read("/proc/interrupts") or "")
    devices = {name: device_path(files, name) or "" for name in names}
    irqs = {name: port_irqs(files, name, interrupts) if devices[name] else [] for name in names}
    own_files = ("operstate", "mtu", "speed", "duplex", "device/uevent")
    device_files = ("numa_node", "local_cpulist", *LINK_FILES)
    texts = files.read_all(
        *(escape(f"{NET}/{name}/{file}") for name in names for file in own_files),
        *(escape(f"{device}/{file}") for device in set(devices.values()) if device for file in device_files),
        *(f"/proc/irq/{irq.number}/*_affinity_list" for name in names for irq in irqs[name]),
    )
    return [_port(name, devices[name], irqs[name], texts) for name in names]


def _port(name: str, device: str, irqs: Sequence[Irq], texts: Mapping[str, str]) -> Port:
    return Port(
        name=name,
        state=texts.get(f"{NET}/{name}/operstate", "").strip(),
        mtu=_count(texts.get(f"{NET}/{name}/mtu")),
        speed=_count(texts.get(f"{NET}/{name}/speed")) or None,
        duplex=texts.get(f"{NET}/{name}/duplex", "").strip(),
        driver=driver_in(texts.get(f"{NET}/{name}/device/uevent", "")),
        device=device,
        numa_node=_count(texts.get(f"{device}/numa_node")),
        local_cpus=cpus_in(texts.get(f"{device}/local_cpulist")),
        pcie=link_of(texts, device),
        irqs=irqs,
        irq_cpus={
            irq.number: cpus_in(texts.get(f"/proc/irq/{irq.number}/effective_affinity_list"))
            or cpus_in(texts.get(f"/proc/irq/{irq.number}/smp_affinity_list"))
            for irq in irqs
        },
    )


def link_of(texts: Mapping[str, str], device: str) -> PcieLink | None:
    """From the texts of a device's `LINK_FILES`. None unless all four hold a value: a virtual function's do not."""
    matches = [re.match(r"\s*([0-9]{1,3}(?:\.[0-9]+)?)", texts.get(f"{device}/{name}", "")) for name in LINK_FILES]
    values = [float(match[1]) for match in matches if match]
    if len(values) < len(LINK_FILES) or not all(values) or max(values[1], values[3]) > 32:
        return None
    return PcieLink(values[0], int(values[1]), values[2], int(values[3]))


def _count(text: str | None) -> int | None:
    """The kernel's word for unknown is -1, which old ones print unsigned."""
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}\s*", text) else None
