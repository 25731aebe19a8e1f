"""The order of trials. Any fixed order falls in step with a machine's own rhythm, so later rounds are shuffled."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

StateT = TypeVar("StateT")
PointT = TypeVar("PointT")


def trial_order(
    points: Mapping[StateT, Sequence[PointT]], rounds: int, seed: int, boot_sides: Mapping[StateT, int] | None = None
) -> list[tuple[int, StateT, PointT]]:
    """(round, state, point) for every trial, given each state's points with the states in ladder order.

    Round 1 climbs the ladder. States on one side of a reboot stay together, and the side that ends a round begins
    the next. More rounds only add to the end, so a run can be extended.
    """
    shuffler = random.Random(seed)
    sides: dict[int, list[StateT]] = {}
    for state in points:
        sides.setdefault((boot_sides or {}).get(state, 0), []).append(state)
    groups = list(sides.values())
    order = []
    for number in range(1, rounds + 1):
        for group in groups:
            for state in group if number == 1 else shuffler.sample(group, len(group)):
                own = points[state]
                order += [(number, state, point) for point in (own if number == 1 else shuffler.sample(own, len(own)))]
        groups.reverse()
    return order
