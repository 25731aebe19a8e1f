"""Running a write on a host, so that neither a dead bench nor a dropped link leaves it in doubt."""

from __future__ import annotations

import contextlib
import math
import secrets
import shlex
import time
from collections.abc import Mapping

from bench.errors import BenchError
from bench.hosts import Completed, HostLost
from bench.knobs import Setting, knob_named
from bench.quantities import format_duration
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.settings import is_slow, shown

_BRIEF_SECONDS = 300  # the limit of an ordinary write. One that restarts something ends by itself, and is never killed
_ORPHAN_SECONDS = 10  # how long an ordinary write may go on after its run has died
_BOOT = '"$(cat /proc/sys/kernel/random/boot_id 2>/dev/null || echo 0)"'


def marked_busy(journal: Journal, command: str, kind: str) -> str:
    """A write outlives a killed bench. The mark lets a restore wait for it, rather than be overtaken by it."""
    busy = shlex.quote(journal.lock.path("busy"))
    # Its output goes to a file where one can be made, so that a cut connection cannot kill it half-way with SIGPIPE.
    return f"""trap '' HUP; busy={busy}; command={shlex.quote(command)}
(umask 077; echo $$ {_BOOT} {kind} > "$busy") 2>/dev/null
if (umask 077; echo > "$busy.$$") 2>/dev/null; then exec 3>&2 4<"$busy.$$" >"$busy.$$" 2>&1; else exec 3>&2 4<&0; fi
rm -f "$busy.$$"
sh -c "$command" 3>&- 4<&-; code=$?
rm -f "$busy"; cat <&4 >&3; exit $code"""


def run_to_its_end(journal: Journal, command: str) -> Completed:
    return journal.host.run(marked_busy(journal, command, "patient"), timeout=None, check=False)


def write(journal: Journal, setting: Setting, value: str) -> Completed:
    command = knob_named(setting.knob).write_command(setting, value)
    if is_slow(setting) or setting.drops_link:
        return run_to_its_end(journal, command)
    return journal.host.run(marked_busy(journal, command, "brief"), timeout=_BRIEF_SECONDS, check=False)


def wait_until_idle(journal: Journal, patience: Patience) -> None:
    """Wait out a write that an earlier process or connection began."""
    busy = shlex.quote(journal.lock.path("busy"))
    script = (
        f'read -r pid boot kind < {busy} && [ "$boot" = {_BOOT} ] && kill -0 "$pid" &&\n'
        'case $(ps -o stat= -p "$pid") in Z*) false ;; *) echo "$kind" $(ps -o pgid= -p "$pid") ;; esac'
    )
    began = time.monotonic()

    def is_idle() -> bool | None:
        kind, _, group = journal.host.run(script, timeout=30, check=False).stdout.strip().partition(" ")
        if kind == "brief" and group.isdigit() and int(group) > 1 and time.monotonic() - began > _ORPHAN_SECONDS:
            journal.host.run(f"kill -s KILL -- -{group}", check=False)
        return None if kind else True

    # Only a real wait may be interrupted, or a second Ctrl-C would call off the restore that the first began.
    with contextlib.suppress(HostLost):
        if is_idle():
            return
    patience.until(journal.host, is_idle, f"{journal.host.name} to finish its last change")


def disarm(journal: Journal) -> None:
    """A timed undo that a dead run left would write over what is restored."""
    journal.host.run(f"rm -f {shlex.quote(journal.lock.folder)}/timer.*.armed")


def write_with_timed_undo(
    journal: Journal, setting: Setting, value: str, before: Mapping[Setting, str], patience: Patience
) -> Completed:
    """Write something that may cut this connection. Unless bench logs in again, the host goes back to `before`."""
    host = journal.host
    timer = f"timer={shlex.quote(journal.lock.path(f'timer.{secrets.token_hex(4)}'))}"
    undo = "\n".join(
        shlex.join(["sh", "-c", knob_named(each.knob).write_command(each, old)]) for each, old in before.items()
    )
    countdown = f"""{timer}; busy={shlex.quote(journal.lock.path("busy"))}
n=600; sleep 1; while [ -e "$busy" ] && [ -e "$timer.armed" ] && [ $((n -= 1)) -gt 0 ]; do sleep 1; done
n={math.ceil(patience.undo_seconds)}; while [ -e "$timer.armed" ] && [ $((n -= 1)) -gt 0 ]; do sleep 1; done
mv "$timer.armed" "$timer.firing" || exit
{undo}
mv "$timer.firing" "$timer.fired\""""
    arm = f"""{timer}; (umask 077; : > "$timer.armed") || exit
nohup $(command -v setsid) sh -c {shlex.quote(countdown)} </dev/null >/dev/null 2>&1 &
"""
    command = arm + marked_busy(journal, knob_named(setting.knob).write_command(setting, value), "patient")
    done = Completed(0, "", "")  # where the answer is lost, the read-back tells
    with contextlib.suppress(HostLost):
        # The limit ends only our end of the connection. The write goes on.
        answer = host.run(command, timeout=max(patience.undo_seconds / 3, 5), check=False)
        done = done if answer.timed_out else answer
    host.close()
    wait_until_idle(journal, patience)
    # The rename decides who was first. The padding proves that full-sized packets pass, both ways.
    cancel = f"""{timer}; cat; mv "$timer.armed" "$timer.cancelled" 2>/dev/null
if [ -e "$timer.fired" ]; then echo fired; elif [ ! -e "$timer.firing" ]; then echo cancelled; fi"""

    def outcome() -> str | None:
        padding = secrets.token_hex(16384)
        return host.run(cancel, stdin=padding, timeout=15, check=False).stdout[len(padding) :].strip() or None

    if patience.until(host, outcome, f"{host.name} to answer after the change of {setting.key}") == "fired":
        raise BenchError(
            f"Setting {setting.key} to {shown(value)} cut bench's connection to {host.name}, so the host undid it "
            f"by itself after {format_duration(patience.undo_seconds)}. "
            "Log in over another interface, or --skip the step."
        )
    return done
