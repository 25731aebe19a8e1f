import json
import math
import random
from pathlib import Path

import pytest

import bench
from bench.analysis.requirements import checks_of
from bench.analysis.run_data import RunData
from bench.analysis.stopping import precise_enough
from bench.model.goal import Goal
from bench.model.metrics import DeclaredMetric
from bench.model.records import RunRecord, StateRecord
from bench.report.sections.steps import changes
from tests.support.runs import add_figures

FASTEST_MISSES = {
    "baseline": {"iops": 1000, "latency_p99": 2000},
    "safe": {"iops": 1200, "latency_p99": 2100},
    "batching": {"iops": 2000, "latency_p99": 20_000},
}
IOPS_UNDER_5MS = Goal("iops", "higher", require=("latency_p99 < 5ms",))
OWN_NAMES = {"baseline": {"tps": 100, "p99": 10}, "good": {"tps": 200, "p99": 5}, "bad": {"tps": 50, "p99": 50}}


def kept(bench_here, *flags):
    bench_here("persist", "--out", "kept", *flags)
    return {word.removeprefix("synthetic.") for word in kept_text().replace("=", " ").split() if "synthetic." in word}


def kept_text():
    return "".join(path.read_text() for path in Path("kept").rglob("*.conf"))


def test_the_cost_is_that_of_the_work_which_the_goal_names(store, as_json):
    states = {"baseline": {"iops": 100, "bandwidth": 400}, "larger": {"iops": 50, "bandwidth": 800}}
    add_figures(store, {name: own | {"cpu": 1} for name, own in states.items()}, noise=0)
    for flags, metric, change in (((), "iops", -0.5), (("--maximize", "bandwidth"), "bandwidth", 1)):
        assert [(each["metric"], each["work_change"]) for each in as_json("show", *flags)["cost"]] == [(metric, change)]


def test_the_best_iops_with_a_missed_p99_is_not_the_finding_fails_the_gate_and_is_not_kept(
    store, bench_here, as_json, no_png
):
    add_figures(store, {name: own | {"cpu": 1} for name, own in FASTEST_MISSES.items()}, goal=IOPS_UNDER_5MS)
    shown = as_json("show")
    assert shown["best"]["state"] == "safe" and shown["summary"][-1].startswith("The state to keep is safe.")
    assert [row["requirements"] for row in shown["ladder"]] == ["met", "met", "missed"]

    compared = as_json("compare", "baseline", "tuned")
    assert "raises IOPS" in compared["summary"][0] and "but it misses latency_p99 < 5ms" in compared["summary"][0]
    (check,) = compared["requirements"]
    assert (check["require"], check["point"], check["status"]) == ("latency_p99 < 5ms", "", "missed")
    assert 19_000 < check["low"] < check["value"] < check["high"] < 21_000

    failed = bench_here("compare", "baseline", "tuned", "--fail-on", "worse", code=1)
    assert "The gate failed: batching misses latency_p99 < 5ms" in failed.stderr
    bench_here("compare", "baseline", "safe", "--fail-on", "worse")
    assert kept(bench_here) == {"safe"}
    assert "Beware: batching misses" in bench_here("persist", "--state", "batching", "--out", "named").stdout

    assert bench_here("report").stdout.startswith("The state to keep is safe.")
    page = next(Path("reports").glob("*/report.md")).read_text()
    assert "maximize iops; require latency" in page
    for chart in ("summary", "waterfall", "batching", "cost", "tail"):
        title = bench.open_results().chart(chart).title
        assert "misses latency_p99 < 5ms" in title and "largest" not in title


def test_flags_judge_a_stored_run_anew(store, bench_here, as_json, no_png):
    add_figures(store, FASTEST_MISSES)
    flags = ("--maximize", "iops", "--require", "latency_p99 < 5ms")
    assert (as_json("show")["best"]["state"], as_json("show", *flags)["best"]["state"]) == ("batching", "safe")
    assert as_json("show", "--minimize", "latency_p99")["best"]["state"] == "baseline"
    assert kept(bench_here, *flags) == {"safe"}
    bench_here("report", *flags, "--out", "page")
    assert ".with_goal(maximize='iops', require=['latency_p99 < 5ms'])" in Path("page/report.ipynb").read_text()
    judged = bench.open_results().with_goal(require="latency_p99 < 5ms")
    assert list(judged.requirements()["status"]) == ["met", "met", "missed"]

    for command in (["show"], ["compare", "baseline", "tuned"], ["persist"], ["report"]):
        assert "Did you mean 'latency_p99'?" in bench_here(*command, "--minimize", "latency_99", code=2).stderr
    assert "no sure unit" in bench_here("show", "--require", "iops > 5ms", code=2).stderr


def test_an_unsure_requirement_warns_at_the_gate_and_is_never_chosen(store, bench_here):
    states = {"baseline": {"iops": 1000, "latency_p99": 9000}, "tuned": {"iops": 2000, "latency_p99": 5000}}
    add_figures(store, states, goal=IOPS_UNDER_5MS)
    assert "a requirement is unsure" in bench_here("compare", "baseline", "tuned", "--fail-on", "worse").stderr
    assert "No state is shown to meet latency_p99 < 5ms" in bench_here("persist", code=2).stderr
    assert not Path("persist").exists()


def test_a_state_that_meets_the_requirements_is_kept_over_a_faster_baseline_that_does_not(store, as_json):
    states = {"baseline": {"iops": 2000, "latency_p99": 9000}, "calm": {"iops": 1000, "latency_p99": 1000}}
    add_figures(store, states, goal=IOPS_UNDER_5MS)
    best = as_json("show")["best"]
    assert (best["state"], best["established"]) == ("calm", False)


@pytest.mark.parametrize(("level", "ending"), [(4000, "baseline meets sync_p99 < 10ms"), (30_000, "baseline misses")])
def test_a_run_without_steps_ends_with_met_or_missed(store, as_json, level, ending):
    add_figures(store, {"baseline": {"sync_p99": level}}, goal=Goal(require=("sync_p99 < 10ms",)))
    assert as_json("show")["summary"][-1].startswith(ending)


def test_what_was_not_measured_is_never_met(store, as_json):
    states = {
        "baseline": {("bs=4k", "latency_p99"): 100, ("bs=1m", "latency_p99"): 9000},
        "tuned": {("bs=4k", "latency_p99"): 50},
    }
    add_figures(store, states, goal=Goal(require=("latency_p99 < 5ms", "loss < 1%")))
    compared = as_json("compare", "baseline", "tuned")
    found = [(each["point"], each["status"]) for each in compared["requirements"]]
    assert found == [("bs=4k", "met"), ("bs=1m", "unsure"), ("", "unsure")]
    assert any("names 'loss', which run 1 did not measure" in text for text in compared["warnings"])


def test_a_level_right_at_its_limit_is_called_met_in_few_runs():
    rng, record = random.Random(1), RunRecord("n", "done", [StateRecord("baseline", "baseline")], goal=IOPS_UNDER_5MS)
    same = {"state": "baseline", "workload": "w", "status": "ok", "metric": "latency_p99", "unit": "us"}
    same |= {"warmup": 0, "measure": 1} | dict.fromkeys(("point", "reason", "load", "direction", "host"), "")
    columns = {name: [value] * 4 for name, value in same.items()} | dict.fromkeys(("trial", "round"), (1, 2, 3, 4))
    runs = (
        RunData(record, columns | {"value": [5000 * math.exp(rng.gauss(0, 0.1)) for _ in range(4)]}) for _ in range(600)
    )
    statuses = [checks_of(run, "baseline")[0].status for run in runs]
    assert 0 < statuses.count("met") <= 24 and 0 < statuses.count("missed") <= 24


@pytest.mark.parametrize("units", [{}, {"p99": "ms", "tps": "1/s"}])
def test_a_guessed_or_unknown_direction_picks_no_winner(store, bench_here, as_json, units):
    add_figures(store, OWN_NAMES, units=units, goal=None)
    shown = as_json("show")
    assert shown["best"] is None and any("a guess" in text for text in shown["warnings"]) == bool(units)
    assert "--minimize p99 or --maximize p99" in bench_here("persist", code=2).stderr
    assert kept(bench_here, "--maximize", "tps") == {"good"}


def test_declared_metrics_are_not_guessed_and_match_an_older_run(store, bench_here, as_json):
    add_figures(store, OWN_NAMES, goal=None)
    declared = {"tps": DeclaredMetric("1/s", "higher"), "p99": DeclaredMetric("ms", "lower")}
    add_figures(store, OWN_NAMES, units={"p99": "ms", "tps": "1/s"}, metrics={"db": declared})
    shown = as_json("show")
    assert (shown["best"]["state"], shown["ladder"][0]["metric"], shown["warnings"]) == ("good", "tps", [])
    for pair in (("1:baseline", "2:good"), ("2:bad", "1:good", "--maximize", "tps")):
        assert [row["verdict"] for row in as_json("compare", *pair)["rows"] if row["headline"]] == ["better"]


def test_without_a_goal_a_metric_that_got_clearly_worse_is_named(store, compare):
    level = {"latency_mean": 100, "latency_p99": 200, "latency_p50": 90, "stalls": 10}
    add_figures(store, {"baseline": level, "tuned": level | {"latency_p99": 2000, "stalls": 50}}, noise=0.002)
    first, second, third = compare().sentences
    assert "makes no change to mean latency" in first
    assert second.startswith("But p99 latency (200 µs to 2.00 ms") and "median" not in second
    assert third.startswith("Also, stalls") and "does not know which way is good" in third


def test_persist_considers_variants(store, bench_here):
    levels = {"baseline": 100, "step": 120, "small": 120, "large": 200, "huge": 300}
    states = {name: {"iops": iops, "latency_p99": iops * 20} for name, iops in levels.items()}
    add_figures(store, states, kinds=dict.fromkeys(("small", "large", "huge"), "variant"), goal=IOPS_UNDER_5MS)
    assert kept(bench_here) == {"step", "large"}
    assert "that meets the requirements: large" in bench.open_results().chart("variants").title


def test_precision_follows_the_goal(store):
    add_figures(store, FASTEST_MISSES, rounds=12)
    trials = store.trials(1)
    is_p99 = trials["metric"] == "latency_p99"
    trials.loc[is_p99, "value"] *= [random.Random(at).uniform(0.5, 2) for at in range(is_p99.sum())]
    record = store.run(1)
    for metric, enough in (("iops", True), ("latency_p99", False)):
        aimed = RunRecord(**vars(record) | {"goal": Goal(metric, "higher")})
        assert precise_enough(trials, aimed, 0.02) == enough


def test_there_is_no_overall_across_depths_but_an_older_run_keeps_its_own(store, bench_here, as_json, no_png):
    def sweep(*levels):
        return {(f"iodepth={depth}", "iops"): level for depth, level in zip((1, 8, 64), levels, strict=True)}

    states = {"baseline": sweep(100, 700, 1000), "tuned": sweep(150, 700, 800)}
    add_figures(store, states, noise=0.002, goal=None)
    assert as_json("compare", "baseline", "tuned")["rows"][-1]["point"] == "overall"

    add_figures(store, states, noise=0.002)
    compared = as_json("compare", "baseline", "tuned")
    assert compared["summary"] == [
        "tuned lowers IOPS by 20% at iodepth=64, which is worse; raises it by 50% at iodepth=1; "
        "makes no change to it at iodepth=8."
    ]
    shown = as_json("show")
    assert [row["verdict"] for row in shown["ladder"][3:]] == ["better", "no change", "worse"]
    assert not shown["best"]["established"]
    limited = as_json("show", "--require", "iops > 750")
    assert [row["requirements"] for row in limited["ladder"][3:]] == ["missed", "missed", "met"]
    assert "misses iops > 750 at iodepth=1 and iodepth=8, with at worst 150/s" in limited["summary"][-2]
    bench_here("report", "--out", "page")
    printed = [bench_here("show").stdout, bench_here("compare", "baseline", "tuned").stdout]
    assert "overall" not in "".join([json.dumps([compared, shown]), *printed])
    assert "all points" not in Path("page/report.md").read_text().partition("## Method")[0]


def test_each_section_of_a_job_file_has_a_headline_of_its_own(store, bench_here, compare, no_png):
    figures = {
        ("", "latency_mean", "reader/read"): 100,
        ("", "iops", "reader/read"): 9900,
        ("", "latency_mean", "deep/read"): 800,
        ("", "iops", "deep/read"): 20_000,
        ("", "latency_mean", "log/write"): 10,
        ("", "iops", "log/write"): 200,
        ("", "sync_mean", "log/"): 900,
        "cpu": 1,
    }
    add_figures(store, {"baseline": figures, "tuned": figures}, noise=0.001)
    leading = {(row.direction, row.metric) for row in compare().headlines}
    assert leading == {("reader/read", "latency_mean"), ("deep/read", "iops"), ("log/", "sync_mean")}
    aimed = compare(flags=Goal("log.latency_mean", "lower"))
    assert [row.direction for row in aimed.headlines] == ["log/write"]
    assert "log's write mean latency" in aimed.sentence
    bench_here("report", "--out", "page")
    assert len(list(Path("page").glob("summary*.svg"))) == 3


def test_an_older_programs_own_names_keep_their_headline_and_match_a_new_run(store, as_json):
    own = {"duration": 1000, "sync_mean": 3, "sync_p99": 5}
    add_figures(store, {"baseline": own}, units=dict.fromkeys(own, "ms"), goal=None)
    add_figures(store, {"baseline": {"duration": 2, "sync_mean": 3000, "sync_p99": 5000}})
    assert as_json("show", 1)["ladder"][0]["metric"] == "duration"
    changes = {row["metric"]: row["change"] for row in as_json("compare", "1:baseline", "2:baseline")["rows"]}
    assert changes == pytest.approx({"duration": 1, "sync_mean": 0, "sync_p99": 0})


def test_a_larger_gain_whose_requirement_is_unsure_is_named(store, as_json):
    states = {"baseline": {"iops": 1000, "latency_p99": 900}, "close": {"iops": 2000, "latency_p99": 5000}}
    add_figures(store, states, goal=IOPS_UNDER_5MS)
    best = as_json("show")["best"]
    assert best["state"] == "baseline" and "unsure for close, with a larger gain" in best["reason"]


def test_an_option_that_a_step_first_gives_was_the_job_files():
    below, state = (
        StateRecord("s", "step", options={"disk": {"job_file": "a.fio", **own}}) for own in ({}, {"bs": "8k"})
    )
    (table,) = changes(state, below)
    assert table.rows[0][1].text == "(as in the job file) → 8k"
