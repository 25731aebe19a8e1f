"""A fleet's answer, as the commands and the Python API give it."""

import csv
import math
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from bench.api import Results
from bench.cli.fleet_tables import fleet_as_json, print_fleet
from bench.model.errors import BenchError
from bench.model.fleet import FleetRecord, Member
from bench.store import fleets
from tests.support.runs import add_run, make_run
from tests.support.stored_fleets import add_fleet
from tests.support.values import add_values, around

SPLIT = {"a": 0.25, "b": 0.27, "c": 1.27}
ONE_HARMED = {f"web{at}": 0.7 if at else 1.2 for at in range(8)}
T_OF_FOUR = 3.3216  # leaves 4.5% outside, at 3 degrees of freedom
PAIR = ("web:baseline", "web:tuned")


def said(done):
    """All that a command printed, as one line."""
    return " ".join((done.stdout + done.stderr).split())


def headlines(found):
    return {row["member"]: row for row in found["rows"] if row["headline"]}


def add_members(store, values, **fields):
    fleets.add(store, FleetRecord("uid", "web", "test", [*map(Member, values)]))
    for name, own in values.items():
        add_values(store, own, label="web", fleet="uid", member=name, **fields)


def test_the_mean_is_of_the_hosts_log_ratios_with_students_interval(store, as_json):
    add_fleet(store, {"a": 0.6, "b": 0.7, "c": 0.65, "d": 0.8}, own={"d": {"rounds": 20}})
    rows = headlines(as_json("compare", *PAIR))
    mean = rows.pop("")
    logs = [math.log1p(row["change"]) for row in rows.values()]
    centre, width = statistics.fmean(logs), T_OF_FOUR * statistics.stdev(logs) / 2
    assert [*rows] == ["a", "b", "c", "d"]
    assert [mean[name] for name in ("low", "change", "high")] == pytest.approx(
        [math.expm1(centre + sign * width) for sign in (-1, 0, 1)], rel=1e-3
    )
    assert (mean["verdict"], mean["n_new"], mean["hosts_better"], mean["worst_member"]) == ("better", 4, 4, "d")
    alone = as_json("compare", "4:baseline", "4:tuned")["rows"][0]
    assert alone.items() <= rows["d"].items()


def test_a_mean_that_is_true_of_no_host_is_no_verdict(store, bench_here):
    add_fleet(store, SPLIT, facts={"c": {"kernel": "5.15.0"}})
    text = said(bench_here("compare", "baseline", "tuned"))
    assert "On average over 3 hosts, tuned shows -56% in mean latency" in text
    assert "harms 1 host, in mean latency: c (+25%)" in text
    assert "2 better, 1 worse, 0 unsure. The worst is c" in text
    assert "The hosts disagree" in text
    assert "1 host with kernel '5.15.0', and -74% on the other 2. With so few hosts, that may be chance." in text


def test_only_a_fact_that_goes_with_the_gains_sets_hosts_apart(store, as_json):
    costs = {f"h{at}": 1.2 if at < 5 else 0.7 for at in range(14)}
    others = {name: {"BIOS": f"1.{at % 2}", "memory": f"{at} GiB"} for at, name in enumerate(costs)}
    add_fleet(store, costs, facts=others)
    (warning,) = as_json("compare", *PAIR)["warnings"]
    assert "disagree" in warning
    assert "apart" not in warning
    nics = {name: {**others[name], f"eth{len(name)} firmware": str(cost)} for name, cost in costs.items()}
    add_fleet(store, costs, facts=nics)
    (warning,) = as_json("compare", *PAIR)["warnings"]
    assert "the 5 hosts with NIC firmware '1.2', and -30% on the other 9. That is a lead" in warning


def test_a_settings_old_value_can_set_hosts_apart(store, as_json):
    add_fleet(store, SPLIT)
    baseline, tuned = store.run(3).states
    store.update_run(3, states=[baseline, replace(tuned, settings=[replace(tuned.settings[0], old="9")])])
    assert "1 host with synthetic.tuned starting at '9'" in as_json("compare", *PAIR)["warnings"][0]


def test_hosts_within_the_tolerance_of_each_other_agree(store, as_json, bench_here):
    add_fleet(store, {"a": 0.7, "b": 0.705, "c": 0.71}, noise=0.0001, facts={"c": {"kernel": "5.15.0"}})
    assert as_json("compare", *PAIR)["warnings"] == []
    assert not bench_here("compare", *PAIR, "--fail-on", "worse").stderr


def test_a_better_mean_does_not_hide_a_harmed_host(store, as_json, bench_here):
    add_fleet(store, ONE_HARMED)
    found = as_json("compare", *PAIR)
    assert (headlines(found)[""]["verdict"], found["harmed"]) == ("better", ["web0"])
    assert "The gate failed: tuned harms 1 host, in mean latency: web0" in said(
        bench_here("compare", *PAIR, "--fail-on", "worse", code=1)
    )
    assert "Beware: tuned harms 1 host" in said(bench_here("show"))


def test_a_host_that_is_worse_by_chance_is_not_called_harmed(store, as_json, bench_here):
    level = {"baseline": [100] * 6, "tuned": [97, 103, 98, 102, 99, 101]}
    values = {f"h{at}": level for at in range(9)} | {"odd": level | {"tuned": [101, 107, 102, 106, 103, 105]}}
    add_members(store, values)
    rows = headlines(as_json("compare", *PAIR))
    assert (rows["odd"]["verdict"], rows[""]["hosts_worse"], rows[""]["harmed"]) == ("worse", 1, [])
    assert "though odd measured worse" in said(bench_here("compare", *PAIR, "--fail-on", "worse"))


def test_harm_by_one_step_or_at_one_point_is_named(store, bench_here):
    add_fleet(store, {name: {"baseline": 1, "one": 1.3 if name == "b" else 0.9, "two": 0.5} for name in "abc"})
    assert "Against baseline, one harms 1 host, in mean latency: b" in said(bench_here("show", "web"))

    def points(first, second):
        return {"bs=4k": around(first), "bs=8k": around(second)}

    add_members(
        store, {name: {"baseline": points(9, 9), "tuned": points(3, 12 if name == "b" else 3)} for name in "abc"}
    )
    failure = said(bench_here("compare", *PAIR, "--fail-on", "worse", code=1))
    assert "failed: tuned harms 1 host, in mean latency at bs=8k: b (+33%)" in failure


def test_two_hosts_give_no_pooled_interval(store, as_json):
    add_fleet(store, {"a": 0.7, "b": 0.7, "c": 0.1}, own={"c": {"rounds": 2}})
    found = as_json("compare", *PAIR)
    mean = headlines(found)[""]
    assert (mean["low"], mean["verdict"], mean["n_new"], mean["hosts_unsure"]) == (None, "inconclusive", 2, 1)
    assert mean["change"] == pytest.approx(-0.3, abs=0.02)
    assert "Too few rounds for an interval on c" in found["warnings"][0]


def test_every_host_without_a_result_is_counted(store, as_json, bench_here):
    costs = dict.fromkeys(("a", "b", "c", "quick", "empty", "other"), 0.7)
    own = {"quick": {"quick": True}, "empty": {"rounds": 0}, "other": {"points": ("8k", "16k")}}
    fleet = add_fleet(store, costs, own=own, absent={"gone": "No route\nto host.", "late": "", "skips": "", "cut": ""})
    record, trials = make_run(label="web", fleet=fleet.uid)
    skipped = (record.states[0], replace(record.states[1], skipped="no such file"))
    first = [trial for trial in trials if trial.state == "baseline"]
    store.add_runs([(replace(record, member="skips", states=skipped), first)])
    store.add_runs([(replace(record, member="cut", status="interrupted", restored=False), first)])
    found = as_json("compare", *PAIR)
    assert found["missing"] == {
        "gone": "No route to host",
        "late": "not begun",
        "quick": "only a --quick rehearsal",
        "empty": "no counted trial",
        "skips": "tuned was skipped",
        "cut": "no counted trial of tuned",
    }
    text = said(bench_here("show"))
    assert "There is no result for 6 of 10 hosts" in text
    assert "The load or the points differ from the others' on other." in text
    assert "On cut: The run left the host changed." in text
    assert "it has not judged gone" in said(bench_here("compare", *PAIR, "--fail-on", "worse"))


def test_a_fleet_without_any_result_says_so(store, bench_here, capsys):
    fleet = add_fleet(store, {}, absent={"a": "No route to host", "b": ""})
    print_fleet(store, fleet)
    assert "0 of 2 hosts measured" in capsys.readouterr().out
    assert fleet_as_json(store, fleet)["missing"] == {"a": "No route to host", "b": "not begun"}
    assert "no result for 2 of 2 hosts" in said(bench_here("compare", *PAIR, code=None))
    assert "Nothing was written" in bench_here("persist", "web").stdout
    assert "so there is no result" in bench_here("report", "web").stdout


def test_counts_that_start_from_zero_are_pooled(store, as_json, bench_here):
    rises = {"a": [0] * 4, "b": [0] * 4, "c": [50, 51, 52, 50]}
    add_members(store, {name: {"baseline": [0] * 4, "tuned": own} for name, own in rises.items()}, metric="retransmits")
    mean = headlines(as_json("compare", *PAIR))[""]
    assert (mean["change"], mean["verdict"], mean["worst_member"], mean["harmed"]) == (None, "inconclusive", "c", ["c"])
    assert "c (from zero)" in said(bench_here("show"))


def test_requirements_and_goal_flags_hold_for_each_member(store, as_json, bench_here):
    add_fleet(store, {"a": 0.5, "b": 0.5, "c": 0.9})
    flags = "--maximize", "iops", "--require", "latency_mean < 30us"
    found = as_json("compare", *PAIR, *flags)
    assert {row["member"]: row["status"] for row in found["requirements"]} == {"a": "met", "b": "met", "c": "missed"}
    assert headlines(found)[""]["metric"] == "iops"
    assert "a requirement is missed on c" in bench_here("compare", *PAIR, *flags, "--fail-on", "worse", code=1).stderr
    assert {row["metric"] for row in as_json("compare", *PAIR, "--metric", "cpu")["rows"]} == {"cpu"}
    for wrong in (("--metric", "iopz"), ("--maximize", "iopz")):
        assert "iopz" in bench_here("show", "web", *wrong, code=None).stderr


def test_which_words_mean_a_fleet(store, as_json, bench_here):
    alone = add_run(store, label="web")
    older, newer = add_fleet(store, SPLIT), add_fleet(store, {"x": 0.5})
    assert [*headlines(as_json("compare", "baseline", "tuned"))] == ["", "x"]
    assert [*headlines(as_json("compare", "web~1:baseline", "tuned"))] == ["", *SPLIT]
    assert as_json("compare", "web~2:baseline", "web~2:tuned")["new"]["run"] == alone
    assert as_json("show", "2")["run"] == 2
    assert as_json("show") == fleet_as_json(store, newer) != fleet_as_json(store, older)
    for words in (("web~1:tuned", "web:tuned"), ("1:tuned", "web:tuned"), ("web~1", "web"), ("2:tuned", "tuned")):
        for command in ("compare", "report"):
            assert "a fleet is compared only with itself" in bench_here(command, *words, code=None).stderr
    assert "has no state 'tunde'" in bench_here("compare", "web:baseline", "web:tunde", code=None).stderr
    add_run(store, {"other": 1.0})
    assert [*headlines(as_json("compare", "baseline", "tuned"))] == ["", "x"]


def test_the_text_of_a_large_fleet_is_short_and_narrow(store, bench_here):
    costs = {f"a-long-name-{at}.rack.example.com\x1b[2J": 0.7 if at % 4 else 1.5 for at in range(30)}
    add_fleet(
        store, costs, rounds=4, absent={f"gone{at}": f"ssh: connect to gone{at}: {'long ' * 50}" for at in range(30)}
    )
    for words in (("compare", *PAIR, "--fail-on", "worse"), ("show",), ("persist",)):
        done = bench_here(*words, code=None)
        lines = (done.stdout + done.stderr).splitlines()
        assert max(map(len, lines)) <= 100
        assert len(lines) < 90
        assert "\x1b" not in done.output


def test_python_gives_the_same_rows(store, as_json):
    add_fleet(store, SPLIT)
    results = Results(store)
    frame = results.compare("baseline", "tuned", run="web")
    assert frame["change"].tolist() == [row["change"] for row in as_json("compare", *PAIR)["rows"]]
    assert frame["member"].unique().tolist() == ["", *SPLIT]
    assert "2 better, 1 worse" in repr(frame)
    assert results.ladder("web")["harmed"].tolist() == results.ladder()["harmed"].tolist() == [["c"]]
    assert results.warnings("web") == as_json("show", "web")["warnings"]
    with pytest.raises(BenchError, match="is a fleet"):
        results.trials("web")


def test_export_and_history_tell_the_members_apart(store, bench_here, as_json):
    add_fleet(store, SPLIT)
    exported = bench_here("export", "web").stdout
    assert {row["run"] for row in csv.DictReader(exported.splitlines())} == {"web/a", "web/b", "web/c"}
    assert bench_here("export").stdout == exported
    add_fleet(store, SPLIT)
    levels = as_json("history", "latency_mean")
    assert [(each["member"], each["run"], each["change"]) for each in levels][:2] == [("a", 1, None), ("a", 4, 0)]
    text = bench_here("history", "latency_mean", "--member", "b").stdout
    assert ", on b" in text
    assert ", on a" not in text


def test_persist_writes_only_for_hosts_that_gained(store, bench_here):
    costs = {"../up": 0.7, "Web.1": 0.7, "web\n1": 0.7, "same": 1.0, "hurt": 1.3}
    add_fleet(store, costs, absent={"gone": "No route to host"})
    text = said(bench_here("persist"))
    assert sorted(path.parent.name for path in Path("persist").glob("*/*/install.sh")) == ["up", "web-1", "web-1.2"]
    assert "files for 3 of 6 hosts" in text
    assert all(each in text for each in ("Left out gone: No route to host", "hurt: no state to keep is better"))
    assert "for host web 1: state" in Path("persist/web/web-1.2/install.sh").read_text()
    assert "Left out hurt: tuned harms it" in said(bench_here("persist", "web:tuned"))
    assert "no step 'nope'" in bench_here("persist", "--drop", "nope", code=None).stderr

    add_fleet(store, costs | {"../up": 1.3})
    bench_here("persist", "web")
    assert sorted(path.name for path in Path("persist/web").iterdir()) == ["README.txt", "web-1", "web-1.1"]


def test_persist_leaves_out_a_gain_that_may_be_chance(store, bench_here):
    add_fleet(store, {f"h{at}": 1.0 for at in range(40)}, noise=0.1)
    assert "its gain may be chance" in said(bench_here("persist"))
    assert not Path("persist").exists()


def test_a_host_that_was_better_as_found_has_not_gained(store, bench_here):
    costs = {name: {"baseline": 1, "tuned": 0.7, "as-found": 0.5 if name == "c" else 1} for name in "abc"}
    add_fleet(store, costs, kinds={"as-found": "as-found"})
    assert "Against as-found, tuned harms 1 host, in mean latency: c" in said(bench_here("show"))
    assert "Left out c: tuned is worse than the host as it was found" in said(bench_here("persist"))


def test_points_that_disagree_in_sign_get_the_warning(store, compare, bench_here):
    def add(*levels):
        tuned = {f"host={name}": around(level, phase=1) for name, level in zip("abc", levels, strict=True)}
        add_values(store, {"baseline": dict.fromkeys(tuned, around(100)), "tuned": tuned})

    add(25, 27, 127)
    (warning,) = compare().warnings
    assert "better at host=a (-75%) and host=b (-73%), but worse at host=c (+27%), so the overall -56%" in warning
    assert bench_here("show").stderr.count("disagree") == 1
    add(25, 27, 100)
    assert compare().warnings == []
