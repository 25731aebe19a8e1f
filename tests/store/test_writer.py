import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.store import RunWriter, open_store, spool, writer
from tests.support.runs import START, add_run, make_run

RUN, TRIALS = make_run(samples=2, cpus=1)
FORMATS = Path(__file__).with_name("formats")


def stored(store):
    return [store.trial(each) for each in store.trial_ids(1)]


def spools():
    return list(spool.folder().glob("*"))


@contextmanager
def moved(path):
    os.rename(path, "elsewhere.db")
    yield
    os.rename("elsewhere.db", path)


@pytest.fixture
def away(db, request):
    return request.getfixturevalue("postgres").stopped if db.startswith("postgresql:") else lambda: moved(db)


@pytest.fixture
def left_over(local):
    """A spool of two trials, whose writer has ended."""
    out = RunWriter(local, local.create_run(RUN))
    with moved(local.location):
        out.add_trial(TRIALS[0])
        out.add_trial(TRIALS[1])
        out.close()
    return spools()[0]


def test_it_catches_up_in_order(store, away):
    out = RunWriter(store, store.create_run(RUN))
    out.add_trial(TRIALS[0])
    with away():
        out.add_trial(TRIALS[1])
        out.update_run(notes="first", finished_at=START)
        out.update_state(replace(RUN.states[1], description="changed"))
        out.update_run(notes="second")
        assert str(spools()[0]) in out.spooled and store.location in out.spooled
        assert "Secret" not in out.spooled + spools()[0].read_text()
    with open_store() as reader:  # must leave a living writer's spool alone
        assert len(spools()) == 1 and stored(reader) == TRIALS[:1]
    out.add_trial(TRIALS[2])
    out.close()
    run = store.run()
    assert (run.notes, run.finished_at, run.states[1].description) == ("second", START, "changed")
    assert stored(store) == TRIALS[:3] and not out.spooled and not spools()


def test_a_lock_does_not_hold_up_the_run(store, sql, monkeypatch):
    out = RunWriter(store, store.create_run(RUN))
    sql.lock()
    with monkeypatch.context() as patch:
        patch.setattr(writer, "PATIENCE", 0.01)
        for trial in TRIALS:
            out.add_trial(trial)
    assert "locked" in out.spooled
    sql("ROLLBACK")
    out.close()
    assert stored(store) == TRIALS and not spools()


def test_a_commit_whose_answer_is_lost_is_not_made_twice(store, monkeypatch):
    out = RunWriter(store, store.create_run(RUN))
    deliver = spool.deliver

    def deliver_unheard(*arguments):
        deliver(*arguments)
        raise BenchError("The connection broke.")

    monkeypatch.setattr(spool, "deliver", deliver_unheard)
    out.add_trial(TRIALS[0])
    out.add_trial(TRIALS[1])
    out.close()
    monkeypatch.setattr(spool, "deliver", deliver)
    assert spools()
    open_store().close()
    assert stored(store) == TRIALS[:2] and not spools()


def test_what_is_left_is_taken_in_once(left_over, capsys):
    content = left_over.read_bytes()
    for _ in range(2):
        left_over.parent.mkdir(exist_ok=True)
        left_over.write_bytes(content + content[:50])  # and a torn last line
        assert stored(open_store()) == TRIALS[:2] and not spools()
    assert capsys.readouterr().err.count("took in 2 trial") == 1


def test_a_spool_goes_to_its_own_database(left_over):
    add_run(open_store("other.db", create=True), rounds=0)
    assert stored(open_store("other.db")) == []
    shutil.copy("results/bench.db", "copy.db")
    open_store("copy.db")
    assert left_over.exists()
    os.rename("results/bench.db", "larger-disk.db")
    assert stored(open_store("larger-disk.db")) == TRIALS[:2] and not spools()


def test_a_spool_that_cannot_be_read_is_kept(left_over, capsys):
    left_over.write_bytes(b"nonsense\n")
    assert stored(open_store()) == [] and left_over.exists()
    assert "still waits" in capsys.readouterr().err


def test_a_spool_of_the_first_release_is_taken_in(local):
    shutil.copy(FORMATS / "spool-1.sqlite", local.location)
    shutil.copytree(FORMATS / "spool-1", spool.folder())
    assert open_store("other.db", create=True).summaries() == [] and spools()
    with open_store() as store:
        assert stored(store) == TRIALS[:3] and (store.run().status, store.run().finished_at) == ("done", START)
    assert not spool.folder().exists()


def test_a_finished_run_leaves_nothing_behind(store):
    out = RunWriter(store, store.create_run(RUN))
    out.add_trial(TRIALS[0])
    assert spools() and not out.spooled
    out.close()
    assert not spool.folder().parent.exists()


def test_a_spool_that_is_deleted_is_written_again(local):
    out = RunWriter(local, local.create_run(RUN))
    out.add_trial(TRIALS[0])
    shutil.rmtree(spool.folder().parent)
    os.remove(local.location)
    out.close()
    assert stored(open_store()) == TRIALS[:1]


def test_with_no_spool_a_deleted_database_is_made_again_at_the_end(local):
    Path(os.environ["BENCH_STATE_DIR"]).touch()
    out = RunWriter(local, local.create_run(RUN))
    out.add_trial(TRIALS[0])
    os.remove(local.location)
    with pytest.raises(BenchError, match="Nor can the results wait"):
        out.add_trial(TRIALS[1])
    assert "Nothing is lost" not in out.spooled
    out.close()
    assert stored(open_store()) == TRIALS[:2] and not out.spooled


def test_it_raises_only_when_the_spool_fails_too(local):
    out = RunWriter(local, local.create_run(RUN))
    Path(os.environ["BENCH_STATE_DIR"]).touch()
    out.add_trial(TRIALS[0])
    with moved(local.location), pytest.raises(BenchError, match="Nor can the results wait"):
        out.add_trial(TRIALS[1])
    out.close()
    assert stored(local) == TRIALS[:2]
