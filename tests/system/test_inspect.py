import json
import os

import pytest

from bench.hosts import LocalHost
from bench.hosts.sysroot import Sysroot
from tests.support.trees import CPU, Tree, ryzen_9900x


@pytest.fixture
def inspected(bench_here):
    return lambda *arguments: json.loads(bench_here("inspect", "--json", *arguments).stdout)


def test_groups_hold_only_online_cpus(tmp_path, inspected):
    Tree(tmp_path / "t").processor(8, per_l3=2, threads=2, per_node=4, offline=[0, 8, 9])
    found = inspected("--sysroot", "t")
    assert found["cpus"] == [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15]
    assert found["cores"] == [[1], [2, 10], [3, 11], [4, 12], [5, 13], [6, 14], [7, 15]]
    assert found["l3_groups"] == [[1], [2, 3, 10, 11], [4, 5, 12, 13], [6, 7, 14, 15]]
    assert found["sockets"] == found["numa_nodes"] == [[1, 2, 3, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]


def test_what_a_host_does_not_show_is_not_made_up(tmp_path, inspected, bench_here):
    tree = Tree(tmp_path / "t").processor(2, per_l3=None)
    tree.write("sys/devices/system/node/node0", cpumap="junk").write("sys/devices/system/node/node7", cpulist="")
    (tree.folder / CPU / "online").unlink()
    found = inspected("--sysroot", "t")
    assert (found["cpus"], found["l3_groups"], found["numa_nodes"], found["nics"]) == ([0, 1], [], [], [])
    assert "L3 groups: not shown" in bench_here("inspect", "--sysroot", "t").stdout


def test_cores_are_not_made_up_from_cpus(tmp_path, inspected, bench_here):
    Tree(tmp_path / "t").write(CPU, online="0-3")
    assert inspected("--sysroot", "t")["cores"] == []
    assert "SMT siblings: not shown" in bench_here("inspect", "--sysroot", "t").stdout


def test_a_links_rate_is_the_one_that_the_doctor_gives(tmp_path, bench_here):
    ryzen_9900x(tmp_path / "t", link=(8, 4))
    assert "x4 of x16 at 8 GT/s, 31 Gbit/s" in bench_here("inspect", "--sysroot", "t").stdout


def test_the_studys_port_has_twelve_completion_irqs(tmp_path, inspected, bench_here):
    ryzen_9900x(tmp_path / "t")
    port = inspected("--sysroot", "t")["nics"][0]
    assert [vector["irq"] for vector in port["vectors"] if vector["queue"] is not None] == [99, *range(109, 120)]
    assert (port["name"], port["numa_node"], port["speed"]) == ("enp1s0f0np0", None, 100_000)
    assert "119  mlx5_comp11@pci:0000:01:00.0 -> CPU 11" in bench_here("inspect", "--sysroot", "t").stdout


def test_this_machine_reads_the_same_locally_and_over_ssh(inspected, sshd):
    local, remote = inspected(), inspected("--ssh", sshd.destination)
    assert set(local["allowed_cpus"]) == os.sched_getaffinity(0)
    for key in ("cpus", "cores", "sockets", "numa_nodes", "l3_groups"):
        assert local[key] == remote[key]


def test_a_saved_tree_answers_as_a_host_does(tmp_path):
    tree = ryzen_9900x(tmp_path / "t")
    patterns = ("/sys/class/net/*/device/msi_irqs/1[01]*", "/sys/class/net/*/mtu", "/sys/class/net/*/nothing")
    live = LocalHost().read_all(*(f"{tree.folder}{pattern}" for pattern in patterns))
    assert len(live) == 15
    assert tree.files.read_all(*patterns) == {path.removeprefix(str(tree.folder)): text for path, text in live.items()}


def test_no_link_leads_out_of_a_saved_tree(tmp_path):
    (tmp_path / "outside").write_text("not the tree's")
    tree = Tree(tmp_path / "t").write("sys", own="inside")
    targets = {"absolute": tmp_path / "outside", "up": "../../outside", "loop": "loop", "rooted": "/sys/own"}
    for name, target in targets.items():
        tree.link(f"sys/{name}", target)
    os.mkfifo(tree.folder / "sys/fifo")
    assert Sysroot(tree.folder).read_all("/sys/*", "/../outside") == {"/sys/own": "inside", "/sys/rooted": "inside"}


def test_the_folder_that_an_archive_was_unpacked_in_will_do(tmp_path, inspected):
    Tree(tmp_path / "unpacked/host").processor(2, per_l3=2)
    assert inspected("--sysroot", "unpacked")["cpus"] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sysroot", "missing"], "is not a folder"),
        (["--sysroot", "t/sys"], "is not a saved tree"),
        (["--sysroot", "t"], "No CPUs are shown"),
        (["--sysroot", "t", "--ssh", "local"], "Leave out --ssh"),
        (["--ssh", ""], "--ssh is empty"),
    ],
)
def test_bad_targets_are_refused(tmp_path, bench_here, arguments, message):
    Tree(tmp_path / "t")
    assert message in bench_here("inspect", *arguments, code=2).stderr
