import json
import os
import random
import subprocess
import sys

import pytest

from bench.hosts import HostSpec, open_host
from bench.system.doctor import HostUse, before_run, examine
from bench.system.doctor.diagnosis import HostView
from bench.system.doctor.links import fastest_mode
from bench.system.doctor.neighbours import check_load, check_steal
from bench.system.topology import Topology
from tests.support.trees import CPU, Tree, ryzen_9900x, stat_text


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "tree").processor(4, per_l3=2, threads=2, per_node=2)


def said(tree, check, **arguments):
    """The worst finding of one check."""
    found = next(each for each in examine(tree.files, **arguments) if each.check == check)
    assert found.status != "problem" or (found.evidence and found.remedy)
    return f"{found.status}: {found.text}"


def test_the_studys_card_on_four_lanes(tmp_path, bench_here):
    ryzen_9900x(tmp_path / "t", link=(8, 4))
    text = bench_here("doctor", "--sysroot", "t").stdout
    assert (
        "x4 of x16 at 8 GT/s: about 31 Gbit/s on the link, of which TCP can expect about 25, "
        "less than the port's 100 Gbit/s."
    ) in text
    assert "remedy: Reseat the card" in text


def test_a_full_link_is_fine_unless_it_or_a_bridge_is_too_slow_for_the_port(tree):
    device = tree.nic()
    assert said(tree, "pcie").startswith("fine: fast0's PCIe link is x16 of x16 at 8 GT/s: about 126 Gbit/s")
    tree.pcie_link(device.rpartition("/")[0], 8, 4)
    assert said(tree, "pcie").startswith("problem: fast0 is behind bridge 0000:00:01.1")
    tree.write("sys/class/net/fast0", speed=200_000)
    assert said(tree, "pcie").endswith("about 101, less than the port's 200 Gbit/s.")
    tree.write(device, current_link_speed="Unknown", current_link_width=0)
    assert said(tree, "pcie").startswith("unknown")


@pytest.mark.parametrize(
    ("fahrenheit", "finding"),
    [
        (165.2, "problem: enp1s0f0np0 is hot: 74 °C (critical: 105 °C)."),
        (113.0, "fine: enp1s0f0np0 is at 45 °C (critical: 105 °C)."),
    ],
)
def test_the_studys_temperatures(tmp_path, fahrenheit, finding):
    tree = ryzen_9900x(tmp_path / "t")
    tree.sensor(tree.card, "mlx5", (fahrenheit - 32) / 1.8, (221 - 32) / 1.8)
    assert said(tree, "nic_temperature", interfaces=["enp1s0f0np0"]) == finding


def test_sensors_without_a_port_still_count(tree):
    tree.sensor("sys/devices/a", "mlx5", 74)
    tree.sensor("sys/devices/b", "coretemp", 74, 100, number=1)
    assert said(tree, "nic_temperature") == "problem: The mlx5 NIC is hot: 74 °C."
    assert said(tree, "cpu_temperature").startswith("fine")
    tree.write("sys/class/hwmon/hwmon1", temp2_input=95_000, temp2_crit=100_000)
    assert said(tree, "cpu_temperature").startswith("problem: The processor is hot: 95 °C")


def test_link_speed(tree):
    tree.nic(speed=1000)
    assert said(tree, "link_speed").startswith("unknown: fast0 runs at 1 Gbit/s; what the card supports")
    assert "problem" in said(tree.write("sys/class/net/fast0", duplex="half"), "link_speed")
    tree.write("sys/class/net/fast0", operstate="down")
    assert said(tree, "link_speed", interfaces=["fast0"]) == "problem: fast0 is down."
    modes = "\tSupported link modes:   1000baseKX/Full\n\t\t25000baseCR/Full\n\tSupported pause frame use: No\n"
    assert fastest_mode(f"{modes}\tLink partner advertised link modes: 100000baseCR4/Full") == 25_000
    assert fastest_mode("\tSupported link modes:   Not reported\n") is None


def test_a_bridge_with_another_mtu_than_its_port_is_a_problem_and_a_smaller_vlan_is_not(tree):
    tree.nic(mtu=9000)
    tree.write("sys/class/net/upper", mtu=1500, uevent="DEVTYPE=vlan").link(
        "sys/class/net/upper/lower_fast0", "../fast0"
    )
    assert said(tree, "mtu").startswith("unknown")
    tree.write("sys/class/net/upper", uevent="DEVTYPE=bridge")
    assert said(tree, "mtu") == "problem: upper has MTU 1500, but fast0 under it has 9000."


def test_daemons_are_absent_only_where_all_processes_show(tree):
    assert said(tree.write("proc/1", comm="sh"), "irqbalance").startswith("unknown")
    assert said(tree.write("proc/2", comm="kthreadd"), "irqbalance").startswith("fine")
    tree.write("proc/700", comm="irqbalance").write("proc/701", comm="tuned")
    assert said(tree, "irqbalance").startswith("problem") and said(tree, "tuned").startswith("problem")


def test_governor_and_idle_states_are_fine_only_when_every_cpu_shows_them(tree):
    for cpu in tree.cpus:
        assert said(tree, "governor").startswith("unknown") and said(tree, "idle_states").startswith("unknown")
        tree.write(f"{CPU}/cpu{cpu}/cpufreq", scaling_governor="performance")
        tree.write(f"{CPU}/cpu{cpu}/cpuidle/state1", name="C1", latency=1, disable=0)
        tree.write(f"{CPU}/cpu{cpu}/cpuidle/state2", name="C2", latency=18, disable=1)
    assert said(tree, "governor").startswith("fine") and said(tree, "idle_states").startswith("fine")
    assert said(tree.write(f"{CPU}/cpu5/cpuidle/state1", latency=-1), "idle_states").startswith("unknown")
    tree.write(f"{CPU}/cpu3/cpufreq", scaling_governor="powersave").write(f"{CPU}/cpu5/cpuidle/state2", disable=0)
    assert said(tree, "governor").startswith("problem: The governor is powersave on CPU 3")
    assert said(tree, "idle_states") == "problem: Deep idle states are enabled on CPU 5: C2 (18 µs to wake)."


@pytest.mark.parametrize(
    ("cpu", "numa", "placement"),
    [
        (1, "fine", "fine"),
        (0, "fine", "problem: The workload on CPU 0 shares a CPU with fast0's interrupts (now on CPU 0)"),
        (4, "fine", "problem: The workload on CPU 4 is on the SMT sibling of fast0's interrupts (now on CPU 0)"),
        (2, "problem", "problem: The workload on CPU 2 is in another L3 group than fast0's interrupts (now on CPU 0)"),
    ],
)
def test_a_workload_against_its_nic(tree, cpu, numa, placement):
    tree.nic(node=0, irqs={40: ("fast0-TxRx-0", 0), 41: ("mlx5_async0", 1)})
    assert said(tree, "numa", cpus=[cpu]).startswith(numa)
    assert said(tree, "placement", cpus=[cpu]).startswith(placement)


@pytest.mark.parametrize(
    ("ticks", "flags", "load", "steal"),
    [
        ((1, 0, 99, 0), "fpu", "fine", "fine"),
        ((1, 0, 99, 0), "fpu hypervisor", "fine", "unknown"),
        ((70, 10, 0, 20), "fpu hypervisor", "problem", "problem"),
    ],
)
def test_load_and_steal(tree, ticks, flags, load, steal):
    samples = [stat_text({0: (0, 0, 0, 0)}), stat_text({0: ticks})]
    tree.write("proc", stat=samples[1], cpuinfo=f"flags\t: {flags}")
    patient = HostView(tree.files, Topology(), [], cpu_samples=samples)
    assert [next(check(patient)).status for check in (check_load, check_steal)] == [load, steal]


def test_placement_is_not_fine_where_smt_siblings_are_not_shown(tree):
    tree.nic(node=0, irqs={40: ("fast0-TxRx-0", 0)})
    for path in tree.folder.rglob("thread_siblings_list"):
        path.unlink()
    assert said(tree, "placement", cpus=[4]).startswith("unknown")


def test_a_host_is_not_quiet_with_one_busy_cpu_among_hundreds_or_seen_from_a_container(tree):
    def load(busy):
        idle = dict.fromkeys(range(256), (0, 0, 100, 0))
        samples = [stat_text(dict.fromkeys(idle, (0, 0, 0, 0))), stat_text({**idle, 6: (busy, 0, 100 - busy, 0)})]
        return next(check_load(HostView(tree.files, Topology(), [], cpu_samples=samples))).status

    assert (load(2), load(100)) == ("fine", "problem")
    tree.write("proc", mounts="proc /proc proc rw 0 0\nlxcfs /proc/stat fuse.lxcfs rw 0 0")
    assert (load(2), load(100)) == ("unknown", "problem")


def test_a_tree_that_shows_nothing_or_junk_has_nothing_fine(tmp_path):
    assert {each.status for each in examine(Tree(tmp_path / "empty").files)} == {"unknown"}
    tree = ryzen_9900x(tmp_path / "t")
    tree.sensor(tree.card, "mlx5", 45)
    files = [path for path in tree.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    chance = random.Random(3)
    chance.shuffle(files)
    for index, path in enumerate(files):
        path.write_bytes(chance.choice([b"", b"-1\n", b"\xff\x00\x1b", b"9" * 5000, b"N/A\n"]))
        if index % 20 == 0:
            assert examine(tree.files)
    assert "fine" not in {each.status for each in examine(tree.files, cpus=[1])}
    huge = "9" * 5000
    assert examine(tree.write("proc", interrupts=f"CPU{huge}\n{huge}: 1\n99: {huge}").files)


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--cpus", "99"], "Choose among"), (["--interface", "x"], "no int")]
)
def test_what_the_host_lacks_is_refused(tree, bench_here, arguments, message):
    assert message in bench_here("doctor", "--sysroot", tree.folder, *arguments, code=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="making a container and giving up root both need root")
def test_in_a_container_without_root_the_hosts_daemons_are_unknown():
    script = (
        "import os, bench.cli.commands.inspecting, bench.system.doctor, bench.hosts.sysroot, encodings.utf_8_sig;"
        "from bench.hosts import LocalHost; from bench.system.environment import record_environment;"
        "os.chdir('/'); os.setuid(65534); assert record_environment(LocalHost(), [])['facts']['kernel'];"
        "bench.cli.commands.inspecting.doctor(['--json'])"
    )
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--net"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    done = subprocess.run([*container, sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {each["status"] for each in json.loads(done.stdout) if each["check"] in ("irqbalance", "tuned")} == {
        "unknown"
    }


def test_mtus_are_compared_between_the_two_ends(two_hosts, bench_here):
    client, server = two_hosts
    text = bench_here("doctor", "--ssh", client.destination, "--peer", server.destination).stdout
    assert "fine     test0 has MTU 1500, as has test0" in text

    server.run(f"ip link set {server.interface} mtu 9000")
    hosts = {host.name: open_host(HostSpec(host.name, host.destination)) for host in two_hosts}
    found = before_run(hosts, {"sender": HostUse(servers=[("receiver", None)]), "receiver": HostUse()})
    for host in hosts.values():
        host.close()
    (mtu,) = (each for each in found["sender"] if each["check"] == "mtu")
    assert (mtu["status"], mtu["text"]) == ("problem", "test0 has MTU 1500, but test0 on receiver has 9000.")


def test_the_fast_network_is_compared_though_ssh_takes_another(two_hosts, monkeypatch):
    client, server = two_hosts
    client.run(f"ip link add fast0 mtu 9000 type veth peer name fast0 netns {server.pid}")
    for number, host in enumerate(two_hosts, 1):
        host.run(f"ip address add 198.18.1.{number}/24 dev fast0 && ip link set fast0 up")
    client.run(f"ip route add default via {server.address}")
    server.run("ip link add own0 mtu 1400 type veth peer name own1 && ip address add 198.18.2.2/24 dev own0")
    client.run("ip link add lone0 type veth peer name lone1")
    sender, receiver = (open_host(HostSpec(host.name, host.destination)) for host in two_hosts)

    def mtus(*interfaces):
        return [
            (each.status, each.subject) for each in examine(sender, interfaces, (), receiver) if each.check == "mtu"
        ]

    assert mtus("fast0") == [("problem", "fast0")]
    assert mtus("lone0") == [("unknown", "")]
    assert mtus() == [("problem", "fast0"), ("fine", "test0")]
    # As if it were a card: naming a peer must not narrow the other checks to SSH's interface.
    monkeypatch.setattr("bench.system.doctor.physical_ports", lambda files: ["fast0", "test0"])
    assert {each.subject for each in examine(sender, peer=receiver) if each.check == "pcie"} == {"fast0", "test0"}
    sender.close()
    receiver.close()
