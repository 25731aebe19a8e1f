"""Looking at runs from another process, and ending them."""

from __future__ import annotations

import contextlib
import math
import os
import time
from dataclasses import dataclass

from bench.changes.folder import StateFolder, stem_of
from bench.changes.receipt import Receipt
from bench.changes.signals import STOP
from bench.hosts import open_host
from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError
from bench.model.owner import Owner, is_alive
from bench.model.records import RunRecord, RunStatus
from bench.store import Store


@dataclass(frozen=True)
class RunState:
    """The fields of `bench status --json`."""

    run: int
    name: str
    status: RunStatus
    restored: bool
    trials_done: int
    trials_planned: int
    round: int | None
    state: str | None
    point: str | None
    seconds_left: float | None
    pid: int | None
    log: str | None
    receipts: dict[str, Receipt]  # of the hosts that have put themselves back, and that answer now
    leader: str | None  # of a search that is under way
    member: str | None  # its host's name, if it is one of a fleet's runs


def runs_to_watch(store: Store) -> list[RunRecord]:
    """Those that run or wait for something; else the newest that bench ran."""
    runs = [run for run in store.run_records() if run.checkpoint]
    return [run for run in runs if run.status in ("running", "paused") or not run.restored] or runs[-1:]


def state_of(store: Store, run: RunRecord) -> RunState:
    checkpoint, running = run.checkpoint or Checkpoint(), run.status == "running"
    at = checkpoint.progress if running else None
    counted = "search" if run.search and run.search.pick is None else "ok"
    return RunState(
        run.number,
        run.name,
        run.status,
        run.restored,
        sum(attempt.status == counted for attempt in store.attempts(run.number)),
        run.planned_trials,
        at.round if at else None,
        at.state if at else None,
        at.point if at else None,
        max(at.seconds_left - (time.time() - at.at), 0) if at else None,
        run.owner.pid if running and run.owner else None,
        checkpoint.log or None,
        {} if run.restored or (running and is_alive(run.owner)) else _receipts(checkpoint),
        (at and at.leader) or None,
        run.member,
    )


def _receipts(checkpoint: Checkpoint) -> dict[str, Receipt]:
    receipts = {}
    for name, folder in checkpoint.journals.items():
        with (
            contextlib.suppress(BenchError),
            contextlib.chdir(checkpoint.folder if os.path.isdir(checkpoint.folder) else "."),
            contextlib.closing(open_host(checkpoint.hosts[name])) as host,
        ):
            if receipt := StateFolder(host, folder).contents().receipt(checkpoint.token, stem_of(name)):
                receipts[name] = receipt
    return receipts


def stop(store: Store, number: int) -> RunRecord:
    """Ask the run to end, and wait for its restore."""
    if owner := store.run(number).owner:
        ask_to_stop(owner, f"Run {number}")
    return wait_for_end(store, number)


def ask_to_stop(owner: Owner, what: str) -> None:
    if is_alive(owner) is None:
        raise BenchError(f"{what} runs on {owner.machine}, or in another container. Type `bench stop` there.")
    try:
        with contextlib.suppress(ProcessLookupError):
            if is_alive(owner):  # a dead owner's process id may be another's by now
                os.kill(owner.pid, STOP)
    except PermissionError:
        raise BenchError(f"{what} belongs to another user. Type `bench stop` as that user.") from None


def wait_for_end(store: Store, number: int, seconds: float = math.inf) -> RunRecord:
    """The run's process may live on, as a notebook's does. One on another machine is waited for only with a limit."""
    deadline = time.monotonic() + seconds
    while (run := store.run(number)).status == "running" and time.monotonic() < deadline:
        if seconds == math.inf and not is_alive(run.owner):
            break
        time.sleep(0.2)
    return run
