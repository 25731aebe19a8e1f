"""The latencies between each pair of a host's CPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Matrix:
    rows: Sequence[Sequence[float]]  # ns; row i has the latencies to the i CPUs before it
    cpus: Sequence[int] = ()  # the CSV does not name them
    model: str = ""
    spare_column: bool = False  # an empty one, which is also what a CSV without its last row looks like

    def between(self, one: int, other: int) -> float:
        """By position, not by CPU number."""
        return self.rows[max(one, other)][min(one, other)]
