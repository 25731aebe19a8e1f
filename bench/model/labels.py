"""A label names a run wherever its number could, so it must not read as a number or as `RUN:STATE`."""

from __future__ import annotations

import re

from bench.model.characters import printable
from bench.model.errors import BenchError

_LONGEST = 200
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def check_label(label: str) -> str:
    if not label.strip():
        raise BenchError("The label is empty. Give a word such as 'baseline'.")
    if len(label) > _LONGEST:
        raise BenchError(f"The label has {len(label)} characters. Keep it to {_LONGEST}.")
    if label != as_label(label):
        if _NUMBER.fullmatch(label.strip()):
            cause = "is a number, and numbers name runs"
        elif ":" in label:
            cause = "has a colon, which parts RUN:STATE"
        else:
            cause = "has a control character, or space at an end"
        raise BenchError(f"The label {label!r} {cause}. Use something like '{as_label(label)}'.")
    return label


def as_label(text: str) -> str:
    """The nearest label to any text: `3` gives `run-3`."""
    label = printable(text, " ").replace(":", "-").strip()
    return (f"run-{label}" if _NUMBER.fullmatch(label) else label)[:_LONGEST].rstrip()
