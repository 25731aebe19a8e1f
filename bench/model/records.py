"""What a run leaves behind. The runner and the importers make these; the store keeps them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

from bench.model.checkpoint import Checkpoint
from bench.model.goal import Goal
from bench.model.inputs import Inputs
from bench.model.metrics import DeclaredMetric
from bench.model.owner import Owner

StateKind = Literal["as-found", "baseline", "step", "variant", "reference", "candidate"]
# Only `ok` counts. A probe looks for slow effects, and `search` is a good trial of a candidate.
TrialStatus = Literal["ok", "failed", "invalid", "probe", "search"]
RunStatus = Literal["running", "done", "failed", "interrupted", "paused", "died", "imported"]


@dataclass(frozen=True)
class Metric:
    """One figure of a measurement window, in the unit that `bench.model.metrics` gives for its name."""

    name: str
    value: float
    direction: str = ""
    host: str = ""  # only the metric `cpu` has a host
    unit: str = ""  # only for a name that `bench.model.metrics` does not know


@dataclass(frozen=True)
class Sample:
    """One interval of a trial, which ends `at` seconds after the warm-up began."""

    at: float
    warmup: bool
    values: Mapping[str, float]  # by metric name
    direction: str = ""


@dataclass(frozen=True)
class Counter:
    """One telemetry figure over a trial's window or, with `at`, over the second that ends then.

    Per `cpu`: `busy`, `softirq` and `steal` (fractions of the time), `nic_interrupts` (1/s), `tool` (the share of
    the tool's threads seen there) and `mhz`. Per `device`: `drops` (count), `nic_temperature` and `cpu_temperature`
    (°C). Per host: `retransmits` (count).
    """

    host: str
    name: str
    value: float
    cpu: int | None = None
    device: str = ""
    at: float | None = None


@dataclass(frozen=True)
class Measurement:
    """What a tool gave in one trial. With an `error`, which is the tool's own reason, the trial failed."""

    metrics: Sequence[Metric] = ()
    samples: Sequence[Sample] = ()
    command: str = ""
    raw_output: str = ""
    tool_version: str = ""
    error: str = ""
    warnings: Sequence[str] = ()


class Slot(NamedTuple):
    """The place of one trial in a run."""

    state: str
    round: int
    workload: str
    point: str


class Attempt(NamedTuple):
    state: str
    round: int
    workload: str
    point: str
    status: TrialStatus

    @property
    def slot(self) -> Slot:
        return Slot(self.state, self.round, self.workload, self.point)


@dataclass(frozen=True)
class TrialRecord:
    """One attempt. Only `ok` ones count, and a state has at most one of those per round, workload and point."""

    state: str
    round: int  # from 1
    workload: str
    point: str  # as shown: `bs=4k`
    status: TrialStatus
    measurement: Measurement
    tool: str = ""
    load: str = ""  # matches points across runs: see `bench.model.loads`
    reason: str = ""  # why it is failed or invalid
    started_at: datetime | None = None  # UTC
    warmup: float | None = None
    measure: float | None = None
    boot: int = 0  # how many reboots the run had made before it
    telemetry: Sequence[Counter] = ()


@dataclass(frozen=True)
class SettingRecord:
    """A setting that a state sets. Its knob can write it again from `key`, `where` and `new`."""

    step: str
    host: str
    knob: str
    key: str
    old: str | None  # the value before that step; None if the setting did not exist yet
    new: str
    status: Literal["changed", "unchanged", "refused"] = "changed"
    note: str = ""
    where: Mapping[str, str] = field(default_factory=dict)
    restart: str = ""
    reboot: bool = False
    consents: Sequence[str] = ()
    # This is the value before the run, which differs from `old` if an earlier step changed it. It is None if the
    # setting did not exist then, and in runs of releases that did not store it.
    found: str | None = None
    transient: bool = False


@dataclass(frozen=True)
class StateRecord:
    name: str
    kind: StateKind = "step"
    parent: str | None = None  # it is compared with this state: the rung below, or the rung that it varies
    description: str = ""
    steps: Sequence[str] = ()  # the steps in force, lowest first
    leaves_out: str | None = None  # of a `--leave-one-out` variant: the step that it lacks
    swept: Mapping[str, str] = field(default_factory=dict)  # of a variant made by `each:`, such as {"queues": "8"}
    boot_side: int = 0  # states that differ in this are parted by a reboot
    skipped: str = ""  # why it was not measured
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by workload; a list is a sweep
    settings: Sequence[SettingRecord] = ()  # the settings of all its steps, in the order applied
    # By restart or reboot: a name for the values that it brings, unless they are as found. Older runs have none.
    sides: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SearchRecord:
    """What `bench tune` searched. Its candidates are no states of the run: `bench.model.search` names them."""

    values: Mapping[str, Sequence[str]]  # by var
    base: str  # the state that it stands on
    slow: Sequence[str] = ()  # the vars that need a restart or a reboot
    settings: Sequence[SettingRecord] = ()  # all that it may write
    pick: Mapping[str, str] | None = None  # in the order of its steps; None until the search has ended
    seconds: float = 0  # that were left to confirm the pick
    inner_rounds: int = 0  # of its lower steps, if that time was too short for all to get as many as the pick
    linked: Sequence[Sequence[str]] = ()  # the vars of each item and option. It is applied once all of them change


class HostEnvironment(TypedDict, total=False):
    """What a host was like when a run began. It is stored and shown as JSON, with any sections that a plugin adds."""

    facts: dict[str, Any]  # text by label
    tools: dict[str, Any]  # versions by name
    topology: dict[str, Any]  # as `bench inspect --json`
    doctor: list[dict[str, Any]]  # as `bench doctor --json`
    private: list[str]  # the names, addresses and serial numbers that --redact hides


@dataclass(frozen=True)
class RunRecord:
    name: str
    status: RunStatus
    states: Sequence[StateRecord]  # in ladder order, then variants and references
    number: int = 0  # given by the store
    label: str | None = None
    description: str = ""
    scenario_text: str = ""
    vars: Mapping[str, Any] = field(default_factory=dict)
    bench_version: str = ""
    quick: bool = False
    extended: bool = False  # rounds were added after it had finished
    rounds: int = 0
    precision: float | None = None  # the half-width at which it stops adding rounds
    planned_trials: int = 0
    seed: int = 0
    started_at: datetime | None = None  # UTC
    finished_at: datetime | None = None
    environment: Mapping[str, HostEnvironment] = field(default_factory=dict)  # by host
    warnings: Sequence[str] = ()
    restored: bool = True  # False from before the first change until every host is back
    owner: Owner | None = None  # the process that runs it
    checkpoint: Checkpoint | None = None  # None for an imported run
    notes: str = ""
    tags: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)  # of an imported run: file names by digest of content
    goal: Goal | None = None  # None in a run from before there were goals, which keeps the headlines that it had
    metrics: Mapping[str, Mapping[str, DeclaredMetric]] = field(default_factory=dict)  # by workload and name
    inputs: Inputs = field(default_factory=Inputs)
    auto_rounds: bool = False
    search: SearchRecord | None = None
    fleet: str | None = None  # the uid of its fleet
    member: str | None = None  # its host's name in that fleet's inventory


def plain(value: Any) -> Any:
    """Converts a value that `json.dumps` cannot write by itself."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)
