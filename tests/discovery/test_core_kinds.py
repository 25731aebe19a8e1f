"""Processors with big and little cores."""

import json

import pytest

from bench.discovery.cpus import CpusArguments, find_cpus
from bench.system.topology import read_topology
from tests.support.trees import CPU, Tree


def hybrid(folder, told_by, per_l3=8, speeds=(400, 1024)):
    """CPUs 0-3 are little, and 4-7 are big."""
    tree = Tree(folder).processor(8, per_l3=per_l3)
    for cpu in tree.cpus:
        speed = speeds[cpu // 4]
        tree.write(f"{CPU}/cpu{cpu}", cpu_capacity=speed if told_by == "capacity" else 1024)
        tree.write(f"{CPU}/cpu{cpu}/cpufreq", cpuinfo_max_freq=speed * 4000 if told_by == "frequency" else 4000000)
    if told_by == "intel":
        tree.write("sys/devices/cpu_core", cpus="4-7").write("sys/devices/cpu_atom", cpus="0-3")
    return tree


def choose(tree, **roles):
    return find_cpus(tree.files, "local", CpusArguments.model_validate({"roles": roles}), {})


@pytest.mark.parametrize("per_l3", [8, 4, None])
@pytest.mark.parametrize("told_by", ["capacity", "frequency", "intel"])
def test_auto_takes_the_fast_cores_and_says_so(tmp_path, told_by, per_l3):
    found = choose(hybrid(tmp_path, told_by, per_l3), tool="one", irqs="rest")
    assert (found.values, found.findings) == ({"tool": "4", "irqs": "5-7"}, [])
    assert found.why["tool"].endswith("of the fastest kind")


def test_a_slow_core_comes_with_a_warning(tmp_path):
    found = choose(hybrid(tmp_path, "capacity"), tools=4, extra="one")
    (warning,) = found.findings
    assert found.values == {"tools": "4-7", "extra": "1"} and "extra is on a slower kind of core" in warning.text


def test_favoured_cores_are_no_kind_of_their_own(tmp_path):
    assert read_topology(hybrid(tmp_path, "frequency", speeds=(950, 1024)).files).core_kinds == ()


def test_inspect_shows_the_kinds(tmp_path, bench_here):
    folder = hybrid(tmp_path / "tree", "capacity").folder
    assert "the fastest first: CPUs 4-7; CPUs 0-3" in bench_here("inspect", "--sysroot", folder).stdout
    shown = json.loads(bench_here("inspect", "--sysroot", folder, "--json").stdout)
    assert shown["core_kinds"] == [[4, 5, 6, 7], [0, 1, 2, 3]]
