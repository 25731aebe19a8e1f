"""`bench tune` on real hosts and tools. A cap on the rounds ends these runs, and not the clock."""

import csv
import io
import json
import signal
from collections import Counter
from pathlib import Path

import pytest

import bench
from bench.knobs import Change, knob_named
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
    path = searching(bed, {"first": [1, 3, 4]}, steps=[bed.file_step("own", b=50)])
    result = tune(bench_here, path, "--require", "throughput < 400")
    assert result["winner"] == {"first": "3"} and result["best"]["state"] == "first"
    assert result["search"]["values"] == {"first": ["3", "4"]}  # 1 is in place already
    assert [state.steps for state in stored_run().states] == [(), ("own",), ("own", "first")]
    assert Counter(trial.status for trial in stored_trials()) == {"search": 9, "ok": 9}
    assert bed.values == ("1", "1") and bed.is_released
    row = json.loads(bench_here("compare", "baseline", "tuned", "--json").stdout)["rows"][0]
    assert (row["n_new"], row["change"]) == (3, pytest.approx(350 / 101 - 1))
    assert "first" in bench_here("persist", "--out", "kept").stdout

    bench_here("pack", 1, "--out", "run.benchpack")
    Path("run.csv").write_text(exported := bench_here("export", 1).stdout)
    rows = [row for row in csv.DictReader(io.StringIO(exported)) if row["status"] == "search"]
    assert {row["kind"] for row in rows} == {"candidate"} and '{"first": "3"}' in {row["swept"] for row in rows}
    for number, file in enumerate(("run.benchpack", "run.csv"), 2):
        bench_here("import", file)
        shown = json.loads(bench_here("show", number, "--json", "--maximize", "throughput").stdout)
        assert (shown["winner"], shown["search"]["trials"]) == (result["winner"], 9)
        assert [each["name"] for each in shown["states"]] == ["baseline", "own", "first"]
    assert "`set` of step first" in bench_here("rerun", 2, code=2).stderr


def test_what_is_refused_or_does_not_start_is_ruled_out_and_the_search_goes_on(bed, bench_here):
    bed.on("before b=4", "echo too large >&2; exit 1", times=99)
    (bed.folder / "up").write_text("1")
    restart = f"cd {bed.folder}; rm -f up; [ $(cat a) != 3 ] && cp a up"
    items = [
        {"file": {"path": str(bed.folder / "a"), "value": "$first", "restart": restart}},
        bed.setting("b", "$second"),
    ]
    workloads = {"w": {"tool": "command", "run": f'up=$(cat {bed.folder}/up) && echo "{{\\"throughput\\": $up}}"'}}
    path = searching(bed, workloads=workloads, search={"each": {"first": [3], "second": [4]}, "apply": items})
    assert "--allow restarts" in tune(bench_here, path, code=2)["errors"][0]
    result = tune(bench_here, path, "--allow", "restarts", "--max-rounds", 5)
    reasons = {each["candidate"]: each["reason"] for each in result["search"]["ruled_out"]}
    assert "did not start" in reasons["first=3"] and reasons["second=4"].endswith("too large.")
    assert result["winner"] is None and result["search"]["trials"] < 15  # it ends once nothing is left
    assert bed.values == ("1", "1") and (bed.folder / "up").read_text() == "1"
    for flags in ((), ("--rounds", 3)):  # refused for want of its consent, and before it is planned
        assert json.loads(bench_here("rerun", result["run"], "--json", *flags, code=2).stdout)["winner"] is None


def test_killed_in_the_search_and_in_its_confirmation_it_restores_and_resumes(bed, bench_here):
    hold = 'case "${1%% *} $(grep -c ^trial events)" in "trial 2" | "trial 9") echo $$ > held; sleep 600 ;; esac'
    (bed.folder / "hook").write_text(hold + "\n")
    for command in (("tune", searching(bed, {"first": [3]}), *FLAGS), ("resume", "--yes")):
        process = bed.start(*command)
        bed.wait_until_held()
        assert status(bench_here)["trials_done"] == 1 and bed.values == ("3", "1")
        process.send_signal(signal.SIGKILL)
        process.wait()
        (bed.folder / "held").unlink()
        bench_here("restore")
        assert bed.values == ("1", "1") and bed.is_released
        assert command[0] == "resume" or "has not made its pick" in bench_here("persist", code=2).stderr
    bench_here("resume", "--yes")
    assert Counter(trial.status for trial in stored_trials()) == {"search": 6, "ok": 6}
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


def test_the_report_shows_what_was_tried_and_redacts_it(bed, bench_here, no_png):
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


def test_the_plan_lists_just_the_values_that_are_searched(bed, bench_here):
    def planned(each, items, *flags):
        done = bench_here("plan", searching(bed, search={"each": each, "apply": items}), *flags)
        return [line.split(": local")[0].strip() for line in done.stdout.splitlines() if " -> " in line], done

    items = [bed.setting("a", "$one"), bed.setting("b", "$one$other")]
    values, done = planned({"one": [2, 3], "other": [4]}, items, "--skip", "other")
    assert values == ["one=2", "one=3"] and "3 candidates" in done.stdout and "search" not in done.stderr

    for name in ("x1", "x2", "y1"):
        Path(name).write_text("1")
    items = [{"file": {"path": f"{Path.cwd()}/$one$other", "value": 2}}]
    values, done = planned({"one": ["x", "y"], "other": [1, 2]}, items)
    assert values == ["one=x, other=1", "one=x, other=2"] and "6 candidates" in done.stdout
    assert "leaves out one=y, other=1: it shares a value with one=y, other=2" in done.stderr

    values, _ = planned({"one": ["", "a b", "a  b", "a, b=c"]}, [bed.setting("a", "$one")])
    assert values == ['one=""', "one=a b", 'one="a  b"', 'one="a, b=c"']


def test_persist_does_not_claim_to_drop_one_var_of_an_item(bed, bench_here):
    search = {"each": {"tens": [2], "ones": [3]}, "apply": bed.file_step("", a="$tens$ones")["apply"]}
    assert tune(bench_here, searching(bed, search=search))["winner"] == {"tens": "2", "ones": "3"}
    assert "Add --drop ones" in bench_here("persist", "--drop", "tens", code=2).stderr


def test_the_present_value_is_searched_where_a_step_below_moves_it(bed, bench_here, monkeypatch):
    """As a tuned profile does, to a value that the plan cannot know."""
    knob = type(knob_named("file"))
    find = knob.find

    def moving_a(self, host, arguments):
        moved = find(self, host, arguments.model_validate({"path": str(bed.folder / "a"), "value": "1"}))[0].setting
        own = list(find(self, host, arguments))
        return own + [Change(moved, None)] * (own[0].setting != moved)

    monkeypatch.setattr(knob, "find", moving_a)
    search = {"each": {"first": [1, 2]}, "apply": bed.file_step("", a="$first")["apply"]}
    path = searching(bed, search=search, steps=[bed.file_step("profile", b=2)])
    assert "3 candidates" in bench_here("plan", path).stdout
    assert "2 candidates" in bench_here("plan", path, "--skip", "profile").stdout
