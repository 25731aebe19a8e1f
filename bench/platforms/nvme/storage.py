"""NVMe/TCP as storage: its section of `bench inspect`, and the disk behind `nvme:NQN/NAMESPACE`."""

from __future__ import annotations

import re

from bench.hosts import Files
from bench.platforms.nvme.chain import read_nvme_section
from bench.platforms.nvme.connections import read_connections
from bench.system.storage import RemoteDisk, Storage


class NvmeTcp(Storage):
    name = "nvme"
    inspect = staticmethod(read_nvme_section)

    def find_disk(self, files: Files, name: str) -> RemoteDisk | None:
        if not (named := re.fullmatch(r"nvme:(nqn\.[^/]+)(?:/([0-9]{1,10}))?", name)):
            return None
        paths = [each for each in read_connections(files) if each.subsystem == named[1]]
        disks = (f"/dev/{it.disk}" for each in paths for it in each.namespaces if it.number == int(named[2] or 1))
        return RemoteDisk(bool(paths), next(disks, None), "Connect it, or let the knob `nvme_connection` do so.")
