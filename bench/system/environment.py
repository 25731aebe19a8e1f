"""What a host was like when a run began: enough to repeat the run, and no secrets.

Facts are compared between runs, so none of them changes by itself from one minute to the next.
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

from bench.hosts import CommandFailed, Host
from bench.model.records import HostEnvironment
from bench.system import tuned
from bench.system.boot_secrets import without_secrets
from bench.system.ethtool import parse_fields
from bench.system.inspection import hardware_json
from bench.system.nics import NET
from bench.system.operating_system import other_systems
from bench.system.ports import Port, read_ports, watched_ports
from bench.system.topology import CPU, Topology, read_topology

_DMI = "/sys/class/dmi/id"
KERNEL = "uname -srm"
_ANY_SYSTEM = {"kernel": KERNEL, "names": "uname -n", "addresses": "ifconfig -a"}
_LINUX = {"virtualisation": "systemd-detect-virt", "addresses": "ip -o address", tuned.FACT: tuned.FACT_COMMAND}
_FILES = (
    "/proc/cmdline",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/etc/os-release",
    *(f"{_DMI}/{name}" for name in ("sys_vendor", "product_name", "bios_version", "*_serial", "product_uuid")),
    f"{CPU}/vulnerabilities/*",
    f"{CPU}/cpuidle/current_driver",
    f"{CPU}/cpuidle/current_governor*",
    f"{CPU}/cpu[0-9]*/cpufreq/scaling_governor",
    f"{NET}/*/address",
    "/sys/class/nvme/*/serial",
    "/sys/block/*/serial",
    "/proc/sys/net/ipv4/tcp_congestion_control",
)
_PRIVATE_FILE = re.compile(r"(?:serial|uuid|/address)$")
_NOT_PRIVATE = re.compile(r"[0:.-]*|local(?:host)?|127\..*|::1|none|default string|not specified|to be filled.*", re.I)


def record_environment(host: Host, interfaces: Sequence[str]) -> HostEnvironment:
    """What the host does not show is left out."""
    other = None if host.system == "Linux" else other_systems().get(host.system)
    answers = _ask(host, {**_ANY_SYSTEM, **(other.facts if other else _LINUX if host.system == "Linux" else {})})
    private = [*answers.pop("names", "").split(), *_addresses(answers.pop("addresses", "")), host.address or ""]
    record: HostEnvironment = {"facts": answers, "tools": {}, "topology": {}}
    if host.system == "Linux":
        texts = host.read_all(*_FILES)
        topology, ports = read_topology(host), read_ports(host, watched_ports(host, interfaces))
        facts = {**_machine_facts(topology, texts), **answers, **_kernel_facts(texts), **_port_facts(host, ports)}
        record["facts"] = {label: text for label, text in facts.items() if text}
        record["topology"] = hardware_json(topology, ports)
        private += [text.strip() for path, text in texts.items() if _PRIVATE_FILE.search(path)]
    elif answers.get("memory", "").isdecimal():
        answers["memory"] = _gibibytes(answers["memory"])
    record["private"] = sorted(word for word in set(private) if not _NOT_PRIVATE.fullmatch(word))
    return record


def _ask(host: Host, commands: Mapping[str, str]) -> dict[str, str]:
    """Each command's output, by its label. One that fails or is missing gives none, and none do if one hangs."""
    try:
        done = host.run_each(commands)
    except CommandFailed:
        return {}
    return {label: each.stdout.strip() for label, each in done.items() if each.ok and each.stdout.strip()}


def _addresses(listing: str) -> list[str]:
    return re.findall(r"\binet6? (?:addr:)?([0-9a-f.:]+)", listing)


def _first(pattern: str, text: str | None) -> str:
    match = re.search(pattern, text or "", re.MULTILINE)
    return match[1].strip() if match else ""


def _gibibytes(kibibytes: str) -> str:
    return f"{int(kibibytes) / 2**20:.1f} GiB" if kibibytes else ""


def _machine_facts(topology: Topology, texts: Mapping[str, str]) -> dict[str, str]:
    return {
        "machine": " ".join(texts.get(f"{_DMI}/{name}", "").strip() for name in ("sys_vendor", "product_name")).strip(),
        "BIOS": texts.get(f"{_DMI}/bios_version", "").strip(),
        "CPU": topology.model,
        "CPU layout": topology.size,
        "microcode": _first(r"^microcode\s*:(.*)", texts.get("/proc/cpuinfo")),
        "memory": _gibibytes(_first(r"^MemTotal:\s*([0-9]+)", texts.get("/proc/meminfo"))),
        "operating system": _first(r'^PRETTY_NAME="?([^"\n]*)', texts.get("/etc/os-release")),
    }


def _kernel_facts(texts: Mapping[str, str]) -> dict[str, str]:
    def values(pattern: str) -> str:
        return ", ".join(sorted({text.strip() for path, text in texts.items() if re.search(pattern, path)}))

    return {
        "kernel command line": without_secrets(texts.get("/proc/cmdline", "")),
        "mitigations": _mitigations(texts),
        "CPU governor": values("scaling_governor$"),
        "idle driver": values("cpuidle/current_driver$"),
        "idle governor": values("cpuidle/current_governor"),
        "TCP congestion control": values("tcp_congestion_control$"),
    }


def _mitigations(texts: Mapping[str, str]) -> str:
    """`mitigated: spectre_v1, spectre_v2; vulnerable: mds`."""
    flaws = defaultdict(list)
    for path, text in sorted(texts.items()):
        if "/vulnerabilities/" in path:
            first_words = text.removeprefix("KVM: ").lower()
            kinds = {"not affected": "", "mitigation": "mitigated", "vulnerable": "vulnerable", "": "unknown"}
            flaws[next(kind for start, kind in kinds.items() if first_words.startswith(start))].append(path)
    named = [
        f"{kind}: {', '.join(path.rpartition('/')[2] for path in paths)}"
        for kind, paths in sorted(flaws.items())
        if kind
    ]
    return "; ".join(named) or ("not affected" if flaws else "")


def _port_facts(host: Host, ports: Sequence[Port]) -> dict[str, str]:
    drivers = _ask(host, {port.name: f"ethtool -i {shlex.quote(port.name)}" for port in ports})
    facts = {}
    for port in ports:
        fields = parse_fields(drivers.get(port.name, ""))
        facts[f"{port.name} driver"] = f"{fields.get('driver', port.driver)} {fields.get('version', '')}".strip()
        facts[f"{port.name} firmware"] = fields.get("firmware-version", "")
        facts[f"{port.name} link"] = port.link
        facts[f"{port.name} PCIe"] = str(port.pcie or "")
    return facts
