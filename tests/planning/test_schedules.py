"""Schedules are pure, so these tests need no host."""

from dataclasses import replace

import pytest

from bench.analysis import stopping
from bench.planning.blocks import History
from bench.planning.schedules import LadderSchedule, LeaveOneOut, schedule_of
from tests.planning.test_plan import SCENARIO, plan_of
from tests.scenario.loading import load


@pytest.fixture
def scenario():
    return replace(load(SCENARIO), rounds=3)


def follow(schedule, settled=(), seconds_a_block=10):
    """The slots that it runs, and its last block."""
    ran, now = [], 0

    def results():
        return ran, None

    while (block := schedule.next(History({*settled, *ran}, now and seconds_a_block, now, results))).trials:
        ran += [trial.slot for trial in block.trials]
        now += seconds_a_block
    return ran, block


def test_a_resume_from_any_trial_is_a_replay(scenario):
    schedule = schedule_of(plan_of(scenario), LadderSchedule, None)
    whole, last = follow(schedule)
    assert whole == [trial.slot for trial in last.planned] and len(whole) == 5 * 2 * 3
    for done in range(len(whole)):
        assert follow(schedule, whole[:done])[0] == whole[done:]


def test_leave_one_out_has_a_state_without_each_step(scenario):
    assert {state.record.leaves_out for state in LeaveOneOut.states(scenario, {})} >= {"a", "b", "c"}


@pytest.mark.parametrize(("needed", "rounds", "warned"), [(1, 3, False), (5, 5, False), (9, 6, True)])
def test_precision_adds_rounds_up_to_the_most(scenario, monkeypatch, needed, rounds, warned):
    monkeypatch.setattr(stopping, "precise_enough", lambda ran, *_: ran[-1].round >= needed)
    ran, last = follow(schedule_of(plan_of(replace(scenario, precision=0.02, max_rounds=6)), LadderSchedule, None))
    assert (ran[-1].round, len(last.planned), "Raise max_rounds" in last.warning) == (rounds, len(ran), warned)


@pytest.mark.parametrize(("deadline", "rounds"), [(0, 1), (17, 1), (18, 2), (28, 3)])
def test_a_budget_leaves_out_whole_rounds_but_never_the_first(scenario, deadline, rounds):
    ran, last = follow(schedule_of(plan_of(scenario), LadderSchedule, deadline))
    assert (len(ran), len(last.planned), "--budget" in last.warning) == (10 * rounds, 10 * rounds, rounds < 3)
