"""A host's journal: every old value, on that host's disk before the setting is changed.

It is one file, so it is never at odds with itself: the undo script, with the same facts as JSON on its last line.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import re
import shlex
from dataclasses import replace

from bench.errors import BenchError, NotRestored
from bench.hosts import Host, HostLost
from bench.knobs import Setting
from bench.runner.lock import Holder, HostLock
from bench.runner.undo_script import Entry, undo_script

_DATA_MARK = "\n# journal: "
_FORMAT = 1


def journal_name(host_name: str) -> str:
    safe = re.fullmatch(r"[a-z0-9_-]{1,60}", host_name)
    return f"undo-{host_name if safe else hashlib.sha256(host_name.encode()).hexdigest()[:12]}.sh"


class Journal:
    def __init__(self, lock: HostLock, holder: Holder, name: str | None = None) -> None:
        self.lock = lock
        self.holder = holder
        self.name = name or journal_name(lock.host.name)
        self.opened = False  # whether the fields below are known
        self.held = False
        self.entries: dict[Setting, Entry] = {}
        self.as_found: dict[str, str] = {}  # by key: the run's settings on this host, before the first of the entries
        self.moved: list[Setting] = []  # those of them that have no entry, but that the writes moved in passing
        self.vms: list[str] = []  # the run's own guests on this host
        self.vms_stopped = False  # for a reboot
        self.reboot: dict[str, str] = {}  # the last one asked for: from which `boot`, and `for` which values
        self.last_commands: list[str] = []

    @property
    def host(self) -> Host:
        return self.lock.host

    @property
    def path(self) -> str:
        return self.lock.path(self.name)

    def claim(self) -> None:
        self.lock.acquire(self.holder)
        self.opened = self.held = True

    def adopt(self) -> None:
        """Take over from this run's dead process. If the run no longer holds the host, there is nothing to take."""
        if self.opened:
            return
        holder = self.lock.holder()
        token = holder.token if holder else ""
        # Someone may have deleted the lock. The journal still says what is changed.
        ours = token == self.holder.token or (not token and self.name in self.lock.journal_names())
        if ours:
            self._load()
        self.opened, self.held = True, ours
        if ours:
            self.lock.hand_to(self.holder)

    def forget_side_effects(self) -> None:
        """An old value may be the work of an earlier write (a tuned profile). Once those are undone, it is void."""
        oldest = min((entry.group for entry in self.entries.values() if entry.written), default=math.inf)
        for setting, entry in self.entries.items():
            if entry.group <= oldest:
                entry.old = self.as_found.get(setting.key, entry.old)

    def recall_moved(self) -> None:
        """For when every write is to be undone: that need not undo what the writes did in passing."""
        self.entries, self.moved = self._with_moved(), []

    def _with_moved(self) -> dict[Setting, Entry]:
        moved = (each for each in self.moved if each not in self.entries)
        return self.entries | {each: Entry(each, self.as_found[each.key], 0, written=False) for each in moved}

    def _load(self) -> None:
        if (text := self.lock.read(self.name)) is None:
            return
        try:
            data = json.loads(text.rpartition(_DATA_MARK)[2])
            if data["format"] != _FORMAT:
                raise ValueError
            entries = [Entry(**{**entry, "setting": Setting(**entry["setting"])}) for entry in data["entries"]]
            self.vms, self.vms_stopped, self.reboot = data["vms"], data["vms_stopped"], data["reboot"]
            self.last_commands, self.as_found = data["last_commands"], data.get("as_found", {})
            self.moved = [Setting(**each) for each in data.get("moved", ())]
        except (ValueError, KeyError, TypeError):
            raise NotRestored(
                f"{self.host.name}: {self.path} is damaged, or from a newer bench. Read it, then run it there with sh."
            ) from None
        self.entries = {entry.setting: entry for entry in entries}

    def save(self) -> None:
        entries = list(self.entries.values())
        if not (entries or self.vms_stopped or self.last_commands):
            self.host.run(["rm", "-f", self.path])
            return
        data = {
            "format": _FORMAT,
            "entries": [{**vars(entry), "setting": _setting_data(entry.setting)} for entry in entries],
            "moved": list(map(_setting_data, self.moved)),
            **{name: getattr(self, name) for name in ("as_found", "vms", "vms_stopped", "reboot", "last_commands")},
        }
        starts = [shlex.join(["qm", "start", vm]) for vm in self.vms if self.vms_stopped]
        due = list(self._with_moved().values())
        script = undo_script(due, [*starts, *self.last_commands], self.lock.release_command(self.name))
        self.lock.write(self.name, script + _DATA_MARK + json.dumps(data) + "\n")

    def try_to_save(self) -> None:
        """For notes that only spare work later. A full disk must not stop a restore."""
        try:
            self.save()
        except HostLost:
            raise
        except BenchError:
            return

    def clean_up(self) -> None:
        if self.last_commands:
            for command in self.last_commands:
                self.host.run(command, check=False)
            self.last_commands = []
            self.try_to_save()

    def leave(self) -> None:
        """The host stays changed and locked, but no process is at work on it: anyone may now restore it."""
        if self.held:
            with contextlib.suppress(BenchError):
                self.lock.hand_to(replace(self.holder, process={}))

    def release(self) -> None:
        if self.held:
            self.clean_up()
            # Under its other name, this machine may have been released and taken by another run since.
            if getattr(self.lock.holder(), "token", self.holder.token) == self.holder.token:
                self.host.run(self.lock.release_command(self.name))
            self.held, self.entries = False, {}


def _setting_data(setting: Setting) -> dict[str, object]:
    return {**vars(setting), "where": dict(setting.where)}
