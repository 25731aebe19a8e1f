"""Seeded synthetic runs, for tests and benchmarks. Nothing here was measured.

number = add_run(store, states={"baseline": 1.0, "tuned": 0.6}, points=["4k", "64k"], rounds=4, samples=10)
"""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from bench.model.goal import Goal
from bench.model.loads import storage_load, stream_load
from bench.model.records import Counter, Measurement, Metric, RunRecord, Sample, SettingRecord, StateRecord, TrialRecord

START = datetime(2025, 1, 6, 9, tzinfo=UTC)
BLOCK_SIZES = ("512", "4k", "8k", "16k", "32k", "64k", "128k")
TECHNOTE_STATES = {
    "baseline": 1.0,
    "iothread": 0.9,
    "pinning": 0.84,
    "irq-affinity": 0.8,
    "c-states": 0.7,
    "halt-poll": 0.66,
    "mitigations": 0.63,
    "tuned": 0.6,
    "bare-metal": 0.45,
}


def make_run(
    states=None,
    *,
    points=("4k",),
    rounds=4,
    samples=0,
    warmup_samples=0,
    noise=0.02,
    seed=1,
    tool="fio",
    kinds=None,
    cpus=0,
    **fields,
):
    """A (RunRecord, [TrialRecord]) pair in the runner's order. `fields` are the RunRecord's, such as `label`.

    `states` maps each name to its true cost: 0.6 is 40% less latency, or 1/0.6 times the throughput. The first is
    the baseline; `kinds` names those that are no steps, as in {"bare-metal": "reference"}. `points` are block sizes
    for fio and stream counts for iperf3. `samples` and `warmup_samples` are per trial; `cpus` adds telemetry.
    """
    costs = states or {"baseline": 1.0, "tuned": 0.6}
    points = ("1",) if tool == "iperf3" and points == ("4k",) else points
    rng = random.Random(seed)
    started = fields.pop("started_at", START)
    seconds = (warmup_samples or 1) + (samples or 1)
    trials = []
    for round_ in range(1, rounds + 1):
        for state in costs if round_ == 1 else rng.sample(list(costs), len(costs)):
            for point in points if round_ == 1 else rng.sample(list(points), len(points)):
                cost = costs[state] * math.exp(rng.gauss(0, noise))
                trial = (_fio_trial if tool == "fio" else _iperf3_trial)(state, round_, point, len(points) > 1, cost)
                series = _samples(rng, trial.measurement.metrics, warmup_samples, samples, noise)
                trials.append(
                    replace(
                        trial,
                        measurement=replace(trial.measurement, samples=series),
                        started_at=started + timedelta(seconds=seconds * len(trials)),
                        warmup=float(warmup_samples or 1),
                        measure=float(samples or 1),
                        telemetry=_telemetry(rng, cpus),
                    )
                )
    workload = trials[0].workload if trials else "qd1"
    defaults = {
        "name": "synthetic",
        "status": "done",
        "states": _states(costs, kinds or {}, {workload: {"bs" if tool == "fio" else "parallel": list(points)}}),
        "rounds": rounds,
        "planned_trials": len(trials),
        "seed": seed,
        "started_at": started,
        "finished_at": started + timedelta(seconds=seconds * len(trials)),
        "environment": {"local": {"facts": {"kernel": "6.8.0-synthetic"}, "tools": {tool: "3.0"}}},
    }
    return RunRecord(**{**defaults, **fields}), trials


def technote_run(**choices):
    """The technote's shape: 9 states, 7 block sizes, 4 rounds, 5 + 10 minutes. That is 226,800 samples."""
    shape = {"points": BLOCK_SIZES, "warmup_samples": 300, "samples": 600, "kinds": {"bare-metal": "reference"}}
    return make_run(TECHNOTE_STATES, **{"name": "technote", **shape, **choices})


def add_run(store, states=None, **choices):
    """Stores `make_run(...)` and gives its number."""
    return store.add_runs([make_run(states, **choices)])[0]


def add_figures(store, states, *, units=None, kinds=None, rounds=6, noise=0.01, seed=1, workload="db", **fields):
    """Stores a run of any metrics: {state: {metric: level}}. A key may also be (point, metric[, direction])."""
    rng, trials = random.Random(seed), []
    for round_ in range(1, rounds + 1):
        for state, figures in states.items():
            by_point = {}
            for key, level in figures.items():
                point, name, direction = (*(("", key) if isinstance(key, str) else key), "")[:3]
                value = level * math.exp(rng.gauss(0, noise))
                by_point.setdefault(point, []).append(Metric(name, value, direction, unit=(units or {}).get(name, "")))
            for point, metrics in by_point.items():
                trials.append(TrialRecord(state, round_, workload, point, "ok", Measurement(metrics), "command"))
    record = RunRecord("synthetic", "done", _states(states, kinds or {}, {}), **{"goal": Goal(), **fields})
    return store.add_runs([(record, trials)])[0]


def _states(costs, kinds, options):
    first, *others = costs
    states = [StateRecord(first, "baseline", options=options)]
    top = states[0]
    for name in others:
        setting = SettingRecord(
            name, "local", "sysctl", f"synthetic.{name}", "0", "1", where={"path": f"/proc/sys/synthetic/{name}"}
        )
        kind = kinds.get(name, "step")
        steps, settings = (*top.steps, name), (*top.settings, setting)
        states.append(StateRecord(name, kind, top.name, steps=steps, options=options, settings=settings))
        top = states[-1] if kind == "step" else top
    return tuple(states)


def _fio_trial(state, round_, point, swept, cost):
    size = int(point.rstrip("km")) * {"k": 1 << 10, "m": 1 << 20}.get(point[-1], 1)
    latency = (40 + size / 2048) * cost
    figures = {"latency_mean": latency, "iops": 1e6 / latency, "bandwidth": size * 1e6 / latency}
    figures |= {"latency_p50": latency * 0.95, "latency_p99": latency * 1.6, "latency_p999": latency * 2.5}
    metrics = (*(Metric(name, value, "read") for name, value in figures.items()), Metric("cpu", cost / 2, host="local"))
    measurement = Measurement(metrics, command=f"fio --bs={point}", tool_version="3.0")
    return TrialRecord(
        state, round_, "qd1", f"bs={point}" if swept else "", "ok", measurement, "fio", storage_load("read", size)
    )


def _iperf3_trial(state, round_, point, swept, cost):
    metrics = (
        Metric("throughput", 2e10 * math.sqrt(int(point)) / cost, "forward"),
        Metric("retransmits", 0.0, "forward"),
        Metric("cpu", cost / 2, host="local"),
    )
    measurement = Measurement(metrics, command=f"iperf3 --parallel {point}", tool_version="3.0")
    shown = f"parallel={point}" if swept else ""
    return TrialRecord(state, round_, "stream", shown, "ok", measurement, "iperf3", stream_load("tcp", int(point)))


def _samples(rng, metrics, warmup, measured, noise):
    sampled = [metric for metric in metrics if metric.name in ("latency_mean", "iops", "bandwidth", "throughput")]
    series = []
    for second in range(warmup + measured):
        slower = math.exp(rng.gauss(0, noise)) * (1 + 0.2 * max(0, 1 - 2 * second / warmup) if warmup else 1)
        values = {m.name: m.value * slower if m.name == "latency_mean" else m.value / slower for m in sampled}
        series.append(Sample(second + 1.0, second < warmup, values, sampled[0].direction))
    return tuple(series)


def _telemetry(rng, cpus):
    def of(cpu):
        busy = rng.uniform(0.7, 0.9) if cpu == 0 else rng.uniform(0, 0.03)
        figures = {"busy": busy, "softirq": busy / 4, "steal": 0.0, "nic_interrupts": busy * 2e4, "tool": cpu == 0}
        return [Counter("local", name, float(value), cpu) for name, value in {**figures, "mhz": 3000}.items()]

    return tuple(counter for cpu in range(cpus) for counter in of(cpu))
