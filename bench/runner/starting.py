"""Starting a run: the locks, the record of its environment, and its row in the database."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from bench import __version__
from bench.changes.context import RunContext
from bench.changes.folder import StateFolder, stem_of
from bench.changes.hold import Hold
from bench.changes.identity import identity_of
from bench.changes.presence import Presence
from bench.changes.taking import release_ended_run
from bench.errors import BenchError
from bench.hosts.doctor import before_run
from bench.hosts.environment import record_environment
from bench.liveness import this_process
from bench.records import RunRecord
from bench.runner import open_runs
from bench.runner.active_run import ActiveRun, holder_of, presence_of
from bench.runner.preparation import Preparation, Prepared, changed_hosts, distinct_jobs, interfaces_on, vms_on
from bench.runner.request import Checkpoint
from bench.store import Store
from bench.workloads import Session

Environment = dict[str, dict[str, Any]]


def environment_of(preparation: Preparation, prepared: Prepared) -> Environment:
    plan = prepared.plan
    hosts = {name: preparation.hosts[name] for name in preparation.hosts_in_use(plan.measured)}
    interfaces = {name: interfaces_on(plan.scenario, name) for name in hosts}
    environment = {name: record_environment(host, interfaces[name]) for name, host in hosts.items()}
    jobs = [job for name in preparation.tools for job in distinct_jobs(plan.measured, name)]
    session = Session(preparation.hosts, preparation.token)
    # One job for each place that a workload runs in: asking for every point would only repeat the answer.
    for job in {(job.workload, *preparation.tools[job.workload].hosts(job)): job for job in reversed(jobs)}.values():
        for name, sections in preparation.tools[job.workload].describe(job, session).items():
            for section, values in sections.items():
                environment[name].setdefault(section, {}).update(values)
    for name, diagnoses in before_run(hosts, jobs, interfaces).items():
        environment[name]["doctor"] = diagnoses
        environment[name].setdefault("facts", {}).update(preparation.discovery.facts.get(name, {}))
    return environment


def take_hosts(presence: Presence, prepared: Prepared, store: Store, token: str, context: RunContext) -> None:
    for host in presence.hosts.values():
        for hold in release_ended_run(StateFolder(host), token, context):
            _note_released(store, hold)
    presence.begin({name: prepared.survey.settings_on(name) for name in presence.journals})
    for name, journal in presence.journals.items():
        journal.reboot.guests = vms_on(prepared.plan.scenario, name)


def _note_released(store: Store, hold: Hold) -> None:
    """In the record of an ended run, if this database has it, one of whose hosts has just been read back."""
    with contextlib.suppress(BenchError):
        earlier = store.run(hold.holder.run or 0)
        checkpoint = Checkpoint.of(earlier.control)
        if checkpoint.token == hold.holder.token and hold.read_back:
            names = [name for name in checkpoint.journals if stem_of(name) == hold.stem]
            checkpoint.released += names
            checkpoint.clean_ups = [each for each in checkpoint.clean_ups if each[0] not in names]
            restored = set(checkpoint.journals) <= set(checkpoint.released) and not checkpoint.clean_ups
            store.update_run(earlier.number, control=checkpoint.as_control(), restored=restored)
            if restored:
                open_runs.forget(checkpoint.token)


def start_run(preparation: Preparation, prepared: Prepared, environment: Environment, store: Store) -> ActiveRun:
    plan, request, scenario = prepared.plan, preparation.request, prepared.plan.scenario
    hosts = {name: preparation.hosts[name] for name in preparation.hosts_in_use(plan.measured)}
    checkpoint = Checkpoint(
        token=preparation.token,
        folder=os.getcwd(),
        source=preparation.document.source,
        leave_one_out=request.leave_one_out,
        allowed=sorted(request.allowed),
        unavailable=dict(preparation.variables.unavailable),
        declined=list(filter(preparation.variables.is_declined, preparation.variables.declared)),
        auto_cpus=preparation.auto_cpus.chosen,
        windows={spec.name: [spec.warmup, spec.max_warmup, spec.measure] for spec in scenario.workloads},
        most_rounds=scenario.most_rounds,
        deadline=request.budget and time.time() + request.budget,
        hosts={name: asdict(host.spec) for name, host in hosts.items()},
        journals={name: StateFolder(hosts[name]).path for name in changed_hosts(plan)},
        identities={name: asdict(identity_of(host)) for name, host in hosts.items()},
    )
    for (name, setting), value in prepared.starting_values.items():
        checkpoint.found.setdefault(name, {})[setting.key] = value
    record = RunRecord(
        scenario.name,
        "running",
        [state.record for state in plan.states],
        label=request.label,
        description=scenario.description,
        scenario_text=preparation.document.text,
        vars=preparation.variables.known,
        bench_version=__version__,
        quick=request.quick,
        rounds=scenario.rounds,
        precision=scenario.precision,
        planned_trials=len(plan.trials_of(scenario.rounds)),
        seed=plan.seed,
        started_at=datetime.now(UTC),
        environment=environment,
        warnings=prepared.warnings,
        restored=not checkpoint.journals,
        owner=this_process(),
        control=checkpoint.as_control(),
    )
    context = preparation.context
    presence = presence_of(checkpoint, hosts, holder_of(checkpoint.token, store, None), context)
    take_hosts(presence, prepared, store, checkpoint.token, context)
    try:
        number = store.create_run(record)
        presence.name_run(number)
    except BenchError:
        presence.withdraw(presence.journals.values())
        raise
    active = ActiveRun(store, number, checkpoint, presence, context, record.states)
    active.begin()
    return active
