"""The single-stream scenarios, unchanged, with real interrupts: one guest's two NICs, cabled to each other.

The receiver is a network namespace of the guest that holds the second NIC, with a login and a journal of its own.
"""

import json
import os
import shlex
import time
from pathlib import Path

import pytest

from bench import open_results
from bench.model.cpusets import parse_cpu_list
from tests.support.lab import temporary_guest
from tests.support.streams import by_cpu, stream_scenario

SECOND_MAC = "52:54:00:00:05:0f"
CABLE = ["-netdev", "hubport,id=far,hubid=0", "-device", f"e1000e,netdev=far,mac={SECOND_MAC},romfile="]
MAKE_RECEIVER = f"""set -e
ip netns add receiver
ip link set "$(basename "$(dirname "$(grep -l {SECOND_MAC} /sys/class/net/*/address)")")" netns receiver name fast0
ip -n receiver address add 10.0.3.16/24 dev fast0
ip -n receiver link set fast0 up
ip -n receiver link set lo up
until ping -c 1 10.0.3.16; do sleep 1; done"""
LOGIN = "ip netns exec receiver /usr/sbin/sshd -i -o SetEnv=BENCH_STATE_DIR=/var/lib/bench-receiver"
SETTINGS = """cat /sys/class/net/spare0/mtu; ip netns exec receiver cat /sys/class/net/fast0/mtu
for name in /proc/irq/*/spare0* /proc/irq/*/fast0*; do echo "${name##*/} $(cat "$name/../smp_affinity_list")"; done"""


@pytest.fixture(scope="module")
def cabled():
    """The guest, with two L3 groups of two cores, and the receiver's SSH destination."""
    with temporary_guest(cpus=4, sockets=2, spare_backend="hubport,hubid=0", extra=CABLE, nvme_mb=0) as guest:
        guest.start().run(MAKE_RECEIVER)
        config = guest.folder / "receiver_config"
        config.write_text(f"Host lab\nProxyCommand ssh {guest.destination} {LOGIN}\n{guest.ssh_config.read_text()}")
        yield guest, f"-F {shlex.quote(str(config))} lab"


def rehearse(bench, cabled, name):
    """Runs the scenario, checks that all is put back, and writes the report. Gives the run and its telemetry."""
    guest, receiver = cabled
    before, began = guest.run(SETTINGS), time.monotonic()
    scenario = stream_scenario(name, Path.cwd(), guest.destination, receiver, "fast0")
    done = bench("run", *scenario, "--quick", "--measure", "4s", "--yes", "--allow", "restarts", timeout=3600)
    assert guest.run(SETTINGS) == before
    report = Path(os.environ.get("BENCH_REHEARSAL_DIR", "reports")) / name
    bench("report", "--out", report)
    print(f"\n{done.stderr}\n{done.stdout}\n{name}: {time.monotonic() - began:.0f} s, {report}/index.html")
    with open_results() as results:
        return results.store.run(1), results.telemetry()


@pytest.mark.lab_long
def test_rehearsal_of_the_single_stream(bench, cabled):
    run, telemetry = rehearse(bench, cabled, "100gbe-single-stream")
    assert list(telemetry.state.unique()) == ["baseline", "jumbo-frames", "irq-affinity", "pinning", "two-streams"]
    for host in ("client", "server"):
        irq_cpus = parse_cpu_list(run.vars[f"{host}_irq_cpus"])
        assert by_cpu(telemetry, "pinning", host, "nic_interrupts").idxmax() in irq_cpus
        assert by_cpu(telemetry, "pinning", host, "tool").idxmax() == int(run.vars[f"{host}_cpu"]) not in irq_cpus


@pytest.mark.lab_long
def test_rehearsal_of_the_three_placements(bench, cabled):
    _, telemetry = rehearse(bench, cabled, "irq-placement")
    cases = {"same-core": 2, "same-l3": 3, "other-l3": 1}
    assert {state: by_cpu(telemetry, state, "server", "nic_interrupts").idxmax() for state in cases} == cases


@pytest.mark.lab
def test_inspect_and_doctor_on_a_real_kernel_without_root(bench_here, lab):
    def ask(command, *options):
        return json.loads(bench_here(command, "--ssh", lab.user_destination, "--json", *options).stdout)

    (port,) = (nic for nic in ask("inspect")["nics"] if nic["name"] == "spare0")
    assert port["irqs"] == sorted(map(int, lab.run("ls /sys/class/net/spare0/device/msi_irqs").split()))
    found = {each["check"]: each for each in ask("doctor", "--interface", "spare0")}
    assert "C3 (350 µs to wake)" in found["idle_states"]["text"]
    statuses = {check: found[check]["status"] for check in ("link_speed", "irqbalance", "governor")}
    assert statuses == {"link_speed": "fine", "irqbalance": "fine", "governor": "unknown"}
