from pathlib import Path

import pytest

from bench.store import open_store
from bench.workloads.tcp_rr import TcpRr
from tests.support.workloads import job, problems, session, trial, values, wrap_program

SCENARIO = Path(__file__).parents[2] / "scenarios/linux-multiqueue.yaml"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("BENCH_HANG_MARGIN", "5m")


def test_transactions_and_round_trips_come_from_the_window_alone():
    measurement = trial(TcpRr(), job(warmup=0.6, measure=0.6, interval=0.2, sockets=3, size=1), session())
    found = values(measurement)
    assert set(found) == {"transactions", "latency_mean", "latency_p50", "latency_p99", "latency_p999"}
    assert {sample.warmup for sample in measurement.samples} == {True, False}
    window = measurement.raw_output.partition('"jobname" : "bench-measure"')[2]
    assert f'"iops" : {found["transactions"]:f}' in window
    # A socket has at most one request under way.
    assert 0 < found["transactions"] * found["latency_mean"] / 1e6 <= 3.05


def test_both_ends_outlive_a_write_to_a_closed_connection(tmp_path, monkeypatch):
    # fio's goodbye has 8 bytes. A listener that reads less at a time answers it, after the client has left.
    wrap_program(tmp_path, monkeypatch, "fio", "--ioengine=net", 'kill -s PIPE $$; exec $real "$@"')
    assert values(trial(TcpRr(), job(sockets=3, size=1), session()))["transactions"] > 0


def test_a_client_that_cannot_connect_fails_the_trial(tmp_path, monkeypatch):
    script = "echo 'fio: pid=1, err=111/file:engines/net.c, func=connect, error=Connection refused'; exit 1"
    wrap_program(tmp_path, monkeypatch, "fio", "--hostname", script)
    measurement = trial(TcpRr(), job(), session())
    assert "Connection refused" in measurement.error and "reaches ports" in measurement.error
    assert not measurement.metrics


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"sockets": 0}, "from 1 to 1000"),
        ({"socket": 5}, "sockets"),
        ({"size": "2M"}, "1 byte to 1M"),
        ({"server_address": "--exec_prerun=x"}, "not a host name"),
        ({"port": 65500, "sockets": 150}, "two ports per socket"),
    ],
)
def test_bad_options(options, text):
    (problem,) = problems(TcpRr(), job(**options)).values()
    assert text in problem


def test_the_linux_scenario_runs_the_study_s_sockets_between_two_hosts(two_hosts, bench_here):
    client, server = two_hosts
    for host in two_hosts:
        host.run("ethtool -L test0 rx 1 tx 1")
    given = {"client": client.destination, "server": server.destination, "server_nic": "test0", "counts": 4}
    words = [SCENARIO, "--quick", "--warmup=0", "--measure=1s", *(f"--set={name}={it}" for name, it in given.items())]
    bench_here("run", *words, "--yes", "--allow=restarts")

    store = open_store("results/bench.db")
    work = store.trials(1).query("metric in ('throughput', 'transactions') and status == 'ok' and value > 0")
    loads = ("protocol=tcp streams=28", "protocol=tcp_rr sockets=150")
    assert set(zip(work.state, work.load, strict=True)) == {
        (it, load) for it in ("baseline", "queues-4") for load in loads
    }
    changed = {(each.host, each.key) for each in store.run(1).states[-1].settings if each.status == "changed"}
    assert changed == {(host, f"test0 channels {side}") for host in ("client", "server") for side in ("rx", "tx")}
    assert server.run("ls /sys/class/net/test0/queues").split() == ["rx-0", "tx-0"]
    assert server.run("ss -Hltn") == ""
