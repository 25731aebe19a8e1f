"""The check that a path carries packets of a size, end to end."""

from __future__ import annotations

import re
import time

from bench.hosts import Host
from bench.model.errors import BenchError

_LINK_SECONDS = 10  # a link whose MTU has just changed may be down for some
_PAUSE_SECONDS = 0.2
_SMALL_PAYLOAD = 56


def check_path(client: Host, address: str, mtu: int) -> None:
    """A packet of the full size, which may not be fragmented, has to come back."""
    payload = mtu - (48 if ":" in address else 28)
    if not _ping_failure(client, address, payload):
        return
    # The size is to blame only if it fails on a link that is known to be up.
    _wait_for_link(client, address)
    if failure := _ping_failure(client, address, payload):
        raise BenchError(
            f"{client.name}: the path to {address} does not carry unfragmented packets of {mtu} bytes ({failure}). "
            f"Set MTU {mtu} on both hosts and on every switch between them."
        )


def _wait_for_link(client: Host, address: str) -> None:
    """ping's own deadline is not enough: it gives up at the first "unreachable"."""
    deadline = time.monotonic() + _LINK_SECONDS
    while failure := _ping_failure(client, address, _SMALL_PAYLOAD):
        if time.monotonic() >= deadline:
            raise BenchError(
                f"{client.name}: {address} answers no ping ({failure}), so the path's MTU cannot be checked. "
                "Let ping through, or leave out `path_mtu`."
            )
        time.sleep(_PAUSE_SECONDS)


def _ping_failure(client: Host, address: str, payload: int) -> str:
    command = ["ping", "-n", "-M", "do", "-s", str(payload), "-c", "1", "-w", str(_LINK_SECONDS), address]
    done = client.run(command, check=False)
    said = re.search(r"(?im)^.*(too long|frag|too big|error:|unreachable|permitted).*$", done.stderr + done.stdout)
    return "" if done.ok else said[0].strip() if said else "no reply"
