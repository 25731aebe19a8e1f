"""The `hosts:` section."""

from __future__ import annotations

from collections.abc import Collection

from bench.hosts import HostSpec
from bench.hosts.ssh import ssh_words
from bench.model.errors import did_you_mean
from bench.model.quantities import parse_switch
from bench.scenario.reader import Reader
from bench.scenario.tree import Keys, Node, Text
from bench.scenario.variables import Unsettled, Variables, names_in

SUDO = "--sudo"  # a destination may begin with it, so that one var can say all of a login


def host_names(reader: Reader, section: Node | None) -> list[str]:
    return list(dict.fromkeys(["local", *map(str, reader.mapping(section, "hosts"))]))


def hosts_by_destination_var(section: Node | None, declared: Collection[str]) -> dict[str, list[str]]:
    """The vars that some `ssh:` uses, each with those hosts."""
    found: dict[str, list[str]] = {}
    for name, node in section.items() if isinstance(section, Keys) else ():
        own = [it for key, it in node.items() if key.lower() == "ssh"] if isinstance(node, Keys) else [node]
        for var in (var for each in own for var in sorted(names_in(each)) if var in declared):
            found.setdefault(var, []).append(str(name))
    return found


def read_hosts(reader: Reader, section: Node | None, variables: Variables) -> dict[str, HostSpec]:
    """The hosts whose destination is settled, `local` among them."""
    hosts = {"local": HostSpec()}
    for name, node in reader.mapping(section, "hosts").items():
        short = isinstance(node, Text) and not node.is_null
        fields = reader.section(
            Keys({Text("ssh", node.line): node}, node.line) if short else node,
            f"host {name}",
            ("ssh", "sudo", "address", "hypervisor", "vm"),
        )
        if "ssh" not in fields and name != "local":
            reader.problem(name, f"host {name} lacks `ssh:`. Give its destination, or `ssh: local` for this machine.")
        filled = {}
        for key, value in fields.items():
            try:
                filled[key] = variables.fill(value)
            except Unsettled:
                continue
        if "ssh" in fields and "ssh" not in filled:
            continue
        reader.name(name, "a host's name")
        spec = HostSpec(
            str(name),
            ssh=reader.value(filled.get("ssh"), "ssh", _destination, None),
            sudo=reader.value(filled.get("sudo"), "sudo", parse_switch, False)
            or str(filled.get("ssh")).startswith(f"{SUDO} "),
            address=reader.value(filled.get("address"), "address", _address, None),
            hypervisor=reader.value(filled.get("hypervisor"), "hypervisor", str, None),
            vm=reader.value(filled.get("vm"), "vm", str, None),
        )
        if name == "local" and spec.ssh:
            reader.problem(name, "`local` is the machine that bench runs on. Give this host another name.")
        if spec.hypervisor is not None:
            check_host_name(reader, Text(spec.hypervisor, name.line), host_names(reader, section))
        hosts[spec.name] = spec
    return hosts


def check_host_name(reader: Reader, name: Text, known: list[str]) -> None:
    if name not in known:
        reader.problem(name, f"there is no host '{name}' under `hosts:`. {did_you_mean(name, known)}")


def _destination(text: str) -> str | None:
    if (text := text.removeprefix(f"{SUDO} ")).strip() == "local":
        return None
    ssh_words(text)
    return text


def _address(text: str) -> str | None:
    return None if text.lower() in ("auto", "none", "") else text
