"""From readings to a trial's figures: which two readings are the window, and what happened between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from bench.model.records import Counter
from bench.system.operating_system import TrialTelemetry
from bench.system.proc_stat import parse_cpu_times, time_between
from bench.system.telemetry.readings import Snapshot

_Figure = tuple[str, float, int | None, str]  # name, value, CPU, device

_SHORTEST = 0.1  # seconds; the kernel counts CPU time in hundredths
_IDLE_TICKS = 5  # a second, of 100: threads that used fewer only waited


def summarise(
    readings: Sequence[Snapshot], host: str, ports: Sequence[str], opens_in: float, measure: float
) -> TrialTelemetry:
    edges = _window(readings, opens_in, measure)
    if edges is None:
        return TrialTelemetry(None, [])
    counters = [Counter(host, *figure) for figure in _between(*edges, ports)]
    busy = [counter.value for counter in counters if counter.name == "busy"]
    if any(reading.kind == "second" for reading in readings):
        inside = [reading for reading in readings if reading.kind != "start" and reading.at <= edges[1].at]
        for first, last in pairwise(inside):
            if last.at - first.at >= _SHORTEST:
                counters += [Counter(host, *figure, last.at) for figure in _between(first, last, ports)]
    return TrialTelemetry(sum(busy) if busy else None, counters)


def _window(readings: Sequence[Snapshot], opens_in: float, measure: float) -> tuple[Snapshot, Snapshot] | None:
    """The planned edges, or the nearest to the tool's real window if it ended early or ran late."""
    if not readings:
        return None
    ends = [reading for reading in readings if reading.kind in ("close", "late", "final")] or readings[-1:]
    # The shells around a tool outlive it, so it is at work only while its busiest thread is there.
    ticks = {
        number: thread.ticks
        for reading in ends
        for number, thread in reading.threads.items()
        if thread.ticks >= _IDLE_TICKS * reading.at
    }
    busiest = max(ticks, key=lambda number: ticks[number], default=None)
    last = next((reading for reading in reversed(ends) if busiest in reading.threads), ends[0])
    earlier = [reading for reading in readings if last.at - reading.at >= _SHORTEST]
    # A short window may reach back into the warm-up, but never to before the tool began.
    earliest = last.at - measure - min(opens_in, measure / 3)
    inside = [reading for reading in earlier if reading.kind != "start" and reading.at >= earliest]
    if not inside:
        return (earlier[-1], last) if earlier else None
    working = [each for each in inside if busiest in each.threads] or [each for each in inside if each.threads]
    return next(iter(working), inside[-1 if last.threads else 0]), last


def _between(first: Snapshot, last: Snapshot, ports: Sequence[str]) -> Iterator[_Figure]:
    yield from _cpu_time(first, last)
    yield from _tool_places(first, last)
    before = first.interrupts
    for cpu, total in last.interrupts.items():
        # The kernel's counters wrap at 32 bits. A fall that no wrap explains means that an IRQ has gone.
        if 0 < (count := (total - before.get(cpu, total)) % 2**32) < 2**31:
            yield "nic_interrupts", count / (last.at - first.at), cpu, ""
    totals = [("drops", port, first.drops(port), last.drops(port)) for port in ports]
    for name, device, old, new in [*totals, ("retransmits", "", first.retransmits(), last.retransmits())]:
        if old is not None and new is not None and new >= old:
            yield name, new - old, None, device
    yield from _gauges(last)


def _cpu_time(first: Snapshot, last: Snapshot) -> Iterator[_Figure]:
    for cpu, spent in time_between(parse_cpu_times(first.tables), parse_cpu_times(last.tables)).items():
        yield "busy", spent.busy / spent.total, cpu, ""
        yield "softirq", spent.softirq / spent.total, cpu, ""
        if spent.steal:
            yield "steal", spent.steal / spent.total, cpu, ""


def _tool_places(first: Snapshot, last: Snapshot) -> Iterator[_Figure]:
    """Each thread's CPU time, split between where it was seen at the two edges."""
    work: dict[int, float] = defaultdict(float)
    before, after = first.threads, last.threads
    # If the tool has ended and left only its shells, its threads show only in the first reading.
    ended = {number: thread for number, thread in before.items() if number not in after}
    done = sum(
        thread.ticks - before[number].ticks if number in before else thread.ticks for number, thread in after.items()
    )
    if not after or (any(thread.ticks for thread in ended.values()) and done < _IDLE_TICKS * (last.at - first.at)):
        before, after = {}, ended
    for number, thread in after.items():
        earlier = before.get(number, thread._replace(ticks=0))
        if thread.ticks > earlier.ticks:
            for cpu in (earlier.cpu, thread.cpu):
                work[cpu] += thread.ticks - earlier.ticks
    total = sum(work.values())
    for cpu in sorted(work):
        yield "tool", work[cpu] / total, cpu, ""


def _gauges(reading: Snapshot) -> Iterator[_Figure]:
    for cpu, kilohertz in reading.gauges(r"devices/system/cpu/cpu([0-9]+)/cpufreq/scaling_cur_freq"):
        yield "mhz", kilohertz / 1000, int(cpu), ""
    sensors = {"nic_temperature": r"class/net/([^/]+)/device/\S+", "cpu_temperature": r"class/hwmon/([^/]+)/\S+"}
    for name, pattern in sensors.items():
        # Sorted, so that a device's hottest sensor is the one that stays.
        for device, millidegrees in dict(sorted(reading.gauges(pattern))).items():
            if millidegrees > 0:  # a sensor that is not wired up reads zero or less
                yield name, millidegrees / 1000, None, device
