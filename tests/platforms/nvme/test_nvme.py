import json
from pathlib import Path

import pytest

from bench.changes.settings import has_value
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.platforms.nvme.connections import connection_to
from bench.platforms.nvme.finders import job_cpus
from bench.platforms.nvme.queues import trace_queues
from bench.platforms.nvme.storage import NvmeTcp
from bench.system.flows import TcpFlow, parse_rules, parse_sockets, steered_to
from bench.system.nic_queues import count_queues
from bench.system.topology import read_topology
from bench.workloads.fio.target import look_at
from tests.platforms.nvme.initiator import CONTROLLER, NQN, Initiator
from tests.support import knobs
from tests.support.trees import Tree

ALIGN = {"subsystem": NQN, "interface": "fast0"}
QUEUES = "/sys/class/net/fast0/queues"
KEY = "DHHC-1:00:bm90IGEgcmVhbCBrZXk=:"
PUBLISHED = Path(__file__).parents[3] / "docs/published/nvme-tcp-queues.csv"


def chains(host):
    return NvmeTcp().inspect(host).json["nvme_tcp"][0]["queues"]


def test_alignment_mends_every_chain_and_leaves_other_rules(tmp_path):
    host = Initiator(tmp_path, io_queues=3, nic_queues=4)
    found = host.snapshot("/sys", "/proc"), host.text("/rules")
    assert {chain["status"] for chain in chains(host)} == {"unknown"}

    with knobs.applied(host, "nvme_align", ALIGN):
        assert NvmeTcp().inspect(host).lines[4].strip() == (
            "192.0.2.9:4420 > 192.0.2.1:49997 -> NIC queue 2 -> IRQ 102 -> CPU 2 "
            "-> NVMe queue 3 (worker on CPU 2): aligned"
        )
        assert {chain["status"] for chain in chains(host)} == {"aligned"}
        assert host.text("/ntuple") == "on"
        host.put({"/proc/irq/101/smp_affinity_list": "40", f"{QUEUES}/rx-2/rps_cpus": "100,00000000"})
        assert [chain["broken"] for chain in chains(host)] == [
            [],
            ["the IRQ goes to CPU 40, but the worker runs on CPU 1"],
            ["RPS hands the packets to CPU 40"],
        ]

    assert (host.snapshot("/sys", "/proc"), host.text("/rules")) == found
    assert host.text("/ntuple") == "off"


def test_a_rule_whose_flow_has_ended_no_longer_counts_as_in_place(tmp_path):
    host = Initiator(tmp_path, io_queues=1, nic_queues=2)
    (rule,) = [change for change in knobs.find(host, "nvme_align", ALIGN) if change.setting.knob == "ntuple"]
    knobs.write(host, rule.setting, rule.value)
    host.program("ss", "true")
    found = knobs.reading(host, rule.setting)
    assert (found.configured, found.problem) == ("queue 0", "its flow has ended")
    assert not has_value(rule.setting, rule.value, found)

    released = "queue 0, for a flow that has ended"  # as release 0.1.0 journalled it
    knob = knob_named("ntuple")
    assert knob.same(rule.setting, released, "queue 0")
    assert knob.write_command(rule.setting, released) == knob.write_command(rule.setting, "queue 0")


def test_masks_beyond_32_cpus(tmp_path):
    host = Initiator(tmp_path, io_queues=72, nic_queues=72)
    wanted = knobs.wanted(host, "nvme_align", ALIGN)
    masks = {31: "80000000", 32: "1,00000000", 71: "80,00000000,00000000"}
    for queue, mask in masks.items():
        assert wanted[f"{QUEUES}/rx-{queue}/rps_cpus"] == wanted[f"{QUEUES}/tx-{queue}/xps_cpus"] == mask
        assert wanted[f"fast0 IRQ mlx5_comp{queue}@pci:0000:01:00.0"] == str(queue)
        assert wanted[f"fast0 ntuple 192.0.2.9:4420 > 192.0.2.1:{49999 - queue}"] == f"queue {queue}"
    given = {"interface": "fast0", "cpus": "0-71", "queues": "0-31", "spread": "true"}
    assert knobs.wanted(host, "xps", given)[f"{QUEUES}/tx-1/xps_cpus"] == "2,00000002,00000002"
    assert knobs.wanted(host, "rps", given)[f"{QUEUES}/rx-1/rps_cpus"] == "2"
    assert set(knobs.wanted(host, "rps", {"interface": "fast0", "cpus": "none"}).values()) == {"0"}


def test_a_flow_s_own_rule_keeps_its_place(tmp_path):
    host = Initiator(tmp_path, io_queues=1, nic_queues=4)
    host.put({"/rules": "7 192.0.2.9 4420 192.0.2.1 5000 1"})
    given = {"interface": "fast0", "src-ip": "192.0.2.9", "src-port": "4420", "dst-ip": "192.0.2.1", "dst-port": "5000"}
    with knobs.applied(host, "ntuple", {**given, "queue": "3"}):
        assert host.text("/rules") == "7 192.0.2.9 4420 192.0.2.1 5000 3"
    assert host.text("/rules") == "7 192.0.2.9 4420 192.0.2.1 5000 1"
    with pytest.raises(BenchError, match="no receive queue 4"):
        knobs.find(host, "ntuple", {**given, "queue": "4"})


def test_keys_go_from_sysfs_to_the_kernel_and_nowhere_else(tmp_path):
    host = Initiator(tmp_path, io_queues=4, nic_queues=2)
    host.put({f"{CONTROLLER}/dhchap_secret": KEY, f"{CONTROLLER}/dhchap_ctrl_secret": "none"})
    # Deleting takes the controller out of sight. The kernel then notes what it is asked, and refuses.
    (tmp_path / CONTROLLER[1:] / "delete_controller").symlink_to("subsysnqn")
    (change,) = knobs.find(host, "nvme_connection", {"subsystem": NQN, "io_queues": "match"})
    (tmp_path / "dev/options").unlink()
    (tmp_path / "dev/options").symlink_to("/dev/null")
    host.program("tee", "cat > $ROOT/asked; echo 'tee: Connection refused' >&2; exit 1")
    knob = knob_named("nvme_connection")

    for value in (change.value, "4"):
        command = knob.write_command(change.setting, value)
        done = host.run(command, check=False)
        assert "could not connect (Connection refused)" in done.stderr
        assert host.text("/asked") == (
            f"transport=tcp,nqn={NQN},traddr=192.0.2.9,trsvcid=4420,hdr_digest,dhchap_secret={KEY},nr_io_queues={value}"
        )
        assert KEY not in f"{command}{change}{done}"
    assert change.value == "2"
    (kept,) = tmp_path.glob("run/bench-nvme-*")
    assert kept.stat().st_mode & 0o777 == 0o600
    assert knobs.reading(host, change.setting).configured == "none"


@pytest.mark.parametrize("given", [f"options: 'dhchap_secret={KEY}'", f"options: '{KEY}'", f"secret_file: '{KEY}'"])
def test_a_key_typed_into_a_scenario_is_refused_and_not_repeated(given, bench_here, tmp_path):
    step = f"- name: s\n  apply:\n  - nvme_connection:\n      subsystem: '{NQN}'\n      {given}"
    (tmp_path / "s.yaml").write_text(f"name: s\nworkloads:\n  w: {{tool: command, run: 'true'}}\nsteps:\n{step}\n")
    said = bench_here("plan", "s.yaml", code=2).output
    assert "key" in said and KEY[10:-1] not in said


def test_the_proposed_option_and_export_are_used_where_they_exist(tmp_path):
    host = Initiator(tmp_path, io_queues=2, nic_queues=4, cpus="0-2")
    host.put({"/dev/options": "nr_io_queues=%d,match_hw_queues"})
    host.put({"/sys/kernel/debug/block/nvme2c3n1/io_queue_info": "qid=1 cpu=2 src_ip=192.0.2.1 src_port=49999"})
    (change,) = knobs.find(host, "nvme_connection", {"subsystem": NQN, "io_queues": "match"})
    assert change.value == "3 (match_hw_queues)"
    assert "asked=,match_hw_queues " in knob_named("nvme_connection").write_command(change.setting, change.value)
    assert [queue.worker for queue in trace_queues(host, connection_to(host, NQN)).queues] == [2, 1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"/sys/class/nvme/nvme4/subsysnqn": NQN}, "over 2 paths"),
        ({f"{CONTROLLER}/tls_key": "1a2b3c4d"}, "TLS"),
        ({f"{CONTROLLER}/nvme2c3n1/mq/2/cpu_list": "0, 1"}, "write or poll queues"),
        ({f"{CONTROLLER}/subsysnqn": "nqn.other"}, "not connected. Give `address`"),
    ],
)
def test_a_connection_that_could_not_be_made_again_is_refused(files, message, tmp_path):
    host = Initiator(tmp_path, io_queues=2, nic_queues=2)
    host.put(files)
    with pytest.raises(BenchError, match=message):
        knobs.find(host, "nvme_connection", {"subsystem": NQN, "io_queues": "1"})


def test_fio_finds_the_disk_by_subsystem_and_namespace(tmp_path):
    host = Initiator(tmp_path, io_queues=1, nic_queues=1)
    assert look_at(host, f"nvme:{NQN}/1").path == "/dev/nvme2n1"
    assert look_at(host, f"nvme:{NQN}/2").kind == "missing"
    assert look_at(host, f"nvme:{NQN}x/1").kind == "unconnected"


@pytest.mark.parametrize(
    ("channels", "count"), [("RX: 8\nTX: 3\nCombined: n/a", 3), ("RX: 0\nCombined: 6", 6), ("", 2)]
)
def test_a_nic_s_queue_count(channels, count, tmp_path):
    host = Initiator(tmp_path, io_queues=1, nic_queues=2)
    host.program("ethtool", f"echo 'Current hardware settings:\n{channels}'")
    assert count_queues(host, "fast0") == count


def test_jobs_follow_the_kernel_s_grouping_of_cpus(tmp_path):
    topology = read_topology(Tree(tmp_path).processor(8, per_l3=4, threads=2, per_node=4).files)
    assert job_cpus(topology, 4, (6, 1)) == [0, 1, 2, 3]
    assert job_cpus(topology, 4, (6, 12)) == [0, 2, 4, 6]
    assert all(len(set(job_cpus(topology, jobs, (6, 12)))) == jobs for jobs in range(1, 17))


def test_flows_and_wildcard_rules():
    (socket,) = parse_sockets("ESTAB 0 0 [2001:db8::1]:40000 [2001:db8::9]:4420 tos:0x20\n\t cubic bytes_received:7\n")
    assert (str(socket.incoming), socket.received, socket.tos) == ("[2001:db8::9]:4420 > [2001:db8::1]:40000", 7, 32)
    rules = parse_rules(
        "Total 1 rules\n\nFilter: 5\n\tRule Type: TCP over IPv4\n\tSrc IP addr: 192.0.2.0 mask: 0.0.0.255\n"
        "\tDest IP addr: 0.0.0.0 mask: 255.255.255.255\n\tTOS: 0x0 mask: 0xff\n\tSrc port: 4420 mask: 0x0\n"
        "\tDest port: 0 mask: 0xffff\n\tAction: Direct to queue 6\n"
    )
    assert steered_to(rules, TcpFlow("192.0.2.9", 4420, "192.0.2.1", 1)) == 6
    assert steered_to(rules, TcpFlow("192.0.3.9", 4420, "192.0.2.1", 1)) is None
    inverted = "Filter: 1\n\tRule Type: TCP over IPv4\n\tSrc IP addr: 192.0.2.5 mask: 255.255.255.255\n"
    assert not parse_rules(inverted)[0].takes(TcpFlow("192.0.2.9", 4420, "192.0.2.1", 1))
    assert not rules[0].is_exactly(TcpFlow("192.0.2.0", 4420, "0.0.0.0", 0))


def test_the_published_table_gives_its_gain_and_no_verdict(bench_here):
    bench_here("import", PUBLISHED)
    rows = json.loads(bench_here("compare", "nvme-study-32:baseline", "nvme-study-32:aligned", "--json").stdout)["rows"]
    (read,) = [row for row in rows if (row["workload"], row["metric"]) == ("randread", "bandwidth")]
    assert round(1 + read["change"], 2) == 2.39
    assert {(row["verdict"], row["low"], row["n_new"]) for row in rows} == {("inconclusive", None, 1)}
