"""Shell text that changes a VM. Each piece is safe to repeat, ends by itself, and never cuts power or breaks a lock."""

from __future__ import annotations

import shlex

from bench.knobs.vm_disk import DEFAULT

_LOCK_TRIES = 2160  # about six hours, enough for the backup of a large disk
# The request is repeated, since a guest that is still booting does not hear it. When the time is up, `qm` says "got
# timeout" only if it had pressed the power button, and not if it had asked the guest's agent.
_SHUTDOWN_TRIES, _SHUTDOWN_SECONDS = 20, 30

_FUNCTIONS = f"""patiently() {{
  waited=0
  until said=$("$@" 2>&1); do
    case $said in
      *'is locked (backup)'* | *'is locked (snapshot'* | *"can't lock file"*) ;;
      *) return 1 ;;
    esac
    [ $waited -lt {_LOCK_TRIES} ] || return 1
    sleep $((waited < 10 ? waited : 10)); waited=$((waited + 1))
  done
}}
fail() {{ printf '%s\\n' "$said" "$@" >&2; exit 1; }}"""

_IS_STOPPED = """is_stopped() { [ "$(qm status "$vm")" = 'status: stopped' ]; }"""

_SHUT_DOWN = f"""asked=0
until is_stopped || patiently qm shutdown "$vm" --timeout {_SHUTDOWN_SECONDS} || is_stopped; do
  asked=$((asked + 1))
  case $said in *'got timeout'* | *'VM quit/powerdown failed'*) [ $asked -ge {_SHUTDOWN_TRIES} ] || continue ;; esac
  fail "VM $vm did not shut down, and bench never cuts a VM's power. Look at its console and shut it down there, \\
or with 'qm stop $vm' if that is safe. Then run 'bench restore'."
done"""

_START = """! is_stopped || patiently qm start "$vm" || [ "$(qm status "$vm")" = 'status: running' ] ||
  fail "VM $vm did not start.\""""


def shut_down(vm: str) -> str:
    return _script(vm, _IS_STOPPED, _SHUT_DOWN)


def start(vm: str) -> str:
    return _script(vm, _IS_STOPPED, _START)


def restart(vm: str) -> str:
    """Not `qm reboot`, which returns before the VM has started."""
    return _script(vm, _IS_STOPPED, _SHUT_DOWN, _START)


def set_option(vm: str, option: str, value: str) -> str:
    words = ["--delete", option] if value == DEFAULT else [f"--{option}", value]
    return _script(vm, f'patiently qm set "$vm" {shlex.join(words)} || fail')


def set_drive_option(vm: str, disk: str, option: str, value: str) -> str:
    """`qm set` takes a drive whole. It is read just before, so that a disk moved or grown meanwhile stays so."""
    added = "" if value == DEFAULT else shlex.quote(f",{option}={value}")
    edit = f"""edit() {{
  config=$(qm config "$vm") || return
  drive=$(printf '%s\\n' "$config" | sed -n {shlex.quote(f"s/^{disk}: /,/p")} | sed 's/,{option}=[^,]*//; s/^,//')
  [ -n "$drive" ] || {{ echo "VM $vm has no disk {disk}."; return 1; }}
  qm set "$vm" --{disk} "$drive"{added}
}}"""
    return _script(vm, edit, "patiently edit || fail")


def _script(vm: str, *parts: str) -> str:
    return "\n".join([f"(vm={shlex.quote(vm)}", _FUNCTIONS, *parts, ")"])
