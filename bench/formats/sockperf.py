"""sockperf's summary, from a terminal or a full log."""

from __future__ import annotations

import re
from itertools import pairwise

from bench.formats.base import NUMBER, Result, Unusable, as_words
from bench.model.loads import request_response_load, stream_load
from bench.model.records import Metric

_OPENING = re.compile(r"sockperf: == version #|test was performed using")
_MEAN = re.compile(rf"avg-(lat|latency|rtt)= ?({NUMBER})")
_PERCENTILES = {50.0: "latency_p50", 99.0: "latency_p99", 99.9: "latency_p999"}


def is_sockperf(text: str) -> bool:
    return bool(re.search(r"sockperf: (?:== version|\[Total Run|\[Valid|====>|Summary|ERROR)", text))


def read_sockperf(text: str) -> list[Result]:
    # A full log has a line for every message after its summary.
    words = as_words("\n".join(re.findall(r"(?:sockperf|test was performed|PORT =)[^\n]*", text)))
    cuts = sorted({0, *(opening.start() for opening in _OPENING.finditer(words))})
    tests = [words[start:end] for start, end in pairwise([*cuts, len(words)])]
    clients = [test for test in tests if "[SERVER]" not in test and re.search(r"CLIENT|Run|ERROR|avg-|Summary", test)]
    if not clients:
        raise Unusable("it holds no finished sockperf test. Import the client's whole output")
    return [result for test in clients for result in _results(test)]


def _results(test: str) -> list[Result]:
    said = re.search(r"# (TCP|UDP)", test)
    protocol = said[1] if said else "tcp" if "--tcp" in test else "udp"
    size = re.search(r"(?:msg-size[= ]|using msg-size=)([0-9]{1,9})", test)
    seconds = re.findall(rf"RunTime=({NUMBER})", test)
    settings, measure = {"message": size[1]} if size else {}, float(seconds[-1]) if seconds else None
    if rate := re.search(rf"BandWidth is ({NUMBER}) MBps", test):
        metrics = [Metric("throughput", float(rate[1]) * 8 * 2**20, "forward")]
        warning = "sockperf's throughput is what was sent, not what arrived"
        return [Result("sockperf", stream_load(protocol), metrics, settings=settings, warnings=[warning])]
    means = list(_MEAN.finditer(test))
    if not means:  # it exits 0 when it could not connect, or had no replies
        error = re.search(r"(?:ERROR: |No messages were received|No valid observations)(?:(?! sockperf).){0,200}", test)
        raise Unusable(f"sockperf failed: {error[0]}" if error else "it is truncated: a sockperf test has no result")
    ends = [*(mean.start() for mean in means[1:]), len(test)]
    return [
        Result(
            "sockperf",
            request_response_load(protocol),
            _latencies(mean, test[mean.end() : end]),
            settings=settings,
            measure=measure,
        )
        for mean, end in zip(means, ends, strict=True)
    ]


def _latencies(mean: re.Match[str], rest: str) -> list[Metric]:
    """Without --full-rtt, sockperf prints half of each round trip."""
    if "(std-dev" not in rest[:12] or ("observation" in rest and "<MIN>" not in rest):
        raise Unusable("it is truncated: sockperf's summary breaks off")
    found = re.findall(rf"percentile ({NUMBER}) = ({NUMBER})", rest)
    values = {"latency_mean": mean[2]}
    values |= {_PERCENTILES[float(percent)]: value for percent, value in found if float(percent) in _PERCENTILES}
    return [Metric(name, float(value) * (1 if mean[1] == "rtt" else 2)) for name, value in values.items()]
