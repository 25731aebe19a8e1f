"""Windows and rounds, as a scenario or a flag gives them."""

from __future__ import annotations

import re
from typing import Literal

from bench.model.quantities import parse_duration, parse_percent

DEFAULT_WARMUP = 5.0
DEFAULT_MAX_WARMUP = 300.0
DEFAULT_MEASURE = 30.0
DEFAULT_ROUNDS = 4
DEFAULT_MAX_ROUNDS = 20
MAX_TRIALS = 100_000
_LONGEST_WINDOW = 86400  # iperf3's own limit


def parse_window(text: str, shortest: float = 0.01) -> float:
    seconds = parse_duration(text)
    if not shortest <= seconds <= _LONGEST_WINDOW:
        raise ValueError(f"'{text}' is out of range. Give {shortest:g} s to 24 h.")
    return seconds


def parse_warmup(text: str) -> float | None:
    """None for `auto`."""
    return None if text.strip().lower() == "auto" else parse_window(text, shortest=0)


def parse_rounds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not 1 <= int(text) <= MAX_TRIALS:
        raise ValueError(f"'{text}' will not do. Give a whole number from 1 to the limit of {MAX_TRIALS:,} trials.")
    return int(text)


def parse_rounds_or_auto(text: str) -> int | Literal["auto"]:
    if text.strip().lower() == "auto":
        return "auto"
    try:
        return parse_rounds(text)
    except ValueError as error:
        raise ValueError(f"{str(error).removesuffix('.')}, or `auto`.") from None


def parse_precision(text: str) -> float:
    precision = parse_percent(text)
    if not precision or "%" not in text:
        raise ValueError(f"'{text}' is not a precision. Give the interval's half-width as a percentage, like 2%.")
    return precision


def too_many_trials(trials: int) -> str:
    count = f"{trials:,}" if trials < 10**12 else "so many"
    return f"{count} trials are past the limit of {MAX_TRIALS:,}. Sweep fewer values, or run fewer rounds."
