"""An NVMe/TCP connection and its number of I/O queues, which only a new connection can change."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from shlex import quote
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, field_validator

from bench.hosts import Host
from bench.knobs import PLAIN_WORDS, Change, Knob, Persistence, Reading, Setting
from bench.knobs.cpu import online_cpus
from bench.model.arguments import Arguments, Words
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Consent, Finding
from bench.platforms.nvme.connections import Connection, connection_to, read_connections, valid_nqn
from bench.platforms.nvme.queues import Trace, trace_queues
from bench.system.flows import plain_address
from bench.system.holders import HOLDERS_SCRIPT, holders
from bench.system.nic_queues import count_queues
from bench.system.routing import egress_to
from bench.system.topology import CPU, cpus_in

_NONE, _DEFAULT, _MATCH = "none", "default", "match"
_SWITCHES = ("hdr_digest", "data_digest", "disable_sqflow")
_VALUED = """hostnqn hostid host_traddr host_iface queue_size keep_alive_tmo reconnect_delay ctrl_loss_tmo
    fast_io_fail_tmo tos"""
_KEY_FILES = ("secret_file", "ctrl_secret_file")

Nqn = Annotated[str, AfterValidator(valid_nqn)]


class ConnectionArguments(Arguments):
    subsystem: Nqn = Field(description="The subsystem's NQN.")
    io_queues: str = Field(_DEFAULT, description="A number, `default` (one per online CPU) or `match` (to the NIC).")
    address: str = Field("", description="The target's IP address, for a subsystem that is not connected.")
    port: int = Field(4420, ge=1, le=65535, description="The target's port.")
    nic_queues: int | None = Field(None, ge=1, description="For `match`. Default: those of the NIC towards the target.")
    options: Words = Field((), description="Connect options in the kernel's words: `hdr_digest queue_size=256`.")
    secret_file: str = Field("", description="A file on the host with its DH-CHAP key, for a new connection.")
    ctrl_secret_file: str = Field("", description="The same for the controller's key.")
    spellings: ClassVar = {"nqn": "subsystem", "queues": "io_queues", "nr_io_queues": "io_queues", "traddr": "address"}

    @field_validator("io_queues", mode="before")
    @classmethod
    def _count(cls, given: object) -> str:
        if not re.fullmatch(rf"[1-9][0-9]{{0,4}}|{_DEFAULT}|{_MATCH}", text := str(given).lower()):
            raise ValueError(f"{text[:40]!r} is no queue count. Give a number from 1, `{_DEFAULT}` or `{_MATCH}`.")
        return text

    @field_validator("address")
    @classmethod
    def _address(cls, given: str) -> str:
        return given and plain_address(given)

    @field_validator("options")
    @classmethod
    def _known_options(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        for name, equals, value in (word.partition("=") for word in given if word != _NONE):
            if "secret" in name or "DHHC" in name + value:
                raise ValueError("A key in a scenario would be stored with the run. Name its file in `secret_file`.")
            if name not in (*_SWITCHES, *_VALUED.split()):
                raise ValueError(f"There is no option '{name}'. {did_you_mean(name, (*_SWITCHES, *_VALUED.split()))}")
            if (name in _SWITCHES) == bool(equals) or (equals and not re.fullmatch(r"[0-9A-Za-z._:+@-]+", value)):
                raise ValueError(f"Write {name} as {'that word alone' if name in _SWITCHES else f'{name}=VALUE'}.")
        return tuple(word for word in given if word != _NONE)

    @field_validator(*_KEY_FILES)
    @classmethod
    def _path(cls, given: str) -> str:
        if given not in ("", _NONE) and not given.startswith("/"):
            raise ValueError("Give the whole path of a file on the host, never the key itself.")
        return "" if given == _NONE else given


class NvmeConnection(Knob[ConnectionArguments]):
    """Set an NVMe/TCP connection's number of I/O queues, or make a connection for the run.

    It disconnects and connects again with every other parameter kept, keys included, which stay on the host. It refuses
    a subsystem that is mounted, held or open, has several paths, has write or poll queues, or uses TLS. A subsystem
    that is not connected needs `address`, and is disconnected when the run ends. The disk may get another name: give
    fio `filename: nvme:NQN/NAMESPACE`. `match` is the smaller of online CPUs and NIC queues, and uses the kernel's
    `match_hw_queues` where that exists.
    """

    name = "nvme_connection"
    machine_wide = True
    arguments = ConnectionArguments
    example = "{subsystem: $subsystem, io_queues: 8}"
    stored_forms: ClassVar = dict.fromkeys(("subsystem", "options", "keys", *_KEY_FILES), PLAIN_WORDS)

    def find(self, host: Host, arguments: ConnectionArguments) -> list[Change]:
        nqn, connection = arguments.subsystem, connection_to(host, arguments.subsystem)
        where = {"subsystem": nqn, **{name: getattr(arguments, name) for name in _KEY_FILES}}
        if connection:
            trace = trace_queues(host, connection)
            options = _options_to_keep(host, connection, trace, arguments)
            where |= {"keys": "in sysfs"} if trace.uses_keys else {}
        elif arguments.address:
            options = {"transport": "tcp", "nqn": nqn, "traddr": arguments.address, "trsvcid": str(arguments.port)}
        else:
            connected = [each.subsystem for each in read_connections(host) if each.is_tcp]
            raise BenchError(f"{nqn} is not connected. Give `address` to connect it. {did_you_mean(nqn, connected)}")
        options |= {name: value for name, _, value in (word.partition("=") for word in arguments.options)}
        where["options"] = ",".join(f"{name}={value}" if value else name for name, value in options.items())
        setting = Setting(self.name, f"{nqn} I/O queues", where, transient="keys" in where)
        return [Change(setting, _wanted(host, arguments, options["traddr"]), frozenset({Consent.RESTARTS}))]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        connections = {each.subsystem: each for each in read_connections(host)}
        readings = {}
        for setting in settings:
            if connection := connections.get(setting.where["subsystem"]):
                readings[setting] = Reading(_described(host, connection))
            # Keys that a reboot has taken cannot be given again.
            elif "keys" not in setting.where or host.glob(_kept(setting.where["subsystem"])):
                readings[setting] = Reading(_NONE)
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        count, _, remark = value.replace("(", "").replace(")", "").partition(" ")
        # The kernel heeds match_hw_queues only without a count.
        asked = "" if _DEFAULT in (count, remark) else f",{remark or f'nr_io_queues={count}'}"
        nqn = setting.where["subsystem"]
        given = {"nqn": nqn, "count": count, "asked": asked, "kept": _kept(nqn)}
        given |= {name: setting.where[name] for name in ("options", *_KEY_FILES)}
        return "\n".join(
            [
                "(" + " ".join(f"{name}={quote(text)}" for name, text in given.items()),
                f"users_of() (real=$1\n{HOLDERS_SCRIPT})",
                files(__package__).joinpath("reconnect.sh").read_text() + ")",
            ]
        )

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return found.endswith(f"({_DEFAULT})") if wanted == _DEFAULT else wanted.split()[:1] == found.split()[:1]

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(needs_unit=True)

    def brings_about(self, old: str | None) -> bool:
        return old == _NONE

    def check(self, host: Host, arguments: ConnectionArguments, run_seconds: float) -> Iterator[Finding]:
        connection = connection_to(host, arguments.subsystem)
        if connection is None:
            if not host.run("[ -d /sys/module/nvme_tcp ] || modprobe -n nvme-tcp", check=False).ok:
                yield Finding(f"{host.name} has no nvme-tcp module. Install the kernel's extra modules.", blocks=True)
            for path in filter(None, (getattr(arguments, name) for name in _KEY_FILES)):
                if not host.run(["test", "-s", path], check=False).ok:
                    yield Finding(f"{host.name}: the key file {path} is missing or empty. Check it.", blocks=True)
            return
        (change,) = self.find(host, arguments)
        if not self.same(change.setting, change.value or "", _described(host, connection)):
            for namespace in connection.namespaces:
                if users := holders(host, f"/dev/{namespace.disk}"):
                    text = f"{host.name}: /dev/{namespace.disk} is in use, so it cannot be reconnected: {users}."
                    yield Finding(f"{text} Release it, or name a spare subsystem and its address.", blocks=True)


def _kept(nqn: str) -> str:
    return f"/run/bench-nvme-{hashlib.sha256(nqn.encode()).hexdigest()[:12]}"


def _described(host: Host, connection: Connection) -> str:
    """A target may grant fewer queues than there are CPUs. A default connection then leaves a note of the number."""
    if connection.state != "live":
        return connection.state
    count = str(connection.io_queues)
    note = f"{_kept(connection.subsystem)}.default"
    texts = host.read_all(f"{CPU}/online", note)
    defaults = (str(len(cpus_in(texts.get(f"{CPU}/online")))), texts.get(note))
    return f"{count} ({_DEFAULT})" if count in defaults else count


def _options_to_keep(
    host: Host, connection: Connection, trace: Trace, arguments: ConnectionArguments
) -> dict[str, str]:
    nqn = connection.subsystem
    if arguments.address and arguments.address != plain_address(connection.address):
        raise BenchError(f"{nqn} is connected at {connection.address}, not {arguments.address}. Give that address.")
    if connection.shown.get("tls_key", "").strip("0"):
        raise BenchError(f"{nqn} is connected with TLS, which bench could not set up again. Use a spare subsystem.")
    if trace.hidden_options is None:
        users = filter(None, (holders(host, f"/dev/{each.disk}") for each in connection.namespaces))
        why = next((f"it is in use: {text}" for text in users), f"its digests are not known: {trace.why_no_flow}")
        raise BenchError(f"{nqn} cannot be connected again as it is, since {why}. Use a spare subsystem.")
    return connection.options() | dict(trace.hidden_options)


def _wanted(host: Host, arguments: ConnectionArguments, address: str) -> str:
    if arguments.io_queues == _DEFAULT:
        return _DEFAULT
    cpus = len(online_cpus(host))
    if arguments.io_queues != _MATCH:
        if int(arguments.io_queues) > cpus:
            raise BenchError(f"The kernel makes at most one I/O queue per online CPU. Give {cpus} or fewer.")
        return arguments.io_queues
    option = re.search(r"match[-_]hw[-_]queues", host.read("/dev/nvme-fabrics") or "")
    egress = egress_to(host, address) if option or not arguments.nic_queues else None
    on_the_way = count_queues(host, egress.interface) if egress and egress.interface != "lo" else None
    if not (nic_queues := arguments.nic_queues or on_the_way):
        raise BenchError(f"No NIC carries the traffic to {address}. Give `nic_queues`, or a number in `io_queues`.")
    return str(min(cpus, nic_queues)) + (f" ({option[0]})" if option and nic_queues == on_the_way else "")
