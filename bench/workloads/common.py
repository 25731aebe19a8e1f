"""What the tools share: checks of a host, and shell text that suits any POSIX shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping

from bench.hosts import Host
from bench.model.cpusets import format_cpu_list, parse_cpu_list
from bench.model.findings import Finding
from bench.system.topology import CPU

# This moves the shell into a new private folder, in memory if the host allows. The shell removes it when it ends.
# TERM is caught so that the shell outlives its tool and can still remove the folder.
IN_TEMPORARY_FOLDER = """for base in /dev/shm "${TMPDIR:-/tmp}" /tmp; do
  folder=$base/bench-$$-$(date +%H%M%S); mkdir -m 700 "$folder" 2>/dev/null && break; folder=
done
[ -n "$folder" ] && cd "$folder" || { echo "no temporary folder could be made in /tmp" >&2; exit 1; }
folder=$PWD; trap 'cd /; rm -rf "$folder"' EXIT; trap : TERM; trap 'exit 1' HUP PIPE
"""


def exporting(variables: Mapping[str, str | None]) -> str:
    """Lines of shell text. None unsets a variable."""
    words = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items() if value is not None)
    unset = " ".join(name for name, value in variables.items() if value is None)
    return (unset and f"unset {unset}\n") + (words and f"export {words}\n")


def unusable_cpus(host: Host, cpus: Iterable[int]) -> Finding | None:
    """Names the CPUs that do not exist, are offline, or lie outside the cpuset that the host confines us to."""
    wanted = set(cpus)
    if not wanted:
        return None
    if host.system != "Linux":
        return Finding(f"{host.name}: bench cannot pin a tool on {host.system}. Set its CPUs to `none`.", blocks=True)
    online = (host.read(f"{CPU}/online") or "").strip()
    # Asked for every CPU, the kernel grants those that may be used.
    asked = host.run(["taskset", "-c", online or "0-1023", "cat", "/proc/self/status"], check=False)
    granted = re.search(r"Cpus_allowed_list:\s*(\S+)", asked.stdout)
    usable = parse_cpu_list(granted[1] if granted else online)
    absent = wanted.difference(usable)
    if not absent or not usable:
        return None
    return Finding(
        f"{host.name}: CPU {format_cpu_list(absent)} does not exist or cannot be used. "
        f"Choose from {format_cpu_list(usable)}.",
        blocks=True,
    )
