"""Whether a state meets the goal's requirements. Each is judged by the state's interval, at every point."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.rows import Value, series_values
from bench.analysis.run_data import OVERALL, RunData
from bench.analysis.wording import direction_label, format_value, listing
from bench.model.goal import Requirement

Status = Literal["met", "missed", "unsure"]
VERBS: dict[Status, str] = {"missed": "misses", "unsure": "is not shown to meet", "met": "meets"}  # the worst first


@dataclass(frozen=True)
class Check:
    """One requirement at one point. Without a `value`, the state has no figure to judge."""

    require: str
    state: str
    status: Status
    workload: str = ""
    point: str = ""
    direction: str = ""
    host: str = ""
    metric: str = ""
    unit: str = ""
    limit: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def level(self) -> str:
        return "not measured" if self.value is None else format_value(self.value, self.unit)

    @property
    def interval(self) -> str:
        if self.low is None or self.high is None:
            return ""
        return " to ".join(dict.fromkeys(format_value(end, self.unit) for end in (self.low, self.high)))

    def place_among(self, others: Sequence[Check]) -> str:
        """What tells it from the other checks of its requirement."""
        own = [each for each in others if each.require == self.require]
        parts = {name: getattr(self, name) for name in ("workload", "point", "direction", "host")}
        telling = {name: text for name, text in parts.items() if any(getattr(each, name) != text for each in own)}
        return " ".join(direction_label(text) if name == "direction" else text for name, text in telling.items())


def checks_of(run: RunData, state: str) -> list[Check]:
    return [check for each in run.goal.requirements for check in _checks(run, state, each)]


def status_of(checks: Iterable[Check]) -> Status:
    """Without requirements, every state is `met`."""
    found = {check.status for check in checks}
    return "missed" if "missed" in found else "unsure" if "unsure" in found else "met"


def shown_status(checks: Sequence[Check]) -> str:
    """For a table, where it is empty without requirements."""
    return status_of(checks) if checks else ""


def clause(checks: Sequence[Check]) -> str:
    """`misses latency_p99 < 5ms, with 12.1 ms (11.0 ms to 13.2 ms)`: only the requirements that fare worst."""
    status = status_of(checks)
    texts = list(dict.fromkeys(check.require for check in checks if check.status == status))
    verb = VERBS[status]
    if status == "met" and len(checks) > 1:
        return f"{verb} {listing(texts)}"
    return f"{verb} " + ", and ".join(_with_evidence(text, status, checks) for text in texts)


def _with_evidence(text: str, status: Status, checks: Sequence[Check]) -> str:
    own = [check for check in checks if (check.require, check.status) == (text, status)]
    worst_of = max if Requirement.parse(text).sign[0] == "<" else min
    furthest = worst_of([each for each in own if each.value is not None] or own, key=lambda each: each.value or 0)
    places = listing((check.place_among(checks) for check in own), 3)
    where = f"{text} at {places}" if places else text
    if furthest.value is None:
        return f"{where}, which was not measured"
    if furthest.limit is None:
        return f"{where}, whose unit does not fit {furthest.level}"
    interval = furthest.interval or f"an interval needs {MIN_ROUNDS} rounds"
    return f"{where}, with {'at worst ' * (len(own) > 1)}{furthest.level} ({interval})"


def _checks(run: RunData, state: str, requirement: Requirement) -> Iterator[Check]:
    named = run.named(requirement.name)
    values = [
        value
        for series in named
        if run.by_point(state, series)
        for value in series_values(run, state, series)
        if value.point != OVERALL
    ]
    yield from (_judged(requirement, value) for value in values)
    # A point whose trials all failed in this state may be the very one that misses.
    judged = {(value.workload, value.point) for value in values}
    wanted = (
        (series.workload, point)
        for series in named
        for other in run.states
        for point in run.by_point(other.name, series)
    )
    for workload, point in dict.fromkeys(wanted) if named else [("", "")]:
        if (workload, point) not in judged:
            yield Check(requirement.text, state, "unsure", workload, point)


def _judged(requirement: Requirement, value: Value) -> Check:
    try:
        limit = requirement.limit_in(value.unit)
    except ValueError:
        limit = None
    status: Status = "unsure"
    if limit is not None and value.low is not None and value.high is not None:
        ends = [requirement.holds(end, limit) for end in (value.low, value.high)]
        status = "met" if all(ends) else "unsure" if any(ends) else "missed"
    place = value.workload, value.point, value.direction, value.host, value.metric, value.unit
    return Check(requirement.text, value.state, status, *place, limit, value.value, value.low, value.high)
