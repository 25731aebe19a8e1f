"""What to write next. These functions are pure: they see entries and readings, and never a host."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.changes.entries import Entry, Status, on_a_layer
from bench.changes.settings import Place, has_value, is_pending, is_quick, needs_downtime, same
from bench.knobs import Absent, Change, Item, Reading, ReadResult, Setting, Unreadable

MOST_WRITES = 3  # of one value between downtimes: a neighbour's write may reset it, but not for ever

Entries = Mapping[Place, Entry]
Readings = Mapping[Place, ReadResult]
Tries = Mapping[tuple[Place, str], int]  # how often a value has been written


@dataclass(frozen=True)
class Aim:
    """What a state asks for. A restore asks for nothing."""

    wanted: Mapping[Place, tuple[Item, str]] = field(default_factory=dict)  # each value, and the last item that sets it
    disturbed: frozenset[Place] = frozenset()  # what its writes are known to move

    @classmethod
    def of(cls, changes: Mapping[Item, Sequence[Change]], refused: Mapping[Place, str]) -> Aim:
        every = [((item.host, each.setting), item, each.value) for item, own in changes.items() for each in own]
        wanted = {place: (item, value) for place, item, value in every if value is not None and place not in refused}
        return cls(wanted, frozenset(place for place, _, value in every if value is None))


@dataclass(frozen=True)
class Write:
    host: str
    setting: Setting
    value: str

    @property
    def place(self) -> Place:
        return (self.host, self.setting)


def in_use(entries: Entries, aim: Aim) -> bool:
    """Whether any of bench's writes is to stay in force."""
    return any(entry.status == Status.WRITTEN and place in aim.wanted for place, entry in entries.items())


def targets(entries: Entries, aim: Aim) -> dict[Place, str]:
    """For one machine's entries: the value that each must go back to now."""
    used = in_use(entries, aim)
    written = (entry for entry in entries.values() if entry.status == Status.WRITTEN)
    oldest = min((entry.group for entry in written if not needs_downtime(entry.setting)), default=math.inf)
    values, on_top = {}, on_a_layer(list(entries.values()))
    for place, entry in entries.items():
        if place in aim.wanted or entry.status in (Status.FOUND, Status.REFUSED):
            continue
        if entry.status == Status.EXPOSED:
            if not used:  # while some writes stay in force, one of them may be what moved it
                values[place] = entry.original
        elif entry.setting in on_top:
            values[place] = on_top[entry.setting]
        elif used and place in aim.disturbed:
            if entry.status == Status.WRITTEN:  # this state resets it, so it goes back to that reset value
                values[place] = entry.old if entry.reset is None else entry.reset
        else:
            # An earlier write that is still in force may have moved it, so it goes back only as far as that.
            values[place] = entry.old if entry.group > oldest else entry.original
    return values


def is_back(entry: Entry, target: str, result: ReadResult, *, tried: bool = False) -> bool:
    ours = entry.status in (Status.WRITTEN, Status.EDITED)
    if isinstance(result, Absent):
        return entry.setting.transient or entry.found is None or not ours
    if isinstance(result, Unreadable):
        # An error passes only for what the host did not have before the run, and that holds no write of bench's.
        return entry.found is None and not ours and not entry.setting.transient
    if result.problem:
        return False
    if same(entry.setting, target, result.configured):
        return True
    if not ours and entry.found is not None and same(entry.setting, entry.found, result.configured):
        return True  # the undo of an earlier write has brought back its starting value
    return bool(result.owner) and (tried or not ours)


def not_back(entries: Entries, values: Mapping[Place, str], readings: Readings, tries: Tries) -> dict[Place, str]:
    """The settings in `values` that do not have their value yet."""
    return {
        place: value
        for place, value in values.items()
        if not is_back(entries[place], value, readings[place], tried=bool(tries.get((place, value))))
    }


def read_back(entry: Entry, result: ReadResult) -> Entry:
    """The entry of a setting that has reached its target. It stays `written` while its restart is due."""
    if entry.status in (Status.WRITTEN, Status.EDITED) and not is_pending(entry.setting, result):
        return replace(entry, status=Status.SAVED)
    return entry


def next_undo(entries: Entries, due: Mapping[Place, str], readings: Readings, tries: Tries) -> list[Write]:
    """The writes of one round trip. The newest group goes first, each in its own order: a mode before its numbers."""

    def most_tries(place: Place) -> int:
        status, result = entries[place].status, readings[place]
        if status == Status.EDITED or isinstance(result, Absent):
            return 0
        return MOST_WRITES if isinstance(result, Reading) else int(status == Status.WRITTEN)

    def turn(place: Place) -> tuple[int, bool, int]:
        return tries.get((place, due[place]), 0), place[1] not in on_top[place[0]], -entries[place].group

    on_top = {host: on_a_layer([it for (on, _), it in entries.items() if on == host]) for host in {on for on, _ in due}}

    batch: list[Write] = []
    for place in sorted((place for place in due if turn(place)[0] < most_tries(place)), key=turn):
        if batch:
            last = batch[-1]
            # What an earlier write brought about must be read back before that write is undone, and takes it away.
            vanishes = entries[last.place].found is None and not last.setting.transient
            together = place[0] == last.host and is_quick(place[1]) and is_quick(last.setting)
            if not together or turn(place)[0] != turn(last.place)[0] or (vanishes and turn(place) != turn(last.place)):
                break
        batch.append(Write(*place, due[place]))
    return batch


def next_writes(item: Item, changes: Sequence[Change], aim: Aim, readings: Readings) -> list[Change]:
    """An item's changes that no later item overrides, and whose settings do not have the value yet."""

    def is_due(setting: Setting, value: str) -> bool:
        result = readings[item.host, setting]
        return not isinstance(result, Reading) or not has_value(setting, value, result)

    return [
        each
        for each in changes
        if each.value is not None
        and aim.wanted.get((item.host, each.setting)) == (item, each.value)
        and is_due(each.setting, each.value)
    ]


def on_arrival(entries: Entries, aim: Aim, readings: Readings) -> dict[Place, Entry]:
    """One machine's entries once a state is reached. Only what that state has moved is still to be undone."""
    used, kept = in_use(entries, aim), {}
    for place, entry in entries.items():
        needed = place in aim.wanted or place in aim.disturbed
        if entry.status in (Status.FOUND, Status.WRITTEN) or (used and needed and entry.status == Status.SAVED):
            kept[place] = entry
        elif not isinstance(result := readings[place], Reading) and used:
            kept[place] = entry  # a write removed it (a queue's masks), and it will return with another value
        elif entry.found is None:
            continue
        elif (
            isinstance(result, Reading)
            and not (result.owner or entry.status == Status.REFUSED)
            and not has_value(entry.setting, entry.found, result)
        ):
            kept[place] = Entry(entry.setting, Status.EXPOSED, entry.found, entry.found, left=(result.configured,))
        else:
            kept[place] = Entry.as_found(entry.setting, entry.found)
    return kept


def _has_a_new_value(entry: Entry, result: ReadResult) -> bool:
    """A value that neither bench nor the host by itself gave it is its owner's."""
    if not isinstance(result, Reading) or result.owner or entry.setting.transient:
        return False
    return not any(same(entry.setting, each, result.configured) for each in (entry.old, entry.original, *entry.left))


def after_the_lease(entry: Entry, result: ReadResult, *, undone: bool, keeps_edits: bool) -> Entry:
    """The entry as bench takes it over from a host that has put itself back."""
    if entry.status == Status.FOUND and undone:
        entry = replace(entry, status=Status.SAVED)
    if entry.status in (Status.FOUND, Status.REFUSED):
        return entry
    if undone and entry.found is None and isinstance(result, Absent):
        return replace(entry, status=Status.SAVED)  # it went with what had brought it about
    known = (entry.old, entry.original, *(() if undone else entry.left))
    if keeps_edits and not (isinstance(result, Reading) and result.configured in known):
        return replace(entry, status=Status.EDITED)
    if undone and entry.status in (Status.WRITTEN, Status.EDITED) and _has_a_new_value(entry, result):
        return replace(entry, status=Status.EDITED)
    if entry.status == Status.EDITED:
        return replace(entry, status=Status.WRITTEN)
    return read_back(entry, result) if undone else entry
