"""`bench tune`, simulated. benchmarks/search.py is the long form of the figures."""

import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.analysis.tried import Tried
from bench.model.errors import BenchError
from bench.model.pace import Pace
from bench.model.records import SearchRecord
from bench.model.search import SearchTrial, candidate_named, candidate_with, changes_of, name_of
from tests.scenario.loading import load
from tests.support.searching import MAIN, NO_EFFECT, NOISES, REQUIREMENT, Kind, Search, luckiest, mean_outcome

SMALL = Kind(3, 3, (0.3, 0.2), pairs=(), trials=100)
HEAD = "name: t\nworkloads: {w: {tool: fio}}\nsearch:\n"


def test_it_finds_most_of_the_gain_and_reports_it_truly():
    found = mean_outcome(MAIN, NOISES, 2)
    chance = sum(luckiest(MAIN, noise, seed)[0] for noise in NOISES for seed in range(2)) / 8
    assert found.missed < min(0.15, chance) and found.covered >= 0.85 and found.idle <= 1.75
    assert found.trials <= 200 and abs(found.overrun) < 0.02


def test_noise_has_no_winner():
    assert mean_outcome(replace(NO_EFFECT, settings=4, trials=70), NOISES, 3).named <= 1 / 12


def test_the_winner_meets_a_requirement_that_the_best_candidate_misses():
    found = mean_outcome(REQUIREMENT, ["trace-quiet"], 3)
    assert found.named == found.meets == 1 and found.missed < 0.2


def test_a_small_space_is_enumerated():
    tried = Search(SMALL, "quiet", 1).go(27).tried
    assert len({trial.state for trial in tried}) == 27


def test_a_setting_that_needs_a_restart_changes_seldom():
    search = Search(replace(SMALL, restart=(0,), trials=250), "trace-quiet", 1).go()
    assert search.restarts < len(search.trials) / 7 and search.outcome().missed == 0


@pytest.mark.parametrize("done", [1, 13, 40, 90])
def test_a_resume_goes_on_with_the_same_trials(done):
    kind = replace(SMALL, values=4, failing=1)
    search = Search(kind, "busy", 1).go(done)
    search.pace = Pace.from_json(json.loads(json.dumps(asdict(search.pace))))
    assert [it.slot for it in search.go(done + 4).trials] == [
        it.slot for it in Search(kind, "busy", 1).go(done + 4).trials
    ]


def test_a_workload_that_dies_for_good_condemns_no_value():
    search = Search(SMALL, "quiet", 1).go(5)
    search.problem.fails = lambda _: True
    assert "worked last fails too" in search.go().said[-1] and len(search.trials) == 9
    del search.problem.fails
    assert not Tried(search.record.search, search.go(12).tried).ruled_out and len(search.trials) == 12


def test_a_value_that_makes_the_workload_fail_is_soon_ruled_out():
    search = Search(replace(SMALL, values=4, failing=1), "quiet", 1).go(50)
    tried = Tried(search.record.search, search.tried)
    assert [list(each.choices) for each in tried.ruled_out] == [search.problem.failing] and len(tried.failures) <= 3


@given(st.lists(st.integers(1, 9), min_size=1, max_size=40), st.randoms())
@settings(max_examples=25)
def test_a_candidates_name_says_its_values(sizes, chance):
    values = {f"v{var}": [*map(str, range(size))] for var, size in enumerate(sizes)}
    candidate = tuple(chance.randint(0, size) for size in sizes)
    assert candidate_named(values, name_of(values, candidate)) == candidate
    assert candidate_with(values, changes_of(values, candidate)) == candidate


def test_a_pair_that_never_works_is_ruled_out_and_its_values_are_not():
    values = {"a": ["1"], "b": ["1"], "c": ["1", "2"]}
    good = [(0, 0, 0), (1, 0, 1), (0, 1, 2), (1, 0, 2), (0, 1, 1), (1, 0, 0), (0, 1, 0)]
    order = [*good, *(each for c in range(3) for each in ((1, 1, c), (0, 0, 0)))]
    trials = [SearchTrial(name_of(values, it), at, "w", "", "no" * (it not in good), ()) for at, it in enumerate(order)]
    (found,) = Tried(SearchRecord(values, "baseline"), trials).ruled_out
    assert found.choices == ((0, 1), (1, 1))


def test_an_item_is_applied_only_when_all_of_its_vars_change():
    text = "  each: {a: [1], b: [2], c: [3]}\n  apply: [sysctl: {x.a: $a, x.b: $b}]\n  with: {w: {iodepth: $c}}"
    search = load(HEAD + text).search
    assert not search.step_with({"a": "1"}).items and search.step_with({"a": "1", "c": "3"}).options["w"]
    assert [step.name for step in search.variants] == ["a=1, b=2", "c=3"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("  with: {w: {iodepth: 2}}", "needs `each:`"),
        ("  each: {a: []}\n  with: {w: {iodepth: $a}}", "no value to try"),
        ("  each: {a: [1], b: [1]}\n  with: {w: {iodepth: $a}}", "nothing in the search uses $b"),
        ("  each: {a: [1]}\n  with: {w: {iodepth: $a, bs: 8k}}", "Move it into a step"),
        ("  each: {a: [deep]}\n  with: {w: {iodepth: $a}}", "s.yaml:5: workload w"),
        ("  each: {tuned: [1]}\n  with: {w: {iodepth: $tuned}}", "name is taken"),
        (f"  each: {{a: {list(range(1, 202))}}}\n  with: {{w: {{iodepth: $a}}}}", "limit of 200"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_in_a_search_is_named(text, said):
    with pytest.raises(BenchError) as raised:
        load(HEAD + text)
    assert said in str(raised.value)
