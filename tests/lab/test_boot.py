"""Boot loaders, a second kernel and a password, on the full image."""

import contextlib
from pathlib import Path

import pytest
import yaml

from bench.hosts import HostSpec, open_host
from tests.support.bed import stored_trials
from tests.support.knobs import left_before_its_reboot
from tests.support.sshd import bench_with_a_password

pytestmark = pytest.mark.lab_long
CONSENTS = ("--yes", "--quick", "--allow", "reboots")
BOOT_FILES = "find /etc/kernel /boot/efi/loader/entries | sort; cksum /etc/kernel/cmdline /boot/efi/loader/entries/*"


def scenario(destination, step=None):
    """Its figure is 2 if the kernel has the parameter, else 1."""
    report = 'echo "{\\"iops\\": $(($(grep -c nowatchdog /proc/cmdline) + 1))}"'
    document = {
        "name": "boot",
        "hosts": {"lab": {"ssh": destination}},
        "telemetry": "off",
        "workloads": {"w": {"tool": "command", "host": "lab", "run": report}},
        "steps": [{"name": "step", "host": "lab", "apply": [step or {"kernel_cmdline": "nowatchdog"}]}],
    }
    Path("s.yaml").write_text(yaml.safe_dump(document))
    return "s.yaml"


def test_a_reboot_is_refused_with_a_password_or_a_second_kernel(new_guest, bench):
    guest = new_guest(full=True)
    old, new = guest.run("ls -v /lib/modules").split()
    guest.run("cat > /etc/ssh/sshd_config.d/0.conf", stdin="PasswordAuthentication yes\nPermitRootLogin yes\n")
    guest.run("echo root:sesame | chpasswd -c SHA256 && systemctl reload ssh")
    by_password = f"-o BatchMode=no -o PubkeyAuthentication=no {guest.destination}"
    refused = bench_with_a_password("run", scenario(by_password), *CONSENTS)
    assert (refused.returncode, "ssh-copy-id" in refused.stderr) == (2, True), refused.stderr
    done = bench_with_a_password("run", scenario(by_password, {"sysctl": {"vm.swappiness": 7}}), *CONSENTS)
    assert done.returncode == 0, done.stderr

    path = scenario(guest.destination)
    guest.run("update-grub")
    assert "reboot of lab" in bench("plan", path).stdout
    guest.run("grub-reboot '1>1'")
    assert f"runs Linux {new} but would boot {old}" in bench("plan", path, code=2).stderr
    guest.reboot()  # as a host that was upgraded and not rebooted
    refused = bench("run", path, *CONSENTS, code=2).stderr
    assert f"runs Linux {old} but would boot {new}" in refused
    assert guest.run("find /etc/default /boot/grub -name '*bench*'") == ""
    guest.run("sed -i \"s/^GRUB_DEFAULT=.*/GRUB_DEFAULT='1>1'/\" /etc/default/grub && update-grub")
    bench("plan", path)


def test_a_parameter_goes_through_systemd_boot_and_back(new_guest, bench):
    guest = new_guest(full=True, uefi=True)
    path, files, line = scenario(guest.destination), guest.run(BOOT_FILES), guest.run("cat /proc/cmdline")
    old = guest.run("ls -v /lib/modules").split()[0]
    guest.run(f"bootctl set-default $(cat /etc/machine-id)-{old}.conf")
    assert f"would boot {old}" in bench("plan", path, code=2).stderr
    guest.run("bootctl set-default @current")

    bench("run", path, *CONSENTS, timeout=1800)
    assert [trial.measurement.metrics[0].value for trial in stored_trials()] == [1, 2]
    assert (guest.run(BOOT_FILES), guest.run("cat /proc/cmdline")) == (files, line)

    with contextlib.closing(open_host(HostSpec("lab", guest.destination))) as host:
        script = left_before_its_reboot(host, "kernel_cmdline", {"remove": "quiet"}, "/var/lib/bench")
    assert "quiet" not in guest.run("bootctl list")
    guest.run(f"sh {script}")
    assert guest.run(BOOT_FILES) == files

    bench("persist", "--state", "step", "--out", "out")
    for name in ("install.sh", "undo.sh"):
        guest.run(f"cat > {name}", stdin=Path("out/lab", name).read_text())
    guest.run("sh install.sh")
    # The entry of a kernel that is installed later has it too.
    without_depmod = "KERNEL_INSTALL_PLUGINS=/usr/lib/kernel/install.d/90-loaderentry.install"
    guest.run(f"{without_depmod} kernel-install add {old} /boot/vmlinuz-{old} /boot/initrd.img-{old}")
    assert guest.run("bootctl list | grep -c nowatchdog") == "2"
    guest.run("sh undo.sh")
    assert guest.run(BOOT_FILES) == files
