"""`bench try`."""

import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.model.pace import Pace
from bench.model.records import Measurement, TrialRecord
from bench.planning import auto, probes
from bench.planning.blocks import History
from bench.planning.pilot import after_trial
from bench.planning.plan import Plan
from bench.planning.states import ladder_states
from bench.runner.request import parse_request
from bench.scenario.build import build_scenario
from bench.scenario.document import parse_document, read_document
from bench.scenario.from_flags import scenario_text
from bench.scenario.variables import Variables
from tests.support.bed import stored_run, stored_trials

TRIAL = ("--", "sh", "tool", "trial")
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12) | st.sampled_from(
    ["$HOME", "${a}", "nUll", "~", "a: b", "- x", "#", "*a", "!t", "'\"", "x:\u00a0y", "a\r\nb", "010", "{", " a "]
)


@pytest.fixture(autouse=True)
def three_rounds(monkeypatch):
    """The cap on trials ends these runs, and not the clock."""
    monkeypatch.setattr(auto, "MOST_ROUNDS", 3)
    monkeypatch.setattr(auto, "_MOST_TRIALS", 1)


def test_it_ends_with_a_sentence_and_saves_a_scenario_that_does_the_same(bed, bench_here):
    done = bench_here("try", "--file", "a=2", "--yes", "--save", "mine.yaml", "--label", "first", *TRIAL)
    assert done.stdout.splitlines()[-1].startswith("a=2 raises throughput by 99%")
    assert bed.values == ("1", "1") and bed.is_released and "round 2" not in done.stderr
    assert Path("mine.yaml").read_text() == stored_run("first").scenario_text
    assert (
        bench_here("run", "mine.yaml", "--yes", "--rounds", 3).stdout.splitlines()[-1] == done.stdout.splitlines()[-1]
    )
    assert "exists" in bench_here("try", "--file", "a=3", "--yes", "--save", "mine.yaml", *TRIAL, code=2).stderr
    assert Path("mine.yaml").read_text() == stored_run("first").scenario_text
    assert bench_here("rerun", "first", "--yes").stdout.splitlines()[-1] == done.stdout.splitlines()[-1]


def test_one_sentence_has_the_side_effects_and_the_choice_and_the_goal_is_saved(bed, bench_here):
    Path("mine").write_text(
        """a=$(cat a); echo >> n; echo "{\\"iops\\": ${a}00$(wc -l < n), \\"jitter\\": ${a}0, \\"loss\\": $a}" """
    )
    goal = ("--maximize", "iops", "--require", "loss < 1.5%")
    done = bench_here("try", "--file", "a=2", *goal, "--yes", "--save", "mine.yaml", "--", "sh", "mine")
    gain, missed, worse, kept = done.stdout.splitlines()[-1].split("; ")
    assert gain.startswith("a=2 raises IOPS") and missed.startswith("but it misses loss < 1.5%")
    assert (worse, kept) == ("but jitter (10.0 µs to 20.0 µs) got clearly worse", "the state to keep is baseline.")
    assert done.stdout.splitlines()[-2] == ""
    bench_here("run", "mine.yaml", "--yes", "--quick")
    assert str(stored_run(2).goal) == "maximize iops; require loss < 1.5%"


def test_steps_keep_the_order_of_different_flags(bed, bench_here):
    flags = ("--file", "a=2", "--apply", "file: {path: b, value: 5}", "--file=a=3")
    result = json.loads(bench_here("try", *flags, "--yes", "--json", "--tag", "x", *TRIAL).stdout)
    assert [state["name"] for state in result["states"]] == ["baseline", "a=2", "b=5", "a=3"]
    assert (result["run"], result["tags"]) == (1, ["x"])
    assert bed.events[:4] == ["trial 1 1", "trial 2 1", "trial 2 5", "trial 3 5"]


@pytest.mark.parametrize("bed", ["ssh"], indirect=True)
def test_over_ssh(bed, bench_here):
    flags = ("--ssh", bed.sshd.destination, "--file", f"{bed.folder}/a=2", "--yes", "--minimize", "throughput")
    done = bench_here("try", *flags, "--", "sh", bed.folder / "tool", "trial")
    assert "which is worse" in done.stdout and list(stored_run().environment) == ["remote"]
    assert bed.values == ("1", "1") and bed.is_released


@settings(max_examples=60)
@given(st.lists(TEXT, max_size=3), TEXT)
def test_words_and_values_stay_data(tmp_path_factory, words, value):
    path = tmp_path_factory.getbasetemp() / "saved.yaml"
    path.write_bytes(scenario_text([("file", f"a={value}")], ["echo", *words], None, False, "1m").encode())
    scenario = build_scenario(read_document(path), Variables())
    assert shlex.split(scenario.workloads[0].options["run"]) == ["echo", *words]
    assert scenario.steps[0].items[0].arguments.value == value


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--file", "a=2", *TRIAL), "Add --yes"),
        (("--file", "a", *TRIAL), "needs a name, `=` and a value"),
        (("--apply", "tuning.yaml", *TRIAL), "--apply takes a knob"),
        (("--apply", "fiel: {}", *TRIAL), "error: there is no knob 'fiel'"),
        (("--budget", "soon", *TRIAL), "--budget"),
        (("--file", "a=2", "sh", "-c", "true"), "put -- before COMMAND"),
        (("--", "sh tool trial"), "sh -c 'sh tool trial'"),
        (("--file", "absent=2", "--save", "mine.yaml", *TRIAL), "There is no file absent"),
    ],
)
def test_bad_input_changes_nothing(bed, bench_here, words, said):
    assert said in bench_here("try", *words, code=2).stderr
    assert bed.events == [] and not Path("mine.yaml").exists()


def test_without_yes_it_shows_the_change_and_does_not_say_that_it_measures(bed, bench_here):
    said = bench_here("try", "--file", "a=2", *TRIAL, code=2).stderr
    assert "1 -> 2" in said and "Add --yes" in said and "Measuring" not in said


def test_a_restart_is_in_the_short_plan(bed, bench_here):
    step = ("--apply", "file: {path: a, value: 2, restart: sh tool restart}")
    said = bench_here("try", *step, "--allow", "restarts", *TRIAL, code=2).stderr
    assert "A change of state restarts a service with `sh tool restart`." in said and bed.events == []


def test_a_failing_command_ends_it_at_once(bed, bench_here):
    bench_here("try", "--file", "a=2", "--yes", "--", "false", code=1)
    assert [trial.state for trial in stored_trials()] == ["baseline"] * 3 and stored_run().restored


def test_a_budget_that_is_too_small_is_said(bed, bench_here):
    done = bench_here("try", "--file", "a=2", "--yes", "--budget", "0.2s", "--", "sleep", 60, code=1)
    assert "too small: the command did not end within it" in done.stderr and len(stored_trials()) == 1


@pytest.mark.parametrize(("each", "trials"), [(0.05, 1200), (1, 60), (10.1, 6), (14, 4), (70, 1)])
def test_the_budget_is_filled_and_kept(monkeypatch, each, trials):
    monkeypatch.setattr(auto, "_MOST_TRIALS", 1300)
    monkeypatch.setattr(probes, "_FIRST_SHARE", 0)
    text = scenario_text([("file", "a=2")], ["true"], None, False, "1m")
    scenario = parse_request(budget="1m").applied_to(build_scenario(parse_document(text, "try"), Variables()))
    schedule, ran, pace = auto.ManyShortRounds(Plan(scenario, tuple(ladder_states(scenario, {})), 1), 60), set(), Pace()
    while (block := schedule.next(History(ran, now=len(ran) * each, pace=pace))).trials:
        pace = block.pace
        for trial in block.trials:
            pace = after_trial(pace, trial, TrialRecord(*trial.slot, "ok", Measurement()), each, scenario.goal)
            ran.add(trial.slot)
    assert len(ran) == block.outlook.trials == trials
