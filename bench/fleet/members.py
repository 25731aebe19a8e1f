"""From an inventory's hosts to members: each one's SSH destination and vars. No other inventory var is kept."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from bench.discovery import VarValue
from bench.fleet.inventory import Inventory
from bench.hosts.ssh import ssh_words
from bench.model.errors import BenchError, did_you_mean
from bench.model.fleet import Member
from bench.model.quantities import parse_switch
from bench.scenario.document import Document
from bench.scenario.given import GivenVars, gather_vars, saved_answers, typed_value
from bench.scenario.hosts import SUDO, hosts_by_destination_var

_MOST_PROBLEMS = 10
# ssh's option, and Ansible's names for it. The later name wins, as it does there.
_OPTIONS = {
    "-p": ("ansible_port", "ansible_ssh_port"),
    "-l": ("ansible_user", "ansible_ssh_user"),
    "-i": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
}
_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")


def host_var(document: Document, chosen: str | None) -> str:
    """The var that takes each host's destination."""
    usable = list(hosts_by_destination_var(document.sections.get("hosts"), document.declared))
    if not usable:
        raise BenchError(
            f"{document.source} has no var for a fleet's hosts. Add `vars: {{node: null}}` and "
            "`hosts: {node: {ssh: $node}}`, and give its workloads and settings `host: node`."
        )
    if chosen is None and len(usable) > 1:
        raise BenchError(f"{document.source} logs in to {', '.join(usable)}. Name the one for the fleet with --as.")
    if chosen is not None and chosen not in usable:
        raise BenchError(f"--as: no `ssh:` of {document.source} uses a var '{chosen}'. {did_you_mean(chosen, usable)}")
    return chosen or usable[0]


def typed_vars(document: Document, given: GivenVars, var: str) -> dict[str, VarValue]:
    """Those of --set and --vars. As in Ansible, they outrank the inventory's."""
    values = gather_vars(document, GivenVars(given.files, given.assignments, earlier={})).given
    if var in values:
        raise BenchError(f"The inventory gives {var} for each host. Leave it out of --set and --vars, or use --limit.")
    return {name: value for name, value in values.items() if not document.declared[name].env}


def members_of(
    inventory: Inventory, names: Collection[str], document: Document, var: str, typed: Mapping[str, VarValue]
) -> list[Member]:
    saved, members, problems = saved_answers(document), [], []
    for name in names:
        own = _HostVars(inventory.hosts[name])
        filled = [each for each in document.declared if own.has(each) and each not in (var, *typed)]
        filled = [each for each in filled if not os.environ.get(document.declared[each].env or "")]
        secret = [each for each in filled if document.declared[each].env]
        try:
            values = {each: own.value(each, document) for each in filled}
            values = {
                **saved,
                **values,
                **typed,
                var: name if inventory.is_plain and not own.all else _login(name, own),
            }
        except ValueError as error:
            problems.append(f"{name}: {error}")
        else:
            members.append(Member(name, {key: it for key, it in values.items() if key not in secret}, secret))
    if problems:
        more = [f"and {len(problems) - _MOST_PROBLEMS} more"] * (len(problems) > _MOST_PROBLEMS)
        heading = "the inventory cannot be used. Correct these hosts, or leave them out with --limit:"
        raise BenchError("\n- ".join([heading, *problems[:_MOST_PROBLEMS], *more]))
    return members


def secrets_of(inventory: Inventory, member: Member, document: Document) -> dict[str, str]:
    """By environment variable."""
    own = _HostVars(inventory.hosts.get(member.name, {}))
    try:
        return {document.declared[name].env: own.text(name) for name in member.secrets if own.has(name)}
    except ValueError as error:
        raise BenchError(f"{member.name}: {error}") from None


class _HostVars:
    """An error names the var and never its value, which may be a password."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.all = values

    def has(self, name: str) -> bool:
        return self.all.get(name) is not None

    def text(self, *names: str) -> str:
        name = next(filter(self.has, reversed(names)), None)
        return _as_text(name, self.all[name]) if name else ""

    def value(self, name: str, document: Document) -> VarValue:
        if isinstance(self.all[name], list):
            return [_as_text(name, each) for each in self.all[name]]
        return typed_value(document.declared[name], self.text(name))


def _as_text(name: str, value: Any) -> str:
    if isinstance(value, dict) and "__ansible_unsafe" in value:  # marked as no template
        return str(value["__ansible_unsafe"])
    if isinstance(value, dict) and "__ansible_vault" in value:
        raise ValueError(
            f"{name} is in a Vault, which bench does not open. Give it with --set, or a secret var in the environment."
        )
    if isinstance(value, dict | list):
        raise ValueError(f"{name} is not one value. Write it as text.")
    if re.search(r"\{[{%]", text := str(value).lower() if isinstance(value, bool) else str(value)):
        raise ValueError(f"{name} is a template, which ansible-inventory does not render. Write its value out.")
    return text


def _login(name: str, own: _HostVars) -> str:
    connection = own.text("ansible_connection").rpartition(".")[2] or "ssh"
    if connection not in ("ssh", "smart", "paramiko", "paramiko_ssh", "local"):
        raise ValueError(f"its ansible_connection is {connection}, and bench logs in only over SSH.")
    words = [word for each in _ARGUMENTS for word in shlex.split(own.text(each))]
    words += [word for option, names in _OPTIONS.items() if (value := own.text(*names)) for word in (option, value)]
    address = own.text("ansible_host", "ansible_ssh_host") or name
    if address.startswith("-") or address == "local":
        raise ValueError(f"'{address}' cannot be its address. Give an ansible_host.")
    destination = "local" if connection == "local" else shlex.join([*words, address])
    ssh_words(destination)
    return f"{SUDO} {destination}" if _becomes_root(own) else destination


def _becomes_root(own: _HostVars) -> bool:
    if not parse_switch(own.text("ansible_become") or "no"):
        return False
    method, user = own.text("ansible_become_method").rpartition(".")[2], own.text("ansible_become_user")
    if method not in ("", "sudo") or user not in ("", "root"):
        raise ValueError(f"it becomes {user or 'root'} by {method or 'sudo'}, and bench only becomes root by sudo.")
    return True
