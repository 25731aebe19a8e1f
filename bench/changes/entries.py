"""What a journal knows of one setting."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from bench.changes.settings import attempt, is_layer, needs_downtime
from bench.knobs import Setting, all_knobs, knob_named, restart_and_wait
from bench.model.errors import BenchError


class Status(StrEnum):
    FOUND = "found"  # nothing that bench did has moved it
    EXPOSED = "exposed"  # a write to another setting may have moved it, though no knob said so
    SAVED = "saved"  # a write or a downtime is known to move it; or bench wrote it, and has read it back as it was
    WRITTEN = "written"  # bench has written it, or is about to
    REFUSED = "refused"  # bench never wrote it, and the kernel lets nobody (a managed IRQ)
    EDITED = "edited"  # someone changed it after bench had gone: it is listed, and left alone


@dataclass(frozen=True)
class Entry:
    setting: Setting
    status: Status
    found: str | None  # before the run's first write; None if it did not exist then
    old: str  # before the writes of its group. An earlier write, such as a tuned profile, may have made it
    group: int = 0  # counts up across all hosts, with each item that is written
    reset: str | None = None  # what another write made of it, before bench wrote it too
    left: tuple[str, ...] = ()  # the values that bench has given it since it was saved
    # Shell text that serves when the knob is broken. The key "=VALUE" has the write of that value, "" the restart,
    # and "ready" the wait after the restart.
    commands: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def as_found(cls, setting: Setting, value: str) -> Entry:
        return cls(setting, Status.FOUND, value, value)

    @property
    def original(self) -> str:
        return self.old if self.found is None else self.found

    def command(self, value: str) -> str:
        if (name := f"={value}") not in self.commands:
            self._remember(name, attempt(lambda: self._write_command(value)))
        return self.commands[name]

    def _write_command(self, value: str) -> str:
        knob = knob_named(self.setting.knob)
        undo = knob.undo_command(self.setting, value) if value == self.original else ""
        return undo or knob.write_command(self.setting, value)

    def restart_command(self) -> str:
        if "" not in self.commands:
            self._remember("", attempt(lambda: knob_named(self.setting.knob).restart_command(self.setting)))
        return self.commands[""]

    def ready_command(self) -> str:
        if "ready" not in self.commands and self.setting.knob in all_knobs():
            self._remember("ready", attempt(lambda: knob_named(self.setting.knob).ready_command(self.setting)))
        return self.commands.get("ready", "")

    def _remember(self, name: str, answer: str | BenchError) -> None:
        if isinstance(answer, BenchError):
            raise BenchError(f"{self.setting.key}: {answer}")
        self.commands[name] = answer


def restart_command(entries: Collection[Entry], what: str) -> str:
    """One restart for all the settings that name it."""
    own = [entry for entry in entries if entry.setting.restart == what and entry.status != Status.FOUND]
    return restart_and_wait(own[0].restart_command(), (entry.ready_command() for entry in own))


def on_a_layer(entries: Collection[Entry]) -> dict[Setting, str]:
    """The writes that must go before the layer under them does, each with the value that the layer gave it."""
    written = [entry for entry in entries if entry.status == Status.WRITTEN]
    groups = {entry.group for entry in written if is_layer(entry.setting)}
    own = (entry for entry in written if entry.group in groups and not is_layer(entry.setting))
    return {entry.setting: entry.reset for entry in own if entry.reset is not None}


def saved(entry: Entry | None, setting: Setting, value: str, group: int) -> Entry:
    """The entry of a setting that has this value, and that a write or a downtime is about to move."""
    if entry and entry.status not in (Status.FOUND, Status.EXPOSED):
        return entry
    return Entry(setting, Status.SAVED, entry.found if entry else None, value, group)


def written(entry: Entry, setting: Setting, value: str, new: str) -> Entry:
    """The saved entry of a setting that has `value`, and that bench is about to give `new`."""
    reset = entry.reset if entry.status == Status.WRITTEN else value
    left = tuple(dict.fromkeys((*entry.left, new)))
    if setting.transient:  # it may be another thread by now
        entry = replace(entry, setting=setting, commands={})
    return replace(entry, status=Status.WRITTEN, reset=reset, left=left)


def exposed(entries: Mapping[Setting, Entry]) -> dict[Setting, Entry]:
    """Marks each setting that a coming write may move. Transient settings move by themselves, and are left out."""
    return {
        setting: replace(entry, status=Status.EXPOSED)
        if entry.status == Status.FOUND and not (setting.transient or needs_downtime(setting))
        else entry
        for setting, entry in entries.items()
    }
