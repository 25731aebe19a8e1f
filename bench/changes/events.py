"""What the runner tells whoever watches. This listener ignores it all."""

from __future__ import annotations

import contextlib

from bench.model.checkpoint import Position
from bench.model.records import TrialRecord


class Listener:
    owns_the_process = False  # as a command does: it may keep the signals, and reboot this machine

    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def record(self, text: str) -> None:
        """For the log alone."""

    def adding_to(self, log: str) -> contextlib.AbstractContextManager[None]:
        """Meanwhile, what is said also goes to an earlier run's log, if that is still there."""
        return contextlib.nullcontext()

    def reached(self, position: Position) -> None:
        pass

    def phase(self, name: str, then: tuple[float, str] | None = None) -> None:
        """`then` is the phase that follows by the clock, and in how many seconds."""

    def finished(self, trial: TrialRecord) -> None:
        pass

    def round_ended(self) -> None:
        pass

    def agrees(self, question: str) -> bool:
        """In the middle of a run or a restore. Where nobody is there to ask, the answer is no."""
        return False
