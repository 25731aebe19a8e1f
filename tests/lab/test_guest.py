"""The lab gives what docs/contributing/lab.md promises, seen without bench."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import temporary_guest
from tests.support.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.lab
def test_the_guest_has_its_devices_and_logins(lab):
    assert lab.run("systemctl is-system-running --wait") == "running"
    assert lab.run("sudo id -u", user="tester") == "0"
    assert lab.run("ls /sys/class/net/*/device -d | cut -d/ -f5").split() == ["mgmt0", "multi0", "spare0"]
    assert "driver: e1000e" in lab.run("ethtool -i spare0")
    assert lab.run("cd /sys/devices/system/cpu; cat cpuidle/current_driver cpu0/cpuidle/state*/latency").split() == [
        "acpi_idle",
        *("0", "1", "18", "350"),
    ]
    assert int(lab.run("head -c 4096 /dev/nvme0n1 | tr -d '\\0' | wc -c")) > 3000
    assert lab.ssh("systemctl is-enabled irqbalance").stdout == "disabled\n"


@pytest.mark.lab_long
def test_a_guest_reboots_into_a_new_command_line_and_heeds_the_power_button(new_guest):
    guest = new_guest(cpus=4, sockets=2)
    assert guest.run("cat /sys/devices/system/cpu/cpu*/cache/index3/shared_cpu_list | uniq").split() == ["0-1", "2-3"]

    guest.run("""sed -i 's/"quiet"/"quiet mitigations=off"/' /etc/default/grub && update-grub""")
    guest.reboot()
    assert "mitigations=off" in guest.run("cat /proc/cmdline").split()
    assert guest.run("cat /sys/devices/system/cpu/vulnerabilities/spectre_v2").startswith("Vulnerable")

    guest.qmp("system_powerdown")
    wait_until(lambda: not guest.pid, "the guest to power off", seconds=600)
    assert "Power down" in (guest.folder / "console.log").read_text(errors="replace")


@pytest.mark.lab
def test_a_guest_dies_with_the_process_that_started_it():
    with temporary_guest() as guest:
        script = "import sys; from lab.guest import Guest; Guest(sys.argv[1], nvme_mb=0).start(wait=False); input()"
        with subprocess.Popen(
            [sys.executable, "-c", script, guest.folder], cwd=CHECKOUT, stdin=subprocess.PIPE
        ) as owner:
            wait_until(guest.qmp_socket.exists, "QEMU to start", seconds=900)
            assert guest.pid
            owner.kill()
        wait_until(lambda: not guest.pid, "QEMU to end")
