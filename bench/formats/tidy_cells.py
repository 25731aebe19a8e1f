"""The columns of tidy CSV, and what their cells may hold. Each reader raises ValueError with cause and remedy."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

from bench.formats.sheets import cell_text, keyword, number, quoted
from bench.model.errors import did_you_mean
from bench.model.metrics import DIRECTIONS, METRICS, in_section, split_direction
from bench.model.quantities import parse_switch
from bench.model.records import StateKind, TrialStatus

REQUIRED = ("run", "state", "round", "workload", "point", "direction", "metric", "value", "unit")
OPTIONAL = (
    *("host", "kind", "status", "quick", "started_at"),
    *("tool", "load", "attempt", "reason", "boot", "warmup", "measure"),
    *("parent", "boot_side", "leaves_out", "swept", "extended", "precision", "sides", "auto_rounds"),
)
_LARGEST_COUNT = 1_000_000


def _name(text: str) -> str:
    if not text:
        raise ValueError("it is empty. Fill it in, or remove the line")
    return text


def _metric(text: str) -> str:
    return keyword(text) if keyword(text) in METRICS else text


def _whole(text: str) -> int:
    value = number(_name(text).replace(",", "."))
    if not (value.is_integer() and 0 <= value <= _LARGEST_COUNT):
        raise ValueError(f"{quoted(text)} is not a whole number from 0 to {_LARGEST_COUNT:,}")
    return int(value)


def _amount(text: str) -> float:
    if (value := number(text.replace(",", "."))) < 0:
        raise ValueError(f"{quoted(text)} is negative")
    return value


def _one_of(words: Sequence[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        word = keyword(text).replace("_", "-")
        if word not in words:
            raise ValueError(f"{quoted(text)} is not known. {did_you_mean(word, filter(None, words))}")
        return word

    return read


def _direction(text: str) -> str:
    section, direction = split_direction(text)
    return in_section(section.strip(), _one_of(DIRECTIONS)(direction))


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(text)} is not a time like 2025-01-31T14:05:00Z") from None


def _mapping(text: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(text).items()}
    except (ValueError, AttributeError, RecursionError):
        raise ValueError(f'{quoted(text)} is not like {{"queues": "8"}}') from None


def _or(default: Any, read: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: default if text in ("", "NA") else read(text)


_READERS: dict[str, Callable[[str], Any]] = {
    "state": _name,
    "round": _whole,
    "metric": _metric,
    "direction": _or("", _direction),
    "kind": _or(None, _one_of(get_args(StateKind))),
    "status": _or("ok", _one_of(get_args(TrialStatus))),
    "started_at": _or(None, _time),
    **dict.fromkeys(("swept", "sides"), _or(None, _mapping)),
    **dict.fromkeys(("quick", "extended", "auto_rounds"), _or(False, parse_switch)),
    **dict.fromkeys(("attempt", "boot", "boot_side"), _or(0, _whole)),
    **dict.fromkeys(("warmup", "measure", "precision"), _or(None, _amount)),
}


class TidyColumn(dict[str, Any]):
    """Values by cell. A column repeats itself, so each distinct cell is read once."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __missing__(self, cell: str) -> Any:
        try:
            self[cell] = _READERS.get(self.name, str)(cell_text(cell))
        except ValueError as error:
            raise ValueError(f"column {self.name}: {str(error).removesuffix('.')}") from None
        return self[cell]
