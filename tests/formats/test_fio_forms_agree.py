"""Random real jobs: every form of one run gives the same values, and those are the ones that fio's counts give."""

import json
import os
import random

import pytest

from bench.formats.fio.log_sets import log_name, read_logs
from bench.model.loads import load_options
from tests.support.real_fio import run_fio
from tests.support.recorded import figures, results

SEEDS = range(int(os.environ.get("FIO_RANDOM_JOBS", "14")))


def random_arguments(chance):
    words = [
        chance.choice(["--ioengine=null --rate_iops=20000", "--ioengine=psync", "--ioengine=libaio --direct=1"]),
        "--filename=scratch --size=2m --time_based --write_lat_log=job",
        chance.choice(["", "--write_iops_log=job --write_bw_log=job"]),
        chance.choice(["", "--group_reporting"]),
        chance.choice(["", "--lat_percentiles=1"]),
    ]
    for number in range(chance.choice([1, 1, 2, 3])):
        pattern = chance.choice(["read", "randread", "write", "randwrite", "rw", "randrw"])
        words += [
            f"--name=job{number} --rw={pattern} --bs={chance.choice(['4k', '12k', '64k'])}",
            f"--iodepth={chance.choice([1, 4, 16])} --numjobs={chance.choice([1, 1, 2])}",
            f"--runtime={chance.choice([150, 150, 600])}ms --rwmixread={chance.choice([30, 50, 75])}",
            chance.choice(["", "", "--stonewall"]),
            chance.choice(["", "--fsync=4", "--fdatasync=1"]) if "psync" in words[0] and "read" not in pattern else "",
        ]
    return " ".join(words)


def counted(entries, direction):
    flows = [entry[direction] for entry in entries if entry[direction]["total_ios"]]
    seconds, ios = max(flow["runtime"] for flow in flows) / 1000, sum(flow["total_ios"] for flow in flows)
    return {
        (direction, "iops"): ios / seconds,
        (direction, "bandwidth"): sum(flow["io_bytes"] for flow in flows) / seconds,
        (direction, "latency_mean"): sum(flow["lat_ns"]["mean"] * flow["total_ios"] for flow in flows) / ios / 1000,
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_every_form_of_a_random_run_gives_the_same(seed, tmp_path):
    arguments = random_arguments(random.Random(seed))
    print(arguments)
    forms = run_fio(tmp_path, arguments)
    exact, text, terse = (results(forms[form]) for form in ("json", "text", "terse"))
    for group, (ours, *others) in enumerate(zip(exact, text, terse, strict=True)):
        values = figures(ours)
        entries = [entry for entry in json.loads(forms["json"])["jobs"] if entry["groupid"] == group]
        for direction in {direction for direction, _ in values} - {""}:
            right = counted(entries, direction)
            assert {key: values[key] for key in right} == pytest.approx(right, rel=0.011)
        for other in others:
            assert set(figures(other)) >= {key for key in values if key[0] and "_p" not in key[1]}
            for key, value in figures(other).items():
                if key[1].startswith("clat") and "lat_percentiles" in arguments:
                    continue  # JSON then gives total latency instead, and terse output does not say which it gives
                # Text cuts percentiles down to whole units, which may be milliseconds.
                slack = 0 if "_p" not in key[1] else 1 if value % 1000 or other is others[1] else 1000
                slack += len(entries) * (key[1] == "iops" and other is others[1])  # terse IOPS are whole numbers
                assert value == pytest.approx(values[key], rel=0.011, abs=slack + 0.01), key
            for name, value in load_options(other.load).items():
                stated = load_options(ours.load).get(name, "?")
                assert "?" in (value, stated) or value == stated or name in ("iodepth", "rwmixread"), name
        assert {key for key in values if not key[0]} == {key for key in figures(others[0]) if not key[0]}
        assert not [said for each in (ours, *others) for said in each.warnings if "contradict" in said]
    if len(exact) == 1:
        logged = figures(read_logs({log_name(path.name): [path.read_text()] for path in tmp_path.glob("*.log")}))
        means = {key: value for key, value in figures(exact[0]).items() if key[0] and key[1] == "latency_mean"}
        assert {key: logged[key] for key in means} == pytest.approx(means, rel=0.001)
