"""What only a real system can show of the runner: sudo, and the unit that goes on after a reboot."""

import shlex
import sys
from pathlib import Path

import pytest
import yaml

from bench.changes.context import RunContext
from bench.changes.events import Listener
from bench.changes.folder import Holder, StateFolder
from bench.changes.hold import Hold
from bench.changes.journal import Journal
from bench.changes.taking import acquire
from bench.hosts import HostSpec, open_host
from bench.runner.own_reboot import arrange_return
from tests.support.bed import stored_trials
from tests.support.waiting import wait_until


@pytest.mark.lab
def test_a_login_that_is_not_root_is_refused_without_sudo_and_works_with_it(lab, bench_here):
    report = 'echo "{\\"iops\\": $(cat /proc/sys/vm/swappiness)}"'
    scenario = {
        "name": "sudo",
        "vars": {"sudo": None},
        "hosts": {"lab": {"ssh": lab.user_destination, "sudo": "$sudo"}},
        "workloads": {"w": {"tool": "command", "host": "lab", "run": report}},
        "steps": [{"name": "less", "host": "lab", "apply": [{"sysctl": {"vm.swappiness": 7}}]}],
    }
    Path("s.yaml").write_text(yaml.safe_dump(scenario))
    before = lab.run("cat /proc/sys/vm/swappiness")
    assert "sudo: true" in bench_here("run", "s.yaml", "--yes", "--set", "sudo=false", code=2).stderr
    bench_here("run", "s.yaml", "--yes", "--quick", "--set", "sudo=true")
    assert [trial.measurement.metrics[0].value for trial in stored_trials()] == [int(before), 7]
    assert lab.run("cat /proc/sys/vm/swappiness") == before
    assert lab.run("ls /var/lib/bench") == ""


@pytest.mark.lab_long
def test_the_resume_unit_runs_once_after_a_reboot_and_removes_itself(new_guest, monkeypatch):
    guest = new_guest()
    # The guest has no Python, so a script that checkpoint its arguments takes bench's place.
    script = '#!/bin/sh\nprintf "%s\\n" "$PWD" "$@" >> /root/resumed\n'
    guest.run(f"printf %s {shlex.quote(script)} > /root/python; chmod +x /root/python")
    monkeypatch.setattr(sys, "executable", "/root/python")
    monkeypatch.chdir("/var")
    host = open_host(HostSpec("lab", guest.destination))
    monkeypatch.setenv("BENCH_LEASE", "off")
    context = RunContext(Listener())
    journal = Journal(Hold(StateFolder(host), Holder("token")), context)
    acquire(journal, (), context)
    arrange_return(journal, ["resume", "1", "--db", 'a "b" $HOME %h'])
    host.close()
    assert "bench-resume.service" in guest.run(f"cat {journal.hold.journal_path}")
    guest.reboot()
    noted = wait_until(lambda: guest.ssh("cat /root/resumed").stdout, "the unit to run", seconds=600)
    assert noted.splitlines() == ["/var", "-m", "bench", "resume", "1", "--db", 'a "b" $HOME %h']
    assert guest.run("find /etc/systemd -name 'bench-resume*'") == ""
