"""Writes a stored run to a pack file."""

from __future__ import annotations

import os
from pathlib import Path

from bench.formats.pack import dump_pack
from bench.model.errors import BenchError
from bench.model.records import RunRecord
from bench.store.store import Store


def write_pack(store: Store, run: RunRecord, path: Path) -> int:
    """Gives the number of trials. The file gets its name only when it is whole."""
    if os.path.lexists(path):
        raise BenchError(f"{path} exists. Remove it, or name another file with --out.")
    ids = store.trial_ids(run.number)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("xb") as file:
            dump_pack(file, run, len(ids), store.trial_records(ids))
        partial.rename(path)
    except OSError as error:
        raise BenchError(f"{path} cannot be written: {error.strerror}. Name another file with --out.") from None
    except ValueError as error:
        raise BenchError(f"Run {run.number} is too large for a pack: {error}. Copy the database instead.") from None
    finally:
        if os.path.isfile(partial):
            partial.unlink()
    return len(ids)
