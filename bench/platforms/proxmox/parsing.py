"""What Proxmox's `qm pending` and `pvecm status` print, and its drive strings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.knobs.vm_disk import DEFAULT, DIRECT_CACHE_MODES

DISK_NAME = r"(?:scsi|virtio|sata|ide)[0-9]{1,2}"
_BYTES_PER = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


@dataclass(frozen=True)
class Drive:
    volume: str  # `STORAGE:NAME`, or the path of a device that is passed through
    options: Mapping[str, str]

    @property
    def storage(self) -> str | None:
        match = re.match(r"([A-Za-z][\w.-]*):", self.volume)
        return match[1] if match else None

    @property
    def image_format(self) -> str:
        suffix = self.volume.rpartition(".")[2]
        return self.options.get("format") or (suffix if suffix in ("qcow2", "vmdk") else "raw")

    @property
    def size(self) -> int | None:
        """In bytes."""
        match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,9})?)([KMGT]?)", self.options.get("size", ""))
        return int(float(match[1]) * _BYTES_PER[match[2]]) if match else None


@dataclass(frozen=True)
class VmConfig:
    current: Mapping[str, str]  # what a running VM was started with
    next: Mapping[str, str]  # what it gets at its next start

    @property
    def pending(self) -> list[str]:
        return sorted(key for key in {*self.current, *self.next} if self.current.get(key) != self.next.get(key))

    @property
    def drives(self) -> dict[str, Drive]:
        return {key: parse_drive(text) for key, text in self.next.items() if re.fullmatch(DISK_NAME, key)}

    @property
    def disks(self) -> dict[str, Drive]:
        """The drives that are not CD-ROMs."""
        return {key: drive for key, drive in self.drives.items() if drive.options.get("media") != "cdrom"}

    @property
    def vcpus(self) -> int:
        return int(self.current.get("vcpus") or int(self.current.get("sockets", 1)) * int(self.current.get("cores", 1)))


@dataclass(frozen=True)
class Votes:
    total: int  # of the members that are present
    needed: int
    own: int


def parse_properties(text: str, default_key: str) -> dict[str, str]:
    """A list such as `local:vm-1-disk-0,size=4G`, in which one value may come without its key."""
    pairs = (part.partition("=") for part in text.split(",") if part)
    return {key if equals else default_key: value if equals else key for key, equals, value in pairs}


def parse_drive(text: str) -> Drive:
    options = parse_properties(text, "file")
    return Drive(options.pop("file", "") or options.pop("volume", ""), options)


def cache_mode(options: Mapping[str, str], storage: Mapping[str, Any]) -> str:
    """The one that QEMU gets for a drive with these options."""
    if (mode := options.get("cache", DEFAULT)) != DEFAULT:
        return mode
    return "writeback" if storage["type"] == "btrfs" and not storage.get("nocow") else "none"


def default_aio(drive: Drive, storage: Mapping[str, Any]) -> str:
    is_direct = cache_mode(drive.options, storage) in DIRECT_CACHE_MODES
    if storage["type"] in ("lvm", "cifs") or (storage["type"] == "rbd" and storage.get("krbd") and not is_direct):
        return "native" if is_direct else "threads"
    return "io_uring"


def parse_pending(text: str) -> VmConfig:
    lines = re.findall(r"^(cur|new|del) ([\w-]+): ?(.*?)\r?$", text, re.MULTILINE)
    return VmConfig(
        current={key: value for kind, key, value in lines if kind != "new"},
        next={key: value for kind, key, value in lines if kind != "del"},  # a key's `new` comes after its `cur`
    )


def parse_votes(text: str) -> Votes | None:
    total = re.search(r"^Total votes:\s+([0-9]+)", text, re.MULTILINE)
    needed = re.search(r"^Quorum:\s+([0-9]+)", text, re.MULTILINE)
    own = re.search(r"^\s*\w+\s+([0-9]+)\s.*\(local\)", text, re.MULTILINE)
    return Votes(int(total[1]), int(needed[1]), int(own[1])) if total and needed and own else None
