import json
import os
import pty
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import pytest

from bench.cli.run_filters import STATUSES
from bench.model.owner import this_process
from bench.model.records import RunStatus
from tests.support.runs import START, add_run


def listed(bench_here, *filters):
    return [run["run"] for run in json.loads(bench_here("list", "--json", *filters).stdout)]


def test_list_filters(local, bench_here):
    add_run(local, rounds=1, name="disk-qd1", label="night", tags=["lab", "nvme"], notes="New Firmware")
    add_run(local, rounds=1, name="disk-qd32", tags=["lab"], quick=True, started_at=START + timedelta(days=9))
    add_run(local, rounds=1, name="net", status="failed", started_at=datetime.now(UTC))
    expected = {
        "": [1, 2, 3],
        "--name disk-*": [1, 2],
        "--label night": [1],
        "--tag lab --tag nvme": [1],
        "--status failed --status died": [3],
        "--search firmware": [1],
        "--since 2025-01-10 --until 2025-01-20": [2],
        "--since 7d": [3],
        "--until 2025-01-06T09:00Z": [],
        "--quick": [2],
        "--no-quick --last 1": [3],
    }
    assert {filters: listed(bench_here, *filters.split()) for filters in expected} == expected
    assert get_args(RunStatus) == STATUSES
    assert "2025-01-31" in bench_here("list", "--since", "yesterday", code=2).stderr


def test_the_list_marks_runs_and_keeps_text_as_text(local, bench_here):
    add_run(local, rounds=1, name="[red]\x1b[2J", status="running", restored=False, quick=True, planned_trials=8)
    _, header, row = bench_here("list").stdout.splitlines()
    assert "[red]\ufffd[2J" in row and row.endswith("2/8")
    assert row.index("died, quick, NOT RESTORED") == header.index("status")


def test_labels_notes_and_tags(store, bench_here):
    add_run(store, rounds=1)
    bench_here("label", 1, "night")
    assert "is a number" in bench_here("label", 1, "7", code=2).stderr
    bench_here("note", "night", "new", "firmware")
    assert bench_here("note", "night", "fans at 100%").stdout == "new firmware\nfans at 100%\n"
    bench_here("tag", "night", "nvme", "lab", "old")
    bench_here("tag", "night", "old", "--remove")
    assert "Did you mean 'nvme'" in bench_here("tag", 1, "nvm", "--remove", code=2).stderr
    bench_here("tag", 1, "a,b", code=2)
    assert (store.run().label, store.run().tags) == ("night", ("lab", "nvme"))
    assert bench_here("note", 1, "only this", "--replace").stdout == "only this\n"
    bench_here("note", 1, "--remove")
    bench_here("label", 1, "--remove")
    assert (store.run().label, store.run().notes) == (None, "")


def test_delete(store, sql, bench_here):
    add_run(store, rounds=1, samples=1, label="twice", sources={"ab": "x.json"})
    add_run(store, rounds=1, status="running", owner=this_process(), label="twice")
    add_run(store, rounds=1, status="failed", restored=False)
    refusals = {"1": "--yes", "1 2 --yes": "bench stop", "1 3 --yes": "bench restore", "twice --yes": "1, 2"}
    for arguments, remedy in refusals.items():
        assert remedy in bench_here("delete", *arguments.split(), code=2).stderr
    assert listed(bench_here) == [1, 2, 3]
    bench_here("delete", 1, "--yes")
    assert listed(bench_here) == [2, 3] and store.imported(["ab"]) == {}
    assert sql("SELECT count(*) FROM attachments") == [(0,)] and sql("SELECT count(*) FROM metrics") == [(28,)]


@pytest.mark.parametrize(("answer", "code", "left"), [(b"\n", 2, 1), (b"y\n", 0, 0)])
def test_delete_asks_on_a_terminal(local, answer, code, left):
    add_run(local, rounds=1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run([sys.executable, "-m", "bench", "delete", "1"], stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, len(local.summaries())) == (code, left) and b"for good?" in done.stderr


def test_history(store, bench_here):
    add_run(store, {"baseline": 1, "pin": 0.5}, noise=0, points=["4k", "8k"])
    add_run(store, {"baseline": 1, "pin": 9}, noise=0, quick=True)
    add_run(store, {"after": 0.25}, noise=0, label="after")  # no sweep, so only its load says 4k

    def levels(*options):
        rows = json.loads(bench_here("history", "latency_mean", "--json", *options).stdout)
        return [(row["run"], row["state"], round(row["value"], 6), row["change"]) for row in rows]

    assert levels() == [(1, "pin", 21, None), (3, "after", 10.5, pytest.approx(-0.5)), (1, "pin", 22, None)]
    assert levels("--state", "baseline", "--point", "bs=8k") == [(1, "baseline", 44, None)]
    assert levels("--quick") == [(2, "pin", 378, None)]
    assert "10.5 µs" in bench_here("history", "latency_mean").stdout
    for arguments, nearest in {"iopz": "iops", "iops --state pn": "pin", "iops --workload qd": "qd1"}.items():
        assert f"Did you mean '{nearest}'" in bench_here("history", *arguments.split(), code=2).stderr


def test_the_history_chart(local, bench_here):
    for label in ("$x^2$ <b>", None):
        add_run(local, tool="iperf3", label=label)
    bench_here("history", "retransmits", "--chart", "chart.svg")
    drawn = Path("chart.svg").read_text()
    assert "Retransmits over runs 1 to 2" in drawn and "$x^2$ &lt;b&gt;" in drawn


def test_completion_in_bash(local, bench_here):
    add_run(local, {"baseline": 1, "pin": 0.5}, rounds=1, label="last night")
    expected = {
        "bench hist": "history",
        "bench export la": r"last\ night",
        "bench history iops --state ba": "baseline",
        "bench history iops --state 1:": "baseline pin tuned",
        "bench export --db absent.db ": "",
    }
    ask = 'COMP_LINE=$line COMP_POINT=${#line} _bench_complete bench; echo "${COMPREPLY[*]}"'
    script = (
        f'bench() {{ "{sys.executable}" -m bench; }}\n{bench_here("completion", "bash").stdout}for line; do {ask}; done'
    )
    done = subprocess.run(["bash", "-c", script, "bash", *expected], capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (list(expected.values()), "")
