import json
from pathlib import Path

import pytest

from bench import BenchError
from bench.model.goal import Goal
from bench.notebook import charts
from tests.report.test_charts import assert_legible, words
from tests.support.queues import queue_run, rates_for
from tests.support.report_runs import HOSTILE, LONG
from tests.support.reports import page_text, results_of
from tests.support.runs import make_run

GOAL = Goal("iops", "higher", require=("latency_p99 < 900us",))


def lines(chart):
    return {line.get_label(): line.get_xydata().tolist() for line in chart.axes[0].lines}


def test_the_terminal_the_json_and_the_chart_agree(bench_here):
    results = results_of(queue_run({"baseline": 4, "wider": 8}, goal=GOAL))
    base, wider = json.loads(bench_here("show", "--json").stdout)["curves"]
    assert (base["knee"], wider["knee"]) == ("iodepth=4", "iodepth=8")
    assert (base["highest_met"], wider["highest_met"]) == ("iodepth=16", "iodepth=32")
    assert all(sentence in bench_here("show").stdout for sentence in base["summary"] + wider["summary"])
    assert "| knee" in bench_here("show", "--format", "markdown").stdout

    chart = results.chart("curve")
    assert chart.title == "wider: the knee is at iodepth=8"
    spots = [pytest.approx([each["throughput"] / 1e3, each["latency"] / 1e3]) for each in wider["points"]]
    assert lines(chart)["wider"] == spots
    assert lines(chart)["knee"] == [spots[3]]
    assert [[0, 0.9], [1, 0.9]] in lines(chart).values()
    assert "latency_p99 < 900us" in words(chart)
    assert_legible(chart)


def test_a_run_with_no_steps_has_the_curve_as_its_finding(bench_here):
    results = results_of(queue_run(4, goal=GOAL))
    ending = bench_here("show").stdout.splitlines()[-2:]
    assert ending[0].startswith("disk: the knee is at iodepth=4 (")
    assert ending[1].startswith("disk: the highest load that meets latency_p99 < 900us is iodepth=16 (")
    assert ending[0] in bench_here("report", "--out", "out").stdout
    assert all(sentence in page_text("out") for sentence in ending)
    assert "nothing to compare" not in page_text("out")
    assert Path("out/curve.png").exists()
    assert "results.chart('curve'" in Path("out/report.ipynb").read_text()
    assert [chart.title for chart in charts(results, "curve")] == ["The knee is at iodepth=4"]


def test_many_states_and_odd_names_are_legible():
    names = ["baseline", *(LONG.format(number) for number in range(4)), *HOSTILE[:4]]
    chart = results_of(queue_run({name: 2 + at for at, name in enumerate(names)}, rounds=3, goal=GOAL)).chart("curve")
    assert_legible(chart)
    assert [len([line for line in axes.lines if line.get_label() in names]) for axes in chart.axes] == [4, 4, 3]
    assert set(HOSTILE[:4]) <= set(words(chart))


def test_a_rate_sweep_and_a_single_round_are_legible():
    results = results_of(queue_run(4, rates_for(4), "rate_iops"), queue_run(4, rounds=1))
    assert_legible(results.chart("curve", 1, metric="latency_p99", direction="read", point="rate_iops=4000"))
    assert_legible(results.chart("curve", 2))
    assert "not established" in results.chart("curve", 2).title


def test_what_cannot_be_drawn_is_explained():
    results = results_of(make_run(points=("4k", "8k")), queue_run(4, (1, 4)))
    with pytest.raises(BenchError, match="swept over depth, jobs, clients or rate"):
        results.chart("curve", 1)
    with pytest.raises(BenchError, match="takes a latency"):
        results.chart("curve", 2, metric="iops")
