"""A real NVMe/TCP target and initiator, over the guest's loopback."""

import json
import re
from pathlib import Path

import pytest

from bench.hosts import HostSpec, open_host
from bench.model.errors import BenchError
from bench.store import open_store
from tests.support import knobs

SCENARIO = Path(__file__).parents[2] / "scenarios/nvme-tcp-queues.yaml"
NQN = "nqn.2026-01.org.example:bench"
NVMET = "/sys/kernel/config/nvmet"
_SETTINGS = """cd /sys/class/net/multi0/queues; grep -s '' */rps_cpus */xps_cpus /sys/class/nvme/*/subsysnqn
for irq in /proc/irq/*/virtio*put.*; do echo ${irq##*/} $(cat $irq/../smp_affinity_list); done
ethtool -l multi0; systemctl is-active irqbalance; ls /run/bench-* /var/lib/bench/* 2>/dev/null; true"""
# Runs in fio's place, to see from inside a trial what is in force.
_WITNESS = """#!/bin/sh
case "$*" in *bench-measure*)
  cd /sys/class/net/multi0/queues; device=$(basename $(readlink ../device))
  echo $(cat /sys/class/nvme/nvme[1-9]/queue_count) rps $(cat */rps_cpus) xps $(cat */xps_cpus) \
    irq $(cat /proc/irq/*/$device-input.0/../smp_affinity_list /proc/irq/*/$device-input.1/../smp_affinity_list) \
    >> /tmp/witnessed; cd "$OLDPWD"
esac
exec /usr/bin/fio "$@"
"""


def export_disk(guest):
    guest.run(f"""set -e; modprobe nvmet-tcp; cd {NVMET}; mkdir -p subsystems/{NQN}/namespaces/1 ports/1
        cd subsystems/{NQN}; echo 1 > attr_allow_any_host
        echo /dev/nvme0n1 > namespaces/1/device_path; echo 1 > namespaces/1/enable
        cd ../../ports/1; echo tcp > addr_trtype; echo ipv4 > addr_adrfam; echo 127.0.0.1 > addr_traddr
        echo 4420 > addr_trsvcid; ln -s {NVMET}/subsystems/{NQN} subsystems/""")


@pytest.fixture
def target(lab):
    export_disk(lab)
    yield lab
    lab.run(f"""nvme disconnect -n {NQN}; cd {NVMET}; rm ports/1/subsystems/{NQN}
        rmdir ports/1 subsystems/{NQN}/namespaces/1 subsystems/{NQN}""")


@pytest.mark.lab
def test_a_reconnect_keeps_every_other_parameter_and_spares_a_disk_in_use(target, bench_here):
    extras = "--hdr-digest --data-digest --disable-sqflow --tos 32 --queue-size 48 --keep-alive-tmo 30 -l -1 -c 7"
    target.run("modprobe nvme-tcp")
    target.run(f"nvme connect -t tcp -a 127.0.0.1 -s 4420 -n {NQN} --hostnqn {NQN}-host {extras}")
    target.run("until [ -b /dev/nvme1n1 ]; do sleep 0.2; done; udevadm settle")
    host = open_host(HostSpec("lab", target.destination))
    given = {"subsystem": NQN, "io_queues": "1"}
    (before,) = knobs.find(host, "nvme_connection", given)
    expected = {"hdr_digest", "data_digest", "disable_sqflow", "tos=32", "queue_size=48", "keep_alive_tmo=30"}
    expected |= {"ctrl_loss_tmo=-1", "reconnect_delay=7", f"hostnqn={NQN}-host"}
    assert expected <= set(before.setting.where["options"].split(","))

    (shown,) = json.loads(bench_here("inspect", "--ssh", target.destination, "--json").stdout)["nvme_tcp"]
    assert [(each["queue"], each["worker_cpu"], each["status"]) for each in shown["queues"]] == [
        (1, 0, "unknown"),
        (2, 1, "unknown"),
    ]
    assert len({each["flow"] for each in shown["queues"]} - {None}) == 2

    holder = target.run("sleep 600 </dev/nvme1n1 >/dev/null 2>&1 & echo $!")
    try:
        (refusal,) = knobs.findings(host, "nvme_connection", given)
        assert refusal.blocks and f"sleep (pid {holder}) has it open" in refusal.text
        with pytest.raises(BenchError, match="is in use, so it stays connected"):
            knobs.write(host, before.setting, "1")
    finally:
        target.run(f"kill {holder}")

    knobs.write(host, before.setting, "1")
    assert target.run("cat /sys/class/nvme/nvme[1-9]/queue_count; ls /run | grep bench; true") == "2"
    assert knobs.find(host, "nvme_connection", given)[0].setting.where == before.setting.where
    host.close()


@pytest.fixture
def initiator(new_guest):
    """With two CPUs and two NIC queues, whose masks and IRQs are all set against the alignment."""
    guest = new_guest()
    guest.run("usermod --shell /bin/dash root")  # under emulation, starting bash is much of a command's time
    export_disk(guest)
    guest.run(f"cat > /usr/local/bin/fio <<'END'\n{_WITNESS}END\nchmod +x /usr/local/bin/fio")
    guest.run("""set -e; cd /sys/class/net/multi0/queues; device=$(basename $(readlink ../device))
        echo 3 | tee rx-1/rps_cpus tx-0/xps_cpus tx-1/xps_cpus
        echo 1 | tee /proc/irq/*/$device-input.0/../smp_affinity_list
        echo 0 | tee /proc/irq/*/$device-input.1/../smp_affinity_list""")
    return guest


def run_scenario(bench, guest, *more):
    """What bench said, the trials, and what was in force in each. The guest must end as it began."""
    found = guest.run(_SETTINGS)
    given = {"host": guest.destination, "subsystem": NQN, "address": "127.0.0.1", "nic": "multi0"}
    words = [SCENARIO, "--quick", "--yes", "--allow=restarts", *(f"--set={name}={it}" for name, it in given.items())]
    done = bench("run", *words, *more, timeout=3600)
    assert guest.run(_SETTINGS) == found
    trials = open_store("results/bench.db").trials(1).query("metric == 'iops'")
    assert set(trials.status) == {"ok"}
    return " ".join((done.stdout + done.stderr).split()), trials, guest.run("cat /tmp/witnessed").splitlines()


@pytest.mark.lab_long
def test_the_scenario_makes_its_own_connection_and_only_reads(initiator, bench):
    digest = initiator.run("head -c 16M /dev/nvme0n1 | cksum")
    said, trials, witnessed = run_scenario(bench, initiator)

    assert re.search("multi0 has no ntuple steering.* What remains of the alignment: IRQs per queue, RPS, XPS", said)
    assert "Workload randwrite is left out" in said and "within 2%" in said
    assert dict(zip(trials.state, witnessed, strict=True)) == {
        "baseline": "3 rps 0 3 xps 3 3 irq 1 0",  # sysfs counts the admin queue too
        "matched": "3 rps 0 3 xps 3 3 irq 1 0",
        "aligned": "3 rps 1 2 xps 1 2 irq 0 1",
        "queues-1": "2 rps 1 3 xps 1 0 irq 0 0",
        "queues-2": "3 rps 1 2 xps 1 2 irq 0 1",
    }
    assert initiator.run("head -c 16M /dev/nvme0n1 | cksum") == digest


@pytest.mark.lab_long
def test_fewer_nic_queues_than_cpus_with_writes(initiator, bench):
    _, trials, witnessed = run_scenario(bench, initiator, "--set=nic_queues=1", "--allow=writes", "--skip=queues-1")

    patterns = {("randread", "read"), ("randwrite", "write"), ("randrw", "read"), ("randrw", "write")}
    assert set(zip(trials.workload, trials.direction, strict=True)) == patterns
    assert [line.split()[0] for line in witnessed] == ["3"] * 3 + ["2"] * 6
