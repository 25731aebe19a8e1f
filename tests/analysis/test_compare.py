import math
import random

import pytest

from bench.model.errors import BenchError
from bench.model.loads import storage_load
from bench.model.records import Metric
from tests.support.runs import BLOCK_SIZES, add_run
from tests.support.values import add_trials, add_values, around, trial, trials_of

ROW_KEYS = "workload point direction host metric unit base new change low high n_base n_new verdict"


def test_forty_percent_less_latency_is_two_thirds_more_iops(store, as_json):
    add_run(store, points=BLOCK_SIZES, noise=0.002)
    found = as_json("compare", "baseline", "tuned")
    assert (found["base"], found["new"]) == ({"run": 1, "state": "baseline"}, {"run": 1, "state": "tuned"})
    assert all(set(ROW_KEYS.split()) <= set(row) for row in found["rows"])
    assert [row["point"] for row in found["rows"][:8]] == [*(f"bs={size}" for size in BLOCK_SIZES), "overall"]
    overall = {row["metric"]: row for row in found["rows"] if row["point"] == "overall"}
    assert overall["latency_mean"]["change"] == pytest.approx(-0.4, abs=0.002)
    assert overall["iops"]["change"] == pytest.approx(0.667, abs=0.005)
    assert overall["latency_mean"]["verdict"] == overall["iops"]["verdict"] == "better"
    assert found["warnings"] == []


def test_the_table_names_the_states_first_and_ends_with_the_finding(store, bench_here):
    add_values(store, {"baseline": [100, 104, 98, 101], "tuned": [62, 63, 62, 61]})
    lines = bench_here("compare", "baseline", "tuned").stdout.splitlines()
    assert lines[0].startswith("1:baseline -> 1:tuned")
    assert "-38.7 µs" in lines[4]
    assert lines[-1] == "tuned cuts mean latency by 38% (36 to 41%)."


@pytest.mark.parametrize("rounds", [3, 4])
@pytest.mark.parametrize("wobble", [0, 0.0004])
def test_a_doubled_rate_limit(store, compare, rounds, wobble):
    def limited(rate):
        return [{"iops": rate * (1 + wobble * (n * rate % 3)), "latency_mean": 60 + 9 * (n % 2)} for n in range(rounds)]

    add_trials(store, trials_of({"baseline": limited(400), "tuned": limited(400)}, load=storage_load("read", 4096)))
    assert compare().headlines[0].metric == "latency_mean"
    add_trials(store, trials_of({"baseline": limited(400), "tuned": limited(800)}, load=storage_load("read", 4096)))
    (up,), (down,) = compare().headlines, compare("tuned", "baseline").headlines
    assert (up.metric, up.verdict, down.verdict) == ("iops", "better", "worse")
    assert up.low <= up.change <= up.high
    assert up.change == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize(
    ("factor", "tolerance", "verdict"),
    [(1, 0.02, "no change"), (1.01, 0.02, "no change"), (1.05, 0.02, "worse"), (1.05, 0.1, "no change")],
)
def test_verdicts(store, compare, factor, tolerance, verdict):
    add_values(store, {"baseline": around(100), "tuned": around(100 * factor, phase=2)})
    assert compare(tolerance=tolerance).rows[0].verdict == verdict


def test_inconclusive_says_how_many_rounds_would_settle_it(store, compare):
    add_values(store, {"baseline": [100] * 4, "tuned": [88, 102, 90, 100]})
    (row,) = compare().rows
    assert row.verdict == "inconclusive"
    assert f"about {row.rounds_needed} rounds" in compare().sentence
    repeats = math.ceil(row.rounds_needed / 4)
    add_values(store, {"baseline": [100] * 4 * repeats, "tuned": [88, 102, 90, 100] * repeats})
    assert compare().rows[0].verdict == "better"


def test_pairing_takes_out_what_the_rounds_share(store, compare):
    levels = [100, 140, 80, 135, 95]
    add_values(store, {"baseline": levels, "tuned": [0.9 * level for level in levels]})
    assert compare().rows[0].verdict == "better"


def test_drift_alone_is_no_gain_when_the_shuffle_keeps_the_order(store, compare):
    add_values(store, {"baseline": [100, 108, 116], "tuned": [104, 112, 120]})
    assert compare().rows[0].verdict == "inconclusive"


@pytest.mark.parametrize("rounds", [1, 2])
def test_few_rounds_give_the_change_and_no_verdict(store, as_json, rounds):
    add_values(store, {"baseline": around(100, rounds), "tuned": around(50, rounds)})
    found = as_json("compare", "baseline", "tuned")
    (row,) = found["rows"]
    assert (row["change"], row["low"], row["high"], row["verdict"]) == (pytest.approx(-0.5), None, None, "inconclusive")
    assert "fewer than 3 rounds" in found["warnings"][0]


def test_the_nvme_studys_table_gives_a_ratio_and_no_verdict(bench_here, tmp_path):
    published = {"baseline": (3141, 4510), "patched": (3228, 6172), "tuned": (7509, 7518)}
    lines = [
        f"study,{state},1,nvme,rw=rand{direction},{direction},bandwidth,{value}e6,B/s"
        for state, values in published.items()
        for direction, value in zip(("read", "write"), values, strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["run,state,round,workload,point,direction,metric,value,unit", *lines]))
    bench_here("import", "t.csv")
    shown = bench_here("compare", "baseline", "tuned").stdout
    assert "+139% (2.39x) in read bandwidth, with no verdict" in shown
    assert "7509 MB/s" in shown
    assert "better" not in shown


def test_only_rounds_that_both_have_count(store, compare):
    add_values(store, {"baseline": [100, 101, 500, 99, 100], "tuned": [50, 50.5, None, 49.5]})
    found = compare()
    assert (found.rows[0].change, found.rows[0].n_base, found.rows[0].n_new) == (pytest.approx(-0.5), 3, 3)
    assert any("2 trials of tuned are missing (round 3 and 5)" in text for text in found.warnings)


def test_without_shared_rounds_the_states_are_not_paired(store, compare):
    add_values(store, {"baseline": around(100), "tuned": [None] * 4 + around(50)})
    found = compare()
    assert (found.paired, found.rows[0].verdict) == (False, "better")
    assert "too few rounds to be paired" in found.warnings[0]


def test_a_missing_trial_does_not_tilt_overall(store, compare):
    tuned = {"bs=4k": around(50), "bs=1m": [*around(1000, 3), None], "bs=2m": [1, None, None, None]}
    add_values(store, {"baseline": {"bs=4k": around(100), "bs=1m": around(1000), "bs=2m": around(9)}, "tuned": tuned})
    found = compare()
    assert (found.rows[-1].change, found.rows[-1].verdict) == (pytest.approx(0.5**0.5 - 1), "better")
    assert any("at w bs=2m" in text and "leaves those points out" in text for text in found.warnings)


def test_a_point_that_goes_the_other_way_is_named(store, compare):
    base = {point: around(100) for point in ("bs=4k", "bs=8k", "bs=1m")}
    tuned = {"bs=4k": around(50, phase=1), "bs=8k": around(70, phase=2), "bs=1m": around(110, phase=3)}
    add_values(store, {"baseline": base, "tuned": tuned})
    assert compare().sentence.endswith("at best 50%, at bs=4k; it is worse at bs=1m.")


@pytest.mark.parametrize(
    ("base", "new", "change", "verdict"),
    [
        ([0, 0, 0, 0], [0, 0, 0, 0], 0, "no change"),
        ([0, 0, 0, 0], [90, 100, 110, 100], None, "worse"),
        ([0, 0, 0, 0], [0, 7, 0, 0], None, "inconclusive"),
        ([90, 100, 110, 100], [0, 0, 0, 0], -1, "better"),
        ([0, 8, 0, 0], [0, 0, 4, 0], -0.5, "inconclusive"),
    ],
)
def test_zero_values(store, as_json, base, new, change, verdict):
    add_values(store, {"baseline": base, "tuned": new}, "retransmits")
    (row,) = as_json("compare", "baseline", "tuned")["rows"]
    assert (row["change"], row["verdict"]) == (change, verdict)
    assert row["low"] is None or row["low"] >= -1


def test_constant_values_are_no_change_with_a_warning(store, compare):
    add_values(store, {"baseline": [7] * 4, "tuned": [7] * 4})
    (row,) = compare().rows
    assert (row.base, row.change, row.low, row.high, row.verdict) == (7, 0, 0, 0, "no change")
    assert "very same value" in compare().warnings[0]


def test_steadiness_is_shown(store, compare):
    add_values(store, {"baseline": [65, 99, 83, 99], "tuned": [98, 99, 98, 99]}, "throughput")
    (row,) = compare().rows
    assert (row.worst_base, row.worst_new) == (65, 98)
    assert (row.spread_base, row.spread_new) == pytest.approx((0.187, 0.0059), rel=0.01)


def test_a_metric_with_no_known_good_direction_gets_no_verdict(store, compare):
    add_values(store, {"baseline": around(100), "tuned": around(200)}, "score")
    assert compare().rows[0].verdict == "inconclusive"
    assert "whether more score is better" in compare().warnings[0]


@pytest.mark.parametrize(("load", "metric"), [("iodepth=1 numjobs=1", "latency_mean"), ("iodepth=64", "iops")])
def test_the_headline_follows_the_depth(store, compare, load, metric):
    figures = [{"latency_mean": 1, "iops": 2, "cpu": 1}]
    add_trials(store, trials_of({"baseline": figures, "tuned": figures}, load=load))
    assert compare().rows[0].metric == compare().headlines[0].metric == metric


def test_cost_adds_both_ends_and_both_directions(store, compare):
    def stream(rate, cpu):
        rates = [Metric("throughput", rate, direction) for direction in ("forward", "reverse")]
        return [[*rates, Metric("cpu", 0.5, host="a"), Metric("cpu", cpu - 0.5, host="b")]] * 3

    add_values(store, {"baseline": stream(5e9, 2), "tuned": stream(10e9, 5)})
    expected = "2.00x the throughput for 2.50x the CPU; per core, 5.00 Gbit/s before and 4.00 Gbit/s after."
    assert [cost.sentence for cost in compare().costs] == [expected]


def test_cost_does_not_count_a_guest_twice(store, compare):
    figures = [[Metric("iops", 1000), Metric("cpu", 1, host="guest"), Metric("cpu", 2, host="pve")]]
    add_values(store, {"baseline": figures, "tuned": figures})
    assert compare().costs[0].per_core.new == 500


def test_a_round_trip_through_tidy_csv_changes_no_comparison(store, bench_here, as_json, tmp_path):
    add_run(store, {"baseline": 1, "a": 0.9, "b": 0.8, "v": 0.7}, kinds={"v": "variant"}, points=BLOCK_SIZES[:3])
    (tmp_path / "out.csv").write_text(bench_here("export").stdout)
    bench_here("import", "out.csv", "--label", "copy")
    for key in ("rows", "summary", "cost"):
        assert as_json("compare", "1:baseline", "1:tuned")[key] == as_json("compare", "2:baseline", "2:tuned")[key]
    assert as_json("show", "1")["ladder"] == as_json("show", "copy")["ladder"]


def test_the_gate(store, bench_here):
    def figures(latency, cpu, phase):
        return [{"latency_mean": value, "cpu": cpu} for value in around(latency, phase=phase)]

    add_values(store, {"baseline": figures(100, 2, 0), "tuned": figures(108, 1, 1)})
    gate = ("--fail-on", "worse")
    assert "mean latency of w (+8.0%)" in bench_here("compare", "baseline", "tuned", *gate, "--json", code=1).stderr
    bench_here("compare", "baseline", "tuned")
    bench_here("compare", "baseline", "tuned", *gate, "--tolerance", "8.2%")
    bench_here("compare", "tuned", "baseline", *gate)
    bench_here("compare", "tuned", "baseline", *gate, "--metric", "cpu", code=1)
    add_values(store, {"baseline": [1], "tuned": [2]})
    assert "The gate passed, but" in bench_here("compare", "baseline", "tuned", *gate).stderr


def test_metric_picks_the_rows_and_the_sentence(store, bench_here, as_json):
    add_run(store, noise=0)
    assert [row["metric"] for row in as_json("compare", "baseline", "tuned", "--metric", "iops")["rows"]] == ["iops"]
    assert "raises IOPS by 67%" in bench_here("compare", "baseline", "tuned", "--metric", "iops").stdout
    assert "Did you mean 'iops'" in bench_here("compare", "baseline", "tuned", "--metric", "IOPs", code=2).stderr
    assert "not a percentage" in bench_here("compare", "baseline", "tuned", "--tolerance", "x", code=2).stderr


@pytest.mark.parametrize(
    ("name", "in_markdown"),
    [("a|b", r"a\|b"), ("<script>", "&lt;script>"), ("$x^2$", r"\$x^2\$"), ("[red]", r"\[red\]")],
)
def test_names_stay_text(store, bench_here, name, in_markdown):
    add_values(store, {"baseline": around(100), name: around(50)})
    for command in (("compare", "baseline", name), ("show",)):
        assert f"{name} cuts" in bench_here(*command).stdout
        assert f"| {in_markdown} |" in bench_here(*command, "--format", "markdown").stdout


def test_a_state_without_a_counted_trial_gives_the_tools_reason(store, compare):
    add_trials(store, [trial("baseline", 1, 5), trial("tuned", 1, [], status="failed", reason="No space left")])
    with pytest.raises(BenchError, match=r"1:tuned has no counted trial.*No space left"):
        compare()


@pytest.mark.parametrize("seed", range(12))
def test_odd_values_never_give_nan_or_a_traceback(store, bench_here, as_json, seed):
    rng = random.Random(seed)
    pool = rng.choice([[0, 0, 1, 5], [1e-9, 1, 1e15], [-3, 0, 2.5], [7], [1, 1.01, 0.99], [0]])
    points, rounds = rng.choice([[""], ["a", "b", "c"]]), rng.choice([1, 2, 3, 4, 9])
    metrics = rng.sample(["latency_mean", "throughput", "retransmits", "cpu", "mine"], 3)

    def figures(number):
        return {name: rng.choice(pool) for name in metrics} if number == 0 or rng.random() < 0.8 else None

    states = ("baseline", "step", "tuned")
    add_values(store, {state: {point: [*map(figures, range(rounds))] for point in points} for state in states})
    add_values(store, {"other": {point: [*map(figures, range(rounds))] for point in points}})
    for row in as_json("compare", "baseline", "1:tuned")["rows"] + as_json("compare", "baseline", "other")["rows"]:
        assert row["low"] is None or row["low"] <= row["change"] <= row["high"]
    as_json("show", "1")
    for command in (("compare", "baseline", "1:tuned", "--metric", "all"), ("show", "1")):
        assert not {"nan", "nan%", "inf", "None"} & set(bench_here(*command).output.split())
