"""Which CPUs handle an interrupt. An IRQ is known by its name: its number changes with a reboot or a driver reset."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from math import ceil
from shlex import quote
from typing import ClassVar, Self

from pydantic import Field, model_validator

from bench.hosts import Completed, Host
from bench.knobs import PLAIN_WORDS, Change, Knob, Persistence, Reading, ReadResult, Setting, Unreadable, gone
from bench.knobs.cpu import online_cpus
from bench.model.arguments import Arguments, CpuList, Interfaces, Words
from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.system.interrupts import parse_interrupts, queue_number
from bench.system.nics import NET, Irq, port_irqs, read_links

_IRQBALANCE = "grep -qsx irqbalance /proc/[0-9]*/comm"
# An x86 CPU has about this many interrupt vectors for devices. IRQs that are there, and those of NVMe queues that may
# come there, take some of them.
_VECTORS, _SURELY_FREE = 200, 160
_EXPLAIN = "sed 's/No space left on device/those CPUs have no free interrupt vector, so name more of them/'"


class IrqArguments(Arguments):
    interface: Interfaces = ()
    cpus: CpuList = Field(description="The CPUs that may handle them.")
    spread: bool = Field(False, description="Give each queue one of the CPUs, in turn, in the order written.")
    queues: CpuList | None = Field(None, description="Only these queues, numbered as in the IRQs' names.")
    names: Words = Field((), description="IRQs by name in /proc/interrupts, with `*`: for any device.")
    spellings: ClassVar = {"cpu": "cpus", "queue": "queues", "name": "names", "irqs": "names"}

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not self.interface and not self.names:
            raise ValueError("Say whose IRQs: give `interface`, or `names`.")
        return self


class IrqAffinity(Knob[IrqArguments]):
    """Choose the CPUs that handle an interface's interrupts.

    All IRQs get the whole CPU list, unless `spread` deals the queues out; a queue's receive and transmit IRQs stay
    together. An IRQ that the kernel manages itself (an NVMe queue's) cannot be moved, and is reported as refused.
    irqbalance moves IRQs within seconds, which makes a trial invalid: stop it first with `service`.

    An x86 CPU holds about 200 IRQs. The plan refuses more than that for one CPU, and warns from 160.
    """

    name = "irq_affinity"
    machine_wide = True
    gathers = True
    writes_at_once = True
    arguments = IrqArguments
    example = "{interface: $nic, cpus: 4-7, spread: true}"
    cpu_arguments = ("cpus",)
    stored_forms: ClassVar = {"name": PLAIN_WORDS}

    def find(self, host: Host, arguments: IrqArguments) -> list[Change]:
        cpus = online_cpus(host, arguments.cpus)
        irqs = _chosen(host, arguments)
        changes = []
        for setting, irq in irqs.items():
            port = setting.where["port"]
            own = cpus
            if arguments.spread and irq.queue is not None:
                queues = {
                    it.queue for other, it in irqs.items() if other.where["port"] == port and it.queue is not None
                }
                own = [cpus[sorted(queues).index(irq.queue) % len(cpus)]]
            changes.append(Change(setting, format_cpu_list(own)))
        return changes

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        # Only the shell's own commands: a NIC has up to hundreds of IRQs, and they are read around every trial.
        script = "\n".join(
            f'{_locate(setting)} && [ -e "$file" ] && {{ cpus=; read -r cpus < "$file"; echo "{index} $cpus"; }}'
            for index, setting in enumerate(settings)
        )
        done = host.run(f"{script}\n{_IRQBALANCE} && echo irqbalance || echo")
        *lines, owner = done.stdout.splitlines()
        found = {settings[int(index)]: cpus for index, _, cpus in (line.partition(" ") for line in lines)}
        return {
            it: Reading(cpus, owner=owner) if cpus else Unreadable("it cannot be read") for it, cpus in found.items()
        }

    def write_command(self, setting: Setting, value: str) -> str:
        exists = f'{_locate(setting)} && [ -e "$file" ] || {gone(f"There is no {setting.key}.")}'
        write = f'said=$(echo {quote(value)} | tee "$file" 2>&1 >/dev/null)'
        return f'{{ {exists}; }} && {{ {write} || {{ echo "$said" | {_EXPLAIN} >&2; false; }}; }}'

    def check(self, host: Host, arguments: IrqArguments, run_seconds: float) -> list[Finding]:
        lists = Counter(change.value or "" for change in self.find(host, arguments))
        # The kernel gives an IRQ a vector on one CPU of its list: the one that has the fewest.
        shares = [(parse_cpu_list(cpus), count) for cpus, count in lists.items()]
        load = {cpu: ceil(sum(n / len(own) for own, n in shares if cpu in own)) for cpu in arguments.cpus}
        cpu = max(load, key=load.__getitem__)
        if load[cpu] < _SURELY_FREE or not re.fullmatch(r"x86_64|i.86", host.run("uname -m").stdout.strip()):
            return []
        fails = load[cpu] > _VECTORS
        text = (
            f"{host.name}: CPU {cpu} would get {load[cpu]} IRQs, and an x86 CPU holds about {_VECTORS}"
            f"{'' if fails else ', those of other devices included: the step may fail'}. Give them at least "
            f"{lists.total() // _SURELY_FREE + 1} CPUs, or lower the number of queues with `ethtool -L` before the run."
        )
        return [Finding(text, blocks=fails)]

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(last=True)  # a change of MTU, rings or channels resets affinities

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return set(parse_cpu_list(wanted)) == set(parse_cpu_list(found))

    def excuse(self, setting: Setting, failure: Completed) -> str | None:
        # EIO up to Linux 6.1, later EPERM.
        if re.search("Input/output error|Operation not permitted", failure.stderr):
            return "it is a managed IRQ, whose CPUs only the kernel may choose"
        return None


def disturbed_irqs(host: Host, ports: Sequence[str] | None = None) -> list[Change]:
    """The IRQs of these ports, or all of the host's, to be saved by a knob whose write resets their affinities."""
    return [Change(setting, None) for setting in _irqs(host, ports)]


def _chosen(host: Host, arguments: IrqArguments) -> dict[Setting, Irq]:
    links = read_links(host)
    irqs: dict[Setting, Irq] = {} if arguments.interface else _irqs(host, None)
    for interface in arguments.interface:
        if not (own := _irqs(host, links.ports(interface))):
            raise BenchError(
                f"{interface} has no IRQs: it is down, or no physical port shows behind it. Name a port that is up."
            )
        irqs |= own
    names = [irq.name for irq in irqs.values()]
    for pattern in arguments.names:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise BenchError(f"No IRQ is named '{pattern}' in /proc/interrupts. {did_you_mean(pattern, names)}")
    if arguments.names:
        irqs = {key: irq for key, irq in irqs.items() if any(fnmatchcase(irq.name, it) for it in arguments.names)}
    if arguments.queues is None:
        return irqs
    queues = {irq.queue for irq in irqs.values() if irq.queue is not None}
    if missing := set(arguments.queues) - queues:
        raise BenchError(
            f"Queue {format_cpu_list(missing)} has no IRQ. These have: {format_cpu_list(queues) or 'none'}."
        )
    return {setting: irq for setting, irq in irqs.items() if irq.queue in arguments.queues}


def _irqs(host: Host, ports: Sequence[str] | None) -> dict[Setting, Irq]:
    """The IRQs in use of these ports; with None, all of the host's whose names tell them apart."""
    interrupts = parse_interrupts(host.read("/proc/interrupts") or "")
    uses = Counter(name for line in interrupts.values() for name in line.names)
    irqs: dict[Setting, Irq] = {}
    for port in sorted(read_links(host).physical) if ports is None else ports:
        irqs |= _of_port(port, port_irqs(host, port, interrupts), uses)
    if ports is None:
        taken = {irq.number for irq in irqs.values()}
        for number, line in interrupts.items():
            name = line.names[0]
            if number not in taken and name and uses[name] == 1:
                where = {"port": "", "name": name}
                setting = Setting(IrqAffinity.name, f"IRQ {name}", where, transient=True)
                irqs[setting] = Irq(number, name, queue_number(name))
    return irqs


def _of_port(port: str, irqs: Iterable[Irq], uses: Mapping[str, int]) -> dict[Setting, Irq]:
    found = {}
    for position, irq in enumerate(irqs, 1):
        if irq.name:
            # virtio devices are numbered as they are found, which can differ after a reboot.
            name = re.sub(r"^virtio[0-9]+-", "virtio-", irq.name)
            where = {"port": port, "name": name} | ({"position": str(position)} if uses[irq.name] > 1 else {})
            key = f"{port} IRQ {name}" + (f" #{position}" if "position" in where else "")
            found[Setting(IrqAffinity.name, key, where, transient=True)] = irq
    return found


def _locate(setting: Setting) -> str:
    """Shell text that sets `file` to the IRQ's affinity list. /proc/irq/N holds a folder for each name on line N."""
    device, name = quote(f"{NET}/{setting.where['port']}/device"), setting.where["name"]
    if "position" in setting.where:
        folder = f"/proc/irq/$(ls {device}/msi_irqs | sort -n | sed -n {int(setting.where['position'])}p)/"
    else:
        folder = "/proc/irq/*/"
    if setting.where["port"] and name.startswith("virtio-"):
        find = f'cd -P {device} && set -- {folder}"${{PWD##*/}}"{quote(name.removeprefix("virtio"))}'
    else:
        find = f"set -- {folder}{quote(name)}"
    return f'{find} && file="$1/../smp_affinity_list"'
