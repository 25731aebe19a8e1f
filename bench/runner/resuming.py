"""Taking up a run again, from what it stored."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from bench.errors import BenchError
from bench.findings import Consent
from bench.hosts import HostLost, open_host
from bench.liveness import is_alive
from bench.records import RunRecord
from bench.runner.custody import Custody, holder_of, journals_of
from bench.runner.patience import Patience
from bench.runner.plan import Plan, as_found_state
from bench.runner.preparation import Preparation, Prepared
from bench.runner.request import Notes, Request
from bench.runner.writing import disarm, wait_until_idle
from bench.scenario.context import AutoCpus
from bench.scenario.document import parse_document
from bench.scenario.timing import MAX_TRIALS, too_many_trials
from bench.scenario.variables import Variables
from bench.store import Store


def is_running(run: RunRecord) -> bool:
    return run.status == "running" and is_alive(run.owner) is not False


def custody_of(store: Store, run: RunRecord, patience: Patience) -> Custody:
    """For a run whose process has ended. No host is asked yet."""
    notes = Notes.of(run.control)
    with contextlib.suppress(OSError):  # its relative paths were meant from there
        os.chdir(notes.folder)
    hosts = {name: open_host(spec) for name, spec in notes.host_specs.items()}
    journals = journals_of(notes, hosts, holder_of(notes.token, store, run.number))
    return Custody(store, run.number, notes, hosts, journals, patience)


def take_over(custody: Custody, run: RunRecord) -> None:
    """Pick up the journals as the run left them, and start the guests that it stopped for a reboot."""
    guests_last = sorted(custody.journals.values(), key=lambda journal: journal.host.spec.hypervisor is not None)
    for journal in guests_last:
        if run.status == "paused":
            custody.patience.wait_for(journal.host)
        try:
            journal.adopt()
        except HostLost as error:
            raise BenchError(f"{error} If the run left it shut down, `bench restore` starts it.") from None
        if journal.held:
            wait_until_idle(journal, custody.patience)
            disarm(journal)
            journal.clean_up()
            if journal.reboot.get("boot") != journal.host.boot_id():
                custody.power.start_guests(journal)
    if run.status == "paused" and not any(journal.vms_stopped for journal in guests_last):
        custody.power.wait_for_all()


def prepare_again(
    custody: Custody, run: RunRecord, allowed: frozenset[Consent], more_rounds: int
) -> tuple[Preparation, Prepared]:
    notes = custody.notes
    document = parse_document(run.scenario_text, notes.source)
    if run.status == "paused":  # nobody stopped it, so its consents still stand
        allowed |= frozenset(map(Consent, notes.allowed))
    skip = {state.name: state.skipped for state in run.states if state.skipped}
    preparation = Preparation(
        document,
        Variables(document.declared, run.vars, notes.unavailable),
        Request(leave_one_out=notes.leave_one_out, skip=skip, allowed=allowed),
        token=notes.token,
        seed=run.seed,
        hosts=dict(custody.hosts),
        auto_cpus=AutoCpus(notes.auto_cpus),
        held={(name, key): entry.old for name, each in custody.journals.items() for key, entry in each.entries.items()},
    )
    scenario = preparation.load()
    workloads = (
        replace(spec, **dict(zip(("warmup", "max_warmup", "measure"), notes.windows[spec.name], strict=True)))
        for spec in scenario.workloads
        if spec.name in notes.windows
    )
    rounds = run.rounds + more_rounds
    if (trials := run.planned_trials // run.rounds * rounds) > MAX_TRIALS:
        raise BenchError(too_many_trials(trials))
    scenario = replace(
        scenario,
        workloads=tuple(workloads),
        rounds=rounds,
        max_rounds=notes.most_rounds,
        precision=None if more_rounds or run.extended else run.precision,
    )
    prepared = preparation.check(scenario)
    return preparation, replace(prepared, plan=_as_first_planned(prepared.plan, run))


def _as_first_planned(plan: Plan, run: RunRecord) -> Plan:
    """The hosts may have changed since, but the states and their order must not."""
    now = {state.name: state for state in (as_found_state(plan.scenario), *plan.states)}
    for record in run.states:
        if not record.skipped and (record.name not in now or now[record.name].record.skipped):
            why = now[record.name].record.skipped if record.name in now else "the hosts have changed"
            raise BenchError(
                f"Run {run.number} cannot go on, as {record.name} can no longer be had: {why}. Start anew."
            )
    states = (replace(now[record.name], record=record) for record in run.states if record.name in now)
    return replace(plan, states=tuple(states))
