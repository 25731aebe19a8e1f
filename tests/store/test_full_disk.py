"""Small file systems that really fill up. Each case runs in a mount namespace of its own."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.store import RunWriter, open_store, spool, writer
from tests.support.runs import add_run, make_run

RUN, TRIALS = make_run(samples=200)


def mount(name, options="size=2m"):
    Path(name).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "bench", name], check=True)
    return Path(name).absolute()


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "filler").write_bytes(bytes(4 << 20))


def start():
    store = open_store(create=True)
    out = RunWriter(store, store.create_run(RUN))
    out.add_trial(TRIALS[0])
    return store, out


def stored(store):
    return [store.trial(each) for each in store.trial_ids(1)]


def the_database():
    disk = mount("results")
    store, out = start()
    fill(disk)
    with pytest.raises(BenchError, match=f"disk is full. Free some space in {disk};"):
        add_run(store)
    out.add_trial(TRIALS[1])
    assert "disk is full" in out.spooled and len(store.summaries()) == 1
    assert str(disk) in out.spooled and str(next(spool.folder().iterdir())) in out.spooled
    (disk / "filler").unlink()
    out.close()
    assert not out.spooled and stored(store) == TRIALS[:2]


def the_database_has_no_inodes():
    disk = mount("results", "nr_inodes=8")
    _, out = start()
    with pytest.raises(OSError, match="No space"):
        for name in itertools.count():
            (disk / str(name)).touch()
    out.add_trial(TRIALS[1])
    assert f"disk is full. Free some space in {disk};" in out.spooled


def the_state_folder():
    disk = mount("state")
    store, out = start()
    fill(disk)
    out.add_trial(TRIALS[1])
    assert not out.spooled
    out.close()
    assert stored(store) == TRIALS[:2] and os.listdir(disk) == ["filler"]


def the_journal_keeps_its_room():
    disk = mount("state", f"size={writer.SPARE_BYTES}")
    store, out = start()
    assert os.listdir(disk) == []
    os.remove(store.location)
    out.add_trial(TRIALS[1])
    out.close()
    assert stored(open_store()) == TRIALS[:2]


def both():
    disks = mount("results"), mount("state")
    _, out = start()
    for disk in disks:
        fill(disk)
    for write in (lambda: out.add_trial(TRIALS[1]), out.close):
        with pytest.raises(BenchError, match=f"in {disks[0]};.* in {spool.folder()}: No space.* is lost"):
            write()
        assert "Nothing is lost" not in out.spooled
    assert stored(open_store()) == TRIALS[:1]
    (disks[1] / "filler").unlink()
    out.close()
    (disks[0] / "filler").unlink()
    assert "Nothing is lost" in out.spooled and stored(open_store()) == TRIALS[:2]


def the_temporary_folder():
    store = open_store(create=True)
    fill(mount("temporary"))
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9000) SELECT randomblob(1000) FROM n"
    with store.database.reading() as connection:  # a sort that outgrows SQLite's cache
        assert len(connection.exec_driver_sql(f"{rows} ORDER BY 1").all()) == 9000


@pytest.mark.parametrize(
    "case",
    [
        the_database,
        the_database_has_no_inodes,
        the_state_folder,
        the_journal_keeps_its_room,
        both,
        the_temporary_folder,
    ],
)
def test_a_full_disk(case, tmp_path, pytestconfig):
    if subprocess.run("unshare --mount mount -t tmpfs bench .", shell=True, capture_output=True).returncode:
        pytest.skip("there is no mount namespace to be had for a small file system")
    script = f"import tests.store.test_full_disk as t; t.{case.__name__}()"
    places = {"PYTHONPATH": str(pytestconfig.rootpath), "SQLITE_TMPDIR": str(tmp_path / "temporary")}
    subprocess.run(["unshare", "--mount", sys.executable, "-c", script], env={**os.environ, **places}, check=True)
