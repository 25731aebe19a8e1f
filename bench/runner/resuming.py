"""Taking up a run again, from what it stored."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.analysis.wording import count_of
from bench.changes.context import RunContext
from bench.changes.entries import Status
from bench.changes.journal import Journal, entries_of
from bench.changes.presence import Presence
from bench.changes.settings import same, shown
from bench.changes.taking import WrongHost, take_over
from bench.hosts import HostLost, open_host
from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError, NotRestored
from bench.model.findings import Consent
from bench.model.owner import is_alive, this_process
from bench.model.pace import Pace
from bench.model.quantities import format_duration
from bench.model.records import RunRecord
from bench.model.search import SearchTrial
from bench.planning.plan import Plan, downtimes
from bench.planning.schedules import LadderSchedule, LeaveOneOut
from bench.planning.states import as_found_state
from bench.runner.active_run import ActiveRun, Outcome, holder_of
from bench.runner.checked_plan import CheckedPlan
from bench.runner.inputs import differing_job_files, differing_scripts
from bench.runner.preflight import Preflight
from bench.runner.request import Request
from bench.runner.secrets import Secrets
from bench.runner.starting import take_hosts
from bench.runner.trial_loop import ATTEMPTS, TrialLoop
from bench.runner.user import User
from bench.scenario.context import AutoCpus
from bench.scenario.document import parse_document
from bench.scenario.timing import DEFAULT_ROUNDS, MAX_TRIALS, too_many_trials
from bench.scenario.variables import Variables
from bench.store import Store

_SLOWEST_REBOOT = 2  # times what the plan expects


class Taken(BenchError):
    """Another process is at work on the run, and its hosts must be left to it."""


def run_to_resume(store: Store, name: str | None, more_rounds: int) -> RunRecord:
    run = store.run(name) if name or more_rounds else _newest_unfinished(store)
    if not run.checkpoint:
        raise BenchError(f"Run {run.number} was imported, so it cannot be run again.")
    if run.status == "running" and is_alive(run.owner) is not False:
        raise Taken(f"Run {run.number} is still running. See `bench status`.")
    if more_rounds and run.search and run.search.pick is None:
        raise BenchError(f"Run {run.number} is still searching, so it has no rounds to add to. Leave out --rounds.")
    return run


def _newest_unfinished(store: Store) -> RunRecord:
    runs = [run for run in store.run_records() if run.checkpoint]
    unfinished = [run for run in runs if run.status != "done"]
    return max(unfinished or runs, key=lambda run: run.number, default=None) or store.run(None)


class Resumption:
    def __init__(self, store: Store, run: RunRecord, more_rounds: int, context: RunContext) -> None:
        self._run, self._more_rounds = run, more_rounds
        attempts = store.attempts(run.number)
        self._good = {each.slot for each in attempts if each.status == "ok"}
        self._used_up = {slot for slot, count in Counter(each.slot for each in attempts).items() if count >= ATTEMPTS}
        self._tried: Sequence[SearchTrial] = ()
        if run.search and run.search.pick is None:
            from bench.analysis.run_data import RunData  # it is slow to import

            self._tried = RunData(run, store.columns(run.number, "trials")).search_trials
        self.active = take_up(store, run, context)

    def prepare(self, allowed: frozenset[Consent], secrets: Secrets) -> tuple[Preflight, CheckedPlan]:
        _take_over(self.active, self._run)
        changed = [name for name, journal in self.active.journals.items() if journal.is_needed]
        if changed and self._run.status != "paused":
            self.active.listener.say(
                f"Run {self._run.number} left {', '.join(changed)} changed. If it does not go on, run `bench restore`."
            )
        _refuse_other_texts(self._run, self.active.checkpoint, secrets)
        preflight, checked = _prepare_again(self.active, self._run, allowed, self._more_rounds)
        if (self._good or self._run.search) and not any(finding.blocks for finding in checked.findings):
            self.active.downtimes.refuse_other_kernels()
        if self._good or self._run.search or not self._run.restored:
            # While a host is changed, only those that have lost their hold are compared: a change may move a guest.
            loose = [name for name, journal in self.active.journals.items() if not journal.held]
            _refuse_another_start(self._run, self.active.checkpoint, checked, loose if changed else self.active.hosts)
        return preflight, checked

    def tell_what_is_left(self, plan: Plan, user: User) -> None:
        if not plan.scenario.auto:
            user.show_remaining(
                plan, [each for each in plan.trials_of(plan.scenario.rounds) if each.slot not in self._good]
            )
        elif self._more_rounds:
            user.say(f"It adds {count_of(self._more_rounds, 'short round')}.")
        elif left := self._seconds_left(plan):
            user.say(f"It has {format_duration(left)} of its time left.")

    def _seconds_left(self, plan: Plan) -> float | None:
        """Of short rounds. A pause for a reboot counts, but not the wait for whoever makes it."""
        checkpoint = self.active.checkpoint
        left = checkpoint.pace.seconds_left if checkpoint.pace else plan.seconds
        if left is None or self._run.status != "paused" or not checkpoint.deadline:
            return left
        reboot = max((each.seconds for _, each in downtimes(plan.trials)), default=0)
        return max(checkpoint.deadline - time.time(), left - _SLOWEST_REBOOT * reboot, 0)

    def begin(self, preflight: Preflight, checked: CheckedPlan) -> Callable[[], Outcome]:
        """Lock the hosts and mark the run as running. Returns the work."""
        run, active, rounds = self._run, self.active, checked.plan.scenario.rounds
        now = active.store.run(run.number)
        if (now.status, now.owner, now.finished_at) != (run.status, run.owner, run.finished_at):
            raise Taken(f"Another process has taken up run {run.number} meanwhile. See `bench status`.")
        take_hosts(active.presence, checked, active.store, active.checkpoint.token, active.context)
        active.checkpoint.released = []
        active.begin()
        active.checkpoint.allowed, active.checkpoint.ending = sorted(preflight.request.allowed), ""
        checkpoint, auto = active.checkpoint, checked.plan.scenario.auto
        if auto and self._more_rounds:
            pace = checkpoint.pace or Pace()
            if pace.retired:  # they join at a new round, since their pairs in the last one are long past
                pace = replace(pace, retired=(), first_round=pace.last_round + 1)
            checkpoint.auto, checkpoint.pace = auto, replace(pace, seconds_left=None)
        if auto or run.status != "paused" or self._more_rounds:
            left = self._seconds_left(checked.plan) if auto else None
            checkpoint.deadline = None if left is None else time.time() + left
        planned = {} if auto else {"rounds": rounds, "planned_trials": len(checked.plan.trials_of(rounds))}
        active.note(
            status="running",
            owner=this_process(),
            finished_at=None,
            restored=run.restored and not active.journals,
            extended=run.extended or bool(self._more_rounds),
            **planned,
        )
        # After a pause, going back to a failed trial could cost a reboot, and then another, without end.
        given_up = self._used_up if run.status == "paused" else set()
        return partial(TrialLoop(preflight, checked, active, run.warnings).run, self._good, given_up, self._tried)


def take_up(store: Store, run: RunRecord, context: RunContext) -> ActiveRun:
    """For a run whose process has ended. No host is asked yet."""
    checkpoint = run.checkpoint or Checkpoint()
    with contextlib.suppress(OSError):  # its relative paths were meant from there
        os.chdir(checkpoint.folder)
    hosts = {name: open_host(spec) for name, spec in checkpoint.hosts.items()}
    presence = Presence(hosts, checkpoint, holder_of(checkpoint.token, store, run.number), context)
    return ActiveRun(store, run.number, checkpoint, presence, context, run)


def _take_over(active: ActiveRun, run: RunRecord) -> None:
    """Pick up the journals as the run left them, and start the guests that it stopped for a reboot."""
    active.refuse_another_machine()
    guests_last = sorted(active.journals.values(), key=lambda journal: journal.host.spec.hypervisor is not None)
    for journal in guests_last:
        if run.status == "paused":
            active.context.wait_for(journal.host)
        try:
            _refuse_if_taken_or_lost(journal, run)
            take_over(journal, active.context)
        except HostLost as error:
            raise BenchError(f"{error} If the run left it shut down, `bench restore` starts it.") from None
        if journal.held:
            if edited := [each.key for each, entry in journal.entries.items() if entry.status == Status.EDITED]:
                journal.leave()
                raise NotRestored(
                    f"Run {run.number} cannot go on: {', '.join(edited)} on {journal.host.name} has been edited since. "
                    "Run `bench restore` first."
                )
            journal.clean_up()
            if journal.reboot.boot != journal.host.boot_id():
                active.downtimes.start_guests(journal)
    if run.status == "paused" and not any(journal.reboot.start_guests is not None for journal in guests_last):
        active.downtimes.wait_for_all()


def _refuse_if_taken_or_lost(journal: Journal, run: RunRecord) -> None:
    """The database does not know of a restore under way, or of a resume that has yet to start."""
    contents = journal.hold.folder.contents()
    token, holder = journal.hold.holder.token, contents.holder
    if (
        holder
        and holder.token == token
        and holder.process
        and holder.process != this_process()
        and contents.may_be_alive() is not False
    ):
        raise Taken(f"Process {holder.process.pid} is restoring or resuming run {run.number}. Wait for it.")
    if contents.has_lost_journal(token, journal.hold.stem):
        raise NotRestored(
            f"Run {run.number} cannot go on: its journal on {journal.host.name} is gone. Run `bench restore`."
        )


def _prepare_again(
    active: ActiveRun, run: RunRecord, allowed: frozenset[Consent], more_rounds: int
) -> tuple[Preflight, CheckedPlan]:
    checkpoint = active.checkpoint
    document = parse_document(run.scenario_text, checkpoint.source, run.inputs)
    if run.status == "paused":  # nobody stopped it, so its consents still stand
        allowed |= frozenset(map(Consent, checkpoint.allowed))
    skip = {state.name: state.skipped for state in run.states if state.skipped}
    preflight = Preflight(
        document,
        Variables(
            document.declared, {**run.vars, **dict.fromkeys(checkpoint.declined, "none")}, checkpoint.unavailable
        ),
        Request(
            schedule=LeaveOneOut if checkpoint.leave_one_out else LadderSchedule,
            skip=skip,
            allowed=allowed,
            tune=bool(run.search),
        ),
        search=run.search,
        token=checkpoint.token,
        seed=run.seed,
        context=active.context,
        hosts=dict(active.hosts),
        auto_cpus=AutoCpus(checkpoint.auto_cpus),
        held={place: entry.original for place, entry in entries_of(active.journals.values()).items()},
    )
    scenario = preflight.load()
    workloads = (
        replace(spec, **checkpoint.windows[spec.name]._asdict())
        for spec in scenario.workloads
        if spec.name in checkpoint.windows
    )
    rounds = run.rounds + more_rounds
    if (trials := run.planned_trials // run.rounds * rounds) > MAX_TRIALS:
        raise BenchError(too_many_trials(trials))
    scenario = replace(
        scenario,
        workloads=tuple(workloads),
        rounds=DEFAULT_ROUNDS if checkpoint.auto else rounds,
        auto=checkpoint.auto._replace(most=rounds) if checkpoint.auto and more_rounds else checkpoint.auto,
        max_rounds=checkpoint.most_rounds,
        precision=None if more_rounds or run.extended else run.precision,
        goal=run.goal or scenario.goal,
    )
    checked = preflight.check(scenario)
    if not any(finding.blocks for finding in checked.findings):
        for name in filter(active.presence.is_another_host, active.hosts):
            raise WrongHost(f"{name} is another host than run {run.number} measured. Resume it where it began.")
    return preflight, replace(checked, plan=_as_first_planned(checked.plan, run))


def _refuse_other_texts(run: RunRecord, checkpoint: Checkpoint, secrets: Secrets) -> None:
    """A job file that is gone does no harm, since the stored text is what runs."""
    folder = Path(checkpoint.folder)
    scripts = differing_scripts(run.inputs.scripts, folder, secrets)
    files = differing_job_files(run.inputs.files, (folder / checkpoint.source).parent, secrets)
    if differing := [*scripts, *(each for each in files if not each.is_missing)]:
        raise BenchError(
            f"Run {run.number} cannot go on, as its new trials would measure something else: "
            f"{'; '.join(map(str, differing))}. Put the earlier text back (`bench report {run.number}` shows it) and "
            "resume again, or start a new run."
        )


def _refuse_another_start(run: RunRecord, checkpoint: Checkpoint, checked: CheckedPlan, hosts: Collection[str]) -> None:
    """On a host that has been tuned since, new trials would be counted with old ones of another state."""
    moved = [
        f"  {setting.key} on {host} was {shown(then)}, and is {shown(now)}"
        for (host, setting), now in checked.found.values.items()
        if host in hosts
        and (then := checkpoint.found.get(host, {}).get(setting.key)) is not None
        and not same(setting, then, now)
    ]
    if moved:
        head = f"Run {run.number} cannot go on, as its states would no longer be those that it has measured:"
        more = [f"  and {len(moved) - 10} more"] * (len(moved) > 10)
        raise BenchError("\n".join([head, *moved[:10], *more, "Set that back, or start a new run."]))


def _as_first_planned(plan: Plan, run: RunRecord) -> Plan:
    """The hosts may have changed since, but the states and their order must not."""
    now = {state.name: state for state in (as_found_state(plan.scenario), *plan.states)}
    picked = (run.search and run.search.pick) or {}  # the schedule makes those states
    for record in (record for record in run.states if record.name not in picked):
        if not record.skipped and (record.name not in now or now[record.name].record.skipped):
            why = now[record.name].record.skipped if record.name in now else "the hosts have changed"
            raise BenchError(
                f"Run {run.number} cannot go on, as {record.name} can no longer be had: {why}. Start anew."
            )
    states = (replace(now[record.name], record=record) for record in run.states if record.name in now)
    return replace(plan, states=(*states, *(state for state in plan.states if run.search and state.record.swept)))
