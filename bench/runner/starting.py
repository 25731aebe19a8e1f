"""Starting a run: the locks, the record of its environment, and its row in the database."""

from __future__ import annotations

import os
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from bench import __version__
from bench.errors import BenchError
from bench.hosts.doctor import before_run
from bench.hosts.environment import record_environment
from bench.liveness import this_process
from bench.records import RunRecord
from bench.runner.custody import Custody, holder_of
from bench.runner.journal import Journal
from bench.runner.lock import HostLock
from bench.runner.patience import Patience
from bench.runner.preparation import Preparation, Prepared, distinct_jobs, interfaces_on, vms_on
from bench.runner.request import Notes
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


def changed_hosts(prepared: Prepared) -> list[str]:
    return list(dict.fromkeys(item.host for state in prepared.plan.measured for item in state.items))


def claim(journals: dict[str, Journal], prepared: Prepared) -> None:
    """Lock every host or none."""
    claimed = []
    try:
        for name, journal in journals.items():
            if not journal.held:
                journal.claim()
                claimed.append(journal)
            journal.vms = vms_on(prepared.plan.scenario, name)
    except BenchError:
        for journal in claimed:
            journal.release()
        raise


def start_run(
    preparation: Preparation, prepared: Prepared, environment: Environment, store: Store, patience: Patience
) -> Custody:
    plan, request, scenario = prepared.plan, preparation.request, prepared.plan.scenario
    hosts = {name: preparation.hosts[name] for name in preparation.hosts_in_use(plan.measured)}
    holder = holder_of(preparation.token, store, None)
    journals = {name: Journal(HostLock(hosts[name]), holder) for name in changed_hosts(prepared)}
    notes = Notes(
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
        journals={name: journal.lock.folder for name, journal in journals.items()},
    )
    for (name, setting), value in prepared.starting_values.items():
        notes.found.setdefault(name, {})[setting.key] = value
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
        restored=not journals,
        owner=this_process(),
        control=notes.as_control(),
    )
    claim(journals, prepared)
    try:
        number = store.create_run(record)
        for journal in journals.values():
            journal.holder = holder_of(preparation.token, store, number)
            journal.lock.hand_to(journal.holder)
    except BenchError:
        for journal in journals.values():
            journal.release()
        raise
    return Custody(store, number, notes, hosts, journals, patience)
