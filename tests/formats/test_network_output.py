import json
import re

import pytest

from bench.formats.base import Unusable
from tests.support.recorded import figures, recorded, results

KINDS = {
    "tcp": ("protocol=tcp streams=1", {"forward": 20e6}),
    "udp": ("protocol=udp streams=1", {"forward": 20e6}),
    "reverse": ("protocol=tcp streams=2", {"reverse": 40e6}),
    "bidir": ("protocol=tcp streams=1", {"forward": 20e6, "reverse": 20e6}),
}


def throughputs(result):
    return {direction: value for (direction, name), value in figures(result).items() if name == "throughput"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", ["", "-server"])
@pytest.mark.parametrize("form", ["json", "text"])
def test_iperf3_gives_the_rate_that_was_set(form, kind, side):
    (result,) = results(recorded(f"iperf3-{form}-{kind}{side}.txt"))
    load, rates = KINDS[kind]
    assert (result.load, throughputs(result)) == (load, pytest.approx(rates, rel=0.03))
    assert [sample.warmup for sample in result.samples] == [True] * (kind == "tcp") + [False, False] * len(rates)
    assert bool(result.warnings) == (bool(side) and "reverse" in rates)  # a server that sends never hears the result


def test_the_receivers_total_and_the_senders_retransmits_count():
    document = json.loads(recorded("iperf3-json-tcp.txt"))
    document["end"]["sum_sent"] |= {"bits_per_second": 9e9, "retransmits": 7}
    assert figures(results(json.dumps(document))[0]) == {
        ("forward", "throughput"): document["end"]["sum_received"]["bits_per_second"],
        ("forward", "retransmits"): 7,
    }


def test_a_json_stream_reads_as_the_document():
    text = recorded("iperf3-json-bidir.txt")
    document = json.loads(text)
    events = [("start", document["start"]), *(("interval", each) for each in document["intervals"])]
    lines = [json.dumps({"event": event, "data": data}) for event, data in [*events, ("end", document["end"])]]
    assert results("\n".join(lines * 2)) == results(text) * 2
    with pytest.raises(Unusable, match="did not finish"):
        results("\n".join(lines[:-1]))
    with pytest.raises(Unusable, match="client has terminated"):
        results("\n".join([*lines, '{"event":"error","data":"interrupt - the client has terminated"}']))


def test_an_old_bidirectional_test_repeats_its_keys():
    text = recorded("iperf3-json-bidir.txt")
    assert results(text.replace("_bidir_reverse", "")) == results(text)


def test_an_old_udp_total_is_the_senders_so_the_loss_comes_off():
    document = json.loads(recorded("iperf3-json-udp.txt"))
    document["end"] = {"sum": {**document["end"]["sum"], "bits_per_second": 100e6, "lost_percent": 40}}
    (result,) = results(json.dumps(document))
    assert throughputs(result) == {"forward": 60e6}
    assert "40% of the datagrams were lost" in result.warnings[0]


def test_runs_pasted_from_a_web_page_are_each_found():
    texts = [recorded(f"iperf3-text-{kind}.txt") for kind in KINDS]
    pasted = " ".join(f"me@host:~$ iperf3 -c server {' '.join(text.split())}Some prose." for text in texts)
    assert results(pasted) == [results(text)[0] for text in texts]


def test_summaries_alone_are_separate_runs():
    summary = recorded("iperf3-text-tcp.txt").split("- -\n")[-1].replace("iperf Done.", "")
    assert len(results(summary * 3)) == 3


def test_the_servers_copy_of_a_test_is_not_another_run():
    assert len(results(recorded("iperf3-text-both-sides.txt"))) == 1


def test_a_rate_in_bytes_is_binary():
    text = re.sub(r"\S+ Mbits/sec", "119 MBytes/sec", recorded("iperf3-text-tcp.txt"))
    assert throughputs(results(text)[0]) == {"forward": 119 * 8 * 2**20}


def test_a_failed_or_truncated_iperf3_test_is_refused():
    text, document = recorded("iperf3-text-tcp.txt"), json.loads(recorded("iperf3-json-tcp.txt"))
    for output, cause in [
        (json.dumps({**document, "error": "error - the server is busy"}), "the server is busy"),
        (json.dumps(document)[:900], "truncated"),
        (text[: text.index("- - -")], "truncated"),
        (text[: text.index("sender") + 7], "truncated"),
        (text.replace("iperf Done.", "iperf3: interrupt - the client has terminated"), "client has terminated"),
        (text + "iperf3: error - unable to connect to server: Connection refused", "Connection refused"),
    ]:
        with pytest.raises(Unusable, match=cause):
            results(output)


@pytest.mark.parametrize(("name", "factor"), [("half", 2), ("full", 1)])
def test_sockperf_gives_full_round_trips(name, factor):
    text = recorded(f"sockperf-{name}.txt")
    (result,) = results(text)
    assert result.load == "protocol=tcp_rr sockets=1"
    assert figures(result)["", "latency_mean"] == factor * float(re.search(r"is (\S+) usec", text)[1])
    assert figures(result)["", "latency_p99"] == factor * float(re.search(r"99\.000 = +(\S+)", text)[1])


def test_a_failed_or_truncated_sockperf_test_is_refused():
    text = recorded("sockperf-half.txt")
    with pytest.raises(Unusable, match="Connection refused"):
        results(text + recorded("sockperf-refused.txt"))
    with pytest.raises(Unusable, match="truncated"):
        results(text[: text.index("percentile 50")])


# Written after netperf's manual, with round figures: netperf is not among the tools that the tests have.
BANNER = "MIGRATED {} TEST from 0.0.0.0 (0.0.0.0) port 0 AF_INET to localhost () port 0 AF_INET{}\n"
STREAM = (
    "Recv   Send    Send\nSocket Socket  Message  Elapsed\nSize   Size    Size     Time     Throughput\n"
    "bytes  bytes   bytes    secs.    {}/sec\n\n131072  16384  16384    10.00     900.00\n"
)
DATAGRAMS = (
    "Socket  Message  Elapsed      Messages\nSize    Size     Time         Okay Errors   Throughput\n"
    "bytes   bytes    secs            #      #   10^6bits/sec\n\n"
    "212992    1000   10.00     1000000      0     800.00\n212992           10.00      500000            400.00\n"
)
REQUESTS = (
    "Local /Remote\nSocket Size   Request  Resp.   Elapsed  Trans.\nSend   Recv   Size     Size    Time     Rate\n"
    "bytes  Bytes  bytes    bytes   secs.    per sec\n\n"
    "16384  131072 1        1       10.00    20000.00\n16384  131072\n"
)
CHOSEN = {("", "transactions"): 20000, ("", "latency_mean"): 50, ("", "latency_p99"): 90}


@pytest.mark.parametrize(
    ("test", "ending", "body", "expected"),
    [
        ("TCP STREAM", "", STREAM.format("10^6bits"), {("forward", "throughput"): 900e6}),
        ("TCP MAERTS", "", STREAM.format("MBytes"), {("reverse", "throughput"): 900 * 8 * 2**20}),
        ("UDP STREAM", "", DATAGRAMS, {("forward", "throughput"): 400e6}),
        ("TCP REQUEST/RESPONSE", " : first burst 0", REQUESTS, {("", "transactions"): 20000, ("", "latency_mean"): 50}),
        ("TCP REQUEST/RESPONSE", " : first burst 8", REQUESTS, {("", "transactions"): 20000}),
        (
            "TCP REQUEST/RESPONSE",
            "",
            "THROUGHPUT=20000.00\nTHROUGHPUT_UNITS=Trans/s\nP99_LATENCY=90\nP50_LATENCY=-1\n",
            CHOSEN,
        ),
        (
            "TCP REQUEST/RESPONSE",
            "",
            "Throughput,Throughput Units,99th Percentile Latency Microseconds\n20000.00,Trans/s,90\n",
            CHOSEN,
        ),
        (
            "TCP REQUEST/RESPONSE",
            "",
            "Throughput Throughput 99th\n           Units      Percentile\n                      Latency\n"
            "                      Microseconds\n20000.00   Trans/s    90\n",
            CHOSEN,
        ),
    ],
)
def test_netperf(test, ending, body, expected):
    text = BANNER.format(test, ending) + body
    assert [figures(result) for result in results(f"$ netperf\n{text}$ netperf\n{text}")] == [expected] * 2


def test_a_failed_or_truncated_netperf_test_is_refused():
    banner = BANNER.format("TCP STREAM", "")
    with pytest.raises(Unusable, match="Network is unreachable"):
        results(banner + "netperf: send_omni: send_data failed: Network is unreachable\n")
    with pytest.raises(Unusable, match="truncated"):
        results(banner + STREAM.format("10^6bits")[:-5])
