"""Real iperf3 tests on loopback. Each is run once, and imported in every form that it printed."""

import json
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bench.formats.base import Result, Unusable
from bench.formats.recognition import read_output
from bench.model.records import Metric
from bench.results.importing.arranging import arrange
from bench.results.importing.batch import Source
from tests.support.recorded import recorded
from tests.support.sshd import free_port
from tests.support.waiting import wait_until

LOSSY = "-u -b 100M -l 1400 -w 4k"  # the small buffer overflows


def run(client, server="", log=None):
    """The client's and the server's output."""
    port = free_port()
    serve = ["iperf3", "-s", "-1", "-B", "127.0.0.1", "-p", str(port), *server.split()]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text(), "iperf3 to listen")
            command = ["iperf3", "-c", "127.0.0.1", "-p", str(port), "-t", "1", *client.split()]
            done = subprocess.run(command, stdout=log or subprocess.PIPE, text=True, check=True, timeout=60)
            return done.stdout, process.communicate(timeout=60)[0]
        finally:
            process.kill()


def at_once(jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: run(*job), jobs))


def imported(*texts):
    texts = [text if isinstance(text, str) else json.dumps(text) for text in texts]
    return arrange([Source(f"file{nth}", str(nth), text, read_output(text)) for nth, text in enumerate(texts)], "x")


def one(*texts):
    """The values of the one trial that the texts make, its load, and the warnings."""
    record, (trial,) = imported(*texts)
    values = {(metric.direction, metric.name): metric.value for metric in trial.measurement.metrics}
    return values, trial.load, " ".join(record.warnings)


def places(*texts):
    return sorted((trial.point, trial.round) for trial in imported(*texts)[1])


def as_stream(document):
    events = [("start", document["start"]), *(("interval", each) for each in document["intervals"])]
    events += [(key, document[key]) for key in ("server_output_json", "server_output_text", "end") if key in document]
    return "".join(json.dumps({"event": event, "data": data}) + "\n" for event, data in events)


def random_job(seed):
    """The client prints JSON or text and the server the other, so that one test is there in both."""
    pick = random.Random(seed).choice
    options = ["-u" * (seed // 2 % 2), ["", "-R", "--bidir"][seed % 3], f"-P {pick([1, 2, 3])} -b {pick([2, 5, 9])}M"]
    options += [f"-l {pick([512, 1000, 1400])}", pick(["", "-O 1"]), pick(["", "-i 0.5"])]
    text = " ".join([pick(["", "-V"]), pick(["", "--timestamps"]), pick(["", "-f k", "-f K"])])
    options += [pick(["", "-T title"]), pick(["", "--get-server-output"])]
    return (" ".join([*options, "-J"]), text) if seed % 2 else (" ".join([*options, text]), "-J")


@pytest.fixture(scope="module")
def random_outputs():
    return [output for first in (0, 6) for output in at_once([random_job(first + nth) for nth in range(6)])]


@pytest.mark.parametrize("seed", range(12))
def test_every_form_of_a_random_test_gives_the_same_values(random_outputs, seed):
    check_forms(*random_outputs[seed], in_json=seed % 2)


def check_forms(client, server, in_json):
    values, load, _ = one(client)
    theirs, their_load, _ = one(server)
    assert load == their_load
    for (direction, name), value in theirs.items():
        if direction == "forward":  # of the reverse direction, a server knows only what it sent
            assert values[direction, name] == pytest.approx(value, rel=0.011, abs=1.5)
    for both in ((client, server), (server, client), (client + server,)):
        assert one(*both)[:2] == (pytest.approx(values, rel=0.011, abs=1.5), load)
    whole = client if in_json else server
    stream = as_stream(json.loads(whole))
    assert one(stream)[:2] == one(stream + whole)[:2] == one(whole)[:2]


@pytest.fixture(scope="module")
def lossy():
    forms = {"json": ("-J", "-J"), "json-text": ("-J", ""), "text": ("", ""), "text-json": ("", "-J")}
    jobs = [(f"{LOSSY} -O 2 --get-server-output {client}", server) for client, server in forms.values()]
    outputs = at_once([*jobs, (f"{LOSSY} -J", "-J"), (LOSSY, "")])
    return dict(zip([*forms, "plain-json", "plain-text"], outputs, strict=True))


def servers_loss(output):
    if output.startswith("{"):
        return json.loads(output)["end"]["sum"]["lost_percent"]
    lost, datagrams = re.findall(r"(\d+)/(\d+) \S+ +receiver", output)[-1]
    return 100 * int(lost) / int(datagrams)


@pytest.mark.parametrize("form", ["json", "json-text", "text", "text-json"])
def test_the_loss_is_the_receivers_without_the_warmup(lossy, form):
    client, server = lossy[form]
    told = json.loads(client).get("server_output_text", server) if form.startswith("json") else server or client
    assert one(client)[0]["forward", "loss"] == pytest.approx(servers_loss(client if form == "text" else told))


def test_without_the_servers_output_the_bytes_tell_the_loss(lossy):
    document = json.loads(lossy["json"][0])
    received = document["end"]["sum_received"]
    del document["server_output_json"]
    expected = max(100 * (1 - received["bytes"] / 1400 / received["packets"]), 0)
    received |= {"lost_packets": 2 * received["packets"], "lost_percent": 200}
    values, _, warnings = one(document)
    assert values["forward", "loss"] == pytest.approx(expected)
    assert "a loss of 200%" in warnings


def test_a_loss_that_a_newer_client_drops_is_found(lossy):
    client, server = map(json.loads, lossy["plain-json"])
    client["end"]["sum_received"] |= {"lost_packets": 0, "lost_percent": 0}
    for texts in ([client], [client | {"server_output_json": server}], [client, server]):
        assert one(*texts)[0]["forward", "loss"] == pytest.approx(server["end"]["sum"]["lost_percent"])
    client, server = lossy["plain-text"]
    for said in (r"0/\1 (0%)", r"Unknown/\1"):
        text = re.sub(r"\d+/(\d+) \S+(?= +receiver)", said, client)
        assert one(text)[0]["forward", "loss"] == pytest.approx(servers_loss(server), abs=1.5)


@pytest.mark.parametrize("word", ["nan", "-nan", "inf", "null"])
@pytest.mark.parametrize("key", ["lost_percent", "jitter_ms", "bits_per_second"])
def test_nan_in_an_interval_changes_no_total(key, word):
    text = recorded("iperf3-json-udp-server.txt")
    assert one(re.sub(rf'("{key}":\s*)[-0-9.e+]+', rf"\g<1>{word}", text, count=2)) == one(text)


@pytest.mark.parametrize(
    ("kind", "change", "said"),
    [
        ("tcp", {"bits_per_second": 9e9}, "does not fit its bytes and seconds"),
        ("tcp", {"bytes": 10e6, "bits_per_second": 40e6}, "more bytes than were sent"),
        ("reverse", {"bytes": 5e6, "bits_per_second": 20e6}, "does not fit the receiver's intervals"),
        ("udp", {"bytes": 25e5, "bits_per_second": 10e6, "packets": 2500}, "50% of the bytes sent did not arrive"),
    ],
)
def test_a_figure_that_the_others_contradict_is_not_stored_in_silence(kind, change, said):
    document = json.loads(recorded(f"iperf3-json-{kind}.txt"))
    document["start"]["test_start"]["omit"] = 0
    assert not one(document)[2]
    document["end"]["sum_received"] |= change
    assert said in one(document)[2]


def test_a_servers_output_with_time_stamps_is_no_second_test():
    client, server = run("-b 5M -P 2 --timestamps --get-server-output", "--timestamps")
    assert "Server output:" in client
    assert ("forward", "retransmits") in one(client)[0]
    assert server == "" or one(client, server)[0] == one(client)[0]


@pytest.mark.parametrize("form", ["-J", ""])
def test_repeats_from_both_ends_are_rounds_and_other_lengths_are_points(form):
    lengths = [(f"-u -b 2M -l {length} {form}", form) for length in (64, 1400)]
    outputs = [text for _ in range(2) for both in at_once(lengths) for text in both]
    assert places(*outputs) == [("length=1400", 1), ("length=1400", 2), ("length=64", 1), ("length=64", 2)]


def test_two_imports_of_other_lengths_are_compared_with_a_warning(bench_here):
    for length, (client, _) in zip(
        ("1k", "8k"), at_once([(f"-b 5M -l {it} -J", "-J") for it in ("1k", "8k")]), strict=True
    ):
        bench_here("import", "-", "--label", f"l{length}", stdin=client)
    assert "iperf3 length: 1k -> 8k" in bench_here("compare", "l1k", "l8k").output


def test_both_ends_of_an_old_udp_test_count_once():
    client, server = (json.loads(recorded(f"iperf3-json-udp{end}.txt")) for end in ("", "-server"))
    for document in (client, server):
        document["end"] = {"sum": document["end"]["sum"]}
    del server["start"]["cookie"]
    assert places(client, server) == [("", 1)]


def test_directions_are_points():
    texts = [recorded(f"iperf3-text-{kind}.txt") for kind in ("tcp", "bidir")]
    assert places(*texts) == [("direction=bidir", 1), ("direction=forward", 1)]


def test_the_streams_behind_a_sum_alone_are_unknown():
    sums = [line for line in recorded("iperf3-text-reverse.txt").splitlines() if line.startswith("[SUM]")]
    assert one("\n".join(sums))[1] == "protocol=tcp streams=?"


def test_titled_processes_in_one_file_are_added(tmp_path):
    with open(tmp_path / "log", "a") as log:
        at_once([(f"-t 3 -b {nth}M -l 1000 -T s{nth} --forceflush", "", log) for nth in (1, 2, 3)])
    text = (tmp_path / "log").read_text()
    rates = re.findall(r"(\S+) ([KM])bits/sec +receiver", text)
    values, load, warnings = one(text)
    assert values["forward", "throughput"] == pytest.approx(sum(float(n) * {"K": 1e3, "M": 1e6}[k] for n, k in rates))
    assert (load, "side by side" in warnings) == ("protocol=tcp streams=3", True)
    again = re.sub(r"port \d+ connected", "port 1 connected", re.sub(r"(?m)^s", "t", text))
    assert places(text + again) == [("", 1), ("", 2)]
    apart = ["".join(line for line in text.splitlines(True) if line.startswith(f"s{nth}")) for nth in (1, 2, 3)]
    assert places(*apart) == [(f"process={nth}", 1) for nth in (1, 2, 3)]
    with pytest.raises(Unusable, match="give each a --title"):
        imported(re.sub(r"(?m)^s.:  ", "", text))


def test_tests_over_the_same_time_are_added_and_those_that_only_overlap_are_points():
    documents = [json.loads(client) for client, _ in at_once([("-t 3 -b 2M -l 1000 -J",)] * 2)]
    first, second = (each["start"]["timestamp"] for each in documents)
    second["timesecs"] = first["timesecs"]
    total = sum(each["end"]["sum_received"]["bits_per_second"] for each in documents)
    assert one(*documents)[0]["forward", "throughput"] == total
    second["timesecs"] += 2
    documents[0]["end"]["sum_received"]["seconds"] = 3.0
    assert places(*documents) == [("process=1", 1), ("process=2", 1)]
    second["timesecs"] += 1
    assert places(*documents) == [("", 1), ("", 2)]


@pytest.mark.parametrize("form", ["normal", "json"])
def test_fio_processes_that_overlap_are_points(form):
    command = (
        f"fio --name=job --ioengine=null --size=1m --rate_iops=100 --time_based --runtime=5 --output-format={form}"
    )
    with ThreadPoolExecutor(2) as pool:
        texts = list(pool.map(lambda _: subprocess.check_output(command.split(), text=True, timeout=60), range(2)))
    assert places(*texts) == [("process=1", 1), ("process=2", 1)]


@pytest.mark.parametrize(("later", "rounds"), [(0, [1, 1]), (5, [1, 1]), (9, [1, 2]), (60, [1, 2])])
def test_any_tools_processes_that_overlap_are_no_repeats(later, rounds):
    starts = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds) for seconds in (0, later)]
    results = [Result("fio", "rw=read", [Metric("iops", 1, "read")], started_at=at, measure=10) for at in starts]
    record, trials = arrange([Source("file", "", "", [[result] for result in results])], "x")
    assert [trial.round for trial in trials] == rounds
    assert bool(record.warnings) == (rounds == [1, 1])
