"""Each I/O queue's TCP flow and worker CPU, which a stock kernel does not list.

A few direct reads from a CPU of the queue show its flow: one socket's byte counts grow. By how much they grow shows
whether digests are on.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

from bench.hosts import Files, Host
from bench.platforms.nvme.connections import Connection, read_connections
from bench.system.flows import Socket, TcpFlow, parse_sockets, plain_address
from bench.system.topology import CPU, cpus_in

_READS = 32
_BLOCK = 4096
_COMMAND, _HEADER, _DIGEST = 72, 24, 4  # bytes of a command PDU, of a data or response PDU's header, of a digest
_ATTEMPTS = 3
_UNBOUND = "/sys/module/nvme_tcp/parameters/wq_unbound"


@dataclass(frozen=True)
class Queue:
    number: int  # NVMe's queue id, from 1
    submitting: tuple[int, ...]  # online CPUs
    worker: int | None
    incoming: TcpFlow | None  # from the target


@dataclass(frozen=True)
class Trace:
    queues: tuple[Queue, ...]
    hidden_options: Mapping[str, str] | None  # connect options that sysfs leaves out; None if they could not be seen
    why_no_flow: str = ""
    why_no_worker: str = ""
    uses_keys: bool = False


# A trace holds until the sockets change.
_TRACES: WeakKeyDictionary[Host, dict[tuple[str, frozenset[TcpFlow]], Trace]] = WeakKeyDictionary()


def trace_queues(files: Files, connection: Connection) -> Trace:
    if not isinstance(files, Host):
        return _trace(files, connection, {}, None, "a saved tree has no sockets")
    sockets = _own(connection, parse_sockets(files.run(_listing(connection), check=False).stdout))
    if obstacle := _obstacle(files, connection, sockets):
        return _trace(files, connection, {}, None, obstacle)
    known, key = _TRACES.setdefault(files, {}), (connection.controller, frozenset(sockets))
    if key in known:
        return known[key]
    for _ in range(_ATTEMPTS):
        growth = _probe(files, connection)
        flows = {number: grown.incoming for number, grown in growth.items()}
        hidden = next(
            filter(lambda it: it is not None, (hidden_options(connection, it) for it in growth.values())), None
        )
        if hidden is not None and len(set(flows.values())) == connection.io_queues:
            known[key] = _trace(files, connection, flows, hidden, "", sockets)
            return known[key]
    why = "test reads did not single it out: other I/O is under way, or this login may not use the queue's CPUs"
    return _trace(files, connection, flows, hidden, why, sockets)


def hidden_options(connection: Connection, growth: Socket) -> dict[str, str] | None:
    """From what the test reads added to a socket's counts. None unless it is exactly what such reads come to."""
    header_digest = growth.sent / _READS - _COMMAND
    rest = growth.received / _READS - _BLOCK - _HEADER - header_digest
    answered = rest >= _HEADER  # a target may fold its response into the data
    data_digest = rest - answered * (_HEADER + header_digest)
    if not {header_digest, data_digest} <= {0, _DIGEST}:
        return None
    # Linux's target folds it only for this option. Others do so unasked.
    no_flow_control = not answered and connection.shown.get("model") == "Linux"
    switches = {"hdr_digest": header_digest, "data_digest": data_digest, "disable_sqflow": no_flow_control}
    return {name: "" for name, on in switches.items() if on} | ({"tos": str(growth.tos)} if growth.tos else {})


def parse_export(text: str) -> dict[int, tuple[int, int]]:
    """By queue id, the worker's CPU and the local port, from the proposed debugfs listing. Its layout is not final."""
    fields = (r"\bqid\W+([0-9]+)", r"cpu[=: ]+([0-9]+)", r"\b(?:src_port|sport)\W+([0-9]+)")
    rows = ([re.search(field, line) for field in fields] for line in text.splitlines())
    return {int(qid[1]): (int(cpu[1]), int(port[1])) for qid, cpu, port in rows if qid and cpu and port}


def _listing(connection: Connection) -> str:
    return f"ss --tos -tinH dport = :{int(connection.port)}"


def _own(connection: Connection, sockets: Sequence[Socket]) -> dict[TcpFlow, Socket]:
    return {each.incoming: each for each in sockets if each.incoming.source == plain_address(connection.address)}


def _obstacle(host: Host, connection: Connection, sockets: Mapping[TcpFlow, Socket]) -> str:
    obstacles = {
        f"the connection is {connection.state}": connection.state != "live",
        "the subsystem shows no namespace to read from": not connection.namespaces,
        "the connection has separate write or poll queues": connection.has_separate_queues,
        "test reads need root": not host.is_root,
        "`ss` shows no byte counts: it needs iproute2 and the module tcp_diag": not any(
            each.received for each in sockets.values()
        ),
    }
    return next((text for text, found in obstacles.items() if found), "")


def _probe(host: Host, connection: Connection) -> dict[int, Socket]:
    """By queue id, the one socket that grew, with the growth as its counts."""
    read = f"dd if=/dev/{connection.namespaces[0].disk} of=/dev/null iflag=direct bs={_BLOCK} count={_READS}"
    lists = " ".join(",".join(map(str, cpus)) or "none" for cpus in connection.submitting)
    # udev reads a new disk.
    script = f"""udevadm settle --timeout=10; {_listing(connection)}
for cpus in {lists}; do taskset -c $cpus {read}; echo @; {_listing(connection)}; done"""
    listings = [_own(connection, parse_sockets(it)) for it in host.run(script, check=False).stdout.split("@\n")]
    growth = {}
    for number, (before, after) in enumerate(pairwise(listings), 1):
        grown = [
            Socket(flow, now.sent - before[flow].sent, now.received - before[flow].received, now.tos)
            for flow, now in after.items()
            if flow in before and now.received - before[flow].received >= _READS * _BLOCK
        ]
        if len(grown) == 1:
            growth[number] = grown[0]
    return growth


def _trace(
    files: Files,
    connection: Connection,
    flows: Mapping[int, TcpFlow],
    hidden: Mapping[str, str] | None,
    why_no_flow: str,
    sockets: Mapping[TcpFlow, Socket] | None = None,
) -> Trace:
    listings = [f"/sys/kernel/debug/block/{each.path_disk}/*queue_info" for each in connection.namespaces[:1]]
    texts = files.read_all(f"{CPU}/online", _UNBOUND, *listings)
    online, unbound = cpus_in(texts.pop(f"{CPU}/online", "")), texts.pop(_UNBOUND, "N") == "Y"
    lists = connection.submitting or [()] * connection.io_queues
    submitting = [tuple(cpu for cpu in cpus if cpu in online) for cpus in lists]
    workers = [None] * len(submitting) if unbound else _workers(files, online, submitting)
    queues = {n: Queue(n, cpus, workers[n - 1], flows.get(n)) for n, cpus in enumerate(submitting, 1)}
    by_port = {flow.destination_port: flow for flow in sockets or ()}
    for number, (cpu, port) in parse_export("\n".join(texts.values())).items():
        if number in queues and port in by_port:
            queues[number] = Queue(number, queues[number].submitting, cpu if cpu in online else None, by_port[port])
    why_no_worker = "nvme_tcp runs with wq_unbound" if unbound else "this kernel's choice cannot be worked out"
    key = ["grep", "-qs", "^DHHC", f"/sys/class/nvme/{connection.controller}/dhchap_secret"]
    uses_keys = isinstance(files, Host) and files.run(key, check=False).ok
    return Trace(tuple(queues.values()), hidden, why_no_flow, why_no_worker, uses_keys)


def _workers(files: Files, online: Sequence[int], submitting: Sequence[Sequence[int]]) -> list[int | None]:
    """By the driver's rule. The newer one has been backported, so a symbol tells them apart and no version does."""
    symbols = []
    if isinstance(files, Host):
        symbols = files.run("grep -owE 'nvme_tcp_(ctrl_list|cpu_queues)' /proc/kallsyms", check=False).stdout.split()
    if symbols == ["nvme_tcp_ctrl_list"] and online:
        return [online[index % len(online)] for index in range(len(submitting))]
    # The newer rule takes the queue's CPU that has the fewest workers, which other connections have a part in.
    alone = bool(symbols) and sum(each.is_tcp for each in read_connections(files)) == 1
    return [cpus[0] if symbols and cpus and (alone or len(cpus) == 1) else None for cpus in submitting]
