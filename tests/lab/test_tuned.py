"""The real tuned. The workload is the witness, as in test_knobs.py."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.test_knobs import parse, witness, witnessed, write_scenario
from tests.support.waiting import wait_until

READINGS = {
    "profile": "cat /etc/tuned/active_profile /etc/tuned/profile_mode | xargs",
    "daemon": "systemctl is-active tuned",
    "vm": "sysctl -n vm.swappiness vm.dirty_ratio vm.dirty_bytes | xargs",
    "read_ahead": "cat /sys/block/nvme0n1/queue/read_ahead_kb",
}
PARTIAL = "[main]\ninclude=throughput-performance\n[sysctl]\nvm.no_such_thing=1\n"


@pytest.mark.lab_long
def test_the_knob_there_and_back_and_an_exported_profile(bench, new_guest):
    guest = new_guest(full=True)
    guest.run(f"mkdir /etc/tuned/partial; printf %s {shlex.quote(PARTIAL)} > /etc/tuned/partial/tuned.conf")
    a_stopped_daemon_is_started_and_stopped(bench, guest)
    guest.run("systemctl enable --now tuned; tuned-adm auto_profile")
    other_knobs_hold_on_top(bench, guest)
    the_journal_alone_puts_it_back(bench, guest)
    an_exported_profile_verifies(bench, guest)


def now(guest, readings=READINGS):
    return parse(guest.run(witness(readings)))


def a_stopped_daemon_is_started_and_stopped(bench, guest):
    seen, done = witnessed(bench, guest, {"partial": [{"tuned": "partial"}]}, READINGS)
    assert seen["baseline"]["daemon"] == "inactive"
    assert seen["partial"] == {"profile": "partial manual", "daemon": "active", "vm": "10 40 0", "read_ahead": "4096"}
    assert "did not apply all of it" in done.stderr and "vm.no_such_thing" in done.stderr


def other_knobs_hold_on_top(bench, guest):
    guest.run("sysctl vm.dirty_bytes=50000000")  # by hand, so tuned alone would not bring it back
    steps = {
        "less": [{"sysctl": {"vm.swappiness": 7}}],
        "latency": [{"tuned": {"profile": "latency-performance"}}],
        "stop": [{"service": {"tuned": "stopped"}}],
    }
    seen, done = witnessed(bench, guest, steps, READINGS)
    assert (seen["baseline"]["profile"], seen["baseline"]["vm"]) == ("virtual-guest auto", "30 0 50000000")
    assert (seen["latency"]["vm"], seen["latency"]["read_ahead"]) == ("7 10 0", "128")
    assert (seen["stop"]["vm"], seen["stop"]["daemon"]) == ("7 20 0", "inactive")
    assert "rolls back its whole profile, virtual-guest" in done.stdout + done.stderr
    guest.run("tuned-adm off")
    assert now(guest)["vm"] == "60 20 0", "tuned has taken one of the run's values for the system's own"


def the_journal_alone_puts_it_back(bench, guest):
    before = now(guest)
    steps = {"both": [{"tuned": ["virtual-guest", "network-throughput"]}, {"sysctl": {"vm.swappiness": 7}}]}
    hang = "[ $(sysctl -n vm.swappiness) != 7 ] || { touch /run/reached; sleep 600; }"
    write_scenario(guest, steps, hang + """; echo '{"throughput": 1}'""")
    with subprocess.Popen([sys.executable, "-m", "bench", "run", "knobs.yaml", "--yes"]) as run:
        try:
            wait_until(lambda: guest.ssh("sleep 1; test -e /run/reached").returncode == 0, "the step", 900)
        finally:
            run.kill()
    assert now(guest)["profile"] == "virtual-guest network-throughput manual"
    guest.run("sh /var/lib/bench/undo-*.sh")
    assert now(guest) == before
    bench("restore")


def an_exported_profile_verifies(bench, guest):
    guest.run("echo vm.swappiness=50 >> /etc/sysctl.conf; tuned-adm profile virtual-guest")  # reapply_sysctl
    readings = READINGS | {
        "nic": "ethtool -g spare0 | grep ^RX: | tail -1; ethtool -k spare0 | grep ^generic-receive",
        "usecs": "ethtool -c spare0 | grep ^rx-usecs:",
        "multi0": "cat /sys/class/net/multi0/mtu; ethtool -l multi0 | tail -1",
        "irqs": "affinity ^spare0-",
        "files": "cat /sys/kernel/mm/transparent_hugepage/enabled /sys/block/nvme0n1/queue/scheduler",
    }
    items = [
        {"sysctl": {"vm.swappiness": 7, "vm.dirty_bytes": 50000000, "net.ipv4.tcp_rmem": "4096 131072 33554432"}},
        {"file": {"/sys/kernel/mm/transparent_hugepage/enabled": "never"}},
        {"file": {"/sys/block/nvme0n1/queue/scheduler": "mq-deadline"}},
        {"cpu_idle": {"cpus": 1, "max_latency": "2us"}},
        {"mtu": {"multi0": 9000}},
        {"nic_channels": {"interface": "multi0", "combined": 1}},
        {"nic_rings": {"interface": "spare0", "rx": 512}},
        {"nic_offload": {"interface": "spare0", "gro": "off"}},
        {"nic_coalesce": {"interface": "spare0", "rx-usecs": 100}},
        {"irq_affinity": {"interface": "spare0", "cpus": 1}},
    ]
    files = "find /etc/tuned /etc/sysctl.d /etc/systemd/system /etc/bench* 2>&1 | sort"
    before = guest.run(files)
    seen, _ = witnessed(bench, guest, {"all": items}, readings, "restarts")
    bench("persist", "all", "--format", "tuned", "--out", "out")
    assert "include=virtual-guest\n" in Path("out/guest/tuned.conf").read_text()
    for path in Path("out/guest").iterdir():
        guest.run(f"mkdir -p tuning && printf %s {shlex.quote(path.read_text())} > tuning/{path.name}")
    guest.run("mkdir /etc/tuned/profiles; sh tuning/install.sh; rmdir /etc/tuned/profiles")  # 2.20 does not look there
    assert guest.ssh("tuned-adm verify").returncode == 0, guest.run("grep ERROR /var/log/tuned/tuned.log | tail")
    assert now(guest, readings) == seen["all"] | {"profile": "bench-tuning manual"}
    assert "->" not in bench("plan", "knobs.yaml").stdout
    guest.run("tuned-adm off")
    assert now(guest)["vm"].endswith(" 20 0")
    guest.run("tuned-adm profile bench-tuning; sh /etc/bench-tuning/undo.sh")
    assert now(guest, readings) == seen["baseline"]
    assert guest.run(files) == before
