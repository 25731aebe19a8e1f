"""What telemetry tells clusters of trials apart. A difference is named only where chance would hardly give it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from bench.analysis.run_data import RunData, Series
from bench.analysis.wording import format_number, format_percent, listing

Figures = Mapping[str, Mapping[int | str, float]]  # of one host in one trial: by name, then by CPU or device

_SATURATED = 0.95
_NEARLY_ALL = 0.8
_ONE_CORE = 0.95  # this share of the tool's time on one CPU means that both ends of a stream ran there
_FEWEST_INTERRUPTS = 100  # per second: fewer are the host's own chatter
_CHANCE = 0.02  # the accepted risk of naming a false cause, divided among all the causes that are tried


@dataclass(frozen=True)
class _Gauge:
    """A figure that can explain a cluster, if it differs by at least `amount` and `share`."""

    name: str
    label: str
    over_parts: Callable[[Sequence[float]], float]
    show: Callable[[float], str]
    amount: float
    share: float
    more_harms: bool = True


_GAUGES = (
    _Gauge("steal", "steal time", max, format_percent, 0.02, 0.5),
    _Gauge("mhz", "the tool's clock speed", max, lambda value: f"{value:.0f} MHz", 100, 0.03, more_harms=False),
    _Gauge("nic_temperature", "the NIC's temperature", max, lambda value: f"{value:.0f} °C", 5, 0),
    _Gauge("cpu_temperature", "the CPU's temperature", max, lambda value: f"{value:.0f} °C", 5, 0),
    _Gauge("drops", "the count of drops", sum, format_number, 10, 0.5),
    _Gauge("retransmits", "the count of retransmits", sum, format_number, 10, 0.5),
)


@dataclass(frozen=True)
class Explanation:
    causes: list[list[str]]  # for each cluster, what sets it apart
    saturated_in_all: list[str]  # cores that are saturated in every cluster, and so explain none
    has_telemetry: bool


def explain(run: RunData, state: str, series: Series, clusters: Sequence[Sequence[int]]) -> Explanation:
    """Each cluster is a list of trial ids. The cluster with the lowest values comes first."""
    every_trial = [trial for cluster in clusters for trial in cluster]
    hosts = _figures(run, every_trial)
    labels: list[dict[int, str]] = []
    gauges = []
    for host, trials in hosts.items():
        placement = _Placement(run, state, series, host)
        for describe in (placement.interrupts, placement.tool):
            labels.append({trial: text for trial, figures in trials.items() if (text := describe(figures))})
        gauges += [(host, gauge, _readings(gauge, trials)) for gauge in _GAUGES]
    labels = [each for each in labels if len(set(each.values())) > 1]
    gauges = [each for each in gauges if len(set(each[2].values())) > 1]
    chance = _CHANCE / (len(clusters) * max(len(labels) + len(gauges), 1))
    always = [host for host, trials in hosts.items() if all(_saturation(host, trials, each) for each in clusters)]
    ranked = clusters if series.lower_is_better else clusters[::-1]
    best, worst = (None, None) if series.lower_is_better is None else (ranked[0], ranked[-1])
    found = []
    for cluster in clusters:
        others = [trial for other in clusters if other is not cluster for trial in other]
        causes = [_typical_label(each, cluster, others, chance) for each in labels]
        for host, gauge, values in gauges:
            if levels := _distinct_levels(gauge, values, cluster, others, chance):
                # The fastest trials run hotter and retransmit more because they are fastest: that explains nothing.
                harmful = (levels[0] > levels[1]) == gauge.more_harms
                if cluster is not (best if harmful else worst):
                    here, there = map(gauge.show, levels)
                    causes.append(f"{gauge.label} on {host} was {here}, against {there} in the others")
        causes += [_saturation(host, trials, cluster) for host, trials in hosts.items() if host not in always]
        found.append(list(filter(None, causes)))
    return Explanation(found, [_saturation(host, hosts[host], every_trial) for host in always], bool(hosts))


def saturated_cores(run: RunData, trials: Sequence[int]) -> list[str]:
    return list(filter(None, (_saturation(host, each, trials) for host, each in _figures(run, trials).items())))


def _figures(run: RunData, trials: Sequence[int]) -> dict[str, dict[int, Figures]]:
    """The telemetry of these trials, by host and trial."""
    if not run.telemetry:
        return {}
    wanted = np.isin(run.telemetry["trial"], trials)
    found: dict[str, dict[int, dict[str, dict[int | str, float]]]] = defaultdict(lambda: defaultdict(dict))
    columns = (run.telemetry[name][wanted].tolist() for name in ("host", "trial", "name", "cpu", "device", "value"))
    for host, trial, name, cpu, device, value in zip(*columns, strict=True):
        found[host][trial].setdefault(name, {})[device if math.isnan(cpu) else int(cpu)] = value
    return {host: dict(each) for host, each in found.items()}


class _Placement:
    """Puts into words where things ran on one host."""

    def __init__(self, run: RunData, state: str, series: Series, host: str) -> None:
        options = run.state(state).options.get(series.workload, {})
        self._topology = run.record.environment.get(host, {}).get("topology") or {}
        self._both_ends, self._whose, self._where = False, "the tool's", f" on {host}"
        if series.metric in ("throughput", "transactions") and "run" not in options:  # not a command of the user's
            ends = [options.get("client", "local"), options.get("server", "local")]
            sender, receiver = reversed(ends) if series.direction == "reverse" else ends
            self._both_ends = sender == receiver == host
            if sender != receiver and host in ends:
                self._whose, self._where = "the receiver's" if host == receiver else "the sender's", ""

    def interrupts(self, figures: Figures) -> str:
        rates, tool = figures.get("nic_interrupts", {}), set(_tool_cpus(figures))
        if not tool or sum(rates.values()) < _FEWEST_INTERRUPTS:
            return ""
        by_place: dict[str, float] = defaultdict(float)
        for cpu, rate in rates.items():
            by_place[self._relation(cpu, tool)] += rate
        text, rate = max(by_place.items(), key=lambda item: item[1])
        return f"interrupts {text}{self._where}" if rate > sum(rates.values()) / 2 else ""

    def tool(self, figures: Figures) -> str:
        if not (cpus := _tool_cpus(figures)):
            return ""
        if self._both_ends:
            shared = max(figures["tool"].values()) >= _ONE_CORE
            return "both ends shared one core" if shared else "the two ends ran on separate cores"
        return f"{self._whose} work ran on {'one core' if len(cpus) == 1 else 'several cores'}{self._where}"

    def _relation(self, cpu: int | str, tool: set[int | str]) -> str:
        def shares(level: str) -> bool:
            return any(cpu in group and tool.intersection(group) for group in self._topology.get(level) or ())

        if cpu in tool:
            return f"shared {self._whose} core"
        if shares("cores"):
            return f"were on the SMT sibling of {self._whose} core"
        if shares("l3_groups"):
            return f"were on another core of {self._whose} L3 group"
        if self._topology.get("l3_groups"):
            return f"were on another L3 group than {self._whose}"
        return f"were on another core than {self._whose}"


def _tool_cpus(figures: Figures) -> list[int | str]:
    shares = figures.get("tool", {})
    return [cpu for cpu, share in shares.items() if share > max(shares.values()) / 4]


def _readings(gauge: _Gauge, trials: Mapping[int, Figures]) -> dict[int, float]:
    def parts(figures: Figures) -> Iterator[float]:
        own = figures.get(gauge.name, {})
        yield from (own[cpu] for cpu in _tool_cpus(figures) if cpu in own) if gauge.name == "mhz" else own.values()
        if gauge.name == "steal" and "busy" in figures:
            yield 0.0  # recorded only where there is some

    return {trial: gauge.over_parts(values) for trial, figures in trials.items() if (values := list(parts(figures)))}


def _typical_label(labels: Mapping[int, str], cluster: Sequence[int], others: Sequence[int], chance: float) -> str:
    inside, outside = ([labels[trial] for trial in trials if trial in labels] for trials in (cluster, others))
    if not inside or not outside:
        return ""
    text, count = Counter(inside).most_common(1)[0]
    holders, total = count + outside.count(text), len(inside) + len(outside)
    # Fisher's exact test: the chance that so many of the label's trials fall into this cluster.
    ways = sum(
        math.comb(holders, hits) * math.comb(total - holders, len(inside) - hits)
        for hits in range(count, len(inside) + 1)
    )
    if count < _NEARLY_ALL * len(cluster) or ways / math.comb(total, len(inside)) > chance:
        return ""
    return text if count == len(cluster) else f"{text} (in {count} of them)"


def _distinct_levels(
    gauge: _Gauge, values: Mapping[int, float], cluster: Sequence[int], others: Sequence[int], chance: float
) -> tuple[float, float] | None:
    """The medians inside and outside the cluster, if they are clearly apart."""
    inside, outside = ([values[trial] for trial in trials if trial in values] for trials in (cluster, others))
    if len(inside) < _NEARLY_ALL * len(cluster) or not outside:
        return None
    here, there = median(inside), median(outside)
    separate = min(inside) > max(outside) or max(inside) < min(outside)
    large = abs(here - there) >= max(gauge.amount, gauge.share * max(here, there))
    if not (separate and large and 2 / math.comb(len(inside) + len(outside), len(inside)) <= chance):
        return None
    return here, there


def _full_cpus(figures: Figures) -> list[int | str]:
    """A guest's CPU that has no idle time is full, however much of its time was stolen."""
    steal = figures.get("steal", {})
    return [cpu for cpu, busy in figures.get("busy", {}).items() if busy + steal.get(cpu, 0) >= _SATURATED]


def _saturation(host: str, trials: Mapping[int, Figures], cluster: Sequence[int]) -> str:
    full = [_full_cpus(trials.get(trial, {})) for trial in cluster]
    if not cluster or sum(map(bool, full)) < _NEARLY_ALL * len(cluster):
        return ""
    counts = Counter(sorted(cpu for cpus in full for cpu in cpus))
    always = [str(cpu) for cpu, count in counts.items() if count >= _NEARLY_ALL * len(cluster)]
    if not always:
        return f"a core on {host} was saturated (at times CPU {listing(map(str, counts))})"
    return (
        f"CPU {always[0]} on {host} was saturated"
        if len(always) == 1
        else f"CPUs {listing(always)} on {host} were saturated"
    )
