import random
from collections import Counter
from itertools import pairwise

import pytest

from bench.model.errors import BenchError
from bench.planning.fitting import fit_to_budget
from bench.planning.order import trial_order
from bench.planning.plan import Plan, total_seconds
from bench.planning.states import ladder_states, leave_one_out_states, left_out
from tests.scenario.loading import load

SCENARIO = """
name: t
workloads:
  w: {tool: fio, bs: [4k, 8k]}
warmup: 5m
measure: 10m
steps:
  - {name: a, with: {w: {iodepth: 2}}}
  - {name: b, needs: a}
  - {name: c, with: {w: {numjobs: 2}}}
references:
  - {name: bare, after: b}
"""


def plan_of(scenario):
    return Plan(scenario, tuple(ladder_states(scenario, {})), seed=1)


@pytest.mark.parametrize("seed", range(20))
def test_the_order_climbs_once_then_shuffles_and_saves_reboots(seed):
    shape = random.Random(seed)
    points = {state: list(range(shape.randint(1, 7))) for state in range(shape.randint(2, 8))}
    rounds, first_rebooted = shape.randint(1, 6), shape.randint(1, len(points) - 1)
    sides = {state: int(state >= first_rebooted) for state in points}
    order = trial_order(points, rounds, seed, sides)
    ladder = [(state, point) for state in points for point in points[state]]
    assert [trial[1:] for trial in order[: len(ladder)]] == ladder
    assert Counter(order) == Counter((number, *slot) for number in range(1, rounds + 1) for slot in ladder)
    assert sum(sides[one[1]] != sides[other[1]] for one, other in pairwise(order)) == rounds
    assert trial_order(points, rounds + 2, seed, sides)[: len(order)] == order


def test_later_rounds_take_every_order():
    order = trial_order({state: [0] for state in "abc"}, 100, seed=1)
    assert len({tuple(state for _, state, _ in order[start : start + 3]) for start in range(0, 300, 3)}) == 6


def test_a_skipped_step_takes_those_that_need_it_along():
    scenario = load(SCENARIO)
    states = {state.name: state.record for state in ladder_states(scenario, left_out(scenario, {"a": "skipped"}))}
    assert "needs a" in states["b"].skipped
    assert (states["c"].parent, states["bare"].parent) == ("baseline", "baseline")
    assert states["c"].options["w"] == {"bs": ["4k", "8k"], "numjobs": "2"}
    with pytest.raises(BenchError, match="Did you mean 'bare'"):
        left_out(scenario, {"baer": "skipped"})


def test_leave_one_out_drops_a_step_with_those_that_need_it():
    steps = {state.name: state.record.steps for state in leave_one_out_states(load(SCENARIO), {})}
    assert steps == {
        "baseline": (),
        "tuned": ("a", "b", "c"),
        "without-a": ("c",),
        "without-b": ("a", "c"),
        "without-c": ("a", "b"),
    }


def test_the_total_time_includes_warm_ups():
    assert total_seconds(plan_of(load(SCENARIO)).trials) == pytest.approx(5 * 2 * 4 * 900, rel=0.01)


@pytest.mark.parametrize(("budget", "rounds"), [(7200, 4), (600, 4), (65, 3)])
def test_a_budget_shortens_windows_before_it_drops_rounds(budget, rounds):
    fitted = fit_to_budget(load(SCENARIO), budget, plan_of)
    assert fitted.rounds == rounds
    assert 0.8 * budget < total_seconds(plan_of(fitted).trials) <= budget


def test_a_budget_that_cannot_be_met_names_one_that_can():
    with pytest.raises(BenchError, match="too short: 3 rounds"):
        fit_to_budget(load(SCENARIO), 10, plan_of)
