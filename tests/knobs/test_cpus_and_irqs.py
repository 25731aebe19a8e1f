import random
import shutil

import pytest

from bench.hosts import Completed
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.system.interrupts import parse_interrupts, queue_number
from bench.system.nics import physical_ports, port_irqs
from tests.support.knobs import applied, find, reading, wanted

CPU = "/sys/devices/system/cpu"


def mlx5(address, first):
    names = ["mlx5_async0", *(f"mlx5_comp{queue}" for queue in range(3))]
    return {first + 2 * index: f"{name}@pci:{address}" for index, name in enumerate(names)}


@pytest.fixture
def hypervisor(tree):
    """vmbr0 holds a VM's tap and a VLAN on a bond of two ports."""
    tree.add_port("eth0", "0000:01:00.0", mlx5("0000:01:00.0", 98))
    tree.add_port("eth1", "0000:01:00.1", mlx5("0000:01:00.1", 99))
    tree.stack("bond0", "eth0", "eth1")
    tree.stack("bond0.5", "bond0")
    tree.stack("tap100i0")
    tree.stack("vmbr0", "bond0.5", "tap100i0")
    return tree


def affinities(tree, numbers):
    return [tree.text(f"/proc/irq/{number}/smp_affinity_list") for number in numbers]


@pytest.mark.parametrize(
    "chip", ["IO-APIC-edge", "IR-PCI-MSIX-0000:01:00.0 3-edge", "GICv3 27 Level", "ITS-MSI 819 Edge", "xen-dyn -event"]
)
def test_interrupts_are_counted_by_online_cpu_whatever_the_chip(chip):
    chance = random.Random(chip)
    counts = {cpu: chance.randrange(10**10) for cpu in sorted(chance.sample(range(300), 9))}
    header = " ".join(f"CPU{cpu}" for cpu in counts)
    row = " ".join(map(str, counts.values()))
    found = parse_interrupts(f" {header}\r\n 24: {row} {chip} PCIe PME, eth0\r\nLOC: {row} Local timer\r\nERR: 0\r\n")
    assert (list(found), found[24].counts, found[24].names) == ([24], counts, ["PCIe PME", "eth0"])


def test_queue_numbers_in_names():
    queues = ["mlx5_comp3@pci:0000:01:00.0", "eth0-TxRx-3", "virtio0-input.3", "nvme0q3", "i40e-eth1-TxRx-3", "eth6-3"]
    assert {queue_number(name) for name in queues} == {3}
    others = ["mlx5_async0@pci:0000:01:00.0", "virtio0-config", "eth0", "enp1s0f1", "i40e-0000:60:00.0:misc"]
    assert {queue_number(name) for name in others} == {None}


def test_ports_are_found_behind_bridge_vlan_and_bond(hypervisor):
    assert physical_ports(hypervisor, "vmbr0") == physical_ports(hypervisor) == ["eth0", "eth1"]
    assert physical_ports(hypervisor, "tap100i0") == []
    assert [(irq.number, irq.queue) for irq in port_irqs(hypervisor, "eth0")] == [
        (98, None),
        (100, 0),
        (102, 1),
        (104, 2),
    ]
    with pytest.raises(BenchError, match="Did you mean 'vmbr0'"):
        physical_ports(hypervisor, "vmbr")


def test_ports_that_share_a_pci_function_keep_their_own_irqs(tree):
    tree.add_port("eth6", "0000:04:00.0", {40: "eth6-0"})
    tree.add_port("eth7", "0000:04:00.0", {41: "eth7-0"})
    assert [irq.name for irq in port_irqs(tree, "eth7")] == ["eth7-0"]


def test_irqs_alike_and_spread(hypervisor):
    with applied(hypervisor, "irq_affinity", {"interface": "vmbr0", "cpus": "2,3"}):
        assert affinities(hypervisor, range(98, 106)) == ["2-3"] * 8
    with applied(hypervisor, "irq_affinity", {"interface": "eth0", "cpus": "3,1", "spread": "yes"}):
        assert affinities(hypervisor, (98, 100, 102, 104, 99)) == ["1,3", "3", "1", "3", "0-3"]
    assert affinities(hypervisor, range(98, 106)) == ["0-3"] * 8


def test_an_irq_is_found_again_after_a_reboot_renumbered_it(tree):
    tree.add_port("eth0", "0000:00:02.0/virtio0", {25: "virtio0-input.0"})
    (change,) = find(tree, "irq_affinity", {"interface": "eth0", "cpus": "1"})
    shutil.rmtree(tree.root)
    tree.add_irqs({25: "virtio0-input.0"})
    tree.add_port("eth0", "0000:00:02.0/virtio3", {60: "virtio3-input.0"})
    tree.run(knob_named("irq_affinity").write_command(change.setting, "1"))
    assert affinities(tree, (25, 60)) == ["0-3", "1"]


def test_irqs_of_one_name_are_told_apart(tree):
    tree.add_port("eth0", "0000:01:00.0", {30: "nic", 31: "nic"})
    tree.add_port("eth1", "0000:02:00.0", {32: "nic"})
    with applied(tree, "irq_affinity", {"interface": "eth0", "cpus": "1"}):
        assert affinities(tree, (30, 31, 32)) == ["1", "1", "0-3"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"interface": "eth0", "cpus": "3-5"}, "CPU 4-5 is not online"),
        ({"interface": "tap100i0", "cpus": "1"}, "has no IRQs"),
        ({"interface": "eth0", "cpus": "1", "queues": "3"}, "Queue 3 has no IRQ"),
        ({"names": "nvme*", "cpus": "1"}, "No IRQ is named"),
    ],
)
def test_irq_refusals(hypervisor, given, message):
    with pytest.raises(BenchError, match=message):
        find(hypervisor, "irq_affinity", given)


def test_irqbalance_owns_irqs_and_only_a_managed_irq_is_excused(hypervisor):
    setting = find(hypervisor, "irq_affinity", {"interface": "eth0", "cpus": "1"})[0].setting
    assert reading(hypervisor, setting).owner == ""
    hypervisor.put({"/proc/612/comm": "irqbalance"})
    assert reading(hypervisor, setting).owner == "irqbalance"
    reasons = ["Input/output error", "Operation not permitted", "No space left on device", "Permission denied"]
    excused = [knob_named("irq_affinity").excuse(setting, Completed(1, "", f"tee: x: {it}")) for it in reasons]
    assert list(map(bool, excused)) == [True, True, False, False]


@pytest.fixture
def cpus(tree):
    tree.put({f"{CPU}/online": "0-1"})
    for cpu in (0, 1):
        policy = f"{CPU}/cpufreq/policy{cpu}"
        tree.link(f"{CPU}/cpu{cpu}/cpufreq", policy)
        tree.put({f"{policy}/scaling_governor": "powersave", f"{policy}/energy_performance_preference": "power"})
        tree.put({f"{policy}/scaling_available_governors": "performance powersave"})
        for index, (name, latency) in enumerate({"POLL": "0", "C1": "1", "C2": "18", "C3": "350"}.items()):
            state = f"{CPU}/cpu{cpu}/cpuidle/state{index}"
            tree.put({f"{state}/name": name, f"{state}/latency": latency, f"{state}/disable": str(int(name == "C3"))})
    return tree


def test_the_governor_goes_back_before_the_preference(cpus):
    with applied(cpus, "cpu_governor", "performance") as old:
        assert cpus.text(f"{CPU}/cpu1/cpufreq/scaling_governor") == "performance"
        assert list(old.values()) == ["powersave", "powersave", "power", "power"]
    with pytest.raises(BenchError, match="Did you mean 'performance'"):
        find(cpus, "cpu_governor", {"governor": "performant", "cpus": "1"})


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ({"disable": "c2"}, "0011"),
        ({"disable": "all"}, "0111"),
        ({"max-latency": "18us"}, "0001"),
        ({"enable": "all"}, "0000"),
    ],
)
def test_idle_states_by_name_and_latency(cpus, given, flags):
    def disabled(cpu):
        return "".join(cpus.text(f"{CPU}/cpu{cpu}/cpuidle/state{index}/disable") for index in range(4))

    with applied(cpus, "cpu_idle", {"cpus": "1", **given}):
        assert (disabled(0), disabled(1)) == ("0001", flags)
    assert disabled(1) == "0001"


def test_idle_states_that_cannot_be_disabled(cpus):
    with pytest.raises(BenchError, match=r"C3 \(350 µs\)"):
        find(cpus, "cpu_idle", {"disable": "C6"})
    with pytest.raises(BenchError, match="must stay"):
        find(cpus, "cpu_idle", {"disable": "POLL"})


def test_a_vm_has_neither_governor_nor_idle_states(tree):
    tree.put({f"{CPU}/online": "0-1"})
    assert wanted(tree, "cpu_idle", {"max_latency": "2"}) == {}
    with pytest.raises(BenchError, match="no frequency governor"):
        find(tree, "cpu_governor", "performance")
