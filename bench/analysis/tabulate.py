"""A run's findings as flat rows, for JSON and DataFrames alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from bench.analysis.clusters import Clustering
from bench.analysis.comparison import Comparison
from bench.analysis.ladder import Ladder
from bench.analysis.rows import Row, Value
from bench.analysis.run_data import RunData
from bench.model.errors import BenchError, did_you_mean
from bench.model.records import RunRecord

_PLACE = ("workload", "point", "direction", "host", "metric")
_AGAINST = ("change", "low", "high", "difference", "verdict")
LADDER_COLUMNS = (
    *("state", "kind", *_PLACE, "unit", "value", "n", "spread"),
    *("parent", *_AGAINST, *(f"baseline_{name}" for name in _AGAINST), "rounds_needed", "note"),
)
COST_COLUMNS = (
    *("state", "workload", "point", "metric", "unit"),
    *(f"{name}_{part}" for name in ("work", "cpu", "per_core") for part in ("base", "new", "change", "low", "high")),
    *("beaten_by", "summary"),
)


def ladder_rows(
    ladder: Ladder, values: Sequence[Value], run: RunData, metrics: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """For each state, `overall` or the only point of each headline metric, or of `metrics`."""
    known = [value.metric for value in values]
    for metric in metrics:
        if metric not in (*known, "all"):
            raise BenchError(f"Run {ladder.run.number} has no metric '{metric}'. {did_you_mean(metric, known)}")
    wanted = [
        value for value in values if value.metric in (metrics or [run.headline(value.workload)]) or "all" in metrics
    ]
    summaries = {(value.state, value.workload, value.metric, value.direction, value.host): value for value in wanted}
    rows = []
    for rung in ladder.rungs:
        state = rung.state
        blank = dict.fromkeys(LADDER_COLUMNS) | {"state": state.name, "kind": state.kind, "note": rung.unmeasured}
        if rung.unmeasured:
            rows.append(blank)
        for value in (value for value in summaries.values() if value.state == state.name):
            row = blank | {name: getattr(value, name) for name in (*_PLACE, "unit", "value", "n", "spread")}
            row["parent"] = run.parent(state.name)
            for prefix, comparison in (("baseline_", rung.against_baseline), ("", rung.against_parent)):
                if found := _summary_row(comparison, value):
                    row |= {prefix + name: getattr(found, name) for name in _AGAINST}
                    row |= {} if prefix else {"rounds_needed": found.rounds_needed, "note": found.reason}
            rows.append(row)
    return rows


def cost_rows(ladder: Ladder) -> Iterator[dict[str, Any]]:
    for each in ladder.costs:
        yield {"state": each.state, **each.cost.as_json(), "beaten_by": list(each.beaten_by)}


def cluster_rows(clusterings: Sequence[Clustering]) -> Iterator[dict[str, Any]]:
    for each in clusterings:
        for cluster in each.clusters:
            place = {"state": each.state, "point": each.point, **each.series._asdict()}
            yield {**place, "n": len(cluster.trials), **asdict(cluster)}


def setting_rows(run: RunRecord) -> list[dict[str, Any]]:
    """A state repeats the settings of the steps below it; each is given once."""
    settings = {
        (setting.step, setting.host, setting.knob, setting.key): setting
        for state in reversed(run.states)
        for setting in state.settings
    }
    order = dict.fromkeys((s.step, s.host, s.knob, s.key) for state in run.states for s in state.settings)
    return [asdict(settings[key]) for key in order]


def _summary_row(comparison: Comparison | None, value: Value) -> Row | None:
    series = (value.workload, value.metric, value.direction, value.host, value.unit)
    return next((row for row in reversed(comparison.rows if comparison else ()) if row.series == series), None)
