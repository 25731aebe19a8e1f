"""`rounds: auto`, simulated. benchmarks/short_rounds.py is the long form of the figures."""

import json
from collections import Counter
from dataclasses import asdict, replace
from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.model.goal import Goal
from bench.model.pace import Pace
from bench.planning import auto
from bench.planning.forecast import budget_findings
from tests.support import simulation
from tests.support.simulation import TECHNOTE, Run, Shape, World

COSTLY = st.none() | st.tuples(st.just(1), st.sampled_from([1, 20]))


def counted(run):
    return [trial for trial in run.trials if not trial.is_probe]


def last_job(run):
    return counted(run)[-1].point.job


@pytest.mark.parametrize("noise", ["quiet", "busy"])
def test_it_is_far_narrower_than_four_rounds(noise):
    four = simulation.median_width(Shape(rounds=4), World(noise), 200)
    assert simulation.median_width(Shape(), World(noise), 20) <= 0.35 * four
    assert simulation.median_width(Shape(budget=60), World(noise), 20) < four


@pytest.mark.parametrize(
    ("shape", "world"),
    [
        (Shape(budget=60, precision=0.12), World("busy", drift=0.2)),
        (Shape(budget=120, restart=(1, 10)), World(shift=0.1)),
        (Shape(budget=600, rounds=4, reboot=(1, 300)), World(shift=0.3)),
    ],
)
def test_noise_gives_no_verdict(shape, world):
    false, missed = simulation.error_rates(shape, world, 150)
    assert false <= missed <= 0.08


def test_counting_rounds_in_place_of_visits_would_mislead():
    def misses(run):
        run.record = replace(run.record, states=[replace(state, sides={}) for state in run.record.states])
        return not simulation.holds(run.row(), 0)

    assert sum(map(misses, simulation.runs(Shape(budget=120, restart=(1, 10)), World(shift=0.1), 40))) > 8


def test_the_technotes_shape_shows_a_small_step_in_two_hours():
    for run in simulation.runs(TECHNOTE, World(gain=0.03, step=4), 2):
        assert run.row(3, 4).verdict == "better" and run.row(3, 4).visits is None
        assert 3 <= run.row(6, 7).visits <= 5 and sum(each.what == "reboot" for each in run.downtimes) <= 10


def test_a_slow_gain_is_warned_of():
    seen, false = simulation.slow_effect_rates(Shape(), World(), 30)
    assert seen >= 0.8 and false <= 0.2


def test_an_hour_goes_into_more_rounds_and_not_into_longer_trials():
    run = Run(Shape(budget=3600), World(gain=0.1, arrival=20), 1).go()
    assert last_job(run).measure < 1.5 and counted(run)[-1].round > 1000 and run.warns_of_a_slow_effect()


def test_a_slow_gain_is_warned_of_where_long_trials_hold_a_part_of_it(monkeypatch):
    monkeypatch.setattr(auto, "_MOST_TRIALS", 1)
    runs = list(simulation.runs(Shape(budget=7200), World(gain=0.1, arrival=20), 6))
    assert last_job(runs[0]).measure > 8 and sum(run.warns_of_a_slow_effect() for run in runs) >= 5


def test_a_long_run_makes_no_more_than_200_passes_over_its_restarts():
    run = Run(Shape(budget=3600, restart=(1, 1)), World(), 1).go()
    assert run.pace.passes <= 200 < counted(run)[-1].round and run.now == pytest.approx(3600, rel=0.05)


@settings(max_examples=25)
@given(st.integers(1, 4), st.integers(1, 3), st.sampled_from([200, 400, 3000]), COSTLY, COSTLY, st.integers(0, 99))
def test_it_fills_its_budget_with_whole_rounds(states, points, budget, restart, reboot, seed):
    run = Run(Shape(states, points, budget, restart, reboot), World(), seed).go()
    assert run.now == pytest.approx(budget, rel=0.05)
    rounds = Counter(trial.round for trial in counted(run))
    assert set(rounds.values()) == {states * points} and len(counted(run)) == len(run.settled)
    assert sorted(rounds) == list(range(1, len(rounds) + 1)) and 3 <= len(rounds) <= 5000 // (states * points)


@pytest.mark.parametrize("shape", [Shape(3, 2, 120), Shape(3, 1, 300, restart=(2, 10))])
def test_a_resume_from_any_trial_goes_on_with_the_same_trials(shape):
    whole = [trial.slot for trial in counted(Run(shape, World(), 1).go())]
    for done in (1, 7, 20, 41):
        run = Run(shape, World(), 1).go(done)
        run.pace = Pace.from_json(json.loads(json.dumps(asdict(run.pace))))
        resumed = [trial.slot for trial in counted(run.go())]
        assert resumed[: done + 1] == whole[: done + 1] and len(set(resumed)) == len(resumed)
        assert run.now == pytest.approx(shape.budget, rel=0.05)


@pytest.mark.parametrize(("change", "together"), [(0.03, "point"), (5, "state")])
def test_compared_trials_lie_together_unless_a_change_is_dear(change, together):
    run = Run(Shape(3, 4, 900), World(change=change), 1).go()
    keys = [each.point.label if together == "point" else each.state for each in counted(run) if each.round == 3]
    assert len(list(groupby(keys))) == len(set(keys))
    assert last_job(run).measure > change / 4


def test_the_warm_up_is_learned_within_the_scenarios_own():
    assert last_job(Run(Shape(), World(), 1).go()).warmup < 0.5
    assert 1 <= last_job(Run(Shape(), World(cold=1), 1).go()).warmup < 3
    assert last_job(Run(Shape(warmup=1.2), World(cold=0.9), 1).go()).warmup == 1.2


def test_a_window_holds_the_operations_that_its_goal_needs(monkeypatch):
    slow = 10 * simulation.recording("quiet")
    monkeypatch.setattr(simulation, "recording", lambda _: slow)
    shape = Shape(goal=Goal("latency_p999", "lower"))
    run = Run(shape, World(), 1).go()
    assert min(trial.point.job.measure for trial in run.trials) * 1e6 / slow.mean() >= 9000
    assert last_job(Run(Shape(), World(), 1).go()).measure < 1
    assert any("too few operations" in text for text in Run(replace(shape, budget=30), World(), 1).go().said)


def test_a_state_that_is_precise_enough_gets_no_more_trials():
    run = Run(Shape(3, 1, 600, restart=(2, 3), precision=0.04), World(shift=0.3), 1).go()
    trials = Counter(trial.state.name for trial in counted(run))
    assert trials["s2"] == trials["baseline"] and "wider than ±4%" in run.said[-1]
    # Here the last step is compared with the one before it and the baseline, but no longer with the first.
    run = Run(Shape(4, 1, 900, restart=(3, 3), precision=0.04), World(shift=0.3), 1).go()
    trials = Counter(trial.state.name for trial in counted(run))
    assert trials["s1"] < 0.8 * trials["s3"] and run.row(0, 1).high - run.row(0, 1).low <= 0.08


def test_a_verdict_does_not_steer_the_trials():
    unclear, clear = (Run(Shape(), World(gain=gain), 2).go() for gain in (0, 0.5))
    assert [trial.slot for trial in unclear.trials] == [trial.slot for trial in clear.trials]
    unclear, clear = (Run(Shape(precision=0.04), World(gain=gain), 2).go() for gain in (0, -0.2))
    assert clear.row().verdict == "worse" and unclear.now <= clear.now and unclear.now < 250


def test_probes_lie_apart_and_do_not_count():
    run = Run(Shape(), World(), 1).go()
    places = [index for index, trial in enumerate(run.trials) if trial.is_probe]
    assert len(places) >= 2 and min(b - a for a, b in pairwise(places)) > 4
    assert run.row().n_new == len(counted(run)) / 2


def test_a_probe_outlasts_a_pause_before_it():
    shape = Shape(budget=60)
    first = [trial.is_probe for trial in Run(shape, World(), 1).go().trials].index(True)
    assert Run(shape, World(), 1).go(first).pace.to_probe[0] == ("s1", "w")


def test_the_pilot_says_what_to_expect():
    run = Run(Shape(), World(), 3).go()
    (said,) = run.said
    expected, row = float(said.partition("±")[2].partition("%")[0]) / 100, run.row()
    assert expected == pytest.approx((row.high - row.low) / 2, rel=0.5)


def test_a_budget_that_is_too_short_is_refused():
    (finding,) = budget_findings(Run(replace(TECHNOTE, budget=60), World(), 1).plan)
    assert finding.blocks and "Raise --budget" in finding.text
    assert not list(budget_findings(Run(TECHNOTE, World(), 1).plan))
