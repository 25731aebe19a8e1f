"""From a scenario file to a checked plan. It reads the hosts and changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from secrets import randbelow, token_hex

from bench.changes.context import RunContext
from bench.changes.presence import check_host, lease_terms
from bench.changes.settings import Place, shown
from bench.discovery import VarValue
from bench.discovery.cpus import choose_cpus
from bench.hosts import Host, HostLost, open_host
from bench.knobs import knob_named
from bench.model.errors import BenchError, NotRestored
from bench.model.findings import Consent, Finding
from bench.model.records import SearchRecord
from bench.planning.fitting import fit_to_budget
from bench.planning.forecast import budget_findings
from bench.planning.plan import REBOOT, Plan, State
from bench.planning.space import is_searched, search_record
from bench.planning.states import as_found_state, changes_nothing, left_out, with_sides
from bench.runner.checked_plan import (
    CheckedPlan,
    Need,
    changed_hosts,
    distinct_jobs,
    interfaces_on,
    setting_needs,
    vms_on,
)
from bench.runner.discover import Discovery, discover
from bench.runner.downtime_checks import downtime_findings
from bench.runner.found_settings import FoundSettings, find_settings, knob_findings
from bench.runner.request import Request
from bench.runner.search_range import paired_options, search_findings, unused_parts, values_to_leave_out
from bench.runner.secrets import Secrets
from bench.scenario.build import build_scenario
from bench.scenario.context import AutoCpus
from bench.scenario.discover import finder_entries, undecided
from bench.scenario.document import Document
from bench.scenario.goal import goal_problems
from bench.scenario.model import Scenario
from bench.scenario.points import most_trials
from bench.scenario.reader import Reader
from bench.scenario.secrets import open_passwords
from bench.scenario.timing import MAX_TRIALS, too_many_trials
from bench.scenario.variables import Variables
from bench.system.hypervisor import reboot_findings
from bench.workloads import Session, Workload, all_tools


@dataclass
class Preflight:
    """Loads and checks a scenario. The run then uses the connections and tools that it opened."""

    document: Document
    variables: Variables
    request: Request
    context: RunContext
    token: str = field(default_factory=lambda: token_hex(6))
    seed: int = field(default_factory=lambda: randbelow(2**31))
    hosts: dict[str, Host] = field(default_factory=dict)
    auto_cpus: AutoCpus = field(default_factory=AutoCpus)
    held: Mapping[Place, str] = field(default_factory=dict)  # old values of what a resumed run has already changed
    dropped: dict[str, str] = field(default_factory=dict)  # workloads, with why
    tools: dict[str, Workload] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)
    given: Mapping[str, VarValue] = field(default_factory=dict)  # the vars that the user chose, for the record
    search: SearchRecord | None = None  # of a run that is resumed

    def __post_init__(self) -> None:
        self._lost: dict[str, str] = {}
        self._reached: dict[str, Host] = {}
        self._unsearched: dict[str, str] = {}
        self._unused: list[Finding] = []
        self.discovery = Discovery(self.variables)

    def close(self) -> None:
        for host in self.hosts.values():
            host.close()

    def load(self) -> Scenario:
        """The scenario, with what its finders found."""
        draft = build_scenario(self.document, undecided(self.document, self.variables))
        for name, spec in draft.hosts.items():
            self.hosts.setdefault(name, open_host(spec))
        askers = [host for host, _, _ in finder_entries(Reader(self.document.source), self.document)]
        if askers:
            self._reach([*askers, *(name for name in draft.hosts if name != "local")])
        self.discovery = discover(self.document, self.variables, self._reached)
        self.variables = self.discovery.variables
        scenario = build_scenario(self.document, self.variables, self.auto_cpus)
        if self._choose_cpus(scenario):
            scenario = build_scenario(self.document, self.variables, self.auto_cpus)
        for name, spec in scenario.hosts.items():
            self.hosts.setdefault(name, open_host(spec)).spec = spec
        self._unused = unused_parts(scenario, searches=self.request.tune is not False)
        scenario = self.request.applied_to(scenario)
        trials = most_trials(scenario)
        if trials > MAX_TRIALS:
            raise BenchError(too_many_trials(trials))
        return scenario

    def check(self, scenario: Scenario) -> CheckedPlan:
        """The plan, with everything that would block or spoil it."""
        scenario = replace(scenario, workloads=tuple(w for w in scenario.workloads if w.name not in self.dropped))
        self.tools = {spec.name: self.tools.get(spec.name) or all_tools()[spec.tool]() for spec in scenario.workloads}
        states = self._states(scenario)
        self._reach(self.hosts_in_use(states))
        found = find_settings(states, self._reached, self.held)
        plan = self._plan(scenario, found)
        if plan.search and not self.search and not self._lost:
            if unfit := values_to_leave_out(plan, found, self._reached, self._findings_of_workloads):
                self._unsearched |= unfit
                found = find_settings(states := self._states(scenario), self._reached, self.held)
                plan = self._plan(scenario, found)
        elif self.request.budget and plan.trials and self._fits_windows(plan):
            plan = self._plan(fit_to_budget(scenario, self.request.budget, lambda s: self._plan(s, found)), found)
        refusals, company = self._other_runs(states, found)
        needs, of_knobs_and_tools = self._ask_knobs_and_tools(plan, found)
        in_use = {name: self._reached[name] for name in self.hosts_in_use(states) if name in self._reached}
        findings = [
            *(Finding(text, blocks=True) for text in self._lost.values()),
            *self.discovery.findings,
            *(Finding(text, blocks=True) for text in goal_problems(scenario)),
            *(Finding(str(error), blocks=True) for error in refusals),
            *map(Finding, company),
            *found.findings,
            *search_findings(plan),
            *self._unused,
            *budget_findings(plan),
            *self._reboot_findings(plan),
            *downtime_findings(plan, in_use, goes_on_by_itself=self.context.listener.owns_the_process),
            *of_knobs_and_tools,
            *(Finding(f"Workload {name} is left out. {why}") for name, why in self.dropped.items()),
            *(() if self.variables.undecided else _idle_states(plan, found)),
            *map(Finding, [*open_passwords(scenario), *self.secrets.held_by(found.values)]),
        ]
        if not scenario.workloads and not any(finding.blocks for finding in findings):
            findings.append(Finding(" ".join(["No workload is left to run.", *self.dropped.values()]), blocks=True))
        needs = list(dict.fromkeys([*setting_needs(plan), *needs]))
        still_changed = any(isinstance(error, NotRestored) for error in refusals)
        changed = [self._reached[name] for name in changed_hosts(plan) if name in self._reached]
        terms = lease_terms(changed, self.context, reboots=any(need.consent == Consent.REBOOTS for need in needs))
        findings = list(dict.fromkeys(findings))
        return CheckedPlan(plan, found, findings, needs, still_changed, list(terms), self.request.quick, self._chosen())

    def _fits_windows(self, plan: Plan) -> bool:
        """Short rounds fit themselves. But --budget outranks --warmup and --measure, unless --rounds auto is given."""
        if plan.search or not (auto := plan.scenario.auto):
            return not plan.search
        is_fixed = (auto.keeps_warmup or auto.keeps_measure) and self.request.rounds != "auto"
        return is_fixed and any(finding.blocks for finding in budget_findings(plan))

    def allow(self, consent: Consent) -> None:
        self.request = replace(self.request, allowed=self.request.allowed | {consent})

    def _chosen(self) -> list[str]:
        known = {
            name: each if isinstance(each, str) else ", ".join(each) for name, each in self.variables.known.items()
        }
        return [
            f"{name}{f' = {known[name]}' if known.get(name) else ''}: {why}" for name, why in self.discovery.why.items()
        ]

    def workload_findings(self, name: str, states: Iterable[State]) -> list[Finding]:
        tool = self.tools[name]
        jobs = [job for job in distinct_jobs(states, name) if all(host in self._reached for host in tool.hosts(job))]
        try:
            return list(tool.check(jobs, Session(self.hosts, self.token, self.request.allowed))) if jobs else []
        except BenchError as error:
            return [Finding(f"workload {name}: {error}", blocks=True)]

    def _findings_of_workloads(self, states: Sequence[State]) -> list[Finding]:
        return [finding for name in self.tools for finding in self.workload_findings(name, states)]

    def hosts_in_use(self, states: Iterable[State]) -> list[str]:
        names: dict[str, None] = {}
        for state in states:
            names |= dict.fromkeys(item.host for item in state.items)
            for point in state.points:
                names |= dict.fromkeys(self.tools[point.workload].hosts(point.job))
        return list(names)

    def _other_runs(self, states: Iterable[State], found: FoundSettings) -> tuple[list[BenchError], list[str]]:
        """An error for each other run that keeps this one off a host, and a warning for each that does not."""
        refusals, warnings = [], []
        for name in (name for name in self.hosts_in_use(states) if name in self._reached):
            try:
                warnings += check_host(self._reached[name], self.token, found.settings_on(name), self.context)
            except BenchError as error:
                refusals.append(error)
        return refusals, warnings

    def _ask_knobs_and_tools(self, plan: Plan, found: FoundSettings) -> tuple[list[Need], list[Finding]]:
        """The consents that the knobs and tools need, and their other findings."""
        seconds = plan.seconds
        items = [*found.changes, *found.later]
        checked: list[tuple[str | None, str | None, Finding]] = [
            *((item.step, None, each) for item, each in knob_findings(items, self.hosts, seconds)),
            *((None, name, each) for name in self.tools for each in self.workload_findings(name, plan.measured)),
        ]
        if plan.search and (pairs := paired_options(plan)):
            checked += [
                (None, name, each)
                for name in self.tools
                for each in self.workload_findings(name, pairs)
                if each.needs and not each.blocks
            ]
        needs, findings = [], []
        for step, workload, finding in checked:
            if finding.needs and not finding.blocks:
                needs.append(Need(finding.needs, finding.text, step, workload))
            else:
                findings.append(finding)
        return needs, findings

    def _states(self, scenario: Scenario) -> list[State]:
        known = {step.name for step in scenario.all_steps}
        skip = {name: why for name, why in self.request.skip.items() if name in known or not self.variables.undecided}
        if self.search:
            skip |= {step.name: "as before" for step in scenario.variants if not is_searched(step, self.search)}
        return self.request.schedule.states(scenario, left_out(scenario, {**self._unsearched, **skip}))

    def _plan(self, scenario: Scenario, found: FoundSettings) -> Plan:
        states = [found.annotate(state) for state in self._states(scenario)]
        changed = [setting for setting in states[0].record.settings if setting.status == "changed"]
        if changed and not any(knob_named(setting.knob).brings_about(setting.old) for setting in changed):
            states[0] = replace(states[0], record=replace(states[0].record, parent="as-found"))
            states.insert(0, as_found_state(scenario))
        search = self.search or (search_record(scenario.search, states) if scenario.search else None)
        return Plan(scenario, with_sides(states), self.seed, search, found.annotate)

    def _reach(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._reached or name in self._lost:
                continue
            try:
                if name not in self.hosts:
                    raise BenchError(f"Host {name} has no destination yet. Give its var with --set.")
                host = self.hosts[name]
                if not (done := host.run("true", check=False)).ok:
                    remedy = "Let that login use sudo without a password" if host.spec.sudo else "Check its login shell"
                    raise HostLost(f"{name}: commands do not run: {done.reason}. {remedy}.")
                if noise := host.login_output or done.stdout:  # it would be taken for part of a tool's output
                    raise BenchError(
                        f"{name}: its login prints '{shown(noise)[:80]}' before each command. "
                        "Make its shell's start-up files (~/.bashrc) print only on a terminal."
                    )
                self._reached[name] = host
            except BenchError as error:
                self._lost[name] = str(error)

    def _choose_cpus(self, scenario: Scenario) -> bool:
        wanted = {host: roles for host, roles in self.auto_cpus.wanted.items() if host not in self.auto_cpus.chosen}
        self._reach(wanted)
        for host, roles in wanted.items():
            if host in self._reached:
                found = choose_cpus(self.hosts[host], roles, next(iter(interfaces_on(scenario, host)), None))
                self.auto_cpus.chosen[host] = {role: str(cpus) for role, cpus in found.values.items()}
                self.discovery.findings += [
                    *found.findings,
                    *(Finding(why, True) for why in found.unavailable.values()),
                ]
                self.discovery.why |= {
                    f"{host} {role} = {found.values[role]}": found.why.get(role, "") for role in found.values
                }
        return bool(wanted)

    def _reboot_findings(self, plan: Plan) -> list[Finding]:
        names = dict.fromkeys(
            each.host for state in plan.states for each in state.downtime_values if each.what == REBOOT
        )
        vms = {name: vms_on(plan.scenario, name) for name in names}
        return [finding for name in names for finding in reboot_findings(self.hosts[name], vms[name])]


def _idle_states(plan: Plan, found: FoundSettings) -> Iterator[Finding]:
    for state in (state for state in plan.measured if not (plan.search and state.record.swept)):
        if all(item in found.changes for item in state.items) and (text := changes_nothing(state.record, plan.states)):
            yield Finding(text)
