"""recorded/ holds ethtool 6.1's output in the lab. Adaptive coalescing, which no emulated NIC has, is a stand-in."""

import contextlib
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from bench.hosts import LocalHost
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.system.ethtool import parse_coalescing, parse_sizes
from tests.support.knobs import applied, find, findings, reading, wanted
from tests.support.waiting import wait_until

RECORDED = Path(__file__).parent / "recorded"

# As the drivers' sources have it: mlx5 resets its numbers when the mode changes and ignores them while it adapts;
# i40e keeps its numbers, and refuses new ones while it adapts.
ADAPTIVE_NIC = r"""
. $ROOT/nic
if [ $1 = -c ]; then
  printf 'Coalesce parameters for eth0:\nAdaptive RX: %s  TX: on\nrx-usecs: %s\nrx-frames: %s\n' $mode $usecs $frames
  printf 'rx-usecs-irq: n/a\n\ntx-usecs: 8\ntx-frames: 128\n'; exit
fi
shift 2
while [ $# -gt 0 ]; do
  case $driver,$mode,$1 in
    mlx5,*,adaptive-rx) [ $mode = $2 ] || { mode=$2 usecs=8 frames=32; break; };;
    *,adaptive-rx) mode=$2;;
    mlx5,on,*) ;;
    *,on,*) echo 'netlink error: Invalid argument' >&2; exit 1;;
    *,rx-usecs) usecs=$2;;
    *,rx-frames) frames=$2;;
  esac
  shift 2
done
echo driver=$driver mode=$mode usecs=$usecs frames=$frames > $ROOT/nic
"""


@pytest.fixture
def recorded(tree):
    tree.add_port("eth0", "0000:01:00.0", {30: "eth0-rx-0"})
    files = {"c": "coalescing-e1000e", "g": "rings-e1000e", "l": "channels-virtio", "k": "features-virtio"}
    cases = "".join(f"-{letter}) cat {RECORDED}/{name}.txt;; " for letter, name in files.items())
    tree.program("ethtool", f"case $1 in {cases} *) exit 1;; esac")
    return tree


def test_older_and_other_forms_of_ethtools_output():
    text = "Adaptive RX: on  TX: n/a\r\nrx-usecs:\t25\r\nrx-frame-low: 0\r\nCQE mode RX: off  TX: on\r\n"
    assert parse_coalescing(text) == {
        "adaptive-rx": "on",
        "rx-usecs": "25",
        "rx-frames-low": "0",
        "cqe-mode-rx": "off",
        "cqe-mode-tx": "on",
    }
    sizes = parse_sizes("Pre-set maximums:\nRX: 0\nCombined: 4\nCurrent hardware settings:\nRX: 0\nCombined: 2")
    assert (sizes.current, sizes.maximum) == ({"combined": "2"}, {"combined": 4})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("driver=mlx5 mode=on usecs=8 frames=32", "driver=mlx5 mode=on usecs=8 frames=32"),
        ("driver=mlx5 mode=on usecs=3 frames=64", "driver=mlx5 mode=on usecs=8 frames=32"),
        ("driver=i40e mode=on usecs=25 frames=0", "driver=i40e mode=on usecs=25 frames=0"),
    ],
)
def test_the_mode_is_written_before_the_numbers(tree, before, after):
    tree.add_port("eth0", "0000:01:00.0")
    tree.program("ethtool", ADAPTIVE_NIC)
    tree.put({"nic": before})
    assert "no effect" in findings(tree, "nic_coalesce", {"interface": "eth0", "rx-usecs": "1"})[0].text
    with applied(tree, "nic_coalesce", {"interface": "eth0", "rx_usecs": "1", "adaptive-rx": "false"}):
        assert "mode=off usecs=1 " in tree.text("nic")
    assert tree.text("nic") == after


def test_numbers_that_a_change_of_mode_resets_come_back(tree):
    tree.add_port("eth0", "0000:01:00.0")
    tree.program("ethtool", ADAPTIVE_NIC)
    tree.put({"nic": "driver=mlx5 mode=off usecs=2 frames=5"})
    with applied(tree, "nic_coalesce", {"interface": "eth0", "adaptive-rx": "on"}):
        assert tree.text("nic") == "driver=mlx5 mode=on usecs=8 frames=32"
    assert tree.text("nic") == "driver=mlx5 mode=off usecs=2 frames=5"


@pytest.mark.parametrize(
    ("knob", "option"), [("nic_coalesce", "adaptive-rx"), ("nic_offload", "lro"), ("nic_offload", "ufo")]
)
def test_turning_off_what_the_nic_lacks_is_satisfied(recorded, knob, option):
    (change,) = (it for it in find(recorded, knob, {"interface": "eth0", option: "off"}) if it.value)
    assert reading(recorded, change.setting).configured == change.value == "off"


@pytest.mark.parametrize(
    ("knob", "options", "message"),
    [
        ("nic_coalesce", {"adaptive-rx": "on"}, "does not support adaptive-rx. It has rx-usecs"),
        ("nic_coalesce", {"rx-usec": "1"}, "Did you mean 'rx-usecs'"),
        ("nic_coalesce", {"rx-usecs": "1; reboot"}, "whole number"),
        ("nic_coalesce", {}, "Nothing is set"),
        ("nic_rings", {"rx": "99999"}, "the maximum is 4096"),
        ("nic_rings", {"rx": ["256", "512"]}, "takes one value"),
        ("nic_channels", {"rx": "2"}, "It has combined"),
        ("nic_channels", {"combined": "0"}, "without a queue"),
        ("nic_offload", {"lro": "on"}, "fixed"),
        ("nic_offload", {"groo": "off"}, "Did you mean 'gro'"),
        ("nic_offload", {"gro": "off", "rx-gro": "on"}, "given twice"),
        ("nic_offload", {"gro": "off", "interface": "eht0"}, "Did you mean 'eth0'"),
    ],
)
def test_refusals_come_before_any_change(recorded, knob, options, message):
    with pytest.raises((BenchError, ValidationError), match=message):
        find(recorded, knob, {"interface": "eth0", **options})


def test_rebuilding_queues_needs_consent_and_saves_what_it_resets(recorded):
    recorded.put({"/sys/class/net/eth0/queues/tx-0/xps_cpus": "3"})
    channels, *others = find(recorded, "nic_channels", {"interface": "eth0", "combined": "max"})
    assert (channels.value, channels.setting.drops_link) == ("4", True)
    assert [(it.value, reading(recorded, it.setting).configured) for it in others] == [(None, "0-3"), (None, "3")]
    assert "round" in findings(recorded, "nic_rings", {"interface": "eth0", "rx": "300"})[0].text


def test_a_group_of_features_is_switched_by_its_members(recorded):
    members = wanted(recorded, "nic_offload", {"interface": "eth0", "tx-tcp6-segmentation": "off", "tso": "on"})
    assert (members["eth0 tx-tcp-segmentation"], members["eth0 tx-tcp6-segmentation"]) == ("on", "off")
    assert "eth0 tx-tcp-mangleid-segmentation" not in members


class NamespaceHost(LocalHost):
    def __init__(self, pid):
        super().__init__()
        self.pid = pid

    def _launch(self, script, **options):
        return super()._launch(f"exec nsenter -t {self.pid} -n -m sh -c {shlex.quote(script)}", **options)


@pytest.fixture
def namespace(tmp_path):
    """A network namespace with its own /sys: a macvlan on a bridge of one veth."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "-nm", "true"], capture_output=True).returncode:
        pytest.skip("a network namespace needs root")
    script = f"""mount -t sysfs sysfs /sys && ip link add name v0 type veth peer name v1 &&
        ip link add name br0 type bridge && ip link set v0 master br0 && ip link add link br0 name mv0 type macvlan &&
        touch {tmp_path}/ready && read -r _"""
    with subprocess.Popen(["unshare", "-nm", "sh", "-c", script], stdin=subprocess.PIPE) as holder:
        wait_until(lambda: (tmp_path / "ready").exists() or holder.poll() is not None, "the namespace")
        if holder.poll() is not None:
            pytest.skip("this kernel lacks veth, bridge or macvlan")
        yield NamespaceHost(holder.pid)


def mtus(host):
    return [int(host.read(f"/sys/class/net/{name}/mtu")) for name in ("v0", "br0", "mv0")]


@pytest.mark.parametrize(
    ("given", "during"),
    [
        ({"mv0": "9000"}, [9000, 9000, 9000]),
        ({"mv0": "1400"}, [1500, 1500, 1400]),
        ({"interface": "br0", "mtu": "1400"}, [1400, 1400, 1400]),
        ({"interface": "v0", "value": "1300"}, [1300, 1300, 1300]),
    ],
)
def test_the_mtu_of_every_layer_comes_back(namespace, given, during):
    with applied(namespace, "mtu", given):
        assert mtus(namespace) == during
    assert mtus(namespace) == [1500, 1500, 1500]


def test_an_mtu_that_cannot_be_had_or_undone(namespace):
    with pytest.raises(BenchError, match="68 to 65535"):
        find(namespace, "mtu", {"v0": "70000"})
    with contextlib.suppress(BenchError):  # a kernel without IPv6
        namespace.run("ip address add 2001:db8::1/64 dev br0")
        assert [finding.blocks for finding in findings(namespace, "mtu", {"v0": "1000"})] == [True]


def test_offloads_that_go_off_together_come_back(namespace):
    before = namespace.run("ethtool -k v0").stdout
    with applied(namespace, "nic_offload", {"interface": "v0", "tx": "off", "generic-receive-offload": "on"}):
        during = namespace.run("ethtool -k v0").stdout
    assert "tx-tcp-segmentation: off" in during and "generic-receive-offload: on" in during
    assert namespace.run("ethtool -k v0").stdout == before


def test_a_sysctl_of_several_numbers_and_the_kernels_own_refusal(namespace):
    path = "/proc/sys/net/ipv4/tcp_rmem"
    before = namespace.read(path)
    given = {"net.ipv4.tcp_rmem": ["4096", "8192", "65536"]}
    assert findings(namespace, "sysctl", given) == []
    with applied(namespace, "sysctl", given):
        assert namespace.read(path) == "4096\t8192\t65536\n"
    assert namespace.read(path) == before
    write = knob_named("sysctl").write_command(find(namespace, "sysctl", given)[0].setting, "many")
    assert "Invalid argument" in namespace.run(write, check=False).reason
