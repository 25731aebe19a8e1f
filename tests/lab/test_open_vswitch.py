"""A real Open vSwitch bridge over spare0, laid out as Proxmox does it, and the real e1000e under it."""

import json
from pathlib import Path

import pytest

from bench.hosts import HostSpec, open_host
from bench.system.moderation import quirk_of
from bench.system.nics import physical_ports
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab_long

# The storage is an iperf3 server on NVMe/TCP's port, in a namespace that hangs on the bridge as a VM would.
SET_UP = """set -e; systemctl start openvswitch-switch
ip address flush dev spare0
ovs-vsctl add-br vmbr1 -- add-port vmbr1 spare0 -- add-port vmbr1 san -- set interface san type=internal
ovs-vsctl add-br inner -- add-br apart
ovs-vsctl add-port vmbr1 down -- set interface down type=patch options:peer=up \\
  -- add-port inner up -- set interface up type=patch options:peer=down
ip netns add array; ip link add tap101i0 type veth peer name eth0 netns array; ovs-vsctl add-port vmbr1 tap101i0
ip address add 10.0.3.15/24 dev san; ip link set san up; ip link set tap101i0 up
ip -n array address add 10.0.3.99/24 dev eth0; ip -n array link set eth0 up
ip netns exec array iperf3 -s -D -p 4420"""
CONNECT = """ss -Htn state established | grep :4420 ||
{ systemd-run --quiet iperf3 -c 10.0.3.99 -p 4420 -t 0 -b 1K -l 64; false; }"""
READINGS = """echo $(ethtool -c spare0 | grep ^rx-usecs:) irqs $(for irq in $(ls /sys/class/net/spare0/device/msi_irqs)
do cat /proc/irq/$irq/smp_affinity_list; done | sort -u)"""


def write_scenario(guest):
    items = [
        {"nic_coalesce": {"interface": "$nic", "adaptive-rx": "off", "rx-usecs": "$rx_usecs"}},
        {"irq_affinity": {"interface": "$nic", "cpus": 1}},
    ]
    finders = {"storage_path": {"interface": "$nic"}, "nic_moderation": {"interface": "$nic", "usecs": "rx_usecs"}}
    scenario = {
        "name": "switched",
        "vars": {"nic": {"offer": "storage_nics", "host": "node"}, "rx_usecs": "auto"},
        "hosts": {"node": {"ssh": guest.destination}},
        "discover": [{"host": "node", **finders}],
        "workloads": {"w": {"tool": "command", "host": "node", "run": f"{READINGS} >> /run/seen", "timeout": "5m"}},
        "steps": [{"name": "tuned", "host": "node", "apply": items}],
        "warmup": "0s",
        "measure": "1s",
        "rounds": 1,
    }
    Path("switched.yaml").write_text(json.dumps(scenario))


def test_the_nic_steps_reach_the_port_of_a_bridge(bench, new_guest):
    guest = new_guest(full=True)
    guest.run(SET_UP)
    wait_until(lambda: guest.ssh(CONNECT).returncode == 0, "the connection to the storage", 300)
    host = open_host(HostSpec("node", guest.destination))
    ports = {name: physical_ports(host, name) for name in ("vmbr1", "san", "inner", "apart")}
    host.close()
    assert ports == {"vmbr1": ["spare0"], "san": ["spare0"], "inner": ["spare0"], "apart": []}

    write_scenario(guest)
    assert "Found: san (10.0.3.15, over spare0, carries NVMe/TCP)" in bench("plan", "switched.yaml", code=2).stderr
    said = bench("plan", "switched.yaml", "--set=nic=[mgmt0,spare0]", "--set=rx_usecs=5", code=2).stderr
    assert "e1000e refuses 5" in said and "storage" not in said

    before = guest.run(READINGS)
    done = bench("run", "switched.yaml", "--set=nic=san", "--yes", timeout=1800)
    assert "rx_usecs = 0" in done.stderr and "storage" not in done.stderr
    assert set(guest.run("cat /run/seen").splitlines()) == {before.strip(), "rx-usecs: 0 irqs 1"}
    assert guest.run(READINGS) == before

    guest.run("ip link set spare0 mtu 9000; ip link set san mtu 9000")  # which is why the knob `mtu` refuses it
    wait_until(lambda: guest.run("cat /sys/class/net/san/mtu") == "1500", "the switch to take the MTU back")

    times = (*range(12), 100, 499, 777, 3000, 10_000)
    script = "; ".join(f"ethtool -C spare0 rx-usecs {each}; ethtool -c spare0 | grep ^rx-usecs:" for each in times)
    kept = [int(line.split()[1]) for line in guest.run(script).splitlines()]
    quirks = [quirk_of("e1000e", each) for each in times]
    assert [each != found for each, found in zip(times, kept, strict=True)] == [bool(it and it.fails) for it in quirks]
