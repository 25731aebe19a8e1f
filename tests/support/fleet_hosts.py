"""Hosts of our own for a fleet: network namespaces behind real sshd, with an Ansible inventory and a real sysctl."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bench.store import fleets, open_store
from tests.support.namespaces import NamespaceHost, NoNamespaces
from tests.support.sshd import free_port
from tests.support.waiting import wait_until

SYSCTL = "/proc/sys/net/ipv4/tcp_fin_timeout"
TRIALS = 6
SCENARIO = """name: rollout
vars: {node: null, folder: null, gain: 2}
hosts: {node: {ssh: $node}}
warmup: 0
measure: 0.1
rounds: 3
telemetry: off
workloads:
  w: {tool: command, host: node, run: sh $folder/trial $gain}
steps:
  - name: shorter
    host: node
    apply:
      - sysctl: {net.ipv4.tcp_fin_timeout: 30}
"""
# A host with a `hold` file waits in a changed state, once it has finished two trials.
_TRIAL = f"""cd "$(dirname "$0")/$(uname -n)"
gain=$1; [ $(cat {SYSCTL}) = 30 ] || gain=1
[ ! -e fail ] || exit 1
if [ $gain != 1 ] && [ $(wc -l < trials) -ge 2 ]; then while [ -e hold ]; do echo > held; sleep 0.2; done; fi
echo >> trials; echo "$(uname -n)" >> ../order
echo "{{\\"throughput\\": $((gain * 1000 + $(wc -l < trials)))}}"
"""


class Hosts(contextlib.ExitStack):
    def __init__(self, folder, count, scenario=SCENARIO):
        super().__init__()
        self.folder, self.all = Path(folder), {}
        self.db = str(self.folder / "bench.db")
        for name in (f"h{number}" for number in range(count)):
            self.all[name] = self.enter_context(contextlib.closing(NamespaceHost(folder, name, "198.18.0.1")))
            self.all[name].run(f"echo 60 > {SYSCTL}")
            self.mark(name, "trials")
        (self.folder / "trial").write_text(_TRIAL)
        (self.folder / "fleet.yaml").write_text(scenario)
        lines = [f"{name} ansible_ssh_common_args='-F {self.folder / name}/ssh_config'" for name in self.all]
        shared = f"[all:vars]\nansible_host=test-host\nfolder={self.folder}\nansible_become_password=hunter2-unused\n"
        (self.folder / "hosts.ini").write_text("\n".join(["[web]", *lines, shared]))

    def words(self, *more):
        return ["fleet", self.folder / "fleet.yaml", "-i", self.folder / "hosts.ini", "--db", self.db, *more]

    def start(self, *more):
        """The controller, in the background."""
        with (self.folder / "said").open("w") as said:
            command = [sys.executable, "-m", "bench", *map(str, self.words("--yes", *more))]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def said(self):
        return (self.folder / "said").read_text()

    def mark(self, name, what, *, on=True):
        (self.folder / name / what).touch() if on else (self.folder / name / what).unlink(missing_ok=True)

    def wait_until_held(self, names):
        wait_until(lambda: all((self.folder / name / "held").exists() for name in names), "the holds", 300)

    def changed(self):
        return [name for name, host in self.all.items() if host.run(f"cat {SYSCTL}") != "60"]

    def trials_made(self, name):
        return len((self.folder / name / "trials").read_text())

    def runs(self):
        with open_store(self.db) as store:
            return fleets.member_runs(store, fleets.every(store)[-1])

    def cut_off(self, name):
        """No new login, and those that it has are ended."""
        (self.folder / name / "client_key.pub").rename(self.folder / name / "away")
        network = os.readlink(f"/proc/{self.all[name].pid}/ns/net")
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(process / "ns/net") == network and (process / "comm").read_text().startswith("sshd"):
                    os.kill(int(process.name), signal.SIGKILL)

    def bring_back(self, name):
        (self.folder / name / "away").rename(self.folder / name / "client_key.pub")


@pytest.fixture
def hosts_of(tmp_path):
    """`hosts_of(3)` makes three."""
    with contextlib.ExitStack() as stack:

        def make(count, **options):
            try:
                return stack.enter_context(Hosts(tmp_path / "hosts", count, **options))
            except NoNamespaces as reason:
                pytest.skip(str(reason))

        yield make


class Cluster(contextlib.ExitStack):
    """Dask's real scheduler and workers, on loopback."""

    def __init__(self, folder, workers, threads):
        super().__init__()
        self.address, self._folder = f"tcp://127.0.0.1:{free_port()}", Path(folder)
        self._start("scheduler", "--host", self.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        options = ("--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        self.workers = [self._start("worker", self.address, *options, f"--nthreads={threads}") for _ in range(workers)]
        log = self._folder / "dask.log"
        wait_until(lambda: log.read_text().count("Registered to:") == workers, "Dask's workers")

    def _start(self, program, *arguments):
        with (self._folder / "dask.log").open("a") as log:
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments]
            process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, "TMPDIR": str(self._folder)})
        self.callback(process.wait)
        self.callback(process.kill)
        return process


def worker_of(hosts, name):
    with open_store(hosts.db) as store:
        pid = store.run(hosts.runs()[name].number).owner.pid
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def rehearse(hosts, bench, monkeypatch, cluster=None):
    """h1 is unreachable and h2 is lost in mid-run. Then a worker and the controller are killed, with hosts changed."""
    monkeypatch.setenv("BENCH_HOST_TIMEOUT", "2s")
    monkeypatch.setenv("BENCH_HANG_MARGIN", "20m")
    db, held = ("--db", hosts.db), list(hosts.all)[2:]
    hosts.cut_off("h1")
    for name in held:
        hosts.mark(name, "hold")
    controller = hosts.start("--label", "big", *(("--cluster", cluster.address) if cluster else ()))
    hosts.wait_until_held(held)
    assert hosts.changed() == held
    assert "Left out: h1: node: cannot be reached" in hosts.said()
    assert (hosts.folder / "order").read_text().split()[:TRIALS] == ["h0"] * TRIALS

    hosts.cut_off("h2")
    wait_until(lambda: "h2: not restored" in hosts.said(), "the lost host's member to give up", 300)
    if cluster:
        os.kill(worker_of(hosts, held[-1]), signal.SIGKILL)
        wait_until(lambda: f"{held[-1]}: failed" in hosts.said(), "Dask to start the member again", 300)
        assert "It was started a second time" in hosts.said() and held[-1] not in hosts.changed()
    controller.kill()
    controller.wait()
    wait_until(lambda: all(run.status != "running" for run in hosts.runs().values()), "the members to stop", 300)
    assert hosts.changed() == ["h2"]
    assert {name: run.trials for name, run in hosts.runs().items()} == {
        name: hosts.trials_made(name) for name in hosts.all if name != "h1"
    }
    assert "NOT RESTORED: h2." in bench("status", "big", *db).stdout
    assert "NOT RESTORED: h2." in bench("restore", "big", *db, code=3).stderr

    for name in held:
        hosts.mark(name, "hold", on=False)
    hosts.bring_back("h1")
    hosts.bring_back("h2")
    bench("resume", "big", "--yes", *db)
    assert hosts.changed() == []
    listed = json.loads(bench("list", "--json", *db).stdout)
    assert sorted((it["member"], it["label"], it["status"], it["restored"], it["trials"]) for it in listed) == sorted(
        (name, "big", "done", True, TRIALS) for name in hosts.all
    )
    # The lost host finished the trial that it was held in, with nobody there to hear of it.
    assert all(hosts.trials_made(name) == TRIALS for name in hosts.all if name != "h2")
