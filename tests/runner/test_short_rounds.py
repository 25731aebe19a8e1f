"""`rounds: auto` on real hosts and tools. A cap on the rounds ends these runs, and not the clock."""

import json
import shlex
from collections import Counter

import pytest

from bench.planning import auto, probes, rounds, windows
from tests.support.bed import stored_run, stored_trials


def short(bed, most=5, **keys):
    return bed.scenario(**{"rounds": "auto", "max_rounds": most, "measure": "10s", **keys})


@pytest.fixture(autouse=True)
def no_probes(monkeypatch):
    monkeypatch.setattr(probes, "_FIRST_SHARE", 0)


def test_a_line_a_round_and_what_to_expect(bed, bench_here):
    done = bench_here("run", short(bed, 8), "--yes", "--budget", "1h")
    lines = [line for line in done.stderr.splitlines() if line.startswith("[")]
    assert len(lines) == 3 + 7 and lines[-1].startswith("[24/24] round 8")
    assert "The pilot expects about ±" in done.stderr and "would not be seen" in done.stdout
    run = stored_run()
    assert (run.status, run.rounds, run.planned_trials, run.auto_rounds) == ("done", 8, 24, True)
    assert bed.values == ("1", "1") and bed.is_released


def test_fio_gets_short_windows_and_flags_keep_theirs(bed, bench_here, monkeypatch):
    monkeypatch.setattr(rounds.Rounds, "fitted", lambda _, seconds, most: (most, 0))  # no time is filled
    disk = {"tool": "fio", "directory": str(bed.folder), "size": "8M", "rw": "randread"}
    path = short(bed, 3, workloads={"disk": disk}, warmup="0.3s", measure="1m", steps=[])
    bench_here("run", path)
    assert all(trial.measure < 20 and trial.measurement.samples for trial in stored_trials())
    bench_here("run", path, "--warmup", "0.2s", "--measure", "0.3s", "--budget", "1h")
    assert [(trial.warmup, trial.measure) for trial in stored_trials(2)] == [(0.2, 0.3)] * 3
    bench_here("run", path, "--rounds", 1, "--measure", "0.2s")
    assert not stored_run().auto_rounds


def test_a_killed_run_is_resumed_and_a_finished_one_extended(bed, bench_here):
    bed.on("trial 3 2", '[ "$(grep -cx "$1" events)" != 3 ] || { echo $$ > held; sleep 600; }', times=3)
    process = bed.start("run", short(bed, 4), "--yes", "--budget", "1h")
    bed.wait_until_held()
    process.kill()
    process.wait()
    assert "of its time left" in bench_here("resume", "--yes").stderr
    assert Counter(trial.round for trial in stored_trials()) == dict.fromkeys(range(1, 5), 3)
    bench_here("resume", "--yes", "--rounds", 2)
    assert (stored_run().rounds, len(stored_trials()), bed.values) == (6, 18, ("1", "1"))
    assert "number of rounds" in bench_here("resume", "--rounds", "auto", code=2).stderr


def test_a_state_that_fails_is_left_out_and_the_others_go_on(bed, bench_here):
    bed.on("trial 3 2", "exit 1", times=99)
    bench_here("run", short(bed, 3), "--yes", "--budget", "1h", code=1)
    assert Counter((trial.state, trial.status) for trial in stored_trials()) == {
        ("baseline", "ok"): 3,
        ("both", "ok"): 3,
        ("more", "failed"): 3,
    }


def test_a_point_that_starts_to_fail_is_left_out_at_its_third_trial(bed, bench_here, monkeypatch):
    monkeypatch.setattr(auto, "_GROWTH", 100)  # one long block
    workloads = {"w": {"tool": "command", "run": f"cd {bed.folder}; [ $(cat a) = 1 ] || mkdir once"}}
    path = short(bed, 12, workloads=workloads, steps=[bed.file_step("up", a=2)])
    assert "`bench rerun 1`" in bench_here("run", path, "--yes", "--budget", "1h", code=1).stderr
    assert {trial.round for trial in stored_trials() if trial.status == "failed"} == {2, 3, 4}


def test_only_a_budget_cuts_the_first_rounds(bed, bench_here):
    workloads = {"w": {"tool": "command", "run": "sleep 0.1"}}
    path = short(bed, 9, workloads=workloads, steps=[bed.file_step("up", a=2)], measure="0.01s")
    bench_here("run", path, "--yes")
    assert len(stored_trials()) == 8
    assert "ran out in round 1, which lacks trials of up" in bench_here("run", path, "-y", "--budget", "0.05s").stderr


def test_longer_windows_lengthen_a_commands_timeout(bed, bench_here, monkeypatch):
    workloads = {"w": {"tool": "command", "run": "sleep 0.2", "timeout": "0.1s"}}
    path = short(bed, 1, workloads=workloads, steps=[], measure="0.01s")
    monkeypatch.setattr(windows.Windows, "_measure", lambda *_: 60)
    bench_here("run", path, "--budget", "1h")


def test_a_budget_outranks_the_windows_of_flags_as_with_fixed_rounds(bed, bench_here):
    path = short(bed, workloads={"disk": {"tool": "fio", "directory": str(bed.folder)}}, steps=[])
    flags = ("--warmup", "10s", "--measure", "30s", "--budget", "20s")
    assert "10 s of warm-up" not in bench_here("plan", path, *flags).stdout
    assert "too short" in bench_here("plan", path, *flags, "--rounds", "auto", code=2).stderr
    assert "about 1 min 2" in bench_here("plan", path, "--warmup", "auto").stdout


def test_a_probe_holds_a_program_that_keeps_its_own_time(bed, bench_here, monkeypatch):
    monkeypatch.setattr(probes, "probe_seconds", lambda *_: 2.5)
    monkeypatch.setattr(probes, "affordable", lambda plan, seconds, spent, share: 0 if spent else 2)
    # The step pays from its fourth run in a row, and no short round has more than two.
    report = """tail -n 4 seen | grep -c 2 | sed 's/4/{"iops": 200}/; t; s/.*/{"iops": 100}/'"""
    workloads = {"w": {"tool": "command", "run": f"cd {bed.folder}; echo $(cat a) >> seen; {report}"}}
    monkeypatch.setattr("bench.runner.preflight.randbelow", lambda _: 1)
    path = short(bed, 20, workloads=workloads, steps=[bed.file_step("up", a=2)])
    said = bench_here("run", path, "--yes", "--budget", "1h").stderr
    held = {trial.state: trial.measurement.metrics[0].value for trial in stored_trials() if trial.status == "probe"}
    assert held == {"baseline": 100, "up": 200}
    assert "An effect arrives slowly in up" in said and "`bench rerun 1 --warmup 30s --budget 60m --yes`" in said


@pytest.mark.parametrize("asked", [3, "auto"])
def test_the_command_that_would_settle_it_runs(bed, bench_here, asked):
    # Each state goes through the same three figures, one step apart.
    figure = "$(( 1000 + 5 * $(cat a) + 9 * (($(wc -l < n$(cat a)) + $(cat a)) % 3) ))"
    workloads = {
        "w": {"tool": "command", "run": f'cd {bed.folder}; echo >> n$(cat a); echo "{{\\"iops\\": {figure}}}"'}
    }
    path = short(bed, 3, rounds=asked, workloads=workloads, steps=[bed.file_step("up", a=2)], measure="1m")
    advice = json.loads(bench_here("run", path, "--yes", "--json").stdout)["to_settle"]
    command = shlex.split(advice.rpartition(": ")[2])
    assert command[:4] == ["bench", "resume", "1", "--rounds"] and advice in bench_here("show").stdout
    bench_here(*command[1:])
    assert stored_run().rounds == 3 + int(command[4])


def test_visits_outlast_a_pack_and_a_csv_file(bed, bench_here):
    step = bed.file_step("up", a=2)
    step["apply"][0]["file"]["restart"] = "true"
    bench_here("run", short(bed, 6, steps=[step]), "--yes", "--allow", "restarts", "--budget", "1h")
    bench_here("pack", 1)
    bench_here("import", "run-1.benchpack")
    (bed.folder / "one.csv").write_text(bench_here("export", 1).stdout)
    bench_here("import", bed.folder / "one.csv")
    rows = [json.loads(bench_here("compare", f"{n}:baseline", f"{n}:up", "--json").stdout)["rows"] for n in (1, 2, 3)]
    assert len({each[0]["visits"] for each in rows}) == 1 and rows[0][0]["visits"] >= 2
    assert all(stored_run(number).auto_rounds for number in (2, 3))
