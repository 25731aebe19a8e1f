"""Open vSwitch's bridges, of which sysfs shows nothing: there, every port hangs on one datapath device."""

from __future__ import annotations

import re

from bench.hosts import Host

DATAPATH = "ovs-system"


def switched_with(host: Host) -> dict[str, list[str]]:
    """For each of the host's own (internal) ports, the other kinds of interface on its bridge and those patched to it.

    Empty where the switch does not answer, as to a login that is not root's.
    """
    shown = host.run("ovs-vsctl --timeout=10 show", check=False).stdout.replace('"', "")
    bridges: list[dict[str, str]] = []  # each interface with the lines under it
    for text in re.split(r"(?m)^ +Bridge ", shown)[1:]:
        own = {name: lines for _, name, lines in re.findall(r"(?m)^( +)Interface (\S+)((?:\n\1 .*)*)", text)}
        peers = set(re.findall(r"\bpeer=([^,}\s]+)", text))
        for other in [each for each in bridges if peers & set(each)]:
            bridges.remove(other)
            own = other | own
        bridges.append(own)
    switched: dict[str, list[str]] = {}
    for bridge in bridges:
        internal = [name for name, lines in bridge.items() if "type: internal" in lines]
        switched |= dict.fromkeys(internal, sorted(set(bridge).difference(internal)))
    return switched
