import json
import shutil
from pathlib import Path

import pytest

from bench.store import open_store, schema
from tests.support.dump import contents, like
from tests.support.runs import add_run

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("revision", sorted({schema.REVISION, *(path.stem for path in FORMATS.glob("*.db"))}))
def test_a_kept_database_opens_whole(revision, bench_here, monkeypatch):
    monkeypatch.setenv("BENCH_DB", shutil.copy(FORMATS / f"{revision}.db", "kept.db"))
    expected = json.loads((FORMATS / f"{revision}.json").read_text())
    with open_store() as store:
        assert like(contents(store), expected) == expected
        assert len(store.samples("first")) and len(store.telemetry("first"))
        assert add_run(store, rounds=1) == len(expected) + 1
    rows = json.loads(bench_here("compare", "first:baseline", "first:tuned", "--json").stdout)["rows"]
    assert {row["n_new"] for row in rows if row["metric"] == "throughput"} == {3}
    bench_here("pack", "first")
    bench_here("import", "run-1.benchpack", "--db", "other.db")
    assert contents(open_store("other.db"))[0]["trials"] == contents(open_store())[0]["trials"]


def test_a_released_run_keeps_its_headlines_and_verdicts(bench_here, monkeypatch):
    """The expected values are what the release that wrote format 0001 printed."""
    monkeypatch.setenv("BENCH_DB", shutil.copy(FORMATS / "0001.db", "kept.db"))
    rows = json.loads(bench_here("compare", "first:baseline", "first:tuned", "--json").stdout)["rows"]
    decided = [row for row in rows if row["headline"] or row["verdict"] != "inconclusive"]
    assert [(row["metric"], row["headline"], row["verdict"], row["change"]) for row in decided] == [
        ("iops", True, "better", pytest.approx(0.7110744632693907)),
        ("bandwidth", False, "better", pytest.approx(0.7110744762286616)),
        ("throughput", True, "no change", pytest.approx(-1.2723654075711942e-05)),
    ]
    shown = json.loads(bench_here("show", "first", "--json").stdout)
    assert (len(rows), shown["best"]["state"], shown["best"]["established"]) == (10, "deeper", True)
    assert shown["summary"] == [
        "disk: deeper raises IOPS by 71% (5.7 to 177%).",
        "stream: deeper makes no change to throughput (-1.1 to +1.1%).",
    ]
    assert json.loads(bench_here("show", "second", "--json").stdout)["ladder"][0]["metric"] == "latency_mean"
