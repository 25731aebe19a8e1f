"""A test bed for the runner: settings that are plain files, and a workload that reports them.

Every write and trial goes through a hook script, with which a test stops the run at an exact point.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bench.store import open_store
from tests.support.forked import Forked
from tests.support.waiting import wait_until

TOOL = """#!/bin/sh
case $0 in */*) cd "${0%/*}" ;; esac
event() { echo "$1" >> events; [ ! -e hook ] || . ./hook; }
case $1 in
  get) exec cat "$2" ;;
  set) event "before $2=$3"; printf %s "$3" > "$2"; event "after $2=$3" ;;
  trial) event "trial $(cat a) $(cat b)"; echo "{\\"throughput\\": $(( $(cat a) * 100 + $(cat b) ))}" ;;
esac
"""


class Bed:
    def __init__(self, folder, sshd=None):
        self.folder = Path(folder)
        self.sshd = sshd
        self.host = "box" if sshd else "local"
        self.state_dir = sshd.state_dir if sshd else Path(os.environ["BENCH_STATE_DIR"])
        (self.folder / "tool").write_text(TOOL)
        for name in "ab":
            (self.folder / name).write_text("1")
        (self.folder / "events").touch()
        self._started = []

    def setting(self, name, value):
        tool = f"sh {self.folder}/tool"
        return {"command": {"get": f"{tool} get {name}", "set": f"{tool} set {name} $value", "value": str(value)}}

    def step(self, name, **values):
        return {"name": name, "host": self.host, "apply": [self.setting(*pair) for pair in values.items()]}

    def file_step(self, name, **values):
        items = [{"file": {"path": str(self.folder / file), "value": value}} for file, value in values.items()]
        return {"name": name, "host": self.host, "apply": items}

    def scenario(self, **keys):
        document = {
            "name": "bed",
            **({"hosts": {"box": {"ssh": self.sshd.destination}}} if self.sshd else {}),
            "workloads": {"w": {"tool": "command", "host": self.host, "run": f"sh {self.folder}/tool trial"}},
            "warmup": 0,
            "measure": 0.1,
            "rounds": 1,
            "telemetry": "off",
            "steps": [self.step("both", a=2, b=2), self.step("more", a=3)],
            **keys,
        }
        path = self.folder / "bed.yaml"
        path.write_text(yaml.safe_dump(document, sort_keys=False))
        return path

    def on(self, event, action, times=1):
        """Run shell text when the event comes, the first `times` times."""
        with (self.folder / "hook").open("a") as hook:
            hook.write(f'if [ "$1" = "{event}" ] && [ "$(grep -cx "$1" events)" -le {times} ]; then {action}; fi\n')

    def hold_at(self, event):
        self.on(event, "echo $$ > held; until [ -e go ]; do sleep 0.05; done")

    def wait_until_held(self):
        def tool():
            pid = held.exists() and held.read_text()
            for process in () if pid else self._started[-1:]:
                assert process.poll() is None, f"it ended before its hold: {process.communicate()}"
            return pid

        held = self.folder / "held"
        return int(wait_until(tool, "the run to reach its hold"))

    def let_go(self):
        (self.folder / "go").touch()

    def start(self, *arguments, env=None):
        self._started.append(Forked(arguments, env))
        return self._started[-1]

    def start_on(self, terminal, *arguments):
        command, env = [sys.executable, "-m", "bench", *map(str, arguments)], {**os.environ, "TERM": "xterm"}
        self._started.append(subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=env))
        return self._started[-1]

    def kill_at(self, event, *arguments):
        self.hold_at(event)
        process = self.start(*(arguments or ("run", self.scenario(), "--yes")))
        pid = self.wait_until_held()
        process.send_signal(signal.SIGKILL)
        process.wait()
        return pid

    def close(self):
        self.let_go()
        for process in self._started:
            process.kill()
            process.wait()

    @property
    def values(self):
        return tuple((self.folder / name).read_text() for name in "ab")

    @property
    def events(self):
        return (self.folder / "events").read_text().splitlines()

    @property
    def is_released(self):
        return not list(self.state_dir.glob("lock")) + list(self.state_dir.glob("undo-*"))


def stored_run(number=None):
    with open_store() as store:
        return store.run(number)


def stored_trials(number=1):
    with open_store() as store:
        return [store.trial(trial) for trial in store.trial_ids(number)]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def status(bench_here):
    return json.loads(bench_here("status", "--json").stdout)[-1]


@pytest.fixture
def bed(request, tmp_path):
    """Local, or over SSH when parametrised indirectly with "ssh"."""
    made = Bed(tmp_path, request.getfixturevalue("sshd") if getattr(request, "param", "") == "ssh" else None)
    yield made
    made.close()
