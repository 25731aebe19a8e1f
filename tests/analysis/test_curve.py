from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.analysis.curve import curves_of
from bench.analysis.curve_wording import curve_sentences
from bench.model.goal import Goal
from bench.model.metrics import DeclaredMetric
from bench.model.records import Metric
from tests.support import queues
from tests.support.queues import data_of, queue_run, run_of


def only_curve(made):
    (curve,) = curves_of(data_of(made))
    return curve


def said(curve):
    return " ".join(curve_sentences(curve, "disk"))


def ideal(depth, servers=4, direction="read", share=1.0, slower=1.0):
    """A queue without noise."""
    latency = 100 * max(1, depth / servers)
    named = {
        "iops": share * depth * 1e6 / latency,
        "latency_mean": slower * latency,
        "latency_p99": 2 * slower * latency,
    }
    return [Metric(name, value, direction) for name, value in named.items()]


def last_number(point):
    return int(point.rpartition("=")[2])


@pytest.mark.parametrize("servers", [1, 4, 16])
def test_a_closed_queue_has_its_knee_at_one_client_for_each_server(servers):
    counts = queues.outcomes(servers, 15)
    assert counts["found"] >= 14
    assert not counts["wrong"]


@pytest.mark.parametrize("servers", [1, 4])
def test_an_open_queue_has_its_knee_where_theory_puts_it(servers):
    counts = queues.outcomes(servers, 12, open_loop=True)
    assert counts["measured best"] >= 9
    assert counts["found"] + counts["unsure"] == 12


def test_a_sweep_that_misses_the_knee_names_none():
    early, late = only_curve(queue_run(64, (1, 2, 4, 8))), only_curve(queue_run(2, (8, 16, 32)))
    assert (early.knee.status, early.knee.load) == ("not reached", None)
    assert "iodepth=8 or beyond" in said(early)
    assert (late.knee.status, late.knee.load) == ("passed", None)
    assert "iodepth=8 or below" in said(late)


def test_neighbours_of_equal_power_leave_the_knee_unsure():
    sentences = [said(only_curve(queue_run(6, (1, 4, 9, 32), seed=seed))) for seed in range(20)]  # 4 / 1 and 6 / 1.5
    assert sum("unsure, from iodepth=4 to iodepth=9;" in sentence for sentence in sentences) >= 17


@pytest.mark.parametrize(("slowdowns", "status"), [((1, 1, 1, 200), "found"), ((0.05, 0.05, 0.05, 5), "unsure")])
def test_a_wild_load_far_from_the_knee_casts_doubt_only_where_the_power_rises_again(slowdowns, status):
    wild = iter(slowdowns)

    def measure(_, point):
        return ideal(last_number(point), slower=next(wild) if point == "iodepth=64" else 1)

    assert only_curve(run_of(measure, [f"iodepth={n}" for n in (1, 4, 16, 64)])).knee.status == status


def test_two_rounds_establish_nothing():
    curve = only_curve(queue_run(4, rounds=2, goal=Goal(require=("latency_p99 < 1ms",))))
    assert (curve.knee.status, curve.knee.best.point, curve.highest_met) == ("unsure", "iodepth=4", None)
    assert "an interval needs 3 rounds" in said(curve)
    assert "no load is shown to meet" in said(curve)


def test_the_highest_load_is_met_by_its_interval_and_not_by_its_value():
    at_16 = only_curve(queue_run(4)).loads[4].latency
    goal = Goal(require=(f"latency_mean < {(at_16.value + at_16.high) / 2:.3f}us",))
    curve = only_curve(queue_run(4, goal=goal))
    assert [load.status for load in curve.loads] == [*["met"] * 4, "unsure", "missed", "missed"]
    assert curve.highest_met.point == "iodepth=8"
    assert said(curve).endswith("; it is unsure at iodepth=16.")


def test_every_requirement_must_be_met():
    goal = Goal(require=("iops > 15000", "latency_p99 < 500us"))
    curve = only_curve(
        run_of(lambda _, point: ideal(last_number(point)), [f"iodepth={n}" for n in (1, 2, 8, 16)], goal=goal)
    )
    assert curve.highest_met.point == "iodepth=8"
    assert "missed at the lighter iodepth=1" in said(curve)


@pytest.mark.parametrize(
    ("goal", "metric"),
    [
        (Goal(), "latency_mean"),
        (Goal("iops", "higher", require=("latency_p99 < 1ms",)), "latency_p99"),
        (Goal("latency_p99", "lower", require=("latency_mean < 1ms",)), "latency_p99"),
    ],
)
def test_the_latency_is_the_goals_else_a_required_one_else_the_mean(goal, metric):
    assert only_curve(queue_run(4, (1, 4), goal=goal)).loads[0].latency.metric == metric


def test_each_other_option_has_its_curve_and_the_finer_sweep_is_the_load():
    points = [f"bs={bs} numjobs={jobs} iodepth={n}" for bs in ("4k", "8k") for jobs in (1, 2) for n in (16, 1, 4)]
    curves = curves_of(data_of(run_of(lambda _, point: ideal(last_number(point)), points)))
    assert [curve.others for curve in curves] == [f"bs={bs} numjobs={jobs}" for bs in ("4k", "8k") for jobs in (1, 2)]
    assert {tuple(load.level for load in curve.loads) for curve in curves} == {("iodepth=1", "iodepth=4", "iodepth=16")}


def test_rates_are_ordered_by_size_and_no_limit_is_the_heaviest():
    depths = {"rate=0": 16, "rate=2m": 4, "rate=500k": 1}
    curve = only_curve(run_of(lambda _, point: ideal(depths[point]), depths))
    assert [load.point for load in curve.loads] == ["rate=500k", "rate=2m", "rate=0"]


def test_a_mixed_job_is_one_queue():
    def mixed(_, point):
        return ideal(last_number(point), share=0.7) + ideal(last_number(point), direction="write", share=0.3, slower=2)

    knee = only_curve(run_of(mixed, ["iodepth=1", "iodepth=4", "iodepth=16"])).knee.load
    assert (knee.point, knee.latency.direction) == ("iodepth=4", "write")
    assert (knee.throughput.value, knee.latency.value) == pytest.approx((40000, 200))


def test_a_section_beside_the_swept_one_has_no_knee_but_its_requirement_counts():
    def sections(_, point):
        depth = last_number(point)
        return ideal(depth, direction="reader/read") + ideal(1, direction="writer/write", slower=depth)

    points = [f"reader.iodepth={n}" for n in (1, 2, 4, 16)]
    reader, writer = curves_of(data_of(run_of(sections, points, goal=Goal(require=("latency_mean < 300us",)))))
    assert (reader.section, reader.knee.load.point, reader.highest_met.point) == ("reader", points[2], points[1])
    assert (writer.section, writer.knee) == ("writer", None)


def test_declared_metrics_of_a_command_make_a_curve():
    def own(_, point):
        rate, latency, _ = ideal(last_number(point))
        return [
            Metric("errors", 1, unit="1/s"),
            Metric("tps", rate.value, unit="1/s"),
            Metric("p95", latency.value, unit="ms"),
        ]

    kinds = {"errors": ("1/s", "lower"), "tps": ("1/s", "higher"), "p95": ("ms", "lower")}
    declared = {"disk": {name: DeclaredMetric(*kind) for name, kind in kinds.items()}}
    knee = only_curve(run_of(own, [f"env_threads={n}" for n in (1, 4, 16)], metrics=declared)).knee.load
    assert (knee.point, knee.throughput.metric, knee.latency.metric) == ("env_threads=4", "tps", "p95")


def test_points_with_names_of_their_own_are_placed_by_their_loads():
    depths = {"deep": 16, "shallow": 1, "middle": 4}
    run, trials = run_of(lambda _, point: ideal(depths[point]), depths)
    trials = [replace(trial, load=f"rw=read bs=4k iodepth={depths[trial.point]} numjobs=1") for trial in trials]
    knee = only_curve((run, trials)).knee.load
    assert (knee.point, knee.level) == ("middle", "iodepth=4")


def test_a_sweep_of_something_else_has_no_curve():
    assert not curves_of(data_of(run_of(lambda *_: ideal(1), ["bs=4k", "bs=8k"])))


@settings(max_examples=60)
@given(st.data())
def test_any_figures_give_a_knee_among_its_candidates_or_no_curve(data):
    size = st.sampled_from([0, -1, 1e-6, 1, 1, 80, 80, 3e9])

    def metrics(*_):
        return [Metric(name, data.draw(size), "read") for name in ("iops", "latency_mean")]

    run, trials = run_of(metrics, ["iodepth=1", "iodepth=2", "iodepth=4"], rounds=data.draw(st.integers(1, 4)))
    kept = [trial for at, trial in enumerate(trials) if not at or data.draw(st.integers(0, 5))]
    for curve in curves_of(data_of((run, kept))):
        assert not curve.knee or curve.knee.best in curve.knee.candidates
        assert "nan" not in said(curve)
