import os
import random
import subprocess
from xml.etree.ElementTree import fromstring

import pytest

from bench.changes.settings import is_pending
from bench.hosts.shelltext import awk_program
from bench.knobs import Reading, knob_named
from bench.model.errors import BenchError
from bench.platforms.libvirt import checks, commands
from bench.platforms.libvirt.domain import Definition, Domain
from tests.support.libvirt import DEAF

KNOB = knob_named("vm_disk")
TUNED = {"controller": "virtio-scsi-single", "iothread": "1", "aio": "native"}
SCSI = "<controller type='scsi' index='0' model='virtio-scsi'/>"
CPU = max(os.sched_getaffinity(0))


def arguments(**given):
    return KNOB.arguments(**{"vm": "test", "disk": "vdb", **given})


def tune(host, write=KNOB.write_command, **given):
    """Returns the values to put back."""
    changes = KNOB.find(host, arguments(**given))
    before = {setting: it.configured for setting, it in KNOB.read(host, [each.setting for each in changes]).items()}
    for change in changes:
        host.run(write(change.setting, change.value))
    return before


def put_back(host, before, write=KNOB.write_command):
    for setting, value in [*before.items()] * 2:
        host.run(write(setting, value))


def restart(host, settings, **options):
    return host.run(KNOB.restart_command(next(iter(settings))), **options)


def readings(host, settings):
    return {setting.key: reading for setting, reading in KNOB.read(host, list(settings)).items()}


def findings(host, **given):
    return "\n".join(each.text for each in KNOB.check(host, arguments(**(given or TUNED)), 60))


def test_options_hold_for_one_boot_and_the_owners_pins_and_password_stay(libvirt, host):
    screen = f"<graphics type='vnc' passwd='hush'><listen type='socket' socket='{libvirt.folder}/vnc'/></graphics>"
    libvirt.add_vm(devices=libvirt.disk() + screen)
    libvirt.virsh("vcpupin", "test", "1", str(CPU), "--live")
    libvirt.virsh("emulatorpin", "test", str(CPU), "--live")
    stored, running, affinities = libvirt.stored(), libvirt.running(), libvirt.affinities()

    put_back(host, tune(host, **TUNED))
    assert [line for line in libvirt.running() if line != "  <metadata/>"] == running

    before = tune(host, **TUNED)
    assert readings(host, before) == {
        "VM test vdb iothread": Reading("1", "default"),
        "VM test vdb io": Reading("native", "default"),
    }
    assert "hush" not in repr([each.where for each in before])
    restart(host, before)
    assert list(readings(host, before).values()) == [Reading("1", "1"), Reading("native", "native")]
    assert '"aio":"native"' in libvirt.arguments() and '"iothread":"iothread1"' in libvirt.arguments()
    assert "passwd='hush'" in libvirt.virsh("dumpxml", "test", "--security-info")
    assert (libvirt.stored(), libvirt.affinities()["CPU 1/TCG"], findings(host)) == (stored, {CPU}, "")

    put_back(host, before)
    restart(host, before)
    assert (libvirt.stored(), libvirt.running(), libvirt.affinities()) == (stored, running, affinities)


def test_a_scsi_disks_iothread_is_its_controllers_and_can_be_kept_for_good(libvirt, host):
    disks = libvirt.disk("sda", "scsi", driver="") + libvirt.disk("sdb", "scsi")
    libvirt.add_vm(devices=SCSI + disks, more="<iothreadids><iothread id='2'/></iothreadids>")
    stored = libvirt.virsh("dumpxml", "test", "--inactive")
    assert "shares its SCSI controller, and so its IOThread and queues, with sdb" in findings(host, disk="sda", **TUNED)

    before = tune(host, KNOB.permanent_command, disk="sda", cache="none", discard="on", **TUNED)
    assert "runs with other <iothreads>" in findings(host, disk="sda", aio="threads")
    restart(host, before)
    assert {key: each.effective for key, each in readings(host, before).items()} == {
        "VM test scsi0 iothread": "1",
        "VM test sda cache": "none",
        "VM test sda io": "native",
        "VM test sda discard": "unmap",
    }
    put_back(host, before, KNOB.permanent_command)
    assert libvirt.virsh("dumpxml", "test", "--inactive") == stored


def test_a_vm_that_is_down_has_its_stored_options_and_is_started(libvirt, host):
    libvirt.add_vm()
    restart(host, before := tune(host, aio="native"))
    libvirt.virsh("destroy", "test")
    put_back(host, before)
    assert list(readings(host, before).values()) == [Reading("default", inactive="the VM is shut off")]
    assert all(is_pending(*each) for each in KNOB.read(host, list(before)).items())
    assert "`virsh start test`" in findings(host)
    tune(host, aio="threads")
    assert list(readings(host, before).values()) == [Reading("threads", "default")]


def test_a_guest_that_does_not_shut_down_keeps_its_power(libvirt, host, monkeypatch):
    monkeypatch.setattr(commands, "_SHUTDOWN_SECONDS", 0)
    libvirt.add_vm(code=DEAF)
    pid, before = libvirt.pid(), tune(host, aio="native")
    assert "VM test did not shut down" in restart(host, before, check=False).reason
    libvirt.stop()
    assert not restart(host, before, check=False).ok
    with pytest.raises(BenchError, match="virsh cannot read VM test"):
        readings(host, before)
    assert libvirt.pid() == pid


def test_what_cannot_be_had_is_refused(libvirt, host):
    others = libvirt.disk("vdc", driver="") + libvirt.disk("sda", "scsi") + libvirt.disk("sdb", "sata")
    libvirt.add_vm(devices=libvirt.disk() + others + SCSI.replace("virtio-scsi", "lsilogic"), start=False)
    for given, message in (
        ({"vm": "other", **TUNED}, "There is no VM other .* these: test"),
        ({"vm": "101", "disk": "scsi1", **TUNED}, "'101' is not a libvirt domain's plain name"),
        ({"disk": "vdd", **TUNED}, "has no stored disk vdd. Did you mean"),
        ({"disk": "vdc", **TUNED}, "cache=default.* --set aio=io_uring"),
        ({"disk": "sda", **TUNED}, "on a lsilogic controller"),
        ({"disk": "sdb", **TUNED}, "no IOThread or queues on sata"),
        ({"ssd": "on"}, "cannot be given `ssd`"),
    ):
        with pytest.raises(BenchError, match=message):
            KNOB.find(host, arguments(**given))


def test_what_a_restart_would_change_for_good_is_refused(libvirt, host):
    nic = "<interface type='user'><model type='virtio'/><rom enabled='no'/></interface>"
    libvirt.add_vm(machine="q35", devices=libvirt.disk() + nic, more="<cpu mode='host-model'/>")
    assert findings(host) == ""
    libvirt.virsh("setmaxmem", "test", "32M", "--config")
    libvirt.virsh("detach-disk", "test", "vda", "--config")
    assert "runs with other <memory>, <disk/source>, <os/boot>, <disk/target> than it is defined with" in findings(host)
    libvirt.virsh("undefine", "test")
    assert "would vanish" in findings(host)


def nic(kind, source):
    return f"<devices><interface type='{kind}'><mac address='a'/><source {source}/></interface></devices>"


def usb(source):
    return f"<devices><hostdev type='usb'><source>{source}</source></hostdev></devices>"


def drive(driver, source):
    return f"<devices><disk><driver name='qemu' {driver}/>{source}<target dev='sda'/></disk></devices>"


UEFI = "<os><loader readonly='yes' secure='yes' type='pflash'>/OVMF_CODE.fd</loader></os>"
VOLUME = "<source pool='p' volume='v'/>"


@pytest.mark.parametrize(
    ("stored", "live", "differs"),
    [
        # As libvirt 9.0 starts them.
        ("<memory>100000</memory>", "<memory>100352</memory>", ""),
        ("<os firmware='efi'/>", UEFI, ""),
        (drive("", VOLUME), drive("type='raw'", VOLUME), ""),
        (drive("type='raw'", "<source file='/gone.iso' startupPolicy='optional'/>"), drive("", ""), ""),
        # As its source has it: these need root or a device.
        (usb("<vendor id='1'/>"), usb("<vendor id='1'/><address bus='1' device='4'/>"), ""),
        (nic("network", "network='lan'"), nic("bridge", "network='lan' portid='1' bridge='br0'"), ""),
        (nic("network", "network='vfs'"), nic("hostdev", ""), ""),
        ("<memory>100000</memory>", "<memory>200000</memory>", "<memory>"),
        ("<os firmware='efi'/>", "<os/>", "<os/loader>"),
        (UEFI.replace("CODE", "OTHER"), UEFI, "<os/loader>"),
        (drive("type='qcow2'", VOLUME), drive("type='raw'", VOLUME), "<disk/source>"),
        (usb("<address bus='1' device='3'/>"), usb("<address bus='1' device='4'/>"), "<hostdev/source>"),
        (nic("bridge", "bridge='br1'"), nic("bridge", "bridge='br0'"), "<interface/source>"),
    ],
)
def test_what_a_start_fills_in_is_no_pending_change(stored, live, differs):
    definitions = (Definition(fromstring(f"<domain>{each}</domain>")) for each in (live, stored))
    assert ", ".join(checks._pending(Domain("test", "", {}, *definitions))) == differs


def test_any_edit_changes_only_its_own_attribute():
    """libvirt's test driver prints the XML, and reads the result."""

    def as_libvirt_has_it(xml):
        command = ["virsh", "-q", "-c", "test:///default", "define /dev/stdin; dumpxml a --inactive"]
        return subprocess.run(command, input=xml, capture_output=True, text=True, check=True).stdout

    uring = "io='io_uring'"
    values = {"io": ["threads", "default"], "discard": ["unmap", "default"], "iothread": ["1", "3", "4", "default"]}
    for chance in map(random.Random, range(8)):
        disks = [
            f"<disk type='file'><driver name='qemu' {chance.choice(['', uring])}/>"
            f"<source file='/a &amp; dev=&apos;vdb&apos; {name}'/><target dev='{name}' bus='virtio'/></disk>"
            for name in ("vda", "vdb", "vdba")
        ]
        threads = chance.choice(["", "<iothreads>2</iothreads>", "<iothreadids><iothread id='4'/></iothreadids>"])
        text = as_libvirt_has_it(
            f"<domain type='test'><name>a</name><memory>9</memory>{threads}"
            "<description>\n  &lt;devices&gt;</description>"
            f"<os><type>hvm</type></os><devices>{''.join(disks)}{SCSI}</devices></domain>"
        )
        places = [(device, option) for device in ("vda", "vdb", "vdba") for option in values] + [("scsi0", "iothread")]
        edits = {place: chance.choice(values[place[1]]) for place in chance.sample(places, 4)}
        words = " ".join(f"{device}.{option}={value}" for (device, option), value in edits.items())
        program = f"edits='{words}' awk {awk_program('bench.platforms.libvirt', 'edit.awk')}"
        edited = subprocess.run(program, shell=True, input=text, capture_output=True, text=True, check=True).stdout
        old, new = Definition(fromstring(text)), Definition(fromstring(as_libvirt_has_it(edited)))
        assert {it: new.option(*it) for it in places} == {it: old.option(*it) for it in places} | edits
        assert new.iothread_ids >= old.iothread_ids | {int(each) for each in edits.values() if each.isdecimal()}
