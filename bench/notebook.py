"""What notebooks/review.ipynb needs beyond `Results`: the database, each workload's charts, and no tracebacks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from matplotlib.figure import Figure

from bench import open_results
from bench.api import Results
from bench.model.errors import BenchError
from bench.results.analyses import Analyses
from bench.results.frame_display import with_units
from bench.store import RunName
from bench.store.location import DEFAULT

__all__ = ["charts", "chosen_trial", "explained", "find_results", "with_units"]

_OF_ONE_DIRECTION = ("waterfall", "variants", "left-out", "spread", "tail")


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
        return _Unopened(f"{error} Make a run with `bench run` or `bench try`; then run this notebook again.")
    return results


def charts(results: Results, name: str, run: RunName = None, **choices: Any) -> Iterator[Figure]:
    """That chart of each workload, and of each direction where it shows only one. Prints why any is left out."""
    if name == "curve":  # one for each sweep of load, which most runs lack
        for workload, point, section in dict.fromkeys(curve.family for curve in Analyses(results.store).curves(run)):
            yield results.chart(name, run, **{"workload": workload, "point": point, "direction": section} | choices)
        return
    apart = ["workload", *["direction"] * (name in _OF_ONE_DIRECTION)]
    places = results.ladder(run)[apart].dropna().drop_duplicates()
    for place in places.to_numpy():
        try:
            yield results.chart(name, run, **dict(zip(apart, place, strict=True)) | choices)
        except BenchError as error:
            print(f"No {name} chart of {place[0]}: {error}")


def chosen_trial(results: Results, run: RunName, trial: int | None) -> int:
    """`trial` if it is one of that run's, or by default the run's last."""
    number = results.store.run(run).number
    own = results.store.trial_ids(number)
    if not own:
        raise BenchError(f"Run {number} has no trial. `bench show {number}` tells why.")
    if trial is not None and trial not in own:
        raise BenchError(
            f"Run {number} has no trial {trial!r}: its trials lie between {own[0]} and {own[-1]}. "
            "Set TRIAL to one of them or to None, or choose another RUN."
        )
    return own[-1] if trial is None else trial


@contextmanager
def explained() -> Iterator[None]:
    """Prints bench's own refusals, such as a chart that this run has no data for, and lets the notebook go on."""
    try:
        yield
    except BenchError as error:
        print(error)
