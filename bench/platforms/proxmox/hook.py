"""The Proxmox hook script that pins a VM's threads each time it starts. A VM has one hook, so it calls the old one."""

from __future__ import annotations

from collections.abc import Iterable
from shlex import quote

from bench.persist.settings import PersistentSetting
from bench.persist.text import comment

FIND_STORAGE = """storage=${SNIPPETS:-$(pvesm status --content snippets | awk '$3 == "active" {print $1; exit}')}
[ -n "$storage" ] || refuse "No storage takes snippets. Allow them on one (Datacenter, Storage, Content).\""""
_SECONDS_PER_PIN = 10


def file_name(vm: str) -> str:
    return f"bench-hook-{int(vm)}.sh"


def script(vm: str, pins: Iterable[PersistentSetting], origin: str) -> str:
    writes = "\n".join(
        f"{comment(f'{each.setting.key} = {each.new}')}\npin {quote(each.command(each.new))}" for each in pins
    )
    return f"""#!/bin/sh
{comment(origin)}
# Pins the threads of VM {int(vm)} once it has started. Only the VM's earlier hook script can stop a start.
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
[ "$1 $2" = "{int(vm)} post-start" ] && [ "${{node:-$(uname -n)}}" = "$(uname -n)" ] || exit "$status"

pin() {{ timeout {_SECONDS_PER_PIN} sh -c "$1" </dev/null || echo "bench: a thread is not pinned" >&2; }}
{writes}
exit "$status"
"""


def install(vm: str, home: str) -> str:
    """The record comes before the change, so that the undo always has it."""
    return f"""(
  volume=$storage:snippets/{file_name(vm)}
  config=$(qm config {int(vm)}) && path=$(pvesm path "$volume") || exit
  earlier=$(printf '%s\\n' "$config" | sed -n 's/^hookscript: //p')
  [ "$earlier" != "$volume" ] && [ ! -e "$path" ] || {{ echo "$path is in the way." >&2; exit 1; }}
  printf '%s\\n' "$volume" "$earlier" > {_record(vm, home)} && mkdir -p "${{path%/*}}" || exit
  quoted() {{ printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\\\\\''/g")"; }}
  EARLIER=$(quoted "$earlier") NODE=$(quoted "$(uname -n)") awk '
    $0 == "earlier=" {{$0 = $0 ENVIRON["EARLIER"]}} $0 == "node=" {{$0 = $0 ENVIRON["NODE"]}} 1
  ' {file_name(vm)} > "$path" && chmod 755 "$path" && qm set {int(vm)} --hookscript "$volume"
)"""


def remove(vm: str, home: str) -> str:
    return f"""(
  [ -e {_record(vm, home)} ] || exit 0
  {{ read -r volume; read -r earlier; }} < {_record(vm, home)}
  config=$(qm config {int(vm)}) || exit
  present=$(printf '%s\\n' "$config" | sed -n 's/^hookscript: //p')
  if [ "$present" = "$volume" ]; then
    if [ -n "$earlier" ]; then set -- --hookscript "$earlier"; else set -- --delete hookscript; fi
    qm set {int(vm)} "$@" || exit
  fi
  # A VM whose hook script is missing does not start.
  if grep -qsxF "hookscript: $volume" /etc/pve/nodes/*/qemu-server/*.conf; then
    echo "$volume stays, since a clone or a snapshot uses it." >&2
  else
    rm -f "$(pvesm path "$volume")"
  fi
)"""


def _record(vm: str, home: str) -> str:
    return f"{home}/hook-{int(vm)}"
