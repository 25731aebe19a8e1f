"""tcp_rr against sockperf, between two network namespaces. Needs root, sockperf and two CPUs.

The tools take turns, pinned alike. They agree if the ratio of their mean round trips cannot be told from 1, or lies
within 15% of it: they are different programs, and a round trip here takes only some microseconds.
"""

import math
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from scipy.stats import t as student
from timing import Limits

from bench.formats.sockperf import read_sockperf
from bench.hosts import HostSpec, open_host
from bench.workloads import Job, Session
from bench.workloads.listeners import serving
from bench.workloads.tcp_rr import TcpRr

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.namespaces import joined_namespaces

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 8
SECONDS = 3


def round_trip(metrics):
    return next(metric.value for metric in metrics if metric.name == "latency_mean")


def ours(session):
    options = {"client": "client", "server": "server", "client_cpu": "0", "server_cpu": "1", "size": "64"}
    measurement = TcpRr().run(Job("rr", options, warmup=1, measure=SECONDS), session)
    return sys.exit(measurement.error) if measurement.error else round_trip(measurement.metrics)


def theirs(session):
    def sockperf(cpu, mode, port):
        address = session.hosts["server"].address
        return shlex.join(["taskset", "-c", cpu, "sockperf", mode, "--tcp", "-i", address, "-p", str(port)])

    with serving(session, "server", lambda ports: [sockperf("1", "server", ports[0])], count=1, limit=120) as server:
        client = f"{sockperf('0', 'ping-pong', server.ports[0])} --full-rtt -m 64 -t {SECONDS}"
        return round_trip(read_sockperf(session.hosts["client"].run(client).stdout)[0].metrics)


with tempfile.TemporaryDirectory() as folder, joined_namespaces(folder) as ends:
    hosts = {
        name: open_host(HostSpec(name, end.destination)) for name, end in zip(("client", "server"), ends, strict=True)
    }
    turns = [(ours(Session(hosts, "rr")), theirs(Session(hosts, "rr"))) for _ in range(ROUNDS)]
    for host in hosts.values():
        host.close()

logs = [math.log(first / second) for first, second in turns]
middle, margin = statistics.fmean(logs), student.ppf(0.975, ROUNDS - 1) * statistics.stdev(logs) / math.sqrt(ROUNDS)
for name, times in zip(("tcp_rr", "sockperf"), zip(*turns, strict=True), strict=True):
    print(f"{name}: mean round trips of {', '.join(f'{time:.1f}' for time in times)} us")
print(f"ratio {math.exp(middle):.3f}, 95% interval {math.exp(middle - margin):.3f} to {math.exp(middle + margin):.3f}")
limits = Limits()
limits.check("difference from sockperf", 100 * math.expm1(abs(middle)), round(max(100 * math.expm1(margin), 15)), "%")
sys.exit(limits.missed)
