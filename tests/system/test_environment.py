import json
import os
import platform

import pytest

from bench.hosts import LocalHost
from bench.system.boot_secrets import without_secrets
from bench.system.environment import record_environment
from tests.support.trees import CPU, ryzen_9900x


class SavedHost(LocalHost):
    """Runs commands here, and reads files from a tree."""

    def __init__(self, files):
        super().__init__()
        self.read, self.read_all, self.glob, self.resolve = files.read, files.read_all, files.glob, files.resolve


def program(folder, monkeypatch, name, text):
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_this_machine_gives_the_same_record_twice():
    record = record_environment(LocalHost(), ["lo", "no such; interface"])
    assert platform.release() in record["facts"]["kernel"]
    assert record["facts"]["lo link"].startswith("up, MTU")
    assert json.loads(json.dumps(record)) == record == record_environment(LocalHost(), ["lo"])


def test_the_record_has_what_an_appendix_needs_and_no_secret(tmp_path, monkeypatch):
    program(tmp_path, monkeypatch, "ethtool", r"printf 'driver: mlx5_core\nversion: 6.1\nfirmware-version: 14.31\n'")
    tree = ryzen_9900x(tmp_path / "t").write(
        "proc", cmdline="ro rd.iscsi.password=hunter2", meminfo="MemTotal: 2097152 kB"
    )
    tree.write(f"{CPU}/vulnerabilities", mds="Not affected", spectre_v1="Mitigation: barriers", spectre_v2="Vulnerable")
    tree.write("sys/class/dmi/id", product_serial="S3R1AL", board_serial="Default string")
    record = record_environment(SavedHost(tree.files), [])
    assert (
        record["facts"].items()
        >= {
            "CPU": "AMD Ryzen 9 9900X 12-Core Processor",
            "memory": "2.0 GiB",
            "kernel command line": "ro rd.iscsi.password=[hidden]",
            "mitigations": "mitigated: spectre_v1; vulnerable: spectre_v2",
            "enp1s0f0np0 driver": "mlx5_core 6.1",
            "enp1s0f0np0 firmware": "14.31",
            "enp1s0f0np0 link": "up, 100 Gbit/s, MTU 1500",
            "enp1s0f0np0 PCIe": "x16 of x16 at 8 GT/s",
        }.items()
    )
    assert "S3R1AL" in record["private"] and "Default string" not in record["private"]
    assert "hunter2" not in json.dumps(record)


def test_a_host_that_is_not_linux_gives_what_its_commands_answer(tmp_path, monkeypatch):
    program(tmp_path, monkeypatch, "oslevel", "echo 7300-03-00-2446")
    host = LocalHost()
    host.system = "AIX"
    record = record_environment(host, ["en0"])
    assert (record["facts"]["kernel"], record["topology"]) == ("AIX 7300-03-00-2446", {})


@pytest.mark.parametrize(
    "word",
    [
        "rd.iscsi.in.password=hunter2",
        "netroot=iscsi:user:hunter2@target::3260::iqn.2020-01.example:disk",
        "systemd.set_credential=name:hunter2",
        'systemd.setenv="A=b hunter2"',
        "ds=nocloud;s=https://example.org/hunter2/",
        "agent_TOKEN=hunter2",
        "rootflags=user=me,pass=hunter2",
        "rootpw=hunter2",
        "wifi.psk=hunter2",
        "user:hunter2@host",
    ],
)
def test_secrets_leave_the_command_line(word):
    line = without_secrets(f"ro {word} quiet")
    assert "hunter2" not in line and line.startswith("ro ") and line.endswith("[hidden] quiet")


def test_tuning_options_stay():
    line = (
        "BOOT_IMAGE=/boot/vmlinuz root=ZFS=rpool/ROOT/pve-1 mitigations=off iommu.passthrough=1 isolcpus=domain,1-3 "
        "spec_store_bypass_disable=prctl intel_pstate=passive vconsole.keymap=us cpuidle_haltpoll.force=1"
    )
    assert without_secrets(line) == without_secrets(f"{line} -- --for init") == line
