from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bench.analysis.intervals import ERROR_RATE
from bench.analysis.matching import Place, match_points
from bench.model.errors import BenchError
from bench.model.records import StateRecord
from tests.support.runs import add_run, make_run
from tests.support.values import add_values

READ_4K = "rw=read bs=4k iodepth=1 numjobs=1"


def test_two_runs_get_welchs_interval_and_a_warning(store, compare):
    before, after = [100, 104, 97, 110, 99], [80, 70, 75, 90, 66, 79]
    add_values(store, {"before": before})
    add_values(store, {"after": after})
    found = compare("before", "after")
    (row,) = found.rows
    welch = stats.ttest_ind(np.log(after), np.log(before), equal_var=False).confidence_interval(1 - ERROR_RATE)
    assert (row.low, row.high, row.n_base, row.n_new) == pytest.approx((*np.expm1(welch), 5, 6), rel=1e-4)
    assert "drift between the runs is not in the interval" in found.warnings[0]


def test_what_else_differs_is_named(store, compare):
    def add(kernel, line, fio, **options):
        facts = {"kernel": kernel, "CPU": "same", "kernel command line": f"{'root=/dev/mapper/x ' * 5}{line}"}
        environment = {"pve": {"facts": facts, "tools": {"fio": fio}}}
        states = [StateRecord("tuned", options={"w": options})]
        add_values(store, {"tuned": [1, 1, 1]}, environment=environment, states=states)

    add("6.5", "quiet", "3.33", ioengine="libaio")
    add("6.8", "mitigations=off", "3.36", ioengine="io_uring", hipri="1")
    found = compare("1:tuned", "2:tuned")
    assert found.differences == [
        "pve kernel: 6.5 -> 6.8",
        "pve kernel command line: without quiet, with mitigations=off",
        "pve fio: 3.33 -> 3.36",
        "w ioengine: libaio -> io_uring",
        "w hipri: not set -> 1",
    ]
    assert "6.5 -> 6.8" in found.warnings[1]


def test_only_points_in_common_are_compared(store, compare):
    add_run(store, points=("4k", "8k", "16k"))
    add_run(store, points=("8k", "16k", "1m"))
    found = compare("1:tuned", "2:tuned")
    assert [row.point for row in found.headline_rows] == ["bs=8k", "bs=16k", "overall"]
    assert sum("Left out" in text for text in found.warnings) == 2


def test_no_point_in_common_says_what_each_has(store, compare):
    add_run(store, points=("4k",))
    add_run(store, points=("8k",))
    with pytest.raises(BenchError, match=r"no point in common.*bs=4k.*bs=8k"):
        compare("1:tuned", "2:tuned")


@pytest.mark.parametrize(
    ("point", "load", "matches"),
    [
        ("", READ_4K, True),
        ("bs=4096", "", True),
        ("blocksize=4KiB rw=READ", "", True),
        ("bs=4k", READ_4K.replace("4k", "?"), True),
        ("", READ_4K.replace("4k", "?"), True),
        ("bs=8k", "", False),
        ("bs=4k", READ_4K.replace("read", "randread"), False),
        ("bs=4k", READ_4K.replace("iodepth=1", "iodepth=8"), False),
    ],
)
def test_points_match_on_their_load(point, load, matches):
    assert bool(match_points({Place("qd1", "bs=4k"): READ_4K}, {Place("job", point): load})) == matches


def test_names_choose_between_equal_loads_and_nothing_is_guessed():
    both = {Place("aio", ""): READ_4K, Place("uring", ""): READ_4K}
    assert match_points(both, both) == {place: place for place in both}
    assert match_points(both, {Place("job", ""): READ_4K}) == {}


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("direct=1", "direct=0", ["qd1 direct: 1 -> 0"]),
        ("direct=1 rwmixread=70", "direct=1 rwmixread=30 length=8", ["qd1 rwmixread: 70 -> 30"]),
        ("direct=1", "", []),
        ("direct=1", "direct=?", []),
        ("direct=1", "rwmixread=30", []),
    ],
)
def test_loads_that_differ_are_compared_with_a_warning(store, compare, before, after, said):
    run, trials = make_run()
    loaded = [replace(t, load=f"{t.load} {before if t.state == 'baseline' else after}".strip()) for t in trials]
    store.add_runs([(run, loaded), (run, loaded)])
    for new in ("1:tuned", "2:tuned"):
        found = compare("1:baseline", new)
        assert found.differences == said
        assert [line for line in said for text in found.warnings if line in text] == said
        assert any("loads of" in text for text in found.warnings) == bool(said)


def test_the_same_load_is_matched_before_a_like_one():
    base = {Place("a", ""): f"{READ_4K} direct=0", Place("b", ""): f"{READ_4K} direct=1"}
    assert match_points(base, {Place("a", ""): f"{READ_4K} direct=1"}) == {Place("a", ""): Place("b", "")}
