"""The tables of `bench show` and `bench compare` fit a terminal, and each can be understood from its headings."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.model.goal import parse_goal
from bench.report.document import Table
from bench.report.writers.terminal import text_of
from tests.support import report_runs
from tests.support.reports import results_of
from tests.support.runs import make_run

TRIED = "net.ipv4.tcp_wmem=4096 16384 65536"
SHAPES = {
    "long names": lambda: make_run({"baseline": 1, TRIED: 0.3, report_runs.LONG: 0.1}, tool="iperf3", noise=0.2),
    "requirements": lambda: make_run(
        {"baseline": 1, "queue-depth-32": 0.13, "tuned": 0.12}, goal=parse_goal(None, "iops", ["latency_p99 < 5ms"])
    ),
    "variants": report_runs.variants_run,
    "as found": report_runs.as_found_run,
    "states named like columns": lambda: make_run({"point": 1, "change": 0.5}, points=("4k", "8k")),
}


def tables(text):
    """Each table's lines by its caption, split into cells."""
    blocks = (block.splitlines() for block in text.split("\n\n"))
    return {
        caption: [re.split(" {2,}", line.strip()) for line in lines]
        for caption, *lines in blocks
        if lines and lines[0].startswith("  ")
    }


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_fits_100_columns_and_has_distinct_headings_and_one_verdict_a_row(bench_here, shape):
    run, _ = made = SHAPES[shape]()
    results_of(made)
    for command in (["show", "--metric", "all"], ["compare", run.states[0].name, run.states[-1].name]):
        text = bench_here(*command).stdout.partition("\nsettings\n")[0]
        assert max(len(line) for line in text.splitlines() if line.startswith("  ")) <= 100, text
        for head, *rows in tables(text).values():
            assert len(set(head)) == len(head)
            assert all(
                sum(cell in ("better", "worse", "no change", "inconclusive") for cell in row) < 2 for row in rows
            )


def test_a_step_and_the_total_are_judged_in_tables_that_say_against_what(bench_here):
    costs = {"baseline": 1, "a": 0.5, "b": 0.5, "metal": 0.25}
    results_of(make_run(costs, kinds={"metal": "reference"}, noise=0))
    found = {
        caption.partition("; ")[2]: [(row[0], row[-3], row[-1]) for row in rows if row[0] not in ("state", "baseline")]
        for caption, rows in tables(bench_here("show").stdout).items()
        if caption.startswith("qd1: read mean latency")
    }
    halved = ("a", "-50%", "better")
    assert found == {
        "each step against the one above": [halved, ("b", "0.0%", "no change")],
        "against b": [("metal (reference)", "-50%", "better")],
        "in total, against baseline": [halved, ("b", "-50%", "better"), ("metal (reference)", "-75%", "better")],
    }


def test_a_change_that_rests_on_fewer_rounds_than_its_values_says_so(bench_here):
    run, trials = make_run({"baseline": 1, "tuned": 0.5}, rounds=6, noise=0)
    results_of((run, trials), (replace(run), [each for each in trials if each.state == "baseline" or each.round < 5]))
    assert "that both have" not in bench_here("show", 1).stdout
    said = "tuned is compared with baseline in the 4 rounds that both have: 42.0 µs -> 21.0 µs."
    assert said in bench_here("show", 2).stdout


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.text("ab", max_size=30), st.text("cd", max_size=25), st.text("12", min_size=1, max_size=9)))
)
def test_a_narrowed_table_loses_no_text_and_keeps_its_figures_in_line(rows):
    table = Table(("name", "point", "n"), rows, "llr")
    lines = text_of(table, 40).splitlines()[1:]
    assert " ".join(lines).split() == " ".join(text_of(table).splitlines()[1:]).split()
    assert len({len(line) for line in lines if line[-1].isdigit()}) <= 1
    assert all(len(line) <= 40 for line in lines if line[-1].isdigit())
