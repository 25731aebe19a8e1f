"""bench on the very machine that it has to reboot, as on a Proxmox node."""

import json

import pytest
import yaml

from tests.support.lab import temporary_guest
from tests.support.lent_python import PYTHON, start_with_python
from tests.support.waiting import wait_until

CPU = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"  # numpy needs x86-64-v2
BENCH = f"{PYTHON} -m bench"
# Tells the three states apart by what the kernel itself says.
WITNESS = """off=$(grep -c ^Vulnerable /sys/devices/system/cpu/vulnerabilities/spectre_v1)
echo "{\\"iops\\": $((1 + $(cat /proc/sys/net/core/busy_read) + 100 * off))}"
"""
SCENARIO = {
    "name": "own",
    "workloads": {"w": {"tool": "command", "run": WITNESS}},
    "warmup": 0,
    "measure": 0.1,
    "rounds": 1,
    "steps": [
        {"name": "poll", "apply": [{"sysctl": {"net.core.busy_read": 50}}]},
        {"name": "off", "apply": [{"kernel_cmdline": "mitigations=off"}]},
    ],
}
SETTINGS = """cat /proc/cmdline /proc/sys/net/core/busy_read /etc/default/grub
find /etc/default/grub.d /var/lib/bench /etc/systemd -type f,l 2>/dev/null | sort"""


@pytest.mark.lab_long
def test_a_run_reboots_its_own_machine_goes_on_and_puts_it_back():
    with temporary_guest(memory_mb=2048, extra=["-cpu", CPU]) as guest:
        start_with_python(guest)
        guest.run("cat > own.yaml", stdin=yaml.safe_dump(SCENARIO))
        before, boots = guest.run(SETTINGS), [guest.wait_for_ssh()]
        began = guest.ssh(f"BENCH_HANG_MARGIN=5m {BENCH} run own.yaml --yes --allow reboots --allow insecure")
        assert began.returncode in (4, 255), began.stderr  # 255: the reboot was quicker than the exit code
        assert "has started" in began.stderr
        for _ in ("into the step", "back"):
            boots.append(guest.wait_for_ssh(other_than=boots[-1]))
        ended = "sleep 2; grep 'Restored and read back' results/logs/bench-1.log && ! systemctl is-active bench-resume"
        wait_until(lambda: guest.ssh(ended).returncode == 0, "the run to end", seconds=900)
        assert guest.run(SETTINGS) == before
        [run] = json.loads(guest.run(f"{BENCH} list --json"))
        assert (run["status"], run["restored"]) == ("done", True)
        rows = [row.split(",") for row in guest.run(f"{BENCH} export").splitlines()]
        assert {row[1]: float(row[7]) for row in rows if row[6] == "iops"} == {"baseline": 1, "poll": 51, "off": 151}
        assert guest.wait_for_ssh() == boots[-1]
