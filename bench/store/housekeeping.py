"""Choosing, annotating and deleting runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase

from bench.model.errors import BenchError, did_you_mean
from bench.model.labels import check_tag
from bench.model.records import RunRecord
from bench.store import fleets, leftovers, queries, writes
from bench.store.queries import RunSummary
from bench.store.store import RunName, Store


@dataclass(frozen=True)
class RunFilter:
    """A run must pass all that is given. `name` and `label` are shell patterns."""

    name: str | None = None
    label: str | None = None
    tags: Sequence[str] = ()
    status: Sequence[str] = ()
    search: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    quick: bool | None = None
    last: int | None = None

    def apply(self, runs: Sequence[RunSummary]) -> list[RunSummary]:
        passed = [run for run in runs if self._passes(run)]
        return passed[-self.last :] if self.last else passed

    def apply_preferring_full(self, runs: Sequence[RunSummary]) -> list[RunSummary]:
        """Leaves out the quick runs, unless they are asked for or there is no other."""
        return replace(self, quick=bool(self.quick)).apply(runs) or self.apply(runs)

    def _passes(self, run: RunSummary) -> bool:
        words = (run.name, run.label or "", run.notes, *run.tags, *(state.name for state in run.states))
        return (
            _like(run.name, self.name)
            and _like(run.label, self.label)
            and set(self.tags) <= set(run.tags)
            and (not self.status or run.status in self.status)
            and (not self.search or any(self.search.casefold() in word.casefold() for word in words))
            and (not self.since or bool(run.started_at and run.started_at >= self.since))
            and (not self.until or bool(run.started_at and run.started_at < self.until))
            and self.quick in (None, run.quick)
        )


def _like(text: str | None, pattern: str | None) -> bool:
    return pattern is None or (text is not None and (text == pattern or fnmatchcase(text, pattern)))


def add_note(store: Store, run: RunName, text: str, *, afresh: bool = False) -> RunRecord:
    with store.writing(run) as found:
        earlier = "" if afresh else queries.run_record(*found).notes
        writes.update_run(*found, {"notes": "\n".join(filter(None, (earlier, text.strip())))})
        return queries.run_record(*found)


def change_tags(store: Store, run: RunName, tags: Sequence[str], *, remove: bool = False) -> RunRecord:
    for tag in tags:
        check_tag(tag)
    with store.writing(run) as found:
        record = queries.run_record(*found)
        if remove and (absent := [tag for tag in tags if tag not in record.tags]):
            raise BenchError(f"Run {record.number} has no tag '{absent[0]}'. {did_you_mean(absent[0], record.tags)}")
        writes.update_run(*found, {"tags": sorted({*record.tags} - {*tags} if remove else {*record.tags, *tags})})
        return queries.run_record(*found)


def deletable(store: Store, names: Sequence[str]) -> list[RunSummary]:
    """Finds the runs of those names. It refuses a label that several share, as a wrong guess could not be undone."""
    every, every_fleet = store.summaries(), fleets.every(store)
    numbers = set()
    for name in names:
        sharing = [str(run.number) for run in every if run.label == name.strip()]
        fleet = fleets.named(store, name)
        own = [run.number for run in fleets.member_runs(store, fleet).values()] if fleet else []
        if fleet and not own:  # `delete` is given it apart
            fleets.refuse_if_owned(fleet)
            continue
        if len(sharing) > 1 and {*sharing} != {*map(str, own)}:
            raise BenchError(f"The runs {', '.join(sharing)} are all labelled '{name}'. Give the numbers to delete.")
        for run in map(store.run, own) if own else [store.run(name)]:
            _check_deletable(run)
            for its_fleet in (each for each in every_fleet if each.uid == run.fleet):
                fleets.refuse_if_owned(its_fleet)
            numbers.add(run.number)
    return [run for run in every if run.number in numbers]


def _check_deletable(run: RunRecord) -> None:
    if run.status == "running":
        machine = run.owner.machine if run.owner else "its machine"
        raise BenchError(f"Run {run.number} is running. End it first, with `bench stop` on {machine}.")
    if not run.restored:
        raise BenchError(f"Run {run.number} has left a host changed. Run `bench restore` before you delete it.")


def delete(store: Store, numbers: Sequence[int], empty_fleets: Sequence[str] = ()) -> None:
    """Deletes all of the runs or none. A fleet goes with its last run."""
    with store.database.writing() as connection:
        for uid in empty_fleets:
            writes.delete_fleet_if_empty(connection, uid)
        for number in sorted(set(numbers)):
            queries.find_run(connection, store.database.location, number, lock=True)
            _check_deletable(run := queries.run_record(connection, number))
            writes.delete_run(connection, number)
            if run.fleet:
                writes.delete_fleet_if_empty(connection, run.fleet)
    leftovers.take_in(store.database)  # this removes their spools
