import os
import random
import shutil
import time

import pytest
from pydantic import ValidationError

from bench.changes.settings import is_pending
from bench.knobs import Reading, knob_named
from bench.model.errors import BenchError
from bench.platforms.proxmox.parsing import parse_drive, parse_pending

KNOB = knob_named("vm_disk")
TUNED = {"controller": "virtio-scsi-single", "iothread": "1", "aio": "native"}


def arguments(**given):
    return KNOB.arguments(**{"vm": "101", "disk": "scsi1", **given})


def read(host, changes):
    return KNOB.read(host, [change.setting for change in changes])


def write(host, values):
    for setting, value in values.items():
        host.run(KNOB.write_command(setting, value))


def tune(host, **given):
    """Returns the values to put back."""
    changes = KNOB.find(host, arguments(**given))
    before = {setting: reading.configured for setting, reading in read(host, changes).items()}
    write(host, {change.setting: change.value for change in changes})
    return before


def restart(host, settings, **options):
    return host.run(KNOB.restart_command(next(iter(settings))), **options)


def findings(host, run_seconds=3600, **given):
    return list(KNOB.check(host, arguments(**(given or TUNED | {"aio": "io_uring"})), run_seconds))


def test_a_change_is_pending_until_the_restart_and_keeps_the_other_options(pve, host):
    pve.add_vm(scsihw=None, scsi1="fast:vm-101-disk-1,backup=0,mbps_rd=10,serial=a%20b,size=4M")
    original, first_pid = pve.config_file().read_text(), pve.pid()

    before = tune(host, **TUNED)
    assert {setting.key: reading for setting, reading in KNOB.read(host, list(before)).items()} == {
        "VM 101 scsihw": Reading("virtio-scsi-single", "default"),
        "VM 101 scsi1 iothread": Reading("1", "default"),
        "VM 101 scsi1 aio": Reading("native", "default"),
    }
    restart(host, before)
    assert pve.pid() not in (None, first_pid)
    assert all(each.configured == each.effective for each in KNOB.read(host, list(before)).values())
    tuned = "scsi1: fast:vm-101-disk-1,aio=native,backup=0,iothread=1,mbps_rd=10,serial=a%20b,size=4M\n"
    assert tuned in pve.qm("config", "101", "--current")

    write(host, before)
    write(host, before)
    restart(host, before)
    assert pve.config_file().read_text() == original


def test_undoing_a_pending_change_needs_no_restart(pve, host):
    pve.add_vm(scsihw=None, scsi1="fast:vm-101-disk-1,size=4M")
    original = pve.config_file().read_text()
    write(host, tune(host, **TUNED))
    assert pve.config_file().read_text() == original


@pytest.mark.parametrize("seed", range(4))
def test_any_drive_is_changed_and_restored_with_nothing_else_touched(pve, host, seed):
    chance = random.Random(seed)
    pool = ["aio=threads", "cache=directsync", "discard=on", "iothread=0", "replicate=0", "serial=iothread", "size=9K"]
    disk = chance.choice(["scsi1", "scsi10", "virtio1"])
    drive = ",".join([chance.choice(["fast:101/vm-101-disk-1.raw", "/dev/disk/by-id/x"]), *chance.sample(pool, 4)])
    snapshot = f"\n[snap]\n{disk}: fast:old,aio=threads\n"
    pve.add_vm(text=f"#a note\n{disk}: {drive}\nscsi11: fast:other,aio=threads\n{snapshot}")

    before = tune(host, disk=disk, **TUNED)
    restart(host, before)
    tuned = parse_pending(pve.qm("pending", "101"))
    assert tuned.disks[disk].options == {**parse_drive(drive).options, "iothread": "1", "aio": "native"}
    assert ("scsihw" in tuned.current) == disk.startswith("scsi")

    write(host, before)
    restart(host, before)
    restored = parse_pending(pve.qm("pending", "101"))
    assert restored.disks == {disk: parse_drive(drive), "scsi11": parse_drive("fast:other,aio=threads")}
    assert set(restored.current) == {disk, "scsi11"}
    assert pve.config_file().read_text().endswith(snapshot)


def test_a_disk_that_was_moved_during_the_run_stays_where_it_is(pve, host):
    pve.add_vm()
    before = tune(host, aio="native")
    restart(host, before)
    pve.config_file().write_text(pve.config_file().read_text().replace("fast:vm-101-disk-1", "slow:vm-101-disk-7"))
    write(host, before)
    assert "scsi1: slow:vm-101-disk-7,backup=0,discard=on,iothread=1,size=4M\n" in pve.qm("config", "101")


def test_a_backup_is_waited_out(pve, host):
    pve.add_vm()
    pve.fault("backup", 1)
    before = tune(host, aio="native")
    pve.fault("backup", 1)
    restart(host, before)
    assert list(KNOB.read(host, list(before)).values()) == [Reading("native", "native")]
    assert len(pve.calls("qm set")) == len(pve.calls("qm shutdown")) == 2


def test_another_lock_is_not_waited_for(pve, host):
    pve.add_vm(lock="migrate", start=False)
    with pytest.raises(BenchError, match=r"VM is locked \(migrate\)"):
        tune(host, aio="native")


def test_a_vm_that_is_down_differs_and_is_started(pve, host):
    pve.add_vm(start=False)
    changes = KNOB.find(host, arguments(iothread="on"))
    assert list(read(host, changes).values()) == [Reading("1", inactive="the VM is stopped")]
    assert all(is_pending(*each) for each in read(host, changes).items())
    restart(host, [changes[0].setting])
    assert list(read(host, changes).values()) == [Reading("1", "1")]


@pytest.mark.parametrize("agent", [None, "1"])
def test_a_guest_that_is_slow_or_still_booting_is_asked_again(pve, host, agent):
    pve.add_vm(agent=agent)
    pve.answer("agent/101", "{}")
    pid = pve.pid()
    pve.fault("deaf", 2)
    restart(host, tune(host, aio="native"))
    assert pve.pid() not in (None, pid)


def test_a_guest_that_does_not_shut_down_keeps_its_power(pve, host):
    pve.add_vm()
    pid = pve.pid()
    pve.fault("deaf")
    done = restart(host, tune(host, aio="native"), check=False)
    assert "VM 101 did not shut down" in done.reason
    assert "'qm stop 101'" in done.reason
    assert pve.pid() == pid


def test_a_failed_start_gives_qemus_reason(pve, host):
    pve.add_vm()
    pve.fault("start")
    done = restart(host, tune(host, aio="native"), check=False)
    assert done.reason == "start failed: QEMU exited with code 1; VM 101 did not start."


@pytest.mark.parametrize(
    ("config", "given", "message"),
    [
        ({}, {"vm": "102", "aio": "native"}, r"There is no VM 102 .* VM 101 \(test\)"),
        ({}, {"disk": "scsi2", "aio": "native"}, "has no disk scsi2. Did you mean 'scsi"),
        ({}, {"disk": "ide2", "aio": "native"}, "has no disk ide2"),
        ({"scsi1": "fast:a,cache=writeback"}, TUNED, "cache=writeback.* --set aio=io_uring"),
        ({"scsi1": "fast:a,aio=native"}, {"cache": "unsafe"}, "cache=unsafe"),
        ({"scsi1": "tree:a"}, TUNED, "cache=writeback"),
        ({"sata0": "fast:a"}, {"disk": "sata0", **TUNED}, "cannot have the option iothread"),
        ({"virtio0": "fast:a"}, {"disk": "virtio0", "ssd": "on"}, "cannot have the option ssd"),
        ({"scsihw": "virtio-scsi-pci"}, {"iothread": "1"}, "controller: virtio-scsi-single"),
    ],
)
def test_what_cannot_be_had_is_refused(pve, host, config, given, message):
    pve.add_vm(start=False, **config)
    pve.answer("/storage/tree", {"type": "btrfs"})
    with pytest.raises(BenchError, match=message):
        KNOB.find(host, arguments(**given))


@pytest.mark.parametrize(
    "given", [{}, {"vm": "1; reboot", "aio": "native"}, {"disk": "sdb", "aio": "native"}, {"aio": "native,ro=1"}]
)
def test_bad_arguments_never_reach_qm(given):
    with pytest.raises(ValidationError):
        arguments(**given)


def test_a_vm_in_order_draws_no_finding(pve, host):
    pve.add_vm()
    pve.manage_by_ha("vm:101", state="ignored")
    assert findings(host) == []


def test_all_that_blocks_a_restart_is_said_at_once(pve, host):
    pve.add_vm()
    pve.qm("set", "101", "--bios", "ovmf", "--delete", "net0")
    pve.manage_by_ha("vm:101")
    pve.fault("paused")
    paused, pending, managed = findings(host)
    assert all(finding.blocks for finding in (paused, pending, managed))
    assert "`qm resume 101`" in paused.text
    assert "`qm set 101 --revert bios,net0`" in pending.text
    assert "`ha-manager set vm:101 --state ignored`" in managed.text


def test_a_new_driver_for_the_boot_disk_draws_a_warning(pve, host):
    pve.add_vm(scsihw=None)
    (warning,) = findings(host)
    assert "scsi0 will also move from the lsi controller" in warning.text
    assert not warning.blocks


def test_jobs_inside_the_run_draw_warnings(pve, host):
    pve.add_vm()
    soon, late = int(time.time()) + 7200, int(time.time()) + 900_000
    jobs = {
        "ours": {"vmid": "100,101", "next-run": soon},
        "others": {"all": 1, "exclude": "101", "next-run": soon},
        "late": {"all": 1, "next-run": late},
        "off": {"all": 1, "enabled": 0, "next-run": soon},
        "elsewhere": {"all": 1, "node": "node2", "next-run": soon},
    }
    pve.answer("/cluster/backup", [{"id": name, **job} for name, job in jobs.items()])
    pve.answer("/nodes/localhost/replication", [{"id": "101-0", "next_sync": soon}, {"id": "101-1", "disable": 1}])
    ours, others, replication = (finding.text for finding in findings(host, 86400))
    assert ours.startswith("Backup job ours is due in")
    assert "It locks VM 101" in ours
    assert "It locks" not in others
    assert "`pvesr disable 101-0`" in replication


def test_an_agent_that_does_not_answer_is_refused_where_proxmox_would_wait_for_it(pve, host):
    pve.add_vm(agent="enabled=1,fstrim_cloned_disks=1")
    assert findings(host) == []
    for version in ("7.4-6", "8.3.3"):
        pve.answer("versions", f"qemu-server: {version}\n")
        (refusal,) = findings(host)
        assert refusal.blocks and "start qemu-guest-agent" in refusal.text
    pve.answer("agent/101", "{}")
    assert findings(host) == []


def test_pending_cloud_init_changes_are_refused(pve, host):
    pve.add_vm(ide2="fast:vm-101-cloudinit,media=cdrom")
    entries = [{"key": "ciuser", "value": "a"}]
    pve.answer("/nodes/localhost/qemu/101/cloudinit", entries)
    assert findings(host) == []
    entries += [{"key": "sshkeys", "value": "a", "pending": "b"}, {"key": "nameserver", "delete": 1}]
    pve.answer("/nodes/localhost/qemu/101/cloudinit", entries)
    (refusal,) = findings(host)
    assert refusal.blocks and "cloud-init changes to nameserver, sshkeys" in refusal.text


def test_a_qemu_that_was_upgraded_since_the_vm_started_is_refused(pve, host):
    qemu = shutil.copy(shutil.which("sleep"), pve.folder)
    pve.add_vm(command=[qemu, "3600"])
    assert findings(host) == []
    os.unlink(qemu)
    (refusal,) = findings(host)
    assert refusal.blocks and "upgraded since" in refusal.text and "`qm reboot 101`" in refusal.text


@pytest.mark.parametrize(("kind", "is_native"), [("lvm", True), ("cifs", True), ("lvmthin", False)])
def test_an_aio_that_is_the_default_anyway_is_pointed_out(pve, host, kind, is_native):
    pve.add_vm()
    pve.answer("/storage/fast", {"type": kind})
    assert ["aio=native by default" in each.text for each in findings(host, **TUNED)] == [True] * is_native
