"""The order of trials. Any fixed order falls in step with a machine's own rhythm, so later rounds are shuffled."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from bench.scenario.points import Point

StateT = TypeVar("StateT")
PointT = TypeVar("PointT")


def trial_order(
    points: Mapping[StateT, Sequence[PointT]],
    rounds: int,
    seed: int,
    boot_sides: Mapping[StateT, int] | None = None,
    restart_sides: Mapping[StateT, Hashable] | None = None,
) -> list[tuple[int, StateT, PointT]]:
    """(round, state, point) for every trial, given each state's points with the states in ladder order.

    Round 1 climbs the ladder. States on one side of a reboot stay together, and the side that ends a round begins
    the next. States that no restart parts stay together too, but their groups are shuffled. More rounds only add to the
    end, so a run can be extended.
    """
    shuffler = random.Random(seed)
    groups = _together(points, boot_sides or {})
    order: list[tuple[int, StateT, PointT]] = []
    for number in range(1, rounds + 1):
        for group in groups:
            sides = _together(group if number == 1 else shuffler.sample(group, len(group)), restart_sides or {})
            for state in (state for side in sides for state in side):
                own = points[state]
                order += [(number, state, point) for point in (own if number == 1 else shuffler.sample(own, len(own)))]
        groups.reverse()
    return order


def next_sides(sides: Sequence[int], boot_sides: Mapping[int, int], last: int, shuffler: random.Random) -> list[int]:
    """One pass over the sides, shuffled. It begins in the boot that the last one ended in."""
    groups = _together(shuffler.sample(sides, len(sides)), boot_sides)
    return [side for group in sorted(groups, key=lambda own: boot_sides[own[0]] != boot_sides[last]) for side in group]


def round_order(
    points: Mapping[StateT, Sequence[Point]], shuffler: random.Random, *, by_point: bool, ends: Sequence[StateT] = ()
) -> list[tuple[StateT, Point]]:
    """One shuffled round: all states of a point together, or else all points of a state. `ends` are neighbours."""
    pairs = [(state, point) for state, own in points.items() for point in own]
    keys = {pair: (pair[1].workload, pair[1].label) if by_point else pair[0] for pair in pairs}
    groups = _together(pairs, keys)
    order = [pair for group in shuffler.sample(groups, len(groups)) for pair in shuffler.sample(group, len(group))]
    near = {pair: keys[pair] if by_point else "ends" for pair in pairs if pair[0] in ends}
    return [pair for own in _together(order, {pair: near.get(pair, pair) for pair in pairs}) for pair in own]


def _together(states: Iterable[StateT], sides: Mapping[StateT, Hashable]) -> list[list[StateT]]:
    groups: dict[Hashable, list[StateT]] = {}
    for state in states:
        groups.setdefault(sides.get(state), []).append(state)
    return list(groups.values())
