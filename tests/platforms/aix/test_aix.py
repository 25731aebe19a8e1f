import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench.changes.settings import has_value
from bench.hosts import HostSpec, open_host
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.platforms.aix import parsing as aix
from bench.store import open_store
from tests.support import knobs
from tests.support.aix import Partition
from tests.support.waiting import wait_until

SCENARIO = Path(__file__).parents[3] / "scenarios/aix-multiqueue.yaml"
FOUR_QUEUES = {"device": "ent1", "queues_rx": "4"}


@pytest.fixture
def partition(tmp_path):
    if not shutil.which("ksh"):
        pytest.skip("ksh is not installed")
    with contextlib.ExitStack() as stack:

        def start(name, address):
            started = Partition(tmp_path / name, address).start()
            stack.callback(started.stop)
            started.host = stack.enter_context(contextlib.closing(open_host(HostSpec(name, started.destination))))
            return started

        yield start


def test_the_scenario_outlasts_a_connection_dropped_in_mid_change(partition, bench):
    client, server = partition("client", "127.0.1.1"), partition("server", "127.0.1.2")
    found = client.snapshot(), server.snapshot()
    given = {"client": client.destination, "server": server.destination, "server_adapter": "ent1", "sockets": 3}
    given |= {"streams": 2, "pairs": "tx12-rx4,tx18-rx6"}
    words = [SCENARIO, "--quick", "--yes", "--allow=restarts", *(f"--set={name}={it}" for name, it in given.items())]

    server.put({"pause": ""})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bench, "run", *words, env={"BENCH_HANG_MARGIN": "5m"})
        try:
            wait_until(lambda: (server.files / "paused").exists() or running.done(), "a chdev", seconds=500)
            detached = not (server.files / "en1.flags").exists()
            server.cut_connections()
        finally:
            (server.files / "pause").unlink()
        done = running.result()

    assert detached
    assert "tx18-rx6 is left out: ent1 on client allows queues_tx 0...64 (+4)" in done.stderr
    assert (client.snapshot(), server.snapshot()) == found
    assert client.text("unknown") == server.text("unknown") == ""
    assert not list(server.state_dir.iterdir())
    store = open_store("results/bench.db")
    trials = store.trials(1)
    assert set(trials.status) == {"ok"}
    assert {"throughput", "transactions"} <= set(trials.query("state == 'tx12-rx4'").metric)
    # The stand-in's lparstat reports a core more for each receive queue.
    cpu = trials.query("metric == 'cpu'")
    assert set(zip(cpu.state, cpu.value, strict=True)) == {
        *((state, 1.25) for state in ("as-found", "baseline", "new-pools")),
        ("tx12-rx4", 5.25),
    }
    assert set(cpu.host) == {"client", "server"}
    assert set(store.telemetry(1).query("name == 'drops'").value) == {3}
    assert "AIX 7300-03-00-2446" in json.dumps(store.run(1).environment)


def test_the_interface_comes_back_when_chdev_fails_or_was_never_reached(partition):
    lpar = partition("lpar", "127.0.1.1")
    lpar.put({"en1.state": "down"})  # configured by hand only, which must not become permanent
    found = lpar.snapshot()
    (change,) = knobs.find(lpar.host, "aix_device", FOUR_QUEUES)

    lpar.put({"broken": ""})
    with pytest.raises(BenchError, match="0514-040"):
        knobs.write(lpar.host, change.setting, "4")
    assert lpar.snapshot() == found

    lpar.run("ifconfig en1 down detach")
    assert not has_value(change.setting, "0", knobs.reading(lpar.host, change.setting))
    knobs.write(lpar.host, change.setting, "0")
    assert lpar.snapshot() == found

    released = "0 but its interface is not as it was"  # as release 0.1.0 journalled it
    (lpar.files / "broken").unlink()
    knobs.write(lpar.host, change.setting, "4")
    knobs.write(lpar.host, change.setting, released)
    assert has_value(change.setting, released, knobs.reading(lpar.host, change.setting))
    assert lpar.snapshot() == found


def test_what_cannot_be_changed_safely_is_refused(partition):
    lpar = partition("lpar", "127.0.1.1")
    refusals = {
        "en0 carries bench's own connection": {**FOUR_QUEUES, "device": "ent0"},
        r"does not allow queues_rx = 6. It has 0...32 \(\+4\)": {**FOUR_QUEUES, "queues_rx": "6"},
        "no attribute queue_rx.*queues_rx": {"device": "ent1", "queue_rx": "4"},
        "vlan_id of ent1 cannot be set": {"device": "ent1", "vlan_id": "4"},
        "shows no device ent9": {**FOUR_QUEUES, "device": "ent9"},
    }
    for message, given in refusals.items():
        with pytest.raises(BenchError, match=message):
            knobs.find(lpar.host, "aix_device", given)
    lpar.put({"ent5.adapter_names": "ent1,ent2"})
    assert [each.blocks for each in knobs.findings(lpar.host, "aix_device", FOUR_QUEUES) if "ent5" in each.text] == [
        True
    ]
    assert "detach" not in lpar.text("log")


@pytest.mark.parametrize("given", [{}, {"queues_rx": "4; reboot"}, {"a b": "4"}, {"queues": "12/4"}, {"device": "en0"}])
def test_arguments_are_plain_words(given):
    with pytest.raises(ValueError):
        knob_named("aix_device").arguments.model_validate({"device": "ent1", **given})


@pytest.mark.parametrize(
    ("configuration", "table", "cores"),
    [
        ("type=Shared smt=On lcpu=4", "%user %sys %wait %idle physc\n--- ---\n9 1 0 90 0.50\n9 1 0 90 1.50", 1),
        ("type=Dedicated smt=4 lcpu=16", "%user %sys %wait %idle\n--- ---\n30.0 20.0 5.0 45.0", 2),
        ("type=Shared smt=4 lcpu=16", "%user %sys %wait %idle physc\n--- ---", None),
        ("", "lparstat: not found", None),
    ],
)
def test_busy_cores(configuration, table, cores):
    assert aix.parse_busy_cores(f"\nSystem configuration: {configuration}\n\n{table}\n") == cores


@pytest.mark.parametrize(
    ("row", "arguments"),
    [
        ("default 10.0.0.1 UG", "default 10.0.0.1"),
        ("10.2.4/22 10.0.0.1 UG", "-net 10.2.4.0 -netmask 255.255.252.0 10.0.0.1"),
        ("172.16 10.0.0.9 U", "-net 172.16.0.0 -netmask 255.255.0.0 10.0.0.9 -interface"),
        ("10.7.7.7 10.0.0.1 UGH", "-host 10.7.7.7 10.0.0.1"),
        ("2001:db8::/64 fe80::1 UG", "-inet6 -net 2001:db8::/64 fe80::1"),
    ],
)
def test_a_route_is_added_as_it_was_listed(row, arguments):
    (route,) = aix.parse_routes(f"Route Tree for Protocol Family 2 (Internet):\n{row}   0   12 en1   -   -\n")
    assert " ".join(route.arguments()) == arguments


def test_routes_that_the_kernel_makes_are_left_to_it():
    rows = ("10.0.0.255 10.0.0.9 UHSb", "10.5.5.5 10.0.0.1 UGHW", "fe80::/64 link#2 UC", "default 10.0.0.1 UG")
    routes = aix.parse_routes("".join(f"{row}   0   12 en1   -   -\n" for row in rows))
    assert [route.is_configured for route in routes] == [False, False, False, True]
