"""Two states compared on every host of a fleet: the pooled rows, and what they mean in words."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from bench.analysis.comparison import Comparison, Side
from bench.analysis.naming import StateRef
from bench.analysis.pooling import Pool, pool_of
from bench.analysis.requirements import VERBS, status_of
from bench.analysis.rows import Row, summary_rows, telling_point
from bench.analysis.run_data import OVERALL, RunData, Series
from bench.analysis.traits import traits_of, what_sets_apart
from bench.analysis.wording import UNFINISHED, count_of, format_change, listing, metric_label

T = TypeVar("T")
COUNTED = {"better": "better", "worse": "worse", "no change": "unchanged", "inconclusive": "unsure"}
POOL_COLUMNS = (*(f"hosts_{word}" for word in COUNTED.values()), "worst_member", "harmed", "disagree")
_MOST_REASONS = 4


@dataclass(frozen=True)
class FleetComparison:
    label: str
    words: tuple[str, str]  # the two states as they were asked for: each member has its own `tuned`
    mean: Comparison  # its rows are the pools' means, and its states belong to no run
    pools: Mapping[tuple[Series, str], Pool]
    members: Mapping[str, Comparison]
    runs: Mapping[str, RunData]  # of those members
    missing: Mapping[str, str]  # by member: why it has no result

    def pool(self, row: Row) -> Pool:
        return self.pools[row.series, row.point]

    @property
    def kind(self) -> str:
        """Of the new state."""
        name, first = next(iter(self.members.items()))
        return self.runs[name].state(first.new.state).kind

    @property
    def size(self) -> int:
        return len(self.members) + len(self.missing)

    @property
    def title(self) -> str:
        hosts = f"{len(self.members)} of " * bool(self.missing) + count_of(self.size, "host")
        return f"{self.mean.base.state} -> {self.mean.new.state}, on {hosts} of the fleet {self.label}"

    def name_of(self, row: Row) -> str:
        """`read mean latency`, with its workload and point where those tell it from others."""
        rows = self.mean.headline_rows
        workload = f" of {row.workload}" * any(each.workload != row.workload for each in rows)
        point = f" at {row.point}" * bool(row.point not in ("", OVERALL) and telling_point(row, self.mean.rows))
        direction = row.direction * any(each.direction != row.direction for each in rows)
        return metric_label(row.metric, direction, row.host) + workload + point

    def harmed_in(self, rows: Iterable[Row]) -> dict[str, Row]:
        """Each harmed member's row: that of `overall` if it is harmed there, and else its worst."""
        found = [(name, self.pool(row).hosts[name]) for row in rows for name in self.pool(row).harmed]
        harmed: dict[str, Row] = {}
        leading = self.mean.headline_series
        for name, row in sorted(
            found, key=lambda each: (each[1].series not in leading, each[1].point != OVERALL, each[1].gain)
        ):
            harmed.setdefault(name, row)
        return harmed

    @cached_property
    def harmed(self) -> dict[str, Row]:
        return self.harmed_in(self.mean.deciding_rows)

    def harm(self, harmed: Mapping[str, Row]) -> str:
        """`2 hosts: web3 (+27% in mean latency) and web9 (+21% in mean latency)`."""
        alike = len({(row.series, row.point) for row in harmed.values()}) == 1
        each = (
            f"{name} ({format_change(r.change)}{f' in {self.name_of(r)}' * (not alike)})" for name, r in harmed.items()
        )
        what = f", in {self.name_of(next(iter(harmed.values())))}" * alike
        return f"{count_of(len(harmed), 'host')}{what}: {listing(each)}"

    def with_status(self, status: str) -> list[str]:
        return [name for name, each in self.members.items() if status_of(each.requirements) == status]

    @property
    def sentences(self) -> list[str]:
        """The mean comes first, and all that it may hide follows it."""
        mean, subject = self.mean, self.mean.subject
        counts = {row.n_new for row in mean.headlines}
        first, *others = mean.sentences
        found = [
            f"On average over {count_of(min(counts), 'host') if len(counts) == 1 else 'the hosts'}, {first}",
            *others,
        ]
        found += [f"Beware: {subject} harms {self.harm(self.harmed)}."] if self.harmed else []
        for row in mean.headlines if len(mean.headlines) < 3 else ():  # a table has the counts of more
            pool = self.pool(row)
            worst = (
                f" The worst is {pool.worst}, at {format_change(pool.hosts[pool.worst].change)}." if pool.worst else ""
            )
            found.append(f"Hosts by {self.name_of(row)}: {tally(pool)}.{worst * (len(pool.hosts) > 1)}")
        return [*found, *self._requirements()]

    def _requirements(self) -> Iterator[str]:
        for status, verb in VERBS.items():
            names = self.with_status(status)
            checks = (check for name in names for check in self.members[name].requirements)
            if wanted := listing(check.require for check in checks if check.status == status):
                which = f": {listing(names)}" * (status != "met")
                yield f"{self.mean.subject} {verb} {wanted} on {count_of(len(names), 'host')}{which}."

    @cached_property
    def disagreements(self) -> list[str]:
        """A warning for each series on which the hosts disagree, at the point where they are furthest apart."""
        pools = [pool for pool in map(self.pool, self.mean.deciding_rows) if pool.disagree]
        pools.sort(key=lambda pool: (pool.mean.point == OVERALL, _range(pool)[-1].gain - _range(pool)[0].gain))
        traits = {name: self._traits(name) for name in self.members} if pools else {}
        return [
            f"The hosts disagree about {self.mean.subject}: its change in {self.name_of(pool.mean)} runs from "
            f"{_span(pool)}, so the mean of "
            f"{format_change(pool.mean.change)} does not speak for each host. Decide host by host. "
            f"{what_sets_apart(pool.hosts, traits)}".strip()
            for pool in {pool.mean.series: pool for pool in pools}.values()
        ]

    def _traits(self, name: str) -> dict[str, str]:
        run = self.runs[name]
        settings = reversed(run.state(self.members[name].new.state).settings)
        starts = {f"{each.key} starting at": each.old for each in settings if each.old is not None}
        return traits_of(run.record) | {"load": self._load(name)} | starts

    def _load(self, name: str) -> str:
        return "; ".join(sorted(Side(self.runs[name], self.members[name].new.state).load_labels))

    @property
    def absence(self) -> str:
        return absence(self.missing, self.size)

    @property
    def cautions(self) -> list[str]:
        """About these two states' numbers."""
        loads = {name: self._load(name) for name in self.members}
        usual = commonest(loads.values())
        others = [name for name, load in loads.items() if load != usual]
        unlike = (
            f"The load or the points differ from the others' on {listing(others)}. Each row is the mean of the hosts "
            "that have it, each with its own load."
        )
        unjudged = [
            name
            for row in self.mean.headlines
            for name, own in self.pool(row).hosts.items()
            if row.n_new < len(self.pool(row).hosts) and not own.is_judged
        ]
        few = f"Too few rounds for an interval on {listing(unjudged)}: counted as unsure, and left out of the mean."
        return [*self.disagreements, *[unlike] * bool(others), *[few] * bool(unjudged)]

    @property
    def warnings(self) -> list[str]:
        return [*filter(None, [self.absence]), *self.cautions, *about_members(self.runs)]

    def pooled_rows(self, rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
        for row in rows:
            pool = self.pool(row)
            about = *(pool.verdicts[each] for each in COUNTED), pool.worst or None, list(pool.harmed), pool.disagree
            yield self._flat("", None, self.mean, row) | dict(zip(POOL_COLUMNS, about, strict=True))

    def as_json(self) -> dict[str, Any]:
        own = [
            self._flat(name, each.new.run, each, row) | dict.fromkeys(POOL_COLUMNS)
            for name, each in self.members.items()
            for row in each.rows
        ]
        return self.mean.as_json() | {
            "fleet": self.label,
            "base": {"run": None, "state": self.mean.base.state},
            "new": {"run": None, "state": self.mean.new.state},
            "rows": [*self.pooled_rows(self.mean.rows), *own],
            "requirements": self.requirement_rows(),
            "warnings": self.warnings,
            "summary": self.sentences,
            "harmed": list(self.harmed),
            "missing": dict(self.missing),
        }

    def requirement_rows(self) -> list[dict[str, Any]]:
        return [{"member": name, **vars(check)} for name, each in self.members.items() for check in each.requirements]

    def _flat(self, member: str, run: int | None, comparison: Comparison, row: Row) -> dict[str, Any]:
        about = {"member": member, "run": run, "state": comparison.new.state, "against": comparison.base.state}
        return about | vars(row) | {"headline": row.series in self.mean.headline_series}


def pooled(
    label: str,
    words: tuple[str, str],
    members: Mapping[str, Comparison],
    runs: Mapping[str, RunData],
    missing: Mapping[str, str],
) -> FleetComparison:
    """Pools the members' own comparisons, of which there must be at least one."""
    by_series: dict[Series, dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for name, comparison in members.items():
        for row in comparison.rows:
            by_series[row.series][row.point][name] = row
    each = list(members.values())
    headlines = frozenset(series for comparison in each for series in comparison.headline_series)
    goals = frozenset(series for comparison in each for series in comparison.goal_series)
    workloads, tolerance = [series.workload for series in by_series], each[0].tolerance
    pools = {
        (series, point): pool_of(
            by_series[series][point],
            tolerance,
            points=1 if point == OVERALL else len(by_series[series].keys() - {OVERALL}),
            series=len(goals or headlines),
        )
        for series in sorted(by_series, key=lambda series: (workloads.index(series.workload), series not in headlines))
        for point in sorted(by_series[series], key=lambda point: point == OVERALL)
    }
    mean = Comparison(
        StateRef(0, commonest(comparison.base.state for comparison in each)),
        StateRef(0, commonest(comparison.new.state for comparison in each)),
        [pool.mean for pool in pools.values()],
        headlines,
        all(comparison.paired for comparison in each),
        any(comparison.quick for comparison in each),
        tolerance,
        subject=commonest(comparison.subject for comparison in each),
        goal_series=goals,
    )
    return FleetComparison(label, words, mean, pools, members, {name: runs[name] for name in members}, missing)


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def tally(pool: Pool) -> str:
    """`17 better, 1 worse, 2 unsure`."""
    counts = pool.verdicts
    return ", ".join(f"{counts[each]} {word}" for each, word in COUNTED.items() if counts[each] or each != "no change")


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    """The members that have each reason, the commonest reason first."""
    found = defaultdict(list)
    for name, reason in reasons.items():
        found[reason].append(name)
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def absence(missing: Mapping[str, str], size: int) -> str:
    """`There is no result for 2 of 20 hosts: web3 (not begun); web7 (skipped pinning)`, or nothing."""
    parts = [f"{listing(names, 3)} ({reason})" for reason, names in by_reason(missing).items()]
    shown = "; ".join(parts[:_MOST_REASONS]) + "; and others" * (len(parts) > _MOST_REASONS)
    return f"There is no result for {len(missing)} of {count_of(size, 'host')}: {shown}." * bool(missing)


def about_members(runs: Mapping[str, RunData]) -> Iterator[str]:
    """What the members' own warnings would say of their runs, once for all to which it applies."""
    names_by_text = defaultdict(list)
    for name, run in runs.items():
        record = run.record
        lost = {attempt.status for attempt in run.attempts} & {"failed", "invalid"}
        texts = [
            "The run left the host changed. `bench restore` puts it back."
            * (not record.restored and record.status != "running"),
            "This is a --quick rehearsal: its trials are too short to act on." * record.quick,
            f"The run {UNFINISHED.get(record.status, 'failed')}." * (record.status in (*UNFINISHED, "failed")),
            "Rounds were added after the results could be seen, which makes a false verdict likelier."
            * record.extended,
            "Some trials failed or were invalid, and are not counted. `bench show NUMBER` tells why." * bool(lost),
            *(f"{each.name} was skipped, so no state has it." for each in record.states if each.skipped),
        ]
        for text in filter(None, texts):
            names_by_text[text].append(name)
    own = Counter(text for run in runs.values() for text in run.record.warnings)
    for text, _ in own.most_common(_MOST_REASONS):
        names_by_text[text] = [name for name, run in runs.items() if text in run.record.warnings]
    for text, names in names_by_text.items():
        yield f"On {'every host' if len(names) == len(runs) > 1 else listing(names)}: {text}"
    if len(own) > _MOST_REASONS:
        yield f"The members have {len(own) - _MOST_REASONS} more warnings. `bench show NUMBER` has those of one."


def _range(pool: Pool) -> list[Row]:
    """The worst and the best of the hosts that have an interval."""
    rows = [row for row in pool.hosts.values() if row.is_judged]
    return [rows[0], rows[-1]]


def _span(pool: Pool) -> str:
    return " to ".join(format_change(row.change) for row in sorted(_range(pool), key=lambda row: row.change or 0))


@dataclass(frozen=True)
class FleetLadder:
    label: str
    name: str  # the scenario's
    runs: Mapping[str, RunData]
    absent: Mapping[str, str]  # by member: why it has no counted trial
    steps: Sequence[FleetComparison]  # each state against the one that it stands on
    totals: Sequence[FleetComparison]  # against the baseline, where that is another comparison for any state
    total: FleetComparison | None  # from baseline to tuned
    over_found: FleetComparison | None  # from the hosts as they were found to tuned

    @property
    def leading(self) -> list[FleetComparison]:
        """What the fleet's answer is about."""
        return (
            [self.total] if self.total else [each for each in self.steps if each.kind == "variant"] or list(self.steps)
        )

    @property
    def title(self) -> str:
        size = len(self.runs) + len(self.absent)
        return f"fleet {self.label} ({self.name}): {len(self.runs)} of {count_of(size, 'host')} measured"

    @property
    def sentences(self) -> list[str]:
        """Harm by one step comes first, since the total may hide it."""
        told = {(each.mean.base, each.mean.new) for each in self.leading}
        harm = [
            f"Against {each.mean.base.state}, {each.mean.new.state} harms {each.harm(each.harmed)}."
            for each in (*self.steps, *filter(None, [self.over_found]))
            if each.harmed and each.kind in ("step", "variant") and (each.mean.base, each.mean.new) not in told
        ]
        answer = [sentence for each in self.leading for sentence in each.sentences]
        found = [f"Over the hosts as they were found: {self.over_found.mean.sentence}"] if self.over_found else []
        return [*harm, *answer, *found] or ["No host has two states to compare, so there is no result."]

    @property
    def missing(self) -> Mapping[str, str]:
        return self.total.missing if self.total else self.absent

    @property
    def absence(self) -> str:
        return absence(self.missing, len(self.runs) + len(self.absent))

    @property
    def warnings(self) -> list[str]:
        found = [text for each in self.leading for text in each.cautions]
        return list(dict.fromkeys([*filter(None, [self.absence]), *found, *about_members(self.runs)]))

    def rows(self) -> list[dict[str, Any]]:
        """The pooled rows of the headlines: of the steps, and then of the totals."""
        pairs = {(each.mean.base, each.mean.new): each for each in (*self.steps, *self.totals)}
        return [row for each in pairs.values() for row in each.pooled_rows(summary_rows(each.mean.headline_rows))]

    def as_json(self) -> dict[str, Any]:
        return {
            "fleet": self.label,
            "name": self.name,
            "ladder": self.rows(),
            "summary": self.sentences,
            "harmed": list(dict.fromkeys(name for each in self.leading for name in each.harmed)),
            "missing": dict(self.missing),
            "requirements": [row for each in self.leading for row in each.requirement_rows()],
            "warnings": self.warnings,
        }
