"""Reading an inventory: through `ansible-inventory`, from its saved JSON, or from a plain list of destinations."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from bench.formats.text import decode
from bench.hosts.ssh import ssh_words
from bench.model.errors import BenchError

MOST_HOSTS = 10_000
_LARGEST_FILE = 32 << 20
_ANSIBLE_SECONDS = 300
_NAME_AND_PORT = re.compile(r"([^\s:]+):(\d+)")


@dataclass(frozen=True)
class Inventory:
    hosts: dict[str, dict[str, Any]]  # each with its vars
    groups: dict[str, list[str]]  # each with its hosts, those of its children included
    is_plain: bool = False  # whether a host's name is a whole SSH destination


class _Group(BaseModel):
    hosts: list[str] = []
    children: list[str] = []
    hostvars: dict[str, dict[str, Any]] = {}  # only `_meta` has them
    shared: dict[str, Any] = Field(default={}, alias="vars")


def read_inventory(source: str) -> Inventory:
    """Ansible is asked only for what the other two forms cannot say."""
    path = Path(source)
    if not os.path.exists(path) and "," in source:
        found = _plain_list(source)
    elif not os.path.exists(path):  # Ansible would only warn, and give no hosts
        raise BenchError(f"The inventory {source} does not exist. Check the path, or list hosts like -i web1,web2.")
    elif path.is_dir():
        found = None
    elif '"_meta"' in (text := _text_of(path)) and text.lstrip().startswith("{"):
        found = _from_json(text, source)
    else:
        # Bare names are an inventory for Ansible too, and it would give them the vars in these folders.
        has_vars = any((path.parent / each).is_dir() for each in ("group_vars", "host_vars"))
        found = None if text.startswith("#!") else _plain_list(text)
        found = None if found and has_vars and not any("@" in name or " " in name for name in found.hosts) else found
    found = found or _from_json(_ask_ansible(source), source)
    if not found.hosts:
        raise BenchError(f"The inventory {source} has no hosts. Add some, or name another with -i.")
    if len(found.hosts) > MOST_HOSTS:
        raise BenchError(f"The inventory {source} has more than the limit of {MOST_HOSTS:,} hosts. Split it.")
    return found


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise BenchError(f"{path} is larger than the limit of {_LARGEST_FILE >> 20} MiB. Is it the right file?")
    return decode(data)


def _plain_list(text: str) -> Inventory | None:
    """None if a line is no SSH destination."""
    hosts: dict[str, dict[str, Any]] = {}
    lines = [line for each in text.splitlines() if (line := re.sub(r"(^|\s)#.*|^\s*;.*", "", each).strip())]
    for line in (each.rstrip(",;") for each in lines):
        has_options = re.search(r"(^|\s)-", line)  # they may hold a separator
        names = [*filter(None, map(str.strip, [line] if has_options else re.split("[,;\t]", line)))]
        if len(names) > 1 and len(lines) > 1 and not re.search(r"[\[=]|:(\s|$)", line):
            raise BenchError("The inventory looks like a table. Keep only its column of hosts, with no heading.")
        for name in names:
            try:
                if re.search(r"[\[=]|:$|^-", ssh_words(name)[-1]):
                    return None
            except ValueError:
                return None
            with_port = _NAME_AND_PORT.fullmatch(name)
            hosts[name] = {"ansible_host": with_port[1], "ansible_port": with_port[2]} if with_port else {}
        if len(hosts) > MOST_HOSTS:
            break
    return Inventory(hosts, {"all": list(hosts)}, is_plain=True)


def _ask_ansible(source: str) -> str:
    program = shutil.which(
        "ansible-inventory", path=f"{os.environ.get('PATH')}{os.pathsep}{Path(sys.executable).parent}"
    )
    if not program:
        raise BenchError(
            f"{source} is not a plain list with one SSH destination on each line, and ansible-inventory is not "
            "installed to read it. Run `pip install ansible-core`, or give what `ansible-inventory --list` prints."
        )
    strict = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true", "ANSIBLE_INVENTORY_EXPORT": "false"}
    try:
        done = subprocess.run(
            [program, "--list", f"--inventory={source}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, **strict, "ANSIBLE_NOCOLOR": "true"},
            timeout=_ANSIBLE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(
            f"ansible-inventory did not read {source} in {_ANSIBLE_SECONDS} s. Give its saved JSON."
        ) from None
    if done.returncode:  # its own words quote the file, whose lines may hold passwords
        raise BenchError(f"Ansible cannot read the inventory. `ansible-inventory --list -i {source}` says why.")
    return decode(done.stdout)


def _from_json(text: str, source: str) -> Inventory:
    try:
        listed = TypeAdapter(dict[str, _Group]).validate_python(json.loads(text))
    except (ValueError, ValidationError, RecursionError):
        raise BenchError(f"{source} is not what `ansible-inventory --list` prints. Save that again.") from None
    of_hosts = listed.pop("_meta", _Group()).hostvars
    if any(group.shared for group in listed.values()):
        raise BenchError(f"{source} has groups' vars apart from their hosts. Save it again without --export.")
    listed = {child: _Group() for group in listed.values() for child in group.children} | listed  # empty ones too
    groups = {name: _hosts_under(name, listed) for name in listed}
    groups["all"] = list(dict.fromkeys(host for name in ("all", *listed) for host in groups.get(name, ())))
    return Inventory({name: of_hosts.get(name, {}) for name in groups["all"]}, groups)


def _hosts_under(group: str, listed: dict[str, _Group]) -> list[str]:
    """In Ansible's order, which `web[0]` counts by: a group's own hosts, then its children's, level by level."""
    names, seen = [group], {group}
    for name in names:
        children = [each for each in listed[name].children if each not in seen]
        names += children
        seen.update(children)
    return list(dict.fromkeys(host for name in names for host in listed[name].hosts))
