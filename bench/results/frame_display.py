"""How a DataFrame of results shows itself: in the words and units of a report. Its values stay as they are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from html import escape
from typing import Any

import pandas as pd

from bench.analysis.fleet import COUNTED, POOL_COLUMNS
from bench.analysis.rows import Row
from bench.analysis.run_data import OVERALL, Series
from bench.analysis.tabulate import COST_COLUMNS, LADDER_COLUMNS
from bench.analysis.wording import format_change, format_interval, format_percent, format_value, listing, metric_label
from bench.model.characters import printable
from bench.model.metrics import METRICS

COMPARISON_COLUMNS = (*(field.name for field in fields(Row)), "headline")
FLEET_COLUMNS = ("member", "run", "state", "against", *COMPARISON_COLUMNS, *POOL_COLUMNS)
_IN_THE_ROWS_UNIT = ("value", "low", "high", "worst", "centre")

Record = Mapping[Any, Any]  # a row by its columns, with None for what is unknown
Line = tuple[str, dict[str, str]]  # the caption of its table, and its cells by their headings


class ShownFrame(pd.DataFrame):
    """Shows its figures with units, and its sentences and warnings below them. Whatever is derived from it is plain."""

    def _repr_html_(self) -> str:
        parts = (f"<p>{escape(part)}</p>" if isinstance(part, str) else _html(*part) for part in self._parts())
        # The classes keep Jupyter from reading `$...$` in a user's names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def __repr__(self) -> str:
        return "\n\n".join(printable(part) if isinstance(part, str) else _text(*part) for part in self._parts())

    def _parts(self) -> Iterator[str | tuple[str, pd.DataFrame]]:
        yield from filter(None, [self.attrs.get("title")])
        if self.empty:
            yield f"No rows. The columns are {', '.join(map(str, self.columns))}."
        elif line_of := _LAYOUTS.get(tuple(self.columns)):
            yield from _tables(map(line_of, _records(self)))
        else:
            yield from _column_by_column(self)
        yield from self.attrs.get("summary", ())
        yield from (f"Warning: {text}" for text in self.attrs.get("warnings", ()))


def with_units(frame: pd.DataFrame) -> pd.DataFrame:
    """The same frame, shown with units. They come from its `unit` column or index level, or its metrics' names."""
    shown = ShownFrame(frame)
    shown.attrs.update(frame.attrs)
    return shown


def _html(caption: str, table: pd.DataFrame) -> str:
    title = f"<p><strong>{escape(caption)}</strong></p>" if caption else ""
    return title + table.to_html(index=not caption, border=0)


def _text(caption: str, table: pd.DataFrame) -> str:
    return "\n".join(filter(None, (printable(caption), table.map(printable).to_string(index=not caption))))


def _records(frame: pd.DataFrame) -> list[Record]:
    if "headline" in frame:  # as in a report, the other metrics have only the row that sums up their points
        summed = (frame["point"] == OVERALL).groupby([frame[name] for name in Series._fields]).transform("any")
        frame = frame[frame["headline"] | (frame["point"] == OVERALL) | ~summed]
    if "member" in frame and "headline" in frame:
        frame = frame[frame["headline"] | (frame["member"] == "")]
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _tables(lines: Iterable[Line]) -> Iterator[tuple[str, pd.DataFrame]]:
    by_caption: dict[str, list[dict[str, str]]] = {}
    for caption, cells in lines:
        by_caption.setdefault(caption, []).append(cells)
    for caption, rows in by_caption.items():
        table = pd.DataFrame(rows).fillna("")
        yield caption, table.loc[:, (table != "").any()]


def _ladder_line(row: Record) -> Line:
    state = row["state"] + f" ({row['kind']})" * (row["kind"] in ("variant", "reference"))
    if row["value"] is None:
        return "Without a result", {"State": state, "Why": row["note"]}
    return ", ".join(filter(None, (f"{row['workload']}: {_label(row)}", row["point"]))), {
        "State": state,
        "Value": format_value(row["value"], row["unit"]),
        "Spread": "" if row["spread"] is None else format_percent(row["spread"]),
        "Against": row["parent"] if row["verdict"] else "",
        "Change (95% interval)": _change(row) if row["verdict"] else "",
        "Verdict": row["verdict"],
        "Against the baseline": _change(row, "baseline_") if row["baseline_verdict"] else "",
        "Requirements": row["requirements"],
        "Note": row["note"],
    }


def _comparison_line(row: Record) -> Line:
    return row["workload"] + ": other metrics" * (not row["headline"]), {
        "Metric": _label(row),
        "Point": row["point"],
        "Base": format_value(row["base"], row["unit"]),
        "New": format_value(row["new"], row["unit"]),
        "Change (95% interval)": _change(row),
        "Verdict": row["verdict"],
        "Note": row["reason"] * row["headline"],
    }


def _fleet_line(row: Record) -> Line:
    caption, cells = _comparison_line(row)
    counts = ((row[f"hosts_{word}"], word) for word in COUNTED.values())
    return f"{caption}, {'each host' if row['member'] else 'the mean of the hosts'}", {
        "Host": row["member"],
        "State": f"{row['state']} against {row['against']}",
        **cells,
        "Hosts": ", ".join(f"{count:.0f} {word}" for count, word in counts if count),
        "Harmed": listing(row["harmed"] or ()),
    }


def _cost_line(row: Record) -> Line:
    return f"{row['workload']}: {metric_label(row['metric'])} and its cost, against the baseline", {
        "State": row["state"],
        "Work": format_value(row["work_new"], row["unit"]),
        "Change in work": _change(row, "work_"),
        "CPU": format_value(row["cpu_new"], "cores"),
        "Change in CPU": _change(row, "cpu_"),
        "Per core": format_value(row["per_core_new"], row["unit"]),
        "Change per core": _change(row, "per_core_"),
        "Beaten on both by": ", ".join(row["beaten_by"]),
    }


_LAYOUTS: dict[tuple[str, ...], Callable[[Record], Line]] = {
    LADDER_COLUMNS: _ladder_line,
    COMPARISON_COLUMNS: _comparison_line,
    FLEET_COLUMNS: _fleet_line,
    COST_COLUMNS: _cost_line,
}


def _label(row: Record) -> str:
    return metric_label(row["metric"], row["direction"], row["host"])


def _change(row: Record, prefix: str = "") -> str:
    change, low, high = (row[prefix + name] for name in ("change", "low", "high"))
    return format_change(change, low, high) + (f" ({format_interval(low, high)})" if low is not None else "")


def _column_by_column(frame: pd.DataFrame) -> Iterator[str | tuple[str, pd.DataFrame]]:
    """Every column under its own name. Of a long frame only the two ends are shown, as pandas does."""
    most = pd.get_option("display.max_rows") or len(frame)
    each_end = max((pd.get_option("display.min_rows") or most) // 2, 1)
    shown = frame.iloc[[*range(each_end), *range(-each_end, 0)]] if len(frame) > max(most, 2 * each_end) else frame
    cells = []
    for at, values in enumerate(shown.itertuples(index=False, name=None)):
        row = list(zip(frame.columns, values, strict=True))
        if "unit" in frame.index.names:  # as in a pivot table, whose columns may have any name
            unit = shown.index.get_level_values("unit")[at]
            cells.append([_cell("value", value, unit) for _, value in row])
        else:
            unit = dict(row).get("unit")
            cells.append([_cell(name, value, unit) for name, value in row])
    yield "", pd.DataFrame(cells, shown.index, frame.columns)
    if len(shown) < len(frame):
        yield f"The first and last {each_end} of {len(frame):,} rows."


def _cell(column: Any, value: Any, unit: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, float):
        return str(value)
    if column in METRICS:
        return format_value(value, METRICS[column].unit)
    if isinstance(unit, str) and column in _IN_THE_ROWS_UNIT:
        return format_value(round(value, 30), unit)  # an interval without width can end at 1e-50
    return format_percent(value) if column == "spread" else f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:g}"
