"""The ways of drivers that the lab cannot have. Each stand-in follows the function of the kernel that it names."""

import pytest

from bench.discovery import all_finders
from bench.knobs import knob_named
from bench.model.errors import BenchError
from tests.platforms.nvme.initiator import NQN, Initiator
from tests.support.knobs import applied, find, findings

# i40e_set_itr_per_queue, igb_set_coalesce and e1000_set_coalesce.
COALESCING = r"""
[ $1 = -C ] || { echo "rx-usecs: $(cat $ROOT/usecs)"; exit; }
usecs=$4
case $(cat $ROOT/sys/class/net/$2/device/uevent),$4 in
  *=i40e,* | *=iavf,*) usecs=$((($4 + 1) / 2 * 2)) ;;
  *=ig[bc],[24-9] | *=e1000e,[25-9]) echo 'netlink error: Invalid argument' >&2; exit 1 ;;
  *=e1000e,??*) usecs=$((1000000 / (1000000 / $4 / 4 * 4))) ;;
esac
echo $usecs > $ROOT/usecs
"""
# bnxt_srxclsrlins since Linux 6.8: it chooses the place itself, and takes no second rule for a flow.
BNXT = r"""case "$*" in
  *' loc '*) echo 'rmgr: Cannot insert RX class rule: Invalid argument' >&2; exit 1 ;;
  *flow-type*) ! grep -q " $6 $8 ${10} ${12} " $ROOT/rules || { echo 'File exists' >&2; exit 1; } ;;
esac
exec $ROOT/bin/plain-ethtool "$@"
"""
FLOW = {"interface": "fast0", "src-ip": "192.0.2.9", "src-port": "4420", "dst-ip": "192.0.2.1", "dst-port": "5000"}


def with_drivers(tree, *drivers):
    for number, driver in enumerate(drivers):
        tree.add_port(f"eth{number}", f"0000:0{number}:00.0", driver=driver)
    tree.put({"usecs": "50"})
    tree.program("ethtool", COALESCING)
    return [f"eth{number}" for number in range(len(drivers))]


@pytest.mark.parametrize(
    ("driver", "usecs", "words"),
    [
        ("i40e", 1, "i40e rounds 1 up to 2"),
        ("iavf", 25, "iavf rounds 25 up to 26"),
        ("igb", 5, "igb refuses 5"),
        ("e1000e", 2, "e1000e refuses 2"),
        ("e1000e", 3000, "e1000e rounds 3000 up to 3012"),
    ],
)
def test_the_plan_refuses_a_time_that_would_end_the_run(tree, driver, usecs, words):
    given = {"interface": with_drivers(tree, driver), "rx-usecs": usecs}
    with pytest.raises(BenchError, match=r"but reads|refused"), applied(tree, "nic_coalesce", given):
        pass
    (finding,) = findings(tree, "nic_coalesce", given)
    assert finding.blocks and words in finding.text


@pytest.mark.parametrize(
    ("driver", "usecs", "words"),
    [("ixgbe", 1, "as a mode"), ("igc", 3, "as a mode"), ("e1000e", 4, "as a mode"), ("ice", 1, "works with 0")],
)
def test_the_plan_warns_of_a_time_that_means_something_else(tree, driver, usecs, words):
    (finding,) = findings(tree, "nic_coalesce", {"interface": with_drivers(tree, driver), "rx-usecs": usecs})
    assert not finding.blocks and words in finding.text


@pytest.mark.parametrize(
    ("drivers", "usecs"),
    [("mlx5_core", "1"), ("i40e", "0"), ("ice", "0"), ("e1000e", "0"), ("bnxt_en igb", "0"), ("ixgbe i40e", "10")],
)
def test_the_chosen_time_is_one_that_every_port_takes_as_it_is(tree, drivers, usecs):
    finder, ports = all_finders()["nic_moderation"], with_drivers(tree, *drivers.split())
    assert finder.find(tree, finder.arguments(interface=ports, usecs="time"), {}, {}).values == {"time": usecs}
    given = {"interface": ports, "rx-usecs": usecs}
    assert not findings(tree, "nic_coalesce", given)
    assert not any(change.setting.drops_link for change in find(tree, "nic_coalesce", given))


@pytest.mark.parametrize(("before", "usecs", "resets"), [(1, 0, True), (1, 9, True), (0, 50, True), (1, 10, False)])
def test_a_time_that_makes_ixgbe_reset_needs_consent(tree, before, usecs, resets):
    ports = with_drivers(tree, "ixgbe")
    tree.put({"usecs": str(before)})
    (change,) = find(tree, "nic_coalesce", {"interface": ports, "rx-usecs": usecs})
    assert change.setting.drops_link == resets


def test_irqs_are_counted_for_each_cpu(tree):
    for port in range(2):
        irqs = {100 + 110 * port + queue: f"ice-eth{port}-TxRx-{queue}" for queue in range(110)}
        tree.add_port(f"eth{port}", f"0000:0{port}:00.0", irqs)
    tree.stack("bond0", "eth0", "eth1")
    tree.program("uname", "echo x86_64")
    (refusal,) = findings(tree, "irq_affinity", {"interface": "bond0", "cpus": "3"})
    assert refusal.blocks and "CPU 3 would get 220 IRQs" in refusal.text and "at least 2 CPUs" in refusal.text
    (warning,) = findings(tree, "irq_affinity", {"interface": "bond0", "cpus": "3", "queues": "0-89"})
    assert not warning.blocks and "180 IRQs" in warning.text
    for spread in (False, True):
        assert not findings(tree, "irq_affinity", {"interface": "bond0", "cpus": "2,3", "spread": spread})
    tree.program("uname", "echo aarch64")
    assert not findings(tree, "irq_affinity", {"interface": "bond0", "cpus": "3"})


def test_a_cpu_without_a_free_vector_does_not_read_as_a_full_disk(tree):
    tree.add_port("eth0", "0000:01:00.0", {30: "eth0-rx-0"})
    (change,) = find(tree, "irq_affinity", {"interface": "eth0", "cpus": "3"})
    affinity = tree.root / "proc/irq/30/smp_affinity_list"
    affinity.unlink()
    affinity.symlink_to("/dev/full")
    done = tree.run(knob_named("irq_affinity").write_command(change.setting, "3"), check=False)
    assert not done.ok and "no free interrupt vector" in done.reason and "No space" not in done.reason


@pytest.mark.parametrize(
    ("driver", "bound", "queues", "refused"),
    [
        ("ice", "infiniband/irdma0/node_type", 1, True),
        ("ice", "ice.roce.0/driver/bind", 1, True),
        ("ice", "ice.roce.0/uevent", 1, False),
        ("ice", "infiniband/irdma0/node_type", 4, False),
        ("mlx5_core", "infiniband/mlx5_0/node_type", 1, False),
    ],
)
def test_ice_keeps_its_queues_while_irdma_is_bound(tree, driver, bound, queues, refused):
    ports = with_drivers(tree, driver)
    tree.put({f"/sys/class/net/eth0/device/{bound}": ""})
    tree.program("ethtool", r"printf 'Pre-set maximums:\nCombined: 8\nCurrent hardware settings:\nCombined: 4\n'")
    found = findings(tree, "nic_channels", {"interface": ports, "queues": queues})
    assert [each.blocks and "modprobe -r irdma" in each.text for each in found] == [True] * refused


@pytest.fixture
def bnxt(tmp_path):
    host = Initiator(tmp_path, io_queues=1, nic_queues=4)
    host.put({"/sys/class/net/fast0/device/uevent": "DRIVER=bnxt_en"})
    host.put({"/proc/kallsyms": "0 d nvme_tcp_ctrl_list\n0 t bnxt_get_rxnfc\t[bnxt_en]"})
    host.program("plain-ethtool", host.text("/bin/ethtool"))
    return host


def test_an_old_bnxt_is_known_to_take_no_rules(bnxt):
    refusal = "echo 'rmgr: Cannot insert RX class rule: Operation not supported' >&2; exit 1"
    bnxt.program("ethtool", f'[ $1 != -N ] || {{ {refusal}; }}; exec $ROOT/bin/plain-ethtool "$@"')
    align = {"subsystem": NQN, "interface": "fast0"}
    assert "has no ntuple steering" in findings(bnxt, "nvme_align", align)[0].text
    with pytest.raises(BenchError, match="has no ntuple steering"):
        find(bnxt, "ntuple", {**FLOW, "queue": "3"})

    bnxt.put({"/sys/module/bnxt_en/taint": "OE"})  # only the write can tell
    with applied(bnxt, "nvme_align", align):
        assert bnxt.text("/proc/irq/100/smp_affinity_list") == "0"
        assert "4420" not in bnxt.text("/rules")


def test_a_new_bnxt_gets_a_rule_anew_to_point_it_elsewhere(bnxt):
    bnxt.put({"/proc/kallsyms": f"{bnxt.text('/proc/kallsyms')}\n0 t bnxt_insert_ntp_filter\t[bnxt_en]"})
    bnxt.put({"/rules": "9 192.0.2.77 22 192.0.2.1 0 1\n7 192.0.2.9 4420 192.0.2.1 5000 1"})
    bnxt.program("ethtool", BNXT)
    with applied(bnxt, "ntuple", {**FLOW, "queue": "3"}):
        assert bnxt.text("/rules") == "9 192.0.2.77 22 192.0.2.1 0 1\n8 192.0.2.9 4420 192.0.2.1 5000 3"
    assert bnxt.text("/rules") == "9 192.0.2.77 22 192.0.2.1 0 1\n8 192.0.2.9 4420 192.0.2.1 5000 1"
