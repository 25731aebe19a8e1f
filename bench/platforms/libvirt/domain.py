"""Read-only questions to libvirt, and a domain's XML."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated
from xml.etree.ElementTree import Element, fromstring

from pydantic import AfterValidator

from bench.hosts import CommandFailed, Host
from bench.knobs.vm_disk import DEFAULT
from bench.model.errors import BenchError, did_you_mean

NEXT_BOOT = "urn:bench:next-boot"  # the namespace of bench's metadata
# Threads are read in the host's own /proc, so a connection to another machine would not do.
URI = """case $LIBVIRT_DEFAULT_URI in
  (qemu:///* | qemu+unix:///*) printf %s "$LIBVIRT_DEFAULT_URI" ;; (*) printf qemu:///system ;;
esac"""
VM_NAME = r"(?![0-9]+$)[A-Za-z0-9_][A-Za-z0-9_.@-]*"  # virsh takes a number for a running domain's id, which changes
NO_LIBVIRT = (
    "{host} does not run libvirt. Run bench on the host of the VM, or name that host's SSH login. For a user's own "
    "VMs, set LIBVIRT_DEFAULT_URI=qemu:///session."
)
_RUNS = f"""command -v virsh >/dev/null || exit
[ "$({URI})" != qemu:///system ] && exit
for each in /run/libvirt/libvirt-sock /run/libvirt/virtqemud-sock /run/libvirt/qemu/*.pid; do
  [ ! -e "$each" ] || exit 0
done; false"""


def vm_name(text: str) -> str:
    if not re.fullmatch(VM_NAME, text):
        raise ValueError(f"'{text}' is not a libvirt domain's plain name. Give its name, or else its `virsh domuuid`.")
    return text


def disk_name(text: str) -> str:
    if not re.fullmatch(r"(vd|sd|hd)[a-z]{1,3}", text.lower()):
        raise ValueError(f"'{text}' is not a domain's disk. Give its target in `virsh domblklist`, such as vdb.")
    return text.lower()


VmName = Annotated[str, AfterValidator(vm_name)]
DiskName = Annotated[str, AfterValidator(disk_name)]


def attribute(element: Element | None, path: str, name: str, default: str = "") -> str:
    found = None if element is None else element.find(path)
    return default if found is None else found.get(name, default)


@dataclass(frozen=True)
class Definition:
    xml: Element

    @property
    def disks(self) -> dict[str, Element]:
        """By target, without CD-ROMs."""
        disks = (disk for disk in self.xml.iterfind("devices/disk") if disk.get("device") in ("disk", "lun"))
        return {attribute(disk, "target", "dev"): disk for disk in disks}

    @property
    def devices(self) -> dict[str, Element]:
        """Those whose driver bench may edit: the disks, and the SCSI controllers as `scsi0`."""
        controllers = self.xml.iterfind("devices/controller[@type='scsi']")
        return self.disks | {f"scsi{each.get('index')}": each for each in controllers}

    @property
    def iothread_ids(self) -> set[int]:
        """libvirt gives the lowest free ids to those that are not listed."""
        ids = {int(each.attrib["id"]) for each in self.xml.iterfind("iothreadids/iothread")}
        count = int(self.xml.findtext("iothreads", "0"))
        return ids.union([each for each in range(1, count + 1) if each not in ids][: count - len(ids)])

    @property
    def pins(self) -> dict[str, str]:
        """CPU lists, by `vcpupin:0`, `iothreadpin:1` and `emulatorpin`."""
        return {
            ":".join(filter(None, (pin.tag, pin.get("vcpu"), pin.get("iothread")))): pin.attrib["cpuset"]
            for pin in self.xml.iterfind("cputune/*[@cpuset]")
        }

    def queue_owner(self, disk: str) -> str:
        """The device that has a disk's IOThread and queues."""
        is_scsi = attribute(self.disks[disk], "target", "bus") == "scsi"
        return f"scsi{attribute(self.disks[disk], 'address', 'controller', '0')}" if is_scsi else disk

    def option(self, device: str, name: str) -> str | None:
        """None if there is no such device."""
        return attribute(self.devices[device], "driver", name, DEFAULT) if device in self.devices else None


@dataclass(frozen=True)
class Domain:
    name: str  # as the user gave it
    uri: str
    info: dict[str, str]  # `virsh dominfo`
    live: Definition  # the stored one, while it is shut off
    stored: Definition

    @property
    def state(self) -> str:
        return self.info["State"]

    @property
    def next_boot(self) -> dict[tuple[str, str], str]:
        """The options that bench has set, by device and name."""
        words = self.live.xml.findtext(f"metadata/{{{NEXT_BOOT}}}next", "")
        return {(device, option): value for device, option, value in re.findall(r"(\w+)\.(\w+)=(\w+)", words)}

    def configured(self, device: str, option: str) -> str | None:
        return self.next_boot.get((device, option)) or self.stored.option(device, option)

    def live_pins(self) -> Iterator[str]:
        """Those that the stored definition lacks, such as `vcpupin:0:2-3`."""
        stored, usual = self.stored.pins, attribute(self.stored.xml, "vcpu", "cpuset")
        return (f"{name}:{cpus}" for name, cpus in self.live.pins.items() if cpus != stored.get(name, usual))

    def disk(self, name: str) -> Element:
        if name not in self.stored.disks:
            raise BenchError(f"VM {self.name} has no stored disk {name}. {did_you_mean(name, self.stored.disks)}")
        return self.stored.disks[name]


class Connection:
    def __init__(self, host: Host, uri: str | None = None) -> None:
        self.host = host
        self.uri = uri or host.run(URI).stdout

    @staticmethod
    def exists_on(host: Host) -> bool:
        return host.run(_RUNS, check=False).ok

    @classmethod
    def to(cls, host: Host) -> Connection:
        if not cls.exists_on(host):
            raise BenchError(NO_LIBVIRT.format(host="This machine" if host.is_local else host.spec.ssh))
        return cls(host)

    def command(self, *words: str) -> str:
        return shlex.join(["virsh", "-q", "-c", self.uri, *words])

    def ask(self, *words: str) -> str:
        if not (done := self.host.run(self.command(*words), check=False)).ok:
            raise CommandFailed(f"{self.host.name}: `virsh {words[0]}` on {self.uri} failed: {done.reason}")
        return done.stdout

    def names(self, *filters: str) -> dict[str, str]:
        """Of the running domains, or those of `virsh list`'s filters, by UUID."""
        uuids = self.ask("list", "--uuid", *filters).split()
        names = self.host.run_each({uuid: self.command("domname", uuid) for uuid in uuids})
        return {uuid: done.stdout.strip() or uuid for uuid, done in names.items()}

    def domain(self, vm: str) -> Domain:
        done = self.host.run(self.command(f"dominfo {vm_name(vm)}; dumpxml {vm}; dumpxml {vm} --inactive"), check=False)
        if "failed to get domain" in done.stderr:
            known = ", ".join(self.names("--all").values()) or "none"
            raise BenchError(f"There is no VM {vm} on {self.uri}. Name the host that has it, or one of these: {known}.")
        if len(parts := re.split(r"^(?=<domain )", done.stdout, flags=re.MULTILINE)) != 3 or not parts[0]:
            raise CommandFailed(f"{self.host.name}: virsh cannot read VM {vm} on {self.uri}: {done.reason}")
        info, live, stored = parts
        fields = dict(re.findall(r"^(.+?): +(.*)$", info, re.MULTILINE))
        return Domain(vm, self.uri, fields, Definition(fromstring(live)), Definition(fromstring(stored)))
