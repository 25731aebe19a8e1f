import os
from fnmatch import fnmatch

import pytest

from bench.discovery import all_finders, all_offers
from bench.hosts import HostSpec, LocalHost

BY_ID = "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_drive-scsi1"
UUID = "0a1b2c3d-0000-4000-8000-000000000001"
VOLUME = "fast:vm-101-disk-1"


class Listing(LocalHost):
    """A host with the given files in place of this machine's."""

    def __init__(self, files, name="guest"):
        super().__init__(HostSpec(name))
        self.files = files

    def read(self, path):
        return self.files.get(path)

    def glob(self, *patterns):
        depth = {pattern: pattern.count("/") for pattern in patterns}
        return [
            path for each in patterns for path in self.files if fnmatch(path, each) and path.count("/") == depth[each]
        ]

    def resolve(self, *paths):
        return {path: self.files[path] for path in paths if path in self.files}


def find_vm(host, files=None, disk="scsi1", **known):
    finder = all_finders()["proxmox_vm"]
    arguments = finder.arguments(
        vm="101", disk=disk, guest="guest", vcpus="n", guest_path="inner", host_path="outer", other_cpus="avoid"
    )
    guest = Listing({BY_ID: "/dev/sdb", BY_ID + "0": "/dev/sdc"} if files is None else files)
    return finder.find(host, arguments, known, {"guest": guest})


def neighbours(host, **given):
    finder = all_finders()["proxmox_neighbours"]
    findings = finder.find(host, finder.arguments(vm="101", **given), {}, {}).findings
    assert not any(finding.blocks for finding in findings)
    return "\n".join(finding.text for finding in findings)


def offer(name, host, **known):
    return all_offers()[name].choices(host, known)


@pytest.fixture
def bonded(pve):
    """vmbr0 over bond0 over two ports; eno1 is for management."""
    pve.add_program(
        "ip", r"printf '2: eno1    inet 198.51.100.1/24 scope global\n7: vmbr0    inet 192.0.2.1/24 scope global\n'"
    )
    links = "vmbr0 vmbr0/lower_bond0 bond0 bond0/lower_p0 bond0/lower_p1 p0 p0/device p1 p1/device eno1 eno1/device"
    return Listing({f"/sys/class/net/{name}": "" for name in links.split()}, "pve")


def test_a_raw_volume_is_found_from_both_sides(pve, host):
    pve.add_vm(sockets="2", smbios1=f"uuid={UUID}")
    pve.add_volume(VOLUME, "/dev/fast/vm-101-disk-1")
    files = {BY_ID: "/dev/sdb", "/sys/block/sdb/size": "8192\n", "/sys/class/dmi/id/product_uuid": UUID.upper()}
    found = find_vm(host, files)
    assert found.values == {"n": "4", "inner": BY_ID, "outer": "/dev/fast/vm-101-disk-1"}
    assert (found.facts["storage type"], found.facts["disk cache mode"]) == ("lvm", "default")
    assert not found.findings


@pytest.mark.parametrize(
    ("disk", "options", "path"),
    [
        ("scsi1", ",serial=my%20disk", "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_my_disk"),
        ("virtio1", ",serial=spare", "/dev/disk/by-id/virtio-spare"),
        ("virtio1", "", "/dev/disk/by-path/pci-0000:06:0b.0"),
    ],
)
def test_other_stable_names(pve, host, disk, options, path):
    pve.add_vm(**{disk: f"/dev/passed-through{options}"})
    found = find_vm(host, {path: "/dev/sdb", "/dev/disk/by-path/pci-0000:06:0a.0": "/dev/vda"}, disk)
    assert (found.values["inner"], found.values["outer"]) == (path, "/dev/passed-through")


@pytest.mark.parametrize(
    ("drive", "kind", "path", "reason", "is_cached"),
    [
        ("fast:101/a.qcow2", "dir", "/images/a.qcow2", "qcow2 image", False),
        ("fast:a", "rbd", "rbd:pool/a:conf=/etc/pve/ceph.conf", "RBD without krbd", False),
        ("fast:a", "zfspool", "/dev/zvol/tank/a", "ZFS's cache (primarycache=all)", True),
        ("fast:a,cache=writeback", "lvm", "/dev/fast/a", "cache=writeback", True),
        ("fast:a", "zfspool", "/dev/zvol/tank/uncached", None, False),
        ("fast:a", "rbd", "/dev/rbd-pve/pool/a", None, False),
    ],
)
def test_the_host_path_is_comparable_or_the_reason_is_given(pve, host, drive, kind, path, reason, is_cached):
    pve.add_vm(scsi1=drive)
    pve.add_volume(drive.split(",")[0], path)
    pve.answer("/storage/fast", {"type": kind})
    pve.add_program("zfs", "case $6 in tank/uncached) echo metadata ;; *) echo all ;; esac")
    found = find_vm(host)
    if reason:
        assert reason in found.unavailable["outer"]
    assert found.values.get("outer") == (None if reason else path)
    assert any("the host's memory" in finding.text for finding in found.findings) == is_cached


def test_two_links_are_one_disk_only_if_they_lead_to_one_device(pve, host):
    pve.add_vm(scsi1="/dev/passed-through,serial=spare")
    first, second = (f"/dev/disk/by-id/scsi-{kind}QEMU_QEMU_HARDDISK_spare" for kind in "0S")
    assert find_vm(host, {first: "/dev/sdb", second: "/dev/sdb"}).values["inner"] == first
    assert "was not found" in find_vm(host, {first: "/dev/sdb", second: "/dev/sdc"}).findings[0].text


def test_the_vms_affinity_is_said_and_kept_to(pve, host, monkeypatch):
    monkeypatch.setattr("bench.discovery.vm.read_topology", lambda _: type("Topology", (), {"cpus": range(16)}))
    pve.add_vm(scsi1="/dev/passed-through", affinity="4-11")
    found = find_vm(host)
    assert found.values["avoid"] == "0-3,12-15" and "is held to CPUs 4-11" in found.findings[0].text


def test_a_login_to_another_machine_or_a_disk_not_found_is_refused(pve, host):
    pve.add_vm(smbios1=f"uuid={UUID}")
    pve.add_volume(VOLUME, "/dev/fast/a")
    (other,) = find_vm(host, {BY_ID: "/dev/sdb", "/sys/class/dmi/id/product_uuid": UUID.replace("1", "2")}).findings
    assert other.blocks and "does not lead to VM 101" in other.text
    (missing,) = find_vm(host, {}).findings
    assert missing.blocks and "--set inner=PATH" in missing.text


def test_an_unstable_name_a_wrong_size_and_a_throttle_are_pointed_out(pve, host):
    pve.add_vm(scsi1=f"{VOLUME},iops_rd=500,size=4M")
    pve.add_volume(VOLUME, "/dev/fast/a")
    unstable, size, throttle = find_vm(host, {"/sys/block/sda/size": "99999"}, inner="/dev/sda").findings
    assert unstable.blocks
    assert "even the boot disk" in unstable.text
    assert "same disk" in size.text
    assert "throttled (iops_rd=500)" in throttle.text


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_only_guests_that_may_use_the_chosen_cores_are_named(pve, host, monkeypatch):
    first, *_, last = sorted(os.sched_getaffinity(0))
    topology = type("Topology", (), {"cores": [[first], [last]]})
    monkeypatch.setattr("bench.discovery.vm.read_topology", lambda _: topology)
    for vm, cpu in (("101", first), ("102", first), ("103", last)):
        pve.add_vm(vm)
        os.sched_setaffinity(pve.pid(vm), {cpu})
    assert f"(CPUs {first}): VM 102 (test). " in neighbours(host, cpus=str(first))
    topology.cores = [[first, last]]
    assert "VM 102 (test), VM 103 (test)" in neighbours(host, cpus=str(first))


def test_corosync_on_a_tuned_port_draws_a_warning(pve, bonded):
    assert neighbours(bonded, cpus="0", interface="bond0") == ""
    pve.join_cluster(nodes=3, online=3, link="192.0.2.1")
    assert "Corosync runs over p0, p1." in neighbours(bonded, cpus="0", interface="bond0")
    assert neighbours(bonded, cpus="0", interface="eno1") == ""


def test_corosync_on_any_of_several_interfaces_or_on_unknown_ports_draws_a_warning(pve, bonded):
    pve.join_cluster(nodes=3, online=3, link="192.0.2.1")
    assert "Corosync runs over p1." in neighbours(bonded, cpus="0", interface=["eno1", "p1"])
    del bonded.files["/sys/class/net/vmbr0/lower_bond0"]
    assert "over vmbr0, whose ports are not known: p0 may" in neighbours(bonded, cpus="0", interface="p0")


def test_corosync_is_seen_through_open_vswitch(pve, bonded):
    pve.join_cluster(nodes=3, online=3, link="192.0.2.1")
    del bonded.files["/sys/class/net/vmbr0/lower_bond0"]
    bonded.files |= dict.fromkeys(["/sys/class/net/ovs-system", "/sys/class/net/ovs-system/lower_bond0"], "")
    shown = "    Bridge vmbr0\n        Port vmbr0\n            Interface vmbr0\n                type: internal\n"
    pve.add_program("ovs-vsctl", f"printf '{shown}        Port bond0\n            Interface bond0\n'")
    assert "Corosync runs over p0." in neighbours(bonded, cpus="0", interface="p0")
    assert neighbours(bonded, cpus="0", interface="eno1") == ""


def test_vms_disks_and_logins_are_offered(pve, host):
    pve.add_vm(ipconfig0="ip=192.0.2.7/24,gw=192.0.2.254")
    pve.add_vm("9000", template="1", start=False)
    pve.add_program("ip", "echo '192.0.2.8 dev vmbr0 lladdr bc:24:11:00:00:01 STALE'")
    nics = {"bc:24:11:00:00:01": ["192.0.2.6", "fe80::1", "-oBad"], "02:42:00:00:00:01": ["172.17.0.1"]}
    reply = [{"hardware-address": mac, "ip-addresses": [{"ip-address": ip} for ip in nics[mac]]} for mac in nics]
    pve.answer("agent/101", reply)

    assert offer("proxmox_vms", host).values == {"101": "test, running"}
    assert list(offer("proxmox_disks", host, vm="101").values.items()) == [
        ("scsi1", f"{VOLUME}, 4M"),
        ("scsi0", "fast:vm-101-disk-0, 8G, the boot disk"),
    ]
    assert list(offer("proxmox_logins", host, vm="101").values) == [f"root@192.0.2.{last}" for last in (6, 7, 8)]
    assert not offer("proxmox_disks", host).values
    assert not offer("proxmox_logins", host, vm="999").values
