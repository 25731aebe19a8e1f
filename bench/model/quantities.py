"""Durations and switches, as people type and read them."""

from __future__ import annotations

import os
import re

from bench.model.errors import BenchError

_SECONDS_PER = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"(?:[0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})"
_PART = rf"({_NUMBER})\s*(ms|sec|min|s|m|h|d)\s*"
_SWITCHES = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def parse_duration(text: str) -> float:
    """Gives the seconds in `90`, `500ms`, `5m` or `1h30m`."""
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    if not re.fullmatch(f"(?:{_PART}){{1,4}}", typed):
        raise ValueError(f"'{text}' is not a duration. Write it like 500ms, 30s, 5m or 1h30m.")
    return float(sum(float(number) * _SECONDS_PER[unit] for number, unit in re.findall(_PART, typed)))


def duration_setting(variable: str, default: str) -> float:
    try:
        return parse_duration(os.environ.get(variable) or default)
    except ValueError as error:
        raise BenchError(f"{variable}: {error}") from None


def format_duration(seconds: float) -> str:
    """Writes the two largest units: `2 d 22 h`, `5 min`, `1.5 s`."""
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    units = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
    largest = next(index for index, (_, size) in enumerate(units) if round(seconds) >= size)
    (big_name, big), (small_name, small) = units[largest : largest + 2]
    whole, rest = divmod(round(seconds / small) * small, big)
    return f"{whole} {big_name}" + (f" {rest // small} {small_name}" if rest else "")


def parse_switch(text: str) -> bool:
    try:
        return _SWITCHES[text.strip().lower()]
    except KeyError:
        raise ValueError(f"'{text}' is neither on nor off. Write true or false.") from None


def parse_percent(text: str) -> float:
    """Gives 0.02 for `2%`. A bare number is a percentage too."""
    match = re.fullmatch(rf"({_NUMBER})\s*%?", text.strip())
    if not match or float(match[1]) >= 100:
        raise ValueError(f"'{text}' is not a percentage below 100. Write it like 2%.")
    return float(match[1]) / 100
