import pytest

from bench.model.errors import BenchError
from bench.platforms.proxmox import hypervisor
from bench.platforms.proxmox.hypervisor import Proxmox
from bench.system.hypervisor import hypervisor_on, reboot_findings


def stop_guest(host, vm):
    Proxmox().stop_guest(host, vm, lambda command: host.run(command, check=False))


def start_guest(host, vm):
    Proxmox().start_guest(host, vm, lambda command: host.run(command, check=False))


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(hypervisor, "POLL_SECONDS", 0)


def refusals(host):
    findings = [finding for finding in reboot_findings(host, ["101"]) if finding.blocks]
    assert all("--skip" in finding.text for finding in findings)
    return "\n".join(finding.text for finding in findings)


def test_a_host_without_proxmox_is_left_alone(host):
    if host.has("qm"):
        pytest.skip("this machine is a Proxmox node")
    assert reboot_findings(host, ["101"]) == []
    assert hypervisor_on(host) is None


def test_our_vm_stopped_guests_and_services_elsewhere_do_not_block(pve, host):
    pve.add_vm(onboot="1")
    pve.add_vm("102", start=False)
    pve.add_vm("9000", start=False, template="1", onboot="1")
    pve.manage_by_ha("vm:200", node="node2")
    pve.add_program("ps", "echo '/usr/bin/python3 /usr/bin/ceph-crash'; echo 'less ceph-osd.log'")
    assert refusals(host) == ""


def test_ha_services_elsewhere_call_for_maintenance_mode(pve, host):
    pve.manage_by_ha("vm:200", node="node2")
    (warning,) = reboot_findings(host, ["101"])
    assert not warning.blocks and "`ha-manager crm-command node-maintenance enable node1`" in warning.text
    pve.manage_by_ha("vm:200", node="node2", mode="maintenance mode")
    assert reboot_findings(host, ["101"]) == []


def test_everyone_who_would_suffer_is_named(pve, host):
    pve.add_vm()
    pve.add_vm("102", name="mail")
    pve.add_vm("103", name="asleep", onboot="1", start=False)
    pve.answer("/nodes/localhost/lxc", [{"vmid": "200", "name": "dns", "status": "running"}])
    pve.manage_by_ha("ct:200")
    pve.add_program("ps", "echo '/usr/bin/ceph-osd -f --cluster ceph --id 3 --setuser ceph'; echo '/usr/bin/radosgw'")
    text = refusals(host)
    assert "other guests run on it: VM 102 (mail), container 200 (dns)." in text
    assert "would start other guests: VM 103 (asleep)." in text
    assert "HA services run on it: ct:200." in text
    assert "Ceph daemons run on it: ceph-osd 3, radosgw." in text


@pytest.mark.parametrize(
    ("nodes", "online", "qdevice", "blocks"),
    [(3, 3, False, False), (3, 2, False, True), (2, 2, False, True), (2, 2, True, False), (1, 1, False, False)],
)
def test_the_cluster_must_keep_its_quorum(pve, host, nodes, online, qdevice, blocks):
    pve.join_cluster(nodes=nodes, online=online, qdevice=qdevice)
    assert ("cluster farm would lose its quorum" in refusals(host)) == bool(refusals(host)) == blocks


@pytest.mark.parametrize(("question", "answer"), [("/nodes/localhost/lxc", "oops"), ("pvecm", "Cannot initialize")])
def test_not_being_able_to_tell_blocks(pve, host, question, answer):
    pve.join_cluster(nodes=3, online=3)
    pve.answer(question, answer)
    assert "it cannot tell whether" in refusals(host)


def test_the_vm_is_started_once_the_api_and_its_storage_are_up(pve, host):
    pve.add_vm()
    stop_guest(host, "101")
    stop_guest(host, "101")
    assert pve.pid() is None

    pve.fault("api", 2)
    pve.fault("storage", 2)
    start_guest(host, "101")
    pid = pve.pid()
    start_guest(host, "101")
    assert pve.pid() == pid is not None
    assert len(pve.calls("pvesh get /nodes/localhost/storage")) == 3
    assert len(pve.calls("qm start")) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pve: pve.join_cluster(nodes=3, online=1), "the cluster has no quorum"),
        (lambda pve: pve.fault("storage"), "storage fast is not active"),
        (lambda pve: pve.fault("start"), "QEMU exited with code 1"),
    ],
)
def test_what_keeps_the_vm_down_is_named(pve, host, monkeypatch, spoil, message):
    monkeypatch.setattr(hypervisor, "READY_SECONDS", 0)
    pve.add_vm(start=False)
    spoil(pve)
    with pytest.raises(BenchError, match=f"VM 101 cannot be started: .*{message}.*bench restore"):
        start_guest(host, "101")
