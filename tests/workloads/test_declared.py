"""`metrics:` and `before_trial:` in scenarios."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from bench.model.metrics import DeclaredMetric
from bench.model.records import Measurement, Metric
from bench.store import open_store
from bench.workloads import Workload, all_tools
from tests.support.waiting import wait_until

MANUAL = (Path(__file__).parents[2] / "docs/workloads/command.md").read_text()


def write(workload, more=""):
    Path("s.yaml").write_text(
        f"name: s\nwarmup: 0\nrounds: 1\ntelemetry: off\n{more}\nworkloads:\n  w: {{{workload}}}\n"
    )


def test_declarations_of_the_tool_and_the_scenario_are_stored(bench_here, monkeypatch):
    class Own(Workload):
        name = "own"
        declared_metrics = {"stall": DeclaredMetric("ms", "lower")}  # noqa: RUF012

        def validate(self, job):
            return ()

        def run(self, job, session):
            return Measurement([Metric("stall", 2), Metric("score", 3), Metric("iops", 4)])

    monkeypatch.setitem(all_tools(), "own", Own)
    write("tool: own, metrics: {score: {unit: points, better: Higher}, iops: {}}")
    bench_here("run", "s.yaml", "--yes", "--db", "s.db")
    with open_store("s.db") as store:
        assert store.run(1).metrics == {
            "w": {"stall": DeclaredMetric("ms", "lower"), "score": DeclaredMetric("points", "higher")}
        }
        trials = store.trials(1)
    assert dict(zip(trials.metric, trials.unit, strict=True)) == {"stall": "ms", "score": "points", "iops": "1/s"}


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        ("{tps: {match: '('}}", "not a regular expression"),
        ("{tps: {match: 'tps'}}", "one group"),
        ("{tps: {better: up}}", "higher or lower"),
        ("{tps: {units: ms}}", "Did you mean 'unit'"),
        ("{latency_p99: {unit: MB}}", "cannot convert"),
        ("{latency_p99: {better: higher}}", "lower is better"),
        ("[tps]", "must be a mapping"),
    ],
)
def test_a_wrong_declaration_is_refused(bench_here, metrics, reason):
    write(f"tool: command, run: 'true', metrics: {metrics}")
    assert reason in bench_here("plan", "s.yaml", code=2).stderr


def test_a_trial_without_a_declared_metric_fails(bench_here):
    write("tool: command, run: 'true', metrics: {tps: {better: higher}}")
    done = bench_here("run", "s.yaml", "--yes", code=1)
    assert "'tps' is declared" in done.stdout + done.stderr


def test_before_trial_is_planned_and_gets_vars_as_data(bench_here):
    write(
        "tool: command, run: 'echo run >> log', env_N: [1, 2], before_trial: 'echo $text $N >> log'",
        "vars: {text: 'a; touch made'}",
    )
    assert "before each trial" in bench_here("plan", "s.yaml").stdout
    assert not Path("log").exists()
    bench_here("run", "s.yaml", "--yes")
    lines = Path("log").read_text().splitlines()
    assert (sorted(lines[::2]), lines[1::2]) == (["a; touch made 1", "a; touch made 2"], ["run", "run"])


@pytest.mark.parametrize(("text", "reason"), [("echo no >&2; exit 4", "(exit code 4): no"), ("sleep 60", "in time")])
def test_a_failed_before_trial_fails_the_trial(bench_here, monkeypatch, text, reason):
    monkeypatch.setenv("BENCH_BEFORE_TRIAL_LIMIT", "500ms")
    write(f"tool: command, run: touch ran, before_trial: '{text}'")
    done = bench_here("run", "s.yaml", "--yes", code=1)
    assert reason in done.stdout + done.stderr
    assert not Path("ran").exists()


def ladder_of(bench_here, name, step):
    Path("s.yaml").write_text(re.search(rf"```yaml\n(name: {name}\n.*?)```", MANUAL, re.DOTALL)[1])
    bench_here("run", "s.yaml", "--yes", "--rounds", "2")
    rows = json.loads(bench_here("compare", "baseline", step, "--json").stdout)["rows"]
    return {row["metric"] for row in rows}


def test_the_manuals_sysbench_ladder_runs(bench_here):
    assert "bandwidth" in ladder_of(bench_here, "sysbench", "large-blocks")


def test_the_manuals_redis_ladder_runs(bench_here):
    with subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""]) as server:
        try:
            wait_until(Path("redis.sock").exists, "redis")
            assert {"requests", "latency_p99"} <= ladder_of(bench_here, "redis", "pipelined")
        finally:
            server.terminate()
