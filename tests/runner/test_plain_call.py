"""`bench.run`, as a script or a notebook calls it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbclient
import nbformat
import pytest

import bench
from tests.support.bed import stored_run


def test_it_runs_restores_and_returns_the_number(bed):
    scenario = bed.scenario(vars={"top": "3"}, steps=[bed.step("up", a="$top")])
    before = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    assert bench.run(scenario, vars={"top": 5}, db=Path("own.db"), rounds=2, label="mine") == 1
    assert [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)] == before
    with bench.open_results("own.db") as results:
        assert sorted(results.trials("mine")["value"]) == [101, 101, 501, 501]
    assert bed.values == ("1", "1") and bed.is_released


def test_it_works_in_a_thread(bed):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(bench.run, bed.scenario()).result() == 1
    assert stored_run().restored


def test_it_works_in_a_notebook(bed):
    source = f"import bench\nbench.run({str(bed.scenario())!r})"
    cells = [nbformat.v4.new_code_cell(source), nbformat.v4.new_code_cell("len(bench.open_results().trials())")]
    done = nbclient.execute(nbformat.v4.new_notebook(cells=cells))
    assert done.cells[1].outputs[0].data["text/plain"] == "3"
    assert "Restored and read back" in "".join(each.get("text", "") for each in done.cells[0].outputs)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"rounds": 0}, "--rounds"), ({"vars": {"nope": 1}}, "has no var 'nope'"), ({"allow": "all sorts"}, "all sorts")],
)
def test_a_refusal_has_no_run(bed, options, said):
    with pytest.raises(bench.BenchError, match=said) as raised:
        bench.run(bed.scenario(), **options)
    assert (raised.value.run, raised.value.exit_code, bed.events) == (None, 2, [])


@pytest.mark.parametrize(("event", "code"), [("before a=3", 1), ("before a=1", 3)])
def test_any_other_ending_raises_with_the_run_and_its_exit_code(bed, event, code):
    bed.on(event, "exit 1", times=99)
    with pytest.raises(bench.BenchError) as raised:
        bench.run(bed.scenario())
    assert (raised.value.run, raised.value.exit_code, stored_run().restored) == (1, code, code == 1)


def test_an_interrupt_restores_first(bed):
    bed.on("trial 3 2", f"kill -INT {os.getpid()}")
    with pytest.raises(bench.BenchError, match="interrupted") as raised:
        bench.run(bed.scenario())
    assert (raised.value.exit_code, bed.values) == (130, ("1", "1"))
