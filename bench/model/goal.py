"""What a run is judged by: one metric with its good direction, and the requirements that a state must meet."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bench.model.errors import BenchError
from bench.model.metrics import Better, split_direction
from bench.model.units import factor

_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?"
_REQUIREMENT = re.compile(rf"([^<>=]{{1,200}})(<=|>=|<|>) ?({_NUMBER}) ?([^\d\s,.<>=].{{0,30}})?", re.ASCII)
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


@dataclass(frozen=True)
class Requirement:
    text: str  # as typed
    name: str  # of a metric: see `is_named`
    sign: str
    number: float
    unit: str

    @classmethod
    def parse(cls, text: str) -> Requirement:
        typed = " ".join(text.split())
        parts = _REQUIREMENT.fullmatch(typed)
        if not parts or not typed.isprintable():
            raise ValueError(
                f"{typed[:80]!r} is not a requirement. Write a metric, one of < <= > >=, and a number with its unit, "
                "like latency_p99 < 5ms."
            )
        return cls(typed, parts[1].strip(), parts[2], float(parts[3]), parts[4] or "")

    def limit_in(self, unit: str) -> float:
        """A bare number is in the metric's own unit."""
        is_count = unit in ("", "1/s", "count", "bit/s", "B/s")
        scale = _MULTIPLES.get(self.unit) if is_count else None
        if (scale := scale or (factor(self.unit, unit) if self.unit else 1.0)) is None:
            remedy = f"which is kept in {unit}. Write it so" if unit else "which has no unit. Declare one, or give none"
            raise ValueError(f"in '{self.text}', {self.unit} is no sure unit of {self.name}, {remedy}.")
        return float(f"{self.number * scale:.15g}")  # 1.1 ms is 1100 µs, not a hair more

    def holds(self, value: float, limit: float) -> bool:
        return bool(_SIGNS[self.sign](value, limit))

    @property
    def bound(self) -> tuple[str, str]:
        """Two requirements with the same bound limit one metric from one side."""
        return self.name.lower(), self.sign[0]


@dataclass(frozen=True)
class Goal:
    metric: str = ""  # empty leaves each workload its usual headline
    better: Better = ""
    workload: str = ""  # where several have the metric
    require: tuple[str, ...] = ()  # as typed: `latency_p99 < 5ms`

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement.parse(text) for text in self.require]

    @property
    def names(self) -> list[str]:
        """Of its metric and of those that it limits."""
        return list(filter(None, (self.metric, *(each.name for each in self.requirements))))

    def overridden(self, flags: Goal) -> Goal:
        """A requirement replaces one that limits the same metric from the same side. The others stay."""
        replaced = {each.bound for each in flags.requirements}
        kept = tuple(each.text for each in self.requirements if each.bound not in replaced)
        chosen = replace(self, metric=flags.metric, better=flags.better) if flags.metric else self
        return replace(chosen, require=(*kept, *flags.require))

    def __str__(self) -> str:
        verb = "minimize" if self.better == "lower" else "maximize"
        aim = f"{verb} {self.metric}{f' of {self.workload}' * bool(self.workload)}" * bool(self.metric)
        return "; ".join(filter(None, (aim, f"require {', '.join(self.require)}" * bool(self.require))))


def parse_goal(minimize: str | None = None, maximize: str | None = None, require: Iterable[str] = ()) -> Goal:
    """From the flags of those names."""
    if minimize is not None and maximize is not None:
        raise BenchError("A goal has one metric. Give --minimize or --maximize, and limit the other with --require.")
    metric = minimize if maximize is None else maximize
    if metric is not None and not metric.strip():
        raise BenchError("--minimize and --maximize take the name of a metric, such as latency_p99.")
    try:
        texts = tuple(dict.fromkeys(Requirement.parse(text).text for text in require))
    except ValueError as error:
        raise BenchError(f"--require: {error} Quote it, or the shell takes < and > for itself.") from None
    better: Better = "" if metric is None else "lower" if maximize is None else "higher"
    return Goal((metric or "").strip(), better, require=texts)


def is_named(name: str, metric: str, workload: str, direction: str = "", host: str = "") -> bool:
    """A name is a metric's, after any of its workload, section, direction and host: `disk.reader.latency_p99`."""
    rest = name.lower()
    for part in filter(None, (workload, *split_direction(direction), host)):
        if rest != metric.lower():
            rest = rest.removeprefix(f"{part.lower()}.")
    return rest == metric.lower()
