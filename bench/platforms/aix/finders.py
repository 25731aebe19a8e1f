"""Finders for AIX: the adapters that a test's traffic crosses, and the queue counts that they allow."""

from __future__ import annotations

from bench.discovery import Choices, Finder, FoundVars, Hosts, Offer, Vars, given_value
from bench.hosts import Host
from bench.model.arguments import Arguments, Words
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.aix import devices as aix
from bench.platforms.aix.device_knob import queue_pair


class AixPathArguments(Arguments):
    server: str  # a host
    server_adapter: str
    address: str  # these two name vars
    client_adapter: str


class AixPath(Finder[AixPathArguments]):
    """Asked of the client: the address of the server's adapter, and the client's adapter towards it."""

    name = "aix_path"
    arguments = AixPathArguments

    def find(self, host: Host, arguments: AixPathArguments, known: Vars, hosts: Hosts) -> FoundVars:
        if (server := hosts.get(arguments.server)) is None:
            raise BenchError(f"The path is not known until {arguments.server} answers.")
        aix.require_aix(host)
        aix.require_aix(server)
        adapter, offered = arguments.server_adapter, _addresses(server)
        if adapter not in offered:
            raise BenchError(
                f"{server.name}: {adapter} is not an adapter with an address. Name one of {', '.join(offered)}."
            )
        address = given_value(known, arguments.address) or offered[adapter][0]
        if address not in offered[adapter]:
            raise BenchError(f"{address} is not an address of {adapter} on {server.name}. Give {offered[adapter][0]}.")
        used = _adapter(aix.interface_towards(host, address) or "")
        named = given_value(known, arguments.client_adapter)
        if not named and not used:
            raise BenchError(f"{host.name} reaches {address} over no Ethernet adapter. Name two connected partitions.")
        if used and named not in ("", used):
            raise BenchError(f"{host.name}: the traffic to {address} would cross {used}, not {named}. Name {used}.")
        why = {arguments.address: f"of {adapter} on {server.name}", arguments.client_adapter: "by the client's route"}
        return FoundVars({arguments.address: address, arguments.client_adapter: used}, why)


class AixPairsArguments(Arguments):
    adapters: dict[str, str]  # by host
    wanted: Words
    allowed: str  # the var


class AixQueuePairs(Finder[AixPairsArguments]):
    """Those of some transmit and receive queue counts that all the adapters allow."""

    name = "aix_queue_pairs"
    arguments = AixPairsArguments

    def find(self, host: Host, arguments: AixPairsArguments, known: Vars, hosts: Hosts) -> FoundVars:
        try:
            pairs = {text: queue_pair(text) for text in arguments.wanted}
        except ValueError as error:
            raise BenchError(str(error)) from None
        refused: dict[str, str] = {}
        for name, adapter in arguments.adapters.items():
            allowed = aix.allowed_values(hosts[name], adapter, ["queues_tx", "queues_rx"]) if name in hosts else {}
            for text, pair in pairs.items():
                for attribute in (each for each in allowed if pair[each] not in allowed[each]):
                    refused.setdefault(text, f"{adapter} on {name} allows {attribute} {allowed[attribute]}")
        findings = [Finding(f"The pair {text} is left out: {why}.") for text, why in refused.items()]
        if kept := [text for text in pairs if text not in refused]:
            return FoundVars(
                {arguments.allowed: kept}, {arguments.allowed: "those that the adapters allow"}, {}, findings
            )
        return FoundVars(unavailable={arguments.allowed: "the adapters allow none of the pairs"}, findings=findings)


class AixAdapters(Offer):
    name = "aix_adapters"

    def choices(self, host: Host, known: Vars) -> Choices:
        aix.require_aix(host)
        note = "The adapter that carries the SSH login cannot be tested."
        return Choices({adapter: ", ".join(addresses) for adapter, addresses in _addresses(host).items()}, note)


def _adapter(interface: str) -> str:
    return f"ent{interface[2:]}" if interface[:2] in ("en", "et") else ""


def _addresses(host: Host) -> dict[str, list[str]]:
    return {
        _adapter(name): [each.address for each in interface.addresses]
        for name, interface in aix.read_network(host).interfaces.items()
        if _adapter(name) and interface.addresses
    }
