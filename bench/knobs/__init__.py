"""Knobs, one file per family. A class with a `name` anywhere in this package is found by itself."""

from __future__ import annotations

from functools import cache
from typing import Any

from bench.knobs.base import (
    Absent,
    Change,
    ConfFile,
    Item,
    Knob,
    NotYet,
    Persistence,
    Reading,
    ReadResult,
    Setting,
    Unreadable,
)
from bench.model.errors import BenchError, did_you_mean
from bench.model.registry import find_classes

__all__ = [
    "Absent",
    "Change",
    "ConfFile",
    "Item",
    "Knob",
    "NotYet",
    "Persistence",
    "ReadResult",
    "Reading",
    "Setting",
    "Unreadable",
    "all_knobs",
    "knob_named",
]


@cache
def all_knobs() -> dict[str, Knob[Any]]:
    return {name: knob() for name, knob in find_classes(Knob, __name__, group="bench.knobs").items()}


def knob_named(name: str) -> Knob[Any]:
    if name not in all_knobs():
        raise BenchError(f"There is no knob '{name}'. {did_you_mean(name, all_knobs())}")
    return all_knobs()[name]
