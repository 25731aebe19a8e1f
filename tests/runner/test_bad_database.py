"""A database that cannot take the run is said along with all else that blocks it, before any question."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ("notes.txt", "not a bench database"),
        (".", "not a file"),
        ("notes.txt/bench.db", "cannot be made"),
        ("postgresql:///bench?host=/no/such/socket", "cannot be used"),
    ],
)
def test_it_is_said_with_the_other_reasons(bed, bench_here, db, cause):
    Path("notes.txt").write_text("my notes")
    said = bench_here("run", bed.scenario(), "--db", db, code=2).stderr
    assert cause in said and "Add --yes" in said
    assert (bed.events, Path("notes.txt").read_text()) == ([], "my notes")


def test_a_refused_run_makes_no_database(bed, bench_here):
    assert "database" not in bench_here("run", bed.scenario(), "--db", "new/a.db", code=2).stderr.split("error:")[1]
    assert not Path("new").exists()
