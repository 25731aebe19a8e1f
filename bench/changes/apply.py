"""Writing what a state wants: as many items to a round trip as can be shown not to depend on one another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from bench.changes import decide
from bench.changes.decide import Aim, Readings, Write
from bench.changes.entries import Entry, Status, saved, written
from bench.changes.hold import WriteCommand, WriteInDoubt
from bench.changes.journal import Journal, expose, next_group
from bench.changes.settings import (
    Place,
    attempt,
    check_command,
    consents_of,
    described,
    excuse,
    is_quick,
    keeps_edits,
    needs_downtime,
    same,
    shown,
    time_limit,
)
from bench.hosts import Completed
from bench.knobs import Change, Item, Reading, Setting, knob_named
from bench.model.errors import BenchError, ValueRefused
from bench.model.findings import Consent


@dataclass(frozen=True)
class _Part:
    """One item's share of a round trip."""

    item: Item
    writes: Sequence[Write]
    before: Mapping[Setting, str]  # of what it writes or disturbs


def may_follow(first: Item, item: Item, changes: Mapping[Item, Sequence[Change]]) -> bool:
    """An earlier write may move a later item's settings, so that item must be able to check them on the host."""
    own = [change.setting for change in changes[item]]
    quick = all(is_quick(change.setting) for change in (*changes[first], *changes[item]))
    return item.host == first.host and quick and bool(own) and all(check_command(each, "") for each in own)


class Apply:
    def __init__(self, journals: Mapping[str, Journal], allowed: Collection[Consent]) -> None:
        self._journals, self._allowed = journals, frozenset(allowed)
        self.tries: Counter[Place] = Counter()
        self.refused: dict[Place, str] = {}

    def items(
        self, changes: Mapping[Item, Sequence[Change]], aim: Aim, readings: Readings, *, slow_only: bool
    ) -> tuple[list[Setting], int]:
        """Write the items of one round trip. Returns the settings written, and how many items are done.

        The other items must be found and read anew. With `slow_only`, a downtime is due, so a write that it would
        drop is left for later.
        """
        items, parts = list(changes), list[_Part]()
        for index, item in enumerate(items):
            due = decide.next_writes(item, changes[item], aim, readings)
            if slow_only:  # an ordinary file outlasts the downtime, and what is restarted may read it
                due = [change for change in due if needs_downtime(change.setting) or keeps_edits(change.setting)]
            obstacle = next(filter(None, (self._obstacle(item, change, readings) for change in due)), None)
            if parts and (obstacle or not may_follow(parts[0].item, item, changes)):
                items = items[:index]
                break
            if obstacle:
                raise BenchError(obstacle)
            if due:
                touched = [each.setting for each in changes[item] if each in due or each.value is None]
                results = {each: readings[item.host, each] for each in touched}
                before = {each: result.configured for each, result in results.items() if isinstance(result, Reading)}
                parts.append(_Part(item, [Write(item.host, each.setting, each.value or "") for each in due], before))
        done = self._write(self._journals[items[0].host], parts) if parts else 0
        reached = items.index(parts[done].item) if done < len(parts) else len(items)
        return [each.setting for part in parts[:done] for each in part.writes], reached

    def _obstacle(self, item: Item, change: Change, readings: Readings) -> str | None:
        place, about = (item.host, change.setting), f"{item.step}: {change.setting.key} on {item.host}"
        if not isinstance(reading := readings[place], Reading):
            return f"{about} cannot be read, so it is left alone: {described(reading)}"
        if lacking := sorted(consents_of(change) - self._allowed):
            return f"{about} needs {' '.join(f'--allow {each}' for each in lacking)}. Resume with that."
        if change.setting.reboot and change.setting not in self._journals[item.host].entries:
            return f"{about} needs a reboot of {item.host} that the plan did not show. Start a new run."
        if self.tries[place] >= decide.MOST_WRITES:
            if reading.problem:
                return f"{about} was set to {shown(change.value)}, but {reading.problem}."
            cause = f"Stop {reading.owner} first" if reading.owner else "Give a value that it takes as it is"
            return f"{about} was set to {shown(change.value)}, but reads {shown(reading.configured)}. {cause}."
        return None

    def _write(self, journal: Journal, parts: Sequence[_Part]) -> int:
        """Returns how many parts were written. An item's entries stay in the journal only if its turn came."""
        commands = [(part, each, _command(journal, part, each)) for part in parts for each in part.writes]
        if unclaimed := {each for part in parts for each in part.before} - journal.hold.claimed:
            journal.hold.claim(unclaimed)
        expose(self._journals.values(), journal)
        stages, first_group = [journal.entries], next_group(self._journals.values())
        for group, part in enumerate(parts, first_group):
            stages.append(_journalled(stages[-1], part, group))
        journal.entries = stages[-1]
        while commands:
            quick = list(takewhile(lambda each: is_quick(each[1].setting), commands))
            results = self._send(journal, quick or commands[:1], parts[0])
            for (part, each, _), done in zip(commands, results, strict=False):
                self.tries[each.place] += 1
                if done.ok:
                    journal.note_write(each.setting, each.value)
                else:
                    self._excuse(journal, part.item, each, done, stages[parts.index(part) :])
            commands = commands[len(results) :]
            if len(results) < len(quick) and (not results or results[-1].ok):  # a check has failed
                reached = parts.index(commands[0][0])
                journal.entries = stages[reached]
                return reached
        return len(parts)

    def _send(self, journal: Journal, commands: Sequence[tuple[_Part, Write, str]], first: _Part) -> list[Completed]:
        part, write, text = commands[0]
        about = f"{write.setting.key} to {shown(write.value)}"
        journal.note_write(write.setting)
        if write.setting.drops_link and not journal.host.is_local:
            return [journal.lease.guard_link(text, journal.unsaved_text(), about)]
        checked = [
            WriteCommand(text, _unmoved(part) if part is not first and each is part.writes[0] else "")
            for part, each, text in commands
        ]
        try:
            return journal.write(checked, timeout=time_limit([each.setting for _, each, _ in commands]))
        except WriteInDoubt as error:
            more = " or one after it" * (len(commands) > 1)
            raise BenchError(f"{part.item.step}: the write of {about}{more} on {write.host} failed: {error}.") from None

    def _excuse(
        self, journal: Journal, item: Item, write: Write, failure: Completed, stages: Sequence[dict[Setting, Entry]]
    ) -> None:
        """Raise ValueRefused, unless the knob excuses the failure.

        `stages` are the journal's entries before this item, after it, and after each later item of the round trip.
        """
        if (why := excuse(write.setting, failure)) is None:
            journal.entries = stages[1]
            raise ValueRefused(
                f"{item.step}: {item.host} refused {write.setting.key} = {shown(write.value)}: "
                f"{failure.reason.rstrip('.')}.",
                "Correct the value, or --skip the step.",
            )
        self.refused[write.place] = why
        if getattr(stages[0].get(write.setting), "status", None) != Status.WRITTEN:
            for entries in stages[1:]:
                entries[write.setting] = replace(entries[write.setting], status=Status.SAVED)


def _command(journal: Journal, part: _Part, write: Write) -> str:
    """A step that asks for the original value gets it as an undo would: no later read would call for one."""
    knob, entry = knob_named(write.setting.knob), journal.entries.get(write.setting)
    if entry and entry.status == Status.WRITTEN and same(write.setting, write.value, entry.original):
        undo = attempt(lambda: knob.undo_command(write.setting, entry.original))
    else:
        undo = ""
    text = undo or attempt(lambda: knob.write_command(write.setting, write.value))
    if isinstance(text, BenchError):
        raise BenchError(f"{part.item.step}: {write.setting.key}: {text}")
    return text


def _unmoved(part: _Part) -> str:
    return " &&\n".join(f"({check_command(setting, value)}\n)" for setting, value in part.before.items())


def _journalled(entries: Mapping[Setting, Entry], part: _Part, group: int) -> dict[Setting, Entry]:
    new = {setting: saved(entries.get(setting), setting, value, group) for setting, value in part.before.items()}
    for each in part.writes:
        new[each.setting] = written(new[each.setting], each.setting, part.before[each.setting], each.value)
    # Those that join the group go last and in the item's order, which is the order of their undo.
    joining = {setting for setting, entry in new.items() if entry.group == group}
    return {setting: entry for setting, entry in entries.items() if setting not in joining} | new
