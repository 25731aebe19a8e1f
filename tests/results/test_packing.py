import io
import json
import random
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from bench.formats.pack import is_pack, read_pack
from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError
from bench.store import open_store
from tests.support.runs import add_run, make_run

INDEX, TRIAL = "bench-pack.json", "trials/1.json"


@pytest.fixture
def pack(local, bench_here):
    add_run(local, rounds=1, samples=1)
    bench_here("pack")
    return Path("run-1.benchpack").read_bytes()


def edited(pack, part, edit):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(pack)) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = json.loads(old.read(name))
            text = edit(content) if name == part else None
            new.writestr(name, json.dumps(content) if text is None else text)
    return out.getvalue()


def test_another_database_takes_the_whole_run(store, bench_here):
    run, trials = make_run(
        samples=3, cpus=2, label="night", notes="µ", tags=("a",), checkpoint=Checkpoint(log="private")
    )
    trials[0] = replace(trials[0], measurement=replace(trials[0].measurement, raw_output="same line\n" * 99999))
    store.add_runs([(run, trials)])
    for name in ("one", "two"):
        bench_here("pack", "--out", name)
    assert "exists" in bench_here("pack", "--out", "one", code=2).stderr
    data = Path("one").read_bytes()
    assert is_pack(data) and data == Path("two").read_bytes()
    assert b"private" not in zipfile.ZipFile("one").read(INDEX)
    other = open_store("other.db", create=True)
    other.add_runs([read_pack(data, "one")])
    assert other.run() == replace(run, number=1, status="imported", checkpoint=None)
    assert list(map(other.trial, other.trial_ids(1))) == trials


def test_a_pack_gives_nothing_to_resume_or_restore(pack):
    claims = {"status": "paused", "restored": False, "control": {"hosts": ["x"]}, "owner": {"pid": 1}}
    run, _ = read_pack(edited(pack, INDEX, lambda index: index["run"].update(claims)), "x", label="theirs")
    assert (run.status, run.restored, run.checkpoint, run.owner, run.label) == ("imported", True, None, None, "theirs")
    assert "paused" in run.warnings[0]


def test_unsound_packs_are_refused(pack):
    cases = [
        (INDEX, lambda index: index.update(format=999, run=None), "newer bench"),
        (INDEX, lambda index: index.update(trials=10**12), "should hold"),
        (INDEX, lambda index: index["run"].update(label="7"), "is a number"),
        (INDEX, lambda index: index["run"].update(environment={"h": {"facts": [1]}}), "environment of h"),
        (INDEX, lambda index: index["run"]["states"][0].update(parent="tuned"), "stands on none"),
        (INDEX, lambda index: index["run"]["states"][1].update(name="baseline"), "distinct"),
        (TRIAL, lambda trial: trial.update(round="many"), "round"),
        (TRIAL, lambda trial: trial.update(round=2**40), "out of range"),
        (TRIAL, lambda trial: trial.update(started_at="0001-01-01T00:00:00+05:00"), "out of range"),
        (TRIAL, lambda trial: trial.update(state="other"), "unknown state"),
        (TRIAL, lambda trial: " " * 2_000_000, "100 times"),
        (TRIAL, lambda trial: '{"a":' + "[" * 500, "recursion"),
    ]
    for part, edit, cause in cases:
        with pytest.raises(BenchError, match=cause):
            read_pack(edited(pack, part, edit), "x")


def test_damage_is_refused_or_harmless(pack):
    def whole(data):
        run, trials = read_pack(data, "x")
        return run, list(trials)

    rng, sound = random.Random(2), whole(pack)
    for _ in range(600):
        at = rng.randrange(len(pack))
        try:
            assert whole(pack[:at] + rng.choice([b"", rng.randbytes(1) + pack[at + 1 :]])) == sound
        except BenchError as refusal:
            assert str(refusal).startswith("x ")
