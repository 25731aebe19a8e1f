import json
from pathlib import Path

import pytest

SCENARIO = """
name: goal
vars: {limit: 5ms}
goal:
  Maximize: iops
  require: latency_p99 < $limit
workloads:
  db:
    tool: command
    env_SPEED: 1
    run: |
      echo "{\\"latency_mean\\": 5, \\"iops\\": ${SPEED}000, \\"latency_p99\\": ${SPEED}000}"
warmup: 0
measure: 0.1s
rounds: 3
telemetry: off
steps:
  - {name: safe, with: {db: {env_SPEED: 2}}}
  - {name: wild, with: {db: {env_SPEED: 9}}}
"""


def test_a_goal_is_planned_shown_in_progress_stored_resumed_packed_and_redacted(bench_here, no_png):
    Path("s.yaml").write_text(SCENARIO)
    flags = ("s.yaml", "--require", "iops >= 1.5k")
    assert "Goal: maximize iops; require latency_p99 < 5ms, iops >= 1.5k" in bench_here("plan", *flags).stdout
    done = bench_here("run", *flags)
    assert "wild, db: IOPS 9000/s, p99 latency 9.00 ms" in done.stderr
    assert "The state to keep is safe." in done.stdout
    assert "safe, db: IOPS 2000/s" in bench_here("resume", "1", "--rounds", "1").stderr

    bench_here("pack", "1")
    bench_here("import", "run-1.benchpack")
    shown = json.loads(bench_here("show", "2", "--json").stdout)
    assert [row["requirements"] for row in shown["ladder"]] == ["missed", "met", "missed"]
    assert bench_here("report", "--redact").stdout.startswith("The state to keep is safe.")


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("{minimize: a, maximize: b}", "s.yaml:2: a goal has one metric"),
        ("{require: [iops = 5]}", "s.yaml:2: require: 'iops = 5' is not a requirement"),
        ("{minimize: iops, workload: disc}", "Did you mean 'disk'?"),
        ("{minimise: iops}", "Did you mean 'minimize'?"),
        ("{minimize: latency_99}", "Did you mean 'latency_p99'?"),
        ("{maximize: throughput}", "which no workload measures"),
        ("{require: [latency_p99 < 5MB/s]}", "no sure unit"),
    ],
)
def test_a_goal_that_cannot_be_judged_is_refused_before_the_run(bench_here, goal, message):
    Path("s.yaml").write_text(f"name: n\ngoal: {goal}\nworkloads: {{disk: {{tool: fio, size: 1m, directory: .}}}}")
    assert message in bench_here("run", "s.yaml", code=2).stderr
    assert not Path("results").exists()
