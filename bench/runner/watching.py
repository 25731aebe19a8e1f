"""Looking at runs from another process, and ending them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bench.changes.folder import StateFolder, stem_of
from bench.changes.receipt import Receipt
from bench.changes.signals import STOP
from bench.hosts import open_host
from bench.model.errors import BenchError
from bench.model.liveness import is_alive
from bench.model.records import RunRecord
from bench.runner.request import Checkpoint
from bench.store import Store


def runs_to_watch(store: Store) -> list[RunRecord]:
    """Those that run or wait for something; else the newest that bench ran."""
    runs = sorted((run for run in store.run_records() if run.control), key=lambda run: run.number)
    return [run for run in runs if run.status in ("running", "paused") or not run.restored] or runs[-1:]


def status_of(store: Store, run: RunRecord, receipts: Mapping[str, Receipt]) -> dict[str, Any]:
    progress = run.control.get("progress", {}) if run.status == "running" else {}
    return {
        "run": run.number,
        "name": run.name,
        "status": run.status,
        "restored": run.restored,
        "trials_done": sum(attempt[-1] == "ok" for attempt in store.attempts(run.number)),
        "trials_planned": run.planned_trials,
        **{key: progress.get(key) for key in ("round", "state", "point")},
        "seconds_left": max(progress["seconds_left"] - (time.time() - progress["at"]), 0) if progress else None,
        "pid": run.owner.get("pid") if run.status == "running" else None,
        "log": run.control.get("log") or None,
        "receipts": {host: asdict(receipt) for host, receipt in receipts.items()},
    }


def receipts_of(run: RunRecord) -> dict[str, Receipt]:
    """Of the hosts that have put themselves back and that answer now."""
    checkpoint, receipts = Checkpoint.of(run.control), {}
    if run.restored or (run.status == "running" and is_alive(run.owner)):
        return {}
    for name, folder in checkpoint.journals.items():
        with (
            contextlib.suppress(BenchError),
            contextlib.chdir(checkpoint.folder if os.path.isdir(checkpoint.folder) else "."),
            contextlib.closing(open_host(checkpoint.host_specs[name])) as host,
        ):
            if receipt := StateFolder(host, folder).contents().receipt(checkpoint.token, stem_of(name)):
                receipts[name] = receipt
    return receipts


def stop(store: Store, run: RunRecord) -> RunRecord:
    """Ask the run to end, and wait for its restore."""
    if is_alive(run.owner) is None:
        raise BenchError(
            f"Run {run.number} runs on {run.owner['machine']}, or in another container. Type `bench stop` there."
        )
    try:
        os.kill(run.owner["pid"], STOP)
    except PermissionError:
        raise BenchError(f"Run {run.number} belongs to another user. Type `bench stop` as that user.") from None
    except ProcessLookupError:
        return store.run(run.number)
    while is_alive(run.owner):
        time.sleep(0.1)
    return store.run(run.number)
