"""An AIX host's devices and network, from its own commands."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from shlex import quote
from weakref import WeakKeyDictionary

from bench.hosts import CommandFailed, Host, open_host
from bench.model.errors import BenchError, did_you_mean
from bench.platforms.aix.parsing import (
    Allowed,
    Interface,
    Route,
    parse_allowed,
    parse_attributes,
    parse_interfaces,
    parse_mtus,
    parse_routes,
)

_NEW_ATTRIBUTES = ("queues_rx", "queues_tx", "rx_pool_policy")
# The attributes by which an EtherChannel, a shared Ethernet adapter or a VLAN names the adapters under it.
_MEMBERS = """for each in $(lsdev -Cc adapter -F name); do case $each in ent*)
  lsattr -El $each | awk -v each=$each '
    $1 ~ /^(adapter_names|backup_adapter|real_adapter|virt_adapters|base_adapter)$/ { print each "," $2 }'
esac; done"""
_LOGINS: WeakKeyDictionary[Host, list[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Network:
    interfaces: Mapping[str, Interface]
    routes: Sequence[Route]
    mtus: Mapping[str, str]


def require_aix(host: Host) -> None:
    if host.system != "AIX":
        raise BenchError(f"{host.name} runs {host.system}, not AIX. On Linux, use linux-multiqueue.yaml.")


def interfaces_of(device: str) -> list[str]:
    """An Ethernet adapter has a standard and an 802.3 interface."""
    return [f"{kind}{match[1]}" for kind in ("en", "et")] if (match := re.fullmatch("ent([0-9]+)", device)) else []


def read_network(host: Host) -> Network:
    done = host.run_many(["ifconfig -a", "netstat -rn", "netstat -in"])
    for command, result in done.items():
        if not result.ok:
            raise CommandFailed(f"{host.name}: `{command}` failed: {result.reason}")
    interfaces, routes, mtus = (result.stdout for result in done.values())
    return Network(parse_interfaces(interfaces), parse_routes(routes), parse_mtus(mtus))


def interface_towards(host: Host, address: str) -> str | None:
    found = re.search(r"interface: (\w+)", host.run(["route", "-n", "get", address], check=False).stdout)
    return found[1] if found else None


def login_interfaces(host: Host, network: Network) -> set[str]:
    """Those that bench's own connection comes in by, or goes back by."""
    if host not in _LOGINS:
        # sudo drops the variable.
        with closing(open_host(replace(host.spec, sudo=False))) as plain:
            _LOGINS[host] = (plain if host.spec.sudo else host).run('echo "$SSH_CONNECTION"').stdout.split()
    if len(_LOGINS[host]) != 4:
        if host.is_local:
            return set()
        raise BenchError(f"{host.name} does not show which interface carries bench's login (SSH_CONNECTION is unset).")
    client, _, own, _ = (word.removeprefix("::ffff:").partition("%")[0] for word in _LOGINS[host])
    holders = (name for name, it in network.interfaces.items() if own in (each.address for each in it.addresses))
    return {name for name in (next(holders, None), interface_towards(host, client)) if name}


def stacked_on(host: Host, device: str) -> list[str]:
    """The adapters that keep this one busy."""
    rows = (line.split(",") for line in host.run(_MEMBERS, check=False).stdout.split())
    return [upper for upper, *members in rows if device in members]


def allowed_values(host: Host, device: str, names: Sequence[str]) -> dict[str, Allowed]:
    """Raises BenchError for an attribute that the device lacks, or that cannot be set."""
    ranges = (f"lsattr -R -l {quote(device)} -a {quote(name)}" for name in names)
    done, *allowed = host.run_many([f"lsattr -El {quote(device)}", *ranges]).values()
    if not done.ok:
        raise BenchError(f"{host.name} shows no device {device}: {done.reason} `lsdev -Cc adapter` lists them.")
    settable = parse_attributes(done.stdout)
    for name in names:
        if name not in settable:
            hint = "It needs a virtual Ethernet adapter and AIX 7.3.3." if name in _NEW_ATTRIBUTES else ""
            raise BenchError(f"{host.name}: {device} has no attribute {name}. {hint or did_you_mean(name, settable)}")
        if not settable[name]:
            raise BenchError(f"{host.name}: {name} of {device} cannot be set. Leave it out.")
    return {name: parse_allowed(each.stdout) for name, each in zip(names, allowed, strict=True)}
