"""What a workload's tool is: it checks options, builds the command, starts it and reads the outcome."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from bench.hosts import Host, Process
from bench.model.findings import Consent, Finding
from bench.model.metrics import DeclaredMetric, ExpectedMetric
from bench.model.quantities import duration_setting
from bench.model.records import Measurement
from bench.workloads.options import OptionProblem, Options

UNSET = "null"  # the value of an option that a scenario takes out of a tool's own file


class InputSource(Protocol):
    """The files and environment variables that options refer to. What is read here is stored with the run."""

    def find(self, names: Sequence[str]) -> str | None: ...
    def read(self, name: str) -> str: ...
    def variable(self, name: str) -> str | None: ...


@dataclass(frozen=True)
class Job:
    """One point of one workload in one state. Options are the text that the user typed."""

    workload: str
    options: Mapping[str, str]
    warmup: float  # seconds; may be 0
    measure: float
    interval: float = 1.0  # of samples
    inputs: InputSource | None = field(default=None, repr=False, compare=False)
    metrics: Mapping[str, ExpectedMetric] = field(default_factory=dict)  # those that the scenario declares
    before_trial: str = ""  # shell text, which the runner runs
    longest: float = 0  # where `rounds: auto` has shortened the windows: the scenario's, which a program may still take

    @property
    def limit(self) -> float:
        """The seconds after which a tool counts as hung: its windows and a margin."""
        return max(self.warmup + self.measure, self.longest) * 1.05 + duration_setting("BENCH_HANG_MARGIN", "20s")


@dataclass(frozen=True)
class Session:
    """What the runner lends a tool."""

    hosts: Mapping[str, Host]
    token: str  # unique to the run and kept when it is resumed, for naming scratch files
    allowed: frozenset[Consent] = frozenset()
    tag: str = ""  # unique to the trial
    # Call before making something on a host: (host, shell text that removes it). It runs however the run ends.
    clean_up: Callable[[str, str], None] = lambda host, command: None
    # Call once, just before starting the measuring process, with how much later than `warmup` seconds from now
    # the window is expected to open. Telemetry and the progress bar time themselves by it.
    starting: Callable[[float], None] = lambda lead: None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # by var; `start` puts them for their marks

    def start(self, host: str, command: str | Sequence[str], limit: float) -> Process:
        return self.hosts[host].start(command, limit=limit, tag=self.tag, secrets=self.secrets)


class Workload(ABC):
    """One instance serves a whole run, so it may remember what it has prepared."""

    name: ClassVar[str]  # the scenario's `tool:`
    example: ClassVar[str] = ""  # options in YAML, for `bench workloads`, which also prints the class's docstring
    options_model: ClassVar[type[Options]] = Options  # for `bench workloads`
    host_options: ClassVar[tuple[str, ...]] = ("host",)  # options that name a host; left out, each is `local`
    other_host_option: ClassVar[str] = ""  # what `host:` means where it names none of the scenario's hosts
    shell_options: ClassVar[tuple[str, ...]] = ()  # shell text, in which a var's value arrives quoted
    cpu_options: ClassVar[Mapping[str, str]] = {}  # where `auto` may stand for one CPU -> the option naming its host
    file_option: ClassVar[str] = ""  # names a file of the tool's own, whose sections take options as `section.option`
    measures: ClassVar[tuple[str, ...]] = ()  # every metric that it may give, if that is known before it runs
    overhead: ClassVar[float] = 0.2  # seconds per trial beyond its windows, for the plan's estimate
    finest_window: ClassVar[float] = 1.0  # `rounds: auto` gives it multiples of this many seconds
    runs_whole_seconds: ClassVar[bool] = False  # the warm-up and the window together are rounded up to those
    may_keep_own_time: ClassVar[bool] = False  # internal: it may ignore the windows
    declared_metrics: ClassVar[Mapping[str, DeclaredMetric]] = {}  # its own, under names that bench does not know
    reads_any_output: ClassVar[bool] = False  # internal: it obeys `match` and `unit` in `Job.metrics`

    @abstractmethod
    def validate(self, job: Job) -> Iterable[OptionProblem]:
        """Everything wrong with the options. Pure and quick: it is called for every point of every state."""

    @abstractmethod
    def run(self, job: Job, session: Session) -> Measurement:
        """One trial. A tool's failure is the measurement's `error`; HostLost is left to the runner."""

    def hosts(self, job: Job) -> list[str]:
        return list(dict.fromkeys(job.options.get(option, "local") for option in self.host_options))

    def sweeps(self, job: Job) -> Mapping[str, tuple[str, ...]]:
        """The sweeps that the tool adds to the scenario's. The job may have problems, and lacks its swept options."""
        return {}

    def lone_sections(self, job: Job) -> Iterable[str]:
        """Internal: the sections of its file that run alone, so that their figures carry no section's name."""
        return ()

    def notes(self, job: Job) -> Iterable[str]:
        """Lines for the plan, on how the options are taken."""
        return ()

    def load(self, job: Job) -> str:
        """See `bench.model.loads`. Where it is empty, points are matched across runs by their names."""
        return ""

    def shell_variables(self, job: Job) -> Mapping[str, str | None]:
        """The environment variables that its tool gets, and `before_trial` too. None unsets one."""
        return {}

    def baseline_settings(self, job: Job) -> Mapping[str, Mapping[str, str]]:
        """What the baseline must apply on its host before all else: arguments by knob."""
        return {}

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        """All that would stop or spoil one workload's jobs on the live hosts. It changes nothing."""
        return ()

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        """For the environment record, by host: {"tools": {"fio": "3.33"}, "facts": {"disk under test": ...}}."""
        return {}

    def prepare(self, job: Job, session: Session) -> None:  # noqa: B027
        """Called before every trial, untimed; does the slow part once. Raise BenchError if it cannot be done."""
