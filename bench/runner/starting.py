"""Starting a run: the locks, the record of its environment, and its row in the database."""

from __future__ import annotations

import contextlib
import os
import time
from datetime import UTC, datetime
from typing import Any, cast

from bench.changes.context import RunContext
from bench.changes.folder import StateFolder, stem_of
from bench.changes.hold import Hold
from bench.changes.identity import identity_of
from bench.changes.presence import Presence
from bench.changes.taking import release_ended_run
from bench.model.checkpoint import Checkpoint, TrialWindows
from bench.model.errors import BenchError
from bench.model.inputs import Inputs
from bench.model.owner import this_process
from bench.model.records import HostEnvironment, RunRecord
from bench.model.version import __version__
from bench.planning.schedules import LeaveOneOut
from bench.runner import open_runs
from bench.runner.active_run import ActiveRun, holder_of
from bench.runner.checked_plan import CheckedPlan, changed_hosts, distinct_jobs, interfaces_on, vms_on
from bench.runner.preflight import Preflight
from bench.scenario.workloads import declared_metrics
from bench.store import Store
from bench.system.doctor import HostUse, before_run
from bench.system.environment import record_environment
from bench.system.topology import cpus_in
from bench.workloads import Job, Session

Environment = dict[str, HostEnvironment]
_TRIALS_SHARE = 0.985  # of the time of `rounds: auto`; the checks and the restore take the rest


def environment_of(preflight: Preflight, checked: CheckedPlan) -> Environment:
    plan = checked.plan
    hosts = {name: preflight.hosts[name] for name in preflight.hosts_in_use(plan.measured)}
    interfaces = {name: interfaces_on(plan.scenario, name) for name in hosts}
    environment = {name: record_environment(host, interfaces[name]) for name, host in hosts.items()}
    jobs = [job for name in preflight.tools for job in distinct_jobs(plan.measured, name)]
    session = Session(preflight.hosts, preflight.token)
    # One job for each place that a workload runs in: asking for every point would only repeat the answer.
    for job in {(job.workload, *preflight.tools[job.workload].hosts(job)): job for job in reversed(jobs)}.values():
        for name, sections in preflight.tools[job.workload].describe(job, session).items():
            for section, values in sections.items():
                cast("dict[str, Any]", environment[name]).setdefault(section, {}).update(values)
    uses = {name: _use_of(name, interfaces[name], preflight, jobs) for name in hosts}
    for name, diagnoses in before_run(hosts, uses).items():
        environment[name]["doctor"] = diagnoses
        environment[name].setdefault("facts", {}).update(preflight.discovery.facts.get(name, {}))
    return environment


def _use_of(host: str, interfaces: list[str], preflight: Preflight, jobs: list[Job]) -> HostUse:
    """A workload's CPUs are those of the first state that pins it."""
    pinned: dict[str, list[int]] = {}
    servers: list[tuple[str, str | None]] = []
    for job in jobs:
        tool = preflight.tools[job.workload]
        client, *others = tool.hosts(job) or [""]
        servers += [(server, job.options.get("server_address")) for server in others if client == host]
        for option, host_option in tool.cpu_options.items():
            if job.options.get(host_option, "local") == host and (cpus := cpus_in(job.options.get(option))):
                end = "" if host_option == "host" else f"'s {host_option}"
                pinned.setdefault(f"Workload {job.workload}{end}", cpus)
    return HostUse(interfaces, pinned, servers)


def take_hosts(presence: Presence, checked: CheckedPlan, store: Store, token: str, context: RunContext) -> None:
    for host in presence.hosts.values():
        for hold in release_ended_run(StateFolder(host), token, context):
            _note_released(store, hold)
    presence.begin({name: checked.found.settings_on(name) for name in presence.journals})
    for name, journal in presence.journals.items():
        journal.reboot.guests = vms_on(checked.plan.scenario, name)


def _note_released(store: Store, hold: Hold) -> None:
    """A host of an ended run has just been read back. If this database has that run, its record now says so."""
    with contextlib.suppress(BenchError):
        earlier = store.run(hold.holder.run or 0)
        if (checkpoint := earlier.checkpoint) and checkpoint.token == hold.holder.token and hold.read_back:
            names = [name for name in checkpoint.journals if stem_of(name) == hold.stem]
            checkpoint.released += names
            checkpoint.clean_ups = [each for each in checkpoint.clean_ups if each.host not in names]
            restored = set(checkpoint.journals) <= set(checkpoint.released) and not checkpoint.clean_ups
            store.update_run(earlier.number, checkpoint=checkpoint, restored=restored)
            if restored:
                open_runs.forget(checkpoint.token)


def start_run(
    preflight: Preflight, checked: CheckedPlan, environment: Environment, inputs: Inputs, store: Store
) -> ActiveRun:
    plan, request, scenario = checked.plan, preflight.request, checked.plan.scenario
    hosts = {name: preflight.hosts[name] for name in preflight.hosts_in_use(plan.measured)}
    seconds = _TRIALS_SHARE * plan.seconds if scenario.auto else request.budget
    checkpoint = Checkpoint(
        token=preflight.token,
        folder=os.getcwd(),
        source=preflight.document.source,
        leave_one_out=request.schedule is LeaveOneOut,
        allowed=sorted(request.allowed),
        unavailable=dict(preflight.variables.unavailable),
        declined=list(filter(preflight.variables.is_declined, preflight.variables.declared)),
        auto_cpus=preflight.auto_cpus.chosen,
        windows={spec.name: TrialWindows(spec.warmup, spec.max_warmup, spec.measure) for spec in scenario.workloads},
        most_rounds=scenario.most_rounds,
        deadline=seconds and time.time() + seconds,
        auto=scenario.auto and scenario.auto._replace(budget=plan.seconds),
        hosts={name: host.spec for name, host in hosts.items()},
        journals={name: StateFolder(hosts[name]).path for name in changed_hosts(plan)},
        identities={name: identity_of(host) for name, host in hosts.items()},
        secrets={name: preflight.document.declared[name].env for name in preflight.secrets.values},
    )
    for (name, setting), value in checked.starting_values.items():
        checkpoint.found.setdefault(name, {})[setting.key] = value
    record = RunRecord(
        scenario.name,
        "running",
        [state.record for state in plan.states if not (plan.search and state.record.swept)],
        label=request.label,
        description=scenario.description,
        scenario_text=preflight.document.text,
        vars=preflight.variables.known,
        bench_version=__version__,
        quick=request.quick,
        rounds=scenario.rounds,
        precision=scenario.precision,
        planned_trials=len(plan.trials_of(scenario.rounds)),
        seed=plan.seed,
        started_at=datetime.now(UTC),
        environment=environment,
        warnings=checked.warnings,
        restored=not checkpoint.journals,
        owner=this_process(),
        checkpoint=checkpoint,
        goal=scenario.goal,
        metrics={spec.name: declared for spec in scenario.workloads if (declared := declared_metrics(spec))},
        inputs=inputs,
        tags=request.tags,
        auto_rounds=bool(scenario.auto),
        search=plan.search,
        fleet=request.fleet,
        member=request.member,
    )
    context = preflight.context
    presence = Presence(hosts, checkpoint, holder_of(checkpoint.token, store, None), context)
    take_hosts(presence, checked, store, checkpoint.token, context)
    try:
        number = store.create_run(record)
        presence.name_run(number)
    except BenchError:
        presence.withdraw(presence.journals.values())
        raise
    active = ActiveRun(store, number, checkpoint, presence, context, record)
    active.begin()
    return active
