"""A host's journal: every old value, on that host's disk before the setting is changed.

It is one file, so it is never at odds with itself: the undo script, with the same facts as JSON on its last line.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bench.changes.context import RunContext
from bench.changes.entries import Entry, Status, exposed
from bench.changes.hold import Hold, HoldLost, WriteCommand
from bench.changes.lease import Lease
from bench.changes.settings import Place, read_settings, shows
from bench.changes.undo_script import undo_script
from bench.hosts import Completed, HostLost
from bench.hosts.base import PRELUDE
from bench.knobs import Reading, ReadResult, Setting
from bench.model.checkpoint import Identity
from bench.model.errors import BenchError, NotRestored
from bench.system.hypervisor import hypervisor_of

_DATA_MARK = "\n# journal: "
FORMAT = 2


@dataclass
class Reboot:
    """What a journal keeps about its host's reboots."""

    guests: list[str] = field(default_factory=list)  # the run's own VMs on this host
    start_guests: list[str] | None = None  # while they are stopped for a reboot: shell text that starts them
    stopping: bool = False  # they have been asked to shut down, and not been seen to
    boot: str = ""  # the boot id from which the last reboot was asked for
    purpose: str = ""  # the values that this reboot was to bring into force


class Journal:
    def __init__(self, hold: Hold, context: RunContext, expected: Identity | None = None) -> None:
        self.hold, self.host = hold, hold.host
        self.lease = Lease(hold, context)
        self.expected = expected  # the host that the run began on
        self.held = False
        self.entries: dict[Setting, Entry] = {}
        self.reboot = Reboot()
        # Restarts that were begun and not seen to end. A VM that was asked to shut down may do so much later.
        self.unfinished: list[str] = []
        self.last_commands: list[str] = []
        self.found_by_key: dict[str, str] = {}  # format 1 kept no more than this of a setting that was not moved
        # Writes that wait for their restart, where no read shows that: each value, or None if the write is in doubt.
        # It is not saved, since an undo may find the disk full. Whoever loads a journal doubts every write in it.
        self.unstarted: dict[Setting, str | None] = {}
        self._on_disk: object = None

    @property
    def is_needed(self) -> bool:
        """Whether there is anything to undo."""
        changed = any(entry.status != Status.FOUND for entry in self.entries.values())
        return changed or self.reboot.start_guests is not None or bool(self.last_commands)

    @property
    def machine(self) -> str:
        """The same for two names of one machine."""
        return self.hold.identity.boot or self.host.name

    def read(self, settings: Iterable[Setting]) -> dict[Place, ReadResult]:
        """What the host says, together with what only bench knows: that a restart is due."""
        results = read_settings(self.host, settings)
        for (name, setting), result in results.items():
            if setting.restart in self.unfinished and isinstance(result, Reading) and not result.inactive:
                results[name, setting] = replace(result, inactive="its restart has not ended")
            if setting not in self.unstarted:
                continue
            if shows(setting) == "either":
                if (value := self.unstarted[setting]) is not None:
                    result = Reading(value)
                else:
                    seen = result.configured if isinstance(result, Reading) else self.entries[setting].old
                    result = Reading(seen, problem="another value may be waiting for its restart")
            if isinstance(result, Reading):
                results[name, setting] = replace(result, inactive="its service has not been restarted")
        return results

    def note_write(self, setting: Setting, value: str | None = None) -> None:
        """Call it before a write without a value, and again with the value once the write has succeeded."""
        if shows(setting) != "both":
            self.unstarted[setting] = value

    def note_restart(self, what: str) -> None:
        self.unfinished = [each for each in self.unfinished if each != what]
        self.unstarted = {setting: value for setting, value in self.unstarted.items() if setting.restart != what}

    def write(self, commands: Sequence[WriteCommand], *, undoing: bool = False, **limit: Any) -> list[Completed]:
        """Save, and then write. An undo goes on past a failure: a full disk must not stop a restore."""
        text = None
        try:
            text = self.unsaved_text()
        except BenchError:
            if not undoing:
                raise
        if text is None and not commands:
            return []
        results = self.hold.write(commands, journal=text, stop_at_failure=not undoing, **limit)
        if not undoing:
            self._on_disk = self._state()
        return results

    def save(self) -> None:
        self.write([])

    def try_to_save(self) -> None:
        """Save where a failure does no harm, because the news only spares a later restore some work."""
        try:
            self.save()
        except (HostLost, HoldLost):
            raise
        except BenchError:
            return

    def clean_up(self) -> None:
        if self.last_commands:
            self.hold.write(list(map(WriteCommand, self.last_commands)), stop_at_failure=False)
            self.last_commands = []
            self.try_to_save()

    def leave(self, *, until_boot: bool = False, or_seconds: float | None = None) -> None:
        """Ends the lease; or suspends it until the host's next boot, or for at most some seconds."""
        self.lease.stop()
        if self.held:
            with contextlib.suppress(BenchError):
                self.try_to_save()
                self.hold.leave(until_boot=until_boot)
                if or_seconds:
                    self.lease.renew(window=or_seconds)

    def release(self) -> None:
        if self.held:
            self.clean_up()
            self.lease.stop()
            self.hold.release()
            self.held, self.entries, self.unstarted, self._on_disk = False, {}, {}, None

    def unsaved_text(self) -> str | None:
        """The journal's text, or None if the host has it already."""
        if self._state() == self._on_disk:
            return None
        self.forget_what_is_saved()
        if not self.is_needed:
            return ""
        entries, library = self.entries.values(), PRELUDE + self.hold.library("undo", fenced=False)
        script = undo_script(library, entries, self.reboot.start_guests or (), self.last_commands)
        data = {
            "format": FORMAT,
            "token": self.hold.holder.token,
            "host": asdict(self.hold.identity),
            "entries": [
                {**vars(each), "setting": {**vars(each.setting), "where": dict(each.setting.where)}} for each in entries
            ],
            "reboot": asdict(self.reboot),
            "unfinished": self.unfinished,
            "last_commands": self.last_commands,
        }
        return script + _DATA_MARK + json.dumps(data) + "\n"

    def forget_what_is_saved(self) -> None:
        self._on_disk = "in doubt"

    def load(self, text: str) -> None:
        try:
            data = json.loads(text.rpartition(_DATA_MARK)[2])
            if data["format"] == 1:
                self.found_by_key, data = data.get("as_found", {}), _from_format_1(data)
            elif data["format"] != FORMAT:
                raise ValueError
            entries = [_entry(**each) for each in data["entries"]]
            self.reboot, self.last_commands = Reboot(**data["reboot"]), data["last_commands"]
            self.unfinished = data.get("unfinished", [])
            self.expected = Identity(**data["host"]) if "host" in data else self.expected
        except (ValueError, KeyError, TypeError):
            raise NotRestored(
                f"{self.host.name}: {self.hold.journal_path} is damaged, or from a newer bench. "
                "Read it, then run it there with sh."
            ) from None
        self.entries, self.unstarted = {entry.setting: entry for entry in entries}, {}
        for entry in entries:
            if entry.status in (Status.WRITTEN, Status.EDITED):
                self.note_write(entry.setting)
        self.forget_what_is_saved()

    def _state(self) -> object:
        lists = list(self.unfinished), list(self.last_commands)
        return (dict(self.entries), asdict(self.reboot), lists) if self.is_needed else None


def token_in(text: str) -> str | None:
    """The token of the run that wrote a journal. Format 1 has none."""
    try:
        return str(json.loads(text.rpartition(_DATA_MARK)[2])["token"])
    except (ValueError, KeyError, TypeError):
        return None


def by_machine(journals: Iterable[Journal]) -> list[list[Journal]]:
    machines: dict[str, list[Journal]] = {}
    for journal in journals:
        machines.setdefault(journal.machine, []).append(journal)
    return list(machines.values())


def entries_of(journals: Iterable[Journal]) -> dict[Place, Entry]:
    return {(each.host.name, setting): entry for each in journals for setting, entry in each.entries.items()}


def put_entries(journals: Iterable[Journal], entries: Mapping[Place, Entry]) -> None:
    for journal in journals:
        journal.entries = {setting: entry for (name, setting), entry in entries.items() if name == journal.host.name}


def expose(journals: Iterable[Journal], written: Journal) -> None:
    """Before a write: it may move any setting of its machine."""
    for journal in journals:
        if journal.machine == written.machine:
            journal.entries = exposed(journal.entries)


def next_group(journals: Iterable[Journal]) -> int:
    return max((entry.group for entry in entries_of(journals).values()), default=0) + 1


def _entry(setting: dict[str, Any], status: str, left: Sequence[str] = (), **others: Any) -> Entry:
    return Entry(Setting(**setting), Status(status), left=tuple(left), **others)


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    found = data.get("as_found", {})
    entries = {
        each["key"]: {"setting": each, "status": "exposed", "found": found[each["key"]], "old": found[each["key"]]}
        for each in data.get("moved", ())
    }
    for each in data["entries"]:
        setting = each["setting"]
        entries[setting["key"]] = {
            **{name: each[name] for name in ("setting", "old", "group")},
            "status": "written" if each["written"] else "saved",
            "found": found.get(setting["key"], each["old"] if setting["restart"] or setting["reboot"] else None),
        }
    starts = [hypervisor_of(vm).start_command(vm) for vm in data["vms"]]
    reboot = {
        "guests": data["vms"],
        "start_guests": starts if data["vms_stopped"] else None,
        "boot": data["reboot"].get("boot", ""),
        "purpose": data["reboot"].get("for", ""),
    }
    return {"entries": entries.values(), "reboot": reboot, "last_commands": data["last_commands"]}
