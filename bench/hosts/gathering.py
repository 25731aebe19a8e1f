"""Many small lookups on one host, in as few round trips as the longest of them needs.

Each lookup is ordinary blocking code. It is stopped at its first command that has no answer yet. The commands of all
lookups then go to the host together, and each lookup is run again from its start. So a lookup must only read, and
must ask the same things each time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Protocol, TypeVar

from bench.hosts.process import CommandFailed, Completed

T = TypeVar("T")
_MOST_ROUNDS = 30
_ANSWERS: ContextVar[tuple[object, dict[str, Completed]] | None] = ContextVar("answers", default=None)


class _Host(Protocol):
    def run_many(self, commands: Iterable[str]) -> dict[str, Completed]: ...


class _Unanswered(BaseException):
    pass


def answer(host: _Host, script: str) -> Completed | None:
    """For `Host.run`. None outside `gather`."""
    gathering = _ANSWERS.get()
    if gathering is None or gathering[0] is not host:
        return None
    if script not in gathering[1]:
        raise _Unanswered(script)
    return gathering[1][script]


def gather(host: _Host, lookups: Sequence[Callable[[], T]]) -> list[T]:
    """What each lookup returns."""
    results: dict[int, T] = {}
    answers: dict[str, Completed] = {}
    for _ in range(_MOST_ROUNDS if len(lookups) > 1 else 0):
        unanswered = []
        before = _ANSWERS.set((host, answers))
        try:
            for index, lookup in enumerate(lookups):
                try:
                    if index not in results:
                        results[index] = lookup()
                except _Unanswered as stop:
                    unanswered.append(stop.args[0])
        finally:
            _ANSWERS.reset(before)
        if not unanswered:
            break
        try:
            answers |= host.run_many(unanswered)
        except CommandFailed:
            break  # one command hung, or killed the shell: run alone, only its own lookup fails
    return [results[index] if index in results else lookup() for index, lookup in enumerate(lookups)]
