"""A search's candidates and their trials."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.model.records import Metric, TrialRecord

Values = Mapping[str, Sequence[str]]  # by var
Candidate = tuple[int, ...]  # for each var: 0 leaves it as it is, and n gives it its nth value

MOST_VARS, MOST_VALUES = 40, 200


@dataclass(frozen=True)
class SearchTrial:
    """All points of one candidate share a round, and each round has one candidate."""

    state: str
    round: int
    workload: str
    point: str
    reason: str  # why it failed
    metrics: Sequence[Metric]

    @classmethod
    def of(cls, trial: TrialRecord) -> SearchTrial:
        return cls(trial.state, trial.round, trial.workload, trial.point, trial.reason, trial.measurement.metrics)


def name_of(values: Values, candidate: Candidate) -> str:
    """The state of its trials. The number has a digit for each var, so no list of the candidates need be kept."""
    number = 0
    for own, choice in zip(values.values(), candidate, strict=True):
        number = number * (len(own) + 1) + choice
    return f"candidate {number}"


def is_candidate(state: str) -> bool:
    return bool(re.fullmatch(r"candidate [0-9]{1,100}", state))


def candidate_named(values: Values, state: str) -> Candidate:
    number, choices = int(state.partition(" ")[2]), []
    for own in reversed(list(values.values())):
        number, choice = divmod(number, len(own) + 1)
        choices.append(choice)
    return tuple(reversed(choices))


def changes_of(values: Values, candidate: Candidate) -> dict[str, str]:
    return {var: own[choice - 1] for (var, own), choice in zip(values.items(), candidate, strict=True) if choice}


def candidate_with(values: Values, changes: Mapping[str, str]) -> Candidate:
    return tuple(own.index(changes[var]) + 1 if var in changes else 0 for var, own in values.items())


def spelled_out(changes: Mapping[str, str]) -> str:
    """It also names a value's variant, so no two sets of changes may read the same."""
    return ", ".join(f"{var}={_quoted(value)}" for var, value in changes.items()) or "nothing changed"


def _quoted(value: str) -> str:
    is_plain = value and value == " ".join(value.split()) and ", " not in value and not value.startswith('"')
    return value if is_plain else json.dumps(value, ensure_ascii=False)
