"""Restarts and reboots, on a machine made of files: `conf` takes effect as `live`, and a downtime wipes `a`."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import bench
from bench.changes import downtime
from bench.changes.reconcile import Reconciler
from bench.hosts import LocalHost
from bench.knobs import all_knobs
from bench.model.findings import Finding
from bench.platforms.proxmox.hypervisor import Proxmox
from bench.plugin import Arguments, Change, Knob, Reading, Setting
from bench.runner import active_run, downtime_checks, own_reboot
from bench.store import open_store
from tests.support.bed import stored_run, stored_trials
from tests.support.proxmox import temporary_node

COME_UP = "cp conf live; printf 0 > a; echo downtime >> events"


class SlowArguments(Arguments):
    value: str
    by: str


class Slow(Knob):
    name = "slow"
    arguments = SlowArguments
    needs_root = False

    def find(self, host, arguments):
        restart = "the box" if arguments.by == "restart" else ""
        return [Change(Setting(self.name, "conf", restart=restart, reboot=not restart), arguments.value)]

    def read(self, host, settings):
        return dict.fromkeys(settings, Reading(Path("conf").read_text(), Path("live").read_text()))

    def write_command(self, setting, value):
        return f"printf %s {shlex.quote(value)} > conf"

    def restart_command(self, setting):
        return COME_UP


@pytest.fixture
def scenario(bed, monkeypatch):
    monkeypatch.setitem(all_knobs(), "slow", Slow())
    monkeypatch.setattr(own_reboot, "can_come_back", lambda journal: False)  # so this machine is never rebooted
    monkeypatch.setattr(LocalHost, "boot_id", lambda host: str(bed.events.count("downtime")))
    for module in (downtime, downtime_checks):  # this machine's own boot loader is beside the point
        monkeypatch.setattr(module, "next_kernel_finding", lambda host: None)
    for name in ("conf", "live"):
        Path(name).write_text("old")

    def make(by, **keys):
        slow = {"name": "slow", "apply": [{"slow": {"value": "new", "by": by}}]}
        return bed.scenario(steps=[bed.step("quick", a=2), slow], **keys)

    return make


def reboot():
    LocalHost().run(COME_UP)


def test_a_restart_needs_its_own_consent(scenario, bed, bench_here):
    assert "--allow restarts" in bench_here("run", scenario("restart"), "--yes", code=2).stderr
    assert "2 x restart of the box" in bench_here("plan", scenario("restart")).stdout
    assert bed.events == []


def test_what_a_restart_drops_is_applied_again_and_restored(scenario, bed, bench_here):
    bench_here("run", scenario("restart", rounds=3), "--yes", "--allow", "restarts")
    seen = {(trial.state, trial.measurement.metrics[0].value) for trial in stored_trials()}
    assert seen == {("baseline", 101), ("quick", 201), ("slow", 201)}
    assert (bed.values, Path("live").read_text()) == (("1", "1"), "old")


def test_someone_elses_pending_change_blocks_the_run(scenario, bench_here):
    Path("conf").write_text("theirs")
    assert "pending" in bench_here("run", scenario("restart"), "--yes", "--allow", "restarts", code=2).stderr


def test_a_reboot_of_this_machine_pauses_and_says_what_to_type(scenario, bed, bench_here):
    done = bench_here("run", scenario("reboot", rounds=3), "--yes", "--allow", "reboots", code=4)
    assert stored_run().status == "paused"
    while done.exit_code == 4:
        typed = shlex.split(done.stderr.rpartition("then type: bench ")[2])
        reboot()
        done = bench_here(*typed, code=None)
    assert done.exit_code == 0, done.output
    assert bed.events.count("downtime") == 4
    trials = stored_trials()
    assert [trial.boot for trial in trials] == [0, 0, 1, 1, 2, 2, 2, 2, 3]
    assert {trial.measurement.metrics[0].value for trial in trials if trial.state == "baseline"} == {101}
    assert (stored_run().status, bed.values, Path("live").read_text()) == ("done", ("1", "1"), "old")
    assert bed.is_released


@pytest.fixture
def node(monkeypatch):
    with temporary_node() as node:
        monkeypatch.setenv("PATH", f"{node.bin}:{os.environ['PATH']}")
        yield node


def test_a_vm_that_shuts_down_too_late_for_a_reboot_is_waited_for_and_started(scenario, node, bench_here):
    node.add_vm()
    node.fault("deaf", 21)
    pid, hosts = node.pid(), {"guest": {"ssh": "local", "hypervisor": "local", "vm": "101"}}
    done = bench_here("run", scenario("reboot", hosts=hosts), "--yes", "--allow", "reboots", code=1)
    assert "VM 101 did not shut down" in done.stderr and node.pid() not in (None, pid)


def test_a_vm_that_never_shuts_down_does_not_keep_another_down(scenario, node, bench_here, monkeypatch):
    shut_down = Proxmox.stop_command
    monkeypatch.setattr(Proxmox, "stop_command", lambda _, vm: shut_down(vm) if vm == "101" else "false")
    hosts = {f"guest{vm}": {"ssh": "local", "hypervisor": "local", "vm": vm} for vm in ("101", "102")}
    for host in hosts.values():
        node.add_vm(host["vm"])
    pid = node.pid()
    bench_here("run", scenario("reboot", hosts=hosts), "--yes", "--allow", "reboots", code=3)
    assert node.pid() not in (None, pid)


@pytest.mark.parametrize(("what", "code"), [("the box", 0), ("VM 101", 1)])
def test_an_upgraded_qemu_stops_only_its_own_restart(scenario, node, bench_here, monkeypatch, what, code):
    monkeypatch.setattr(downtime, "outdated_qemu", lambda host, vm: "runs an old QEMU")
    monkeypatch.setattr(Slow, "find", lambda *_: [Change(Setting("slow", "conf", restart=what), "new")])
    hosts = {"guest": {"ssh": "local", "hypervisor": "local", "vm": "101"}}
    done = bench_here("run", scenario("restart", hosts=hosts), "--yes", "--allow", "restarts", code=code)
    assert ("runs an old QEMU" in done.stderr) == bool(code)


def test_a_guest_that_would_stay_off_is_not_rebooted(scenario, bed, node, bench_here):
    node.add_vm(reboot="0")
    steps = [{"name": "slow", "host": "guest", "apply": [{"slow": {"value": "new", "by": "reboot"}}]}]
    path = bed.scenario(steps=steps, hosts={"guest": {"ssh": "local", "hypervisor": "local", "vm": "101"}})
    assert "would stay off after its reboot, since VM 101 has `reboot: 0`" in bench_here("plan", path, code=2).stderr


def test_a_guest_that_arrives_on_a_rebooted_host_ends_the_run(scenario, node, bench_here, monkeypatch):
    bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=4)
    reboot()
    monkeypatch.setattr(Reconciler, "records", lambda _: node.add_vm("102") or ())
    assert "other guests have started on it: VM 102" in bench_here("resume", code=3).stderr
    assert Path("conf").read_text() == "old" and len(stored_trials()) == 2


def test_short_rounds_keep_their_time_while_the_reboot_waits_for_its_user(scenario, bed, bench_here):
    path = scenario("reboot", rounds="auto", max_rounds=2)
    done = bench_here("run", path, "--yes", "--allow", "reboots", "--budget", "10h", code=4)
    while done.exit_code == 4:
        with open_store() as store:
            store.update_run(1, checkpoint=replace(stored_run().checkpoint, deadline=1))
        reboot()
        done = bench_here("resume", "--yes", code=None)
    assert (done.exit_code, len(stored_trials()), bed.is_released) == (0, 6, True)


def test_a_call_from_python_never_reboots_this_machine(scenario, bed, bench_here, monkeypatch):
    monkeypatch.setattr(own_reboot, "can_come_back", lambda journal: True)
    monkeypatch.setattr(own_reboot, "arrange_return", lambda *_: pytest.fail("it would have rebooted"))
    monkeypatch.setattr(active_run, "REBOOT_COMMAND", "touch rebooted")
    with pytest.raises(bench.BenchError, match="Run 1 is paused") as raised:
        bench.run(scenario("reboot"), allow="reboots")
    assert (raised.value.run, raised.value.exit_code, Path("rebooted").exists()) == (1, 4, False)


def test_a_run_with_a_secret_waits_for_its_user_after_a_reboot(scenario, bench_here, monkeypatch):
    monkeypatch.setattr(own_reboot, "can_come_back", lambda journal: True)
    monkeypatch.setattr(own_reboot, "arrange_return", lambda *_: pytest.fail("the unit would lack the secret"))
    monkeypatch.setattr(active_run, "REBOOT_COMMAND", "touch rebooted")
    monkeypatch.setenv("API_TOKEN", "wombat42")
    path = scenario("reboot", vars={"api_token": {"secret": "true"}})
    assert "then set API_TOKEN again" in bench_here("run", path, "--yes", "--allow", "reboots", code=4).stderr
    reboot()
    monkeypatch.delenv("API_TOKEN")
    assert "Set API_TOKEN" in bench_here("resume", code=2).stderr
    assert stored_run().status == "paused"


def test_a_round_that_began_before_a_reboot_is_finished_though_the_budget_is_spent(scenario, bench_here):
    bench_here("run", scenario("reboot", rounds=3), "--yes", "--allow", "reboots", "--budget", "9h", code=4)
    reboot()
    bench_here("resume", code=4)
    with open_store() as store:
        store.update_run(1, checkpoint=replace(store.run(1).checkpoint, deadline=1))
    reboot()
    assert "overrun --budget" in bench_here("resume").stderr
    assert (stored_run().rounds, len(stored_trials())) == (2, 6)


def test_a_reboot_without_effect_ends_the_run_rather_than_looping(scenario, bed, bench_here):
    bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=4)
    reboot()
    Path("live").write_text("old")
    assert "still not in force" in bench_here("resume", code=1).stderr
    assert (bed.values, Path("conf").read_text()) == (("1", "1"), "old")


@pytest.fixture
def kernel(monkeypatch):
    """The file that holds the kernel's release."""
    Path("bin").mkdir()
    Path("bin/uname").write_text(f'#!/bin/sh\n[ "$1" = -srm ] && cat {Path.cwd()}/kernel || command -p uname "$@"\n')
    Path("bin/uname").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    Path("kernel").write_text("Linux 6.1")
    return Path("kernel")


def test_a_restart_into_another_kernel_ends_the_run_and_is_restored(scenario, bed, bench_here, kernel, monkeypatch):
    monkeypatch.setattr(Slow, "restart_command", lambda *_: f"{COME_UP}; echo Linux 6.12 > {kernel}")
    done = bench_here("run", scenario("restart"), "--yes", "--allow", "restarts", code=1)
    assert "now runs Linux 6.12, but the run began on Linux 6.1." in done.stderr
    assert [trial.state for trial in stored_trials()] == ["baseline", "quick"]
    assert (bed.values, Path("live").read_text(), bed.is_released) == (("1", "1"), "old", True)


def test_a_reboot_into_another_kernel_is_not_measured_but_can_be_restored(scenario, bed, bench_here, kernel):
    bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=4)
    reboot()
    kernel.write_text("Linux 6.12")
    assert "now runs Linux 6.12" in bench_here("resume", code=None).stderr
    bench_here("restore", "--allow", "reboots", code=4)
    reboot()
    bench_here("restore")
    assert (len(stored_trials()), Path("live").read_text(), bed.is_released) == (2, "old", True)


def test_a_kernel_installed_since_the_plan_is_not_booted(scenario, bed, bench_here, monkeypatch):
    monkeypatch.setattr(downtime, "next_kernel_finding", lambda host: Finding("It would boot 6.12.", blocks=True))
    assert "would boot 6.12" in bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=1).stderr
    assert ("downtime" in bed.events, Path("conf").read_text(), bed.is_released) == (False, "old", True)


def test_only_a_reboot_that_the_plan_showed_is_made(scenario, bed, bench_here, monkeypatch):
    assert "which reboots this machine" in bench_here("run", scenario("reboot"), "--yes", code=2).stderr
    find = Slow.find
    monkeypatch.setattr(Slow, "find", lambda *arguments: find(*arguments) if bed.events else [])
    done = bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=1)
    assert "that the plan did not show" in done.stderr
    assert (Path("conf").read_text(), bed.is_released) == ("old", True)


def test_a_restore_reboots_only_with_consent(scenario, bed, bench_here):
    bench_here("run", scenario("reboot"), "--yes", "--allow", "reboots", code=4)
    reboot()
    assert "--allow reboots" in bench_here("restore", code=3).stderr
    assert (bed.values, Path("conf").read_text()) == (("1", "1"), "old")
    reboot()
    bench_here("restore")
    assert bed.values == ("1", "1")
    assert bed.is_released


def test_the_units_words_stay_words():
    text = own_reboot.unit_text(["bench", "--db", 'a "b" $HOME %h\n'], "/some where", {"PATH": "/bin"})
    assert '"-C" "/some where" "PATH=/bin" "bench" "--db" "a \\"b\\" $$HOME %%h\\n"\n' in text


def search_over_restarts(bed, by):
    search = {"each": {"conf": ["new"]}, "apply": [{"slow": {"value": "$conf", "by": by}}]}
    path = bed.scenario(steps=[], search=search, goal={"maximize": "throughput"})
    return "tune", path, "--yes", "--budget", "9h", "--max-rounds", 2, "--allow", f"{by}s"


def test_another_kernel_ends_a_search_and_is_not_held_against_a_candidate(
    scenario, bed, bench_here, kernel, monkeypatch
):
    monkeypatch.setattr(Slow, "restart_command", lambda *_: f"{COME_UP}; echo Linux 6.12 > {kernel}")
    assert "now runs Linux 6.12" in bench_here(*search_over_restarts(bed, "restart"), code=1).stderr
    assert {(trial.state, trial.status) for trial in stored_trials()} == {("candidate 0", "search")}
    assert (Path("live").read_text(), bed.is_released) == ("old", True)


def test_a_guest_that_arrives_on_a_rebooted_host_ends_a_search(scenario, bed, node, bench_here, monkeypatch):
    bench_here(*search_over_restarts(bed, "reboot"), code=4)
    reboot()
    move_to = Reconciler.move_to
    monkeypatch.setattr(Reconciler, "move_to", lambda *given: move_to(*given) or node.add_vm("102"))
    assert "other guests have started on it: VM 102" in bench_here("resume", code=3).stderr
    assert {(trial.state, trial.status) for trial in stored_trials()} == {("candidate 0", "search")}
