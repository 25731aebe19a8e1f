"""What lets another process restore or resume a run. Later releases must read it: add fields, and rename none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bench.model.pace import AutoRounds, Pace


@dataclass(frozen=True)
class HostSpec:
    name: str = "local"
    ssh: str | None = None  # a destination, with any of ssh's options before it
    sudo: bool = False
    address: str | None = None  # for test traffic, where that is not the SSH address
    hypervisor: str | None = None  # for a VM: the scenario's name for the host that it runs on
    vm: str | None = None  # and its id there


@dataclass(frozen=True)
class Identity:
    """Which host a name led to."""

    machine: str  # a digest of the machine id, which clones share; empty where there is none
    name: str
    boot: str
    network: str  # the network namespace

    @property
    def running_system(self) -> tuple[str, ...]:
        """Equal for two names of one live host, and different for clones."""
        return (self.boot, self.network) if self.boot else (self.machine, self.name)

    def is_same_machine(self, other: Identity, *, has_journal: bool, any_namespace: bool = False) -> bool:
        """A host that has the run's journal may have been renamed. Without one, only its name tells it from a clone."""
        if self.machine != other.machine or (
            self.boot == other.boot and self.network != other.network and not any_namespace
        ):
            return False
        return self.name == other.name or (has_journal and bool(self.machine))


@dataclass(frozen=True)
class Position:
    """The trial that a run has reached."""

    done: int  # trials
    total: int
    round: int
    state: str
    point: str  # with its workload
    seconds_left: float
    at: float  # when, in seconds since 1970
    leader: str | None = None  # None unless a search is under way

    @property
    def stage(self) -> str:
        return f"round {self.round}" if self.leader is None else "searching"


class TrialWindows(NamedTuple):
    warmup: float | None
    max_warmup: float
    measure: float


class CleanUp(NamedTuple):
    host: str
    command: str


@dataclass
class Checkpoint:
    token: str = ""
    folder: str = ""  # the working directory
    source: str = ""
    leave_one_out: bool = False
    allowed: list[str] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)
    declined: list[str] = field(default_factory=list)  # optional vars given as `none`
    auto_cpus: dict[str, dict[str, str]] = field(default_factory=dict)
    windows: dict[str, TrialWindows] = field(default_factory=dict)  # by workload
    most_rounds: int = 0
    deadline: float | None = None  # of --budget, in seconds since 1970
    hosts: dict[str, HostSpec] = field(default_factory=dict)
    journals: dict[str, str] = field(default_factory=dict)  # by host: its state folder
    found: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and key: the starting values
    clean_ups: list[CleanUp] = field(default_factory=list)
    reboots: int = 0
    ending: str = ""  # while it is paused in its restore: the status to end with
    progress: Position | None = None
    log: str = ""
    identities: dict[str, Identity] = field(default_factory=dict)  # by host
    released: list[str] = field(default_factory=list)  # the changed hosts that have been verified and let go
    secrets: dict[str, str] = field(default_factory=dict)  # by secret var in use: its environment variable's name
    auto: AutoRounds | None = None
    pace: Pace | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Checkpoint:
        own = cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})
        own.windows = {name: TrialWindows(*each) for name, each in stored.get("windows", {}).items()}
        own.hosts = {name: HostSpec(**each) for name, each in stored.get("hosts", {}).items()}
        own.identities = {name: Identity(**each) for name, each in stored.get("identities", {}).items()}
        own.clean_ups = [CleanUp(*each) for each in own.clean_ups]
        own.progress = Position(**stored["progress"]) if own.progress else None
        own.auto = AutoRounds(*stored["auto"]) if own.auto else None
        own.pace = Pace.from_json(stored["pace"]) if own.pace else None
        return own
