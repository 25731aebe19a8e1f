"""Ways in which bench could say "Restored", or exit 0, with a host still changed."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from bench.changes.settings import time_limit
from bench.hosts import LocalHost
from bench.knobs import all_knobs
from bench.plugin import Arguments, Change, Knob, Reading, Setting
from bench.store import open_store
from bench.system import qemu
from tests.support.bed import stored_run, stored_trials
from tests.support.proxmox import EMPTY_QEMU
from tests.support.waiting import wait_until

both_ways = pytest.mark.parametrize("bed", ["local", "ssh"], indirect=True)
over_ssh = pytest.mark.parametrize("bed", ["ssh"], indirect=True)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces and other users need root")


def in_namespaces(flags, set_up, *arguments, **environment):
    script = f'{set_up} && exec "$@"'
    command = ["unshare", *flags.split(), "sh", "-c", script, "sh", sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


@pytest.fixture
def plain_qemu():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "qmp")
        with subprocess.Popen([*EMPTY_QEMU, "-qmp", f"unix:{path},server=on,wait=off"]) as process:
            wait_until(path.exists, "QEMU to listen")
            yield path
            process.kill()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="pinning shows only with two CPUs")
@pytest.mark.parametrize("trouble", ["answers nonsense", "is gone"])
def test_a_qemu_whose_socket_fails_is_not_restored(bed, bench_here, plain_qemu, trouble):
    thread = qemu.Qemu.on_socket(str(plain_qemu)).threads(LocalHost())["vcpu:0"].id
    before, cpu = os.sched_getaffinity(thread), min(os.sched_getaffinity(0))
    steps = [{"name": "pin", "apply": [bed.setting("a", 2), {"vcpu_affinity": {"qmp": str(plain_qemu), "cpus": cpu}}]}]
    bed.hold_at("trial 2 1")
    run = bed.start("run", bed.scenario(steps=steps), "--yes")
    bed.wait_until_held()
    real = plain_qemu.rename(plain_qemu.with_name("real"))
    with socket.socket(socket.AF_UNIX) as impostor:
        if trouble == "answers nonsense":
            impostor.bind(str(plain_qemu))
            impostor.listen()
            threading.Thread(target=answer_nonsense, args=[impostor], daemon=True).start()
        bed.let_go()
        said = run.communicate()[1]
        assert (run.returncode, "Restored" in said, "vCPU 0 affinity should be" in said) == (3, False, True)
        assert bed.values == ("1", "1") and os.sched_getaffinity(thread) == {cpu}
        assert subprocess.run(["sh", bed.state_dir / "undo-local.sh"], capture_output=True).returncode == 3
    real.replace(plain_qemu)
    bench_here("restore")
    assert os.sched_getaffinity(thread) == before and bed.is_released


def answer_nonsense(server):
    while True:
        try:
            with server.accept()[0] as client:
                client.sendall(b"hello\n")
        except OSError:
            return


class Number(Knob):
    """A plugin as 159cb29 documented it."""

    name = "number"
    arguments = Arguments
    needs_root = False
    transient = False

    def find(self, host, arguments):
        return [Change(Setting(self.name, "n", transient=self.transient), "5")]

    def read(self, host, settings):
        return {each: Reading(str(int(Path("n").read_text()))) for each in settings if Path("n").exists()}

    def write_command(self, setting, value):
        return f"[ ! -e jammed ] && echo {value} > n"


@pytest.fixture
def number(bed, monkeypatch):
    monkeypatch.setitem(all_knobs(), "number", Number())
    Path("n").write_text("4\n")
    return bed.scenario(steps=[{"name": "up", "apply": [bed.setting("a", 2), {"number": {}}, bed.setting("b", 2)]}])


def test_a_knob_that_raises_does_not_stop_the_rest_of_a_restore(bed, number, bench_here):
    bed.on("trial 2 2", "echo n/a > n; touch jammed")
    assert "ValueError" in bench_here("run", number, "--yes", code=3).stderr
    assert bed.values == ("1", "1")
    Path("jammed").unlink()
    bench_here("restore")
    assert Path("n").read_text() == "4\n" and bed.is_released


def test_the_journalled_command_serves_once_a_knob_is_uninstalled(bed, number, bench_here, monkeypatch):
    bed.on("trial 2 2", "touch jammed")
    bench_here("run", number, "--yes", code=3)
    Path("jammed").unlink()
    monkeypatch.delitem(all_knobs(), "number")
    assert "no knob 'number'" in bench_here("restore", code=3).stderr
    assert Path("n").read_text() == "4\n"
    assert "released as it is" in bench_here("restore", "--accept").stderr
    assert bed.is_released and stored_run().restored


@pytest.mark.parametrize(("transient", "code"), [(True, 1), (False, 3)])
def test_a_setting_that_a_plugin_leaves_out_is_gone_only_if_transient(
    bed, number, bench_here, monkeypatch, transient, code
):
    monkeypatch.setattr(Number, "transient", transient)
    bed.on("trial 2 2", "rm n; touch jammed")
    bench_here("run", number, "--yes", code=code)
    assert bed.is_released == transient


def test_two_runs_never_hold_one_setting_whatever_their_folders(bed, bench_here):
    elsewhere = {"BENCH_STATE_DIR": str(bed.folder / "other-state"), "BENCH_DB": "other.db"}
    bed.hold_at("trial 1 1")  # it has changed nothing yet
    first = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    assert "held by run 1 of" in bench_here("run", bed.scenario(), "--yes", env=elsewhere, code=2).stderr
    bed.let_go()
    assert first.wait() == 0
    bench_here("run", bed.scenario(), "--yes", env=elsewhere)
    assert not os.listdir(os.environ["_BENCH_CLAIMS"])


def test_a_dead_runs_setting_stays_claimed_under_any_knob_until_it_is_restored(bed, bench_here):
    elsewhere = {"BENCH_STATE_DIR": str(bed.folder / "other-state"), "BENCH_DB": "other.db"}
    bed.kill_at("trial 2 1", "run", bed.scenario(steps=[bed.file_step("up", a=2)]), "--yes")
    other = {"name": "up", "apply": [{"command": {"get": "cat a", "set": "printf $value > a", "value": "3"}}]}
    assert "still claimed" in bench_here("run", bed.scenario(steps=[other]), "--yes", env=elsewhere, code=3).stderr
    assert "was not checked" in bench_here("restore", env=elsewhere).stderr
    bench_here("restore")
    bench_here("run", bed.scenario(steps=[other]), "--yes", env=elsewhere)


@pytest.mark.parametrize(
    ("steps", "said"), [([], "is measuring local"), (["a"], "is changing other settings on local")]
)
def test_runs_that_share_a_host_are_both_warned(bed, steps, said):
    bed.hold_at("trial 1 1")
    first = bed.start("run", bed.scenario(steps=[bed.file_step(name, a=2) for name in steps]), "--yes")
    bed.wait_until_held()
    (bed.folder / "c").write_text("1")
    wait = f"touch began; until [ -e ended ]; do sleep 0.05; done; echo '{json.dumps({'iops': 1})}'"
    path = bed.scenario(
        steps=[bed.file_step("c", c=2)], workloads={"w": {"tool": "command", "run": wait, "timeout": "5m"}}
    )
    second = bed.start(
        "run", path, "--yes", env={**os.environ, "BENCH_STATE_DIR": "other-state", "BENCH_DB": "other.db"}
    )
    wait_until(Path("began").exists, "the second run's trial")
    bed.let_go()
    assert first.wait() == 0
    Path("ended").touch()
    assert said in second.communicate()[1] and second.returncode == 0
    assert "is changing other settings" in stored_run().warnings[-1]


@pytest.mark.parametrize("text", ["", "[1]", '{"holder": 3}', "$(touch ran)", "[" * 100_000])
def test_a_claim_is_only_data(bed, bench_here, text):
    claims = Path(os.environ["_BENCH_CLAIMS"])
    (claims / "bench-claim-x-local").write_text(text)
    os.mkfifo(claims / "bench-claim-y-local")
    bench_here("run", bed.scenario(), "--yes")
    assert not Path("ran").exists()


@as_root
@pytest.mark.parametrize("differs_by", ["name", "machine id"])
def test_another_machine_with_the_same_database_neither_restores_nor_resumes(bed, bench_here, differs_by):
    bed.kill_at("trial 3 2")
    Path("id").write_text("0123456789abcdef0123456789abcdef\n")
    set_up = (
        f"hostname another && mount -t tmpfs none {bed.state_dir}"
        if differs_by == "name"
        else "mount --bind id /etc/machine-id"
    )
    for command in (["restore"], ["restore", "--force"], ["resume", "--yes"]):
        done = in_namespaces("--uts --mount", set_up, *command, BENCH_STATE_DIR="empty")
        assert (done.returncode, "is another host now" in done.stderr) == (3, True), done.stderr
    assert "NOT RESTORED" in bench_here("list").stdout and bed.values == ("3", "2")


@as_root
def test_a_live_run_is_not_restored_from_another_pid_namespace_and_a_forced_restore_fences_it(bed):
    bed.hold_at("trial 2 2")
    run = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    refused = in_namespaces("--pid --fork --mount-proc", "true", "restore")
    assert (refused.returncode, "--force" in refused.stderr, bed.values) == (2, True, ("2", "2"))
    assert in_namespaces("--pid --fork --mount-proc", "true", "restore", "--force").returncode == 0
    events = bed.events
    bed.let_go()
    assert "no longer holds it" in run.communicate()[1] and run.returncode == 1
    assert (bed.events, bed.values, bed.is_released) == (events, ("1", "1"), True)
    assert [trial.status for trial in stored_trials()] == ["ok", "invalid"]


@both_ways
@pytest.mark.parametrize("deleted", ["undo-*.sh", "*"])
def test_without_its_journal_a_host_is_compared_with_the_stored_values(bed, bench_here, deleted):
    bed.kill_at("trial 3 2")
    for path in bed.state_dir.glob(deleted):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    said = bench_here("restore", code=3).stderr
    assert "get a should be 1 (it reads 3, as the run set it)" in said and not stored_run().restored
    only_the_host = ["--ssh", bed.sshd.destination] if bed.sshd else []
    if only_the_host:
        assert "nothing was checked" in bench_here("restore", *only_the_host, code=3).stderr
    bench_here("restore", "--force")
    assert bed.values == ("1", "1") and bed.is_released and stored_run().restored


@pytest.mark.parametrize("deleted", ["undo-*.sh", "*"])
@pytest.mark.parametrize("paused", [False, True])
def test_a_resume_never_takes_a_tuned_value_for_the_one_to_restore(bed, bench_here, deleted, paused):
    bed.kill_at("trial 2 2")
    bed.let_go()
    with open_store() as store:
        store.update_run(1, status="paused" if paused else "died")
    for path in bed.state_dir.glob(deleted):
        path.unlink()
    said = bench_here("resume", "--yes", code=3 if paused or deleted != "*" else 2).stderr
    assert "Restored" not in said and not stored_run().restored


@over_ssh
def test_a_host_without_its_lock_and_journal_is_not_said_to_have_nothing_to_restore(bed, bench_here):
    bed.kill_at("trial 3 2")
    for name in ("lock", "undo-box.sh"):
        (bed.state_dir / name).unlink()
    assert "nothing was checked" in bench_here("restore", "--ssh", bed.sshd.destination, code=3).stderr
    bench_here("restore", "--ssh", bed.sshd.destination, "--accept")
    assert not list(bed.state_dir.iterdir())


@as_root
def test_a_run_that_cannot_be_seen_holds_its_settings_even_without_a_lease(bed, monkeypatch):
    monkeypatch.setenv("BENCH_LEASE", "off")
    bed.hold_at("trial 1 1")
    first = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    elsewhere = {"BENCH_STATE_DIR": str(bed.folder / "other-state"), "BENCH_DB": "other.db"}
    second = in_namespaces("--pid --fork --mount-proc", "true", "run", bed.scenario(), "--yes", **elsewhere)
    assert (second.returncode, "held by run 1" in second.stderr) == (2, True)
    bed.let_go()
    assert first.wait() == 0


@as_root
def test_in_another_network_namespace_a_restore_needs_force(bed):
    bed.kill_at("trial 3 2")
    refused = in_namespaces("--net", "true", "restore")
    assert (refused.returncode, "another network namespace" in refused.stderr, bed.values) == (3, True, ("3", "2"))
    assert in_namespaces("--net", "true", "restore", "--force").returncode == 0
    assert bed.values == ("1", "1") and bed.is_released and stored_run().restored


def test_each_slow_write_of_a_round_trip_has_the_whole_time_limit():
    commands, files = ([Setting(knob, str(number)) for number in range(4)] for knob in ("command", "file"))
    assert [time_limit(batch) for batch in (commands, files, [*files, commands[0]])] == [1200, 300, 300]
    assert time_limit([Setting("command", "a", restart="the box")]) is None


def test_a_live_run_whose_state_folder_is_emptied_still_restores(bed, bench_here):
    bed.on("trial 3 2", f"rm {bed.state_dir}/undo-* {bed.state_dir}/lock {bed.state_dir}/bench-*")
    assert "Restored and read back" in bench_here("run", bed.scenario(), "--yes", code=1).stderr
    assert bed.values == ("1", "1") and bed.is_released


@both_ways
@pytest.mark.parametrize("database", ["elsewhere", "deleted"])
def test_restore_finds_a_run_without_being_given_its_database(bed, bench_here, database):
    bed.kill_at("trial 3 2", "run", bed.scenario(), "--yes", "--db", "mine/other.db")
    if database == "deleted":
        shutil.rmtree("mine")
        shutil.rmtree(Path(os.environ["BENCH_STATE_DIR"], "spool"))
    assert "were not checked" in bench_here("restore").stderr
    assert bed.values == ("1", "1") and bed.is_released
    assert "Nothing to restore" in bench_here("restore").stderr


@both_ways
@pytest.mark.parametrize("content", ["'" * 2800 + "x" * 8200, "'" * 16384, "\\" * 16384, "main"], ids=len)
def test_a_file_of_any_content_comes_back(bed, bench_here, content):
    Path("c").write_text(content)
    bed.on("trial 2 1", "cp c seen")
    bench_here("run", bed.scenario(steps=[bed.file_step("x", a=2, c="[main]")]), "--yes")
    assert (Path("seen").read_text(), Path("c").read_text()) == ("[main]", content)


@as_root
def test_on_a_full_disk_a_file_keeps_its_content(bed):
    Path("disk").mkdir()
    path = bed.scenario(steps=[bed.file_step("x", **{"disk/c": "x" * 9000})])
    script = """mount -t tmpfs -o size=16k none disk; echo old > disk/c; cat /dev/zero > disk/filler 2>/dev/null
        "$@"; echo $?; cat disk/c"""
    command = ["unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-m", "bench", "run", path, "--yes"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("\n1\nold\n") and "No space left" in done.stderr


def test_a_release_removes_only_benchs_own_files(bed, bench_here):
    bed.state_dir.mkdir()
    mine = ["bench-notes.txt", "busy", "notes.new", "timer.py", "undo-local.sh.bak", "undo-mine.sh"]
    for name in mine:
        (bed.state_dir / name).write_text("mine\n")
    bench_here("run", bed.scenario(), "--yes")
    assert sorted(os.listdir(bed.state_dir)) == mine
    (bed.state_dir / "lock").write_text("mine\n")
    assert "is not bench's" in bench_here("run", bed.scenario(), "--yes", code=2).stderr
    bench_here("restore")
    assert (bed.state_dir / "lock").read_text() == "mine\n"


def test_persist_undoes_to_the_value_before_the_run(bed, bench_here):
    Path("b").write_text("2")
    bed.on("after a=5", "printf 10 > b", times=99)
    bench_here("run", bed.scenario(steps=[bed.step("first", a=5), bed.step("second", b=7)]), "--yes")
    bench_here("persist", "1:second", "--out", "out")
    for script, values in (("apply", ("5", "7")), ("undo", ("1", "2"))):
        subprocess.run(["sh", f"out/local/{script}.sh"], check=True, capture_output=True)
        assert bed.values == values
