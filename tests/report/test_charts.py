import itertools
import json
from dataclasses import replace
from pathlib import Path

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation, Text
from PIL import Image

from bench import BenchError
from bench.analysis.wording import format_percent, format_value
from bench.report.charts import kinds
from bench.report.charts.labels import Scale
from bench.report.lettering import text_width, wrap
from bench.report.view import RunView
from tests.support import report_runs
from tests.support.reports import results_of
from tests.support.runs import make_run

POINTS = ("4k", "16k", "64k")


def bars(chart):
    return [patch for patch in chart.axes[0].patches if isinstance(patch, Rectangle)]


def words(chart):
    return [text.get_text() for text in chart.findobj(Text)]


def assert_legible(chart):
    """Every text is inside the picture, and none touches another."""
    chart.canvas.draw()
    texts = list(chart.texts)
    for axes in chart.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    boxes = [(text.get_text(), Text.get_window_extent(text).padded(-1)) for text in texts if text.get_text()]
    for name, box in boxes:
        assert all(chart.bbox.contains(*corner) for corner in box.get_points()), f"{name!r} is cut off"
    for (first, a), (second, b) in itertools.combinations(boxes, 2):
        assert not a.overlaps(b), f"{first!r} touches {second!r}"


def test_a_steps_chart_shows_the_numbers_of_compare(bench_here):
    results = results_of(make_run({"baseline": 1, "pin": 0.7}, points=POINTS))
    rows = json.loads(bench_here("compare", "baseline", "pin", "--json").stdout)["rows"]
    rows = [row for row in rows if row["metric"] == "latency_mean" and row["point"] != "overall"]
    chart = results.chart("pin")
    assert isinstance(chart, Figure)
    assert [bar.get_height() for bar in bars(chart)] == [row[side] for row in rows for side in ("base", "new")]
    assert {bar.get_y() for bar in bars(chart)} == {chart.axes[0].get_ylim()[0]} == {0}
    whiskers = [end[1] for line in chart.axes[0].collections[0].get_segments() for end in line]
    assert whiskers == pytest.approx([row["base"] * (1 + row[end]) for row in rows for end in ("low", "high")])
    for row in rows:
        assert format_percent(row["change"], signed=True) in words(chart)
        assert format_value(row["new"] - row["base"], "us") in words(chart)
    assert (chart.axes[0].get_xlabel(), chart.axes[0].get_ylabel()) == ("block size", "mean latency (µs)")


def test_the_summary_and_the_waterfall_show_the_numbers_of_the_api():
    results = results_of(report_runs.as_found_run())
    values = results.values().query("metric == 'latency_mean'").set_index(["point", "state"])["value"]
    states = ("as-found", "baseline", "mitigations", "metal")
    summary = results.chart("summary")
    assert [bar.get_height() for bar in bars(summary)] == [values[f"bs={bs}", name] for bs in POINTS for name in states]
    assert summary.get_suptitle().startswith("Tuning cuts mean latency by 3")  # not the last step alone

    waterfall = results.chart("waterfall")
    ends = [bar.get_x() + bar.get_width() for bar in bars(waterfall)]
    assert ends == pytest.approx(
        [values["overall", name] for name in ("baseline", "mitigations", "iothread", "mitigations")]
    )
    assert waterfall.axes[0].lines[-1].get_xdata()[0] == values["overall", "metal"]


def test_each_verdict_has_its_own_look_and_title():
    costs = {"baseline": 1, "gain": 0.5, "same": 0.5, "loss": 0.8}
    results = results_of(make_run(costs, noise=0.001), make_run(costs, rounds=1))
    charts = [results.chart(name, 1) for name in ("gain", "same", "loss")] + [results.chart("gain", 2)]
    assert len({(bars(chart)[1].get_facecolor(), bars(chart)[1].get_hatch()) for chart in charts}) == 4
    claims = ("cuts mean latency by 50%", "makes no change", "raises mean latency by 60%", "(not established)")
    assert all(claim in chart.title for claim, chart in zip(claims, charts, strict=True))


def test_a_trial_has_its_warm_up_shaded():
    results = results_of(make_run(tool="iperf3", samples=10, warmup_samples=4))
    axes = results.chart("trial", trial=3).axes[0]
    assert list(axes.lines[0].get_ydata()[1:]) == pytest.approx(list(results.samples(trial=3)["throughput"] / 1e9))
    shade = axes.patches[0].get_extents().transformed(axes.transData.inverted())
    assert (shade.x0, shade.x1) == pytest.approx((0, 4), abs=1e-6)
    assert axes.get_ylabel() == "throughput (Gbit/s)"


def test_clusters_show_as_dots_and_in_the_cpu_map():
    results = results_of(report_runs.clustered_run())
    spread = results.chart("spread")
    measured = results.trials().query("metric == 'throughput'")["value"] / 1e9
    assert sorted(spread.axes[0].lines[0].get_xdata()) == pytest.approx(sorted(measured))
    assert "3 clusters" in spread.title

    cpus = results.chart("cpus", state="baseline")
    assert {"L3 #0: 0-5", "L3 #1: 6-11"} <= set(words(cpus))
    tool, interrupts = ([round(x) for x in line.get_xdata()] for line in cpus.axes[0].lines)
    assert set(tool) == {7}  # CPU 6, after the gap between the groups
    assert [column for column, _ in itertools.groupby(interrupts)] == [7, 2, 9]  # slowest trials first
    assert_legible(spread)
    assert_legible(cpus)


def test_a_variant_that_is_beaten_on_both_is_marked():
    results = results_of(report_runs.variants_run())
    axes = results.chart("cost").axes[0]
    crosses = {tuple(line.get_xydata()[0]) for line in axes.lines if line.get_marker() == "X"}
    assert {text.get_text() for text in axes.findobj(Annotation) if tuple(text.xy) in crosses} == {
        "queues-2",
        "queues-8",
    }
    assert results.chart("left-out").title == "Throughput is worse without a"
    assert "queues-4" in results.chart("variants").title


def test_every_kind_is_legible_when_crowded():
    view = RunView(results_of(report_runs.crowded_run()).store, None)
    for kind in kinds.KINDS.keys() - {"left-out", "compare", "curve", "search", "candidates"}:
        assert_legible(kinds.draw(view, kind))


def test_one_state_and_one_point_are_legible():
    view = RunView(results_of(make_run({"baseline": 1}, rounds=1, samples=2, cpus=1)).store, None)
    for kind in ("summary", "tail", "trial", "spread", "cpus"):
        assert_legible(kinds.draw(view, kind))


def test_values_of_zero_can_be_drawn():
    results = results_of(make_run({"baseline": 1, "a": 1, "b": 1}, tool="iperf3"))
    for kind in ("summary", "step", "waterfall", "spread"):
        assert_legible(results.chart(kind, metric="retransmits"))


def test_a_step_named_like_a_kind_is_still_reachable():
    run, trials = make_run({"baseline": 1, "tail": 0.5})
    assert results_of((replace(run, quick=True), trials)).chart("step", state="tail").title.startswith("tail cuts")


@pytest.mark.parametrize(
    ("name", "choices", "message"),
    [
        ("sumary", {}, "Did you mean 'summary'"),
        ("summary", {"worklod": "qd1"}, "Did you mean 'workload'"),
        ("summary", {"metric": "iop"}, "Did you mean 'iops'"),
        ("spread", {"point": "4k"}, "bs=4k"),
        ("summary", {"point": "bs=4k"}, "does not take `point`.*a choice of waterfall"),
        ("cost", {"metric": "iops"}, "does not take `metric`"),
        ("tuned", {"state": "baseline"}, "does not take `state`"),
        ("spread", {"host": "local"}, "not measured per host"),
        ("step", {"state": 3}, "as a string"),
        ("trial", {"trial": 1, "state": "tuned"}, "is of the state 'baseline'"),
        ("tail", {"metric": "iops"}, "shows percentiles"),
        ("baseline", {}, "no state below it"),
        ("trial", {}, "no samples"),
        ("cpus", {}, "no host with telemetry"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(name, choices, message):
    with pytest.raises(BenchError, match=message):
        results_of(make_run(points=POINTS, rounds=1)).chart(name, **choices)


def test_the_callers_matplotlib_is_left_alone(tmp_path):
    results = results_of(make_run({"baseline": 1, "$\\nonsense$": 0.5}))
    before = dict(matplotlib.rcParams.copy())
    results.chart("summary").savefig(tmp_path / "chart.pdf")
    assert dict(matplotlib.rcParams.copy()) == before


@pytest.mark.parametrize(
    ("unit", "largest", "divisor", "shown"),
    [("us", 61, 1, "µs"), ("us", 2500, 1e3, "ms"), ("B/s", 7.5e9, 1e6, "MB/s"), ("bit/s", 9e10, 1e9, "Gbit/s")],
)
def test_an_axis_has_the_unit_of_its_labels(unit, largest, divisor, shown):
    assert Scale.of("x", unit, largest) == Scale(divisor, f"x ({shown})")


@pytest.mark.parametrize("text", ["w" * 500, "long-" * 40 + "end", "a b " * 90, "日本語" * 30, "x\x00\ny"])
@pytest.mark.parametrize("lines", [1, 2])
def test_wrapped_text_fits_and_keeps_its_end(text, lines):
    wrapped = wrap(text, 1.5, 10, lines=lines)
    assert text_width(wrapped, 10) <= 1.5
    assert wrapped.count("\n") < lines
    assert wrapped[-1] == text.strip()[-1]


def test_a_png_takes_missing_characters_from_an_installed_font(bench):
    """The font is made here, and has a solid square for one of the rarest Chinese characters."""
    character, pen, font = "\U0002a6d6", TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    for corner in ((0, 800), (1100, 800), (1100, 0)):  # neighbours overlap, and leave no seam
        pen.lineTo(corner)
    pen.closePath()
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap({ord(character): "square"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    font.setupHorizontalMetrics(dict.fromkeys((".notdef", "square"), (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Squares", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    Path("share/fonts").mkdir(parents=True)
    font.save("share/fonts/a-sans.ttf")
    results_of(make_run({character * 9: 1}, rounds=1))
    assert not bench("report", "--out", "out", env={"XDG_DATA_HOME": str(Path("share").resolve())}).stderr
    ink = Image.open("out/summary.png").convert("L").point(lambda grey: grey < 60).tobytes()
    assert bytes([1] * 150) in ink
