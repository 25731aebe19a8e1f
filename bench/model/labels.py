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


def steps_back(word: str) -> tuple[str, int] | None:
    """`nightly~2` gives the label, and how many of its runs to go back from the newest. As in git, `~` is `~1`."""
    found = re.fullmatch(r"(.+)~([0-9]{0,9})", word)
    return (found[1], int(found[2] or 1)) if found else None


def too_few_runs(word: str, label: str, count: int) -> BenchError:
    have = "1 run has" if count == 1 else f"{count} runs have"
    return BenchError(f"There is no run '{word}': only {have} the label '{label}'. See `bench list`.")


def check_tag(tag: str) -> str:
    if not (0 < len(tag) <= 100 and tag.isprintable()) or " " in tag or "," in tag:
        raise BenchError(f"{tag[:100]!r} cannot be a tag. Give each as one word, without spaces or commas.")
    return tag


def as_label(text: str) -> str:
    """The nearest label to any text: `3` gives `run-3`."""
    label = printable(text, " ").replace(":", "-").strip()
    return (f"run-{label}" if _NUMBER.fullmatch(label) else label)[:_LONGEST].rstrip()
