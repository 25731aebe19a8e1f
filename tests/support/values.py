"""Runs made from chosen values, for tests of the analysis."""

from bench.model.metrics import METRICS
from bench.model.records import Measurement, Metric, RunRecord, StateRecord, TrialRecord


def trial(state, round_, figures, *, point="", workload="w", status="ok", samples=(), **fields):
    """`figures` is a mean latency, or values by metric name, or a list of Metric."""
    if not isinstance(figures, list):
        named = figures if isinstance(figures, dict) else {"latency_mean": figures}
        figures = [Metric(name, float(value), unit="" if name in METRICS else "x") for name, value in named.items()]
    return TrialRecord(state, round_, workload, point, status, Measurement(figures, samples), **fields)


def trials_of(values, metric="latency_mean", **fields):
    """`values` has, by state, a list of rounds or such lists by point. None is a missing trial."""
    return [
        trial(state, number, value if isinstance(value, dict | list) else {metric: value}, point=point, **fields)
        for state, points in values.items()
        for point, rounds in (points if isinstance(points, dict) else {"": points}).items()
        for number, value in enumerate(rounds, 1)
        if value is not None
    ]


def add_trials(store, trials, states=None, **fields):
    """Without `states`, the first is the baseline and the others are steps."""
    names = dict.fromkeys(each.state for each in trials)
    states = states or [StateRecord(name, "step" if index else "baseline") for index, name in enumerate(names)]
    return store.add_runs([(RunRecord(**{"name": "test", "status": "done", "states": states, **fields}), trials)])[0]


def add_values(store, values, metric="latency_mean", **fields):
    return add_trials(store, trials_of(values, metric), **fields)


def around(value, rounds=4, phase=0):
    """Rounds within 0.3% of a value."""
    return [value * (1 + 0.003 * (1, -1, 0.3, -0.5, 0.8)[(index + phase) % 5]) for index in range(rounds)]
