"""The shipped scenarios `latency-curve` and `etcd-disk`, with real fio. The limits are such that no timing decides."""

import json
from pathlib import Path

import pytest

SHORT = ("--yes", "--warmup", "0", "--measure", "200ms", "--rounds", "3", "--set", "directory=disk")


@pytest.fixture(autouse=True)
def _shipped(bench_here):
    bench_here("init")
    Path("disk").mkdir()


def test_latency_curve_ends_with_the_knee_and_the_requirement(bench_here):
    given = ("--set", "depths=[1, 4, 16]", "--set", "size=8M", "--set", "p99=1ns")
    ending = bench_here("run", "scenarios/latency-curve.yaml", *SHORT, *given).stdout
    assert "disk: p99 latency against IOPS" in ending
    (curve,) = json.loads(bench_here("show", "--json").stdout)["curves"]
    assert [each["point"] for each in curve["points"]] == ["iodepth=1", "iodepth=4", "iodepth=16"]
    assert all(each["latency_low"] <= each["latency"] <= each["latency_high"] for each in curve["points"])
    assert curve["knee_candidates"]
    assert curve["highest_met"] is None
    assert "disk: no load" in ending
    assert not list(Path("disk").iterdir())


def test_etcd_disk_judges_the_p99_flush_time(bench_here):
    ending = bench_here("run", "scenarios/etcd-disk.yaml", *SHORT).stdout
    assert "p99 flush time" in ending
    (check,) = json.loads(bench_here("show", "--json").stdout)["requirements"]
    assert check["require"] == "sync_p99 < 10ms"
    assert check["status"] == ("met" if check["high"] < 1e4 else "missed" if check["low"] >= 1e4 else "unsure")
    assert check["status"] in ending
    assert not list(Path("disk").iterdir())
