import pytest

from bench.model.owner import this_process
from bench.model.records import SettingRecord, StateRecord
from bench.results.analyses import Analyses
from tests.support.runs import add_run
from tests.support.values import add_trials, add_values, around, trial, trials_of

INSECURE = SettingRecord("mitigations", "pve", "cmdline", "mitigations", "auto", "off", consents=["insecure"])


def ladder_of(store, levels, states=None, metric="latency_mean"):
    values = {
        name: level if isinstance(level, list) else around(level, phase=index)
        for index, (name, level) in enumerate(levels.items())
    }
    return Analyses(store).ladder(add_values(store, values, metric, states=states))


def test_each_step_against_the_one_before_and_the_baseline(store, as_json):
    add_run(store, {"baseline": 1, "a": 0.8, "b": 0.6, "metal": 0.5}, kinds={"metal": "reference"}, noise=0)
    found = as_json("show")
    assert [(row["state"], row["parent"], row["change"], row["baseline_change"]) for row in found["ladder"]] == [
        ("baseline", None, None, None),
        ("a", "baseline", pytest.approx(-0.2), pytest.approx(-0.2)),
        ("b", "a", pytest.approx(-0.25), pytest.approx(-0.4)),
        ("metal", "b", pytest.approx(-1 / 6), pytest.approx(-0.5)),
    ]
    assert found["summary"][0].startswith("The gap left between b and metal: mean latency is 4.20 µs higher (+20%")
    assert [(each["step"], each["old"], each["new"]) for each in found["settings"]][:2] == [
        ("a", "0", "1"),
        ("b", "0", "1"),
    ]


def test_a_step_is_not_credited_with_the_gain_of_those_below_it(store, compare):
    add_run(store, {"baseline": 1, "a": 0.8, "b": 0.6, "c": 0.5})
    pairs = [("baseline", "a"), ("baseline", "b"), ("baseline", "c"), ("b", "c")]
    assert [compare(*pair).sentence.partition(" cuts")[0] for pair in pairs] == [
        "a",
        "the ladder up to b",
        "tuned",
        "c",
    ]


def test_a_run_in_progress_with_skipped_and_failed_states(store, bench_here):
    states = [
        StateRecord("baseline", "baseline"),
        StateRecord("nic", parent="baseline", skipped="no such card"),
        StateRecord("broken", parent="nic"),
        StateRecord("pin", parent="broken"),
        StateRecord("later", parent="pin"),
    ]
    trials = [*trials_of({"baseline": [100], "pin": [80]}), trial("broken", 1, [], status="failed", reason="EIO")]
    add_trials(store, trials, states, status="running", owner=this_process(), planned_trials=16)
    shown = bench_here("show")
    assert shown.stdout.startswith("run 1 (test, running): 2 of 16 trials")
    assert "nic: skipped: no such card\nbroken: no trial counted\nlater: not measured yet" in shown.stdout
    assert "pin shows -20% in mean latency, with no verdict" in shown.stdout
    assert "still being measured" in shown.stderr
    assert "EIO" in shown.stderr


def test_a_run_without_trials(store, bench_here, as_json):
    add_trials(store, [], [StateRecord("baseline", "baseline"), StateRecord("tuned")], status="failed")
    assert "baseline: not measured" in bench_here("show").stdout
    assert as_json("show")["best"] is None
    assert "no counted trial" in bench_here("compare", "baseline", "tuned", code=2).stderr


def test_a_run_of_one_state_shows_its_figures(store, bench_here):
    add_run(store, {"before": 1}, points=("4k", "8k"), noise=0)
    assert "44.0 µs" in bench_here("show").stdout


@pytest.mark.parametrize(
    ("levels", "state", "established"),
    [
        ({"baseline": 100, "a": 70, "b": 90}, "a", True),
        ({"baseline": 100, "a": 110}, "baseline", False),
        ({"baseline": 100, "a": [80, 120, 70, 110]}, "a", False),
        ({"baseline": 100, "a": 90, "b": [20, 200, 30, 110]}, "a", True),
    ],
)
def test_the_best_rung(store, levels, state, established):
    best = ladder_of(store, levels).best
    assert (best.state, best.established) == (state, established)


def test_the_gain_over_as_found_with_and_without_insecure_steps(store):
    states = [
        StateRecord("as-found", "as-found"),
        StateRecord("baseline", "baseline", "as-found"),
        StateRecord("pin", parent="baseline", steps=["pin"]),
        StateRecord("mitigations", parent="pin", steps=["pin", "mitigations"], settings=[INSECURE]),
    ]
    ladder = ladder_of(store, {"as-found": 80, "baseline": 100, "pin": 60, "mitigations": 40}, states)
    whole, secure = ladder.as_found_sentences
    assert "tuned cuts mean latency by 50%" in whole
    assert "(mitigations): pin cuts mean latency by 25%" in secure
    assert (ladder.best.state, ladder.best_secure.state) == ("mitigations", "pin")


def test_leave_one_out(store):
    without = {"irq": 70, "idle": 60, "harm": 50, "noisy": [40, 90, 50, 80]}
    states = [StateRecord("baseline", "baseline"), StateRecord("tuned", parent="baseline", steps=list(without))]
    for step in without:
        rest = [other for other in without if other != step]
        states.append(StateRecord(f"without-{step}", "variant", "tuned", steps=rest, leaves_out=step))
    levels = {"baseline": 100, "tuned": 60} | {f"without-{step}": level for step, level in without.items()}
    found = ladder_of(store, levels, states).left_out
    assert [each.droppable for each in found] == [False, True, True, False]
    assert found[0].sentence.startswith("irq is needed: adding it to the other steps cuts mean latency by 14%")
    assert found[3].sentence.startswith("noisy may or may not be needed")


def test_the_smallest_variant_that_will_do_and_those_beaten_on_both(store):
    sweep = {"16": (1000, 4), "2": (600, 1), "4": (991, 2), "8": (995, 3), "32": (900, 6)}
    states = [StateRecord("baseline", "baseline")]
    states += [StateRecord(f"q{n}", "variant", "baseline", swept={"n": n}) for n in sweep]
    levels = {
        state.name: [{"iops": iops, "cpu": cpu} for iops in around(level)]
        for state, (level, cpu) in zip(states, [(500, 0.9), *sweep.values()], strict=True)
    }
    ladder = ladder_of(store, levels, states)
    (smallest,) = ladder.smallest
    assert smallest.sentence == "q4 is the smallest variant within 2% of the best, q16: it is 0.9% behind."
    assert {each.state: each.beaten_by for each in ladder.costs if each.beaten_by} == {"q32": ["q16", "q4", "q8"]}


def variants_ladder(store, levels, metric="latency_mean"):
    states = [StateRecord(name, "variant", "baseline") for name in levels if name != "baseline"]
    return ladder_of(store, levels, [StateRecord("baseline", "baseline"), *states], metric)


@pytest.mark.parametrize(
    ("levels", "start", "end"),
    [
        ({"a": 80, "b": 50}, "Of the variants, b has the largest established gain over baseline: it cuts", "%)."),
        ({"a": 50.1, "b": 50, "c": 90}, "Of the variants, b has", "%). b is not shown to beat a."),
        ({"a": 90, "lucky": [20, 200, 30, 110]}, "Of the variants, a has", " a is not shown to beat lucky."),
        ({"a": 110, "b": [80, 120, 70, 110]}, "No variant is shown to beat baseline on mean latency.", ""),
        ({"a": 110}, "a raises mean latency by 10%", "which is worse."),
    ],
)
def test_a_run_of_variants_ends_with_the_best_and_what_it_is_not_shown_to_beat(store, levels, start, end):
    last = variants_ladder(store, {"baseline": 100, **levels}).sentences[-1]
    assert last.startswith(start), last
    assert last.endswith(end), last


@pytest.mark.parametrize(
    ("work", "cpu", "said"), [(0.999, 1.001, []), (0.5, 2, ["a is beaten by baseline, with more IOPS for less CPU."])]
)
def test_a_variant_is_called_beaten_only_if_that_is_established_and_never_last(store, work, cpu, said):
    def rounds(work, cpu, phase):
        return [{"iops": work * each, "cpu": cpu * each / 1000} for each in around(1000, phase=phase)]

    ladder = variants_ladder(store, {"baseline": rounds(1, 1, 0), "a": rounds(work, cpu, 1)})
    assert [each.beaten_by for each in ladder.costs] == [["baseline"]]
    assert ladder.sentences == [*said, ladder.rungs[1].against_parent.sentence]
