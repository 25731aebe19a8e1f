"""Errors that reach the user as a message and an exit code, never as a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    REFUSED = 2
    NOT_RESTORED = 3
    PAUSED = 4
    INTERRUPTED = 130


class BenchError(Exception):
    """Bad input or a refusal. The message names the cause and the remedy."""

    exit_code = ExitCode.REFUSED
    run: int | None = None  # `bench.run` sets this to the run's number, once the run has one


class ValueRefused(BenchError):
    """A host or a service does not take a value. A search goes on without it, and has no use for the remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause


class ServiceDown(ValueRefused):
    """It did not start with the value."""


class HostUnfit(BenchError):
    """The host must not be measured or rebooted any further, whatever the state. So no candidate is to blame."""


class NotRestored(BenchError):
    """A host is still changed."""

    exit_code = ExitCode.NOT_RESTORED


def explained_os_error(error: OSError) -> BenchError:
    place = f"{error.filename}: " if error.filename else ""
    return BenchError(f"{place}{error.strerror or error}. Put that right and try again.")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    names = list(dict.fromkeys(known))
    by_lower = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    if not names:
        return "There are none."
    return f"Known: {', '.join(names[:25])}{', ...' if len(names) > 25 else ''}."
