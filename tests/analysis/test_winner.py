"""What the fresh rounds of a search show, and the ranking of a sweep."""

import json
from dataclasses import replace

import pytest

from bench.model.goal import Goal
from bench.model.records import SearchRecord
from bench.results.analyses import Analyses
from bench.store import open_store
from tests.support.runs import add_figures

GOAL = Goal("iops", "higher", require=("latency_p99 < 10",))


def figures(states):
    return {name: {"iops": iops, "latency_p99": tail} for name, (iops, tail) in states.items()}


@pytest.mark.parametrize(
    ("base", "a", "b", "slow", "winner", "said"),
    [
        ((100, 5), (150, 5), (140, 5), (), "b", "The winner is a=1, b=2."),
        ((100, 5), (150, 5), (80, 5), (), None, "Nothing beats what you have."),  # a lower rung has no turn
        ((100, 5), (150, 5), (80, 5), ("b",), "a", "The winner is a=1."),
        ((100, 5), (150, 5), (200, 12), (), "a", "The winner is a=1."),
        ((100, 5), (150, 12), (200, 12), (), None, "There is no winner."),
        ((100, 20), (90, 12), (80, 5), (), "b", "The winner is a=1, b=2."),
    ],
)
def test_the_winner_is_what_persist_chooses(base, a, b, slow, winner, said):
    search = SearchRecord({"a": ["1"], "b": ["2"]}, "baseline", slow, pick={"a": "1", "b": "2"})
    with open_store(create=True) as store:
        add_figures(store, figures({"baseline": base, "a": a, "b": b}), goal=GOAL, search=search)
        ladder = Analyses(store).ladder()
    assert (ladder.winner.state, ladder.best.state) == (winner, winner or "baseline")
    assert ladder.sentences[-1].startswith(said)


def test_a_var_whose_item_waits_for_another_is_not_in_the_winner():
    pick = {"a": "1", "b": "2", "c": "3"}
    search = SearchRecord({it: [pick[it]] for it in pick}, "baseline", pick=pick, linked=[["a"], ["b", "c"]])
    with open_store(create=True) as store:
        states = {"baseline": (100, 5), "a": (150, 5), "b": (150, 5), "c": (200, 12)}
        add_figures(store, figures(states), goal=GOAL, search=search)
        winner = Analyses(store).ladder().winner
    assert (winner.state, winner.changes) == ("a", {"a": "1"})


def test_a_sweep_of_several_vars_is_ranked(bench_here):
    sweep = {"v11": (110, 5), "v12": (150, 5), "v21": (130, 5), "v22": (200, 12)}
    with open_store(create=True) as store:
        add_figures(store, figures({"baseline": (100, 5), **sweep}), kinds=dict.fromkeys(sweep, "variant"), goal=GOAL)
        states = store.run().states
        store.update_run(
            1, states=[states[0], *(replace(it, swept={"x": it.name[1], "y": it.name[2]}) for it in states[1:])]
        )
    shown = bench_here("show").stdout
    assert "v12 (x=1, y=2) measured best" in shown and "ranked by IOPS" in shown
    (ranking,) = json.loads(bench_here("show", "--json").stdout)["rankings"]
    assert ranking["states"] == ["v12", "v21", "v11", "v22"]
