import math
import random

import pytest

from bench.analysis.steadiness import is_steady
from bench.analysis.stopping import precise_enough
from bench.model.records import Sample, StateRecord
from bench.results.analyses import Analyses
from tests.support.runs import BLOCK_SIZES, add_run
from tests.support.values import add_trials, add_values, around, trial, trials_of


def only_warning(comparison):
    (text,) = comparison.warnings
    return text


def with_samples(shape, warmup=False):
    rng = random.Random(1)
    return [
        trial(state, number, value, samples=samples)
        for state, level in (("baseline", 100), ("tuned", 50))
        for number, value in enumerate(around(level), 1)
        for factors in [[(shape(at) if state == "tuned" else 1) * rng.gauss(1, 0.02) for at in range(30)]]
        for samples in [[Sample(at, warmup and at < 15, {"latency_mean": level * f}) for at, f in enumerate(factors)]]
    ]


def settling(at):
    return 1 + 0.5 * math.exp(-at / 3)


def test_still_warming_up(store, compare):
    add_trials(store, with_samples(settling))
    assert only_warning(compare()).startswith("Still warming up in tuned")


def test_what_moves_during_the_warmup_is_no_cause_for_a_warning(store, compare):
    add_trials(store, with_samples(settling, warmup=True))
    assert compare().warnings == []


def test_a_trend_inside_the_window(store, compare):
    add_trials(store, with_samples(lambda at: 1 + at / 150))
    assert only_warning(compare()).startswith("A trend inside the window in tuned")


def test_drift_across_rounds(store, compare):
    add_values(store, {"baseline": [100, 107, 113, 121], "tuned": [50, 53, 57, 60]})
    assert "moves by +21% from round 1 to 4" in only_warning(compare())


def test_an_outlier(store, compare):
    add_values(store, {"baseline": around(100, 6), "tuned": [50, 51, 90, 49, 50, 50]})
    assert "round 3 of tuned (w) gave 90.0 µs, against a usual 50.0 µs" in only_warning(compare())


@pytest.mark.parametrize(("value", "warnings"), [(62, 0), (150, 1)])
def test_among_many_rounds_an_outlier_is_named_only_if_it_widens_the_interval(store, compare, value, warnings):
    rng = random.Random(1)
    values = {state: [rng.gauss(50, 1.1) for _ in range(200)] for state in ("baseline", "tuned")}
    values["tuned"][70] = value
    add_values(store, values)
    assert ["An outlier" in text for text in compare().warnings] == [True] * warnings


def test_a_trend_inside_the_window_is_seen_among_many_rounds(store, compare):
    rising = [Sample(at, False, {"latency_mean": 50 + 3 * at}) for at in range(5)]
    rounds = list(enumerate(around(50, 120), 1))
    trials = [trial("baseline", number, value) for number, value in rounds]
    add_trials(store, trials + [trial("tuned", number, value, samples=rising) for number, value in rounds])
    assert only_warning(compare()).startswith("A trend inside the window in tuned")


@pytest.mark.parametrize("status", ["failed", "invalid"])
def test_lost_trials_are_named_and_not_counted(store, compare, status):
    lost = trial("tuned", 2, 5000, status=status, reason="IRQ 41 moved")
    add_trials(store, [*trials_of({"baseline": around(100), "tuned": around(50)}), lost])
    assert f"1 {status} trial of tuned is not counted: IRQ 41 moved." in only_warning(compare())
    assert compare().rows[0].change == pytest.approx(-0.5)


def test_states_parted_by_a_reboot(store, compare):
    states = [StateRecord("baseline", "baseline"), StateRecord("a"), StateRecord("tuned", boot_side=1)]
    add_values(store, {state.name: around(100) for state in states}, states=states)
    assert only_warning(compare()).startswith("A reboot parts baseline from tuned")
    assert compare("baseline", "a").warnings == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"quick": True}, "rehearsal"), ({"extended": True}, "extended"), ({"status": "interrupted"}, "interrupted")],
)
def test_a_runs_marks_are_in_the_title_and_the_warnings(store, compare, fields, words):
    add_run(store, **fields)
    assert words in only_warning(compare())
    assert words in compare().title


def test_plain_noise_seldom_gets_a_warning(store):
    numbers = [add_run(store, points=BLOCK_SIZES[:3], samples=10, noise=0.05, seed=seed) for seed in range(12)]
    assert sum(bool(Analyses(store).warnings(number)) for number in numbers) <= 1


def first_steady(values):
    return next((count for count in range(len(values) + 1) if is_steady(values[:count])), None)


@pytest.mark.parametrize("seed", range(10))
def test_a_warmup_ends_once_the_samples_have_settled(seed):
    rng = random.Random(seed)
    assert first_steady([rng.gauss(100, 2) for _ in range(60)]) <= 20
    assert 20 <= first_steady([rng.gauss(100, 0.5) + 100 * math.exp(-at / 8) for at in range(200)]) <= 90
    assert first_steady([rng.gauss(100, 0.5) * 1.02**at for at in range(100)]) is None


@pytest.mark.parametrize("values", [[], [5] * 7, [0] * 20, [math.nan] * 20])
def test_too_little_is_never_steady(values):
    assert not is_steady(values)


@pytest.mark.parametrize(
    ("values", "enough"),
    [
        ({"baseline": around(100, 5), "tuned": around(100, 5, phase=1)}, True),
        ({"baseline": around(100), "tuned": around(100)}, False),
        ({"baseline": [100] * 6, "tuned": [10, 14, 9, 12, 15, 10]}, False),  # significant, but not narrow
        ({"baseline": around(100, 5)}, True),
        ({"baseline": [100, 120, 90, 100, 80]}, False),
    ],
)
def test_precision_looks_at_width_alone(store, values, enough):
    number = add_values(store, values)
    assert precise_enough(store.trials(number), store.run(number), 0.02) == enough
