"""The shipped scenario on real libvirt and QEMU. The guest is an sshd here, and a real one in tests/lab."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from bench import open_results
from bench.discovery import all_offers
from bench.system.hypervisor import reboot_findings
from tests.support import proxmox
from tests.support.forked import Forked
from tests.support.knobs import tree_to_install_on
from tests.support.libvirt import SCENARIO
from tests.support.waiting import wait_until

SAFE = ["--set=nic=none", "--skip=halt-polling", "--skip=idle-states", "--skip=mitigations-off"]
BRIEF = ["--yes", "--allow=restarts", "--set=sizes=4k", "--rounds=1", "--warmup=0", "--measure=200ms"]


@pytest.fixture
def given(libvirt, sshd, tmp_path):
    libvirt.add_vm(devices=libvirt.disk(driver="cache='none' io='threads'", content=os.urandom(4 << 20)))
    disk = libvirt.folder / "vdb.img"
    variables = {"vm": "test", "disk": "vdb", "guest": sshd.destination, "guest_disk": disk, "size": "4M"}
    return [shutil.copy(SCENARIO, tmp_path), *SAFE, *BRIEF, *(f"--set={it}={value}" for it, value in variables.items())]


def as_it_is(libvirt):
    return libvirt.stored(), libvirt.running(), libvirt.affinities()


def test_only_the_hypervisor_differs_from_the_proxmox_study():
    ours, theirs = (
        yaml.safe_load(path.read_text().replace("pve", "kvm").replace(", cache: $cache", ""))
        for path in (SCENARIO, proxmox.SCENARIO)
    )
    for section in ("hosts", "workloads", "warmup", "measure", "rounds", "baseline", "steps", "references"):
        assert ours[section] == theirs[section]


def test_the_vm_steps_are_measured_undone_and_kept(bench_here, libvirt, given, tmp_path):
    before, stored = as_it_is(libvirt), libvirt.virsh("dumpxml", "test", "--inactive")
    bench_here("run", *given)
    trials = open_results("results/bench.db").trials()
    assert list(trials.state.unique()) == ["as-found", "baseline", "iothread", "pinning", "bare-metal"]
    assert as_it_is(libvirt) == before

    bench_here("persist", "1:pinning", "--out", "out")
    host = tree_to_install_on(tmp_path / "tree", "out/kvm")
    assert "with `virsh shutdown test` and then `virsh start test`" in host.run("sh out/kvm/install.sh").stdout
    libvirt.virsh("destroy", "test")
    libvirt.virsh("start", "test")
    assert '"aio":"native"' in libvirt.arguments()
    assert [len(cpus) for name, cpus in libvirt.affinities().items() if name != "main"] == [1, 1, 1]
    host.run("sh out/kvm/undo.sh")
    assert libvirt.virsh("dumpxml", "test", "--inactive") == stored


def test_the_host_puts_the_vm_back_when_bench_is_killed_in_mid_restart(libvirt, given, monkeypatch):
    before = as_it_is(libvirt)
    monkeypatch.setenv("BENCH_LEASE", "1s")
    with libvirt.held_at_the_restart() as is_held:
        run = Forked(["run", *given])
        wait_until(lambda: is_held() or run.poll() is not None, "the restart")
        run.kill()
        assert (run.wait(), libvirt.pid()) == (-9, None)
    wait_until(lambda: any(it.read_text().endswith("end\n") for it in Path("state").glob("*kvm.receipt")), "the lease")
    assert as_it_is(libvirt) == before


def test_other_domains_block_a_reboot_and_all_are_offered(libvirt, host):
    libvirt.add_vm()
    libvirt.add_vm("asleep", start=False)
    libvirt.virsh("autostart", "test")
    assert reboot_findings(host, ["test"]) == []
    libvirt.add_vm("Mail server")
    libvirt.virsh("autostart", "asleep")
    running, waking = (each.text for each in reboot_findings(host, ["test"]) if each.blocks)
    assert "other guests run on it: VM Mail server." in running and "would start other guests: VM asleep." in waking

    vms = all_offers()["libvirt_vms"].choices(host, {}).values
    assert vms == {
        "test": "running",
        "asleep": "shut off",
        libvirt.virsh("domuuid", "Mail server"): "Mail server, running",
    }
    disks = all_offers()["libvirt_disks"].choices(host, {"vm": "test"}).values
    assert list(disks) == ["vdb", "vda"] and disks["vda"].endswith("the boot disk")
    assert not all_offers()["libvirt_logins"].choices(host, {"vm": "test"}).values

    libvirt.stop()
    assert "it cannot tell whether" in reboot_findings(host, ["test"])[0].text
