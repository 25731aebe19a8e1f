"""The journal's form on a host: a plain `sh` script that puts the host back without bench."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.knobs import Setting, knob_named
from bench.runner.settings import shown


@dataclass
class Entry:
    setting: Setting
    old: str
    group: int  # entries saved together; it counts up across all hosts
    written: bool  # False for one that bench only disturbs, or has already put back

    @property
    def command(self) -> str:
        return knob_named(self.setting.knob).write_command(self.setting, self.old)


def undo_groups(entries: Iterable[Entry]) -> list[list[Entry]]:
    """The newest group first, each in its own order: a mode goes back before its numbers do."""
    newest_first = sorted(entries, key=lambda entry: -entry.group)
    return [list(group) for _, group in itertools.groupby(newest_first, lambda entry: entry.group)]


_HEAD = """#!/bin/sh
# Puts back what a bench run changed on this host. Prefer `bench restore`, which also reads every value back.
# Without bench: run this file with sh, as its owner, once that run has ended.
LC_ALL=C; PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"; export LC_ALL PATH
failed=0
try() { printf '%s\\n' "$1"; sh -c "$2"; }
must() { try "$@" || { printf 'FAILED: %s\\n' "$1" >&2; failed=1; }; }
"""


def undo_script(entries: Sequence[Entry], last_commands: Sequence[str], release: str) -> str:
    lines = [_HEAD]
    ordered = [entry for group in undo_groups(entries) for entry in group]
    for entry in ordered:
        verb = "must" if entry.written and not entry.setting.transient else "try"
        lines.append(shlex.join([verb, f"{entry.setting.key} -> {shown(entry.old)}", entry.command]))
    for restart, setting in {entry.setting.restart: entry.setting for entry in ordered if entry.written}.items():
        if restart:
            lines.append(shlex.join(["must", f"restart {restart}", knob_named(setting.knob).restart_command(setting)]))
    lines += [shlex.join(["try", "clean up", command]) for command in last_commands]
    if any(entry.setting.reboot for entry in entries):
        lines.append("echo 'If this host has booted with the changed settings, reboot it to finish.'")
    return "\n".join([*lines, '[ "$failed" = 0 ] || exit 3', release, "exit 0", ""])
