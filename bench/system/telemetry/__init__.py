"""What a host's CPUs and NICs did during a trial. One script on the host records it, so nothing polls from outside."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files

from bench.hosts import Host
from bench.hosts.process import Process
from bench.system.operating_system import TrialTelemetry, other_systems
from bench.system.ports import watched_ports
from bench.system.telemetry.counters import summarise
from bench.system.telemetry.readings import parse_readings

_RECORD = files(__name__).joinpath("record.sh").read_text()
_LAST_READING_SECONDS = 5.0  # a script that ends by itself may do so just after the tool


@dataclass(frozen=True)
class Recording:
    """A recorder's script under way. Without a process it gives nothing."""

    _process: Process | None = None
    _interpret: Callable[[str], TrialTelemetry] = lambda output: TrialTelemetry(None, [])
    _wait_seconds: float = 0  # for a script that ends by itself

    def output(self) -> str:
        """What the script has printed so far."""
        return self._process.output() if self._process else ""

    def finish(self) -> TrialTelemetry:
        """Call it as soon as the tool has ended."""
        if self._process is None:
            return TrialTelemetry(None, [])
        self._process.ends_within(self._wait_seconds)
        return self._interpret(self._process.stop().stdout)

    def abandon(self) -> None:
        if self._process is not None:
            self._process.stop()


class Recorder:
    """Serves one host for a whole run. `root` is where its /proc and /sys are."""

    def __init__(self, host: Host, interfaces: Sequence[str], each_second: bool = False, *, root: str = "") -> None:
        self._host = host
        self._interfaces = interfaces
        self._each_second = each_second
        self._root = root

    @cached_property
    def ports(self) -> list[str]:
        return watched_ports(self._host, self._interfaces)

    def start(self, tag: str, opens_in: float, measure: float) -> Recording:
        """Call it just before the tool starts, whose processes carry `tag` as $BENCH_TRIAL."""
        host, limit = self._host, (opens_in + measure) * 1.1 + 60
        if host.system == "Linux":
            return Recording(
                host.start(self._script(tag, opens_in, measure), limit=limit),
                lambda output: summarise(parse_readings(output), host.name, self.ports, opens_in, measure),
            )
        system = other_systems().get(host.system)
        if system and (script := system.telemetry_script(self._interfaces, opens_in, measure)):
            return Recording(
                host.start(script, limit=limit), partial(system.read_telemetry, host.name), _LAST_READING_SECONDS
            )
        return Recording()

    def _script(self, tag: str, opens_in: float, measure: float) -> str:
        # Just inside the edges the tool is sure to be at work, and the last reading adds nothing to the trial's time.
        margin = min(max(measure / 20, 0.1), measure / 4, 0.5)
        closes = opens_in + measure - margin
        times = {
            "opens": opens_in + margin,
            "closes": closes,
            "next": opens_in + 1 if self._each_second else closes,
            "step": 1,
            "overtime": margin + max(measure / 4, 0.25),
        }
        given = [f"{name}={round(seconds * 100)}" for name, seconds in times.items()]
        given += [f"root={shlex.quote(self._root)}", f"tag={shlex.quote(tag)}"]
        return f"{' '.join(given)}\nset -- {shlex.join(self.ports)}\n{_RECORD}"
