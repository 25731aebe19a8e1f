"""What network workloads share: where the traffic goes, free ports, and servers that are known to listen."""

from __future__ import annotations

import contextlib
import ipaddress
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bench.hosts import Completed, Host, Process
from bench.model.errors import BenchError
from bench.workloads.base import Session
from bench.workloads.options import Options, read_by

_PORTS = range(20000, 32000)  # below those that Linux and AIX give to outgoing connections
_ATTEMPTS = 5
_START_SECONDS = 60
_READY = "bench: listening"
_TAKEN = "bench: port taken"

# Connecting would use up a server that takes one client, so the socket table is read. AIX has it in netstat only.
# It prints how many of the ports from $1 to $2 have a listener, in one pass: there may be hundreds.
_SOCKET_TABLE = """listening() {
  if [ -r /proc/net/tcp ]; then cat /proc/net/tcp /proc/net/tcp6 2>/dev/null; else netstat -an; fi |
  awk -v first=$1 -v last=$2 '
    function count(end, form) { sub(/.*[.:]/, "", end); if ((form end) in ours) found += !seen[end]++ }
    BEGIN { for (port = first; port <= last; port++) ours["hex" sprintf("%04X", port)] = ours["plain" port] = 1 }
    $4 == "0A" { count($2, "hex") }
    /^tcp.*LISTEN/ { count($4, "plain") }
    END { print found + 0 }'
}
"""


class NotListening(BenchError):
    """A server did not come up."""


@dataclass(frozen=True)
class Listeners:
    ports: range
    commands: list[str]
    process: Process


def is_address(text: str) -> bool:
    """Whether it can be a host name or an IP address, and cannot be taken for an option."""
    return bool(re.fullmatch(r"[0-9A-Za-z_:][0-9A-Za-z_.:%-]{0,252}", text))


def _address(text: str) -> str:
    if not is_address(text):
        raise ValueError(f"{text[:60]!r} is not a host name or an IP address.")
    return "" if text == "auto" else text


HostAddress = Annotated[str, read_by(_address)]


class NetworkOptions(Options):
    client: str = Field("local", description="A host. Default: `local`.")
    server: str = Field("local", description="A host. Default: `local`. With both on one host, loopback is used.")
    server_address: HostAddress = Field(
        "", description="Where the traffic goes. Default: the server's `address`, else its SSH address."
    )


def traffic_address(client: Host, server: Host, given: str) -> str:
    """The IP address at which `client` reaches `server`."""
    address = given or ("127.0.0.1" if client.name == server.name else server.address)
    if not address and server.is_local:
        # Where the client sees bench's own login come from.
        address = "127.0.0.1" if client.is_local else client.run("echo ${SSH_CONNECTION%% *}").stdout.strip()
    if not address or not is_address(address):
        raise BenchError(f"{server.name}: its address for test traffic is not known. Give it in `server_address`.")
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(address))
    # The client's view counts: on a Debian server, its own name is a loopback address.
    found = client.run(["getent", "ahosts", address], check=False).stdout.split()
    return found[0] if found else address


@contextlib.contextmanager
def serving(
    session: Session,
    host: str,
    commands: Callable[[range], list[str]],
    *,
    count: int,
    limit: float,
    first_port: int | None,
    explain: Callable[[Completed], str] = lambda done: done.reason,
) -> Iterator[Listeners]:
    """Runs `commands(ports)` side by side on `count` consecutive free ports, until the block ends.

    The block begins when every port has a TCP listener. Raises NotListening, with `explain`'s reading of the output.
    """
    for _ in range(1 if first_port else _ATTEMPTS):
        first = first_port or random.SystemRandom().choice(_PORTS[: len(_PORTS) - count])
        ports = range(first, first + count)
        servers = commands(ports)
        with session.start(host, _script(ports, servers), limit) as process:
            if _comes_up(process):
                yield Listeners(ports, servers, process)
                return
            done = process.stop() if process.running else process.wait()
        if _TAKEN not in done.stdout and "already in use" not in done.stdout + done.stderr:
            raise NotListening(f"{host}: the server did not start: {explain(done)}")
    raise NotListening(f"{host}: port {first} or one after it is in use. Choose another `port`, or leave it out")


def _script(ports: range, servers: list[str]) -> str:
    listening = f"$(listening {ports[0]} {ports[-1]})"
    started = "\n".join(f'{server} & servers="$servers $!"' for server in servers)
    # A server may answer a client that has just left. SIGPIPE would then end it, and with it the other connections.
    return f"""{_SOCKET_TABLE}[ "{listening}" = 0 ] || {{ echo "{_TAKEN}"; exit 1; }}
trap '' PIPE; ulimit -n $(ulimit -Hn) 2>/dev/null; servers=
{started}
until [ "{listening}" = {len(ports)} ]; do
  for server in $servers; do kill -0 $server 2>/dev/null || exit 1; done
  sleep 0.01 2>/dev/null || sleep 1
done
echo "{_READY}"; wait"""


def _comes_up(process: Process) -> bool:
    for _ in range(round(_START_SECONDS / 0.01)):
        if _READY in process.output():
            return True
        if process.ends_within(0.01):
            break
    return False
