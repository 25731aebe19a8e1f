"""CPU frequency and idle states, through sysfs: cpupower reports success for states that do not exist."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from bench.hosts import Host
from bench.knobs import Change
from bench.knobs.kernel_files import KernelFileKnob, kernel_changes
from bench.model.arguments import Arguments, CpuList, Words
from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.errors import BenchError, did_you_mean
from bench.system.topology import CPU

_ALL = "all"
SomeCpus = Annotated[CpuList | None, BeforeValidator(lambda given: None if given == _ALL else given)]


def online_cpus(host: Host, wanted: Sequence[int] | None = None) -> list[int]:
    """The CPUs wanted, which must all be online; with None, all that are."""
    online = parse_cpu_list(host.read(f"{CPU}/online") or "")
    if missing := set(wanted or ()) - set(online):
        raise BenchError(f"CPU {format_cpu_list(missing)} is not online. Choose from {format_cpu_list(online)}.")
    return list(wanted or online)


class GovernorArguments(Arguments):
    governor: str = Field(description="One of `scaling_available_governors`.")
    cpus: SomeCpus = Field(None, description="Default: all that are online.")
    preference: str = Field("", description="The energy performance preference, where the driver has one.")
    spellings: ClassVar = (
        {"cpu": "cpus"}
        | dict.fromkeys(("value", "name"), "governor")
        | dict.fromkeys(("epp", "energy_performance_preference"), "preference")
    )

    @classmethod
    def long_form(cls, given: object) -> object:
        return {"governor": given} if isinstance(given, str | list) else given


class CpuGovernor(KernelFileKnob[GovernorArguments]):
    """Choose the CPU frequency governor.

    `cpu_governor: performance` sets it on all CPUs. CPUs that share a frequency policy change together. The energy
    performance preference, which a change of governor resets, is put back too.
    """

    name = "cpu_governor"
    arguments = GovernorArguments
    example = "{governor: performance, cpus: 2-3}"
    cpu_arguments = ("cpus",)

    def find(self, host: Host, arguments: GovernorArguments) -> list[Change]:
        cpus = online_cpus(host, arguments.cpus)
        names = ("scaling_governor", "scaling_available_governors", "energy_performance_available_preferences")
        texts = host.read_all(*(f"{CPU}/cpu[0-9]*/cpufreq/{name}" for name in names))
        values: dict[str, str] = {}
        for cpu in cpus:
            folder = f"{CPU}/cpu{cpu}/cpufreq"
            present, governors, preferences = (texts.get(f"{folder}/{name}", "").split() for name in names)
            if not present:
                raise BenchError(f"CPU {cpu} has no frequency governor, as is usual in a VM. Skip this step.")
            values[f"{folder}/scaling_governor"] = _one_of(arguments.governor, governors or present, "governor", cpu)
            if arguments.preference:
                preference = _one_of(arguments.preference, preferences, "preference", cpu)
                values[f"{folder}/energy_performance_preference"] = preference
        return kernel_changes(host, self.name, values)


def _one_of(word: str, known: Sequence[str], kind: str, cpu: int) -> str:
    if word.lower() not in known:
        raise BenchError(f"CPU {cpu} has no {kind} '{word}'. {did_you_mean(word, known)}")
    return word.lower()


class IdleArguments(Arguments):
    cpus: SomeCpus = Field(None, description="Default: all that are online.")
    disable: Words = Field((), description="States by name, or `all`. Those deeper than one of them go too.")
    max_latency: float | None = Field(
        None, description="Disable the states that take longer than this to leave: `2us`, or a number of µs."
    )
    enable: Words = Field((), description="States to enable, by name, or `all`.")
    spellings: ClassVar = {"cpu": "cpus", "states": "disable"} | dict.fromkeys(
        ("max_latency_us", "max_exit_latency", "latency", "exit_latency"), "max_latency"
    )

    @field_validator("max_latency", mode="before")
    @classmethod
    def _microseconds(cls, given: object) -> float:
        match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([uµμ]s|ms)?", str(given).strip())
        if not match:
            raise ValueError(f"'{given}' is not an exit latency. Write it like 2us.")
        return float(match[1]) * (1000 if match[2] == "ms" else 1)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.disable and not self.enable and self.max_latency is None:
            raise ValueError("Say which states: `disable: C2`, `max_latency: 2us` or `enable: all`.")
        return self


@dataclass(frozen=True)
class _IdleState:
    index: int
    name: str
    latency: int
    folder: str


class CpuIdle(KernelFileKnob[IdleArguments]):
    """Keep CPUs out of deep idle states.

    States are chosen by name or by exit latency, since their numbers differ between machines. The shallowest state
    always stays. On a host without idle states, as most VMs are, there is nothing to disable by latency or with `all`;
    a state that is named must exist.
    """

    name = "cpu_idle"
    arguments = IdleArguments
    example = "{cpus: 2-3, max_latency: 2us}"
    cpu_arguments = ("cpus",)

    def find(self, host: Host, arguments: IdleArguments) -> list[Change]:
        states = _idle_states(host)
        values: dict[str, str] = {}
        for cpu in online_cpus(host, arguments.cpus):
            own = states.get(cpu, [])
            values |= {f"{state.folder}/disable": "0" for state in _named(own, arguments.enable, cpu)}
            chosen = _named(own, arguments.disable, cpu)
            if arguments.max_latency is not None:
                chosen += [state for state in own if state.latency > arguments.max_latency]
            if own and own[0].name.lower() in map(str.lower, arguments.disable):
                raise BenchError(f"{own[0].name} is the shallowest idle state and must stay. Write `disable: all`.")
            if chosen:
                first = max(min(state.index for state in chosen), 1)
                values |= {f"{state.folder}/disable": "1" for state in own if state.index >= first}
        return kernel_changes(host, self.name, values)


def _idle_states(host: Host) -> dict[int, list[_IdleState]]:
    texts = host.read_all(*(f"{CPU}/cpu[0-9]*/cpuidle/state*/{name}" for name in ("name", "latency")))
    states: dict[int, list[_IdleState]] = {}
    for path, name in texts.items():
        if match := re.fullmatch(r"(.*/cpu([0-9]+)/cpuidle/state([0-9]+))/name", path):
            latency = int(texts.get(f"{match[1]}/latency") or 0)
            states.setdefault(int(match[2]), []).append(_IdleState(int(match[3]), name.strip(), latency, match[1]))
    return {cpu: sorted(own, key=lambda state: state.index) for cpu, own in states.items()}


def _named(states: Sequence[_IdleState], names: Sequence[str], cpu: int) -> list[_IdleState]:
    by_name = {state.name.lower(): state for state in states}
    for name in names:
        if name.lower() not in (*by_name, _ALL):
            known = ", ".join(f"{state.name} ({state.latency} µs)" for state in states)
            remedy = f"It has {known}." if states else "It has none, as is usual in a VM. Skip this step."
            raise BenchError(f"CPU {cpu} has no idle state '{name}'. {remedy}")
    wanted = {name.lower() for name in names}
    return [state for state in states if wanted & {state.name.lower(), _ALL}]
