"""What notebooks/review.ipynb needs beyond `Results`: to find the database, and to answer without tracebacks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from bench import open_results
from bench.api import Results
from bench.model.errors import BenchError
from bench.store.location import DEFAULT

__all__ = ["explained", "find_results"]


class _Unopened:
    """Stands in for results that could not be opened, so that every cell says why."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("_") else BenchError)(self._reason)

    def __repr__(self) -> str:
        return self._reason


def find_results(db: str | os.PathLike[str] | None = None) -> Results | _Unopened:
    """Works as `bench.open_results` does, but also looks for a relative path one folder up, beside notebooks/."""
    place = os.fspath(db or os.environ.get("BENCH_DB") or DEFAULT)
    nearest = (folder / place for folder in (Path.cwd(), Path.cwd().parent))
    try:
        results = open_results(next(filter(os.path.isfile, nearest), place))
        results.store.run()
    except BenchError as error:
        return _Unopened(f"{error} For a first result, run `make demo`; then run this notebook again.")
    return results


@contextmanager
def explained() -> Iterator[None]:
    """Prints bench's own refusals, such as a chart that this run has no data for, and lets the notebook go on."""
    try:
        yield
    except BenchError as error:
        print(error)
