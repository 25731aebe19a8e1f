import json
from pathlib import Path

import pytest

SCENARIO = """
name: known
workloads:
  disk: {tool: fio, size: 1M, rate_iops: 400, measure: 500ms}
  mine: {tool: command, run: 'echo "{\\"score\\": $LEVEL}"', env_LEVEL: 1}
warmup: 0
rounds: 3
telemetry: off
steps:
  - name: tuned
    with: {disk: {rate_iops: 800}, mine: {env_LEVEL: 3}}
"""


def test_a_known_effect_is_found_in_both_directions(bench_here):
    Path("known.yaml").write_text(SCENARIO)
    bench_here("run", "known.yaml", "--yes")

    def compared(base, new):
        rows = json.loads(bench_here("compare", base, new, "--json").stdout)["rows"]
        return {row["metric"]: (row["change"], row["verdict"]) for row in rows}

    upwards = compared("baseline", "tuned")
    assert upwards["iops"] == (pytest.approx(1, abs=0.06), "better")
    assert upwards["score"][0] == pytest.approx(2)
    assert compared("tuned", "baseline")["iops"][1] == "worse"


def test_a_write_to_an_existing_file_is_refused_without_consent(bench_here):
    Path("data").write_bytes(b"mine" * 4096)
    Path("write.yaml").write_text("name: write\nworkloads:\n  w: {tool: fio, filename: data, rw: write}\n")
    assert "--allow writes" in bench_here("run", "write.yaml", "--yes", "--quick", code=2).stderr
    assert Path("data").read_bytes() == b"mine" * 4096
