"""NVMe/TCP connections as sysfs shows them. One is known by its subsystem's NQN: `nvme1` changes with a reconnect.

The DH-CHAP keys lie beside these files, and are never read into bench.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bench.hosts import Files
from bench.model.cpusets import parse_cpu_list
from bench.model.errors import BenchError

_CONTROLLERS = "/sys/class/nvme"
_SHOWN = """subsysnqn transport address state queue_count sqsize kato hostnqn hostid reconnect_delay ctrl_loss_tmo
    fast_io_fail_tmo model tls_key"""
_NQN = re.compile(r"nqn\.[0-9A-Za-z._:+@-]{1,219}")


@dataclass(frozen=True)
class Namespace:
    number: int
    disk: str  # nvme1n1
    path_disk: str  # nvme1c1n1 under native multipath, which has the queues; else the same


@dataclass(frozen=True)
class Connection:
    controller: str
    shown: Mapping[str, str]
    namespaces: tuple[Namespace, ...]
    submitting: tuple[tuple[int, ...], ...]  # for each I/O queue, the CPUs whose requests it takes

    @property
    def subsystem(self) -> str:
        return self.shown.get("subsysnqn", "")

    @property
    def is_tcp(self) -> bool:
        return self.shown.get("transport") == "tcp"

    @property
    def state(self) -> str:
        return self.shown.get("state", "unknown")

    @property
    def io_queues(self) -> int:
        return max(int(self.shown.get("queue_count") or 0) - 1, 0)  # one is the admin queue

    @property
    def endpoint(self) -> dict[str, str]:
        return dict(re.findall(r"(\w+)=([^,]*)", self.shown.get("address", "")))

    @property
    def address(self) -> str:
        return self.endpoint.get("traddr", "")

    @property
    def port(self) -> str:
        return self.endpoint.get("trsvcid", "4420")

    @property
    def has_separate_queues(self) -> bool:
        """With write or poll queues, a CPU has several."""
        cpus = [cpu for own in self.submitting for cpu in own]
        return len(cpus) > len(set(cpus))

    def options(self) -> dict[str, str]:
        """The connect options that sysfs gives away, in the words of /dev/nvme-fabrics."""
        options = {"transport": "tcp", "nqn": self.subsystem}
        options |= {name: value for name, value in self.endpoint.items() if name != "src_addr"}
        for name in ("hostnqn", "hostid", "reconnect_delay", "ctrl_loss_tmo", "fast_io_fail_tmo"):
            if self.shown.get(name, "off") != "off":
                options[name] = self.shown[name]
        if self.shown.get("ctrl_loss_tmo") == "off":
            options["ctrl_loss_tmo"] = "-1"
        if "kato" in self.shown:
            options["keep_alive_tmo"] = self.shown["kato"]
        if "sqsize" in self.shown:
            options["queue_size"] = str(int(self.shown["sqsize"]) + 1)
        return options


def valid_nqn(text: str) -> str:
    if not _NQN.fullmatch(text):
        raise ValueError(f"{text[:80]!r} is not an NQN. `nvme discover` lists them, like nqn.2016-06.io.spdk:cnode1.")
    return text


def read_connections(files: Files) -> list[Connection]:
    """Every NVMe controller, whatever its transport."""
    each = f"{_CONTROLLERS}/nvme*"
    texts = files.read_all(
        *(f"{each}/{name}" for name in _SHOWN.split()), f"{each}/nvme*/nsid", f"{each}/nvme*/mq/*/cpu_list"
    )
    by_controller: dict[str, dict[str, str]] = {}
    for path, text in texts.items():
        controller, _, name = path.removeprefix(f"{_CONTROLLERS}/").partition("/")
        by_controller.setdefault(controller, {})[name] = text.strip()
    return [_connection(name, shown) for name, shown in by_controller.items()]


def connection_to(files: Files, subsystem: str) -> Connection | None:
    """The one connection to a subsystem, if there is any."""
    paths = [each for each in read_connections(files) if each.subsystem == subsystem]
    if len(paths) > 1:
        raise BenchError(
            f"{subsystem} is connected over {len(paths)} paths ({', '.join(each.controller for each in paths)}), and "
            "I/O could take any of them. Use a spare subsystem with one path."
        )
    if paths and not paths[0].is_tcp:
        raise BenchError(f"{subsystem} is attached by {paths[0].shown.get('transport')}. Name an NVMe/TCP subsystem.")
    return paths[0] if paths else None


def _connection(controller: str, shown: Mapping[str, str]) -> Connection:
    disks = sorted((int(text), name.split("/")[0]) for name, text in shown.items() if name.endswith("/nsid"))
    namespaces = tuple(Namespace(number, re.sub(r"c[0-9]+n", "n", disk), disk) for number, disk in disks)
    queues = f"{namespaces[0].path_disk}/mq/" if namespaces else "/"
    lists = {int(name.split("/")[2]): text for name, text in shown.items() if name.startswith(queues)}
    submitting = tuple(tuple(parse_cpu_list(lists[index])) for index in sorted(lists))
    return Connection(controller, shown, namespaces, submitting)
