"""What stands in the way of restarting a domain."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from bench.hosts import Host
from bench.model.findings import Finding
from bench.platforms.libvirt.domain import Definition, Domain, attribute
from bench.system.hypervisor import outdated_qemu

# The parts in which a running domain reads as it was defined. In the others, libvirt fills things in at each start.
_PARTS = (
    *("vcpu", "os/type", "os/boot", "os/kernel", "os/cmdline", "cpu/topology"),
    *("memoryBacking/*", "numatune/memnode", "on_poweroff", "on_reboot", "devices/emulator"),
    *("devices/interface/mac", "devices/interface/model", "devices/filesystem/target"),
    *("devices/disk/target", "devices/disk/serial", "devices/disk/iotune/*"),
)
_DRIVER_OPTIONS = ("cache", "io", "iothread", "queues", "discard")
_SOURCES = ("file", "dev", "pool", "volume", "name")
_ROUNDING = 16 << 10  # KiB; a start rounds the memory of each NUMA node up to a MiB


def refusals(host: Host, domain: Domain) -> Iterator[Finding]:
    return (Finding(f"VM {domain.name} {reason}.", blocks=True) for reason in _reasons(host, domain))


def _reasons(host: Host, domain: Domain) -> Iterator[str]:
    vm, live = domain.name, domain.live.xml
    if domain.state != "running":
        verb = "start" if domain.state == "shut off" else "resume"
        yield f"is {domain.state}. Bring it up with `virsh {verb} {vm}`, and run again"
        return
    if domain.info.get("Persistent") != "yes":
        yield "has no stored definition, so it would vanish when it is shut down. Store one with `virsh define`"
        return
    if changed := _pending(domain):
        yield (
            f"runs with other {', '.join(changed)} than it is defined with, and a restart would change that for good. "
            f"Restart it first (`virsh shutdown {vm}`, then `virsh start {vm}`), or correct it with `virsh edit {vm}`"
        )
    if (action := live.findtext("on_poweroff", "destroy")) != "destroy":
        yield f"never stays shut down (on_poweroff is {action}). Make that `destroy`, and restart it"
    has_agent = live.find("devices/channel/target[@name='org.qemu.guest_agent.0'][@state='connected']") is not None
    if (
        attribute(live, "os/type", "arch") in ("x86_64", "i686")
        and live.find("features/acpi") is None
        and not has_agent
    ):
        yield "has neither ACPI nor a guest agent, so it cannot be asked to shut down. Add the feature <acpi/>"
    if live.find("devices/disk/transient") is not None:
        yield "has a transient disk, whose data a restart would discard. Use another VM"
    if live.find("devices/disk/mirror") is not None:
        yield "has a block job under way. Wait until `virsh blockjob` shows none, and run again"
    yield from filter(None, [outdated_qemu(host, vm)])


def _pending(domain: Domain) -> list[str]:
    """How the running domain differs from its next boot. Live pins are left out, since a restart renews them."""
    live, stored = domain.live, domain.stored
    parts = list(_differing_once_filled_in(live, stored))
    parts += [path.removeprefix("devices/") for path in _PARTS if _listed(live, path) != _listed(stored, path)]
    parts += ["cputune"] * bool(stored.pins.keys() - live.pins.keys())
    added = {
        int(value) for (_, option), value in domain.next_boot.items() if option == "iothread" and value.isdecimal()
    }
    parts += ["iothreads"] * (live.iothread_ids - added != stored.iothread_ids - added)
    return [f"<{part.removesuffix('/*')}>" for part in parts] + [
        f"{device} {option}"
        for device in live.devices.keys() & stored.devices.keys()
        for option in _DRIVER_OPTIONS
        if live.option(device, option) != domain.configured(device, option)
    ]


def _differing_once_filled_in(live: Definition, stored: Definition) -> Iterator[str]:
    """The parts that a start completes, each without what it adds."""
    if not 0 <= int(live.xml.findtext("memory", "0")) - int(stored.xml.findtext("memory", "0")) < _ROUNDING:
        yield "memory"
    # With `firmware='efi'`, the start may be what chooses the file.
    loader = stored.xml.findtext("os/loader")
    if _is_uefi(live) != _is_uefi(stored) or (loader and loader != live.xml.findtext("os/loader")):
        yield "os/loader"
    # A start leaves out a medium that is missing and may be.
    optional = {attribute(it, "target", "dev") for it in stored.xml.iterfind("devices/disk/source[@startupPolicy]/..")}
    if _sources(live, optional) != _sources(stored, optional):
        yield "disk/source"
    if _host_devices(live) != _host_devices(stored):
        yield "hostdev/source"
    running = {attribute(each, "mac", "address"): each for each in live.xml.iterfind("devices/interface")}
    for nic in stored.xml.iterfind("devices/interface"):
        now = running.get(attribute(nic, "mac", "address"), nic)
        # A network's port gains the bridge or device behind it, and a passed-through one loses the network's name.
        named = [key for key in ("network", "bridge", "dev") if attribute(nic, "source", key)][:1]
        if now.get("type") != "hostdev" and any(
            attribute(now, "source", it) != attribute(nic, "source", it) for it in named
        ):
            yield "interface/source"
            break


def _is_uefi(definition: Definition) -> bool:
    xml = definition.xml
    return attribute(xml, "os", "firmware") == "efi" or attribute(xml, "os/loader", "type") == "pflash"


def _host_devices(definition: Definition) -> list[tuple[str, ...]]:
    """A USB device that is named by its make gains its address."""
    sources = definition.xml.iterfind("devices/hostdev/source")
    return sorted(_essence(it) for each in sources for it in each if it.tag != "address" or each.find("vendor") is None)


def _listed(definition: Definition, path: str) -> list[tuple[str, ...]]:
    return sorted(map(_essence, definition.xml.iterfind(path)))


def _essence(element: Element) -> tuple[str, ...]:
    attributes = sorted(f"{name}={value}" for name, value in element.items() if name != "tray")
    return (element.tag, (element.text or "").strip(), *attributes)


def _sources(definition: Definition, without: set[str]) -> dict[str, list[str]]:
    """By target, with the image's format. A pool's volume gains that at the start, and an empty drive loses it."""
    disks = {attribute(disk, "target", "dev"): disk for disk in definition.xml.iterfind("devices/disk")}
    return {
        target: [attribute(disk, "driver", "type", "raw"), *(attribute(disk, "source", name) for name in _SOURCES)]
        for target, disk in disks.items()
        if target not in without and any(attribute(disk, "source", name) for name in _SOURCES)
    }
