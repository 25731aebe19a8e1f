"""Made-up trees, with stand-ins for `ip`, `ss` and `ovs-vsctl`. tests/lab/test_open_vswitch.py has the real ones."""

import pytest

from bench.discovery import all_finders, all_offers
from bench.model.errors import BenchError
from bench.system.nics import physical_ports
from tests.support.knobs import TreeHost, wanted

ADDRESSES = {"eno1": "198.51.100.1", "vmbr0": "192.0.2.1", "p2": "203.0.113.1", "p3": "2001:db8::1"}
SSH, NVME = "198.51.100.1:22 198.51.100.9:50000", "192.0.2.1:41000 192.0.2.9:4420"
ISCSI = "203.0.113.1:41001 203.0.113.9:3260"
SWITCH = """0a1b2c3d-0000-4000-8000-000000000001
    Bridge vmbr1
        Port vmbr1
            Interface vmbr1
                type: internal
        Port "storage.20"
            tag: 20
            Interface "storage.20"
                type: internal
        Port tap101i0
            Interface tap101i0
        Port bond1
            Interface p2
            Interface p3
        Port to-inner
            Interface to-inner
                type: patch
                options: {peer=to-outer}
    Bridge empty
        Port empty
            Interface empty
                type: internal
    Bridge inner
        Port to-outer
            Interface to-outer
                type: patch
                options: {peer=to-inner}
        Port inner
            Interface inner
                type: internal
    ovs_version: "3.1.0"
"""


@pytest.fixture
def host(tmp_path):
    host = TreeHost(tmp_path / "tree")
    for number, port in enumerate(("eno1", "p0", "p1", "p2", "p3")):
        host.add_port(port, f"0000:0{number}:00.0", {30 + number: f"{port}-TxRx-0"})
    host.stack("bond0", "p0", "p1")
    host.stack("vmbr0", "bond0")
    lines = (f"2: {name}    inet{'6' * (':' in ip)} {ip}/24 scope global" for name, ip in ADDRESSES.items())
    host.put({"addresses": "\n".join(lines)})
    host.program("ip", 'case "$*" in *address*) cat $ROOT/addresses; esac')
    host.program("ss", "cat $ROOT/sockets")
    return host


def connect(host, *sockets):
    host.put({"sockets": "\n".join(f"0      0      {each}   " for each in (SSH, *sockets))})


def warnings(host, interface):
    finder = all_finders()["storage_path"]
    findings = finder.find(host, finder.arguments(interface=interface), {}, {}).findings
    assert not any(finding.blocks for finding in findings)
    return "\n".join(finding.text for finding in findings)


def test_the_interfaces_with_storage_traffic_are_offered_first(host):
    connect(host, NVME)
    values = all_offers()["storage_nics"].choices(host, {}).values
    assert list(values) == ["vmbr0", "eno1", "p2", "p3", "none"]
    assert values["vmbr0"] == "192.0.2.1, over p0 and p1, carries NVMe/TCP"
    connect(host, NVME, ISCSI)
    assert list(all_offers()["storage_nics"].choices(host, {}).values)[:3] == ["[p2,vmbr0]", "vmbr0", "p2"]


@pytest.mark.parametrize(
    ("sockets", "interface", "words"),
    [
        ([NVME], "vmbr0", ""),
        ([NVME], "bond0", ""),
        ([NVME], None, ""),
        ([NVME, ISCSI], ["vmbr0", "p2"], ""),
        ([NVME, "203.0.113.1:41002 203.0.113.1:6789"], "vmbr0", ""),
        ([NVME, ISCSI], "vmbr0", "also leaves by p2 (iSCSI)"),
        ([NVME, ISCSI], "vmbr0", "Name all: [p2,vmbr0]"),
        ([NVME], "p0", "also leaves by vmbr0 (NVMe/TCP)"),
        ([NVME], "eno1", "leaves by vmbr0 (NVMe/TCP), and none by eno1"),
        (["[2001:db8::1]:900 [2001:db8::9]:2049"], "eno1", "leaves by p3 (NFS)"),
        (["[::ffff:203.0.113.1]:900 [::ffff:203.0.113.9]:2049"], "eno1", "leaves by p2 (NFS)"),
        (["203.0.113.1%p3:41001 203.0.113.9:3260"], "p2", "leaves by p3 (iSCSI)"),
        ([], "vmbr0", "no connection to storage leaves by vmbr0"),
    ],
)
def test_storage_traffic_that_avoids_the_tuned_ports_draws_a_warning(host, sockets, interface, words):
    connect(host, *sockets)
    said = warnings(host, interface)
    assert words in said if words else not said


def test_without_ss_nothing_is_claimed(host):
    host.program("ss", "exit 127")
    assert not warnings(host, "vmbr0")


def test_a_list_without_its_brackets_is_told_how(host):
    with pytest.raises(BenchError, match=r"like \[p2,p3\]"):
        physical_ports(host, "p2, p3")


def test_open_vswitch_ports_lead_to_the_uplinks_and_to_no_vm(host):
    host.stack("ovs-system", "p2", "p3", "tap101i0")
    for name in ("vmbr1", "storage.20", "empty", "inner", "tap101i0"):
        host.stack(name)
    host.put({"switch": SWITCH})
    host.program("ovs-vsctl", "cat $ROOT/switch")
    ports = {name: physical_ports(host, name) for name in ("vmbr1", "storage.20", "inner", "empty")}
    assert ports == {**dict.fromkeys(("vmbr1", "storage.20", "inner"), ["p2", "p3"]), "empty": []}  # noqa: RUF024
    with pytest.raises(BenchError, match="Open vSwitch sets the MTU"):
        wanted(host, "mtu", {"storage.20": "9000"})

    host.program("ovs-vsctl", "exit 1")
    with pytest.raises(BenchError, match="Name a port"):
        wanted(host, "irq_affinity", {"interface": "vmbr1", "cpus": "1"})
