"""What all parsers of tool output share."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from bench.model.errors import BenchError
from bench.model.records import Metric, Sample

NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
MAX_TEXT = 16 << 20


class Unusable(BenchError):
    """A tool's output holds no result that can be trusted. The message gives the cause."""


class Unrecognised(Unusable):
    """It is no output of a tool that bench knows."""


class BrokenJson(Unusable):
    """It begins as JSON, of a tool that cannot be told."""


class Damaged(ValueError):
    """Says what is wrong with a value. `damage_refused` adds whose it is."""


@dataclass(frozen=True)
class Result:
    """What one execution of a tool measured under one load."""

    tool: str
    load: str
    metrics: Sequence[Metric]
    samples: Sequence[Sample] = ()
    name: str = ""  # the job's own, which tells apart two jobs of the same load
    settings: Mapping[str, str] = field(default_factory=dict)  # beyond the load: runs that differ are no repeats
    version: str = ""
    started_at: datetime | None = None
    clock: float | None = None  # the start in seconds, where the output gives a time without its zone
    warmup: float | None = None
    measure: float | None = None
    warnings: Sequence[str] = ()


def as_words(text: str) -> str:
    """Text with one space between words: a web page or a mail may have lost its line breaks, or added some."""
    require_short(text)
    return " ".join(text.split())


def require_short(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise Unusable(f"it has over {MAX_TEXT >> 20} MiB of text. Split it between runs")


def figure(value: object) -> float:
    """A rate, count or time from a tool's output. Anything else is damage."""
    try:
        number = float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else None
    except (OverflowError, ValueError):
        number = None
    if number is None or math.isnan(number):
        shown = "nan" if number else json.dumps(value, ensure_ascii=False, default=str)
        raise Damaged(f"{shown[:40]} stands where a number should")
    if not 0 <= number < 1e21:
        raise Damaged(f"{str(value)[:40]} cannot have been measured")
    return number


def multiple(prefix: str | None, base: int) -> int:
    """What the `k`, `M` or `G` of a unit stands for, where `k` is `base`."""
    return int(base ** " KMGTP".index((prefix or " ").upper()))


def moment(epoch_seconds: object) -> datetime | None:
    plausible = isinstance(epoch_seconds, int | float) and 0 < epoch_seconds < 2**33
    return datetime.fromtimestamp(figure(epoch_seconds), UTC) if plausible else None


@contextmanager
def damage_refused(what: str) -> Iterator[None]:
    """Parsers reach for fields as the tool writes them. A missing or mistyped one is the input's fault."""
    try:
        yield
    except KeyError as error:
        raise Unusable(f"the {what} is damaged or incomplete: it lacks {str(error)[:60]}") from None
    except Damaged as error:
        raise Unusable(f"the {what} is damaged: {error}. Use it as the tool wrote it") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
        raise Unusable(
            f"the {what} is damaged: a field is missing or holds the wrong kind of value. Use it as the tool wrote it"
        ) from None
