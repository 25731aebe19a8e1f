"""Taking up a run again, from what it stored."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.errors import BenchError
from bench.findings import Consent
from bench.hosts import HostLost, open_host
from bench.liveness import is_alive, this_process
from bench.records import RunRecord
from bench.runner.custody import Custody, Outcome, holder_of, journals_of
from bench.runner.execution import Execution, attempt_counts
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.plan import Plan, Trial, as_found_state
from bench.runner.preparation import Preparation, Prepared
from bench.runner.request import Notes, Request
from bench.runner.settings import same, shown
from bench.runner.starting import claim
from bench.runner.writing import disarm, wait_until_idle
from bench.scenario.context import AutoCpus
from bench.scenario.document import parse_document
from bench.scenario.timing import MAX_TRIALS, too_many_trials
from bench.scenario.variables import Variables
from bench.store import Store


class Taken(BenchError):
    """Another process is at work on the run, and its hosts must be left to it."""


def run_to_resume(store: Store, name: str | None, more_rounds: int) -> RunRecord:
    run = store.run(name) if name or more_rounds else _newest_unfinished(store)
    if not run.control:
        raise BenchError(f"Run {run.number} was imported, so it cannot be run again.")
    if run.status == "running" and is_alive(run.owner) is not False:
        raise Taken(f"Run {run.number} is still running. See `bench status`.")
    return run


def _newest_unfinished(store: Store) -> RunRecord:
    runs = [run for run in store.run_records() if run.control]
    unfinished = [run for run in runs if run.status != "done"]
    return max(unfinished or runs, key=lambda run: run.number, default=None) or store.run(None)


class Resumption:
    def __init__(self, store: Store, run: RunRecord, more_rounds: int, patience: Patience) -> None:
        self._run, self._more_rounds = run, more_rounds
        self._good, self._used_up = attempt_counts(store.attempts(run.number))
        self.custody = custody_of(store, run, patience)

    def prepare(self, allowed: frozenset[Consent]) -> tuple[Preparation, Prepared]:
        _take_over(self.custody, self._run)
        changed = [name for name, journal in self.custody.journals.items() if journal.entries]
        if changed and self._run.status != "paused":
            self.custody.listener.say(
                f"Run {self._run.number} left {', '.join(changed)} changed. If it does not go on, run `bench restore`."
            )
        preparation, prepared = _prepare_again(self.custody, self._run, allowed, self._more_rounds)
        if self._good and not changed:
            _refuse_another_start(self._run, self.custody.notes, prepared)
        return preparation, prepared

    def due(self, plan: Plan) -> list[Trial]:
        return [trial for trial in plan.trials_of(plan.scenario.rounds) if trial.slot not in self._good]

    def begin(self, preparation: Preparation, prepared: Prepared) -> Callable[[], Outcome]:
        """Lock the hosts and mark the run as running. Returns the work."""
        run, custody, rounds = self._run, self.custody, prepared.plan.scenario.rounds
        now = custody.store.run(run.number)
        if (now.status, now.owner, now.finished_at) != (run.status, run.owner, run.finished_at):
            raise Taken(f"Another process has taken up run {run.number} meanwhile. See `bench status`.")
        custody.patience.signals.install()
        claim(dict(custody.journals), prepared)
        custody.notes.allowed, custody.notes.ending = sorted(preparation.request.allowed), ""
        if run.status != "paused":
            custody.notes.deadline = None
        custody.note(
            status="running",
            owner=this_process(),
            finished_at=None,
            restored=run.restored and not custody.journals,
            rounds=rounds,
            planned_trials=len(prepared.plan.trials_of(rounds)),
            extended=run.extended or bool(self._more_rounds),
        )
        # After a pause, going back to a failed trial could cost a reboot, and then another, without end.
        given_up = self._used_up if run.status == "paused" else set()
        return partial(Execution(preparation, prepared, custody, run.warnings).run, self._good, given_up)


def custody_of(store: Store, run: RunRecord, patience: Patience) -> Custody:
    """For a run whose process has ended. No host is asked yet."""
    notes = Notes.of(run.control)
    with contextlib.suppress(OSError):  # its relative paths were meant from there
        os.chdir(notes.folder)
    hosts = {name: open_host(spec) for name, spec in notes.host_specs.items()}
    journals = journals_of(notes, hosts, holder_of(notes.token, store, run.number))
    return Custody(store, run.number, notes, hosts, journals, patience)


def _take_over(custody: Custody, run: RunRecord) -> None:
    """Pick up the journals as the run left them, and start the guests that it stopped for a reboot."""
    guests_last = sorted(custody.journals.values(), key=lambda journal: journal.host.spec.hypervisor is not None)
    for journal in guests_last:
        if run.status == "paused":
            custody.patience.wait_for(journal.host)
        try:
            _refuse_if_taken(journal, run)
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


def _refuse_if_taken(journal: Journal, run: RunRecord) -> None:
    """The database does not know of a restore under way, or of a resume that has yet to start."""
    holder = journal.lock.holder()
    if holder is None or holder.token != journal.holder.token:
        return
    if holder.process != this_process() and is_alive(holder.process):
        raise Taken(f"Process {holder.process['pid']} is restoring or resuming run {run.number}. Wait for it.")


def _prepare_again(
    custody: Custody, run: RunRecord, allowed: frozenset[Consent], more_rounds: int
) -> tuple[Preparation, Prepared]:
    notes = custody.notes
    document = parse_document(run.scenario_text, notes.source)
    if run.status == "paused":  # nobody stopped it, so its consents still stand
        allowed |= frozenset(map(Consent, notes.allowed))
    skip = {state.name: state.skipped for state in run.states if state.skipped}
    preparation = Preparation(
        document,
        Variables(document.declared, {**run.vars, **dict.fromkeys(notes.declined, "none")}, notes.unavailable),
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


def _refuse_another_start(run: RunRecord, notes: Notes, prepared: Prepared) -> None:
    """On a host that has been tuned since, new trials would be counted with old ones of another state."""
    moved = [
        f"  {setting.key} on {host} was {shown(then)}, and is {shown(now)}"
        for (host, setting), now in prepared.survey.values.items()
        if (then := notes.found.get(host, {}).get(setting.key)) is not None and not same(setting, then, now)
    ]
    if moved:
        head = f"Run {run.number} cannot go on, as its states would no longer be those that it has measured:"
        more = [f"  and {len(moved) - 10} more"] * (len(moved) > 10)
        raise BenchError("\n".join([head, *moved[:10], *more, "Set that back, or start a new run."]))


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
