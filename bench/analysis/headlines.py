"""Which metric a workload is judged by when no goal says: latency where one I/O waits for another, else the work."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean

from bench.analysis.intervals import MIN_ROUNDS, ByRound
from bench.model.loads import load_options
from bench.model.metrics import METRICS

WORK_METRICS = ("throughput", "transactions", "iops", "bandwidth")
# The order in which metrics become the headline. It leaves out `duration` and the flush times: in older runs those are
# a program's own names, and ranking them would change those runs' headlines.
_USUAL = (
    "throughput",
    "transactions",
    "latency_mean",
    "iops",
    "bandwidth",
    *(name for name in METRICS if not name.startswith(("duration", "sync_"))),
)

Place = tuple[str, str]  # a state and a point
Figures = Mapping[str, Mapping[str, ByRound]]  # of one place: by metric, then by direction


def usual_headline(
    metrics: Collection[str],
    figures: Mapping[Place, Figures],
    loads: Mapping[Place, str],
    declared: Iterable[str],
    *,
    is_section: bool,
) -> str:
    """One of `metrics`, for a workload or one section of its job file."""
    changes_limit = _changes_its_rate_limit({place: own for place, own in figures.items() if loads[place]})
    # The flush time cannot judge a state or a point that has none.
    if (
        "sync_mean" in metrics
        and "iops" in metrics
        and all("sync_mean" in own for own in figures.values())
        and not changes_limit
    ):
        return "sync_mean"
    if is_section:  # the load is that of all sections together
        is_queued = any(_in_flight(own) > 1.5 for own in figures.values())
    else:
        options = [load_options(load or point) for (_, point), load in loads.items()]
        is_queued = any(each.get(name, "1") not in ("1", "?") for each in options for name in ("iodepth", "numjobs"))
    rates = {(point, load_options(load).get("rate")) for (_, point), load in loads.items()}
    if all(rate for _, rate in rates) and len(rates) == len(dict(rates)) and "latency_mean" in metrics:
        return "latency_mean"  # every state is held to the same rate
    order = [] if any(loads.values()) else list(declared)  # a user's program has no load, and its first metric leads
    order += [*WORK_METRICS * (is_queued or changes_limit), *_USUAL]
    return min(sorted(metrics), key=lambda name: (name == "cpu", order.index(name) if name in order else len(order)))


def _changes_its_rate_limit(figures: Mapping[Place, Figures]) -> bool:
    """Whether the states ran at different rate limits. Tidy CSV keeps no options, so the values must tell."""
    levels: dict[tuple[str, str], list[float]] = {}
    for (_, point), own in figures.items():
        for direction, iops in own.get("iops", {}).items():
            levels.setdefault((direction, point), []).append(fmean(iops.values()))
    return any(map(_is_paced, figures.values())) and any(max(each) > 1.05 * min(each) for each in levels.values())


def _flows(figures: Figures) -> Sequence[tuple[ByRound, ByRound]]:
    """IOPS and latency for each direction; nothing unless every direction has both."""
    rates, times = figures.get("iops", {}), figures.get("latency_mean", {})
    return [(rates[each], times[each]) for each in rates] if rates.keys() <= times.keys() else []


def _in_flight(figures: Figures) -> float:
    return sum(fmean(iops.values()) * fmean(latency.values()) for iops, latency in _flows(figures)) / 1e6


def _is_paced(figures: Figures) -> bool:
    """Whether a rate limit held it back. Without one, an I/O is nearly always in flight, and IOPS follow latency."""

    def swing(values: ByRound) -> float:
        return (max(values.values()) - min(values.values())) / (abs(fmean(values.values())) or 1)

    if not (flows := _flows(figures)):
        return False
    iops, latency = flows[0]
    return _in_flight(figures) < 0.5 or (len(iops) >= MIN_ROUNDS and swing(latency) > 0.1 + 10 * swing(iops))
