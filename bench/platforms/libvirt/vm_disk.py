"""A domain's disk options, for one boot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from bench.hosts import Host
from bench.knobs import Change, Reading, Setting
from bench.knobs.vm_disk import (
    DEFAULT,
    DiskOptions,
    VmDiskArguments,
    option_reading,
    option_setting,
    refuse_cached_native_aio,
)
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.libvirt import checks, commands
from bench.platforms.libvirt.domain import Connection, Domain, attribute

# libvirt's names, in an order in which each stored definition is valid: native I/O needs its cache mode first.
_OPTIONS = {"iothread": "iothread", "cache": "cache", "aio": "io", "discard": "discard", "queues": "queues"}
_OF_THE_QUEUES = ("iothread", "queues")  # a SCSI disk has these from its controller


class LibvirtDiskOptions(DiskOptions):
    name = "libvirt"

    def find(self, host: Host, arguments: VmDiskArguments) -> Sequence[Change]:
        domain, disk = Connection.to(host).domain(arguments.vm), arguments.disk_name
        _refuse_impossible(domain, arguments)
        where = {"vm": domain.name, "uri": domain.uri, "pins": " ".join(domain.live_pins())}
        where["iothreads"] = ":".join(map(str, sorted(domain.stored.iothread_ids)))
        changes = []
        for argument, option in _OPTIONS.items():
            if value := arguments.options.get(argument):
                device = domain.stored.queue_owner(disk) if option in _OF_THE_QUEUES else disk
                if option == "iothread":
                    value = _iothread_for(domain, device) if value == "1" else DEFAULT
                setting = option_setting(f"{device} {option}", {**where, "device": device, "option": option})
                changes.append(Change(setting, "unmap" if value == "on" else value))
        return changes

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        domain = Connection(host, settings[0].where["uri"]).domain(settings[0].where["vm"])
        places = {setting: (setting.where["device"], setting.where["option"]) for setting in settings}
        return {
            setting: option_reading(configured, domain.live.option(*place), domain.state)
            for setting, place in places.items()
            if (configured := domain.configured(*place))
        }

    def write_command(self, where: Mapping[str, str], value: str) -> str:
        return commands.set_for_next_boot(where, value)

    def permanent_command(self, where: Mapping[str, str], value: str) -> str:
        return commands.set_for_good(where, value)

    def restart_command(self, where: Mapping[str, str]) -> str:
        return commands.restart(where)

    def check(self, host: Host, arguments: VmDiskArguments, run_seconds: float) -> Iterator[Finding]:
        domain, disk = Connection.to(host).domain(arguments.vm), arguments.disk_name
        yield from checks.refusals(host, domain)
        stored = domain.stored
        others = [
            each for each in stored.disks if each != disk and stored.queue_owner(each) == stored.queue_owner(disk)
        ]
        if others and (arguments.iothread or arguments.queues):
            yield Finding(
                f"VM {domain.name}'s {disk} shares its SCSI controller, and so its IOThread and queues, with "
                f"{', '.join(others)}. Give the disk a controller of its own to measure it alone."
            )


def _iothread_for(domain: Domain, device: str) -> str:
    """The one that it has had, or else a new one of its own."""
    if (own := domain.stored.option(device, "iothread")) not in (None, DEFAULT):
        return str(own)
    taken = {value for (_, option), value in domain.next_boot.items() if option == "iothread"}
    taken |= set(map(str, domain.stored.iothread_ids))
    return domain.next_boot.get((device, "iothread")) or next(str(n) for n in count(1) if str(n) not in taken)


def _refuse_impossible(domain: Domain, arguments: VmDiskArguments) -> None:
    """libvirt would refuse these only once the VM is down."""
    name = arguments.disk_name
    disk, bus = f"VM {domain.name}'s {name}", attribute(domain.disk(name), "target", "bus")
    owner = domain.stored.devices[domain.stored.queue_owner(name)]
    if arguments.ssd:
        raise BenchError(f"{disk} cannot be given `ssd` on libvirt. Leave it out.")
    is_virtio = bus == "virtio" or owner.get("model", "").startswith("virtio")
    if bus == "scsi" and arguments.controller and not (is_virtio and arguments.controller.startswith("virtio")):
        raise BenchError(
            f"{disk} is on a {owner.get('model')} controller, which bench does not change on libvirt. "
            "Leave `controller` out, or attach the disk to a virtio-scsi one."
        )
    if not is_virtio and (arguments.iothread == "1" or arguments.queues not in (None, DEFAULT)):
        raise BenchError(f"{disk} can have no IOThread or queues on {bus}. Attach it as virtio, or to virtio-scsi.")
    if arguments.iothread and owner.find("driver/iothreads") is not None:
        raise BenchError(f"{disk} spreads its queues over several IOThreads. Take <iothreads> out of its <driver>.")
    if (arguments.aio or domain.configured(name, "io")) == "native" and (arguments.aio or arguments.cache):
        refuse_cached_native_aio(disk, arguments.cache or str(domain.configured(name, "cache")))
