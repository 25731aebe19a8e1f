"""The journal's form on a host: a plain `sh` script that puts the host back without bench."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bench.changes.entries import Entry, Status, on_a_layer, restart_command
from bench.changes.settings import BRIEF_SECONDS, check_command, is_quick, keeps_edits, needs_downtime, shown

HEAD = "# Puts back what a bench run changed on this host."


@dataclass(frozen=True)
class Line:
    """The arguments of `b_put` in undo.sh, and the rounds in which it is called."""

    rounds: tuple[str, ...]
    duty: str
    name: str
    value: str
    command: str
    is_there: str = ""
    is_as_left: str = ""
    is_quick: bool = False  # it has a time limit, which a restart has not


def setting_lines(entries: Collection[Entry]) -> Iterator[Line]:
    """The first round undoes the writes, newest first. The second mends what those undos and the restarts moved."""
    restarts = any(entry.setting.restart and entry.status == Status.WRITTEN for entry in entries)
    on_top = on_a_layer(entries)
    yield from (_line(("first",), "try", it, on_top[it.setting]) for it in entries if it.setting in on_top)
    for entry in sorted(entries, key=lambda entry: -entry.group):
        can_check = bool(check_command(entry.setting, entry.original))
        if entry.status == Status.FOUND:
            if can_check and (restarts or not entry.setting.transient):
                yield _line(("before", "second"), "keep", entry, entry.original)
            elif restarts and not needs_downtime(entry.setting):  # a restart drops what was set by hand
                yield _line(("second",), "try", entry, entry.original)
        elif entry.status == Status.EXPOSED:
            yield _line(("second",), "try", entry, entry.original)
        elif entry.status != Status.REFUSED:
            duty = "try" if entry.status == Status.SAVED else "must"
            if entry.old != entry.original:
                yield _line(("first",), duty, entry, entry.old)
                yield _line(("second",), "try", entry, entry.original)
            else:
                again = entry.found is not None and not needs_downtime(entry.setting) and (can_check or restarts)
                yield _line(("first", "second") if again else ("first",), duty, entry, entry.old)


def restart_lines(entries: Collection[Entry]) -> list[Line]:
    """The restarts of the written settings. Each has had consent, or its setting would not have been written."""
    written = [entry for entry in entries if entry.status == Status.WRITTEN and entry.setting.restart]
    # A service that an earlier write brought about may have gone with the undo of that write.
    found = {entry.setting.restart for entry in written if entry.found is not None}
    return [
        Line((), "must" if what in found else "try", what, "restart", restart_command(entries, what))
        for what in dict.fromkeys(entry.setting.restart for entry in written)
    ]


def undo_script(library: str, entries: Collection[Entry], starts: Sequence[str], last_commands: Sequence[str]) -> str:
    lines = [
        f"#!/bin/sh\n{HEAD} Prefer `bench restore`, which also reads every value back.",
        "# Without bench: run this file with sh, as its owner, once that run has ended. The settings are near its end.",
        library,
        "b_settings() {\n:",
        *(f"case $b_round in {'|'.join(each.rounds)}) {_call(each)} ;; esac" for each in setting_lines(entries)),
        "}\nfor b_round in before first; do b_settings; done",
        *map(_call, restart_lines(entries)),
        *(_call(Line((), "must", "the guests stopped for a reboot", "started", command)) for command in starts),
        "b_round=second; b_settings",
        *(shlex.join(["b_true", command]) for command in last_commands),
    ]
    if any(entry.setting.reboot and entry.status == Status.WRITTEN for entry in entries):
        lines.append(
            "b_note reboot due; echo 'If this host has booted with the changed settings, reboot it to finish.'"
        )
    ending = '[ -z "$b_failed" ] || { b_remove_unit; exit 3; }\n[ -n "$b_unattended" ] || b_release\nexit 0\n'
    return "\n".join([*lines, ending])


def _line(rounds: tuple[str, ...], duty: str, entry: Entry, value: str) -> Line:
    setting, as_left = entry.setting, ""
    if keeps_edits(setting) and duty != "keep":
        values = dict.fromkeys((*entry.left, entry.old, entry.original))
        as_left = " || ".join(check_command(setting, each) for each in values if each != value) or "false"
    there = check_command(setting, value)
    return Line(
        rounds, duty, shown(setting.key), shown(value)[:200], entry.command(value), there, as_left, is_quick(setting)
    )


def _call(line: Line) -> str:
    limit = str(BRIEF_SECONDS) if line.is_quick else ""
    return shlex.join(["b_put", line.duty, line.name, line.value, line.command, line.is_there, line.is_as_left, limit])
