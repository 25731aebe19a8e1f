"""Where a fleet stands, stopping it, and putting back what its dead members left changed."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bench.analysis.wording import count_of
from bench.fleet.engine import LOCAL_WIDTH, open_engine
from bench.fleet.jobs import Answer, Job
from bench.fleet.plan import grouped, hosts_named
from bench.model.errors import BenchError, ExitCode, NotRestored
from bench.model.findings import Consent
from bench.model.fleet import FleetRecord
from bench.model.owner import is_alive
from bench.model.records import RunRecord
from bench.runner import watching
from bench.runner.active_run import Outcome
from bench.runner.user import User
from bench.store import Store, fleets


@dataclass(frozen=True)
class MemberState:
    """The fields of each of `members` in `bench fleet --json`."""

    member: str
    run: int | None
    status: str  # its run's, or `not begun`
    restored: bool
    trials_done: int
    trials_planned: int
    problem: str


@dataclass(frozen=True, kw_only=True)
class FleetOutcome(Outcome):
    fleet: FleetRecord
    members: Sequence[MemberState]
    db: str


def member_states(store: Store, fleet: FleetRecord) -> list[MemberState]:
    runs = fleets.member_runs(store, fleet)
    return [
        MemberState(
            it.name,
            run.number,
            run.status,
            run.restored,
            run.trials,
            run.planned_trials,
            it.problem * (run.status != "done"),
        )
        if (run := runs.get(it.name))
        else MemberState(it.name, None, "not begun", True, 0, 0, it.problem)
        for it in fleet.members
    ]


def to_watch(store: Store, name: str | None) -> tuple[list[FleetRecord], list[RunRecord]]:
    """What `status` and `stop` are about. Unless a member is named, its fleet stands for it."""
    if name:
        return ([fleet], []) if (fleet := fleets.named(store, name)) else ([], [store.run(name)])
    runs = watching.runs_to_watch(store)
    own = [each for each in fleets.every(store) if is_alive(each.owner) or any(run.fleet == each.uid for run in runs)]
    return own, [run for run in runs if all(run.fleet != each.uid for each in own)]


def fleet_to_resume(store: Store, name: str | None, more_rounds: int) -> FleetRecord | None:
    """Without a name, that of the newest run, unless it is complete."""
    fleet = fleets.named(store, name or None)
    is_meant = fleet and (name or more_rounds or any(each.status != "done" for each in member_states(store, fleet)))
    return fleet if is_meant else None


def is_at_work(store: Store, fleet: FleetRecord) -> bool:
    return bool(is_alive(fleet.owner)) or any(each.status == "running" for each in member_states(store, fleet))


def _has_controller(store: Store, fleet: FleetRecord) -> bool:
    """One on another machine is taken to live for as long as a member runs."""
    return is_alive(fleet.owner) is not False and is_at_work(store, fleet)


def refuse_if_running(store: Store, fleet: FleetRecord) -> None:
    if _has_controller(store, fleet):
        raise BenchError(f"Fleet {fleet.label} is still running ({fleet.owner}). `bench stop {fleet.label}` ends it.")


@contextlib.contextmanager
def taking_over(store: Store, fleet: FleetRecord, *, force: bool = False) -> Iterator[None]:
    """For work on a fleet that has no controller. However that work fails, the hosts that are changed are listed."""
    if not force or is_alive(fleet.owner):
        refuse_if_running(store, fleet)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if changed := [each.member for each in member_states(store, fleet) if not each.restored]:
            raise NotRestored(f"{error}\n{not_restored(fleet, changed)}".strip()) from None
        raise


def outcome_of(
    store: Store,
    db: str,
    fleet: FleetRecord,
    answers: Mapping[str, Answer],
    problems: Sequence[str] = (),
    *,
    is_stopped: bool = False,
) -> FleetOutcome:
    """A host counts as restored only if neither the database nor its member says otherwise."""
    try:
        states = member_states(store, fleet)
    except BenchError as error:
        states, problems = [], [*problems, str(error)]
    said = grouped((name, "\n".join(answer.problems)) for name, answer in answers.items() if answer.problems)
    problems = [*(f"{hosts_named(names)}: {text}" for text, names in said.items()), *problems]
    unfinished = [each.member for each in states if each.status != "done"]
    changed = [each.member for each in states if not each.restored]
    changed += [name for name, answer in answers.items() if answer.code == ExitCode.NOT_RESTORED]
    if unfinished:
        problems.append(f"Not finished: {hosts_named(unfinished)}. `bench resume {fleet.label}` goes on.")
    if changed:
        code, problems = ExitCode.NOT_RESTORED, [*problems, not_restored(fleet, changed)]
    elif problems or any(answer.code for answer in answers.values()):
        code = ExitCode.INTERRUPTED if is_stopped else ExitCode.FAILED
    else:
        code = ExitCode.DONE
    return FleetOutcome(code, problems, fleet=fleet, members=states, db=db)


def not_restored(fleet: FleetRecord, names: Sequence[str]) -> str:
    return f"NOT RESTORED: {', '.join(dict.fromkeys(names))}. `bench restore {fleet.label}` tries again."


def put_back(
    store: Store,
    fleet: FleetRecord,
    db: str | None,
    user: User,
    allowed: frozenset[Consent],
    *,
    force: bool = False,
    accept: bool = False,
) -> dict[str, Answer]:
    """From this machine, since a cluster may be what has failed. Reboots are made one at a time."""
    runs, bare = fleets.member_runs(store, fleet), replace(fleet, members=())
    jobs = [
        Job("restore", bare, member, db, allowed=allowed, force=force, accept=accept)
        for member in fleet.members
        if (run := runs.get(member.name)) and (not run.restored or run.status in ("running", "died"))
    ]
    if jobs:
        user.say(f"Restoring {count_of(len(jobs), 'host')}.")
    with open_engine(None) as engine:
        done = engine.answers(
            jobs, 1 if Consent.REBOOTS in allowed else min(fleet.parallel or LOCAL_WIDTH, LOCAL_WIDTH)
        )
        return {job.member.name: answer for job, answer in done}


def restore(
    store: Store,
    fleet: FleetRecord,
    user: User,
    db: str | None,
    allowed: frozenset[Consent],
    *,
    force: bool,
    accept: bool,
) -> Outcome:
    with taking_over(store, fleet, force=force):
        answers = put_back(store, fleet, db, user, allowed, force=force, accept=accept)
    for text, names in grouped((name, text) for name, it in answers.items() for text in it.warnings).items():
        user.warn(f"{hosts_named(names)}: {text}")
    runs = fleets.member_runs(store, fleet)
    changed = [name for name, run in runs.items() if not run.restored]
    if back := [name for name in answers if name not in changed]:
        user.say(f"{'Restored or released' if accept else 'Restored'}: {hosts_named(back)}.")
    elif not answers:
        user.say(f"Nothing to restore: no member of {fleet.label} has left a change.")
    problems = [f"{name}: {text}" for name, answer in answers.items() for text in answer.problems]
    if changed:
        return Outcome(ExitCode.NOT_RESTORED, [*problems, not_restored(fleet, changed)])
    return Outcome(max((answer.code for answer in answers.values()), default=ExitCode.DONE), problems)


def stop(store: Store, fleet: FleetRecord, user: User) -> None:
    """Ends the controller and the members, and waits for them."""
    if _has_controller(store, fleet) and fleet.owner:
        watching.ask_to_stop(fleet.owner, f"Fleet {fleet.label}")
        while is_alive(fleet.owner) and any(each.owner == fleet.owner for each in fleets.every(store)):
            time.sleep(0.2)
    # Members that have lost their controller are stopping already, and a second request would cut their waits short.
    for run in fleets.member_runs(store, fleet).values():
        if run.status == "running":
            user.say(f"Waiting for {run.member}, run {run.number}.")
            watching.wait_for_end(store, run.number)
    if changed := [name for name, run in fleets.member_runs(store, fleet).items() if not run.restored]:
        raise NotRestored(not_restored(fleet, changed))
