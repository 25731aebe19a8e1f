"""Storage that a host connects to over a network. A platform fills this contract in its module `storage`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from bench.hosts import Files
from bench.model.registry import platform_parts


@dataclass(frozen=True)
class Section:
    """A part of what `bench inspect` shows."""

    json: Mapping[str, object]  # keys for the top level of the JSON object
    lines: list[str]


@dataclass(frozen=True)
class RemoteDisk:
    connected: bool
    device: str | None  # its path now; None if the connection has no such disk
    how_to_connect: str


class Storage(ABC):
    name: ClassVar[str]
    prefix: ClassVar[str]  # of the names of its disks
    tcp_ports: ClassVar[Mapping[str, str]] = {}  # those that its servers usually listen on, each with its protocol

    @abstractmethod
    def inspect(self, files: Files) -> Section: ...

    @abstractmethod
    def find_disk(self, files: Files, name: str) -> RemoteDisk | None:
        """The disk behind a name that outlives a reconnect. None if the name is not of this storage's form."""


@cache
def all_storage() -> list[Storage]:
    return platform_parts(Storage, "storage")


def names_a_remote_disk(name: str) -> bool:
    return any(name.startswith(storage.prefix) for storage in all_storage())
