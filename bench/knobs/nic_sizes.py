"""Ring sizes and channel counts. Changing either makes a driver rebuild its queues."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from glob import escape
from typing import ClassVar

from bench.hosts import Completed, Host
from bench.knobs import Change, Reading
from bench.knobs.ethtool import OFF, EthtoolArguments, EthtoolKnob, switch, whole_number
from bench.knobs.irq import disturbed_irqs
from bench.knobs.kernel_files import kernel_setting
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.system.ethtool import parse_sizes
from bench.system.nics import NET, driver_of

_MAX = "max"
_RDMA = ("device/infiniband/*", "device/ice.roce.*/driver", "device/ice.iwarp.*/driver")


class _SizeArguments(EthtoolArguments):
    counts: ClassVar[tuple[str, ...]]
    switches: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def option(cls, name: str, value: str) -> tuple[str, str]:
        if name in cls.switches:
            return name, switch(value)
        if name not in cls.counts:
            raise ValueError(f"There is no option '{name}'. {did_you_mean(name, (*cls.counts, *cls.switches))}")
        return name, value if value == _MAX else whole_number(name, value)


class RingArguments(_SizeArguments):
    counts = ("rx", "tx", "rx-mini", "rx-jumbo", "rx-buf-len", "cqe-size", "tx-push-buf-len")
    switches = ("tx-push", "rx-push")


class ChannelArguments(_SizeArguments):
    counts = ("combined", "rx", "tx", "other", "queues")


class _SizeKnob(EthtoolKnob):
    drops_link = True

    def changes(self, host: Host, port: str, shown: Completed, options: Mapping[str, str]) -> list[Change]:
        sizes = parse_sizes(shown.stdout)
        changes = []
        for name, value in options.items():
            setting, limit = self.setting(port, name), sizes.maximum.get(name)
            if name not in sizes.current and value != OFF:
                remedy = f"It has {', '.join(sizes.current)}." if sizes.current else "Skip this step."
                raise BenchError(f"{port} does not support setting {self.label} {name}. {remedy}")
            if value == _MAX and not limit:
                raise BenchError(f"{port} names no maximum for {self.label} {name}. Give a number.")
            if limit and value.isdecimal() and int(value) > limit:
                raise BenchError(f"{setting.key} cannot be {value}: the maximum is {limit}.")
            changes.append(Change(setting, str(limit) if value == _MAX else value))
        return changes + disturbed_irqs(host, [port])

    def readings(self, shown: str, options: Sequence[str]) -> dict[str, Reading]:
        values = dict.fromkeys(RingArguments.switches, OFF) | parse_sizes(shown).current
        return {name: Reading(values[name]) for name in options if name in values}


class NicRings(_SizeKnob):
    """Set ring sizes, with the options of `ethtool -G`.

    A size is a number or `max`. Drivers round sizes in silence; one that does not read back as written ends the run,
    so prefer powers of two. The link may drop for a moment. IRQ affinities that the driver resets are put back too.
    """

    name = "nic_rings"
    arguments = RingArguments
    example = "{interface: $nic, rx: 4096, tx: max}"
    letter = "g"
    label = "ring"

    def check(self, host: Host, arguments: RingArguments, run_seconds: float) -> list[Finding]:
        return [
            Finding(f"The driver may round ring {name} {value}, which would end the run. A power of two is safe.")
            for name, value in arguments.options.items()
            if name in ("rx", "tx") and value.isdecimal() and int(value).bit_count() != 1
        ]


class NicChannels(_SizeKnob):
    """Set the number of queues, with the options of `ethtool -L`.

    `queues` stands for `combined`, or for both `rx` and `tx` on a NIC that has only those.
    A count is a number or `max`. The link may drop for a moment. The RPS and XPS masks and the IRQ affinities that the
    driver resets are put back too. The kernel refuses a count below a queue that an RSS table or a flow rule of yours
    uses. On an Intel E810 (ice), unload `irdma` first.
    """

    name = "nic_channels"
    arguments = ChannelArguments
    example = "{interface: $nic, combined: 4}"
    letter = "l"
    label = "channels"

    def changes(self, host: Host, port: str, shown: Completed, options: Mapping[str, str]) -> list[Change]:
        if "queues" in options:
            sides = ("combined",) if "combined" in parse_sizes(shown.stdout).maximum else ("rx", "tx")
            named = {name: value for name, value in options.items() if name != "queues"}
            options = dict.fromkeys(sides, options["queues"]) | named
        changes = super().changes(host, port, shown, options)
        counts = parse_sizes(shown.stdout).current | dict(options)
        if any(counts.get("combined", "0") == counts.get(side, "0") == "0" for side in ("rx", "tx")):
            raise BenchError(f"{port} would be left without a queue. Give a count of at least 1.")
        queues = f"{escape(f'{NET}/{port}')}/queues"
        masks = host.resolve(*host.read_all(f"{queues}/rx-*/rps_cpus", f"{queues}/tx-*/xps_cpus"))
        return changes + [Change(kernel_setting("file", *paths, transient=True), None) for paths in masks.items()]

    def check(self, host: Host, arguments: ChannelArguments, run_seconds: float) -> list[Finding]:
        wanted = {each.setting: each.value for each in self.find(host, arguments) if each.value is not None}
        found = self.read(host, list(wanted))
        ports = dict.fromkeys(each.where["port"] for each in found if found[each].configured != wanted[each])
        return [
            Finding(
                f"{host.name}: ice does not change the queues of {port} while its RDMA driver is bound. If nothing "
                "uses RDMA, unload that for the run: `modprobe -r irdma`.",
                blocks=True,
            )
            for port in ports
            if driver_of(host, port) == "ice" and host.glob(*(f"{escape(f'{NET}/{port}')}/{it}" for it in _RDMA))
        ]
