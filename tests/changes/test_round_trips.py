"""What a run costs in connections and round trips does not grow with its settings."""

import re
import shutil
from pathlib import Path

import pytest

from bench.hosts import SshHost
from bench.planning import plan
from tests.support.bed import stored_trials

pytestmark = pytest.mark.parametrize("bed", ["ssh"], indirect=True)


def scenario(bed, count, *, glob=False):
    folder = bed.folder / f"files-{count}"
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).write_text("0\n")
    paths = [folder / "*"] if glob else sorted(folder.iterdir())
    step = {"name": "up", "host": "box", "apply": [{"file": {"path": str(path), "value": 1}} for path in paths]}
    report = f"""echo "{{\\"iops\\": $((1 + $(cat {folder}/* | grep -c 1)))}}\""""
    workloads = {"w": {"tool": "command", "host": "box", "run": report}}
    return bed.scenario(steps=[step], rounds=3, telemetry="on", workloads=workloads)


@pytest.mark.parametrize("glob", [False, True])
def test_200_settings_cost_no_more_than_one(bed, bench_here, monkeypatch, glob):
    wrapper, starts, trips = bed.folder / "bin/ssh", Path("starts"), []
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho >> {starts.absolute()}\nexec {shutil.which("ssh")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    monkeypatch.setattr("bench.runner.preflight.randbelow", lambda _: 1)  # the same order of trials
    monkeypatch.setenv("BENCH_LEASE", "1h")  # so that no renewal by the clock is counted
    execute = SshHost._execute
    monkeypatch.setattr(SshHost, "_execute", lambda *arguments: trips.append(1) or execute(*arguments))
    costs = []
    for number, count in enumerate((1, 200), 1):
        starts.write_text("")
        trips.clear()
        bench_here("run", scenario(bed, count, glob=glob), "--yes")
        costs.append((len(starts.read_text()), len(trips)))
        seen = {(trial.state, trial.measurement.metrics[0].value) for trial in stored_trials(number)}
        assert seen == {("baseline", 1), ("up", count + 1)}
    print("ssh starts and round trips:", costs)
    (one_starts, one_trips), (many_starts, many_trips) = costs
    assert many_starts <= min(60, one_starts + 10) and many_trips <= one_trips + 10


def test_the_plans_time_counts_the_changes(bed, bench_here, monkeypatch):
    monkeypatch.setattr(plan, "LOOKS_A_MOVE", 10**6)  # so that any time at all shows
    assert re.search(
        r"Total time: about \d+ (min|h|d).* of changes included", bench_here("plan", scenario(bed, 5)).stdout
    )
