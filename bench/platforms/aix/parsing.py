"""The output of AIX's own commands."""

from __future__ import annotations

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

_RANGE = re.compile(r"(-?[0-9]+)\.\.\.(-?[0-9]+)(?:\s*\(\+([0-9]+)\))?")
_LOSSES = ("Hypervisor Send Failures", "Hypervisor Receive Failures", "No Resource Errors")


@dataclass(frozen=True)
class Address:
    address: str
    mask: str = ""  # IPv4: dotted, if it is shown. IPv6: the prefix length
    broadcast: str = ""


@dataclass(frozen=True)
class Interface:
    up: bool
    addresses: tuple[Address, ...]
    options: dict[str, str]  # tcp_sendspace, rfc1323 ...


@dataclass(frozen=True)
class Route:
    destination: str  # as printed: `default`, `10.32.77/24`, or a host
    gateway: str
    flags: str
    interface: str

    @property
    def is_configured(self) -> bool:
        """Not one that the kernel made from a redirect, by cloning, for broadcasts or for an IPv6 link."""
        return not set(self.flags) & set("DMWLb") and not self.gateway.startswith("link#")

    def arguments(self) -> list[str]:
        """For `route add`."""
        network, slash, length = self.destination.partition("/")
        if ":" in self.destination + self.gateway:
            words = ["-inet6", "-host" if "H" in self.flags else "-net", self.destination]
        elif slash or (network != "default" and "H" not in self.flags):
            octets = network.split(".")
            mask = ipaddress.ip_network(f"0.0.0.0/{length or 8 * len(octets)}").netmask
            words = ["-net", ".".join([*octets, "0", "0", "0"][:4]), "-netmask", str(mask)]
        else:
            words = ["default"] if network == "default" else ["-host", network]
        return [*words, self.gateway, *([] if "G" in self.flags else ["-interface"])]


@dataclass(frozen=True)
class Allowed:
    """What `lsattr -R` lists: words, ranges such as `0...32 (+4)`, or nothing."""

    entries: tuple[str, ...]

    def __contains__(self, value: str) -> bool:
        ranges = filter(None, map(_RANGE.fullmatch, self.entries)) if re.fullmatch("-?[0-9]{1,18}", value) else ()
        within = (int(value) in range(int(it[1]), int(it[2]) + 1, int(it[3] or 1) or 1) for it in ranges)
        return not self.entries or value in self.entries or any(within)

    def __str__(self) -> str:
        return ", ".join(self.entries)


def parse_allowed(text: str) -> Allowed:
    return Allowed(tuple(line.strip() for line in text.splitlines() if line.strip()))


def parse_attributes(text: str) -> dict[str, bool]:
    """`lsattr -El`: whether each can be set. Values are left out: an empty one cannot be told from the description."""
    return {name: word == "True" for name, word in re.findall(r"^(\w+) .*\b(True|False)\+?\s*$", text, re.MULTILINE)}


def parse_interfaces(text: str) -> dict[str, Interface]:
    """`ifconfig -a`."""
    interfaces = {}
    for name, flags, body in re.findall(r"^(\w+): flags=[^<]*<([^>]*)>.*\n?((?:[ \t].*\n?)*)", text, re.MULTILINE):
        addresses = [
            Address(address, str(ipaddress.IPv4Address(int(mask, 16))) if mask else "", broadcast)
            for address, mask, broadcast in re.findall(r"inet (\S+)(?: netmask (0x\w+))?(?: broadcast (\S+))?", body)
        ]
        addresses += [Address(*found) for found in re.findall(r"inet6 ([0-9a-f:.]+)(?:%\w+)?/([0-9]+)", body)]
        options = dict(re.findall(r"\b(tcp_\w+|rfc1323) ([0-9]+)", body))
        interfaces[name] = Interface("UP" in flags.split(","), tuple(addresses), options)
    return interfaces


def parse_routes(text: str) -> list[Route]:
    """`netstat -rn`."""
    row = r"^(default|[0-9a-f:.%/]+) +(\S+) +([A-Za-z0-9]+) +[0-9-]+ +[0-9]+ +(\w+)"
    return [Route(*found) for found in re.findall(row, text, re.MULTILINE)]


def parse_mtus(text: str) -> dict[str, str]:
    """`netstat -in`. An interface that is down has a star."""
    return dict(re.findall(r"^(\w+)\*? +([0-9]+) +link#", text, re.MULTILINE))


def parse_busy_cores(text: str) -> float | None:
    """`lparstat INTERVAL COUNT`. A dedicated partition shows only percentages, of cores that are its own."""
    lines = [line.split() for line in text.splitlines()]
    header = next((words for words in lines if "%user" in words), [])
    rows = []
    for words in lines:
        with suppress(ValueError):
            rows += [dict(zip(header, words, strict=True))] if float("".join(words[:1])) >= 0 else []
    configuration = dict(re.findall(r"(\w+)=(\S+)", text))
    with suppress(ValueError, KeyError, ZeroDivisionError):
        # A dedicated partition that donates its idle cycles shows physc too, but need not give them up.
        if "physc" in header and configuration.get("type") != "Dedicated":
            return fmean(float(row["physc"]) for row in rows)
        threads = int({"Off": "1", "On": "2"}.get(configuration["smt"], configuration["smt"]))
        busy = fmean(float(row["%user"]) + float(row["%sys"]) for row in rows) / 100
        return busy * int(configuration["lcpu"]) / threads
    return None


def parse_losses(text: str) -> int | None:
    """`entstat -d`: packets lost for want of a buffer, here or in the hypervisor."""
    counts = re.findall(rf"(?:{'|'.join(_LOSSES)}): ([0-9]+)", text)
    return sum(map(int, counts)) if counts else None
