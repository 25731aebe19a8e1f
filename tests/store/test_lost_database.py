"""Whatever happens to the database during a run, it ends up with every finished trial, once."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.store import RunWriter, housekeeping, open_store, spool
from tests.support.runs import add_run, make_run
from tests.support.waiting import wait_until

RUN, TRIALS = make_run(samples=2, cpus=1, rounds=3, label="mine")
RUN = replace(RUN, status="running")
HARMS = ["deleted", "emptied", "before the run", "number taken", "in mid-run"]


class File:
    """What a user can do to a SQLite database."""

    def __init__(self, db):
        self.db = db

    def copy(self, name):
        return shutil.copy(self.db, f"{name}.db")

    def put_back(self, name):
        shutil.copy(f"{name}.db", self.db)

    def move_away(self):
        os.rename(self.db, "away.db")

    def move_back(self):
        os.rename("away.db", self.db)

    def delete(self):
        os.remove(self.db)

    def empty(self):
        os.truncate(self.db, 0)

    def allow_a_new_one(self):
        pass


class Server:
    """The same on PostgreSQL."""

    def __init__(self, db, postgres):
        self.db, self._name, self._postgres = db, db.rpartition("/")[2], postgres

    def _do(self, *statements):
        import psycopg

        with psycopg.connect(self._postgres.url("postgres"), autocommit=True) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname ~ %s",
                [f"^{self._name}(_|$)"],
            )
            for statement in statements:
                connection.execute(statement.format(self._name))

    def copy(self, name):
        self._do(f"CREATE DATABASE {{0}}_{name} TEMPLATE {{0}}")
        return f"{self.db}_{name}"

    def put_back(self, name):
        self._do("DROP DATABASE {0}", f"CREATE DATABASE {{0}} TEMPLATE {{0}}_{name}")

    def move_away(self):
        self._do("ALTER DATABASE {0} RENAME TO {0}_away")

    def move_back(self):
        self._do("DROP DATABASE IF EXISTS {0}", "ALTER DATABASE {0}_away RENAME TO {0}")

    def delete(self):
        self._do("DROP DATABASE {0}")

    def empty(self):
        self._do("DROP DATABASE {0}", "CREATE DATABASE {0}")

    def allow_a_new_one(self):
        self._do("CREATE DATABASE {0}")


@pytest.fixture
def place(db, request):
    return Server(db, request.getfixturevalue("postgres")) if db.startswith("postgresql:") else File(db)


def harm(place, how):
    if how == "deleted":
        place.delete()
    elif how == "emptied":
        place.empty()
    else:
        place.put_back({"before the run": "before", "number taken": "taken", "in mid-run": "mid"}[how])


def copy_before_the_run(place):
    place.copy("before")
    with open_store(place.copy("taken")) as other:
        add_run(other, rounds=1, label="other")


def kill(out):
    out._spool.close()


def stored(run="mine", db=None):
    with open_store(db) as store:
        return [store.trial(each) for each in store.trial_ids(run)]


def start(store, trials):
    out = RunWriter(store, store.create_run(RUN))
    for trial in trials:
        out.add_trial(trial)
    return out


@pytest.mark.parametrize("ending", ["goes on", "ends", "is killed"])
@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("how", HARMS)
def test_every_trial_comes_back_once(store, place, how, resumed, ending):
    copy_before_the_run(place)
    out = start(store, TRIALS[:1])
    place.copy("mid")
    out.add_trial(TRIALS[1])
    changed = replace(RUN.states[1], description="changed")
    out.update_state(changed)
    out.update_run(warnings=["early"])
    if resumed:
        out.close()
        out = RunWriter(store, 1)
    out.add_trial(TRIALS[2])
    if ending != "goes on":
        out.update_run(status="done")
    harm(place, how)
    if ending == "goes on":
        out.add_trial(TRIALS[3])
        out.update_run(status="done")
    kill(out) if ending == "is killed" else out.close()
    if how == "deleted":
        place.allow_a_new_one()

    number = 2 if how == "number taken" else 1
    for _ in range(2):
        assert stored() == TRIALS[: 4 if ending == "goes on" else 3]
    expected = replace(RUN, number=number, status="done", warnings=("early",), states=(RUN.states[0], changed))
    assert store.run("mine") == expected and len(store.summaries()) == number
    if ending != "is killed":
        assert out.number == number and bool(out.spooled) == (how in ("deleted", "emptied"))
    if how == "number taken":
        assert store.run(1).label == "other" and len(store.trial_ids(1)) == 2
    assert spool.folder().exists() == (how != "in mid-run")
    assert add_run(store, rounds=1) == number + 1


def test_it_is_lost_before_the_first_write(store, place):
    number = store.create_run(RUN)
    place.empty()
    out = RunWriter(store, number)
    out.add_trial(TRIALS[0])
    assert "deleted, moved or emptied" in out.spooled and str(next(spool.folder().iterdir())) in out.spooled
    with pytest.raises(BenchError, match="deleted, moved or emptied"):
        store.run(1)
    assert stored() == TRIALS[:1]  # while the run goes on, for `bench status` and `bench stop`
    out.add_trial(TRIALS[1])
    assert stored() == TRIALS[:2] and not out.spooled


@pytest.mark.parametrize("meanwhile", ["nothing", "list", "another run", "resume", "a copy is read"])
def test_a_database_that_is_moved_back_loses_nothing(store, place, meanwhile):
    out = start(store, TRIALS[:1])
    copy = place.copy("copy")
    place.move_away()
    if meanwhile == "another run":
        place.allow_a_new_one()
        add_run(open_store(create=True), rounds=1)
    out.add_trial(TRIALS[1])
    out.close()
    if meanwhile in ("list", "resume"):
        place.allow_a_new_one()
        assert stored() == TRIALS[:2]
    if meanwhile == "resume":
        out = RunWriter(store, 1)
        out.add_trial(TRIALS[2])
        out.close()
    if meanwhile == "a copy is read":
        stored(db=copy)
    place.move_back()
    assert stored() == TRIALS[: 3 if meanwhile == "resume" else 2] and not spool.folder().exists()


def test_a_spool_does_not_wait_for_the_old_database_for_ever(local):
    kill(start(local, TRIALS))
    os.remove(local.location)
    (path,) = spool.folder().iterdir()
    for stays in (True, False):  # the days count from when it was taken in
        os.utime(path, (0, 0))
        assert stored() == TRIALS and path.exists() == stays


def test_another_database_gets_nothing(store, place, bench_here):
    other = place.copy("other")
    kill(start(store, TRIALS))
    place.delete()
    assert open_store(other).summaries() == [] and open_store("new.db", create=True).summaries() == []
    bench_here("list", "--db", "absent.db", code=2)
    assert not Path("absent.db").exists()
    place.allow_a_new_one()
    assert stored() == TRIALS


def test_a_run_that_was_deleted_on_another_machine_stays_deleted(store, monkeypatch):
    kill(start(store, TRIALS))
    with monkeypatch.context() as patch:
        patch.setenv("BENCH_STATE_DIR", "elsewhere")
        housekeeping.delete(store, [1])
    assert open_store().summaries() == [] and not spool.folder().exists()


def test_a_run_that_came_back_can_be_deleted_for_good(store, place, bench_here):
    kill(start(store, TRIALS))
    place.empty()
    bench_here("delete", "1", "--yes")
    assert not spool.folder().exists()
    place.empty()
    bench_here("list", code=2)


def test_a_label_given_during_a_run_stays(store):
    start(store, TRIALS[:1]).close()
    out = RunWriter(store, 1)
    store.update_run(1, label="new")
    out.add_trial(TRIALS[1])
    out.close()
    assert stored("new") == TRIALS[:2]


@pytest.mark.parametrize(
    ("db", "how", "killed"),
    [
        ("sqlite", "deleted", False),
        ("sqlite", "number taken", True),
        ("sqlite", "in mid-run", False),
        ("postgresql", "deleted", True),
        ("postgresql", "number taken", False),
        ("postgresql", "in mid-run", True),
    ],
    indirect=["db"],
)
def test_the_commands_see_a_resumed_run_whole(store, place, bed, bench_here, how, killed):
    """Each pair of database, harm and ending occurs. test_every_trial_comes_back_once has all combinations."""
    copy_before_the_run(place)
    bed.kill_at("trial 2 2", "run", bed.scenario(rounds=2), "--yes", "--label", "mine")
    place.copy("mid")
    bed.on(
        "trial 3 2",
        "[ $(grep -cx 'trial 3 2' events) = 1 ] || { touch late; until [ -e on ]; do sleep 0.05; done; }",
        2,
    )
    bed.let_go()
    resumed = bed.start("resume", "--yes")
    wait_until(lambda: Path("late").exists() or resumed.poll() is not None, "the second round")
    harm(place, how)
    if killed:
        resumed.send_signal(signal.SIGKILL)
        resumed.wait()
    Path("on").touch()
    shown, said = resumed.communicate()
    assert killed or resumed.returncode == 0, said
    assert killed or how == "deleted" or "both" in shown  # its own ladder, whatever its number is now
    if how == "deleted":
        place.allow_a_new_one()

    if killed:
        bench_here("restore")
        assert bed.values == ("1", "1") and store.run("mine").restored
        assert len(stored()) == sum(event.startswith("trial") for event in bed.events) - 2  # but for the two cut short
        bench_here("resume", "mine", "--yes")
    assert "mine" in bench_here("list").stdout
    assert "is complete" in bench_here("resume", "mine").stderr
    bench_here("show", "mine")
    rows = [row.split(",")[1:3] for row in bench_here("export", "mine").stdout.splitlines() if ",throughput," in row]
    assert sorted(rows) == [[state, round_] for state in ("baseline", "both", "more") for round_ in "12"]
    assert bed.values == ("1", "1") and bed.is_released
