"""Which points of two runs ask the same of the machine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bench.model.loads import format_block_size, load_options

_NAMES = {"blocksize": "bs", "readwrite": "rw", "parallel": "streams"}
# Points that differ in one of these are different tests. Those that differ only in others are compared, with a warning.
_SHAPE = ("rw", "bs", "iodepth", "numjobs", "protocol", "streams", "sockets")
_POWERS = {"": 0, "k": 10, "m": 20, "g": 30}


class Place(NamedTuple):
    workload: str
    point: str


def match_points(base: Mapping[Place, str], new: Mapping[Place, str]) -> dict[Place, Place]:
    """Given each side's loads, the base place for each new place that has exactly one."""
    matched = _match(base, new)
    taken = set(matched.values())
    if len(matched) == min(len(base), len(new)):
        return matched
    return matched | _match(
        {place: _shape(load) for place, load in base.items() if place not in taken},
        {place: _shape(load) for place, load in new.items() if place not in matched},
    )


def load_differences(base: Mapping[Place, str], new: Mapping[Place, str], matches: Mapping[Place, Place]) -> list[str]:
    """Lines such as `qd1 direct: 1 -> 0`, for each field that both loads of a matched pair give."""
    lines = []
    for b, a in matches.items():
        before, after = _given(base[a]), _given(new[b])
        differing = (name for name in after if before.get(name, after[name]) != after[name])
        lines += [f"{b.workload} {name}: {before[name]} -> {after[name]}" for name in differing]
    return list(dict.fromkeys(lines))


def _match(base: Mapping[Place, str], new: Mapping[Place, str]) -> dict[Place, Place]:
    options = [{place: _options(place, load) for place, load in side.items()} for side in (base, new)]
    spelled = {place: _normalised(place.point) for place in (*base, *new)}
    fitting = [(a, b) for a in base for b in new if _fit(options[0][a], options[1][b])]
    # Names only choose between points of one load, such as the same reads with two I/O engines.
    choosers: tuple[Callable[[Place, Place], bool], ...] = (
        lambda a, b: a.workload == b.workload and spelled[a] == spelled[b],
        lambda a, b: options[0][a] == options[1][b] and spelled[a] == spelled[b],
        lambda a, b: a.workload == b.workload,
        lambda a, b: options[0][a] == options[1][b],
        lambda a, b: True,
    )
    matched: dict[Place, Place] = {}
    for chooser in choosers:
        taken = set(matched.values())
        pairs = [(a, b) for a, b in fitting if a not in taken and b not in matched and chooser(a, b)]
        firsts, seconds = [a for a, _ in pairs], [b for _, b in pairs]
        matched |= {b: a for a, b in pairs if firsts.count(a) == 1 and seconds.count(b) == 1}
    return matched


def is_known(load: str) -> bool:
    return bool(load) and "?" not in load


def _given(load: str) -> dict[str, str]:
    return {name: value for name, value in load_options(load).items() if value != "?"}


def _shape(load: str) -> str:
    return " ".join(f"{name}={value}" for name, value in load_options(load).items() if name in _SHAPE) or load


def _options(place: Place, load: str) -> dict[str, str]:
    known = _given(load)
    return known if is_known(load) else _normalised(place.point) | known


def _normalised(point: str) -> dict[str, str]:
    options = {_NAMES.get(name, name): value for name, value in load_options(point.lower()).items()}
    if size := re.fullmatch(r"([0-9]{1,12})([kmg]?)i?b?", options.get("bs", "")):
        options["bs"] = format_block_size(int(size[1]) << _POWERS[size[2]])
    if options.get("rw") == "readwrite":
        options["rw"] = "rw"
    return options


def _fit(a: Mapping[str, str], b: Mapping[str, str]) -> bool:
    """One side may say less than the other, but nothing different."""
    return a.items() <= b.items() or b.items() <= a.items()
