"""The contract that every hypervisor must meet. A new one adds its stand-in to `STAND_INS`."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from bench.hosts import LocalHost
from bench.model.errors import BenchError
from bench.system.hypervisor import all_hypervisors, hypervisor_of, hypervisor_on, reboot_findings
from bench.system.qemu import read_threads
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


STAND_INS = {"proxmox": proxmox}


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
    for check in (hypervisor.vm_id, hypervisor.iothread_of):
        with pytest.raises(ValueError):
            check("$(x)")


def test_only_someone_elses_guest_blocks_a_reboot(own, host):
    assert reboot_findings(host, [own.vm]) == []
    (finding,) = reboot_findings(host, [])
    assert finding.blocks and own.vm in finding.text


def test_guests_are_stopped_and_started_only_through_write_and_safely_twice(hypervisor, own, host):
    def write(command):
        return host.run(command, check=False)

    hypervisor.stop_guests(host, [own.vm], lambda command: host.run("true"))
    assert own.process()
    for _ in range(2):
        hypervisor.stop_guests(host, [own.vm], write)
        assert own.process() is None
    with pytest.raises(BenchError, match=own.vm):
        hypervisor.qmp_socket(host, own.vm)

    hypervisor.start_guests(host, [own.vm], write)
    started = own.process()
    hypervisor.start_guests(host, [own.vm], write)
    assert own.process() == started is not None

    hypervisor.stop_guests(host, [own.vm], write)
    for command in hypervisor.start_commands([own.vm]) * 2:
        host.run(command)
    assert own.process()


def test_a_vms_threads_are_behind_its_socket(hypervisor, own, host):
    threads = read_threads(host, hypervisor.qmp_socket(host, own.vm))
    assert {"vcpu:0", f"iothread:{hypervisor.iothread_of(own.disk)}"} <= threads.keys()


def test_the_start_hook_runs_at_each_start_until_it_is_removed(hypervisor, own, host, tmp_path):
    def restart():
        for step in (hypervisor.stop_guests, hypervisor.start_guests):
            step(host, [own.vm], lambda command: host.run(command, check=False))

    log = tmp_path / "log"
    hook = hypervisor.start_hook(own.vm, {"# note": f"echo started >> {log}"}, "# heading", str(tmp_path))
    (tmp_path / hook.file_name).write_text(hook.script)
    host.run(f"cd {tmp_path}; refuse() {{ exit 2; }}\n{hook.precondition}\n{hook.install}")
    restart()
    host.run(hook.remove)
    restart()
    assert log.read_text() == "started\n"
