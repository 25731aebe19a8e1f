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
