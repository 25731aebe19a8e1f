"""The analysis of stored runs as DataFrames, for the Python API and a report's notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from html import escape
from typing import Any

import pandas as pd

from bench.analysis.comparison import Comparison
from bench.analysis.rows import Row
from bench.analysis.tabulate import LADDER_COLUMNS
from bench.results.analyses import Analyses, RunName

_MAYBE_UNKNOWN = ("change", "low", "high", "spread", "spread_base", "spread_new", "rounds_needed")


def comparison_frame(comparison: Comparison) -> pd.DataFrame:
    found = comparison.as_json()
    rows = found.pop("rows")
    return frame_of(rows, [*_names(Row), "headline"], **found, title=comparison.title)


def ladder_frame(analyses: Analyses, run: RunName, metrics: Sequence[str] = ()) -> pd.DataFrame:
    rows = [row.as_json() for row in analyses.ladder_rows(run, metrics)]
    return frame_of(rows, LADDER_COLUMNS, summary=analyses.ladder(run).sentences, warnings=analyses.warnings(run))


def records_frame(records: Iterable[Any], kind: type[Any]) -> pd.DataFrame:
    return frame_of(map(asdict, records), _names(kind))


class _AnnotatedFrame(pd.DataFrame):
    """A frame that shows its sentences and warnings with it in a notebook. Whatever is derived from it is plain."""

    def _repr_html_(self) -> str:
        table = pd.DataFrame(self)._repr_html_() or ""  # type: ignore[operator]
        warnings = [f"Warning: {text}" for text in self.attrs.get("warnings", ())]
        title = [self.attrs["title"]] if "title" in self.attrs else []
        return paragraphs(title) + without_math(table) + paragraphs([*self.attrs["summary"], *warnings])


def _names(record: type[Any]) -> list[str]:
    return [field.name for field in fields(record)]


def frame_of(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], **attrs: Any) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(columns))
    numeric = [name for name in columns if name.endswith(_MAYBE_UNKNOWN) or name.startswith(_MAYBE_UNKNOWN)]
    frame = frame.astype(dict.fromkeys(numeric, "float64"))
    frame = _AnnotatedFrame(frame) if attrs else frame
    frame.attrs.update(attrs)
    return frame


def paragraphs(texts: Iterable[str]) -> str:
    return without_math("".join(f"<p>{escape(text)}</p>" for text in texts))


def without_math(html: str) -> str:
    """Keeps Jupyter from reading `$...$` in a user's names as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
