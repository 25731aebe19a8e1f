"""However a run ends, the host comes back and the results stay."""

import os
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from bench.changes import restore as restoring
from bench.changes.hold import Hold
from bench.cli import terminal
from bench.model.errors import BenchError
from bench.store import Store
from tests.support.bed import has_ended, status, stored_run, stored_trials
from tests.support.waiting import wait_until

over_ssh = pytest.mark.parametrize("bed", ["ssh"], indirect=True)
# Before a write, between the two writes of a step, in a trial, and in the restore; with the trials finished by then.
STAGES = {"before a=2": 1, "after a=2": 1, "trial 3 2": 2, "after b=1": 3}


@pytest.mark.parametrize("stage", STAGES)
def test_after_sigkill_restore_puts_everything_back(bed, bench_here, stage):
    held = bed.kill_at(stage)
    if stage.startswith("trial"):
        wait_until(lambda: has_ended(held), "the tool to end with bench")
    assert stored_run().status == "died"
    bench_here("run", bed.scenario(), "--yes", "--db", "other.db", code=3)
    bed.let_go()
    bench_here("restore")
    assert has_ended(held)
    assert bed.values == ("1", "1")
    assert bed.is_released
    assert stored_run().restored
    assert len(stored_trials()) == STAGES[stage]
    assert sqlite3.connect("results/bench.db").execute("pragma integrity_check").fetchone() == ("ok",)


@over_ssh
@pytest.mark.parametrize("stage", STAGES)
def test_a_cut_connection_is_made_again_and_the_run_finishes(bed, stage):
    bed.hold_at(stage)
    run = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    bed.sshd.cut_connections()
    bed.let_go()
    assert run.wait() == 0, run.stderr.read()
    good = [trial.measurement.metrics[0].value for trial in stored_trials() if trial.status == "ok"]
    assert good == [101, 202, 302]
    assert bed.values == ("1", "1")
    assert bed.is_released


@over_ssh
def test_a_host_that_stays_away_is_restored_later(bed, bench_here):
    bed.hold_at("trial 2 2")
    run = bed.start("run", bed.scenario(), "--yes", env={**os.environ, "BENCH_HOST_TIMEOUT": "1s"})
    bed.wait_until_held()
    bed.sshd.stop()
    assert run.wait() == 3
    assert "tool set a" in run.stderr.read()
    bench_here("restore", code=3)
    bed.sshd.start()
    bench_here("restore")
    assert bed.values == ("1", "1")
    _, failed, restored = Path("results/logs/bench-1.log").read_text().split("Restoring after run 1")
    assert "error: box is not restored" in failed and "Restored" not in failed
    assert restored.endswith("Restored and read back: box.\n")


@over_ssh
def test_a_host_is_restored_from_its_own_journal_without_the_database(bed, bench_here):
    bed.kill_at("trial 3 2")
    bench_here("restore", "--ssh", bed.sshd.destination, "--db", "none.db")
    assert bed.values == ("1", "1")
    assert bed.is_released
    (bed.folder / "a").write_text("7")
    assert "Restored and read back" not in bench_here("restore").stderr
    assert bed.values == ("7", "1"), "a later change is not undone"
    assert stored_run().restored


def test_the_undo_script_restores_and_releases_without_bench(bed):
    bed.kill_at("trial 3 2")
    subprocess.run(["sh", bed.state_dir / "undo-local.sh"], check=True, env={"PATH": os.defpath})
    assert bed.values == ("1", "1")
    assert bed.is_released


@pytest.mark.parametrize("by_script", [False, True])
def test_a_value_moved_in_passing_is_restored_before_its_own_step_has_come(bed, bench_here, by_script):
    bed.on("after a=2", "printf 5 > b")
    bed.kill_at("trial 2 5", "run", bed.scenario(steps=[bed.step("profile", a=2), bed.step("finer", b=9)]), "--yes")
    if by_script:
        subprocess.run(["sh", bed.state_dir / "undo-local.sh"], check=True)
    else:
        bench_here("restore")
    assert bed.values == ("1", "1")


def test_a_value_that_the_owner_changed_after_the_crash_is_left_alone(bed, bench_here):
    bed.kill_at("trial 2 1", "run", bed.scenario(steps=[bed.step("x", a=2), bed.step("y", b=9)]), "--yes")
    (bed.folder / "b").write_text("7")
    bench_here("restore")
    assert bed.values == ("1", "7")


def test_this_machine_is_restored_even_if_the_database_is_ruined(bed, bench_here):
    bed.kill_at("trial 3 2")
    for path in (bed.folder / "results").glob("bench.db*"):
        path.write_bytes(b"ruined" * 1000)
    bench_here("restore", code=2)
    assert bed.values == ("1", "1")


def test_resume_takes_up_a_killed_run_at_its_first_unfinished_trial(bed, bench_here):
    bed.kill_at("trial 2 2")
    assert "left local changed" in bench_here("resume", code=2).stderr
    bench_here("resume", "--yes")
    assert [trial.measurement.metrics[0].value for trial in stored_trials()] == [101, 202, 302]
    assert bed.values == ("1", "1")
    assert "complete" in bench_here("resume").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_tool_keeps_the_trials_and_restores(bed, number):
    bed.hold_at("trial 3 2")
    run = bed.start("run", bed.scenario(), "--yes")
    tool = bed.wait_until_held()
    run.send_signal(number)
    assert run.wait() == 130
    assert has_ended(tool)
    assert bed.values == ("1", "1")
    assert (stored_run().status, len(stored_trials())) == ("interrupted", 2)


def test_a_signal_does_not_break_into_the_restore(bed):
    bed.hold_at("before b=1")
    run = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    run.send_signal(signal.SIGINT)
    bed.let_go()
    assert run.wait() == 0
    assert bed.values == ("1", "1")


def test_a_second_signal_does_not_call_off_the_restore(bed, bench_here, monkeypatch):
    take_over = restoring.take_over

    def take_over_under_fire(*arguments):
        signal.raise_signal(signal.SIGINT)
        return take_over(*arguments)

    monkeypatch.setattr(restoring, "take_over", take_over_under_fire)
    bench_here("run", bed.scenario(), "--yes")
    assert bed.values == ("1", "1")


def test_ctrl_c_held_down_still_ends_restored_with_its_exit_code(bed):
    bed.hold_at("trial 3 2")
    run = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    while run.poll() is None:
        run.send_signal(signal.SIGINT)
        time.sleep(0.01)
    assert (run.returncode, bed.values) == (130, ("1", "1"))


def refuse(*_):
    raise BenchError("No space left on device.")


def test_a_lock_that_cannot_be_rewritten_does_not_stop_a_restore(bed, bench_here, monkeypatch):
    bed.kill_at("trial 3 2")
    monkeypatch.setattr(Hold, "_put_command", lambda *_: "echo No space left on device >&2; false")
    bench_here("restore")
    assert bed.values == ("1", "1")
    assert bed.is_released


def test_this_machine_is_restored_even_if_its_run_cannot_be_taken_up(bed, bench_here, monkeypatch):
    bed.kill_at("trial 3 2")
    monkeypatch.setattr(Store, "whole_run", refuse)
    bench_here("restore", code=3)
    assert bed.values == ("1", "1")


@over_ssh
def test_a_deleted_lock_does_not_pass_for_a_restored_host(bed, bench_here):
    bed.kill_at("trial 3 2")
    (bed.state_dir / "lock").unlink()
    bench_here("restore")
    assert bed.values == ("1", "1")
    assert bed.is_released


def test_a_run_that_is_being_restored_cannot_be_resumed(bed, bench_here):
    bed.kill_at("trial 3 2")
    (bed.folder / "held").unlink()
    bed.hold_at("before b=1")
    restore = bed.start("restore")
    bed.wait_until_held()
    assert f"Process {restore.pid} is restoring" in bench_here("resume", "--yes", code=2).stderr
    bed.let_go()
    assert restore.wait() == 0
    assert bed.values == ("1", "1")


def test_a_resume_that_was_overtaken_at_its_question_repeats_no_trial(bed, bench, bench_here, monkeypatch):
    bench_here("run", bed.scenario(steps=[bed.step("up", a=2)]), "--yes")
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    monkeypatch.setattr(terminal, "confirm", lambda _: bool(bench("resume", "--rounds", 1, "--yes")))
    assert "meanwhile" in bench_here("resume", "--rounds", 1, code=2).stderr
    assert len(stored_trials()) == 4


def test_a_closed_terminal_does_not_end_a_run(bed):
    bed.hold_at("trial 1 1")
    run = bed.start("run", bed.scenario(), "--yes")
    bed.wait_until_held()
    run.stdout.close()
    run.stderr.close()
    run.send_signal(signal.SIGHUP)
    bed.let_go()
    assert run.wait() == 0
    assert "[3/3]" in (bed.folder / "results/logs/bench-1.log").read_text()


def test_a_detached_run_holds_its_host_and_can_be_watched_and_stopped(bed, bench, bench_here):
    bed.hold_at("trial 3 2")
    assert "bench status" in bench("run", bed.scenario(), "--yes", "--detach").stdout
    bed.wait_until_held()
    now = status(bench_here)
    assert (now["status"], now["state"], now["trials_done"]) == ("running", "more", 2)
    assert "more" in bench_here("status").stdout
    for command in (["list"], ["show"], ["compare", "baseline", "both"]):
        assert bench_here(*command).stdout
    assert "held by run 1" in bench_here("run", bed.scenario(), "--yes", "--db", "other.db", code=2).stderr
    bench_here("restore", code=2)
    bench_here("resume", code=2)
    assert bed.values == ("3", "2")
    bench_here("stop")
    assert bed.values == ("1", "1")
    assert status(bench_here)["status"] == "interrupted"


def test_a_scratch_file_is_gone_after_sigkill(bed):
    workloads = {
        "disk": {"tool": "fio", "directory": str(bed.folder / "scratch"), "size": "1M", "rw": "read"},
        "w": {"tool": "command", "run": f"ls scratch > listed; sh {bed.folder}/tool trial"},
    }
    (bed.folder / "scratch").mkdir()
    bed.kill_at("trial 1 1", "run", bed.scenario(workloads=workloads, steps=[], measure=0.3))
    assert (bed.folder / "listed").read_text()
    wait_until(lambda: not list((bed.folder / "scratch").iterdir()), "the scratch file to go")
