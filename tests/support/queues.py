"""Seeded simulations of a queue with several servers, whose knee theory gives. Nothing here was measured.

`python -m tests.support.queues 500` prints how often bench finds it, over that many runs of each queue.
"""

import heapq
import math
import random
import sys
from collections import Counter, deque
from statistics import fmean

from bench.analysis.curve import curves_of
from bench.analysis.run_data import RunData
from bench.model.goal import Goal
from bench.model.records import Measurement, Metric, RunRecord, StateRecord, TrialRecord

SERVICE = 100.0  # µs
DEPTHS = (1, 2, 4, 8, 16, 32, 64)
SHARES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)  # of an open queue's capacity


def closed(chance, servers, clients, service, requests=1000):
    """Each client asks again as soon as it has its answer. The knee is at one client for each server."""
    free, asking, waits = [0.0] * servers, [0.0] * clients, deque(maxlen=requests)
    for _ in range(requests + 4 * clients):  # the first ones are the warm-up
        asked = asking[0]
        done = max(asked, free[0]) + service * chance.lognormvariate(-0.125, 0.5)
        heapq.heapreplace(free, done)
        heapq.heapreplace(asking, done)
        waits.append(done - asked)
    return clients * 1e6 / fmean(waits), list(waits)


def opened(chance, servers, rate, service, requests=3000):
    """M/M/c: requests come at `rate` per second, however long the queue is."""
    free, now, waits = [0.0] * servers, 0.0, []
    for _ in range(requests):
        now += chance.expovariate(rate / 1e6)
        done = max(now, free[0]) + chance.expovariate(1 / service)
        heapq.heapreplace(free, done)
        waits.append(done - now)
    return requests * 1e6 / max(free), waits


def rates_for(servers):
    return [round(share * servers * 1e6 / SERVICE) for share in SHARES]


def open_knee(servers):
    """The rate of `rates_for` with the most power, by Erlang's C formula for the mean wait."""

    def power(rate):
        busy = rate * SERVICE / 1e6
        top = busy**servers / math.factorial(servers) / (1 - busy / servers)
        waiting = top / (top + sum(busy**n / math.factorial(n) for n in range(servers)))
        return rate / (1 + waiting / (servers - busy))

    return max(rates_for(servers), key=power)


def figures(rate, waits, direction="read"):
    p99 = sorted(waits)[len(waits) * 99 // 100]
    named = {"iops": rate, "latency_mean": fmean(waits), "latency_p99": p99}
    return [Metric(name, value, direction) for name, value in named.items()]


def run_of(measure, points, states=("baseline",), rounds=4, goal=None, **fields):
    """A (RunRecord, [TrialRecord]) pair of the workload `disk`, from `measure(state, point)`."""
    trials = [
        TrialRecord(state, number, "disk", point, "ok", Measurement(measure(state, point)))
        for number in range(1, rounds + 1)
        for state in states
        for point in points
    ]
    records = [StateRecord(name, "step" if at else "baseline") for at, name in enumerate(states)]
    return RunRecord("queue", "done", records, rounds=rounds, goal=goal or Goal(), **fields), trials


def queue_run(servers, loads=DEPTHS, option="iodepth", *, seed=1, noise=0.03, **choices):
    """`servers` is a number, or one by state. `noise` is how much the servers' speed varies from trial to trial."""
    by_state = servers if isinstance(servers, dict) else {"baseline": servers}
    chance, queue = random.Random(seed), opened if "rate" in option else closed

    def metrics(state, point):
        service = SERVICE * chance.lognormvariate(0, noise)
        return figures(*queue(chance, by_state[state], int(point.partition("=")[2]), service))

    return run_of(metrics, [f"{option}={load}" for load in loads], list(by_state), **choices)


def data_of(made):
    """As the store would give it, without the store's time."""
    record, trials = made
    units = {"iops": "1/s", "latency_mean": "us", "latency_p99": "us"}
    rows = [
        {**vars(trial), **vars(each), "trial": at, "metric": each.name, "unit": each.unit or units[each.name]}
        for at, trial in enumerate(trials)
        for each in trial.measurement.metrics
    ]
    return RunData(record, {name: [row[name] for row in rows] for name in rows[0]})


def outcomes(servers, runs, *, open_loop=False, **choices):
    """How many runs name the true knee, are unsure among loads that hold it, or are wrong."""
    sweep = (rates_for(servers), "rate_iops") if open_loop else (DEPTHS, "iodepth")
    truth = f"{sweep[1]}={open_knee(servers) if open_loop else servers}"
    counts = Counter()
    for seed in range(runs):
        (curve,) = curves_of(data_of(queue_run(servers, *sweep, seed=seed, **choices)))
        holds = truth in (load.point for load in curve.knee.candidates)
        counts[curve.knee.status if holds else "wrong"] += 1
        counts["measured best"] += curve.knee.best.point == truth
    return counts


if __name__ == "__main__":
    for open_loop, servers in ((False, 4), (False, 16), (True, 1), (True, 4)):
        for noise in (0.03, 0.1):
            counts = outcomes(servers, int(sys.argv[1]), open_loop=open_loop, noise=noise)
            print("open" if open_loop else "closed", f"servers={servers} noise={noise}", dict(counts), flush=True)
