"""A run's findings as flat rows, for tables, JSON and DataFrames alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bench.analysis.clusters import Clustering
from bench.analysis.comparison import Comparison
from bench.analysis.ladder import Ladder, Rung
from bench.analysis.requirements import shown_status
from bench.analysis.rows import Row, Value, summary_rows
from bench.analysis.run_data import OVERALL, RunData
from bench.model.records import RunRecord, SettingRecord

_LEVEL = ("workload", "point", "direction", "host", "metric", "unit", "value", "n", "spread")
_AGAINST = ("change", "low", "high", "difference", "verdict")
LADDER_COLUMNS = (
    *("state", "kind", *_LEVEL),
    *("parent", *_AGAINST, *(f"baseline_{name}" for name in _AGAINST), "rounds_needed", "note", "requirements"),
)
COST_COLUMNS = (
    *("state", "workload", "point", "metric", "unit"),
    *(f"{name}_{part}" for name in ("work", "cpu", "per_core") for part in ("base", "new", "change", "low", "high")),
    *("beaten_by", "summary"),
)


@dataclass(frozen=True)
class LadderRow:
    """One state's level in one series, with its changes. A state that was not measured has a row without a level."""

    rung: Rung
    level: Value | None = None
    parent: str | None = None
    against_parent: Row | None = None
    against_baseline: Row | None = None

    @property
    def is_beside_the_ladder(self) -> bool:
        return self.rung.state.kind in ("variant", "reference")

    @property
    def requirements(self) -> str:
        """The status at the row's point, or else the state's. It is empty where the goal requires nothing."""
        checks, level = self.rung.requirements, self.level
        here = [each for each in checks if level and level.point and each.point == level.point]
        return shown_status(here or checks)

    def as_json(self) -> dict[str, Any]:
        state = self.rung.state
        flat: dict[str, Any] = dict.fromkeys(LADDER_COLUMNS)
        flat |= {"state": state.name, "kind": state.kind, "parent": self.parent, "note": self.rung.unmeasured}
        flat["requirements"] = self.requirements or None
        if self.level:
            flat |= {name: getattr(self.level, name) for name in _LEVEL}
        for prefix, row in (("", self.against_parent), ("baseline_", self.against_baseline)):
            flat |= {prefix + name: getattr(row, name) for name in _AGAINST if row}
        if self.against_parent:
            flat |= {"rounds_needed": self.against_parent.rounds_needed, "note": self.against_parent.reason}
        return flat


def ladder_rows(ladder: Ladder, run: RunData, values: Iterable[Value]) -> Iterator[LadderRow]:
    """A row for each state and each series among `values`: at `overall`, or else at each point."""
    summaries = summary_rows(list(values))
    for rung in ladder.rungs:
        if rung.unmeasured:
            yield LadderRow(rung)
        for value in (each for each in summaries if each.state == rung.state.name):
            step, total = (_summary_row(each, value) for each in (rung.against_parent, rung.against_baseline))
            yield LadderRow(rung, value, run.parent(value.state), step, total)


def cost_rows(ladder: Ladder) -> Iterator[dict[str, Any]]:
    for each in ladder.costs:
        yield {"state": each.state, **each.cost.as_json(), "beaten_by": list(each.beaten_by)}


def cluster_rows(clusterings: Sequence[Clustering]) -> Iterator[dict[str, Any]]:
    for each in clusterings:
        for cluster in each.clusters:
            place = {"state": each.state, "point": each.point, **each.series._asdict()}
            yield {**place, "n": len(cluster.trials), **asdict(cluster)}


def distinct_settings(run: RunRecord) -> list[SettingRecord]:
    """A state repeats the settings of the steps below it; each is given once."""
    settings: dict[tuple[str, ...], SettingRecord] = {}
    for state in run.states:
        own = {(each.step, each.host, each.knob, each.key): each for each in state.settings}
        settings |= {key: setting for key, setting in own.items() if key not in settings}
    return list(settings.values())


def _summary_row(comparison: Comparison | None, level: Value) -> Row | None:
    rows = (row for row in reversed(comparison.rows if comparison else ()) if row.series == level.series)
    return next((row for row in rows if level.point in (OVERALL, row.point)), None)
