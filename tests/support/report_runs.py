"""Synthetic runs of the shapes that strain a report. Nothing here was measured."""

import itertools
import random
from dataclasses import replace

from bench.model.records import Counter, Measurement, Metric, RunRecord, Sample, SettingRecord, StateRecord, TrialRecord
from tests.support.runs import make_run

HOSTILE = ("<script>alert(1)</script>", "$x^2$", "=1+1", "a|b", "_x_ *y* `z` [a](b) \\", "../../up", "{{ 7*7 }} 'q\"")
LONG = "a-step-with-a-very-long-name-that-pins-every-interrupt-of-the-second-port-to-cpu-{}"


def with_states(made, **changes):
    """`changes` are by state name, with - written as _."""
    run, trials = made
    return replace(run, states=[replace(s, **changes.get(s.name.replace("-", "_"), {})) for s in run.states]), trials


def with_topology(made, cpus, per_group):
    run, trials = made
    groups = [list(range(start, start + per_group)) for start in range(0, cpus, per_group)]
    doctor = [
        {"status": "problem", "text": "The card runs at x4 of x16.", "remedy": "Move it to a slot with 16 lanes."},
        {"status": "unknown", "text": "The NIC's temperature cannot be read."},
    ]
    local = {**run.environment["local"], "topology": {"l3_groups": groups}, "doctor": doctor}
    return replace(run, environment={"local": local}), trials


def crowded_run():
    """12 states with long names, 20 points of two swept options, and 256 CPUs."""
    costs = [1, 0.9, 0.9, 1.05, 0.8, 0.79, 0.7, 0.69, 0.5, 0.6, 0.45, 0.4]
    names = ["baseline", *(LONG.format(number) for number in range(1, 12))]
    sizes = [f"{size}k" for size in (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)]
    kinds = {names[-1]: "reference", names[-2]: "variant", names[-3]: "variant"}
    run, trials = make_run(dict(zip(names, costs, strict=True)), points=sizes, rounds=3, samples=3, kinds=kinds)
    wide = make_run(rounds=1, cpus=256)[1][0].telemetry
    both = [
        replace(t, point=f"rw={rw} {t.point}", load=t.load.replace("read", rw), telemetry=wide * (t.point == "bs=4k"))
        for t in trials
        for rw in ("read", "randread")
    ]
    return with_topology((replace(run, planned_trials=len(both)), both), 256, 16)


def clustered_run():
    """The baseline's receiver shares its core with the interrupts, or their L3 group, or neither."""
    run, trials = make_run({"baseline": 1, "pinned": 0.8}, tool="iperf3", rounds=24, samples=10, warmup_samples=2)
    chance, changed = random.Random(3), []
    for trial in trials:
        irq, rate = chance.choice([(6, 65e9), (2, 83e9), (8, 99e9)]) if trial.state == "baseline" else (8, 99e9)
        metrics = [Metric("throughput", rate * chance.gauss(1, 0.006), "forward"), Metric("cpu", 1.4, host="local")]
        counters = [Counter("local", "busy", {irq: 0.5, 6: 0.95}.get(cpu, 0.01), cpu) for cpu in range(12)]
        counters += [Counter("local", "tool", 1, 6), Counter("local", "nic_interrupts", 9e4, irq)]
        changed.append(replace(trial, measurement=replace(trial.measurement, metrics=metrics), telemetry=counters))
    return with_topology((run, changed), 12, 6)


def queue_table_run():
    """One value per cell, with reads and writes, as a published table has."""
    states = [StateRecord("baseline", "baseline"), StateRecord("patched"), StateRecord("tuned")]
    rates = {"randread": {"read": (3141, 3228, 7509)}, "randwrite": {"write": (4510, 6172, 7518)}}
    rates["randrw"] = {"read": (2156, 2560, 3932), "write": (2155, 2560, 3932)}
    trials = []
    for index, state in enumerate(states):
        for pattern, directions in rates.items():
            metrics = [
                Metric(name, values[index] * 1e6 / per, direction)
                for direction, values in directions.items()
                for name, per in (("bandwidth", 1), ("iops", 4096))
            ]
            trials.append(TrialRecord(state.name, 1, "nvme", f"rw={pattern}", "ok", Measurement(metrics)))
    return RunRecord("queues", "imported", states), trials


def variants_run():
    """queues-8 does less than queues-4, for more CPU; `a` is needed and `b` is not."""
    costs = {"baseline": 1, "a": 0.8, "b": 0.8, "queues-2": 0.7, "queues-4": 0.5, "queues-8": 0.6}
    costs |= {"without-a": 1, "without-b": 0.8}
    kinds = {name: "variant" for name in costs if "-" in name}
    made = make_run(costs, tool="iperf3", kinds=kinds, noise=0.004, rounds=5)
    swept = {f"queues_{n}": {"swept": {"n": str(n)}} for n in (2, 4, 8)}
    left = {f"without_{step}": {"leaves_out": step, "steps": [rest]} for step, rest in ("ab", "ba")}
    return with_states(made, **swept, **left)


def as_found_run():
    costs = {"baseline": 1, "as-found": 0.85, "iothread": 0.84, "gone": 1, "mitigations": 0.7, "metal": 0.5}
    run, trials = make_run(costs, points=("4k", "16k", "64k"), kinds={"metal": "reference", "as-found": "as-found"})
    trials = [trial for trial in trials if trial.state != "gone"]
    off = SettingRecord("mitigations", "pve", "cmdline", "mitigations", None, "off", reboot=True, consents=["insecure"])
    changes = {"gone": {"skipped": "the guest has no halt polling"}, "mitigations": {"settings": [off]}}
    return with_states((replace(run, planned_trials=len(trials)), trials), **changes)


def failed_run():
    run, trials = make_run(rounds=1, status="failed")
    return run, [replace(t, status="failed", reason="fio: no such file", measurement=Measurement()) for t in trials]


def ragged_run(seed):
    """Any kinds of state, with trials, metrics and directions missing at random, and values of any size or sign."""
    chance = random.Random(seed)
    kinds = chance.choices(["step", "step", "variant", "reference", "as-found"], k=chance.randint(0, 3))
    states = [StateRecord("baseline", "baseline"), *(StateRecord(f"s{n}", kind) for n, kind in enumerate(kinds))]
    trials = []
    for workload in ("a", "b")[: chance.randint(1, 2)]:
        names = chance.sample(["latency_mean", "latency_p99", "iops", "bandwidth", "throughput", "cpu", "score"], 3)
        directions = chance.choice([[""], ["read"], ["read", "write"]])
        points = chance.choice([[""], ["bs=4k", "bs=8k", "bs=16k"], ["x", "rw=read bs=4k"]])
        size = chance.choice([0, -5, 1e-7, 1, 80, 3e9, 1e15])
        for state, point, number in itertools.product(states, points, range(1, chance.choice([2, 4]))):
            metrics = [
                Metric(name, size * chance.lognormvariate(0, 1), *(("", "h") if name == "cpu" else (direction, "")))
                for name in names
                for direction in (directions[:1] if name == "cpu" else directions)
                if chance.random() < 0.85
            ]
            samples = [Sample(at, at < 2, {each.name: each.value}, each.direction) for each in metrics for at in (1, 2)]
            measurement = Measurement(metrics, samples[: chance.choice([0, 2, 9])])
            status = chance.choice(["ok"] * 5 + ["failed"])
            trials.append(TrialRecord(state.name, number, workload, point, status, measurement))
    return RunRecord("ragged", "imported", states), trials
