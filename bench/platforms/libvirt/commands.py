"""Shell text that changes a domain. Each piece is safe to repeat, ends by itself, and never cuts power.

A trial's disk options never enter the stored definition. They wait in the running domain's metadata, and a restart
boots once with them. They therefore end with the QEMU process, also in a power cut.
"""

from __future__ import annotations

from collections.abc import Mapping
from shlex import quote

from bench.hosts.shelltext import awk_program
from bench.platforms.libvirt.domain import NEXT_BOOT, URI

_SHUTDOWN_SECONDS = 600
_ASK_EVERY = 5  # seconds; a guest that is still booting does not hear the request

_SHUT_DOWN = """waited=0
until state=$(v domstate "$vm") || exit; [ "$state" = 'shut off' ]; do
  if [ $waited -ge {seconds}0 ] || [ "$state" = paused ]; then
    echo "VM $vm did not shut down (it is $state), and bench never cuts a VM's power. Look at its console and shut it \\
down there, or with 'virsh destroy $vm' if that is safe. Then run 'bench restore'." >&2; exit 1
  fi
  # Through the guest's agent, the request may last until QEMU has ended, and then fail.
  [ $((waited % {every}0)) != 0 ] || {{ began=$(date +%s); v shutdown "$vm" >/dev/null 2>&1; }}
  [ $((waited % {every}0)) != 0 ] || waited=$((waited + ($(date +%s) - began) / {every} * {every}0))
  sleep 0.1; waited=$((waited + 1))
done"""

_START = """[ "$(v domstate "$vm")" != 'shut off' ] || v start "$vm" || [ "$(v domstate "$vm")" = running ] ||
  { echo "VM $vm did not start." >&2; exit 1; }"""

_NEXT_BOOT = f"""live=$(v dumpxml "$vm") && stored=$(v dumpxml "$vm" --inactive --security-info) || exit
next=$(printf '%s\\n' "$live" | sed -n 's/^ *<bench:next [^>]*>\\(.*\\)<.*/\\1/p')
note() {{
  if [ -n "$next" ]; then set -- --key bench --set "<next>$next</next>"; else set -- --remove; fi
  v metadata "$vm" {NEXT_BOOT} --live "$@"
}}"""


def shut_down(vm: str) -> str:
    return script({"vm": vm}, _shut_down())


def start(vm: str) -> str:
    return script({"vm": vm}, _START)


def restart(where: Mapping[str, str]) -> str:
    """The definition, which may hold a console's password, is never written to a file."""
    boot = f"""if [ -z "$next" ]; then {_START}
else
  printf '%s\\n' "$edited" | v create /dev/stdin || {{ echo "VM $vm did not start." >&2; exit 1; }}
  note || exit
fi"""
    # The owner's live pins would end with the process. One may be for an IOThread that this boot lacks.
    pins = [pin.split(":") for pin in where["pins"].split()]
    again = [f'v {quote(verb)} "$vm" {" ".join(map(quote, rest))} --live || true' for verb, *rest in pins]
    return script(where, _edit(), _NEXT_BOOT, 'edited=$(edit "$next") || exit', _shut_down(), boot, *again)


def set_for_next_boot(where: Mapping[str, str], value: str) -> str:
    name = f"{where['device']}.{where['option']}"
    change = f"""name={quote(name)} word={quote(f"{name}={value}")} before=$next next=
for each in $before; do [ "${{each%=*}}" = "$name" ] || next="${{next:+$next }}$each"; done
edited=$(edit "$word") || exit
[ "$edited" = "$stored" ] || next="${{next:+$next }}$word"
[ "$next" != "$before" ] || exit 0"""
    return script(where, _edit(), _NEXT_BOOT, change, _START, "note")


def set_for_good(where: Mapping[str, str], value: str) -> str:
    """An IOThread that was added for a disk goes with the disk's use of it."""
    word = quote(f"{where['device']}.{where['option']}={value}")
    found = quote(f":{where['iothreads']}:")
    return script(
        where,
        _edit(),
        'stored=$(v dumpxml "$vm" --inactive --security-info) &&',
        f"edited=$(edit {word} {found}) && printf '%s\\n' \"$edited\" | v define /dev/stdin",
    )


def script(where: Mapping[str, str], *parts: str) -> str:
    uri = quote(where["uri"]) if "uri" in where else f"$({URI})"
    return "\n".join([f"(vm={quote(where['vm'])} uri={uri}", 'v() { virsh -q -c "$uri" "$@"; }', *parts, ")"])


def _shut_down() -> str:
    return _SHUT_DOWN.format(seconds=_SHUTDOWN_SECONDS, every=_ASK_EVERY)


def _edit() -> str:
    return (
        f"edit() {{ printf '%s\\n' \"$stored\" | edits=$1 iothreads=$2 awk {awk_program(__package__, 'edit.awk')}; }}"
    )
