"""What each setting was before the run. A record's `old` need not be that: another write may have moved it first."""

from __future__ import annotations

from bench.model.records import RunRecord, SettingRecord

Place = tuple[str, str]  # host and key


def place_of(record: SettingRecord) -> Place:
    return record.host, record.key


def starting_values(run: RunRecord) -> dict[Place, str]:
    """Only those that are certain. Release 0.1.0 stored no `found`, and its packs have no checkpoint either."""
    values: dict[Place, str] = {}
    for state in run.states:
        changed = {place_of(record) for record in state.settings if record.status == "changed"}
        for place, record in {place_of(record): record for record in reversed(state.settings)}.items():
            if record.old is not None and changed <= {place}:  # nothing else was written
                values.setdefault(place, record.old)
    starting = run.checkpoint.found if run.checkpoint else {}
    values |= {(host, key): value for host, own in starting.items() for key, value in own.items()}
    records = (record for state in run.states for record in state.settings)
    return values | {place_of(record): record.found for record in records if record.found is not None}
