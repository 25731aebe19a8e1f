"""The runner's one mechanism, seen from outside."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.support.bed import stored_run, stored_trials

both_ways = pytest.mark.parametrize("bed", ["local", "ssh"], indirect=True)
HOSTILE = "a b'c\"d; $(touch ran) `touch ran` \\ *"


def writes_and_trials(bed):
    return [event.removeprefix("after ") for event in bed.events if not event.startswith("before")]


@both_ways
def test_steps_are_applied_in_order_and_undone_in_reverse(bed, bench_here):
    done = bench_here("run", bed.scenario(), "--yes")
    assert writes_and_trials(bed) == ["trial 1 1", "a=2", "b=2", "trial 2 2", "a=3", "trial 3 2", "b=1", "a=1"]
    assert bed.is_released
    run = stored_run()
    assert (run.status, run.restored) == ("done", True)
    assert [(each.step, each.old, each.new) for each in run.states[-1].settings] == [
        ("both", "1", "2"),
        ("both", "1", "2"),
        ("more", "2", "3"),
    ]
    assert run.environment[bed.host]["facts"]
    assert "more" in done.stdout
    assert "[3/3]" in done.stderr


def test_every_trial_of_shuffled_rounds_sees_its_own_state(bed, bench_here):
    variant = {**bed.step("b-$n", b="$n"), "each": {"n": [5, 6]}}
    reference = {**bed.step("bare", b=9), "after": "both"}
    bench_here("run", bed.scenario(rounds=3, variants=[variant], references=[reference]), "--yes")
    expected = {"baseline": 101, "both": 202, "more": 302, "b-5": 305, "b-6": 306, "bare": 209}
    seen = [(trial.state, trial.measurement.metrics[0].value) for trial in stored_trials()]
    assert sorted(seen) == sorted([*expected.items()] * 3)
    assert bed.values == ("1", "1")


def test_the_old_value_is_on_disk_before_the_write(bed, bench_here):
    bed.on("before a=2", f"cp -p {bed.state_dir}/undo-local.sh saved.sh")
    bench_here("run", bed.scenario(), "--yes")
    saved = bed.folder / "saved.sh"
    assert saved.stat().st_mode & 0o077 == 0
    (bed.folder / "a").write_text("2")
    subprocess.run(["sh", saved], check=True)
    assert bed.values == ("1", "1")


def test_a_baseline_that_changes_something_brings_as_found(bed, bench_here):
    bench_here("run", bed.scenario(baseline={"apply": [bed.setting("b", 7)]}, steps=[bed.step("up", a=2)]), "--yes")
    assert [(each.state, each.measurement.metrics[0].value) for each in stored_trials()] == [
        ("as-found", 101),
        ("baseline", 107),
        ("up", 207),
    ]
    assert bed.values == ("1", "1")
    bench_here("run", bed.scenario(baseline={"apply": [bed.setting("b", 1)]}, steps=[]))
    assert [state.name for state in stored_run().states] == ["baseline"]


def test_a_step_that_changes_nothing_says_so(bed, bench_here):
    done = bench_here("run", bed.scenario(steps=[bed.step("idle", a=1)]))
    assert "idle changes nothing" in done.stderr
    assert writes_and_trials(bed) == ["trial 1 1"] * 2


def test_a_setting_moved_in_a_trial_makes_it_invalid_and_it_is_tried_again(bed, bench_here):
    bed.on("trial 2 2", "printf 8 > b")
    bench_here("run", bed.scenario(), "--yes")
    trials = [trial for trial in stored_trials() if trial.state == "both"]
    assert [trial.status for trial in trials] == ["invalid", "ok"]
    assert "get b" in trials[0].reason
    assert "moved from 2 to 8" in trials[0].reason
    assert bed.values == ("1", "1")


def test_a_failing_trial_is_tried_three_times_and_resume_fills_the_gap(bed, bench_here):
    bed.on("trial 2 2", "echo no luck >&2; exit 1", times=3)
    assert "no luck" in bench_here("run", bed.scenario(), "--yes", code=1).stderr
    assert [trial.status for trial in stored_trials()] == ["ok", "failed", "failed", "failed", "ok"]
    bench_here("resume", "--yes")
    assert [(trial.state, trial.status) for trial in stored_trials()[5:]] == [("both", "ok")]
    assert stored_run().status == "done"


@pytest.mark.parametrize(("action", "said"), [("echo no way >&2; exit 1", "no way"), ("exit 0", "but reads 1")])
def test_a_write_that_fails_or_does_not_hold_ends_the_run_restored(bed, bench_here, action, said):
    bed.on("before b=2", action, times=9)
    assert said in bench_here("run", bed.scenario(), "--yes", code=1).stderr
    assert bed.values == ("1", "1")
    assert bed.is_released
    assert [trial.state for trial in stored_trials()] == ["baseline"]


def test_a_restore_that_cannot_finish_does_the_rest_and_lists_what_is_left(bed, bench_here):
    bed.on("before b=1", "[ -e mended ] || { echo stuck >&2; exit 1; }", times=99)
    said = bench_here("run", bed.scenario(), "--yes", code=3).stderr
    assert "stuck" in said
    assert "tool set b" in said
    assert bed.values == ("1", "2")
    assert "bench restore" in bench_here("run", bed.scenario(), "--yes", "--db", "other.db", code=3).stderr
    bench_here("restore", code=3)
    (bed.folder / "mended").touch()
    bench_here("restore")
    assert bed.values == ("1", "1")
    assert stored_run().restored


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"baseline": 101, "profile": 205, "finer": 209}),
        (["--leave-one-out"], {"baseline": 101, "tuned": 209, "without-profile": 109}),
    ],
)
def test_a_value_that_an_earlier_step_moved_in_passing_is_not_taken_for_the_original(bed, bench_here, flags, expected):
    bed.on("after a=2", "printf 5 > b", times=99)
    bed.on("after a=1", "printf 1 > b", times=99)
    bench_here("run", bed.scenario(steps=[bed.step("profile", a=2), bed.step("finer", b=9)], rounds=2), "--yes", *flags)
    assert bed.values == ("1", "1")
    seen = {(trial.state, trial.measurement.metrics[0].value) for trial in stored_trials() if trial.state in expected}
    assert seen == set(expected.items())


def test_a_value_moved_in_passing_comes_back_though_the_undo_leaves_it(bed, bench_here):
    bed.on("after a=2", "printf 5 > b", times=99)
    bare = {**bed.step("bare", b=7), "after": "baseline"}
    path = bed.scenario(steps=[bed.step("profile", a=2), bed.step("finer", b=9)], references=[bare], rounds=4)
    bench_here("run", path, "--yes")
    seen = {(trial.state, trial.measurement.metrics[0].value) for trial in stored_trials() if trial.state != "profile"}
    assert seen == {("baseline", 101), ("finer", 209), ("bare", 107)}
    assert bed.values == ("1", "1")
    assert bed.is_released


def test_an_item_is_found_anew_after_an_earlier_write(bed, bench_here):
    for name in ("queue0", "queue1"):
        (bed.folder / name).write_text("0")
    bed.on("after a=2", "rm queue1")
    bed.on("trial 2 1", "cat queue* > seen")
    step = {"name": "fewer", "apply": [bed.setting("a", 2), {"file": {"path": f"{bed.folder}/queue*", "value": 1}}]}
    bench_here("run", bed.scenario(steps=[step]), "--yes")
    assert (bed.folder / "seen").read_text() == "1"


def test_one_value_reached_through_two_knobs_is_restored(bed, bench_here):
    again = {"name": "again", "apply": [{"file": {"path": str(bed.folder / "a"), "value": 3}}]}
    bench_here("run", bed.scenario(steps=[bed.step("first", a=2), again]), "--yes", code=1)
    assert bed.values == ("1", "1")
    assert bed.is_released


def test_two_settings_under_one_name_are_refused(bed, bench_here):
    steps = [bed.step("x", a=2), bed.step("y", b=2)]
    for step in steps:
        step["apply"][0]["command"]["name"] = "depth"
    assert "both named 'depth'" in bench_here("run", bed.scenario(steps=steps), "--yes", code=2).stderr
    assert bed.events == []


def test_a_var_given_as_none_stays_so_when_the_run_goes_on(bed, bench_here):
    variables = {"extra": {"default": "7", "optional": True}}
    path = bed.scenario(vars=variables, baseline={"apply": [bed.setting("b", "$extra")]}, steps=[bed.step("up", a=2)])
    bench_here("run", path, "--yes", "--set", "extra=none")
    bench_here("resume", "--rounds", 1, "--yes")
    assert sorted(trial.measurement.metrics[0].value for trial in stored_trials()) == [101, 101, 201, 201]


@pytest.mark.parametrize("bed", ["ssh"], indirect=True)
def test_a_login_that_prints_something_is_refused(bed, bench_here, monkeypatch):
    wrapper = bed.folder / "bin" / "ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho Welcome\nexec {shutil.which("ssh")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    assert "prints 'Welcome'" in bench_here("run", bed.scenario(), "--yes", code=2).stderr
    assert bed.events == []


def test_all_that_blocks_a_run_is_said_at_once_and_nothing_changes(bed, bench_here):
    missing = {"name": "missing", "apply": [{"file": {"path": str(bed.folder / "none"), "value": 1}}]}
    away = {**bed.step("away", a=5), "host": "gone"}
    path = bed.scenario(
        hosts={"gone": {"ssh": "-F /dev/null -p 1 127.0.0.1"}}, steps=[bed.step("ok", a=2), missing, away]
    )
    said = bench_here("run", path, code=2).stderr
    assert all(part in said for part in ("gone: cannot be reached", "/none", "--yes"))
    assert bed.events == []
    assert not (bed.folder / "results").exists()


def test_the_plan_shows_old_and_new_and_changes_nothing(bed, bench_here):
    shown = bench_here("plan", bed.scenario(warmup="5m", measure="10m", rounds=4)).stdout
    assert "1 -> 2" in shown
    assert "2 -> 3" in shown
    assert "12 trials" in shown
    assert "about 3 h" in shown
    assert bed.events == []
    assert not bed.state_dir.exists()


@both_ways
def test_vars_paths_and_names_stay_data(bed, bench_here):
    target = bed.folder / HOSTILE
    target.write_text("old\n")
    seen = shlex.quote(str(bed.folder / "seen"))
    run = f"""printf '%s\\n' $text "$text" '$text' "$(cat $path)" >> {seen}; echo '{{"iops": 1}}'"""
    path = bed.scenario(
        vars={"text": None, "path": None},
        workloads={"w": {"tool": "command", "host": bed.host, "run": run}},
        steps=[{"name": HOSTILE, "host": bed.host, "apply": [{"file": {"path": "$path", "value": "$text"}}]}],
    )
    bench_here("run", path, "--yes", "--set", f"text={HOSTILE}", "--set", f"path={target}")
    assert (bed.folder / "seen").read_text().splitlines() == [*[HOSTILE] * 3, "old", *[HOSTILE] * 4]
    assert target.read_text() == "old\n"
    assert not list(bed.folder.rglob("ran"))


def test_leave_one_out_measures_all_steps_against_all_but_one(bed, bench_here):
    bench_here("run", bed.scenario(steps=[bed.step("x", a=2), bed.step("y", b=2)]), "--yes", "--leave-one-out")
    assert {trial.state: trial.measurement.metrics[0].value for trial in stored_trials()} == {
        "baseline": 101,
        "tuned": 202,
        "without-x": 102,
        "without-y": 201,
    }
    assert "without-x" in bench_here("show").stdout


def test_rounds_are_added_to_a_finished_run_which_is_then_marked(bed, bench_here):
    bench_here("run", bed.scenario(steps=[bed.step("x", a=2)]), "--yes")
    bench_here("resume", "--rounds", 2, code=2)
    bench_here("resume", "--rounds", 2, "--yes")
    assert (stored_run().extended, stored_run().rounds) == (True, 3)
    assert json.loads(bench_here("compare", "baseline", "tuned", "--json").stdout)["rows"][0]["n_new"] == 3


def test_a_run_does_not_go_on_from_another_starting_value(bed, bench_here):
    baseline = {"apply": [bed.setting("b", 1)]}
    bench_here("run", bed.scenario(baseline=baseline, steps=[bed.step("x", a=2)]), "--yes")
    (bed.folder / "a").write_text("2")
    assert "get a on local was 1, and is 2" in bench_here("resume", "--rounds", 1, "--yes", code=2).stderr
    assert (len(stored_trials()), stored_run().status) == (2, "done")
    (bed.folder / "a").write_text("1")
    (bed.folder / "b").write_text("7")  # every state sets this one
    bench_here("resume", "--rounds", 1, "--yes")
    assert sorted(trial.measurement.metrics[0].value for trial in stored_trials()) == [101, 101, 201, 201]
    assert bed.values == ("1", "7")


@pytest.mark.parametrize(("noise", "rounds"), [("0", 5), ("$(wc -l < events) % 3 * 900", 6)])
def test_precision_adds_rounds_only_while_the_intervals_are_wide(bed, bench_here, noise, rounds):
    run = f"""echo >> events; echo "{{\\"iops\\": $(( 1000 + $(wc -l < events) % 2 + {noise} ))}}\""""
    workloads = {"w": {"tool": "command", "run": run}}
    path = bed.scenario(workloads=workloads, steps=[{"name": "same"}], rounds=3, precision="2%", max_rounds=6)
    bench_here("run", path)
    assert stored_run().rounds == max(trial.round for trial in stored_trials()) == rounds


def test_an_automatic_warm_up_ends_once_steady_or_at_its_cap(bed, bench_here):
    rising = """echo >> events; echo "{\\"iops\\": $(( $(wc -l < events) * 100 ))}\""""
    workloads = {"flat": {"tool": "command", "run": "echo '{\"iops\": 5}'"}, "up": {"tool": "command", "run": rising}}
    done = bench_here("run", bed.scenario(workloads=workloads, steps=[], warmup="auto", max_warmup="100s"))
    flat, up = stored_trials()
    assert flat.warmup < 100 <= up.warmup
    assert all(sample.warmup for sample in up.measurement.samples)
    assert "up was not yet steady" in done.stderr
    assert "flat was not" not in done.stderr
