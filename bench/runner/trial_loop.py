"""Working through a plan's trials."""

from __future__ import annotations

import contextlib
import math
import secrets
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from bench.changes.downtime import OwnRebootDue
from bench.changes.hold import HoldLost
from bench.changes.reconcile import Reconciler
from bench.changes.signals import Interrupted
from bench.changes.taking import take_back
from bench.hosts import HostLost
from bench.model import records
from bench.model.checkpoint import Position
from bench.model.errors import BenchError, HostUnfit, NotRestored, ServiceDown, ValueRefused
from bench.model.pace import Pace
from bench.model.records import Measurement, Slot, TrialRecord, TrialStatus
from bench.model.search import SearchTrial, is_candidate
from bench.planning.blocks import Block, History, Outlook, Results
from bench.planning.pilot import after_change, after_trial
from bench.planning.plan import State, Trial, total_seconds
from bench.planning.schedules import schedule_of
from bench.planning.space import Space
from bench.planning.states import changes_nothing
from bench.runner.active_run import ActiveRun, Outcome
from bench.runner.checked_plan import CheckedPlan, interfaces_on
from bench.runner.preflight import Preflight
from bench.runner.search_range import invalid_options
from bench.runner.trial import end_strays, measure
from bench.system.telemetry import Recorder
from bench.workloads import Session

ATTEMPTS = 3
_MOST_RECONNECTS = 5  # in one move
_TRIALS_AHEAD = 2000  # the time left is added up over this many trials, and the rest are taken to be alike


class TrialLoop:
    def __init__(self, preflight: Preflight, checked: CheckedPlan, active: ActiveRun, warnings: Iterable[str]) -> None:
        self._plan, self._tools = checked.plan, preflight.tools
        self._active, self._listener, self._context = active, active.listener, active.context
        allowed, token = preflight.request.allowed, preflight.token
        self._reconciler = Reconciler(active.journals, active.downtimes, active.context, allowed, checked.found.values)
        self._secrets = preflight.secrets
        self._session = Session(
            preflight.hosts, token, allowed, f"{token}-preparing", active.clean_up_later, secrets=self._secrets.values
        )
        self._schedule = schedule_of(checked.plan, preflight.request.schedule, active.checkpoint.deadline)
        self._is_auto, self._pace = bool(checked.plan.scenario.auto), active.checkpoint.pace or Pace()
        self._ends_at = (self._is_auto and active.checkpoint.deadline) or math.inf
        self._warnings = list(warnings)
        self._recorders: dict[str, Recorder] = {}
        self._state: State | None = None
        self._recorded: set[State] = set()
        self._good: set[Slot] = set()
        self._search, self._tried = checked.plan.search, list[SearchTrial]()
        self._spooling = False
        self._seconds_aside = 0.0  # of the trial under way: for its change of state, and for preparing

    def run(
        self, good: Collection[Slot] = (), given_up: Collection[Slot] = (), tried: Sequence[SearchTrial] = ()
    ) -> Outcome:
        """Run the trials that are in neither collection, then restore, whatever happens."""
        self._good, self._tried = set(good), list(tried)
        try:
            failed = self._run_blocks(given_up)
        except OwnRebootDue as due:
            return self._active.pause(due.journal)
        except Interrupted:
            self._listener.say(f"Interrupted. {self._how_to_go_on()}")
            return self._active.end("interrupted")
        except (BenchError, OSError) as error:
            kept = "" if str(error) == self._active.writer.spooled else f"\n{self._how_to_go_on()}"
            return self._active.end("failed", [f"{error}{kept}"])
        except BaseException as error:
            self._listener.record(traceback.format_exc())
            fault = f"bench or a plugin failed with {type(error).__name__}: {error}. The run's log has the details."
            return self._active.end("failed", [f"{fault}\n{self._how_to_go_on()}"])
        if failed:
            again = f"`bench resume {self._active.number}` tries them again"
            if self._pace.passes > 1:  # their rounds are long past
                again = f"The others count. Once the cause is gone, `bench rerun {self._active.number}` measures anew"
            return self._active.end("failed", [f"{failed} of the trials gave no valid result, as said above. {again}."])
        return self._active.end("done")

    def _how_to_go_on(self) -> str:
        return f"Every finished trial is kept. `bench resume {self._active.number}` goes on."

    def _run_blocks(self, given_up: Collection[Slot]) -> int:
        """Returns how many trials have no valid result."""
        settled, took = {*self._good, *given_up}, 0.0
        while True:
            began, failed = time.time(), settled - self._good
            history = History(settled, took, began, self._stored_results, failed, self._pace, self._search, self._tried)
            block = self._schedule.next(history)
            self._keep(block.pace or self._pace)
            if block.failure:
                raise BenchError(block.failure)
            outlook = block.outlook or Outlook(max(trial.round for trial in block.planned), len(block.planned), 0)
            self._search = block.search or self._search
            picked = {"search": block.search, "states": block.states} if block.search else {}
            self._active.note(rounds=outlook.rounds, planned_trials=outlook.trials, **picked)
            if block.warning:
                self._warn(block.warning)
            if block.note:
                self._listener.say(block.note)
            if not block.trials:
                return len(failed)
            if block.trials[0].is_of_a_search:
                self._run_candidate(block, outlook)
            else:
                self._run_block(block, outlook, settled)
            took = time.time() - began

    def _run_block(self, block: Block, outlook: Outlook, settled: set[Slot]) -> None:
        due, began = [trial for trial in block.planned if trial.slot not in settled], time.time()
        done = len(settled) if block.outlook else len(block.planned) - len(due)
        for index, trial in enumerate(block.trials):
            left = outlook.seconds_left - (time.time() - began) if block.outlook else self._seconds_of(due[index:])
            self._announce(trial, done - trial.is_probe, outlook.trials, max(left, 0))
            self._run_trial(trial)
            settled.add(trial.slot)
            done += not trial.is_probe
            if all(later.round != trial.round for later in block.trials[index + 1 : index + 2]):
                self._listener.round_ended()
            if block.outlook and trial.slot not in self._good:  # the schedule may take its point out
                return

    def _run_candidate(self, block: Block, outlook: Outlook) -> None:
        """Its failure is a result like any other. The schedule then goes back to the candidate before it."""
        for trial in block.trials:
            self._announce(trial, len(self._tried), outlook.trials, max(outlook.seconds_left, 0))
            try:
                if problem := invalid_options(trial.state):
                    raise BenchError(problem)
                self._run_trial(trial)
            except BenchError as error:
                is_of_the_host = isinstance(error, HostLost | HoldLost | HostUnfit | NotRestored)
                if is_of_the_host or str(error) == self._active.writer.spooled:
                    raise
                self._give_up(trial, error)
            if self._tried[-1].reason:
                return

    def _give_up(self, trial: Trial, error: BenchError) -> None:
        """On a candidate that cannot be reached."""
        reason = " ".join((error.cause if isinstance(error, ValueRefused) else str(error)).split())
        is_stuck = isinstance(error, ServiceDown) or any(each.reason for each in self._tried[-1:])
        record = TrialRecord(
            *trial.slot, "failed", Measurement(), trial.point.tool, reason=reason, started_at=datetime.now(UTC)
        )
        self._state = None
        self._store(self._secrets.out_of_trial(record))
        if is_stuck:  # an earlier item may fail while the value is there, so all of the search's are taken back first
            try:
                self._reconciler.fall_back_to(Space(self._plan).base.items)
            except BenchError as another:
                if isinstance(another, HostUnfit):  # the next trial meets any other
                    raise

    def _keep(self, pace: Pace) -> None:
        """It is stored with the next note, so that a resume knows what was learned and how much time is left."""
        if self._is_auto:
            left = None if math.isinf(self._ends_at) else max(self._ends_at - time.time(), 0)
            self._pace = self._active.checkpoint.pace = replace(pace, seconds_left=left)

    def _stored_results(self) -> Results | None:
        store, number = self._active.store, self._active.number
        try:
            return store.columns(number, "trials"), store.run(number)
        except BenchError:  # the database is away, and one more round does no harm
            return None

    def _seconds_of(self, ahead: Sequence[Trial]) -> float:
        return total_seconds(ahead[:_TRIALS_AHEAD], self._state) * max(len(ahead) / _TRIALS_AHEAD, 1)

    def _announce(self, trial: Trial, done: int, total: int, left: float) -> None:
        point = f"{trial.point.workload} {trial.point.label}".strip()
        state, leader = (
            (trial.state.record.description, self._pace.leader) if trial.is_of_a_search else (trial.state.name, None)
        )
        position = Position(done, total, trial.round, state, point, left, time.time(), leader)
        self._listener.reached(position)
        self._active.checkpoint.progress = position
        self._active.note()

    def _run_trial(self, trial: Trial) -> None:
        for _ in range(1 if trial.is_probe or trial.is_of_a_search else ATTEMPTS):
            self._context.signals.check()
            began, self._seconds_aside = time.monotonic(), 0.0
            self._through_lost_connections(lambda: self._get_ready(trial))
            tag = f"{self._session.token}-{secrets.token_hex(4)}"
            record, lost = self._attempt(trial, tag)
            self._store(record)
            if record.status == "ok":
                self._good.add(trial.slot)
            if record.status in ("ok", "search"):
                with contextlib.suppress(HostLost):  # the next trial meets that
                    for warning in self._active.presence.company():
                        self._warn(warning)
            seconds = time.monotonic() - began - self._seconds_aside
            self._keep(after_trial(self._pace, trial, record, seconds, self._plan.scenario.goal))
            if lost:
                self._through_lost_connections(partial(self._end_strays, trial, tag), lost=True)
            auto = self._plan.scenario.auto
            if record.status == "ok" or (auto and not auto.fewest and time.time() > self._ends_at):
                return

    def _end_strays(self, trial: Trial, tag: str) -> None:
        for host in self._tools[trial.point.workload].hosts(trial.point.job):
            end_strays(self._active.hosts[host], tag)

    def _get_ready(self, trial: Trial) -> None:
        if self._state is None:  # after any trouble: a run that has lost a host goes no further
            self._active.presence.renew()
        if self._state is trial.state and (moved := self._reconciler.drift()):
            self._warn(f"Between trials, {moved[0]}. It was set again.")
            self._state = None
        began, before = time.monotonic(), self._state
        if self._state is not trial.state:
            self._state = None
            self._listener.phase("applying")
            self._reconciler.move_to(trial.state.items)
            self._state = trial.state
            if before:
                self._keep(after_change(self._pace, before, trial.state, time.monotonic() - began))
            self._record_settings(trial.state)
        self._active.downtimes.refuse_new_guests(self._active.journals.values())
        self._listener.phase("preparing")
        with self._context.signals.interruptible():
            self._tools[trial.point.workload].prepare(trial.point.job, self._session)
        self._seconds_aside += time.monotonic() - began

    def _attempt(self, trial: Trial, tag: str) -> tuple[TrialRecord, bool]:
        """The record, and whether a connection was lost."""
        tool, job, started = self._tools[trial.point.workload], trial.point.job, datetime.now(UTC)
        measurement, warmup, lost = Measurement(), job.warmup, False
        counters: list[records.Counter] = []
        status: TrialStatus = "failed"
        try:
            with self._context.signals.interruptible():
                recorders = self._recorders_for(tool.hosts(job))
                session = replace(self._session, tag=tag)
                measurement, counters, warmup = measure(trial.point, tool, session, recorders, self._active)
            if not (reason := measurement.error):
                status = "invalid"  # until the settings are seen to have held
                self._active.presence.renew()
                moved = self._reconciler.drift()
                reason = "; ".join(moved[:3]) + (f"; and {len(moved) - 3} more" if len(moved) > 3 else "")
        except BenchError as error:
            reason, lost = str(error), isinstance(error, HostLost)
        if reason:
            self._state = None
        record = TrialRecord(
            *trial.slot,
            status=status if reason else "probe" if trial.is_probe else "search" if trial.is_of_a_search else "ok",
            measurement=measurement,
            tool=trial.point.tool,
            load=tool.load(job),
            reason=reason,
            started_at=started,
            warmup=warmup,
            measure=job.measure,
            boot=self._active.downtimes.reboots,
            telemetry=counters,
        )
        return self._secrets.out_of_trial(record), lost

    def _store(self, record: TrialRecord) -> None:
        writer = self._active.writer
        writer.add_trial(record)
        if self._search and is_candidate(record.state):
            self._tried.append(SearchTrial.of(record))
        self._listener.finished(record)
        for warning in record.measurement.warnings:
            self._warn(warning)
        if writer.spooled and not self._spooling:
            self._listener.warn(writer.spooled)
        self._spooling = bool(writer.spooled)

    def _through_lost_connections(self, action: Callable[[], None], *, lost: bool = False) -> None:
        for attempt in range(_MOST_RECONNECTS + 1):
            try:
                if lost:
                    self._state = None
                    self._active.downtimes.wait_for_all()
                    for journal in self._active.journals.values():
                        take_back(journal, self._context)
                return action()
            except HostLost as error:
                if attempt == _MOST_RECONNECTS or self._context.given_up:
                    raise
                self._listener.warn(f"{error} Trying again.")
                lost = True
        return None

    def _recorders_for(self, hosts: Iterable[str]) -> dict[str, Recorder]:
        scenario = self._plan.scenario
        for host in hosts:
            if host not in self._recorders and scenario.telemetry.enabled:
                interfaces = interfaces_on(scenario, host)
                self._recorders[host] = Recorder(self._active.hosts[host], interfaces, scenario.telemetry.each_second)
        return self._recorders

    def _record_settings(self, state: State) -> None:
        if state in self._recorded or not state.items or state.record.kind == "candidate":
            return
        self._recorded.add(state)
        settings = tuple(self._reconciler.records())
        record = replace(state.record, settings=settings)
        self._active.writer.update_state(record)
        for each in settings:
            if each.status == "refused":
                self._warn(f"{each.step}: {each.key} on {each.host} was refused, and stays as it is: {each.note}")
            elif each.note:
                self._warn(f"{each.step}: {each.key} on {each.host}: {each.note}")
        if warning := changes_nothing(record, self._plan.states):
            self._warn(warning)

    def _warn(self, text: str) -> None:
        text = self._secrets.out_of_own_text(text)
        if text not in self._warnings:
            self._warnings.append(text)
            self._listener.warn(text)
            self._active.note(warnings=self._warnings)
