"""Which of iperf3's options a scenario may give, and what they ask for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.errors import did_you_mean
from bench.model.quantities import parse_switch
from bench.workloads.base import OptionProblem
from bench.workloads.common import pinned_cpus, whole_number
from bench.workloads.listeners import is_address

DEFAULT_PORT = 5201
UDP_BITRATE = "1M"  # iperf3's default, made visible
_MAX_PROCESSES = 256
_OWN = (
    "client",
    "server",
    "client_cpu",
    "server_cpu",
    "server_address",
    "existing_server",
    "port",
    "path_mtu",
    "processes",
)
_SWITCHES = """reverse bidir udp zerocopy no-delay dont-fragment repeating-payload udp-counters-64bit skip-rx-copy"""
_ALIASES = {"bandwidth": "bitrate", "bidirectional": "bidir"}
_REFUSED = {
    "bench sets the timing itself. Use `warmup:` and `measure:`": "time omit bytes blockcount",
    "bench sets it itself": """json json-stream format verbose debug forceflush timestamps title get-server-output
        one-off daemon connect-timeout""",
    "it names another file": "file logfile pidfile rsa-public-key-path rsa-private-key-path authorized-users-path",
    "bench pins each end itself. Use `client_cpu:` and `server_cpu:`": "affinity",
    "bench binds the server itself. Use `server_address:`": "bind bind-dev",
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}


def _matching(pattern: str, example: str) -> Callable[[str], str]:
    def match(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:60]!r} is not a value for it. Write it like {example}.")
        return text

    return match


def _address(text: str) -> str:
    if not is_address(text):
        raise ValueError(f"{text[:60]!r} is neither a host name nor an IP address.")
    return "" if text == "auto" else text


def _cpus(text: str) -> str:
    return ",".join(map(str, pinned_cpus(text)))


_AMOUNT = r"[0-9]{1,15}(\.[0-9]{1,9})?[KMGTkmgt]?"
_READERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(_SWITCHES.split(), lambda text: "on" if parse_switch(text) else ""),
    **dict.fromkeys(("client", "server"), str),
    **dict.fromkeys(("client_cpu", "server_cpu"), _cpus),
    **dict.fromkeys(("server_address", "existing_server"), _address),
    **dict.fromkeys(("length", "window", "fq-rate", "pacing-timer"), _matching(_AMOUNT, "1400, 128K or 10M")),
    **dict.fromkeys(("tos", "dscp", "flowlabel", "congestion"), _matching(r"\w{1,32}", "16, 0x10, ef or bbr")),
    "bitrate": _matching(f"{_AMOUNT}(/[0-9]{{1,4}})?", "100M or 10G, in bit/s"),
    "processes": whole_number(1, _MAX_PROCESSES),
    "parallel": whole_number(1, 128),
    "set-mss": whole_number(88, 9216),
    "port": whole_number(1, 65535 - _MAX_PROCESSES),
    "path_mtu": lambda text: "" if text == "none" else whole_number(576, 65535)(text),
}


def _name(typed: str) -> str:
    return typed if typed in _OWN else _ALIASES.get(typed, typed).replace("_", "-")


def problems(options: Mapping[str, str]) -> Iterator[OptionProblem]:
    found = list(_problems_of_each(options))
    yield from found
    if found:
        return
    request = Request.of(options)
    counts = {len(request.client_cpus), len(request.server_cpus)} - {0, 1}
    if len(counts) > 1:
        sets = f"{format_cpu_list(request.client_cpus)} and {format_cpu_list(request.server_cpus)}"
        yield OptionProblem("server_cpu", f"The CPU sets {sets} cannot be paired. Give as many on each side, or one.")
    if request.processes > _MAX_PROCESSES:
        yield OptionProblem("client_cpu", f"That is over {_MAX_PROCESSES} processes. Give fewer CPUs.")
    if "reverse" in request.passed and "bidir" in request.passed:
        yield OptionProblem("reverse", "A test is `reverse` or `bidir`, not both. Keep one.")
    if request.existing_server and (request.server_cpus or request.server_address or "server" in options):
        text = "bench does not start an existing server. Leave out `server`, `server_cpu` and `server_address`."
        yield OptionProblem("existing_server", text)


def _problems_of_each(options: Mapping[str, str]) -> Iterator[OptionProblem]:
    seen: set[str] = set()
    for typed, text in options.items():
        name = _name(typed)
        if name in _REASONS:
            yield OptionProblem(typed, f"iperf3's option '{typed}' is refused: {_REASONS[name]}.")
        elif name not in _READERS:
            nearest = "Use `client:` and `server:`." if name == "host" else did_you_mean(typed, _READERS)
            yield OptionProblem(typed, f"{typed[:60]!r} is not an iperf3 option that bench passes on. {nearest}")
        elif name in seen:
            yield OptionProblem(typed, f"'{typed}' is given under another name too. Keep one.")
        else:
            try:
                _READERS[name](text.strip())
            except ValueError as error:
                yield OptionProblem(typed, f"{typed}: {error}")
        seen.add(name)


@dataclass(frozen=True)
class Request:
    """Valid options, read."""

    client: str
    server: str
    client_cpus: list[int]
    server_cpus: list[int]
    server_address: str
    existing_server: str
    port: int | None
    path_mtu: int | None
    fewest_processes: int
    passed: Mapping[str, str]  # for the client

    @staticmethod
    def of(options: Mapping[str, str]) -> Request:
        given = {_name(typed): _READERS[_name(typed)](text.strip()) for typed, text in options.items()}
        return Request(
            options.get("client", "local"),
            options.get("server", "local"),
            parse_cpu_list(given.get("client_cpu", "")),
            parse_cpu_list(given.get("server_cpu", "")),
            given.get("server_address", ""),
            given.get("existing_server", ""),
            int(given["port"]) if "port" in given else None,
            int(given["path_mtu"]) if given.get("path_mtu") else None,
            int(given.get("processes", 1)),
            {name: value for name, value in given.items() if value and name not in _OWN},
        )

    @property
    def processes(self) -> int:
        """One on each CPU of a set: before 3.16, iperf3's parallel streams share a thread."""
        return max(len(self.client_cpus), len(self.server_cpus), self.fewest_processes)

    @property
    def protocol(self) -> str:
        return "udp" if "udp" in self.passed else "tcp"

    @property
    def streams(self) -> int:
        return self.processes * int(self.passed.get("parallel", 1))

    def arguments(self) -> list[str]:
        passed = {"bitrate": UDP_BITRATE, **self.passed} if self.protocol == "udp" else self.passed
        switches = _SWITCHES.split()
        return [
            word for name, value in passed.items() for word in (f"--{name}", *([] if name in switches else [value]))
        ]
