"""Ansible's host patterns, for `--limit`. They also work on the inventories that need no Ansible."""

from __future__ import annotations

import fnmatch
import re

from bench.fleet.inventory import Inventory
from bench.model.errors import BenchError, did_you_mean

_SUBSCRIPT = re.compile(r"(.+)\[(?:(-?\d{1,6})|(\d{0,6}):(\d{0,6}))\]")


def limited(inventory: Inventory, pattern: str) -> list[str]:
    """The hosts of the plain terms that are in every `&` term and in no `!` term, in the inventory's order."""
    if "," in pattern or pattern.lstrip("!&") in inventory.hosts:
        terms = [each.strip() for each in pattern.split(",") if each.strip()]
    else:
        terms = re.findall(r"(?:[^\s:\[\]]|\[[^\]]*\])+", pattern)
    plain = [term for term in terms if term[0] not in "!&"] or ["all"] * bool(terms)
    chosen = {host for term in plain for host in _hosts_of(inventory, term)}
    for term in (term for term in terms if term[0] in "!&"):
        own = set(_hosts_of(inventory, term[1:]))
        chosen = chosen & own if term[0] == "&" else chosen - own
    if not chosen:
        raise BenchError(f"--limit {pattern} leaves no host. Widen it.")
    return [host for host in inventory.hosts if host in chosen]


def _hosts_of(inventory: Inventory, term: str) -> list[str]:
    """Ansible only warns of a term that matches nothing. A mistyped `!production` must not go on."""
    if term[:1] != "~" and (found := _SUBSCRIPT.fullmatch(term)):
        hosts = _hosts_of(inventory, found[1])
        first, last = found[2] or found[3] or "0", found[2] or found[4] or "-1"
        if hosts := hosts[int(first) : int(last) + 1 or None]:
            return hosts
    else:
        try:
            matches = re.compile(term[1:] if term[:1] == "~" else fnmatch.translate(term)).match
        except re.error as error:
            raise BenchError(f"--limit: {term} is not a regular expression: {error}.") from None
        groups = list(filter(matches, inventory.groups))
        hosts = [host for group in groups for host in inventory.groups[group]]
        if not groups or re.search(r"^~|[.?*\[]", term):
            hosts += filter(matches, inventory.hosts)
        if hosts or groups:
            return list(dict.fromkeys(hosts))
    known = [*inventory.groups, *inventory.hosts]
    raise BenchError(f"--limit: '{term}' matches no host or group of the inventory. {did_you_mean(term, known)}")
