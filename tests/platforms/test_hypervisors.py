"""The contract that every hypervisor must meet. A new one adds its stand-in to `STAND_INS`."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from bench.hosts import LocalHost
from bench.model.errors import BenchError
from bench.system.hypervisor import all_hypervisors, hypervisor_of, hypervisor_on, reboot_findings
from tests.support.libvirt import temporary_libvirt
from tests.support.proxmox import temporary_node


@dataclass
class StandIn:
    vm: str  # it runs, and its disk has an IOThread
    disk: str
    process: Callable[[], int | None]  # that VM's, if it runs


@contextlib.contextmanager
def proxmox(monkeypatch):
    with temporary_node() as node:
        monkeypatch.setenv("PATH", f"{node.bin}:{os.environ['PATH']}")
        monkeypatch.setenv("SNIPPETS", "local")
        (disk := node.folder / "disk").write_bytes(bytes(65536))
        node.add_volume("fast:vm-101-disk-1", disk)
        node.add_volume("local:snippets/bench-hook-101.sh", node.folder / "snippets/hook")
        node.add_vm(kind="empty")
        yield StandIn("101", "scsi1", node.pid)


@contextlib.contextmanager
def libvirt(monkeypatch):
    with temporary_libvirt(monkeypatch) as daemon:
        daemon.add_vm(more="<iothreads>1</iothreads>", devices=daemon.disk(driver="iothread='1'"))
        yield StandIn("test", "vdb", daemon.pid)


STAND_INS = {"proxmox": proxmox, "libvirt": libvirt}


@pytest.fixture(params=all_hypervisors(), ids=lambda each: each.name)
def hypervisor(request):
    return request.param


@pytest.fixture
def own(hypervisor, monkeypatch):
    with STAND_INS[hypervisor.name](monkeypatch) as stand_in:
        yield stand_in


@pytest.fixture
def host():
    return LocalHost()


def test_it_is_known_by_its_host_and_by_its_vms_name(hypervisor, own, host):
    assert hypervisor_on(host) is hypervisor_of(own.vm) is hypervisor
    for check in (hypervisor.vm_id, hypervisor.disk_name):
        with pytest.raises(ValueError):
            check("$(x)")


def test_only_someone_elses_guest_blocks_a_reboot(own, host):
    assert reboot_findings(host, [own.vm]) == []
    (finding,) = reboot_findings(host, [])
    assert finding.blocks and own.vm in finding.text


def test_guests_are_stopped_and_started_only_through_write_and_safely_twice(hypervisor, own, host):
    def write(command):
        return host.run(command, check=False)

    hypervisor.stop_guest(host, own.vm, lambda command: host.run("true"))
    assert own.process()
    for _ in range(2):
        hypervisor.stop_guest(host, own.vm, write)
        assert own.process() is None
    with pytest.raises(BenchError, match=own.vm):
        hypervisor.locate(host, own.vm)

    hypervisor.start_guest(host, own.vm, write)
    started = own.process()
    hypervisor.start_guest(host, own.vm, write)
    assert own.process() == hypervisor.process(host, own.vm) == started is not None

    hypervisor.stop_guest(host, own.vm, write)
    for command in [hypervisor.start_command(own.vm)] * 2:
        host.run(command)
    assert own.process()


def threads_of(hypervisor, own, host):
    return hypervisor.qemu({**hypervisor.locate(host, own.vm), "vm": own.vm}).threads(host)


def test_a_vms_threads_are_found(hypervisor, own, host):
    iothread = hypervisor.iothread_of(host, own.vm, own.disk)
    assert threads_of(hypervisor, own, host).keys() == {"vcpu:0", "vcpu:1", f"iothread:{iothread}"}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="pinning shows only with two CPUs")
def test_the_start_hook_pins_at_each_start_until_it_is_removed(hypervisor, own, host, tmp_path):
    def cpus_after_a_restart():
        for step in (hypervisor.stop_guest, hypervisor.start_guest):
            step(host, own.vm, lambda command: host.run(command, check=False))
        return os.sched_getaffinity(threads_of(hypervisor, own, host)["vcpu:1"].id)

    cpu = max(os.sched_getaffinity(0))
    pin = hypervisor.qemu({**hypervisor.locate(host, own.vm), "vm": own.vm}).permanent_command("vcpu:1", str(cpu))
    hook = hypervisor.start_hook(own.vm, {"# note": pin}, "# heading", str(tmp_path))
    (tmp_path / hook.file_name).write_text(hook.script)
    host.run(f"cd {tmp_path}; refuse() {{ exit 2; }}\n{hook.precondition}\n{hook.install}")
    assert cpus_after_a_restart() == {cpu}
    host.run(hook.remove)
    assert cpus_after_a_restart() == os.sched_getaffinity(0)
