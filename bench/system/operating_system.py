"""A system other than Linux. A platform fills this contract in its module `operating_system`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar, NamedTuple

from bench.model.records import Counter
from bench.model.registry import platform_parts


class TrialTelemetry(NamedTuple):
    busy_cores: float | None
    counters: list[Counter]


class OperatingSystem(ABC):
    name: ClassVar[str]  # as `uname -s` prints it
    facts: ClassVar[Mapping[str, str]]  # by label, the command that prints a fact; `memory` is in KiB

    @abstractmethod
    def telemetry_script(self, interfaces: Sequence[str], opens_in: float, measure: float) -> str:
        """Shell text that records one trial's window and then ends. It is empty if the window is too short."""

    @abstractmethod
    def read_telemetry(self, host: str, output: str) -> TrialTelemetry: ...


@cache
def other_systems() -> dict[str, OperatingSystem]:
    return {each.name: each for each in platform_parts(OperatingSystem, "operating_system")}
