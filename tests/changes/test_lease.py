"""A host whose controller is gone puts itself back. tests/lab has the cut link and the reboot."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.bed import has_ended, stored_run, stored_trials
from tests.support.waiting import wait_until

both_ways = pytest.mark.parametrize("bed", ["local", "ssh"], indirect=True)
over_ssh = pytest.mark.parametrize("bed", ["ssh"], indirect=True)


@pytest.fixture(autouse=True)
def short_lease(own_places, monkeypatch):
    monkeypatch.setenv("BENCH_LEASE", "3s")


def receipt(bed):
    def read():
        return "".join(text for path in bed.state_dir.glob("*.receipt") if (text := path.read_text()).endswith("end\n"))

    return wait_until(read, "the lease to run out")


@both_ways
def test_after_sigkill_the_host_puts_itself_back_and_leaves_a_receipt(bed, bench_here):
    bed.kill_at("trial 3 2")
    receipt(bed)
    assert bed.values == ("1", "1")
    assert not bed.is_released and not stored_run().restored
    assert "undone, not read back" in bench_here("status").stdout
    assert len(json.loads(bench_here("status", "--json").stdout)[0]["receipts"][bed.host]["undone"]) == 2
    events, said = bed.events, bench_here("restore").stderr
    assert "undone, not read back" in said and "Restored and read back" in said
    assert bed.events == events and stored_run().restored
    assert not list(bed.state_dir.iterdir()) and not os.listdir(os.environ["_BENCH_CLAIMS"])


@pytest.mark.parametrize("command", ["run", "resume"])
def test_the_next_run_or_resume_verifies_the_host_and_goes_on(bed, bench_here, command):
    bed.kill_at("trial 3 2")
    receipt(bed)
    bed.let_go()
    bench_here("plan", bed.scenario())
    assert not bed.is_released
    bench_here(command, *[bed.scenario()] * (command == "run"), "--yes")
    assert [trial.measurement.metrics[0].value for trial in stored_trials(stored_run().number)] == [101, 202, 302]
    assert bed.values == ("1", "1") and bed.is_released and stored_run(1).restored


@both_ways
def test_a_file_that_someone_edited_is_left_and_listed(bed, bench_here):
    bed.on("trial 2 2", "printf theirs > b")
    bed.kill_at("trial 2 2", "run", bed.scenario(steps=[bed.file_step("both", a=2, b=2)]), "--yes")
    receipt(bed)
    assert bed.values == ("1", "theirs")
    assert f"someone had edited it: {bed.folder}/b" in bench_here("status").stdout
    for command in (["run", bed.scenario(), "--yes"], ["resume", "--yes"], ["restore"]):
        said = bench_here(*command, code=3).stderr
    assert f"{bed.folder}/b should be 1 (someone has edited it" in said
    bench_here("restore", "--accept")
    assert bed.values == ("1", "theirs") and bed.is_released


def test_a_value_that_the_owner_gave_after_the_lease_is_not_overwritten(bed, bench_here):
    bed.kill_at("trial 3 2")
    receipt(bed)
    Path("a").write_text("7")
    assert "get a should be 1 (someone has edited it" in bench_here("restore", code=3).stderr
    bench_here("restore", "--accept")
    assert bed.values == ("7", "1") and bed.is_released


@pytest.mark.parametrize("shell", ["bash", "ksh"])
def test_the_lease_and_the_restore_work_with_any_shell_as_sh(bed, bench_here, monkeypatch, shell):
    Path("bin").mkdir()
    Path("bin/sh").symlink_to(shutil.which(shell))
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    bed.kill_at("trial 3 2")
    receipt(bed)
    assert bed.values == ("1", "1")
    assert "Restored and read back" in bench_here("restore").stderr and bed.is_released


def test_a_dead_runs_lease_leaves_a_later_runs_journal_alone(bed, monkeypatch):
    monkeypatch.setenv("BENCH_LEASE", "10m")
    bed.kill_at("trial 1 1")
    (bed.state_dir / "lock").unlink()
    (watcher,) = bed.state_dir.glob("*.watcher.*")
    for name in ("hook", "held"):
        Path(name).unlink()
    bed.hold_at("trial 2 2")
    later = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    own, _, mark = watcher.name.partition(".watcher.")
    next(bed.state_dir.glob(f"{own}.lease.*")).rename(bed.state_dir / f"{own}.lease.0.test")
    os.kill(int(mark.partition(".")[0]), signal.SIGURG)
    receipt(bed)
    assert bed.values == ("2", "2")
    bed.let_go()
    assert later.wait() == 0


def test_a_command_that_hangs_does_not_keep_the_lease_from_undoing_the_rest(bed):
    bed.on("before a=1", "until [ -e go ]; do sleep 0.05; done", times=9)
    bed.kill_at("trial 3 2")
    journal = bed.state_dir / "undo-local.sh"
    journal.write_text(journal.read_text().replace(" 300 ;; esac", " 1 ;; esac"))
    assert "failed sh" in receipt(bed)
    assert bed.values == ("3", "1")


def test_it_waits_for_a_write_under_way(bed):
    bed.kill_at("before b=2")
    wait_until(lambda: list(bed.state_dir.glob("*.receipt")), "the lease to run out")
    assert bed.values == ("2", "1")
    bed.let_go()
    receipt(bed)
    assert bed.values == ("1", "1")


@both_ways
def test_a_controller_that_comes_back_late_writes_nothing_more(bed):
    bed.hold_at("trial 2 2")
    workloads = {"w": {"tool": "command", "host": bed.host, "run": f"sh {bed.folder}/tool trial", "timeout": "5m"}}
    run = bed.start("run", bed.scenario(workloads=workloads), "--yes")
    tool = bed.wait_until_held()
    run.send_signal(signal.SIGSTOP)
    receipt(bed)
    assert has_ended(tool) and bed.values == ("1", "1")
    events = bed.events
    run.send_signal(signal.SIGCONT)
    said = run.communicate()[1]
    assert (run.returncode, bed.events, bed.is_released) == (1, events, True)
    assert "lease ran out" in said and "Restored and read back" in said
    assert [trial.state for trial in stored_trials() if trial.status == "ok"] == ["baseline"]


@both_ways
@pytest.mark.parametrize("slow", ["trial 2 2", "before b=2"])
def test_a_slow_run_keeps_its_lease(bed, bench_here, slow):
    bed.on(slow, "sleep 9")
    workloads = {"w": {"tool": "command", "host": bed.host, "run": f"sh {bed.folder}/tool trial", "timeout": "5m"}}
    bench_here("run", bed.scenario(workloads=workloads), "--yes")
    assert [trial.measurement.metrics[0].value for trial in stored_trials()] == [101, 202, 302]


def test_nothing_is_sent_to_a_host_inside_a_window(bed, bench_here):
    leases = f"ls {bed.state_dir} | grep lease >> leases"
    bed.on("trial 2 1", f"{leases}; sleep 3; {leases}")
    bench_here("run", bed.scenario(steps=[bed.step("up", a=2)], measure="1m"), "--yes")
    first, second = Path("leases").read_text().split()
    assert first == second and int(first.split(".")[-2]) >= 63


@over_ssh
@pytest.mark.parametrize("changes", [True, False])
def test_a_remote_scratch_file_is_removed(bed, changes):
    scratch = bed.folder / "scratch"
    scratch.mkdir()
    workloads = {
        "disk": {"tool": "fio", "host": "box", "directory": str(scratch), "size": "1M", "rw": "read"},
        "w": {
            "tool": "command",
            "host": "box",
            "run": f"ls {scratch} > {bed.folder}/listed; sh {bed.folder}/tool trial",
        },
    }
    bed.kill_at(
        "trial 1 1",
        "run",
        bed.scenario(workloads=workloads, steps=[bed.step("up", a=2)] * changes, measure=0.3),
        "--yes",
    )
    assert Path("listed").read_text()
    wait_until(lambda: not list(scratch.iterdir()), "the scratch file to go")


def test_exit_3_ends_the_lease_and_off_never_starts_one(bed, bench_here, monkeypatch):
    bed.on("before b=1", "[ -e mended ] || exit 1", times=99)
    bench_here("run", bed.scenario(), "--yes", code=3)
    assert not list(bed.state_dir.glob("*.lease.*"))
    wait_until(lambda: not list(bed.state_dir.glob("*.watcher.*")), "the watcher to end")
    Path("mended").touch()
    bench_here("restore")
    monkeypatch.setenv("BENCH_LEASE", "off")
    assert "The lease is off" in bench_here("plan", bed.scenario()).stdout
    bed.on("trial 3 2", f"ls {bed.state_dir} > listed", times=99)
    bench_here("run", bed.scenario(), "--yes")
    assert "lease" not in Path("listed").read_text()


@pytest.mark.parametrize("text", ["soon", "0"])
def test_a_lease_that_is_no_time_is_refused(bed, bench_here, monkeypatch, text):
    monkeypatch.setenv("BENCH_LEASE", text)
    assert "BENCH_LEASE" in bench_here("run", bed.scenario(), "--yes", code=2).stderr


def test_the_plan_says_what_the_lease_cannot_cover(bed, bench_here):
    shown = bench_here("plan", bed.scenario()).stdout
    assert "for 3 s puts itself back" in shown and "does not outlive a reboot of local" in shown


@pytest.mark.parametrize("lease", ["10m", "off"])
def test_the_timed_undo_brings_back_a_link_that_a_change_cut(two_hosts, bed, bench_here, monkeypatch, lease):
    """With more saved settings than a command line could hold."""
    host, server = two_hosts
    monkeypatch.setenv("BENCH_LEASE", lease)
    monkeypatch.setenv("BENCH_UNDO_TIMEOUT", "3s")
    Path("many").mkdir()
    for number in range(20):
        Path(f"many/{number}").write_text("'" * 2000)
    destination = server.listen_for(host)
    flags = f"/sys/class/net/{server.interface}/flags"
    cut = {"get": f"cat {flags}", "set": f"echo $value > {flags}", "value": "0x1002", "drops_link": True}
    step = {"name": "cut", "host": "far", "apply": [{"file": {f"{bed.folder}/many/*": "1"}}, {"command": cut}]}
    path = bed.scenario(hosts={"far": {"ssh": destination}}, steps=[step])
    assert "undid it by itself" in bench_here("run", path, "--yes", "--allow", "restarts", code=1).stderr
    assert server.run(f"cat {flags}") == "0x1003" and Path("many/7").read_text() == "'" * 2000
    assert stored_run().restored


@pytest.mark.parametrize("stage", ["before a=2", "after a=2", "trial 2 5", "before b=9", "trial 2 9", "after a=1"])
@pytest.mark.parametrize("by_hand", [False, True])
def test_the_undo_script_alone_mends_what_writes_and_their_undos_moved(bed, monkeypatch, stage, by_hand):
    monkeypatch.setenv("BENCH_LEASE", "10m" if by_hand else "1s")
    Path("b").write_text("7")
    bed.on("after a=2", "printf 5 > b", times=99)
    bed.on("after a=1", "printf 0 > b", times=99)
    bed.kill_at(stage, "run", bed.scenario(steps=[bed.step("profile", a=2), bed.step("finer", b=9)]), "--yes")
    bed.let_go()
    if by_hand:
        subprocess.run(["sh", bed.state_dir / "undo-local.sh"], check=True, capture_output=True)
    else:
        receipt(bed)
    assert bed.values == ("1", "7")
