"""What a schedule is told, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from bench.model.pace import Pace
from bench.model.records import RunRecord, SearchRecord, Slot, StateRecord
from bench.model.search import SearchTrial
from bench.planning.plan import Trial

Results = tuple[Mapping[str, Any], RunRecord]  # the table of the trials by column, and the run


@dataclass(frozen=True)
class History:
    settled: Collection[Slot] = ()  # those that have a good trial, or are not to be tried again
    last_block_seconds: float = 0
    now: float = 0  # in seconds since 1970
    results: Callable[[], Results | None] = lambda: None  # None while they cannot be read
    failed: Collection[Slot] = ()  # those of the settled that have no good trial
    pace: Pace = field(default_factory=Pace)
    search: SearchRecord | None = None
    tried: Sequence[SearchTrial] = ()  # the trials of a search, which settle no slot

    @property
    def last_round(self) -> int:
        return max((slot.round for slot in self.settled), default=0)


class Outlook(NamedTuple):
    """What a run expects to come to, where its later trials are not planned yet."""

    rounds: int
    trials: int
    seconds_left: float


@dataclass(frozen=True)
class Block:
    """Trials to run in this order. With none, the run is over."""

    trials: Sequence[Trial]
    planned: Sequence[Trial] = ()  # all that the run has by now, done or not
    warning: str = ""
    note: str = ""
    outlook: Outlook | None = None  # in place of `planned`
    pace: Pace | None = None  # to store, and to give back in the next history
    search: SearchRecord | None = None  # likewise, once it has made its pick
    states: Sequence[StateRecord] = ()  # the run's from then on
    failure: str = ""  # why the run cannot go on


class Schedule(Protocol):
    def next(self, history: History) -> Block: ...
