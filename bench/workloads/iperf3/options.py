"""Which of iperf3's options a scenario may give, and what they ask for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from bench.model.cpusets import format_cpu_list
from bench.workloads.listeners import HostAddress, NetworkOptions
from bench.workloads.options import OnOff, OptionProblem, PinnedCpus, passing_on, read_by, whole_number

DEFAULT_PORT = 5201
UDP_BITRATE = "1M"  # iperf3's default, made visible
_MAX_PROCESSES = 256
# bench acts on these itself, and passes every other option to the client.
_OWN = {*NetworkOptions.model_fields, "client_cpu", "server_cpu", "existing_server", "port", "path_mtu", "processes"}
_ALIASES = {"bandwidth": "bitrate", "bidirectional": "bidir"}
_AMOUNT = r"[0-9]{1,15}(\.[0-9]{1,9})?[KMGTkmgt]?"
_REFUSED = {
    "bench sets the timing itself. Use `warmup:` and `measure:`": "time omit bytes blockcount",
    "bench sets it itself": """json json-stream format verbose debug forceflush timestamps title get-server-output
        one-off daemon connect-timeout""",
    "it names another file": "file logfile pidfile rsa-public-key-path rsa-private-key-path authorized-users-path",
    "bench pins each end itself. Use `client_cpu:` and `server_cpu:`": "affinity",
    "bench binds the server itself. Use `server_address:`": "bind bind-dev",
    "a test has two ends. Use `client:` and `server:`": "host",
}


def _matching(pattern: str, example: str) -> BeforeValidator:
    def match(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:60]!r} is not a value for it. Write it like {example}.")
        return text

    return read_by(match)


def _path_mtu(text: str) -> int | None:
    return None if text == "none" else whole_number(576, 65535)(text)


@passing_on(
    {
        "length window fq-rate pacing-timer": Annotated[str, _matching(_AMOUNT, "1400, 128K or 10M")],
        "congestion tos dscp flowlabel": Annotated[str, _matching(r"\w{1,32}", "16, 0x10, ef or bbr")],
        "set-mss": Annotated[int, read_by(whole_number(88, 9216))],
        "no-delay dont-fragment repeating-payload udp-counters-64bit skip-rx-copy": OnOff,
    }
)
class Iperf3Options(NetworkOptions):
    refused = _REFUSED

    client_cpu: PinnedCpus = Field(
        (),
        description='A CPU, `auto`, or a set such as `"6-7"`: one pinned process on each, summed. Default: `none`.',
    )
    server_cpu: PinnedCpus = Field((), description="As `client_cpu`. Two sets need the same size.")
    port: Annotated[int | None, read_by(whole_number(1, 65535 - _MAX_PROCESSES))] = Field(
        None, description="For a firewall. Several processes take the ports after it too. Default: a free one."
    )
    existing_server: HostAddress = Field(
        "",
        description=f"The address of a server that is already running, on `port` ({DEFAULT_PORT}). "
        "bench logs in to the client only.",
    )
    path_mtu: Annotated[int | None, read_by(_path_mtu)] = Field(
        None,
        description="Before each trial, a ping of this size must get through unfragmented, or the trial is not run. "
        "A link that is down gets 10 s to come back. Default: `none`.",
    )
    processes: Annotated[int, read_by(whole_number(1, _MAX_PROCESSES))] = Field(
        1,
        description="Pairs of client and server side by side, summed. They take the CPUs in turn. "
        "Default: 1, or one for each CPU.",
    )
    parallel: Annotated[int, read_by(whole_number(1, 128))] = Field(
        1, description="Streams in each process. Before iperf3 3.16 they share one thread. Default: 1."
    )
    bitrate: Annotated[str, _matching(f"{_AMOUNT}(/[0-9]{{1,4}})?", "100M or 10G, in bit/s")] = Field(
        "", description=f"In bit/s, for each stream. Default: no limit, or {UDP_BITRATE} for UDP."
    )
    reverse: OnOff = Field(False, description="The server sends. Default: off.")
    bidir: OnOff = Field(False, description="Both ends send. Default: off.")
    udp: OnOff = Field(False, description="UDP in place of TCP. Default: off.")
    zerocopy: OnOff = Field(False, description="The sender does not copy its data. Default: off.")

    @classmethod
    def proper_name(cls, typed: str) -> str:
        return typed if typed in _OWN else _ALIASES.get(typed, typed).replace("_", "-")

    def conflicts(self) -> Iterator[OptionProblem]:
        if len({len(self.client_cpu), len(self.server_cpu)} - {0, 1}) > 1:
            sets = f"{format_cpu_list(self.client_cpu)} and {format_cpu_list(self.server_cpu)}"
            text = f"The CPU sets {sets} cannot be paired. Give as many on each side, or one."
            yield OptionProblem("server_cpu", text)
        if self.process_count > _MAX_PROCESSES:
            yield OptionProblem("client_cpu", f"That is over {_MAX_PROCESSES} processes. Give fewer CPUs.")
        if self.reverse and self.bidir:
            yield OptionProblem("reverse", "A test is `reverse` or `bidir`, not both. Keep one.")
        if self.existing_server and (self.server_cpu or self.server_address or "server" in self.model_fields_set):
            text = "bench does not start an existing server. Leave out `server`, `server_cpu` and `server_address`."
            yield OptionProblem("existing_server", text)

    @property
    def process_count(self) -> int:
        """Each CPU of a set gets a process, because before 3.16 iperf3's parallel streams share a thread."""
        return max(len(self.client_cpu), len(self.server_cpu), self.processes)

    def client_arguments(self) -> Iterator[str]:
        defaults = {"bitrate": UDP_BITRATE} if self.udp else {}
        for name, value in (defaults | self.given()).items():
            if value and name not in _OWN:
                yield from [f"--{name}"] if value is True else [f"--{name}", str(value)]
