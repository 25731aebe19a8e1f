"""The shipped scenario through the commands. The steps that would change this machine are always skipped."""

import os
import shlex
import shutil

import pytest

from bench import open_results
from tests.support.proxmox import SCENARIO

SAFE = ["--set=nic=none", "--skip=halt-polling", "--skip=idle-states", "--skip=mitigations-off"]
BRIEF = ["--yes", "--allow=restarts", "--set=sizes=4k", "--rounds=1", "--warmup=0", "--measure=200ms"]

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="qm is root's")


@pytest.fixture
def scenario(tmp_path):
    return shutil.copy(SCENARIO, tmp_path)


@pytest.fixture
def given(pve, sshd, scenario):
    """The arguments for a node whose VM's disk is a file, and whose guest is an sshd on this machine."""
    disk = pve.folder / "disk"
    disk.write_bytes(os.urandom(4 << 20))
    pve.add_volume("fast:vm-101-disk-1", disk)
    variables = {"vm": 101, "disk": "scsi1", "guest": sshd.destination, "guest_disk": disk, "size": "4M"}
    return [scenario, *SAFE, *(f"--set={name}={value}" for name, value in variables.items())]


def test_the_plan_shows_changes_time_and_what_is_left_out(bench_here, pve, given):
    pve.add_vm(kind="empty", scsi1="fast:vm-101-disk-1,format=qcow2,iothread=1")
    plan = bench_here("plan", *given).output
    for words in ("VM 101 scsi1 aio", "VM 101 vCPU 1 affinity", "as-found", "qcow2 image", "nic is none", "--quick"):
        assert words in plan
    assert not pve.calls("qm set")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda pve: pve.qm("shutdown", "101"), "`qm start 101`"),
        (lambda pve: pve.add_vm(lock="backup", start=False), "locked (backup)"),
        (lambda pve: pve.manage_by_ha("vm:101"), "ha-manager set vm:101 --state ignored"),
        (lambda pve: pve.config_file().rename(pve.config_file("102")), "There is no VM 101"),
        (lambda pve: pve.add_vm(scsi1="fast:vm-101-disk-1,cache=unsafe", start=False), "--set aio=io_uring"),
    ],
    ids=["stopped", "locked", "ha", "missing", "cache"],
)
def test_a_refusal_names_the_way_on_and_changes_nothing(bench_here, pve, given, spoil, words):
    pve.add_vm(kind="empty")
    spoil(pve)
    changes = [*pve.calls("qm start"), *pve.calls("qm shutdown")]
    said = bench_here("run", *given, *BRIEF, code=2).stderr
    assert words in said
    assert "pending change" not in said
    assert [*pve.calls("qm start"), *pve.calls("qm shutdown"), *pve.calls("qm set")] == changes


def test_the_vm_steps_are_measured_and_undone(bench_here, pve, given):
    pve.add_vm(kind="empty")
    before = pve.config_file().read_text(), pve.affinities()
    bench_here("run", *given, *BRIEF)
    trials = open_results("results/bench.db").trials()
    assert list(trials.state.unique()) == ["as-found", "baseline", "iothread", "pinning", "bare-metal"]
    assert (pve.config_file().read_text(), pve.affinities()) == before
    assert len(pve.calls("qm shutdown")) == 3


def test_a_guest_that_never_comes_back_gets_its_old_options_again(bench_here, pve, sshd, given, monkeypatch):
    sshd.stop()
    server = shlex.join(sshd.command)
    boot = f"grep -q aio=native {pve.config_file()} && exec sleep 3600; exec {server} -o PidFile={pve.folder}/sshd"
    pve.add_vm(command=["sh", "-c", boot], scsi1="fast:vm-101-disk-1,size=4M")
    config = pve.config_file().read_text()

    monkeypatch.setenv("BENCH_HOST_TIMEOUT", "4s")
    done = bench_here("run", *given, *BRIEF, "--skip=pinning", code=1)
    assert "guest to answer" in done.stderr
    assert "console" in done.stderr
    assert pve.config_file().read_text() == config
    assert pve.pid()


def test_restore_starts_a_vm_that_a_killed_run_left_down(bench_here, pve, given):
    pve.add_vm()
    config = pve.config_file().read_text()
    pve.kill_at_the_restart(["run", *given, *BRIEF, "--skip=pinning"])
    assert pve.pid() is None
    assert pve.config_file().read_text() != config

    bench_here("restore")
    assert pve.config_file().read_text() == config
    assert pve.pid()


def test_a_guest_that_was_asked_to_shut_down_is_not_restored_until_it_has(bench_here, pve, given):
    pve.add_vm(scsi1="fast:vm-101-disk-1,size=4M")
    config, pid = pve.config_file().read_text(), pve.pid()
    pve.fault("deaf")
    assert "VM 101 did not shut down" in bench_here("run", *given, *BRIEF, "--skip=pinning", code=3).stderr
    assert (pve.config_file().read_text(), pve.pid()) == (config, pid)
    pve.fault("deaf", 1)
    bench_here("restore")
    assert pve.config_file().read_text() == config and pve.pid() not in (None, pid)
