"""A plan with all that would block or spoil it, and what it asks of its hosts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bench.changes.settings import Place
from bench.knobs import Item
from bench.model.errors import BenchError, ExitCode
from bench.model.findings import Consent, Finding, hazard_of
from bench.planning.plan import Plan, State
from bench.runner.found_settings import FoundSettings
from bench.scenario.model import Scenario
from bench.workloads import Job


@dataclass(frozen=True)
class Need:
    """Why a consent is needed, and by which step or workload."""

    consent: Consent
    text: str
    step: str | None = None
    workload: str | None = None

    def __str__(self) -> str:
        flag = f"--allow {self.consent}"
        return self.text if flag in self.text else f"{self.text.rstrip('.')}. This needs {flag}."


@dataclass(frozen=True)
class CheckedPlan:
    plan: Plan
    found: FoundSettings
    findings: list[Finding]
    needs: list[Need]
    still_changed: bool = False
    lease_terms: Sequence[str] = ()
    quick: bool = False
    chosen: Sequence[str] = ()  # what the finders chose, each with why

    @property
    def warnings(self) -> list[str]:
        return [finding.text for finding in self.findings if not finding.blocks]

    @property
    def changes_a_host(self) -> bool:
        settings = (setting for state in self.plan.measured for setting in state.record.settings)
        return bool(self.found.later) or any(setting.status == "changed" for setting in settings)

    @property
    def starting_values(self) -> dict[Place, str]:
        """The values that the first state takes as it finds them."""
        own = {(each.host, each.key) for state in self.plan.measured[:1] for each in state.record.settings}
        steady = (pair for pair in self.found.values.items() if pair[0] in self.found.steady)
        return {(host, setting): value for (host, setting), value in steady if (host, setting.key) not in own}

    def refuse_if_blocked(self, lacking: Iterable[Need] = (), more: Iterable[str] = ()) -> None:
        reasons = [finding.text for finding in self.findings if finding.blocks]
        # What a finder has said is not repeated for each step that meets it too.
        reasons = [text for text in reasons if not any(text.endswith(f": {other}") for other in reasons)]
        reasons += map(str, lacking)
        if reasons := list(dict.fromkeys([*reasons, *more])):
            text = reasons[0] if len(reasons) == 1 else "\n- ".join(["the run cannot start:", *reasons])
            error = BenchError(text)
            error.exit_code = ExitCode.NOT_RESTORED if self.still_changed else ExitCode.REFUSED
            raise error


def changed_hosts(plan: Plan) -> list[str]:
    return list(dict.fromkeys(item.host for state in plan.measured for item in state.items))


def distinct_jobs(states: Iterable[State], workload: str) -> list[Job]:
    jobs = (point.job for state in states for point in state.points if point.workload == workload)
    return list({tuple(sorted(job.options.items())): job for job in jobs}.values())


def vms_on(scenario: Scenario, host: str) -> list[str]:
    return [spec.vm for spec in scenario.hosts.values() if spec.vm and spec.hypervisor == host]


def interfaces_on(scenario: Scenario, host: str) -> list[str]:
    """The interfaces that the scenario names on a host."""
    items: Iterator[Item] = (item for step in (scenario.baseline, *scenario.all_steps) for item in step.items)
    names = list(scenario.telemetry.interfaces.get(host, ()))
    for named in (getattr(item.arguments, "interface", None) or () for item in items if item.host == host):
        names += [named] if isinstance(named, str) else named
    return list(dict.fromkeys(names))


def setting_needs(plan: Plan) -> Iterator[Need]:
    for state in plan.measured:
        for each in state.record.settings:
            for consent in map(Consent, each.consents if each.status == "changed" else ()):
                effect = {
                    Consent.WRITES: "writes data",
                    Consent.RESTARTS: f"restarts {each.restart}" if each.restart else "may drop the link",
                    Consent.REBOOTS: f"reboots {each.host if plan.scenario.hosts[each.host].ssh else 'this machine'}",
                    Consent.INSECURE: hazard_of(each.knob),
                }[consent]
                yield Need(consent, f"{each.step} changes {each.key} on {each.host}, which {effect}", each.step)
