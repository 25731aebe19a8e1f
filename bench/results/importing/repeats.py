"""Finds the results that are no repeats: two accounts of one test, and processes that ran side by side."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bench.formats.base import Result
from bench.formats.iperf3.checks import Iperf3Result, checked, result_of
from bench.formats.iperf3.transfer import Transfer, side_by_side
from bench.results.importing.batch import Source

_MOST_UNMARKED = 500  # tests that are compared pair by pair


@dataclass(eq=False)
class Entry:
    """A result on its way to becoming a trial."""

    result: Result
    source: Source
    workload: str
    raw_output: str
    options: dict[str, str]  # what sets its point apart, beyond its load and settings
    point: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def test(self) -> Transfer | None:
        return self.result.printed if isinstance(self.result, Iperf3Result) else None

    def take_in(self, other: Entry) -> None:
        if other.source is not self.source and other.raw_output:
            self.raw_output += f"\n{other.raw_output}"
        self.notes += other.notes


def each_test_once(entries: Sequence[Entry]) -> list[Entry]:
    """An iperf3 test may be there in two forms, and from both ends. The client's JSON says most, so it is kept."""
    tests = {entry: entry.test for entry in entries if entry.test}
    marks: list[Callable[[Transfer], object]] = [lambda test: test.cookie, lambda test: test.connection]
    marks += [lambda _: True] if len(tests) <= _MOST_UNMARKED else []
    dropped, joined = set(), set()
    for mark in marks:
        kept: dict[object, list[Entry]] = defaultdict(list)
        for entry, test in sorted(tests.items(), key=lambda item: (item[1].by_server, item[1].rounded)):
            if entry in dropped or not mark(test):
                continue
            alike = kept[mark(test)]
            first = next((one for one in alike if _is_same(tests[one], test, has_both=one in joined)), None)
            if first is None:
                alike.append(entry)
                continue
            dropped.add(entry)
            first.take_in(entry)
            if test.by_server and not tests[first].by_server:
                joined.add(first)
                first.result = result_of(tests[first].with_server(test.intervals, test.totals.get("forward")))
            if entry.source is not first.source:
                first.notes.append("another file holds the same iperf3 test, which counts once")
    return [entry for entry in entries if entry not in dropped]


def _is_same(one: Transfer, other: Transfer, *, has_both: bool) -> bool:
    if one.cookie and other.cookie:
        return one.cookie == other.cookie and (one.by_server != other.by_server or _agree(one, other))
    here, there = one.connection, other.connection
    if one.by_server == other.by_server:  # a port may be used again, and a set rate gives the same totals again
        return bool(here) and (here, one.totals, one.intervals) == (there, other.totals, other.intervals)
    # Only address translation makes the two ends name one connection differently.
    distinct = here and there and here != there and (here.client, here.server) == (there.client, there.server)
    return not has_both and not distinct and _agree(one, other)


def _agree(one: Transfer, other: Transfer) -> bool:
    if (one.protocol, one.totals.keys()) != (other.protocol, other.totals.keys()):
        return False
    for direction, total in other.totals.items():
        # Both ends print the receiver's total alike. Each works out the sender's over a time of its own.
        exact = not (one.has_senders_rate(direction) or other.has_senders_rate(direction))
        ours = (one.sent if other.has_senders_rate(direction) else one.totals).get(direction, one.totals[direction])
        comparable = total.throughput and (exact or (other.has_senders_rate(direction) and direction in one.sent))
        if comparable and abs(ours.throughput / total.throughput - 1) > (0.011 if exact else 0.1):
            return False
        if abs(ours.seconds - total.seconds) > (0.1 if exact else 0.5):
            return False
    return one.streams == other.streams or None in (one.streams, other.streams)


def without_side_by_side(entries: Sequence[Entry]) -> list[Entry]:
    """iperf3 tests that ran over the same time are added, as in a run. Other processes each get a point."""
    by_point = defaultdict(list)
    for entry in entries:
        by_point[entry.workload, entry.point].append(entry)
    dropped = set()
    place = {entry: index for index, entry in enumerate(entries)}
    for own in by_point.values():
        for group in _groups(own):
            first, *others = group = sorted(group, key=lambda entry: (entry.source.name, place[entry]))
            if not others:
                continue
            if tests := _in_step(group):
                first.result = result_of(tests[0], side_by_side([checked(test) for test in tests]))
                for other in others:
                    first.take_in(other)
                first.notes.append(f"{len(group)} iperf3 tests ran side by side, and are added up as one trial")
                dropped.update(others)
                continue
            ran = "ran" if _start(first) is not None else "have titles and ports of their own, and may have run"
            for number, entry in enumerate(group, 1):
                entry.options["process"] = str(number)
                entry.notes.append(f"{len(group)} processes {ran} side by side: each is a point, not a round")
    return [entry for entry in entries if entry not in dropped]


def _start(entry: Entry) -> float | None:
    return entry.result.started_at.timestamp() if entry.result.started_at else entry.result.clock


def _groups(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    timed = sorted(((at, entry) for entry in entries if (at := _start(entry)) is not None), key=lambda pair: pair[0])
    group: list[Entry] = []
    end = 0.0
    for start, entry in timed:
        # Times are in whole seconds, and fio's start is the difference of two. Only a certain overlap counts.
        if group and start + (1 if entry.test else 2) > end:
            yield group
            group = []
        own_end = start + (entry.result.warmup or 0) + (entry.result.measure or 0)
        end = max(end, own_end) if group else own_end
        group.append(entry)
    yield group or list(entries[:1])
    yield from _titled([entry for entry in entries if _start(entry) is None])


def _titled(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Text without times. One port serves one test at a time, so tests on the same port are repeats."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    seen: dict[object, int] = defaultdict(int)
    ports = defaultdict(set)
    for entry in entries:
        if (test := entry.test) and test.interleaved:
            groups[test.interleaved].append(entry)
        elif test and test.title and test.connection:
            server = (test.connection.server, test.connection.server_port)
            seen[server] += 1
            groups[seen[server]].append(entry)
            ports[test.title].add(server)
    # A title that is met on several ports names the series, not a process.
    if all(len(servers) == 1 for servers in ports.values()):
        yield from groups.values()
    else:
        yield from (group for key, group in groups.items() if not isinstance(key, int))


def _in_step(group: Sequence[Entry]) -> list[Transfer]:
    """The iperf3 tests, if their rates can be added."""
    tests = [entry.test for entry in group if entry.test]
    starts = [at for entry in group if (at := _start(entry)) is not None]
    if len(tests) < len(group) or not (starts or tests[0].interleaved):
        return []
    lengths = [entry.result.measure or 0 for entry in group]
    late = max(starts, default=0) - min(starts, default=0)
    return tests if late <= max(1, min(lengths) / 20) and max(lengths) <= 1.1 * min(lengths) + 0.1 else []
