import os
import socket
import subprocess

import pytest
from pydantic import ValidationError

from bench.knobs import NotYet, knob_named
from bench.model.errors import BenchError
from bench.system import qemu
from tests.support.proxmox import EMPTY_QEMU
from tests.support.waiting import wait_until

VCPUS, IOTHREAD = knob_named("vcpu_affinity"), knob_named("iothread_affinity")
ALLOWED = sorted(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(len(ALLOWED) < 2, reason="pinning shows only with two CPUs")
FIRST, LAST = ALLOWED[0], ALLOWED[-1]


@pytest.fixture
def vm(pve):
    for number in range(2):
        (disk := pve.folder / f"disk{number}").write_bytes(bytes(65536))
        pve.add_volume(f"fast:vm-101-disk-{number}", disk)
    pve.add_vm(kind="empty")
    return pve


def pin(host, knob, **arguments):
    changes = knob.find(host, knob.arguments(**arguments))
    for change in changes:
        host.run(knob.write_command(change.setting, change.value))
    return [change.setting for change in changes]


def pinned_threads(pid):
    """By name, as the kernel has them."""
    threads = {int(thread): os.sched_getaffinity(int(thread)) for thread in os.listdir(f"/proc/{pid}/task")}
    return {thread: cpus for thread, cpus in threads.items() if cpus != set(ALLOWED)}


def test_each_vcpu_and_only_the_disks_iothread_are_pinned(vm, host):
    settings = pin(host, VCPUS, vm="101", cpus=f"{LAST},{FIRST}")
    pin(host, IOTHREAD, vm="101", disk="scsi1", cpus=str(FIRST))

    threads = qemu.Qemu.on_socket(f"{vm.folder}/run/101.qmp").threads(host)
    assert "iothread:iothread-virtioscsi0" in threads
    assert pinned_threads(vm.pid()) == {
        threads["vcpu:0"].id: {LAST},
        threads["vcpu:1"].id: {FIRST},
        threads["iothread:iothread-virtioscsi1"].id: {FIRST},
    }
    assert {setting.key: reading.configured for setting, reading in VCPUS.read(host, settings).items()} == {
        "VM 101 vCPU 0 affinity": str(LAST),
        "VM 101 vCPU 1 affinity": str(FIRST),
    }


def test_the_same_command_finds_the_thread_after_a_restart(vm, host):
    (setting,) = pin(host, IOTHREAD, vm="101", disk="scsi1", cpus=str(LAST))
    command = IOTHREAD.write_command(setting, str(LAST))
    vm.qm("shutdown", "101")
    assert IOTHREAD.read(host, [setting]) == {}
    assert "No QEMU listens" in host.run(command, check=False).reason
    with pytest.raises(BenchError, match="`qm start 101`"):
        pin(host, VCPUS, vm="101", cpus=str(LAST))

    vm.qm("start", "101")
    assert pinned_threads(vm.pid()) == {}
    host.run(command)
    assert list(pinned_threads(vm.pid()).values()) == [{LAST}]


def test_an_iothread_that_an_earlier_step_makes_is_not_there_yet(vm, host):
    (setting,) = pin(host, IOTHREAD, vm="101", disk="scsi1", cpus=str(LAST))
    vm.qm("shutdown", "101")
    vm.qm("set", "101", "--scsi1", "fast:vm-101-disk-1")
    vm.qm("start", "101")
    with pytest.raises(NotYet):
        pin(host, IOTHREAD, vm="101", disk="scsi1", cpus=str(LAST))
    assert IOTHREAD.read(host, [setting]) == {}
    assert "has no thread" in host.run(IOTHREAD.write_command(setting, str(LAST)), check=False).reason


def test_too_few_cpus_warn_and_a_missing_one_is_refused(vm, host):
    (warning,) = VCPUS.check(host, VCPUS.arguments(vm="101", cpus=str(LAST)), 60)
    assert "2 vCPUs for 1 host CPUs" in warning.text
    with pytest.raises(BenchError, match="CPU 8000 is not online"):
        pin(host, VCPUS, vm="101", cpus="8000")


def test_a_plain_qemu_is_pinned_by_its_socket(pve, host, monkeypatch):
    path = str(pve.folder / "it's $plain.qmp")
    command = [*EMPTY_QEMU, "-object", "iothread,id=io.1", "-qmp", f"unix:{path},server=on,wait=off"]
    with subprocess.Popen(command) as plain:
        try:
            wait_until(lambda: qemu.Qemu.on_socket(path).threads(host), "QEMU to listen")
            pin(host, VCPUS, qmp=path, cpus=str(FIRST))
            pin(host, IOTHREAD, qmp=path, id="io.1", cpus=str(LAST))
            assert sorted(map(min, pinned_threads(plain.pid).values())) == [FIRST, LAST]
            with pytest.raises(BenchError, match=r"no IOThread 'io2'. It has: io\.1"):
                pin(host, IOTHREAD, qmp=path, id="io2", cpus=str(LAST))

            monkeypatch.setattr(qemu, "_LIST_THREADS", qemu._LIST_THREADS.replace("alarm 30", "alarm 1"))
            with socket.socket(socket.AF_UNIX) as other_client:
                other_client.connect(path)
                other_client.recv(1)
                with pytest.raises(BenchError, match="Is another client connected"):
                    qemu.Qemu.on_socket(path).threads(host)
        finally:
            plain.kill()


@pytest.mark.parametrize("given", [{"disk": "scsi1"}, {"vm": "101", "qmp": "/x", "id": "a"}, {"vm": "101"}])
def test_one_qemu_and_one_thread_must_be_named(given):
    with pytest.raises(ValidationError, match="Give either"):
        IOTHREAD.arguments(cpus="1", **given)
