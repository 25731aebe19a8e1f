"""Whole searches without a host: the real schedule and the real analysis, on made-up problems under recorded noise."""

import csv
import itertools
import math
import random
import time
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from bench.analysis.comparison import NothingToCompare, Side, compare
from bench.analysis.run_data import RunData
from bench.analysis.winner import winner_of
from bench.model.goal import Goal
from bench.model.pace import AutoRounds, Pace
from bench.model.records import Measurement, Metric, RunRecord, TrialRecord
from bench.model.search import SearchTrial
from bench.planning.blocks import History
from bench.planning.pilot import after_change, after_trial
from bench.planning.plan import Downtime, Plan, downtimes_between
from bench.planning.schedules import LadderSchedule, schedule_of
from bench.planning.space import search_record
from bench.planning.states import ladder_states
from tests.scenario.loading import load
from tests.support.simulation import CHANGE, COLUMNS, DEAD, RECORDINGS, TICK

WARMUP, MEASURE = 0.2, 1.0
TRIAL = WARMUP + MEASURE + DEAD + CHANGE
NOISES = ("trace-quiet", "trace-busy", "quiet", "busy")


@cache
def recording(name):
    """Latencies over their typical one, and whether each is a whole trial, or else 100 ms."""
    with (Path(name) if name.endswith(".csv") else RECORDINGS / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    values = np.array([float(row["lat_mean_ns"]) for row in rows])
    return values / np.exp(np.log(values).mean()), "trial" in rows[0]


class Noise:
    """A recording, read as a ring from a random place."""

    def __init__(self, name, seed):
        self.values, self.by_trial = recording(name)
        self.start = random.Random(f"noise {seed}").randrange(len(self.values))

    def at(self, seconds, window=MEASURE):
        if self.by_trial:
            return float(self.values[(self.start + round(seconds / TRIAL)) % len(self.values)])
        ticks = self.start + int(seconds / TICK) + np.arange(max(round(window / TICK), 1))
        return float(1 / (1 / self.values[ticks % len(self.values)]).mean())


@dataclass(frozen=True)
class Kind:
    """A kind of problem. Which settings and values matter is drawn for each run."""

    settings: int = 8
    values: int = 4  # the present one included
    best: tuple = (0.12, 0.08, 0.05, 0.03)  # the best effect of each setting that matters
    others: tuple = (-0.5, 0.75)  # the range of its other values' effects, as shares of that
    pairs: tuple = ((1, 2, 0.04),)  # two of the settings, and what their best values gain together
    harmful: int = 0  # of the settings without a gain: how many have values that cost up to 40%
    ordered: bool = False  # the values are numbers, and the effect rises to a peak among them
    restart: tuple = ()  # the settings that need one, of 10 s, which shifts the level by 2%
    require: bool = False  # the first setting's best value makes the best candidate miss a limit by a fifth
    failing: int = 0  # values that make the workload fail
    drift: float = 0
    trials: int = 200


class Problem:
    def __init__(self, kind, seed):
        self.kind, chance = kind, random.Random(f"problem {seed}")
        self.order = chance.sample(range(kind.settings), kind.settings)  # those that matter come first
        self.peaks = [chance.randrange(1, kind.values) for _ in range(kind.settings)]
        self.factors, self.tails = np.ones((2, kind.settings, kind.values))
        for rank, var in enumerate(self.order):
            for choice in range(1, kind.values):
                away = abs(choice - self.peaks[var])
                if rank < len(kind.best):
                    share = 1 - (away / kind.values * 2) ** 1.5 if kind.ordered else chance.uniform(*kind.others)
                    self.factors[var, choice] += kind.best[rank] * (share if away else 1)
                elif rank < len(kind.best) + kind.harmful:
                    self.factors[var, choice] -= chance.uniform(0, 0.4)
        self.limit = 1000.0
        if kind.require:  # as it is, the tail has room; each gain costs some of it
            self.tails[self.order[0], self.peaks[self.order[0]]] = 1.6
            self.tails[self.order[1], self.peaks[self.order[1]]] = 1.1
            self.limit = round(self.tail(self.peaks) / 1.2, 1)
        spare = [(var, at) for var in range(kind.settings) for at in range(1, kind.values) if at != self.peaks[var]]
        self.failing = chance.sample(spare, kind.failing)
        paired = {self.order[rank] for pair in kind.pairs for rank in pair[:2]}
        self.idle = {var for var in self.order if (self.factors[var] == 1).all()} - paired

    def factor(self, candidate):
        found = math.prod(self.factors[var, choice] for var, choice in enumerate(candidate))
        for *ranks, gain in self.kind.pairs:
            found *= 1 + gain * all(candidate[self.order[rank]] == self.peaks[self.order[rank]] for rank in ranks)
        return float(found)

    def tail(self, candidate):
        return 100 * float(math.prod(self.tails[var, choice] for var, choice in enumerate(candidate)))

    def fails(self, candidate):
        return any(candidate[var] == choice for var, choice in self.failing)

    @cached_property
    def possible(self):
        """The largest gain within the limit."""
        useful = [
            {0, self.peaks[var], *np.argsort(self.factors[var])[-2:]}
            if self.factors[var].max() > 1 or var in self.order[:4]
            else {0}
            for var in range(self.kind.settings)
        ]
        return (
            max(
                self.factor(it)
                for it in itertools.product(*useful)
                if self.tail(it) < self.limit and not self.fails(it)
            )
            - 1
        )

    def missed(self, candidate):
        """The share of the possible gain."""
        return 1 - (self.factor(candidate) - 1) / self.possible if self.tail(candidate) < self.limit else 1


@cache
def _scenario(settings, values, ordered):
    names = [str(2**at) if ordered else f"x{at}" for at in range(1, values)]
    each = ", ".join(f"v{var}: [{', '.join(names)}]" for var in range(settings))
    items = "".join(f"\n    - file: {{path: /v{var}, value: $v{var}}}" for var in range(settings))
    text = f"name: t\nworkloads: {{w: {{tool: fio}}}}\nwarmup: {WARMUP}\nmeasure: {MEASURE}\n"
    return load(f"{text}search:\n  each: {{{each}}}\n  apply:{items}\n").for_search(), names


class Search:
    def __init__(self, kind, noise, seed):
        self.kind, self.problem, self.noise = kind, Problem(kind, seed), Noise(noise, seed)
        self.random, self.budget = random.Random(seed), (kind.trials - 2) * TRIAL
        scenario, self.names = _scenario(kind.settings, kind.values, kind.ordered)
        goal = Goal("iops", "higher", require=(f"latency_p99 < {self.problem.limit}",) * kind.require)
        scenario = replace(scenario, goal=goal, auto=AutoRounds(self.budget, keeps_warmup=True, keeps_measure=True))
        states = tuple(map(self.annotated, ladder_states(scenario, {})))
        self.plan = Plan(scenario, states, seed, search_record(scenario.search, states), self.annotated)
        self.record = RunRecord(
            "t", "done", [states[0].record], 1, goal=goal, auto_rounds=True, search=self.plan.search
        )
        self.now = self.shift = self.proposing = 0.0
        self.state, self.pace, self.settled, self.tried = None, Pace(), set(), []
        self.rows, self.trials, self.said, self.restarts, self.pauses = [], [], [], 0, []

    def annotated(self, state):
        slow = {f"v{self.problem.order[rank]}" for rank in self.kind.restart}
        values = {item.step: item.arguments.value for item in state.items if item.step in slow}
        return replace(state, downtime_values={Downtime("h", "it", 10): values} if values else {})

    def candidate(self, changes):
        return tuple(
            self.names.index(changes[f"v{var}"]) + 1 if f"v{var}" in changes else 0 for var in range(self.kind.settings)
        )

    def go(self, most_trials=math.inf):
        """A second call is a resume: it has a new schedule, which knows only what is stored."""
        schedule = schedule_of(self.plan, LadderSchedule, self.budget)
        while len(self.trials) < most_trials:
            began = time.process_time()
            block = schedule.next(
                History(self.settled, 0, self.now, self.results, (), self.pace, self.record.search, self.tried)
            )
            self.pace = block.pace or self.pace
            self.said += filter(None, (block.note, block.warning, block.failure))
            if block.search:
                self.record = replace(self.record, search=block.search, states=block.states)
            if not block.trials:
                break
            if block.trials[0].is_of_a_search:
                self.pauses.append(time.process_time() - began)
            for trial in block.trials[: min(most_trials - len(self.trials), len(block.trials))]:
                self.measure(trial)
        return self

    def measure(self, trial):
        if trial.state is not self.state:
            due = downtimes_between(self.state, trial.state)
            self.shift, self.restarts = self.random.gauss(0, 0.02) if due else self.shift, self.restarts + len(due)
            seconds = CHANGE + sum(each.seconds for each in due)
            self.pace = after_change(self.pace, self.state, trial.state, seconds) if self.state else self.pace
            self.state, self.now = trial.state, self.now + seconds
        job, candidate = trial.point.job, self.candidate({it.step: it.arguments.value for it in trial.state.items})
        slowness = self.noise.at(self.now + DEAD / 2 + job.warmup, job.measure) * math.exp(self.shift)
        slowness *= 1 + self.kind.drift * self.now / self.budget
        metrics = [Metric("iops", 1e4 * self.problem.factor(candidate) / slowness, unit="1/s")]
        metrics += [Metric("latency_p99", self.problem.tail(candidate) * slowness, unit="us")] * self.kind.require
        status, reason = "probe" if trial.is_probe else "search" if trial.is_of_a_search else "ok", ""
        if self.problem.fails(candidate):
            status, reason, metrics = "failed", "it failed", []
        record, seconds = (
            TrialRecord(*trial.slot, status, Measurement(metrics), reason=reason),
            job.warmup + job.measure + DEAD,
        )
        self.pace, self.now = after_trial(self.pace, trial, record, seconds, self.record.goal), self.now + seconds
        self.trials.append(trial)
        if trial.is_of_a_search:
            self.tried.append(SearchTrial.of(record))
        else:
            self.settled.add(trial.slot)
            row = (len(self.trials), *trial.slot, status, reason, "", job.warmup, job.measure)
            self.rows += [(*row, each.name, "", "", each.unit, each.value) for each in metrics]

    def results(self):
        return dict(zip(COLUMNS.split(), zip(*self.rows, strict=True), strict=True)), self.record

    def outcome(self):
        data, pick = RunData(self.record, self.results()[0]), self.record.search.pick
        data.search_trials = self.tried

        def within(base, new):
            try:
                return compare(Side(data, base), Side(data, new))
            except NothingToCompare:
                return None

        winner, problem = winner_of(data, within), self.problem
        won, picked = self.candidate(winner.changes or {}), self.candidate(pick)
        reported = within("baseline", winner.state or list(pick)[-1]) if pick else None
        row, truth = reported and reported.headlines[0], problem.factor(won if winner.state else picked) - 1
        return Outcome(
            named=bool(winner.state),
            missed=problem.missed(won) if problem.possible else math.nan,
            pick_missed=problem.missed(picked) if problem.possible else math.nan,
            covered=math.nan if not row or row.low is None else row.low <= truth <= row.high,
            meets=problem.tail(won) < problem.limit if winner.state else math.nan,
            idle=sum(bool(won[var]) for var in problem.idle) if winner.state else math.nan,
            trials=len(self.trials),
            overrun=self.now / self.budget - 1,
        )


@dataclass(frozen=True)
class Outcome:
    named: float  # whether there is a winner
    missed: float  # by the winner; without one, all of the gain is
    pick_missed: float
    covered: float  # whether the reported interval holds the true gain
    meets: float  # whether the winner truly meets the requirement
    idle: float  # the settings without an effect that are in the winner
    trials: float
    overrun: float


def mean_outcome(kind, noises, count, seed=1):
    """Over `count` runs on each noise. A figure that a run lacks is left out of its mean."""
    seeds = itertools.count(seed * 100_000)
    found = np.array(
        [[*vars(Search(kind, noise, next(seeds)).go().outcome()).values()] for noise in noises for _ in range(count)],
        dtype=float,
    )
    return Outcome(*(float(own[~np.isnan(own)].mean()) if not np.isnan(own).all() else math.nan for own in found.T))


def luckiest(kind, noise, seed, study=None):
    """The best trial of a random search, or of an Optuna study: what it misses, its claimed gain, and its true one."""
    problem, noise, chance, seen = Problem(kind, seed), Noise(noise, seed), random.Random(seed), []
    for number in range(kind.trials):
        trial = study and study.ask()
        candidate = [
            (
                trial.suggest_int(f"v{var}", 0, kind.values - 1)
                if kind.ordered
                else trial.suggest_categorical(f"v{var}", range(kind.values))
            )
            if trial
            else chance.randrange(kind.values)
            for var in range(kind.settings)
        ]
        seen.append((problem.factor(candidate) / noise.at(number * TRIAL + DEAD / 2 + WARMUP), candidate))
        if trial:
            study.tell(trial, seen[-1][0])
    claimed, best = max(seen)
    return problem.missed(best), claimed - 1, problem.factor(best) - 1


MAIN = Kind()
NO_EFFECT = Kind(best=(), pairs=())
REQUIREMENT = Kind(require=True)
OTHER_KINDS = {
    "only one value of each helps": Kind(others=(0, 0)),
    "3 settings of 3 values, enumerated": Kind(3, 3, (0.12, 0.05), pairs=()),
    "16 settings, 400 trials": Kind(16, trials=400),
    "20 settings, 3 matter": Kind(20, 3, (0.2, 0.1, 0.05), pairs=()),
    "15% only together": Kind(best=(0.1, 0, 0), pairs=((1, 2, 0.15),)),
    "two stand in for each other": Kind(best=(0.15, 0.15, 0.05), others=(0, 0), pairs=((0, 1, -0.13),)),
    "4 harmful settings": Kind(harmful=4),
    "4 settings of 10 ordered values": Kind(4, 10, (0.2, 0.1, 0.05), pairs=(), ordered=True),
    "one needs a 10 s restart, 400 trials' time": Kind(restart=(1,), trials=400),
    "all 3 need it, 600 trials' time": Kind(3, 3, (0.2, 0.1), pairs=(), restart=(0, 1, 2), trials=600),
    "2 values fail": Kind(failing=2),
    "30% drift": Kind(drift=0.3),
}
