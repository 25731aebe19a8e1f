"""Real fleets of a few hosts. tests/lab/test_fleet.py has the rehearsals with twenty."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path
from threading import Lock

import pytest

from bench.fleet import starting
from bench.fleet.controller import Controller
from bench.fleet.jobs import Job, perform
from bench.model.errors import BenchError
from bench.runner.request import parse_request
from bench.runner.user import User
from bench.scenario.document import read_document
from bench.scenario.given import GivenVars
from bench.store import fleets, open_store
from tests.support.fleet_hosts import TRIALS, Cluster, rehearse, worker_of
from tests.support.waiting import wait_until

WITH_AN_OPTIONAL_WRITER = """name: s
vars: {node: null}
hosts: {node: {ssh: $node}}
workloads:
  main: {tool: fio, host: node, filename: data, rw: write, direct: 0}
  extra: {tool: fio, host: node, filename: data, rw: randwrite, direct: 0, optional: true}
"""


class Agreeing(User):
    can_answer = True

    def confirms(self, question):
        return True


def test_a_fleet_survives_a_lost_host_and_a_killed_controller(hosts_of, bench, monkeypatch):
    hosts = hosts_of(4)
    rehearse(hosts, bench, monkeypatch)
    assert b"hunter2" not in Path(hosts.db).read_bytes()


def test_a_member_that_dask_starts_twice_runs_once(hosts_of, bench, monkeypatch, postgres, tmp_path):
    monkeypatch.setenv("BENCH_HANG_MARGIN", "20m")
    hosts = hosts_of(1)
    hosts.mark("h0", "hold")
    with Cluster(tmp_path, workers=2, threads=1) as cluster:
        hosts.db = postgres.new_database()
        controller = hosts.start("--cluster", cluster.address)
        hosts.wait_until_held(["h0"])
        os.kill(worker_of(hosts, "h0"), signal.SIGKILL)
        assert controller.wait() == 1
    assert "It was started a second time, and its run 1 is interrupted" in hosts.said()
    assert hosts.changed() == [] and hosts.runs()["h0"].trials == hosts.trials_made("h0") < TRIALS


def test_one_plan_one_question_and_one_answer(hosts_of, bench, bench_here):
    hosts = hosts_of(2)
    hosts.all["h1"].run("echo 50 > /proc/sys/net/ipv4/tcp_fin_timeout")
    inventory = hosts.folder / "hosts.ini"
    again = f"[web]\ntwin ansible_ssh_common_args='-F {hosts.folder}/h0/ssh_config'\n"
    inventory.write_text(inventory.read_text() + again)
    assert "Add --yes" in bench(*hosts.words("--limit", "h0"), code=2).stderr
    assert "PostgreSQL URL" in bench_here(*hosts.words("--cluster", "tcp://127.0.0.1:1"), code=2).stderr
    assert not os.path.exists(hosts.db)

    done = bench(*hosts.words("--yes", "--json"))
    assert "On h1, the plan differs:\n  node: net.ipv4.tcp_fin_timeout: 50 -> 30\n" in done.stderr
    assert "twin and h0 are two names for one machine" in done.stderr
    answer = json.loads(done.stdout)
    assert (answer["runs"], answer["label"], answer["exit_code"]) == ([1, 2], "rollout", 0)
    assert [each["member"] for each in answer["members"]] == ["h0", "h1"]

    db = ("--db", hosts.db)
    assert "is complete" in bench_here("resume", "rollout", *db).stderr
    with open_store(hosts.db) as store:
        fleet, held = fleets.named(store, "rollout"), Lock()
        assert store.run(1).seed != store.run(2).seed
    with held:  # as when Dask has lost the answer of a member that has ended
        assert perform(Job("run", replace(fleet, members=()), fleet.members[0], hosts.db), held).code == 0
    assert hosts.trials_made("h0") == TRIALS

    assert "is a fleet" in bench_here("pack", "rollout", *db, code=2).stderr
    bench_here("label", "rollout", "kept", *db)
    assert "2 done" in bench_here("status", "kept", *db).stdout
    bench_here("delete", "kept", "--yes", *db)
    with open_store(hosts.db) as store:
        assert not store.summaries() and not fleets.every(store)


def test_failures_stop_the_fleet(hosts_of, bench):
    hosts = hosts_of(3)
    hosts.mark("h0", "fail")
    assert "The canary failed, so bench started none of the other 2" in bench(*hosts.words("--yes"), code=1).stderr
    assert list(hosts.runs()) == ["h0"]
    # Another host is the canary now. The first then fails again, which is one too many.
    said = bench("resume", "--yes", "--parallel=1", "--max-failed=0", "--db", hosts.db, code=1).stderr
    assert "h1 goes first" in said and "past --max-failed 0" in said
    assert {name: run.status for name, run in hosts.runs().items()} == {"h0": "failed", "h1": "done"}
    assert hosts.changed() == []


def test_a_killed_member_and_a_stopped_one_are_both_put_back(hosts_of, bench, bench_here, monkeypatch):
    monkeypatch.setenv("BENCH_HANG_MARGIN", "20m")
    hosts = hosts_of(3)
    for name in ("h1", "h2"):
        hosts.mark(name, "hold")
    controller = hosts.start()
    hosts.wait_until_held(["h1", "h2"])
    with open_store(hosts.db) as store:
        os.kill(store.run(hosts.runs()["h1"].number).owner.pid, signal.SIGKILL)
    wait_until(lambda: "killed by signal 9" in hosts.said(), "the member's end")
    assert hosts.changed() == ["h2"]
    assert "is still running" in bench("resume", "rollout", "--yes", "--db", hosts.db, code=2).stderr
    for words in (("label", "rollout", "other"), ("delete", "1", "--yes")):
        assert "Fleet rollout is running" in bench_here(*words, "--db", hosts.db, code=2).stderr
    assert "Fleet rollout has stopped" in bench("stop", "--db", hosts.db).stdout
    assert hosts.changed() == [] and controller.wait() == 130


def test_no_other_host_begins_while_the_canary_is_changed(hosts_of, bench, bench_here, monkeypatch):
    monkeypatch.setenv("BENCH_HOST_TIMEOUT", "1s")
    monkeypatch.setenv("BENCH_HANG_MARGIN", "20m")
    hosts = hosts_of(2)
    hosts.mark("h0", "hold")
    controller = hosts.start()
    hosts.wait_until_held(["h0"])
    hosts.cut_off("h0")
    assert controller.wait() == 3
    said = bench_here("resume", "rollout", "--yes", "--db", hosts.db, code=3).stderr
    assert "The canary is not restored" in said and "NOT RESTORED: h0." in said
    assert hosts.trials_made("h1") == 0
    hosts.mark("h0", "hold", on=False)


def test_a_consent_that_brings_back_a_workload_shows_the_plan_again_and_is_asked_again(monkeypatch, capsys):
    Path("data").write_bytes(bytes(1 << 20))
    Path("s.yaml").write_text(WITH_AN_OPTIONAL_WRITER)
    monkeypatch.setattr(Controller, "go", lambda self, plan, is_new: (self._fleet, plan))
    user, given = Agreeing(), GivenVars()
    arguments = (read_document(Path("s.yaml")), given, parse_request(), "local,", None, None, starting.Limits(), "b.db")
    fleet, plan = starting.run(*arguments, user, yes=True)
    first, second = capsys.readouterr().err.split("here is the plan again")
    assert "Workload extra is left out" in first and "extra: fio" in second
    assert fleet.allowed == ["writes"] and not plan.checks["local"].drops_a_workload
    with open_store("b.db", create=True), pytest.raises(BenchError, match="--allow writes"):
        starting.resume(fleet, 0, frozenset(), starting.Limits(), "b.db", User(), yes=True)
