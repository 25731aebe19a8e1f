"""What `rounds: auto` is asked for, and what it learns. Both go into the checkpoint: add fields, and rename none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class AutoRounds(NamedTuple):
    budget: float | None = None  # without one, it has the time of the scenario's windows in four rounds
    most: int | None = None  # rounds
    keeps_warmup: bool = False  # a flag has given it
    keeps_measure: bool = False
    fewest: int = 0  # rounds that are run whatever they take, where the time is only an estimate


class Mean(NamedTuple):
    """A running mean in which old values fade."""

    value: float = 0.0
    taken: int = 0

    def plus(self, value: float) -> Mean:
        return Mean(self.value + (value - self.value) * max(1 / (self.taken + 1), 0.1), self.taken + 1)


class PointPace(NamedTuple):
    """What the trials of one point have shown. All are in seconds."""

    seconds: Mean = Mean()
    dead: Mean = Mean()  # outside the windows
    own_windows: Sequence[float] = ()  # the warm-up and window to stay with, if the program keeps its own time
    settling: Sequence[float] = ()  # in the pilot's trials: until the samples were steady
    needed: float = 0  # for enough operations in a window


@dataclass(frozen=True)
class Pace:
    points: Mapping[str, PointPace] = field(default_factory=dict)  # by workload and label
    changes: Mapping[str, Mean] = field(default_factory=dict)  # by restart or reboot; "" is a change without one
    seconds_left: float | None = None  # None where only a count of rounds ends the run
    probing: float = 0  # seconds spent on probes
    # A pass takes some rounds on each side of the restarts in turn. These describe the one under way.
    passes: int = 1
    first_round: int = 1
    last_round: int = 1
    rounds: int = 1  # expected of the whole run
    came_from: int = 0
    sides: Sequence[int] = ()
    extra: float = 0  # seconds added to each trial, so that the rounds fill the time
    # The last look at the results, and what came of it.
    reviewed_round: int = 0
    reviewed_probing: float = 0
    retired: Sequence[str] = ()  # the states that have met `precision`
    to_probe: Sequence[Sequence[str]] = ()  # states, each with a workload
    has_forecast: bool = False
    # Of a search: the candidates of the block under way, which begins at `first_round`.
    queue: Sequence[str] = ()
    reserved: float = 0  # seconds, for confirming the pick
    leader: str = ""

    @property
    def keeps_own_time(self) -> bool:
        """Whether every program ignores its windows."""
        return bool(self.points) and all(each.own_windows for each in self.points.values())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Pace:
        own = {name: value for name, value in stored.items() if name in cls.__dataclass_fields__}
        own["points"] = {name: PointPace(Mean(*a), Mean(*b), *rest) for name, (a, b, *rest) in own["points"].items()}
        own["changes"] = {name: Mean(*each) for name, each in own["changes"].items()}
        return cls(**own)
