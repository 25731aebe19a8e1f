"""The knobs on a real kernel, through `bench run`. The workload is the witness: it reads the host by other means."""

import json
import re
import shlex
from pathlib import Path

import pytest

from bench import open_results
from tests.support.waiting import wait_until

# By name in /proc/interrupts, where the knob goes by the folders in /proc/irq.
AFFINITY = r"""affinity() { for n in $(awk -v name="$1" '$NF ~ name {print $1 + 0}' /proc/interrupts); do
cat /proc/irq/$n/smp_affinity; done | xargs; }"""
BOOT_FILES = """find /boot/grub/grub.cfg* /etc/default /etc/kernel /etc/systemd/system /etc/sysctl.d /etc/mod* |
sort | xargs cksum 2>&1; ls -d /etc/bench* 2>&1 || true"""


def witness(readings):
    return "\n".join([AFFINITY, *(f'echo "seen {name}: $({command})"' for name, command in readings.items())])


def parse(output):
    return {name: " ".join(value.split()) for name, value in re.findall(r"^seen (\S+): (.*)", output, re.MULTILINE)}


def write_scenario(guest, steps, run, **more):
    scenario = {
        "name": "knobs",
        "hosts": {"guest": {"ssh": guest.destination}},
        "workloads": {"witness": {"tool": "command", "host": "guest", "run": run, "timeout": "5m"}},
        "warmup": "0s",
        "measure": "1s",
        "rounds": 1,
        "telemetry": "off",
        "steps": [{"name": name, "host": "guest", "apply": items} for name, items in steps.items()],
    }
    Path("knobs.yaml").write_text(json.dumps(scenario | more))


def witnessed(bench, guest, steps, readings, *allow):
    """What the witness saw in each state. Afterwards it must see what it saw before."""
    before = parse(guest.run(witness(readings)))
    write_scenario(guest, steps, witness(readings) + """\necho '{"throughput": 1}'""")
    done = bench("run", "knobs.yaml", "--yes", *(word for each in allow for word in ("--allow", each)), timeout=1800)
    assert parse(guest.run(witness(readings))) == before
    with open_results("results/bench.db") as results:
        seen = {row.state: parse(results.raw_output(row.trial)) for row in results.trials().itertuples()}
    assert seen["baseline"] == before
    return seen, done


@pytest.mark.lab
def test_irqs_coalescing_sysctl_and_idle_states(bench, lab):
    readings = {
        "irqs": "affinity ^spare0-",
        "usecs": "ethtool -c spare0 | grep ^rx-usecs:",
        "sysctls": "sysctl -n net.core.busy_read vm.dirty_bytes vm.dirty_ratio | xargs",
        "idle": "cat /sys/devices/system/cpu/cpu[01]/cpuidle/state*/disable | tr -d '\\n'",
        "managed": "affinity nvme0q1",
    }
    items = [
        {"irq_affinity": {"interface": "spare0", "cpus": 1}},
        {"nic_coalesce": {"interface": "spare0", "adaptive-rx": "off", "rx-usecs": 100}},
        {"sysctl": {"net.core.busy_read": 50, "vm.dirty_bytes": 50000000}},
        {"cpu_idle": {"cpus": 1, "disable": "C2"}},
        {"irq_affinity": {"names": "nvme0q1", "cpus": 1}},
    ]
    seen, done = witnessed(bench, lab, {"tuned": items}, readings)
    assert seen["tuned"] == {
        "irqs": "2 2",
        "usecs": "rx-usecs: 100",
        "sysctls": "50 50000000 0",
        "idle": "00000011",
        "managed": seen["baseline"]["managed"],
    }
    assert re.search(r"nvme0q1.*managed IRQ", " ".join((done.stdout + done.stderr).split()))


@pytest.fixture
def stacked(lab):
    """A VLAN on a bond of spare0, and an IRQ and an XPS mask that the owner has set by hand."""
    irq, xps = "/proc/irq/*/spare0-rx-0/../smp_affinity", "/sys/class/net/multi0/queues/tx-0/xps_cpus"
    old_irq, old_xps = lab.run(f"cat {irq} {xps}").split()
    lab.run(f"""set -e; modprobe bonding max_bonds=0; ip link add bond9 type bond; ip link set spare0 down
        ip link set spare0 master bond9; ip link set bond9 up; ip link add link bond9 name bond9.5 type vlan id 5
        echo 2 | tee {irq}; echo 3 > {xps}""")
    yield lab
    lab.run(f"""ip link del bond9; ip link set spare0 up; modprobe -r 8021q bonding
        echo {old_irq} | tee {irq}; echo {old_xps} > {xps}""")


NIC_READINGS = {
    "mtus": "for name in spare0 bond9 bond9.5; do ip -o link show $name | cut -d' ' -f5; done | xargs",
    "ring": "ethtool -g spare0 | grep ^RX: | tail -n 1",
    "queues": "ls /sys/class/net/multi0/queues | xargs",
    "offloads": "ethtool -k spare0 | grep -E '^(tx-checksumming|tcp-seg|generic-rec)' | cut -d' ' -f2 | xargs",
    "by-hand": "affinity spare0-rx-0 | tr '\\n' ' '; cat /sys/class/net/multi0/queues/tx-0/xps_cpus",
}


@pytest.mark.lab_long
def test_mtu_rings_channels_and_offloads_through_a_bond(bench, stacked):
    items = [
        {"mtu": {"interface": "bond9", "value": 1400}},
        {"nic_rings": {"interface": "bond9.5", "rx": 1024}},
        {"nic_channels": {"interface": "multi0", "combined": 1}},
        {"nic_offload": {"interface": "bond9", "tx": "off", "gro": "off", "lro": "off"}},
    ]
    seen, _ = witnessed(bench, stacked, {"tuned": items}, NIC_READINGS, "restarts")
    del seen["tuned"]["by-hand"]
    assert seen["tuned"] == {
        "mtus": "1400 1400 1400",
        "ring": "RX: 1024",
        "queues": "rx-0 tx-0",
        "offloads": "off off off",
    }


@pytest.mark.lab_long
def test_jumbo_frames_on_a_vlan_raise_the_layers_under_it(bench, stacked):
    seen, _ = witnessed(bench, stacked, {"tuned": [{"mtu": {"bond9.5": 4000}}]}, NIC_READINGS, "restarts")
    assert seen["tuned"]["mtus"] == "4000 4000 4000"


@pytest.mark.lab_long
def test_modules_and_services(bench, lab):
    readings = {
        "modules": "lsmod | grep -o -E '^(null_blk|nvme_tcp|nvme_fabrics|nvme_core)' | sort | xargs",
        "queues": "ls /sys/block/nullb0/mq 2>/dev/null | xargs",
        "irqbalance": "pgrep -c -x irqbalance",
        "irqs": "affinity '^(spare0|virtio)'",
    }
    steps = {
        "loaded": [{"module": "null_blk submit_queues=1"}, {"module": "nvme-tcp"}, {"service": {"tuned": "stopped"}}],
        "reloaded": [{"module": "null_blk submit_queues=2"}, {"service": {"irqbalance": "running"}}],
    }
    seen, _ = witnessed(bench, lab, steps, readings)
    assert seen["loaded"]["modules"] == "null_blk nvme_core nvme_fabrics nvme_tcp"
    # null_blk adds one poll queue.
    assert [(seen[step]["queues"], seen[step]["irqbalance"]) for step in steps] == [("0 1", "0"), ("0 1 2", "1")]


@pytest.mark.lab_long
def test_irqbalance_spoils_a_trial_unless_it_is_stopped(bench, new_guest):
    guest = new_guest()
    guest.run("echo 'IRQBALANCE_ARGS=--interval=1' > /etc/default/irqbalance; systemctl start irqbalance")
    pin = {"irq_affinity": {"interface": "spare0", "cpus": "0-1"}}
    # irqbalance gives each IRQ one CPU. A rescan makes it do so now, not when the load next changes.
    run = f"""{AFFINITY}
        pid=$(pgrep -x irqbalance) && kill -HUP $pid &&
        while [ "$(affinity ^spare0-)" = '3 3' ]; do sleep 1; done; echo '{{"throughput": 1}}'"""
    write_scenario(guest, {"pinned": [pin], "alone": [{"service": {"irqbalance": "stopped"}}]}, run)
    done = bench("run", "knobs.yaml", "--yes", code=None, timeout=1800)
    with open_results("results/bench.db") as results:
        trials = results.trials().drop_duplicates("trial")
    spoilt = trials[trials.state == "pinned"]
    assert set(spoilt.status) == {"invalid"} and set(trials[trials.state != "pinned"].status) == {"ok"}
    assert spoilt.reason.str.contains("spare0 IRQ spare0.*irqbalance").all()
    assert done.returncode == 1 and "spare0 IRQ" in done.stderr
    assert guest.run("systemctl is-active irqbalance") == "active"


@pytest.mark.lab_long
def test_a_change_that_cuts_the_connection_is_undone_by_the_guest(bench, new_guest, monkeypatch):
    monkeypatch.setenv("BENCH_UNDO_TIMEOUT", "20s")
    guest = new_guest()
    cut = {
        "get": "cat /sys/class/net/mgmt0/flags",
        "set": "echo $value > /sys/class/net/mgmt0/flags",
        "value": "0x1002",
    }
    write_scenario(guest, {"cut": [{"command": {**cut, "drops_link": True}}]}, """echo '{"throughput": 1}'""")
    assert "--allow restarts" in bench("run", "knobs.yaml", "--yes", code=2).stderr
    done = bench("run", "knobs.yaml", "--yes", "--allow", "restarts", code=None, timeout=1800)
    assert done.returncode in (1, 2) and "undid it by itself" in " ".join(done.stderr.split())
    assert guest.run("cat /sys/class/net/mgmt0/flags; ls /var/lib/bench | grep undo || true") == "0x1003"


@pytest.mark.lab_long
def test_mitigations_off_through_a_reboot_and_back(bench, new_guest):
    guest = new_guest()
    files = guest.run(BOOT_FILES)
    readings = {
        "spectre": "cut -d: -f1 /sys/devices/system/cpu/vulnerabilities/spectre_v1",
        "busy_read": "sysctl -n net.core.busy_read",
    }
    steps = {"poll": [{"sysctl": {"net.core.busy_read": 50}}], "off": [{"kernel_cmdline": "mitigations=off"}]}
    write_scenario(guest, steps, "true")
    assert "--allow insecure" in bench("run", "knobs.yaml", "--yes", "--allow", "reboots", code=2).stderr
    seen, _ = witnessed(bench, guest, steps, readings, "reboots", "insecure")
    assert seen["poll"] == {"spectre": "Mitigation", "busy_read": "50"}
    assert seen["off"] == {"spectre": "Vulnerable", "busy_read": "50"}
    assert guest.run(BOOT_FILES) == files


@pytest.mark.lab_long
def test_what_persist_wrote_outlasts_a_reboot_and_its_undo_takes_it_away(bench, new_guest):
    guest = new_guest()
    guest.run("systemctl enable --now irqbalance")
    readings = {
        "irqbalance": "pgrep -c -x irqbalance",
        "usecs": "ethtool -c spare0 | grep ^rx-usecs:",
        "mtu": "ip -o link show multi0 | cut -d' ' -f5",
        "busy_read": "sysctl -n net.core.busy_read",
        "idle": "cat /sys/devices/system/cpu/cpu1/cpuidle/state*/disable | xargs",
        "null_blk": "ls /sys/block/nullb0/mq 2>/dev/null | xargs",
        "spectre": "cut -d: -f1 /sys/devices/system/cpu/vulnerabilities/spectre_v1",
    }
    items = [
        {"service": {"irqbalance": "stopped"}},
        {"irq_affinity": {"interface": ["spare0", "multi0"], "cpus": 1}},
        {"nic_coalesce": {"interface": "spare0", "adaptive-rx": "off", "rx-usecs": 100}},
        {"mtu": {"multi0": 9000}},
        {"sysctl": {"net.core.busy_read": 50}},
        {"cpu_idle": {"cpus": 1, "max_latency": "2us"}},
        {"module": "null_blk submit_queues=2"},
    ]
    files = guest.run(BOOT_FILES)
    steps = {"quick": items, "off": [{"kernel_cmdline": "mitigations=off"}]}
    seen, _ = witnessed(bench, guest, steps, readings, "restarts", "reboots", "insecure")
    assert (seen["quick"]["spectre"], seen["off"]["spectre"]) == ("Mitigation", "Vulnerable")
    assert guest.run(BOOT_FILES) == files

    bench("persist", "1:off", "--out", "out")
    for path in Path("out/guest").iterdir():
        guest.run(f"mkdir -p tuning && printf %s {shlex.quote(path.read_text())} > tuning/{path.name}")
    guest.run("sh tuning/install.sh")
    guest.reboot()
    wait_until(lambda: guest.ssh("sleep 1; systemctl is-active bench-tuning").returncode == 0, "the unit", 900)
    assert parse(guest.run(witness(readings))) == seen["off"]
    assert guest.run(f"{AFFINITY}; affinity ^spare0-") == "2 2"
    assert "->" not in bench("plan", "knobs.yaml").stdout

    guest.run("sh /etc/bench-tuning/undo.sh")
    assert parse(guest.run(witness(readings))) == seen["baseline"] | {"spectre": "Vulnerable"}
    assert guest.run(BOOT_FILES) == files
    guest.reboot()
    assert parse(guest.run(witness(readings))) == seen["baseline"]
