"""scenarios/libvirt-qd1.yaml, unchanged, on real libvirtd, QEMU and fio.

In the rehearsal a lab guest is the domain and this machine its host, where only that QEMU's threads change. In the
other test a lab guest is the host, with the system's daemon, and its domain is only a boot sector.
"""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import rehearse, temporary_guest
from tests.support.libvirt import POWER_BUTTON, SCENARIO, boot_sector, domain_xml, temporary_libvirt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab_long

HOST_STEPS = ("nic-moderation", "irq-affinity", "halt-polling", "idle-states", "mitigations-off")
NETWORK = """<qemu:commandline>
  <qemu:arg value='-netdev'/><qemu:arg value='user,id=mgmt0,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22'/>
  <qemu:arg value='-device'/>
  <qemu:arg value='virtio-net-pci,netdev=mgmt0,mac=52:54:00:00:02:0f,romfile=,bus=pcie.0,addr=0x10'/>
</qemu:commandline>"""
MORE_DEVICES = """<rng model='virtio'><backend model='builtin'/></rng><controller type='scsi' model='virtio-scsi'/>
<channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
<interface type='user'>
  <mac address='52:54:00:00:03:0f'/><model type='virtio'/><link state='down'/><rom enabled='no'/>
</interface>"""
BOOT = "/var/lib/libvirt/images/boot"
THIN_VOLUME = """vgcreate -q vg /dev/nvme0n1 && lvcreate -q -L 128M -T vg/pool -V 64M -n thin
systemctl enable --now libvirtd"""
AS_FOUND = """virsh dumpxml test --inactive; virsh dumpxml test | grep -e '<driver' -e pin; cat /proc/cmdline
grep -h Cpus_allowed_list /proc/$(cat /run/libvirt/qemu/test.pid)/task/*/status | sort -u"""


@pytest.fixture
def domain(monkeypatch):
    """A q35 domain with a new, empty disk that has no serial number, and a pin that its owner has set by hand."""
    with temporary_libvirt(monkeypatch) as libvirt, temporary_guest(full=True, nvme_mb=0, idle_states=False) as guest:
        # The daemon's user may not read this user's cache, so the domain gets a copy of the image.
        root = libvirt.file("root.img", b"")
        subprocess.run(["qemu-img", "convert", guest.prepare().folder / "root.qcow2", root], check=True)
        devices = libvirt.disk(driver="cache='none' io='threads'", content=bytes(64 << 20))
        devices += libvirt.disk("sda", "scsi", more="<serial>spare</serial>") + MORE_DEVICES
        # With two emulated CPUs, this guest's kernel sometimes panics while it boots.
        parts = {"vcpu": "<vcpu>1</vcpu>", "memory": 1024, "machine": "q35", "more": NETWORK.format(port=guest.port)}
        libvirt.add_vm(boot=root, devices=devices, **parts)
        libvirt.virsh("emulatorpin", "test", str(min(os.sched_getaffinity(0))), "--live")
        guest.wait_for_ssh()
        yield libvirt, guest


def options(folder, *skipped, **variables):
    variables = {"vm": "test", "disk": "vdb", "nic": "none", "size": "32M", **variables}
    words = [*(f"--set={name}={value}" for name, value in variables.items()), *(f"--skip={it}" for it in skipped)]
    return [shutil.copy(SCENARIO, folder), *words]


def test_rehearsal_with_a_kill_in_mid_restart(bench, domain, tmp_path, monkeypatch):
    libvirt, guest = domain
    before = libvirt.stored(), libvirt.running(), libvirt.affinities()
    given = options(tmp_path, *HOST_STEPS, guest=guest.destination, sizes="4k,64k")
    wait_until(lambda: "state='connected'" in libvirt.virsh("dumpxml", "test"), "the guest's agent")
    assert "root@10.0.3.15 (from the guest agent)" in bench("plan", given[0], "--set=vm=test", code=2).stderr
    assert len(guest.run("udevadm settle; ls /dev/disk/by-id/scsi-*_spare").split()) == 2
    assert (
        "guest_disk = /dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_spare"
        in bench("plan", *given, "--set=disk=sda", code=None).stdout
    )

    given += ["--allow=restarts", "--allow=writes"]
    measured = rehearse(bench, "libvirt", *given)
    assert measured == {it: ["bs=4k", "bs=64k"] for it in ("as-found", "baseline", "iothread", "pinning", "bare-metal")}
    assert (libvirt.folder / "vdb.img").read_bytes()[: 32 << 20].count(0) < 1 << 20
    assert (libvirt.stored(), libvirt.running(), libvirt.affinities()) == before
    print(bench("persist", "1:pinning", "--out", "out").stdout)
    assert "iothreadpin test 1" in Path("out/kvm/bench-pins-test.sh").read_text()

    guest.wait_for_ssh()
    # The restart is killed too, which would otherwise finish by itself. Nobody types `bench restore`.
    monkeypatch.setenv("BENCH_LEASE", "5s")
    with libvirt.held_at_the_restart() as held_group:
        run = subprocess.Popen([sys.executable, "-m", "bench", "run", *given, "--quick", "--yes"])
        wait_until(lambda: held_group() or run.poll() is not None, "the restart", 1800)
        run.kill()
        os.killpg(held_group(), signal.SIGKILL)
        assert (run.wait(), libvirt.pid()) == (-9, None)
    receipts = Path("state").glob
    wait_until(lambda: any(it.read_text().endswith("end\n") for it in receipts("*kvm.receipt")), "the lease", 900)
    assert (libvirt.stored(), libvirt.running(), libvirt.affinities()) == before
    guest.wait_for_ssh()


def test_a_host_reboots_around_its_domain_and_pins_it_outside_its_cgroup(bench, new_guest):
    lab = new_guest(full=True)
    lab.run(THIN_VOLUME)
    lab.run(f"echo {base64.b64encode(boot_sector(POWER_BUTTON)).decode()} | base64 -d > {BOOT}; truncate -s 1M {BOOT}")
    for name in ("test", "mail"):
        xml = domain_xml(name, devices="", boot=BOOT, vcpu="<vcpu cpuset='0'>1</vcpu>")
        lab.run("virsh define /dev/stdin", stdin=xml)
    lab.run("virsh start test; virsh autostart mail; sync")
    before, boot = lab.run(AS_FOUND), lab.wait_for_ssh()
    pin = {"name": "pin", "host": "kvm", "apply": [{"vcpu_affinity": {"vm": "test", "cpus": 1}}]}
    pin["apply"].append({"kernel_cmdline": {"add": ["bench.test=1"]}})
    scenario = {
        "name": "host",
        "hosts": {"kvm": {"ssh": lab.destination}, "guest": {"ssh": "local", "hypervisor": "kvm", "vm": "test"}},
        "workloads": {
            "disk": {"tool": "fio", "host": "kvm", "filename": "/dev/vg/thin", "size": "32M", "if_empty": "fill"},
        },
        "steps": [pin],
    }
    Path("host.yaml").write_text(json.dumps(scenario))
    run = ("run", "host.yaml", "--quick", "--yes", "--allow=writes", "--allow=reboots")

    assert "would start other guests: VM mail" in bench(*run, code=2).stderr
    lab.run("virsh autostart --disable mail")
    bench(*run, timeout=3600)
    assert lab.wait_for_ssh() != boot and lab.run(AS_FOUND) == before
    assert lab.run("grep -c 'shutting down, reason=shutdown' /var/log/libvirt/qemu/test.log") == "2"
    assert float(lab.run("lvs --noheadings -o data_percent vg/thin")) >= 50
