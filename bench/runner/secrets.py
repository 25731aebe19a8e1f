"""The values of secret vars: getting them, and taking them out of what a program prints."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, quote_plus

from bench.changes.settings import Place
from bench.model.errors import BenchError
from bench.model.metrics import METRICS, in_section, split_direction
from bench.model.records import TrialRecord
from bench.model.secrets import MARK, mark_of
from bench.scenario.variables import Declared

_PIECE = 6  # characters


@dataclass(frozen=True)
class Secrets:
    values: Mapping[str, str] = field(default_factory=dict, repr=False)  # by var

    def out_of(self, text: str) -> str:
        marks = {form: mark_of(name) for name, value in self.values.items() for form in _forms(value)}
        if not marks:
            return text
        # A mark is matched too, so that a secret which is part of one leaves it whole.
        pattern = "|".join([MARK.pattern, *map(re.escape, sorted(marks, key=len, reverse=True))])
        return re.sub(pattern, lambda found: marks.get(found[0], found[0]), text)

    def out_of_own_text(self, text: str) -> str:
        """For what bench says. A short secret occurs there by chance, and a mark in its place would give it away."""
        return Secrets({name: value for name, value in self.values.items() if len(value) >= _PIECE}).out_of(text)

    def held_by(self, settings: Mapping[Place, str]) -> Iterator[str]:
        """A warning for each setting whose present value has a secret in it."""
        for (host, setting), value in settings.items():
            if self.out_of_own_text(value) != value:
                yield (
                    f"{setting.key} on {host} holds a secret's value now. bench must store that setting whole, to put "
                    "it back. To avoid that, use a `command` whose `get` prints only the part that changes."
                )

    def out_of_message(self, text: str) -> str:
        """A message may quote output that was cut in the middle of a secret, so pieces go too."""
        text = self.out_of(text)
        for name, value in self.values.items():
            pieces = {form[at : at + _PIECE] for form in _forms(value) for at in range(len(form) - _PIECE + 1)}
            marks = [range(*each.span()) for each in MARK.finditer(text)]
            starts = [at for at in range(len(text)) if text[at : at + _PIECE] in pieces]
            covered = {at + step for at in starts for step in range(_PIECE)}.difference(*marks)
            text = "".join(
                letter if at not in covered else mark_of(name) * (at - 1 not in covered)
                for at, letter in enumerate(text)
            )
        return text

    def out_of_trial(self, trial: TrialRecord) -> TrialRecord:
        """This comes after the output is read, so a secret that looks like a number changes no result."""
        if not self.values:
            return trial

        def named(metric: str) -> str:
            return metric if metric in METRICS else self.out_of(metric)

        def placed(direction: str) -> str:
            """A section that the load names is the user's own text. Any other is what a program printed."""
            section, plain = split_direction(direction)
            return direction if f" {section}." in trial.load else in_section(self.out_of(section), plain)

        old = trial.measurement
        measurement = replace(
            old,
            metrics=[
                replace(each, name=named(each.name), unit=self.out_of(each.unit), direction=placed(each.direction))
                for each in old.metrics
            ],
            samples=[
                replace(each, values={named(k): v for k, v in each.values.items()}, direction=placed(each.direction))
                for each in old.samples
            ],
            raw_output=self.out_of(old.raw_output),
            error=self.out_of_message(old.error),
            warnings=[self.out_of_message(each) for each in old.warnings],
        )
        return replace(trial, measurement=measurement, reason=self.out_of_message(trial.reason))


def _forms(value: str) -> set[str]:
    """As it is, line by line, and as programs commonly escape it."""
    escaped = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    forms = {value, value.strip(), shlex.quote(value), *(each[1:-1] for each in escaped)}
    forms |= {quote(os.fsencode(value), safe=""), quote_plus(os.fsencode(value))}
    forms |= {os.fsencode(value).decode(errors="replace")}
    return (forms | {line.strip() for line in value.splitlines() if len(line.strip()) >= _PIECE}) - {""}


def gather_secrets(
    declared: Iterable[Declared],
    given: Mapping[str, object],
    spared: Collection[str],
    ask: Callable[[Declared], str] | None,
    advice: str = "",
) -> Secrets:
    """From `given`, the environment, or else the terminal. Those in `spared` may stay without a value."""
    values, missing = {}, []
    for var in (var for var in declared if var.env):
        value = str(given.get(var.name) or os.environ.get(var.env, ""))
        if not value and var.name not in spared and ask:
            value = ask(var)
        if "\0" in value:
            raise BenchError(f"The secret {var.name} holds a NUL character, which no program can be given.")
        if value:
            values[var.name] = value
        elif var.name not in spared:
            missing.append(f"The var {var.name} is secret, so bench never stores it. Set {var.env} in the environment.")
    if missing:
        raise BenchError("\n".join(filter(None, [*missing, advice])))
    return Secrets(values)
