"""scenarios/libvirt-qd1.yaml, unchanged, on real libvirtd, QEMU and fio.

In the rehearsal a lab guest is the domain and this machine its host, where only that QEMU's threads change.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import rehearse, temporary_guest
from tests.support.libvirt import SCENARIO, temporary_libvirt
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab_long

HOST_STEPS = ("nic-moderation", "irq-affinity", "halt-polling", "idle-states", "mitigations-off")
NETWORK = """<qemu:commandline>
  <qemu:arg value='-netdev'/><qemu:arg value='user,id=mgmt0,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22'/>
  <qemu:arg value='-device'/>
  <qemu:arg value='virtio-net-pci,netdev=mgmt0,mac=52:54:00:00:02:0f,romfile=,bus=pcie.0,addr=0x10'/>
</qemu:commandline>"""


@pytest.fixture
def domain(monkeypatch):
    """A q35 domain with a new, empty disk that has no serial number, and a pin that its owner has set by hand."""
    with temporary_libvirt(monkeypatch) as libvirt, temporary_guest(nvme_mb=0, idle_states=False) as guest:
        # The daemon's user may not read this user's cache, so the domain gets a copy of the image.
        root = libvirt.file("root.img", b"")
        subprocess.run(["qemu-img", "convert", guest.prepare().folder / "root.qcow2", root], check=True)
        devices = libvirt.disk(driver="cache='none' io='threads'", content=bytes(64 << 20))
        devices += "<rng model='virtio'><backend model='builtin'/></rng>"
        libvirt.add_vm(memory=1024, machine="q35", boot=root, devices=devices, more=NETWORK.format(port=guest.port))
        libvirt.virsh("emulatorpin", "test", str(min(os.sched_getaffinity(0))), "--live")
        guest.wait_for_ssh()
        yield libvirt, guest


def test_rehearsal_with_a_kill_in_mid_restart(bench, domain, tmp_path, monkeypatch):
    libvirt, guest = domain
    before = libvirt.stored(), libvirt.running(), libvirt.affinities()
    variables = {
        "vm": "test",
        "disk": "vdb",
        "guest": guest.destination,
        "nic": "none",
        "size": "32M",
        "sizes": "4k,64k",
    }
    given = [shutil.copy(SCENARIO, tmp_path), "--allow=restarts", "--allow=writes"]
    given += [*(f"--set={name}={value}" for name, value in variables.items()), *(f"--skip={it}" for it in HOST_STEPS)]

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
