import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from bench.formats.documents import find_documents
from bench.formats.iperf3.transfer import Traffic, TrafficInterval, Transfer
from bench.hosts import HostSpec, LocalHost, open_host
from bench.model.errors import BenchError
from bench.workloads.iperf3.window import Window
from bench.workloads.iperf3.workload import Iperf3
from tests.support.sshd import free_port
from tests.support.waiting import wait_until
from tests.support.workloads import blockers, job, problems, session, trial, values, wrap_program

CPU = min(os.sched_getaffinity(0))


def listening(port):
    return re.findall(rf"(\w+):{port:04X} 0+:0000 0A", Path("/proc/net/tcp").read_text())


def test_stored_values_are_the_receivers_totals_without_the_warmup():
    result = trial(Iperf3(), job(bitrate="50M", parallel=2, warmup=1, measure=1, interval=0.5), session())
    raw = json.loads(result.raw_output)
    assert raw["start"]["test_start"]["omit"] == 1
    assert values(result, "forward") == {
        "throughput": raw["end"]["sum_received"]["bits_per_second"],
        "retransmits": raw["end"]["sum_sent"]["retransmits"],
    }
    theirs = [interval["sum"] for interval in raw["server_output_json"]["intervals"]][: len(result.samples)]
    assert [(sample.values["throughput"], sample.warmup) for sample in result.samples] == [
        (interval["bits_per_second"], interval["omitted"]) for interval in theirs
    ]
    assert {sample.warmup for sample in result.samples} == {True, False}
    assert "--bind 127.0.0.1" in result.command


def test_a_known_rate_is_measured():
    """An iperf3 that has to wait for a CPU as its window ends falls short, so it may try again."""
    for rate in (100, 200):
        trials = (trial(Iperf3(), job(bitrate=f"{rate}M", length="8K", measure=1), session()) for _ in range(10))
        assert any(values(each)["throughput"] == pytest.approx(rate * 1e6, rel=0.015) for each in trials)


def test_a_fraction_of_a_second_is_cut_from_the_receivers_intervals():
    result = trial(Iperf3(), job(bitrate="20M", length="8K", reverse="yes", warmup=0.3, measure=0.4), session())
    counted = [sample for sample in result.samples if not sample.warmup]
    intervals = [interval["sum"] for interval in json.loads(result.raw_output)["intervals"]]
    inside = intervals[len(result.samples) - len(counted) : len(result.samples)]
    expected = 8 * sum(interval["bytes"] for interval in inside) / sum(interval["seconds"] for interval in inside)
    assert values(result, "reverse")["throughput"] == pytest.approx(expected)
    assert result.samples[0].warmup


def test_a_warmup_beyond_iperf3s_limit_is_left_out_by_bench():
    window = Window.fitted(300, 10, 1, own_server=True)
    assert window.arguments() == ["--time", "310", "--interval", "1"]
    rates = [1e6] * 300 + [5e6] * 10
    received = [TrafficInterval("forward", Traffic(1, rate), False, True) for rate in rates]
    sent = [TrafficInterval("forward", Traffic(1, 9e9, retransmits=2), False, False) for _ in rates]
    sliver = TrafficInterval("forward", Traffic(0.001, 9e12), False, True)
    cut = window.cut(Transfer("tcp", 1, {"forward": Traffic(310, 1.1e6, 620)}, [*sent, *received, sliver]))
    assert cut.totals == {"forward": Traffic(10, 5e6, 20)}
    assert [sample.warmup for sample in cut.samples()] == [True] * 300 + [False] * 10


@pytest.mark.parametrize("warmup", [2, 0.5])
def test_udp_loss_is_the_receivers_inside_the_window(warmup):
    lossy = job(udp="on", bitrate="200M", length=1400, window="4k", warmup=warmup, measure=1, interval=0.5)
    result = trial(Iperf3(), lossy, session())
    server = json.loads(result.raw_output)["server_output_json"]
    inside = [
        each["sum"] for each, sample in zip(server["intervals"], result.samples, strict=False) if not sample.warmup
    ]
    counted = [server["end"]["sum"]] if warmup == 2 else inside
    expected = 100 * sum(each["lost_packets"] for each in counted) / sum(each["packets"] for each in counted)
    assert values(result)["loss"] == pytest.approx(expected)


def test_udp_in_both_directions_has_loss_and_jitter():
    result = trial(Iperf3(), job(udp="on", bidir="on", bitrate="5M", length=1000, measure=1), session())
    raw = json.loads(result.raw_output)
    ends = {"forward": raw["server_output_json"]["end"], "reverse": raw["end"]}
    for direction, key in (("forward", "sum_received"), ("reverse", "sum_received_bidir_reverse")):
        end = ends[direction]
        assert values(result, direction) == {
            "throughput": end[key]["bits_per_second"],
            "jitter": end[key]["jitter_ms"] * 1000,
            "loss": pytest.approx(end[key]["lost_percent"]),
        }


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_cpu_set_is_one_pinned_process_on_each_summed(tmp_path, monkeypatch):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    note = f'echo "$1 $(grep Cpus_allowed_list /proc/$$/status | cut -f2)" >> {tmp_path}/pins; exec $real "$@"'
    tool = Iperf3()
    both = job(client_cpu=f"{cpus[0]},{cpus[1]}", server_cpu=cpus[1], bitrate="10M", zerocopy=1, measure=1)
    wrap_program(tmp_path, monkeypatch, "iperf3", "--port", note)
    result = tool.run(both, session())
    pins = sorted((tmp_path / "pins").read_text().splitlines())
    assert pins == sorted([f"--client {cpus[0]}", f"--client {cpus[1]}", *[f"--server {cpus[1]}"] * 2])
    rates = [each["end"]["sum_received"]["bits_per_second"] for each in find_documents(result.raw_output).documents]
    assert len(rates) == 2
    assert values(result)["throughput"] == sum(rates)
    assert tool.load(both) == "protocol=tcp streams=2"


@pytest.mark.parametrize("far_end", ["client", "server"])
def test_either_end_may_be_behind_ssh(sshd, far_end):
    far = open_host(HostSpec("far", sshd.destination))
    result = trial(Iperf3(), job(**{far_end: "far"}, bitrate="10M", measure=1), session(hosts=[far]))
    far.close()
    assert values(result)["throughput"] > 0


@pytest.mark.skipif(not shutil.which("ksh"), reason="needs ksh")
def test_it_starts_under_ksh_without_proc_or_gnu_tools(tmp_path, monkeypatch):
    """As on AIX: sh is ksh, sleep takes whole seconds, and only netstat lists the sockets, with a dot before a port."""

    class Aix(LocalHost):
        system = "AIX"

        def _launch(self, script, *, stdin, **how):
            return super()._launch(script, stdin=stdin.replace(b"/proc/", b"/absent/"), **how)

    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "sh").symlink_to(shutil.which("ksh"))
    for program in ("iperf3", "awk", "sleep"):
        (folder / program).symlink_to(shutil.which(program))
    (folder / "netstat").write_text(
        "#!/bin/sh\nwhile read -r _ near _ state _; do\n"
        '  [ $state = 0A ] && echo "tcp4  0  0  127.0.0.1.$((0x${near#*:}))  *.*  LISTEN"\ndone < /proc/net/tcp\n'
    )
    (folder / "netstat").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    lent = session(hosts=[Aix()])
    assert values(trial(Iperf3(), job(client_cpu="none", server_cpu="none", bitrate="5M", measure=1), lent))
    assert "cannot pin" in blockers(Iperf3(), job(client_cpu=0), lent)


def test_an_existing_server_is_used_and_left_running():
    port = free_port()
    existing = job(existing_server="127.0.0.1", port=port, bitrate="10M", measure=1)
    assert "Connection refused" in trial(Iperf3(), existing, session()).error
    with subprocess.Popen(["iperf3", "-s", "-B", "127.0.0.1", "-p", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: listening(port), "iperf3 to listen")
            result = trial(Iperf3(), existing, session())
            assert server.poll() is None
        finally:
            server.kill()
    assert values(result)["throughput"] == json.loads(result.raw_output)["end"]["sum_received"]["bits_per_second"]
    assert len(result.samples) == 1


def test_a_server_that_dies_fails_the_trial_with_iperf3s_reason(tmp_path, monkeypatch):
    port = free_port()
    streaming = f'[ $(grep -c ":{port:04X}.* 01 " /proc/net/tcp) -ge 4 ]'
    dies = f'$real "$@" & until {streaming}; do sleep 0.1; done; kill -9 $!'
    wrap_program(tmp_path, monkeypatch, "iperf3", "--server", dies)
    result = Iperf3().run(job(port=port, bitrate="1M", measure=30), session())
    assert re.search("iperf3 failed: .*(control socket|unable to)", result.error)
    assert not result.metrics


def test_a_client_that_fails_leaves_no_server():
    port = free_port()
    result = Iperf3().run(job(port=port, congestion="absent", measure=1), session())
    assert "congestion" in result.error.lower()
    assert not listening(port)


def test_what_the_host_lacks_blocks():
    assert "CPU 8000 does not exist" in blockers(Iperf3(), job(client_cpu=CPU, server_cpu=8000), session())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in blockers(Iperf3(), job(port=taken.getsockname()[1]), session())


@pytest.mark.parametrize(
    "options",
    [
        {"file": "other"},
        {"logfile": "other"},
        {"logf": "other"},
        {"time": 5},
        {"bitrate": "1M --logfile other"},
        {"bitrate": "100Mbit"},
        {"parallel": 129},
        {"server_address": "--daemon"},
        {"client_cpu": "a"},
        {"udp": "perhaps"},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_by_name(options):
    assert list(problems(Iperf3(), job(**options))) == list(options)


def test_options_that_contradict_each_other_are_refused():
    assert "cannot be paired" in problems(Iperf3(), job(client_cpu="0-1", server_cpu="2-4"))["server_cpu"]
    assert "not both" in problems(Iperf3(), job(reverse=1, bidir=1))["reverse"]
    assert "a day at most" in problems(Iperf3(), job(warmup=600, measure=86000))[""]


@pytest.fixture
def link_down_for(tmp_path, monkeypatch):
    """Real pings, each in a namespace of its own, whose link of MTU 1500 is down for the first so many."""
    if not shutil.which("ping"):
        pytest.skip("needs ping")
    if subprocess.run(["unshare", "-rn", "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")

    def wrap(pings):
        count = f'echo >> "$0.calls"; [ $(wc -l < "$0.calls") -gt {pings} ] && link=up || link=down'
        inside = """link=$link exec unshare -rn sh -c 'ip link set lo $link mtu 1500; exec "$0" "$@"' $real "$@" """
        wrap_program(tmp_path, monkeypatch, "ping", "-M", f"{count}; {inside}")

    return wrap


@pytest.mark.parametrize("pings", [0, 1, 3])
def test_the_path_is_checked_with_an_unfragmented_packet_once_the_link_is_back(link_down_for, pings):
    link_down_for(pings)
    Iperf3().prepare(job(path_mtu=1500), session())
    with pytest.raises(BenchError, match=r"does not carry unfragmented packets of 1501 bytes .*too long"):
        Iperf3().prepare(job(path_mtu=1501), session())


def test_a_link_that_stays_down_is_not_blamed_on_the_mtu(link_down_for, monkeypatch):
    link_down_for(1000)
    monkeypatch.setattr("bench.workloads.iperf3.path_mtu._LINK_SECONDS", 1)
    with pytest.raises(BenchError, match=r"answers no ping .*unreachable"):
        Iperf3().prepare(job(path_mtu=1500), session())
