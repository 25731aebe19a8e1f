import pickle
import re
from pathlib import Path

import pytest

import bench as package
from tests.support.runs import add_run


@pytest.fixture
def results(store):
    add_run(store, points=("4k", "8k"), samples=3, warmup_samples=2, cpus=2, label="first")
    add_run(store, {"baseline": 1, "<b>": 0.9}, rounds=2)
    with package.open_results() as opened:
        yield opened


def test_frames_are_of_the_newest_run_unless_one_is_named(results):
    assert list(results.runs()["run"]) == [1, 2]
    assert set(results.trials()["run"]) == {2}
    assert len(results.samples(run="first")) == 2 * 2 * 4 * 5
    assert list(results.samples(trial=3)["warmup"]) == [True, True, False, False, False]
    assert set(results.telemetry(1)["cpu"]) == {0, 1}
    assert list(results.settings(1)["key"]) == ["synthetic.tuned"]
    assert list(results.cost(1)["state"]) == ["tuned"]
    assert results.clusters().empty
    assert results.raw_output(1) == ""


def test_every_view_has_the_same_numbers(results, as_json):
    rows = as_json("compare", "1:baseline", "1:tuned")["rows"]
    frame = results.compare("baseline", "tuned", run=1)
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == rows
    overall = rows[2]
    rung = results.ladder(1).iloc[1]
    assert [rung[name] for name in ("value", "change", "baseline_low")] == [
        overall[k] for k in ("new", "change", "low")
    ]
    assert as_json("show", "1")["ladder"][1]["high"] == overall["high"]
    values = results.values(1).query("state == 'tuned'")
    assert list(values["value"]) == [row["new"] for row in rows]


def test_unknown_figures_are_nan_in_numeric_columns(results):
    assert results.compare("baseline", "tuned")["low"].dtype == float
    assert results.ladder(metric="iops")["baseline_high"].isna().all()


def test_a_cell_shows_the_finding_and_warnings_as_text(results):
    html = results.compare("baseline", "tuned")._repr_html_()
    assert "&lt;b&gt; shows" in html
    assert "fewer than 3 rounds" in html
    assert "<b>" not in html + results.ladder()._repr_html_() + results._repr_html_()
    assert repr(results).startswith("2 runs in")


def test_a_new_run_is_seen_without_opening_again(results, store):
    results.ladder()
    add_run(store, {"baseline": 1, "newest": 0.5})
    assert list(results.ladder()["state"]) == ["baseline", "newest"]


def test_compare_does_not_import_what_would_slow_it(results, bench):
    imported = bench("compare", "baseline", "tuned", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " numpy\n" in imported
    assert not [name for name in ("pandas", "scipy", "matplotlib", "pydantic", "alembic") if f" {name}\n" in imported]


def test_the_examples_in_the_docs_run(store, capsys, bench_here):
    add_run(store, points=("4k", "8k"), samples=3, cpus=1)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec("\n".join(block for block in blocks if "bench.run(" not in block), names)
    assert "tuned cuts mean latency by" in capsys.readouterr().out
    bench_here("init")
    exec(next(block for block in blocks if "bench.run(" in block), names)
    assert (names["number"], store.run("first").status) == (2, "done")


def test_frames_print_with_units_and_keep_their_numbers(results):
    for frame in (results.ladder(1), results.values(1), results.trials(1), results.samples(1)):
        assert " µs" in repr(frame)
        assert "..." not in repr(frame) + frame._repr_html_()
        assert pickle.loads(pickle.dumps(frame)).equals(frame)
    ladder = results.ladder(1)
    assert ladder["value"].dtype == ladder["change"].dtype == float
    ladder["mine"] = 7.5
    assert "7.5" in repr(ladder)
