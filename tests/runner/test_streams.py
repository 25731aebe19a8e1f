import os

import pytest

from bench import open_results
from bench.analysis.causes import explain
from bench.analysis.run_data import RunData
from bench.discovery import all_finders
from bench.hosts import HostSpec, open_host
from bench.model.errors import BenchError
from tests.support.streams import by_cpu, stream_scenario

CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def between(two_hosts, name, folder):
    client, server = two_hosts
    return stream_scenario(name, folder, client.destination, server.destination, server.interface)


@needs_two_cpus
def test_the_shipped_scenario_between_two_namespaces(bench_here, two_hosts, tmp_path):
    # Namespaces have no IRQs of their own: the lab rehearses that step.
    brief = ("--skip", "irq-affinity", "--rounds", 1, "--warmup", 0, "--measure", 1)
    bench_here("run", *between(two_hosts, "100gbe-single-stream", tmp_path), *brief, "--yes", "--allow", "restarts")
    assert [host.run("cat /sys/class/net/test0/mtu") for host in two_hosts] == ["1500", "1500"]

    with open_results() as results:
        trials, telemetry, run = results.trials(), results.telemetry(), results.store.run(1)
    rates = trials[trials.metric == "throughput"]
    assert list(rates.state) == ["baseline", "jumbo-frames", "pinning", "two-streams"] and (rates.value > 0).all()
    assert rates.load.iloc[-1] == "protocol=tcp streams=2"
    assert run.vars["server_address"] == two_hosts[1].address
    for host in ("client", "server"):
        assert by_cpu(telemetry, "pinning", host, "busy").sum() > 0
        assert set(telemetry[(telemetry.host == host) & (telemetry.name == "drops")].device) == {"test0"}
        assert next(each for each in run.environment[host]["doctor"] if each["check"] == "mtu")["status"] == "fine"


def test_traffic_must_cross_the_nic_that_is_tuned(two_hosts):
    server = two_hosts[1]
    server.run("ip link add other0 type veth peer name bare0 && ip address add 198.18.1.2/24 dev other0")
    host = open_host(HostSpec("server", server.destination))

    def find(name, known, **arguments):
        finder = all_finders()[name]
        return finder.find(host, finder.arguments(**arguments), known, {})

    assert find("nic_address", {}, interface="other0", address="a").values == {"a": "198.18.1.2"}
    for found in (
        find("nic_address", {"a": server.address}, interface="other0", address="a"),
        find("nic_towards", {"n": "other0"}, interface="n", address=two_hosts[0].address),
    ):
        assert found.findings[0].blocks and "would cross test0, not other0" in found.findings[0].text
    with pytest.raises(BenchError, match="bare0 shows no address"):
        find("nic_address", {}, interface="bare0", address="a")
    with pytest.raises(BenchError, match="own address"):
        find("nic_towards", {}, interface="n", address=server.address)
    host.close()


@needs_two_cpus
def test_telemetry_tells_one_core_from_two_and_the_explanation_names_it(bench_here, tmp_path):
    first, second = CPUS[:2]
    (tmp_path / "cores.yaml").write_text(
        "name: cores\nworkloads:\n"
        f"  stream: {{tool: iperf3, client: local, server: local, client_cpu: {first}, server_cpu: {first}}}\n"
        "warmup: 0\nmeasure: 1s\nrounds: 6\n"
        f"steps:\n  - {{name: apart, with: {{stream: {{server_cpu: {second}}}}}}}\n"
    )
    bench_here("run", "cores.yaml", "--yes")
    with open_results() as results:
        telemetry = results.telemetry()
        run = RunData(results.store.run(1), results.trials(), telemetry=lambda: telemetry)

    assert by_cpu(telemetry, "baseline", "local", "tool").idxmax() == first
    assert set(by_cpu(telemetry, "apart", "local", "tool").index) == {first, second}
    # As if one state's trials had fallen into these two groups, which a busy machine's rates need not do.
    groups = [sorted(set(telemetry[telemetry.state == state].trial)) for state in ("baseline", "apart")]
    together, apart = explain(run, "baseline", run.headline_series("baseline")[0], groups).causes
    assert together[0].startswith("both ends shared one core")
    assert apart[0].startswith("the two ends ran on separate cores")
