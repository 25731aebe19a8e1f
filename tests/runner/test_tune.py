"""`bench tune` on real hosts and tools. A cap on the rounds ends these runs, and not the clock."""

import csv
import io
import json
import signal
from collections import Counter
from pathlib import Path

import pytest

import bench
from tests.support.bed import status, stored_run, stored_trials

FLAGS = ("--yes", "--budget", "1h", "--max-rounds", 3)


def searching(bed, each=None, **keys):
    """The throughput is a x 100 + b, so `a` matters and `b` hardly does."""
    each = each or {"first": [1, 2, 3], "second": [2]}
    items = [bed.setting(name, f"${var}") for name, var in zip("ab", each, strict=False)]
    search = {"host": bed.host, "each": each, "apply": items}
    return bed.scenario(**{"steps": [], "goal": {"maximize": "throughput"}, "search": search, **keys})


def tune(bench_here, path, *more, code=0):
    return json.loads(bench_here("tune", path, *FLAGS, "--json", *more, code=code).stdout)


def test_the_result_is_an_ordinary_run_of_fresh_rounds(bed, bench_here):
    result = tune(bench_here, searching(bed))
    assert result["winner"] == {"first": "3"} and result["best"]["state"] == "first"
    assert result["search"]["values"] == {"first": ["2", "3"], "second": ["2"]}  # 1 is in place already
    assert [state.name for state in stored_run().states] == ["baseline", "first"]
    assert Counter(trial.status for trial in stored_trials()) == {"search": 12, "ok": 6}
    assert bed.values == ("1", "1") and bed.is_released
    row = json.loads(bench_here("compare", "baseline", "tuned", "--json").stdout)["rows"][0]
    assert (row["n_new"], row["change"]) == (3, pytest.approx(301 / 101 - 1))
    assert "first" in bench_here("persist", "--out", "kept").stdout

    bench_here("pack", 1, "--out", "run.benchpack")
    Path("run.csv").write_text(exported := bench_here("export", 1).stdout)
    rows = [row for row in csv.DictReader(io.StringIO(exported)) if row["status"] == "search"]
    assert {row["kind"] for row in rows} == {"candidate"} and '{"first": "3"}' in {row["swept"] for row in rows}
    for number, file in enumerate(("run.benchpack", "run.csv"), 2):
        bench_here("import", file)
        shown = json.loads(bench_here("show", number, "--json", "--maximize", "throughput").stdout)
        assert (shown["winner"], shown["search"]["trials"]) == (result["winner"], 12)
        assert [each["name"] for each in shown["states"]] == ["baseline", "first"]
    assert "`set` of step first" in bench_here("rerun", 2, code=2).stderr


def test_a_winner_meets_the_requirement_and_stands_on_the_last_step(bed, bench_here):
    path = searching(bed, {"first": [2, 3]}, steps=[bed.step("own", b=50)])
    assert tune(bench_here, path, "--require", "throughput < 300")["winner"] == {"first": "2"}
    assert [state.steps for state in stored_run().states] == [(), ("own",), ("own", "first")]


def test_nothing_beats_what_you_have(bed, bench_here):
    done = bench_here("tune", searching(bed, {"first": [2]}), *FLAGS, "--minimize", "throughput")
    assert done.stdout.splitlines()[-1].startswith("Nothing beats what you have")
    assert json.loads(bench_here("show", "--json").stdout)["winner"] is None


def test_what_is_refused_or_fails_is_ruled_out_and_the_search_goes_on(bed, bench_here):
    bed.on("before a=4", "echo too large >&2; exit 1", times=99)
    bed.on("trial 3 1", "echo it crashed >&2; exit 1", times=99)
    result = tune(bench_here, searching(bed, {"first": [2, 3, 4]}), "--max-rounds", 4)
    reasons = {each["candidate"]: each["reason"] for each in result["search"]["ruled_out"]}
    assert result["winner"] == {"first": "2"} and "it crashed" in reasons["first=3"]
    assert reasons["first=4"].endswith("too large.") and not any("failed" in each for each in result["warnings"])
    assert bed.values == ("1", "1")


def test_a_search_ends_once_every_value_is_ruled_out(bed, bench_here):
    bed.on("before a=2", "exit 1", times=99)
    result = tune(bench_here, searching(bed, {"first": [2]}), "--max-rounds", 3)
    assert result["winner"] is None and result["search"]["trials"] == 5
    assert result["summary"] == ["No candidate could be measured, so there is no winner."]


def test_a_service_that_does_not_start_is_started_again_as_it_was(bed, bench_here):
    restart = f"cd {bed.folder}; rm -f up; [ $(cat a) != 3 ] && cp a up"
    (bed.folder / "up").write_text("1")
    item = {"file": {"path": str(bed.folder / "a"), "value": "$first", "restart": restart}}
    workloads = {"w": {"tool": "command", "run": f'up=$(cat {bed.folder}/up) && echo "{{\\"throughput\\": $up}}"'}}
    path = searching(bed, workloads=workloads, search={"each": {"first": [2, 3]}, "apply": [item]})
    assert "--allow restarts" in tune(bench_here, path, code=2)["errors"][0]
    result = tune(bench_here, path, "--allow", "restarts", "--max-rounds", 4)
    (ruled_out,) = result["search"]["ruled_out"]
    assert result["winner"] == {"first": "2"} and "did not start" in ruled_out["reason"]
    assert (bed.folder / "up").read_text() == "1"


def test_a_workload_that_dies_for_good_condemns_no_value(bed, bench_here):
    (bed.folder / "hook").write_text('[ "$(grep -c ^trial events)" -lt 3 ] || [ "${1%% *}" != trial ] || exit 1\n')
    result = tune(bench_here, searching(bed), code=1)
    assert "worked last fails too" in result["errors"][0] and result["search"]["ruled_out"] == []
    (bed.folder / "hook").unlink()
    bench_here("resume", "--yes")
    assert stored_run().search.pick == {"first": "3"}


@pytest.mark.parametrize("trials", [4, 14])
def test_killed_in_the_search_or_its_confirmation_it_restores_and_resumes(bed, bench_here, trials):
    hold = (
        f'[ "${{1%% *}}" != trial ] || [ "$(grep -c ^trial events)" != {trials} ] || {{ echo $$ > held; sleep 600; }}'
    )
    (bed.folder / "hook").write_text(hold + "\n")
    process = bed.start("tune", searching(bed), *FLAGS)
    bed.wait_until_held()
    assert status(bench_here)["trials_done"] == (3 if trials == 4 else 1)
    process.send_signal(signal.SIGKILL)
    process.wait()
    bench_here("restore")
    assert bed.values == ("1", "1") and bed.is_released
    bench_here("resume", "--yes")
    assert Counter(trial.status for trial in stored_trials()) == {"search": 12, "ok": 6}
    assert json.loads(bench_here("show", "--json").stdout)["winner"] == {"first": "3"}


def test_what_can_be_known_is_said_before_anything_changes(bed, bench_here):
    path = searching(bed)
    planned = bench_here("plan", path).stdout
    assert "6 candidates" in planned and "first=3: local:" in planned and "first=1: left out" in planned
    assert "2 candidates" in bench_here("plan", path, "--skip", "first").stdout
    assert "--budget" in bench_here("tune", path, "--yes", code=2).stderr
    assert "needs a goal" in tune(bench_here, searching(bed, goal={}), code=2)["errors"][0]
    assert "has no `search:`" in tune(bench_here, bed.scenario(), code=2)["errors"][0]
    assert bed.events == []
    assert "`bench tune` runs it" in bench_here("run", searching(bed), "--yes").stderr
    assert stored_run().search is None


def test_the_report_shows_what_was_tried_and_redacts_it(bed, bench_here):
    run = 'echo "{\\"throughput\\": ${#NAME}, \\"latency_p99\\": 5}"; [ "$NAME" != okapi-gone ]'
    search = {"each": {"name": ["zebrafinch-long", "okapi-gone"]}, "with": {"w": {"env_NAME": "$name"}}}
    path = searching(bed, workloads={"w": {"tool": "command", "run": run, "env_NAME": "ab"}}, search=search)
    assert tune(bench_here, path, "--require", "latency_p99 < 9")["winner"] == {"name": "zebrafinch-long"}
    bench_here("report", "--redact", "--out", "hidden")
    texts = "".join(path.read_text() for path in Path("hidden").iterdir() if path.suffix != ".png")
    assert "What was tried" in texts and "The winner is name=" in texts and "ruled out" in texts
    assert "zebrafinch" not in texts and "okapi" not in texts and Path("hidden/candidates.svg").exists()
    with bench.open_results() as results:
        assert "name = zebrafinch-long did most" in results.chart("search").title


def test_a_sweep_of_several_vars_is_ranked(bed, bench_here):
    variant = {**bed.step("v$x$y", a="$x", b="$y"), "each": {"x": [2, 3], "y": [40, 70]}}
    path = bed.scenario(steps=[], variants=[variant], rounds=3)
    done = bench_here("run", path, "--yes", "--maximize", "throughput", "--require", "throughput < 350")
    assert "v340 (x=3, y=40) measured best" in done.stdout and "ranked by throughput" in done.stdout
    (ranking,) = json.loads(bench_here("show", "--json").stdout)["rankings"]
    assert ranking["states"] == ["v340", "v270", "v240", "v370"]
