"""A member's process. It reads a job from its input, does it with the runner's plain calls, and prints the answer."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import threading
from dataclasses import replace

from bench.changes import claims
from bench.changes.identity import identity_of
from bench.changes.signals import STOP
from bench.fleet.jobs import Answer, Check, Job
from bench.hosts import HostSpec
from bench.model.errors import BenchError, ExitCode, explained_os_error
from bench.model.owner import this_process
from bench.model.records import RunRecord
from bench.runner import restoring, running, watching
from bench.runner.active_run import Outcome
from bench.runner.checked_plan import CheckedPlan, changed_hosts
from bench.runner.consent import settle_consents
from bench.runner.plan_text import plan_lines
from bench.runner.request import Request, parse_request
from bench.runner.user import User
from bench.scenario.document import Document, parse_document
from bench.scenario.given import GivenVars
from bench.scenario.hosts import hosts_by_destination_var
from bench.store import fleets, open_store

_SECONDS_TO_STOP = 60  # that a restore gives a member which has lost its controller and is putting its host back
_SECONDS_FOR_THE_FIRST = 600  # that a second start waits for the first, which may be on another machine


class _MemberUser(User):
    """It writes to the run's log alone, and keeps the warnings that the fleet's plan did not have."""

    typed = ("bench", "fleet", "...")

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def show(self, text: str) -> None:
        pass

    def show_plan(self, checked: CheckedPlan) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(self.without_secrets(text))
        super().warn(text)


def _start_of(job: Job) -> tuple[Document, GivenVars, Request]:
    fleet = job.fleet
    request = parse_request(**fleet.inputs.options)
    request = replace(request, label=fleet.label, allowed=job.allowed, fleet=fleet.uid, member=job.member.name)
    # The checks of a new fleet read the job files. From then on, every member uses that text.
    document = parse_document(fleet.scenario_text, fleet.source, None if fleet.inputs.given is None else fleet.inputs)
    return document, GivenVars(earlier=job.member.vars), request


def _check(job: Job, user: User) -> Answer:
    document, given, request = _start_of(job)
    with running.preflight_of(document, given, request, user, runs=True) as preflight:
        scenario = preflight.load()
        checked = settle_consents(preflight, scenario, preflight.check(scenario), None)
        checked.refuse_if_blocked()
        settings_changed = (
            it for state in checked.plan.measured for it in state.record.settings if it.status == "changed"
        )
        if any(each.reboot and not scenario.hosts[each.host].ssh for each in settings_changed):
            raise BenchError("It would reboot the machine that drives the fleet. Use `bench run` for that host.")
        in_use = preflight.hosts_in_use(checked.plan.measured)
        own = hosts_by_destination_var(document.sections.get("hosts"), document.declared)[job.fleet.host_var]
        if not (own := [name for name in own if name in in_use]):
            raise BenchError(f"No workload or setting uses the host of ${job.fleet.host_var}. Give them its `host:`.")
        found = {name: identity_of(preflight.hosts[name]) for name in in_use}
    machines: dict[object, str] = {found[name].running_system: name for name in in_use}
    # Containers on one machine are different hosts, and yet share these.
    settings: dict[object, str] = {
        (found[name].boot, claim): setting.key
        for name in changed_hosts(checked.plan)
        for setting in checked.found.settings_on(name)
        if found[name].boot and (claim := claims.digest(setting)).startswith("/")
    }
    destination = scenario.hosts[own[0]].ssh

    def alike(text: str) -> str:
        text = user.without_secrets(text)
        return text.replace(f"ssh {destination}", f"ssh ${job.fleet.host_var}") if destination else text

    check = Check(
        alike("\n".join(plan_lines(checked, timed=False))).split("\n"),
        [*map(alike, checked.warnings)],
        [(need.consent, alike(need.text)) for need in checked.needs],
        checked.plan.seconds,
        found[own[0]],
        machines | settings,
        frozenset([*(found[name].running_system for name in changed_hosts(checked.plan)), *settings]),
        checked.changes_a_host,
        bool(preflight.dropped),
        preflight.document.inputs.seen,
    )
    return Answer(ExitCode.DONE, check=check)


def _run(job: Job, user: User) -> Outcome:
    """A second start of the same job measures nothing: it waits for the first, and sees that the host is back."""
    if not _was_started_before(job):
        try:
            if job.seen:
                return running.resume(str(job.seen[0]), job.more_rounds, job.allowed, job.db, user, yes=True)
            return running.run(*_start_of(job), job.db, user, yes=True)
        except BenchError:
            if not _was_started_before(job):  # else the other start was only just quicker
                raise
    outcome, run = _restore(job, user, _SECONDS_FOR_THE_FIRST), _stored_run(job)
    if outcome.code or not run or run.status == "done":
        return outcome
    return Outcome(ExitCode.FAILED, [f"It was started a second time, and its run {run.number} is {run.status}."])


def _was_started_before(job: Job) -> bool:
    run = _stored_run(job)
    if not run or run.owner == this_process():
        return False
    return bool(run.status == "running" or (run.number, run.finished_at) != job.seen)


def _restore(job: Job, user: User, patience: float = _SECONDS_TO_STOP) -> Outcome:
    if not (run := _stored_run(job)):
        return Outcome(ExitCode.DONE)
    with open_store(job.db) as store:
        run = watching.wait_for_end(store, run.number, 0 if job.force else patience)
    reboots = "reboots" in job.allowed
    return restoring.restore(HostSpec(), job.db, user, reboots=reboots, force=job.force, accept=job.accept, run=run)


def _stored_run(job: Job) -> RunRecord | None:
    with open_store(job.db) as store:
        number = fleets.run_of(store, job.fleet.uid, job.member.name)
        return store.run(number) if number else None


def _stop_when_input_closes() -> None:
    while os.read(0, 1):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, STOP)


def _answer(job: Job) -> Answer:
    user = _MemberUser()
    try:
        try:
            signal.signal(STOP, signal.default_int_handler)  # while a run has its hosts, it has handlers of its own
            if job.action != "restore":
                threading.Thread(target=_stop_when_input_closes, daemon=True).start()
            with contextlib.suppress(OSError):  # a cluster's worker may not have that folder
                os.chdir(job.fleet.folder)
            if job.action == "check":
                return _check(job, user)
            outcome = _run(job, user) if job.action == "run" else _restore(job, user)
        finally:
            signal.signal(STOP, signal.SIG_IGN)
    except KeyboardInterrupt:
        outcome = Outcome(ExitCode.INTERRUPTED)
    except (BenchError, OSError) as cause:
        error = cause if isinstance(cause, BenchError) else explained_os_error(cause)
        outcome = Outcome(error.exit_code, [str(error)])
    return Answer(outcome.code, outcome.problems, user.warnings)


if __name__ == "__main__":
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a plugin prints must not get into the answer
        pickle.dump(_answer(pickle.load(sys.stdin.buffer)), answers)
