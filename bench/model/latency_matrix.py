"""The latencies between each pair of a host's CPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Matrix:
    rows: Sequence[Sequence[float]]  # ns; row i has the latencies to the i CPUs before it
    cpus: Sequence[int] = ()  # the CSV does not name them
    model: str = ""
    spare_column: bool = False  # the CSV has an empty column, as it would if its last row were missing

    def between(self, one: int, other: int) -> float:
        """The arguments are positions in the matrix, not CPU numbers."""
        return self.rows[max(one, other)][min(one, other)]
