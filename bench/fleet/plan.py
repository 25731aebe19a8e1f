"""One plan from the checks of all members: what is alike is said once, and then what differs."""

from __future__ import annotations

import difflib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from bench.analysis.wording import count_of, listing
from bench.fleet.jobs import Check
from bench.model.findings import Consent
from bench.model.quantities import format_duration

T = TypeVar("T", bound=Hashable)


def grouped(pairs: Iterable[tuple[str, T]]) -> dict[T, list[str]]:
    """The members that have each value, the commonest value first."""
    groups = defaultdict(list)
    for member, value in pairs:
        groups[value].append(member)
    return dict(sorted(groups.items(), key=lambda each: -len(each[1])))


def hosts_named(members: list[str]) -> str:
    return members[0] if len(members) == 1 else f"{len(members)} hosts ({listing(members)})"


@dataclass(frozen=True)
class FleetPlan:
    checks: Mapping[str, Check]  # of the members that will run
    width: int
    asked_max_failed: int | None
    has_canary: bool
    failed_before: frozenset[str] = frozenset()

    @cached_property
    def _plans(self) -> dict[tuple[str, ...], list[str]]:
        return grouped((name, tuple(check.plan)) for name, check in self.checks.items())

    @property
    def order(self) -> list[str]:
        """The canary comes first: a host of the commonest plan, and not one that has failed before."""
        canary = min((name for names in self._plans.values() for name in names), key=self.failed_before.__contains__)
        return list(dict.fromkeys([*[canary] * self.has_canary, *self.checks]))

    @property
    def needs(self) -> dict[tuple[Consent, str], list[str]]:
        return grouped((name, need) for name, check in self.checks.items() for need in check.needs)

    @property
    def changes_a_host(self) -> bool:
        return any(check.changes_a_host for check in self.checks.values())

    @property
    def reboots(self) -> bool:
        return any(consent == Consent.REBOOTS for consent, _ in self.needs)

    @cached_property
    def _shared(self) -> dict[object, list[str]]:
        users = grouped((name, each) for name, check in self.checks.items() for each in check.uses)
        return {each: names for each, names in users.items() if len(names) > 1}

    @cached_property
    def why_one_at_a_time(self) -> str:
        if self.reboots:
            return "the scenario reboots"
        for each, names in self._shared.items():
            if changer := next((name for name in names if each in self.checks[name].changes), None):
                return f"{hosts_named(names)} share {self.checks[changer].uses[each]}, which the scenario changes"
        return ""

    @property
    def parallel(self) -> int:
        return 1 if self.why_one_at_a_time else max(min(self.width, len(self.checks) - self.has_canary), 1)

    @property
    def max_failed(self) -> int:
        """A host that does not come back from a reboot is reason enough to reboot no other."""
        usual = 0 if self.reboots else math.ceil(len(self.checks) / 10)
        return usual if self.asked_max_failed is None else self.asked_max_failed

    def lines(self) -> Iterator[str]:
        (common, names), *others = self._plans.items()
        yield f"On {hosts_named(names)}:"
        yield from common
        for plan, names in others:
            yield f"\nOn {hosts_named(names)}, the plan differs:"
            for kind, first, last, start, end in difflib.SequenceMatcher(None, common, plan).get_opcodes():
                if kind == "delete":
                    yield from (f"  without: {line.strip()}" for line in common[first:last] if line)
                elif kind != "equal":
                    yield from (f"  {line.strip()}" for line in plan[start:end] if line)
        rest = len(self.checks) - self.has_canary
        yield ""
        if self.has_canary:
            yield f"{self.order[0]} goes first, as the canary. No other host begins until it is done and restored."
        if rest:
            why = f", because {self.why_one_at_a_time}" if self.why_one_at_a_time else ""
            yield f"{'Then: ' * self.has_canary}{count_of(rest, 'host')}, {self.parallel} at a time{why}."
            yield f"After {count_of(self.max_failed + 1, 'failure')}, no more are started (--max-failed)."
        turns = self.has_canary + math.ceil(rest / self.parallel)
        each = max(check.seconds for check in self.checks.values())
        yield f"A host takes about {format_duration(each)}, and the fleet about {format_duration(turns * each)}."
        if self.parallel > 1:
            yield "Hosts that share storage, a link or a server disturb each other's figures. --parallel 1 avoids that."

    def warnings(self) -> Iterator[str]:
        said = grouped((name, text) for name, check in self.checks.items() for text in check.warnings)
        yield from (f"{hosts_named(names)}: {text}" for text, names in said.items())
        if self.parallel == 1:
            return
        for each, names in self._shared.items():
            yield f"{hosts_named(names)} share the host {self.checks[names[0]].uses[each]}, and disturb each other."
        for boot, names in grouped((name, check.host.boot) for name, check in self.checks.items()).items():
            if boot and len(names) > 1:
                yield f"{hosts_named(names)} run on one kernel, as containers do, and will disturb each other."
