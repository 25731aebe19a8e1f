"""The analysis of stored runs as DataFrames, for the Python API and a report's notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from bench.analysis.comparison import Comparison
from bench.analysis.fleet import FleetComparison, FleetLadder
from bench.analysis.tabulate import LADDER_COLUMNS
from bench.results.analyses import Analyses
from bench.results.frame_display import COMPARISON_COLUMNS, FLEET_COLUMNS, with_units
from bench.store import RunName

_MAYBE_UNKNOWN = ("change", "low", "high", "spread", "spread_base", "spread_new", "rounds_needed")


def comparison_frame(comparison: Comparison | FleetComparison) -> pd.DataFrame:
    found = comparison.as_json()
    rows, columns = found.pop("rows"), COMPARISON_COLUMNS if isinstance(comparison, Comparison) else FLEET_COLUMNS
    return frame_of(rows, columns, **found, title=comparison.title)


def fleet_ladder_frame(ladder: FleetLadder) -> pd.DataFrame:
    found = ladder.as_json()
    return frame_of(found.pop("ladder"), FLEET_COLUMNS, **found, title=ladder.title)


def ladder_frame(analyses: Analyses, run: RunName, metrics: Sequence[str] = ()) -> pd.DataFrame:
    rows = [row.as_json() for row in analyses.ladder_rows(run, metrics)]
    return frame_of(rows, LADDER_COLUMNS, summary=analyses.ladder(run).sentences, warnings=analyses.warnings(run))


def records_frame(records: Iterable[Any], kind: type[Any]) -> pd.DataFrame:
    return frame_of(map(asdict, records), [field.name for field in fields(kind)])


def frame_of(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], **attrs: Any) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(columns))
    numeric = [name for name in columns if name.endswith(_MAYBE_UNKNOWN) or name.startswith(_MAYBE_UNKNOWN)]
    frame = frame.astype(dict.fromkeys(numeric, "float64"))
    frame.attrs.update(attrs)
    return with_units(frame)
