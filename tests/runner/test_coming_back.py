"""What it takes for a host to come back from a downtime: a login without help, its host key, a finished boot."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from bench.changes.context import RunContext
from bench.changes.events import Listener
from bench.hosts import HostLost, HostSpec, open_host
from bench.model.findings import Finding
from bench.planning.plan import REBOOT, Downtime
from bench.runner import downtime_checks
from tests.support.sshd import Sshd, bench_with_a_password
from tests.support.tuned import TunedHost
from tests.support.waiting import wait_until


def lock_the_key(sshd):
    subprocess.run(["ssh-keygen", "-qp", "-a1", "-N", "sesame", "-f", sshd.folder / "client_key"], check=True)


def findings_of(downtime, *hosts, settings=()):
    state = SimpleNamespace(downtime_values=[downtime] if downtime else [], record=SimpleNamespace(settings=settings))
    named = {host.name: host for host in hosts}
    return list(downtime_checks.downtime_findings(SimpleNamespace(measured=[state]), named, goes_on_by_itself=True))


def test_a_typed_passphrase_serves_only_a_host_that_bench_never_logs_in_to_again(sshd):
    lock_the_key(sshd)

    def plan(restarting):
        setting = {"get": "echo 1", "set": "true $value", "value": "2", "restart": "true"}
        scenario = {
            "name": "s",
            "hosts": {"box": {"ssh": sshd.destination}},
            "workloads": {"w": {"tool": "command", "host": "box", "run": "true"}},
            "steps": [{"name": "slow", "host": restarting, "apply": [{"command": setting}]}],
        }
        Path("s.yaml").write_text(yaml.safe_dump(scenario))
        return bench_with_a_password("plan", "s.yaml")

    assert plan("box").returncode == 0
    refused = plan("local")
    assert refused.returncode == 2
    assert f"`ssh-copy-id {sshd.destination}`" in refused.stderr


def test_a_reboot_and_a_link_drop_need_a_new_login(sshd, monkeypatch):
    monkeypatch.setattr(downtime_checks, "next_kernel_finding", lambda host: None)
    box = open_host(HostSpec("box", sshd.destination))
    lock_the_key(sshd)
    mtu = SimpleNamespace(host="box", key="eth0 mtu", status="changed", consents=["restarts"], restart="")
    assert findings_of(None, box) == []
    assert "after setting eth0 mtu" in findings_of(None, box, settings=[mtu])[0].text
    assert "after the reboot of box" in findings_of(Downtime("box", REBOOT, 1), box)[0].text


def test_an_agent_does_not_outlast_a_reboot_of_this_machine(sshd, monkeypatch):
    monkeypatch.setattr(downtime_checks, "next_kernel_finding", lambda host: None)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    box, local = open_host(HostSpec("box", sshd.destination)), open_host(HostSpec())
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("SSH_AUTH_SOCK", socket := f"{folder}/agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                wait_until(Path(socket).exists, "the agent to listen")
                subprocess.run(["ssh-add", "-q", sshd.folder / "client_key"], check=True)
                lock_the_key(sshd)
                assert findings_of(Downtime("box", REBOOT, 1), local, box) == []
                assert "no SSH agent" in findings_of(Downtime("local", REBOOT, 1), local, box)[0].text
            finally:
                agent.terminate()


@pytest.mark.parametrize(
    ("host", "what", "booting"),
    [
        ("node", REBOOT, ["node", "guest"]),
        ("node", "VM 101", ["guest"]),
        ("guest", REBOOT, ["guest"]),
        ("node", "VM 102", []),
        ("guest", "postgresql", []),
    ],
)
def test_each_host_that_boots_is_asked_for_its_next_kernel(monkeypatch, host, what, booting):
    monkeypatch.setattr(downtime_checks, "next_kernel_finding", lambda host: Finding(host.name))
    hosts = map(open_host, [HostSpec("node"), HostSpec("guest", hypervisor="node", vm="101"), HostSpec("other")])
    assert [each.text for each in findings_of(Downtime(host, what, 1), *hosts)] == booting


@pytest.mark.parametrize(
    ("active", "key", "new", "what", "refused"),
    [
        ("guest", "tuned profile", "isolated", REBOOT, True),
        ("isolated", "service tuned", "stopped", REBOOT, True),
        ("guest", "tuned profile", "fast", REBOOT, False),
        ("isolated", "tuned profile", "isolated fast", REBOOT, False),
        ("guest", "tuned profile", "isolated", "postgresql", False),
    ],
)
def test_no_host_boots_while_tuned_changes_its_kernel_parameters(
    tmp_path, monkeypatch, active, key, new, what, refused
):
    monkeypatch.setattr(downtime_checks, "next_kernel_finding", lambda host: None)
    host = TunedHost(tmp_path / "tree", runs=False, active=active, mode="manual")
    host.add_profile("isolated", "[bootloader]\ncmdline=isolcpus=1")
    change = SimpleNamespace(host=host.name, knob=key.split()[0], key=key, new=new, status="changed", consents=[])
    found = findings_of(Downtime(host.name, what, 1), host, settings=[change])
    assert [each.blocks for each in found] == [True] * refused


def test_a_changed_host_key_ends_the_wait_at_once(sshd, monkeypatch):
    (sshd.folder / "known_hosts").write_text(f"test-host {(sshd.folder / 'client_key.pub').read_text()}")
    context = RunContext(Listener())
    monkeypatch.setattr(context.signals, "sleep", lambda _: pytest.fail("it waits"))
    with pytest.raises(HostLost, match="box: its SSH host key has changed"):
        context.wait_for(open_host(HostSpec("box", sshd.destination)))
    assert context.given_up == {"box"}


def test_a_host_that_answers_is_waited_for_until_it_has_booted(tmp_path):
    programs = {
        "systemctl": f"cd {tmp_path}; echo >> asked; [ $(wc -l < asked) -lt 2 ] && echo starting || echo running",
        "cat": '[ "$1" = /proc/uptime ] && echo 9.5 9.5 || command -p cat "$@"',
    }
    for name, text in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    server = Sshd(tmp_path / "sshd", environment={"PATH": f"{tmp_path}:/usr/bin:/bin"}).start()
    with contextlib.closing(open_host(HostSpec("box", server.destination))) as box:
        try:
            RunContext(Listener()).wait_for(box)
        finally:
            server.stop()
    assert Path("asked").read_text() == "\n\n"
