import json
from pathlib import Path

import pytest

from tests.support.real_fio import NULL, run_fio

SCENARIO = """
name: wal
workloads:
  w: {tool: fio, size: 1M, directory: ., rw: write, bs: 2300, direct: 0, ioengine: sync, fdatasync: %s}
warmup: 100ms
measure: 300ms
rounds: 1
"""


@pytest.mark.parametrize(("every", "headline"), [("1", "sync_mean"), ("[0, 1]", "latency_mean")])
def test_a_job_is_judged_by_its_flushes_if_every_point_has_them(bench_here, every, headline):
    Path("wal.yaml").write_text(SCENARIO % every)
    for _ in range(2):
        said = bench_here("run", "wal.yaml", "--yes").output
    assert ("page cache" in said) == (headline != "sync_mean")
    rows = json.loads(bench_here("compare", "1", "2", "--json", "--metric", "all").stdout)["rows"]
    assert {"sync_mean", "sync_p50", "sync_p99", "sync_p999"} <= {row["metric"] for row in rows}
    rows = json.loads(bench_here("compare", "1", "2", "--json").stdout)["rows"]
    assert {row["metric"] for row in rows if row["headline"]} == {headline}


def test_history_joins_a_load_without_direct_to_the_one_with_it(bench_here):
    for form, output in run_fio(".", f"{NULL} --name=a --number_ios=2000").items():
        if form != "terse":
            bench_here("import", "-", stdin=output)
    assert bench_here("history", "iops").stdout.count("iodepth=1") == 1
