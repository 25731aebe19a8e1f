"""A search over a VM's options, whose guest is an sshd that lives as long as the VM."""

import json
import os
import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="qm is root's")


def test_a_vm_that_does_not_start_is_started_again_though_its_guest_has_settings(bench_here, pve, sshd, monkeypatch):
    sshd.stop()
    server = shlex.join(sshd.command)
    pve.add_vm(command=["sh", "-c", f"exec {server} -o PidFile={pve.folder}/sshd"])
    pve.refuse_to_start_with("aio=native")
    config, setting = pve.config_file().read_text(), pve.folder / "setting"
    setting.write_text("1\n")
    scenario = {
        "name": "s",
        "hosts": {"pve": {"ssh": "local"}, "guest": {"ssh": sshd.destination, "hypervisor": "pve", "vm": 101}},
        "goal": {"maximize": "throughput"},
        "workloads": {
            "w": {"tool": "command", "host": "guest", "run": f'echo "{{\\"throughput\\": $(cat {setting})}}"'}
        },
        "steps": [{"name": "own", "host": "guest", "apply": [{"file": {"path": str(setting), "value": 2}}]}],
        "search": {
            "host": "pve",
            "each": {"aio": ["native"]},
            "apply": [{"vm_disk": {"vm": 101, "disk": "scsi1", "aio": "$aio"}}],
        },
    }
    Path("s.yaml").write_text(json.dumps(scenario))
    monkeypatch.setenv("BENCH_HOST_TIMEOUT", "20s")

    flags = ("--yes", "--allow=restarts", "--budget=10h", "--max-rounds=3", "--json")
    result = json.loads(bench_here("tune", "s.yaml", *flags).stdout)
    (ruled_out,) = result["search"]["ruled_out"]
    assert ruled_out["candidate"] == "aio=native" and "did not start" in ruled_out["reason"]
    assert {row["state"]: row["value"] for row in result["ladder"]} == {"baseline": 1, "own": 2}
    assert (pve.config_file().read_text(), setting.read_text()) == (config, "1\n") and pve.pid()
