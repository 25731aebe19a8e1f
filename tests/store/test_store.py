import math
import os
import random
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from sqlalchemy import inspect

from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError
from bench.model.owner import this_process
from bench.model.records import Counter, Measurement, Metric, Sample, StateRecord, TrialRecord
from bench.store import RunWriter, housekeeping, open_store, series
from tests.support.runs import START, add_run, make_run

NASTY = "'); DROP TABLE runs; -- %s :x µ 日本"


def add_trial(store, number, trial):
    with closing(RunWriter(store, number)) as writer:
        writer.add_trial(trial)
    return store.trial_ids(number)[-1]


def test_records_come_back_as_they_went_in(store):
    run, trials = make_run(samples=3, warmup_samples=2, cpus=2, label="night", tags=("a",), notes=NASTY, seed=2**70)
    run = replace(
        run,
        checkpoint=Checkpoint(found={"z": {"a": NASTY}}),
        sources={"ab12": "x.json"},
        warnings=("w",),
        precision=0.02,
    )
    own = Measurement((Metric("score", 1 / 3, unit="points"),), raw_output="\0\udcff\r\n" + NASTY, warnings=("w",))
    trials.append(TrialRecord("tuned", 5, NASTY, "", "invalid", own, reason="moved", boot=2))
    (number,) = store.add_runs([(run, trials)])
    assert store.run() == store.run("night") == store.run("1") == replace(run, number=number)
    assert store.run_records() == [store.run()]
    assert [store.trial(each) for each in store.trial_ids(number)] == trials
    assert store.attempts(number) == [(t.state, t.round, t.workload, t.point, t.status) for t in trials]
    assert store.imported(["ab12", *map(str, range(1200))]) == {"ab12": number}


def test_updates(store):
    number = store.create_run(make_run()[0])
    store.update_run(number, finished_at=datetime(2025, 1, 6, 14, 30, tzinfo=timezone(timedelta(hours=5.5))))
    store.update_run(number, description="a\0b\udcff")
    with closing(RunWriter(store, number)) as writer:
        writer.update_state(StateRecord("baseline", "baseline", skipped="why"))
        writer.update_state(StateRecord("extra"))
    run = store.run(number)
    assert (run.finished_at, run.description) == (START, "a?b?")
    assert [(state.name, state.skipped) for state in run.states] == [("baseline", "why"), ("tuned", ""), ("extra", "")]
    with pytest.raises(TypeError, match="no field colour"):
        store.update_run(number, colour="red")


def test_frames(store):
    add_run(store, rounds=1)
    number = add_run(store, points=["4k", "8k"], rounds=1, samples=3, warmup_samples=1, cpus=2, quick=True)
    failed = add_trial(
        store, number, TrialRecord("tuned", 2, "qd1", "", "failed", Measurement(error="no"), reason="no")
    )
    odd = Measurement(samples=[Sample(1, False, {"round": 7.0})])
    other = add_trial(store, number, TrialRecord("tuned", 2, "own", "", "ok", odd))
    trials = store.trials(number)
    assert " ".join(trials) == (
        "run trial state kind round workload tool point load direction host metric value unit status reason quick "
        "started_at boot warmup measure"
    )
    first = trials.iloc[0]
    assert (first.kind, first.metric, first.unit, first.started_at) == ("baseline", "latency_mean", "us", START)
    assert len(trials) == 4 * 7 + 2 and trials.quick.all() and trials.trial.is_monotonic_increasing
    ((metric, value),) = trials[trials.trial == failed][["metric", "value"]].to_numpy()
    assert metric == "" and math.isnan(value)
    samples = store.samples(number)
    assert len(samples) == 17 and samples.warmup.sum() == 4 and samples.iops.isna().sum() == 1
    stored = store.trial(first.trial).measurement.samples
    assert list(store.samples(number, first.trial).iops) == [sample.values["iops"] for sample in stored]
    assert store.samples(number, other)[["round", "values.round"]].to_numpy().tolist() == [[2, 7]]
    telemetry = store.telemetry(number)
    assert " ".join(telemetry) == "run trial state round workload point host name cpu device at value"
    assert len(telemetry) == 4 * 2 * 6 and set(telemetry.cpu) == {0, 1}
    assert store.samples(1).empty and list(store.telemetry(1)) == list(telemetry)
    assert store.runs()[["run", "trials", "quick"]].to_numpy().tolist() == [[1, 2, False], [2, 5, True]]


def test_series_lose_nothing():
    rng = random.Random(4)

    def value():
        return rng.choice([0.0, -1.5, math.inf, 5e-324, rng.random() * 10 ** rng.randint(-9, 18)])

    for _ in range(50):
        names, size = ["at", "iops", "a\nb"], rng.randint(1, 20)
        samples = tuple(
            Sample(value(), rng.random() < 0.5, {n: value() for n in rng.sample(names, rng.randint(0, 3))}, direction)
            for direction in rng.choices(["", "read"], k=size)
        )
        counters = tuple(
            Counter(NASTY, name, value(), rng.choice([None, 0, 255]), rng.choice(names), rng.choice([None, value()]))
            for name in rng.choices(names, k=size)
        )
        assert series.unpack_samples(series.pack_samples(samples)) == samples
        assert series.unpack_telemetry(series.pack_telemetry(counters)) == counters


@pytest.mark.parametrize(
    ("shape", "count", "limit"),
    [({"samples": 600, "warmup_samples": 300}, 8 * 900, 40), ({"cpus": 256}, 8 * 256 * 6, 8)],
)
def test_bytes_on_disk(local, shape, count, limit):
    before = os.path.getsize(local.location)
    add_run(local, **shape)
    assert (os.path.getsize(local.location) - before) / count < limit


def test_a_batch_is_all_or_nothing(store):
    run, trials = make_run()
    with pytest.raises(BenchError):
        store.add_runs([(run, trials), (run, [replace(trials[0], round=None)])])
    assert store.summaries() == []


def test_numbers_are_never_reused(store):
    add_run(store)
    housekeeping.delete(store, [add_run(store)])
    assert add_run(store) == 3


def test_a_run_whose_process_is_gone_has_died(local):
    alive = this_process()
    for owner in (alive, replace(alive, since="0"), replace(alive, boot="other", machine="elsewhere")):
        add_run(local, rounds=1, status="running", owner=owner)
    assert [run.status for run in local.summaries()] == ["running", "died", "running"]
    assert local.run(2).status == "died"


def test_naming_a_run(store):
    with pytest.raises(BenchError, match="no results"):
        store.run()
    for label in ("night", "night", None):
        add_run(store, rounds=1, label=label)
    assert (store.run("night").number, store.run().number) == (2, 3)
    for word, cause in [("nigth", "Did you mean 'night'"), (9, "newest is 3"), ("9" * 5000, "no run"), ("²", "label")]:
        with pytest.raises(BenchError, match=cause):
            store.run(word)


def test_a_label_is_never_a_number(local):
    for label in ("7", "007", "-1", "1.5", "a:b", "", " a", "a\nb", "x" * 201):
        with pytest.raises(BenchError, match="label"):
            add_run(local, rounds=1, label=label)
    assert local.summaries() == []


def test_records_need_neither_pandas_nor_alembic(local):
    add_run(local)
    script = """
import sys
from bench.cli import cli
from bench.store import RunWriter, open_store
cli(["list"], standalone_mode=False)
store = open_store()
RunWriter(store, 1).add_trial(store.trial(1)), store.run(), store.attempts(1)
assert not {"pandas", "numpy", "alembic", "pydantic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_views(store, sql):
    number = add_run(store, noise=0, label="night")
    add_trial(store, number, TrialRecord("tuned", 1, "qd1", "", "invalid", Measurement([Metric("latency_mean", 9e9)])))
    assert sql("SELECT run, label, trials FROM run_list") == [(1, "night", 8)]
    assert sql("SELECT count(*) FROM results WHERE metric = 'latency_mean' AND NOT quick") == [(8,)]
    means = sql("SELECT state, trials, mean FROM state_means WHERE metric = 'latency_mean' ORDER BY position")
    assert means == [("baseline", 4, 42), ("tuned", 4, pytest.approx(25.2))]
    assert sql("SELECT state, status FROM uncounted_trials") == [("tuned", "invalid")]


WRITERS = """
import os, sys, traceback
import alembic.command, psycopg
from bench.store import RunWriter, open_store
from tests.support.runs import make_run

gate, opener = os.pipe()
for writer in range(8):
    if os.fork() == 0:
        os.close(opener)
        run, trials = make_run(seed=writer, samples=2, label=f"w{writer}")
        os.read(gate, 1)
        with open_store(create=True) as store:
            out = RunWriter(store, store.create_run(run))
            for trial in trials:
                out.add_trial(trial)
                assert store.run().states  # a reader sees whole runs only
            out.close()
        sys.exit()
os.close(opener)
sys.exit(any([os.wait()[1] for _ in range(8)]))
"""


def test_eight_writers_that_all_create_the_database(db, pytestconfig):
    subprocess.run([sys.executable, "-c", WRITERS], check=True, cwd=pytestconfig.rootpath)
    with open_store(db) as store:
        assert [run.number for run in store.summaries()] == list(range(1, 9))
        for writer in range(8):
            assert list(map(store.trial, store.trial_ids(f"w{writer}"))) == make_run(seed=writer, samples=2)[1]


def test_readers_work_during_a_write(store, db):
    add_run(store, rounds=1)
    with store.database.writing() as connection:
        connection.exec_driver_sql("UPDATE runs SET notes = 'half done'")
        with open_store(db) as reader:
            assert reader.run().notes == ""


def test_a_large_batch_is_stored_like_a_small_one(local):
    runs = [make_run(rounds=1, samples=1, seed=seed, notes=NASTY, quick=seed % 2 == 0) for seed in range(60)]
    for number, (run, trials) in zip(local.add_runs(runs), runs, strict=True):
        assert local.run(number) == replace(run, number=number)
        assert list(map(local.trial, local.trial_ids(number))) == trials


def test_the_views_are_as_documented(local, pytestconfig):
    page = (pytestconfig.rootpath / "docs/export.md").read_text()
    documented = dict(re.findall(r"^\| `(\w+)` \| [^|]+ \| `(run, .*)` \|$", page, re.MULTILINE))
    add_run(local)
    with local.database.reading() as connection:
        views = inspect(connection).get_view_names()
        assert {v: ", ".join(connection.exec_driver_sql(f"SELECT * FROM {v}").keys()) for v in views} == documented
        assert len(connection.exec_driver_sql(page.split("```sql")[1].split("```")[0]).all()) == 2


def test_many_trials_are_read_whole_and_in_the_order_asked_for(store):
    ids = store.trial_ids(add_run(store, rounds=30, samples=2, cpus=1))[::-1]
    assert list(store.trial_records(ids)) == [store.trial(each) for each in ids]
    with pytest.raises(BenchError, match="There is no trial 999"):
        list(store.trial_records([*ids, 999]))
