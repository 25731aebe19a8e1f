"""One piece of work for one member, done in a process of its own. The same call serves here and on a Dask worker."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, Protocol

from bench.model.checkpoint import Identity
from bench.model.errors import ExitCode
from bench.model.findings import Consent
from bench.model.fleet import FleetRecord, Member
from bench.model.inputs import Inputs


class Lifeline(Protocol):
    """A lock that the controller holds. Once it is free, by a stop or by the controller's end, the members stop."""

    def locked(self) -> bool: ...
    def release(self) -> object: ...


@dataclass(frozen=True)
class Job:
    action: Literal["check", "run", "restore"]
    fleet: FleetRecord = field(repr=False)  # without its members
    member: Member
    db: str | None = field(repr=False)  # Dask logs a task's arguments, and these two may hold passwords
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    allowed: frozenset[Consent] = frozenset()
    # The member's run and its end, as the controller saw them. If they differ by now, this job has been started before.
    seen: tuple[int, datetime | None] | None = None
    more_rounds: int = 0
    force: bool = False
    accept: bool = False


@dataclass(frozen=True)
class Check:
    """What a member's plan comes to."""

    plan: Sequence[str]
    warnings: Sequence[str]
    needs: Sequence[tuple[Consent, str]]
    seconds: float
    host: Identity  # its own
    uses: Mapping[object, str]  # each machine and machine-wide setting that it touches, with a name for the plan
    changes: frozenset[object]  # those of them that it changes
    changes_a_host: bool
    drops_a_workload: bool  # for lack of a consent
    inputs: Inputs


@dataclass(frozen=True)
class Answer:
    code: ExitCode
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()
    check: Check | None = None


def perform(job: Job, lifeline: Lifeline) -> Answer:
    """A run whose process is killed has its host put back at once."""
    if not lifeline.locked():  # it has waited in a queue
        return Answer(ExitCode.INTERRUPTED)
    answer = _in_a_process(job, lifeline)
    if isinstance(answer, Answer):
        return answer
    if job.action == "run" and isinstance(after := _in_a_process(replace(job, action="restore"), lifeline), Answer):
        return Answer(after.code or ExitCode.FAILED, [answer, *after.problems])
    return Answer(ExitCode.FAILED, [answer])


def _in_a_process(job: Job, lifeline: Lifeline) -> Answer | str:
    """Text says how it ended without an answer. Its input closes however this process ends, and it then stops."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "bench.fleet.member"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **job.environment},
            start_new_session=True,  # Ctrl-C reaches the controller alone
        )
        assert process.stdin
        with contextlib.suppress(BrokenPipeError), process.stdin:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            while process.poll() is None and lifeline.locked():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(1)
        code = process.wait()
        output.seek(0)
        errors.seek(0)
        if said := output.read():
            answer: Answer = pickle.loads(said)
            return answer
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    return f"Its process was killed by signal {-code}." if code < 0 else f"Its process failed: {last}"
