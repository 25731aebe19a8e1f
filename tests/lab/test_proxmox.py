"""scenarios/proxmox-qd1.yaml, unchanged, in two passes, since this machine's own settings are off limits.

In one, a QEMU of ours is the VM and this machine its host. In the other, a lab guest is the host.
"""

import os
import shlex
import shutil
import subprocess

import pytest

from tests.support.lab import rehearse, temporary_guest, write_random_disk
from tests.support.proxmox import SCENARIO, temporary_node

pytestmark = pytest.mark.lab_long

HOST_STEPS = ("nic-moderation", "irq-affinity", "idle-states", "mitigations-off")
VOLUME = "fast:vm-101-disk-1"
NVME = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_lab-nvme"
HOST_SETTINGS = """ethtool -c spare0; cat /proc/cmdline /etc/default/grub; ls /etc/default/grub.d
grep . /sys/devices/system/cpu/cpu*/cpuidle/state*/disable; systemctl is-active irqbalance
for irq in $(ls /sys/class/net/spare0/device/msi_irqs); do cat /proc/irq/$irq/smp_affinity_list; done
qm pending 101; qm status 101"""


def options(*skipped, **variables):
    variables = {"vm": 101, "disk": "scsi1", "size": "32M", "sizes": "4k", **variables}
    pairs = [*(("--set", f"{name}={value}") for name, value in variables.items()), *(("--skip", s) for s in skipped)]
    return [word for pair in pairs for word in pair]


@pytest.fixture
def scenario(tmp_path):
    """A copy, so that the answers saved beside the shipped file have no say."""
    return shutil.copy(SCENARIO, tmp_path)


@pytest.fixture
def vm(monkeypatch):
    """VM 101 on this machine, with the older controller and a new, empty disk. Gives the node and the guest."""
    with temporary_node() as node, temporary_guest(spare_nics=False, nvme_mb=0, idle_states=False) as guest:
        with (node.folder / "disk").open("wb") as disk:
            disk.truncate(64 << 20)
        node.add_volume(VOLUME, node.folder / "disk")
        node.answer("/storage/fast", {"type": "dir"})
        command = guest.prepare().command_line()
        del command[command.index("-pidfile") : command.index("-pidfile") + 2]
        node.add_vm(
            kind="guest",
            command=command,
            scsi0=None,
            scsi1=f"{VOLUME},aio=threads,backup=0,discard=on,size=64M",
            scsihw="virtio-scsi-pci",
            smbios1="uuid=0a1b2c3d-0000-4000-8000-000000000101",
        )
        monkeypatch.setenv("PATH", f"{node.bin}:{os.environ['PATH']}")
        guest.wait_for_ssh()
        yield node, guest


@pytest.fixture
def lab_as_node(new_guest, tmp_path):
    """A lab guest with the stand-in. Its VM 101 is a second sshd, so the guest answers only while that is started."""
    lab = new_guest()
    with temporary_node() as node:
        sshd = ["/usr/sbin/sshd", "-D", "-p", "2222", "-o", "SetEnv=BENCH_STATE_DIR=/var/lib/bench-of-vm"]
        node.add_vm(command=sshd, start=False, cores="1", scsi0=None, scsi1=f"{VOLUME},size=256M")
        node.add_vm("102", start=False, name="mail")
        node.add_volume(VOLUME, NVME)
        archive = subprocess.run(["tar", "-C", node.folder, "-c", "."], capture_output=True, check=True).stdout
    install = "mkdir /opt/pve && tar -C /opt/pve -x && ln -s /opt/pve/bin/* /usr/local/bin && qm start 101 && sync"
    subprocess.run(["ssh", *shlex.split(lab.destination), install], input=archive, check=True)
    (tmp_path / "vm_config").write_text(
        f"Host lab\nProxyCommand ssh {lab.destination} -W 127.0.0.1:2222\n{lab.ssh_config.read_text()}"
    )
    return lab, f"-F {shlex.quote(str(tmp_path / 'vm_config'))} lab"


def test_rehearsal_with_a_qemu_as_the_vm(bench, scenario, vm):
    node, guest = vm
    config, affinities = node.config_file().read_text(), node.affinities()
    given = options(*HOST_STEPS, guest=guest.destination, nic="none", sizes="4k,64k")

    refused = bench("run", scenario, "--quick", "--yes", "--allow", "restarts", *given, code=2)
    assert "has no halt polling" in refused.stderr
    assert "--allow writes" in refused.stderr
    assert not node.calls("qm set")

    consents = ("--allow", "restarts", "--allow", "writes")
    measured = rehearse(bench, "vm", scenario, *given, "--skip", "halt-polling", *consents)
    assert measured == {
        state: ["bs=4k", "bs=64k"] for state in ("as-found", "baseline", "iothread", "pinning", "bare-metal")
    }
    assert (node.folder / "disk").read_bytes()[: 32 << 20].count(0) < 1 << 20
    assert (node.config_file().read_text(), node.affinities()) == (config, affinities)


def test_rehearsal_with_the_lab_as_the_host(bench, scenario, lab_as_node):
    lab, login = lab_as_node
    before, boot = lab.ssh(HOST_SETTINGS).stdout, lab.wait_for_ssh()
    given = options("iothread", "halt-polling", pve=lab.destination, guest=login, guest_disk=NVME, nic="spare0")
    consents = ("--allow", "restarts", "--allow", "reboots", "--allow", "insecure")

    lab.run("qm start 102")
    refused = bench("run", scenario, "--quick", "--yes", *given, *consents, code=2)
    assert "other guests run on it: VM 102 (mail)" in refused.stderr
    lab.run("qm shutdown 102")

    measured = rehearse(bench, "host", scenario, *given, *consents)
    assert measured == {state: ["bs=4k"] for state in ("baseline", *HOST_STEPS, "bare-metal")}
    assert lab.wait_for_ssh() != boot
    assert lab.ssh(HOST_SETTINGS).stdout == before


def test_rehearsal_of_a_kill_at_the_restart(bench, scenario, vm):
    node, guest = vm
    write_random_disk(node.folder / "disk", 64)
    config, affinities = node.config_file().read_text(), node.affinities()
    given = options(*HOST_STEPS, "halt-polling", guest=guest.destination, nic="none")
    node.kill_at_the_restart(["run", scenario, "--quick", "--yes", "--allow", "restarts", *given])
    assert node.pid() is None
    assert node.config_file().read_text() != config

    bench("restore", timeout=1800)
    assert (node.config_file().read_text(), node.affinities()) == (config, affinities)
    guest.wait_for_ssh()
