"""Whole runs without a host: the real schedules and the real analysis, laid over a continuous recording of fio.

A recording has the mean latency of every 100 ms, and is read as a ring from a random place.
"""

import csv
import math
import random
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from bench.analysis.comparison import Side, compare
from bench.analysis.run_data import RunData
from bench.analysis.slow_effects import slow_effect_warnings
from bench.model.goal import Goal
from bench.model.pace import AutoRounds, Pace
from bench.model.records import Measurement, Metric, RunRecord, Sample, TrialRecord
from bench.planning.blocks import History
from bench.planning.fitting import fit_to_budget
from bench.planning.pilot import after_change, after_trial
from bench.planning.plan import REBOOT, Downtime, Plan, downtimes_between
from bench.planning.schedules import LadderSchedule, schedule_of
from bench.planning.states import ladder_states, with_sides
from bench.workloads import all_tools
from tests.scenario.loading import load

RECORDINGS = Path(__file__).parent / "noise"
TICK = 0.1
DEAD, CHANGE = all_tools()["fio"].overhead, 0.03  # seconds: of a trial outside its windows, and of a cheap change
COLUMNS = "trial state round workload point status reason load warmup measure metric direction host unit value"


@cache
def recording(name):
    """By its name here, or by the path of another file of the same form."""
    with (Path(name) if name.endswith(".csv") else RECORDINGS / f"trace-{name}.csv").open() as file:
        return np.array([float(row["lat_mean_ns"]) / 1000 for row in csv.DictReader(file)])


@dataclass(frozen=True)
class Shape:
    states: int = 2
    points: int = 1
    budget: float = 300
    restart: tuple | None = None  # (the step that needs it, seconds)
    reboot: tuple | None = None
    rounds: int | str = "auto"
    warmup: float = 5
    measure: float | None = None  # by default, fixed rounds fill the budget
    precision: float | None = None
    goal: Goal = field(default_factory=Goal)


@dataclass(frozen=True)
class World:
    noise: str = "quiet"
    gain: float = 0  # the cut in latency from `step` on
    step: int = -1
    arrival: float = 0  # the seconds in a state over which the gain arrives
    drift: float = 0  # over the budget
    shift: float = 0  # the standard deviation of the level that each restart and reboot brings
    cold: float = 0  # the seconds at the start of each trial in which latency is doubled
    change: float = CHANGE


TECHNOTE = Shape(10, 7, 7200, restart=(1, 60), reboot=(7, 300), warmup=300, measure=600)


@cache
def _scenario(shape):
    rounds = 4 if shape.rounds == "auto" else shape.rounds
    warmup = shape.warmup if shape.rounds == "auto" or shape.measure else 0.2
    measure = shape.measure or max(shape.budget / rounds / shape.states / shape.points - DEAD - CHANGE - warmup, 1)
    sizes = [f"{4 << each}k" for each in range(shape.points)]
    steps = "".join(f"\n  - name: s{each}" for each in range(1, shape.states))
    text = f"name: t\nworkloads:\n  w: {{tool: fio, bs: [{', '.join(sizes)}]}}\n"
    scenario = load(f"{text}warmup: {warmup}s\nmeasure: {measure:.2f}s\n" + (f"steps:{steps}" if steps else ""))
    auto = AutoRounds(shape.budget) if shape.rounds == "auto" else None
    scenario = replace(scenario, rounds=rounds, auto=auto, precision=shape.precision, goal=shape.goal)
    if not auto and shape.measure and shape.budget:
        return fit_to_budget(scenario, shape.budget, lambda each: _plan(shape, each, 1))
    return scenario


def _plan(shape, scenario, seed):
    costly = {Downtime("h", what, it[1]): it[0] for what, it in (("VM", shape.restart), (REBOOT, shape.reboot)) if it}
    states = [
        replace(state, downtime_values={each: {"key": "on"} for each, step in costly.items() if height >= step})
        for height, state in enumerate(ladder_states(scenario, {}))
    ]
    return Plan(scenario, with_sides(states), seed)


class Run:
    def __init__(self, shape, world, seed):
        self.shape, self.world, self.random = shape, world, random.Random(f"world {seed}")
        self.plan = _plan(shape, _scenario(shape), seed)
        self.names = [state.name for state in self.plan.states]
        records = [state.record for state in self.plan.states]
        self.record = RunRecord("t", "done", records, 1, goal=shape.goal, auto_rounds=shape.rounds == "auto")
        self.schedule = schedule_of(self.plan, LadderSchedule, shape.budget if shape.rounds == "auto" else None)
        self.start = self.random.randrange(len(recording(world.noise)))
        self.now = self.entered = 0.0
        self.shifts = {"VM": 0.0, REBOOT: 0.0}
        self.state, self.pace, self.settled = None, Pace(), set()
        self.rows, self.trials, self.downtimes, self.said = [], [], [], []

    def go(self, most_trials=math.inf):
        while (block := self.schedule.next(History(self.settled, 0, self.now, self.results, (), self.pace))).trials:
            self.pace = block.pace or self.pace
            self.said += filter(None, (block.note, block.warning))
            for trial in block.trials:
                if len(self.trials) >= most_trials:
                    return self
                self.move_to(trial.state)
                self.measure(trial)
        self.said += filter(None, [block.warning])
        self.move_to(None)
        return self

    def move_to(self, state):
        if state is self.state:
            return
        due = downtimes_between(self.state, state)
        for each in due:
            for what in self.shifts if each.what == REBOOT else [each.what]:
                self.shifts[what] = self.random.gauss(0, self.world.shift)
        seconds = sum(each.seconds for each in due) + self.world.change
        if self.state and state:
            self.pace = after_change(self.pace, self.state, state, seconds)
        self.downtimes += due
        self.state, self.now = state, self.now + seconds
        self.entered = self.now

    def measure(self, trial):
        world, job, noise = self.world, trial.point.job, recording(self.world.noise)
        warm, ticks = round(job.warmup / TICK), max(round(job.measure / TICK), 1)
        since = TICK * (np.arange(warm + ticks) + 0.5)
        times = self.now + DEAD / 2 + since
        values = noise[(self.start + (times / TICK).astype(int)) % len(noise)] * math.exp(sum(self.shifts.values()))
        values *= (1 + world.drift * times / self.shape.budget) * (1 + (since < world.cold))
        if self.names.index(trial.state.name) >= world.step % len(self.names):
            values *= 1 - world.gain * (np.minimum((times - self.entered) / world.arrival, 1) if world.arrival else 1)
        latency = float(1 / (1 / values[warm:]).mean())  # at depth 1, a quick interval holds more I/Os
        metrics = [Metric("latency_mean", latency), Metric("latency_p999", 9 * latency), Metric("iops", 1e6 / latency)]
        each = round(job.interval / TICK)
        parts = range(0, len(values) - each + 1, each) if trial.round == 1 else ()
        samples = [
            Sample((at + each) * TICK, at < warm, {"latency_mean": values[at : at + each].mean()}) for at in parts
        ]
        status, seconds = "probe" if trial.is_probe else "ok", job.warmup + job.measure + DEAD
        if self.record.auto_rounds:
            record = TrialRecord(*trial.slot, status, Measurement(metrics, samples))
            self.pace = after_trial(self.pace, trial, record, seconds, self.shape.goal)
        self.now += seconds
        self.settled.add(trial.slot)
        self.trials.append(trial)
        row = (len(self.trials), *trial.slot, status, "", "", job.warmup, job.measure)
        self.rows.append((*row, "latency_mean", "", "", "us", latency))

    def results(self):
        return dict(zip(COLUMNS.split(), zip(*self.rows, strict=True), strict=True)), self.record

    def data(self):
        return RunData(self.record, self.results()[0])

    def row(self, base=0, new=-1, data=None):
        """The headline of `bench compare`."""
        data = data or self.data()
        return compare(Side(data, self.names[base]), Side(data, self.names[new])).headlines[0]

    def warns_of_a_slow_effect(self):
        return bool(list(slow_effect_warnings(self.data(), self.names)))


def runs(shape, world, count, seed=1):
    return (Run(shape, world, seed * 100_000 + each).go() for each in range(count))


def holds(row, change):
    return row.low is None or row.low <= change <= row.high


def median_width(shape, world, count, seed=1):
    return float(np.median([(row.high - row.low) / 2 for row in map(Run.row, runs(shape, world, count, seed))]))


def error_rates(shape, world, count, seed=1):
    """Without a true change: the false verdicts, and the intervals that miss zero.

    Each is the mean of the last state against the baseline and against the state below it.
    """
    rows = []
    for run in runs(shape, world, count, seed):
        data = run.data()
        rows += [run.row(base, -1, data) for base in {0, shape.states - 2}]
    return np.mean([row.verdict in ("better", "worse") for row in rows]), np.mean([not holds(row, 0) for row in rows])


def found_rate(shape, world, count, seed=1):
    return np.mean([run.row(world.step - 1, world.step).verdict == "better" for run in runs(shape, world, count, seed)])


def slow_effect_rates(shape, world, count, seed=1):
    """How often a slow gain is estimated or warned of, and how often the warning comes without one."""
    slow = runs(shape, replace(world, gain=0.1, arrival=20), count, seed)
    seen = np.mean([holds(run.row(), -0.1) or run.warns_of_a_slow_effect() for run in slow])
    return seen, np.mean([run.warns_of_a_slow_effect() for run in runs(shape, replace(world, gain=0.1), count, seed)])


SHAPES = {
    "2 states, 1 min": Shape(budget=60),
    "2 states, 5 min": Shape(),
    "3 states, 3 points, 1 min": Shape(3, 3, 60, warmup=0.2),
    "4 states, 2 points, 10 min": Shape(4, 2, 600),
}
SHAPES_WITH_RESTARTS = {
    "a 3 s restart, 5 min": Shape(restart=(1, 3)),
    "a 60 s restart, 20 min": Shape(3, 1, 1200, restart=(2, 60)),
    "a 5 min reboot, 1 h": Shape(2, 1, 3600, reboot=(1, 300)),
    "both, 4 states, 2 h": Shape(4, 1, 7200, restart=(1, 60), reboot=(3, 300)),
}
FIXED_SHAPES = {
    f"{what}, {states} states, {rounds} rounds": Shape(states, 1, 600, rounds=rounds, **{what: (states - 1, seconds)})
    for what, seconds in (("restart", 60), ("reboot", 300))
    for states, rounds in ((2, 3), (2, 4), (3, 6), (2, 10))
}


CASES = {  # the shapes and the world, without a true change
    "as recorded": (SHAPES, World()),
    "early stopping": (SHAPES, World()),
    "20% drift": (SHAPES, World(drift=0.2)),
    "3% at each restart": (SHAPES_WITH_RESTARTS, World(shift=0.03)),
    "those three together": (SHAPES_WITH_RESTARTS, World(shift=0.03, drift=0.2)),
    "fixed rounds, 3% at each restart": (FIXED_SHAPES, World(shift=0.03)),
}


def case_rates(case, noise, count, seed=1):
    """Shaped (shape, the two `error_rates`). A `precision` is a little over the width of the whole time."""
    shapes, world = CASES[case][0].values(), replace(CASES[case][1], noise=noise)
    if case in ("early stopping", "those three together"):
        shapes = [replace(shape, precision=1.3 * median_width(shape, world, 9, seed)) for shape in shapes]
    return np.array([error_rates(shape, world, count, seed) for shape in shapes])
