"""The Proxmox hook script that pins a VM's threads each time it starts. A VM has one hook, so it calls the old one."""

from __future__ import annotations

from collections.abc import Mapping
from shlex import quote

from bench.system.hypervisor import StartHook

# A VM whose hook script is missing does not start, so in a cluster a local storage would end migration and HA recovery.
_FIND_STORAGE = r"""api() { pvesh get "$1" --output-format json | tail -n 1 | tr -d ' ' | tr '}' '\n'; }
field() { sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p" | head -n 1; }
if [ -n "$SNIPPETS" ]; then storage=$SNIPPETS; else
  usable=$(api /nodes/localhost/storage | grep '"content":"[^"]*snippets' | grep '"active":1')
  storage=$(printf '%s\n' "$usable" | grep '"shared":1' | field storage)
  if [ -z "$storage" ]; then
    storage=$(printf '%s\n' "$usable" | field storage)
    api /cluster/status | grep -q '"type":"cluster"' && refuse "No shared storage takes snippets, and without its \
hook script the VM starts on no other node. Allow snippets on a shared storage (Datacenter, Storage, Content). \
For a VM that never moves, name a local one: SNIPPETS=${storage:-local} sh install.sh"
  fi
  [ -n "$storage" ] || refuse "No storage takes snippets. To allow them: \
pvesm set local --content $(api /storage/local | field content),snippets"
fi"""
_SECONDS_PER_PIN = 10


def start_hook(vm: str, commands: Mapping[str, str], heading: str, home: str) -> StartHook:
    name, record = f"bench-hook-{vm}.sh", f"{home}/hook-{vm}"
    return StartHook(
        name, _script(vm, commands, heading), _FIND_STORAGE, _install(vm, name, record), _remove(vm, record)
    )


def _script(vm: str, commands: Mapping[str, str], heading: str) -> str:
    writes = "\n".join(f"{comment}\npin {quote(command)}" for comment, command in commands.items())
    return f"""#!/bin/sh
{heading}
# Pins the threads of VM {vm} once it has started. Only the VM's earlier hook script can stop a start.
# install.sh fills in that script's volume, and the node whose CPUs these are.
earlier=
node=
PATH="$PATH:/usr/sbin:/sbin"

status=0
if [ -n "$earlier" ]; then
  if path=$(pvesm path "$earlier") && [ -x "$path" ]; then "$path" "$@"; status=$?
  else echo "bench: the earlier hook script $earlier cannot be run" >&2; fi
fi
# A clone inherits this script, and a migration takes it along.
[ "$1 $2" = "{vm} post-start" ] && [ "${{node:-$(uname -n)}}" = "$(uname -n)" ] || exit "$status"

pin() {{ timeout {_SECONDS_PER_PIN} sh -c "$1" </dev/null || echo "bench: a thread is not pinned" >&2; }}
{writes}
exit "$status"
"""


def _install(vm: str, name: str, record: str) -> str:
    """The earlier hook is written to `record` before the change, so that the undo always finds it."""
    return f"""(
  volume=$storage:snippets/{name}
  config=$(qm config {vm}) && path=$(pvesm path "$volume") || exit
  earlier=$(printf '%s\\n' "$config" | sed -n 's/^hookscript: //p')
  [ "$earlier" != "$volume" ] && [ ! -e "$path" ] || {{ echo "$path is in the way." >&2; exit 1; }}
  printf '%s\\n' "$volume" "$earlier" > {record} && mkdir -p "${{path%/*}}" || exit
  quoted() {{ printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\\\\\''/g")"; }}
  EARLIER=$(quoted "$earlier") NODE=$(quoted "$(uname -n)") awk '
    $0 == "earlier=" {{$0 = $0 ENVIRON["EARLIER"]}} $0 == "node=" {{$0 = $0 ENVIRON["NODE"]}} 1
  ' {name} > "$path" && chmod 755 "$path" && qm set {vm} --hookscript "$volume"
)"""


def _remove(vm: str, record: str) -> str:
    return f"""(
  [ -e {record} ] || exit 0
  {{ read -r volume; read -r earlier; }} < {record}
  config=$(qm config {vm}) || exit
  present=$(printf '%s\\n' "$config" | sed -n 's/^hookscript: //p')
  if [ "$present" = "$volume" ]; then
    if [ -n "$earlier" ]; then set -- --hookscript "$earlier"; else set -- --delete hookscript; fi
    qm set {vm} "$@" || exit
  fi
  # A VM whose hook script is missing does not start.
  if grep -qsxF "hookscript: $volume" /etc/pve/nodes/*/qemu-server/*.conf; then
    echo "$volume stays, since a clone or a snapshot uses it." >&2
  else
    rm -f "$(pvesm path "$volume")"
  fi
)"""
