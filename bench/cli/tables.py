"""What `bench compare`, `bench show` and the end of `bench run` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import click

from bench.analysis.comparison import Comparison
from bench.analysis.cost import summary_costs
from bench.analysis.curve_wording import curve_as_json
from bench.analysis.ladder import Ladder
from bench.analysis.rows import Row, Value, summary_rows, telling_point
from bench.analysis.run_data import OVERALL, RunData
from bench.analysis.settling import how_to_settle
from bench.analysis.slow_effects import what_was_looked_for
from bench.analysis.tabulate import LadderRow, cluster_rows, cost_rows, distinct_settings
from bench.analysis.winner import ruled_out_rows, search_summary
from bench.analysis.wording import (
    count_of,
    format_change,
    format_interval,
    format_percent,
    format_ratio,
    format_value,
    metric_label,
    place_label,
    run_label,
    series_label,
    series_title,
)
from bench.cli.curves import curve_blocks
from bench.cli.layout import WIDTH, echo_blocks, echo_warnings
from bench.model.records import SettingRecord
from bench.report.curve_table import curve_findings
from bench.report.document import Cell, Table, verdict_cell
from bench.report.rankings import MOST_RULED_OUT, ranking_tables
from bench.report.requirements import requirement_tables, status_cell
from bench.results.analyses import Analyses
from bench.store import RunName

_MOST_SETTINGS_OF_A_KNOB = 8
_LONGEST_HEADING = 13  # of a state's name over a column of figures
_CHANGE = ("difference", "change", "95% interval", "verdict")
_Measured = tuple[LadderRow, Value]


def print_comparison(comparison: Comparison, *, markdown: bool = False) -> None:
    blocks: list[Table | list[str]] = [[comparison.title]]
    names = comparison.base.state, comparison.new.state
    base, new = map(str, (comparison.base, comparison.new)) if names[0] == names[1] else names
    if max(len(base), len(new)) > _LONGEST_HEADING or {base, new} & {"point", "metric", *_CHANGE}:
        blocks, base, new = [[comparison.title, f"base is {base}, and new is {new}."]], "base", "new"
    headings = (base, new, *_CHANGE)
    for workload, own in groupby(comparison.rows, lambda row: row.workload):
        rows = list(own)
        leading = [row for row in rows if row.series in comparison.headline_series]
        for series, points in groupby(leading, lambda row: row.series):
            shown = list(points)
            cells = [[row.point, *_level_cells(row), *_change_cells(row)] for row in shown]
            title = f"{workload}: {series_label(series)}"
            blocks.append(Table(("point", *headings), cells, "lrrrrrl", title))
            cells = [[row.point, *steadiness] for row in shown if (steadiness := _steadiness_cells(row))]
            blocks.append(Table(("point", "spread", "worst trial"), cells, "lrr", f"{title}, from trial to trial"))
        others = summary_rows([row for row in rows if row not in leading])
        cells = [
            [
                series_label(row),
                telling_point(row, others),
                *_level_cells(row),
                *_change_cells(row),
            ]
            for row in others
        ]
        overall = ", overall" * any(row.point == OVERALL for row in others)
        blocks.append(Table(("metric", "point", *headings), cells, "llrrrrrl", f"{workload}: other metrics{overall}"))
    blocks += requirement_tables(comparison.requirements)
    blocks.append([f"Cost of {cost.work.workload}: {cost.sentence}" for cost in summary_costs(comparison.costs)])
    blocks.append([comparison.to_settle] * bool(comparison.to_settle))
    _echo(blocks, comparison.warnings, comparison.sentences, markdown)


def print_run(
    analyses: Analyses,
    run: RunName,
    metrics: Sequence[str] = (),
    *,
    settings: bool = True,
    markdown: bool = False,
    ending: str = "",
) -> None:
    """`ending` takes the place of the run's own sentences."""
    ladder, data = analyses.ladder(run), analyses.run(run)
    record = ladder.run
    counted = len(data.counted())
    planned = (
        f" of {record.planned_trials}"
        if record.planned_trials > counted and not (record.search and record.search.pick is None)
        else ""
    )
    started = f", started {record.started_at:%Y-%m-%d %H:%M} UTC" if record.started_at else ""
    rounds = count_of(len({attempt.round for attempt in data.attempts}), "round")
    trials = f"{counted}{planned} trials" if planned else count_of(counted, "trial")
    about = [
        f"{run_label(record)}: {trials} in {rounds}{started}",
        record.description.strip(),
        record.notes,
        f"Goal: {data.goal}" * bool(str(data.goal)),
        search_summary(data),
    ]
    blocks: list[Table | list[str]] = [[text for text in about if text]]
    ranked = {
        each.new.state
        for ranking in ladder.rankings
        for each in ranking.ranked
        if each.deciding_rows == each.headline_rows and not metrics
    }
    blocks += _ladder_tables(
        [row for row in analyses.ladder_rows(run, metrics) if row.rung.state.name not in ranked], data.baseline
    )
    blocks += ranking_tables(data, ladder)
    blocks.append([f"{rung.state.name}: {rung.unmeasured}" for rung in ladder.rungs if rung.unmeasured])
    if len(data.states) == 1:
        blocks += _point_tables(analyses, run, metrics)
    blocks += _cost_tables(ladder)
    blocks += requirement_tables(ladder.requirements)
    blocks += curve_blocks(data, analyses.curves(run))
    blocks.append([f"Ruled out: {what}: {why}" for what, why in ruled_out_rows(data)[:MOST_RULED_OUT]])
    if settings:
        blocks.append(_settings_table(distinct_settings(record)))
    blocks.append([text for text in (what_was_looked_for(data), _settling(ladder)) if text])
    sentences = [ending] if ending else [*ladder.sentences, *curve_findings(data, analyses.curves(run))]
    _echo(blocks, analyses.warnings(run), sentences, markdown)


def _settling(ladder: Ladder) -> str:
    return how_to_settle(ladder.run, [*(rung.against_parent for rung in ladder.rungs), ladder.total])


def run_as_json(analyses: Analyses, run: RunName, metrics: Sequence[str] = ()) -> dict[str, Any]:
    ladder = analyses.ladder(run)
    record = ladder.run
    plain = ("label", "name", "description", "status", "quick", "extended", "restored", "rounds", "planned_trials")
    times = {name: getattr(record, name) for name in ("started_at", "finished_at")}
    return {
        "run": record.number,
        **{
            name: getattr(record, name)
            for name in (*plain, "auto_rounds", "seed", "vars", "notes", "tags", "bench_version")
        },
        **{name: time and time.isoformat() for name, time in times.items()},
        "commit": record.inputs.commit or None,
        "states": [
            {name: getattr(state, name) for name in ("name", "kind", "parent", "steps", "skipped", "options")}
            for state in record.states
        ],
        "ladder": [row.as_json() for row in analyses.ladder_rows(run, metrics)],
        "summary": ladder.sentences,
        "to_settle": _settling(ladder) or None,
        "goal": asdict(analyses.run(run).goal),
        "requirements": [vars(check) for check in ladder.requirements],
        "best": ladder.best and vars(ladder.best),
        **_search_as_json(analyses.run(run), ladder),
        "rankings": [
            {
                "vars": each.vars,
                "states": [it.new.state for it in each.ranked],
                "best": each.best,
                "summary": each.sentence,
            }
            for each in ladder.rankings
        ],
        "leave_one_out": [
            {"step": each.step, "state": each.state, "droppable": each.droppable, "summary": each.sentence}
            for each in ladder.left_out
        ],
        "curves": list(map(curve_as_json, analyses.curves(run))),
        "cost": list(cost_rows(ladder)),
        "smallest": [vars(each) for each in ladder.smallest],
        "clusters": list(cluster_rows(analyses.clusters(run))),
        "settings": list(map(asdict, distinct_settings(record))),
        "environment": {
            host: {part: content for part, content in parts.items() if part != "private"}
            for host, parts in record.environment.items()
        },
        "warnings": analyses.warnings(run),
    }


def _search_as_json(run: RunData, ladder: Ladder) -> dict[str, Any]:
    if not (search := run.record.search) or not ladder.winner:
        return {}
    ruled_out = [{"candidate": what, "reason": why} for what, why in ruled_out_rows(run)]
    return {
        "winner": ladder.winner.changes,
        "search": {
            "values": search.values,
            "pick": search.pick,
            "trials": len(run.search_trials),
            "ruled_out": ruled_out,
        },
    }


def _echo(blocks: Sequence[Table | list[str]], warnings: Sequence[str], sentences: list[str], markdown: bool) -> None:
    """Markdown is pasted elsewhere, so its warnings must travel with it."""
    if markdown:
        echo_blocks([*blocks, [f"Warning: {text}" for text in warnings], sentences], markdown=True)
        return
    echo_blocks(blocks, width=WIDTH)
    if warnings or sentences:
        click.echo()
    echo_warnings(warnings)
    if sentences:
        echo_blocks([sentences])


def _level_cells(row: Row) -> list[str]:
    return [format_value(row.base, row.unit), format_value(row.new, row.unit)]


def _change_cells(row: Row | None) -> list[Cell | str]:
    """The cells under the headings of `_CHANGE`."""
    if row is None:
        return [""] * len(_CHANGE)
    difference = format_value(row.difference, row.unit, signed=True)
    change = format_change(row.change, row.low, row.high)
    return [difference, change, format_interval(row.low, row.high), verdict_cell(row.verdict)]


def _steadiness_cells(row: Row) -> list[str]:
    if row.spread_base is None or row.spread_new is None:
        return []
    return [
        f"{format_percent(row.spread_base)} -> {format_percent(row.spread_new)}",
        f"{format_value(row.worst_base, row.unit)} -> {format_value(row.worst_new, row.unit)}",
    ]


def _ladder_tables(rows: Sequence[LadderRow], baseline: str | None) -> Iterator[Table | list[str]]:
    """A table holds one kind of comparison, which its caption names, so that a row has only one verdict."""
    by_title: dict[str, list[_Measured]] = {}
    for row in rows:
        if level := row.level:
            by_title.setdefault(series_title(level), []).append((row, level))
    for title, own in by_title.items():
        several = len({level.point for _, level in own}) > 1
        for against, group in _by_what_they_are_against(own, baseline).items():
            cells = [
                [
                    _name(row),
                    level.point * several,
                    format_value(level.value, level.unit),
                    "" if level.spread is None else format_percent(level.spread),
                    *_change_cells(_step(row)),
                    status_cell(row.requirements),
                ]
                for row, level in group
            ]
            caption = title + f"; {against}" * any(_step(row) for row, _ in group)
            yield Table(("state", "point", "value", "spread", *_CHANGE, "requirements"), cells, "llrrrrrll", caption)
        yield list(_fewer_rounds(own))
        if any(row.against_baseline and row.parent not in (None, baseline) for row, _ in own):
            totals = [(row, level) for row, level in own if row.against_baseline]
            cells = [[_name(row), level.point * several, *_change_cells(row.against_baseline)] for row, level in totals]
            headings = ("state", "point", "total difference", "total change", *_CHANGE[2:])
            yield Table(headings, cells, "llrrrl", f"{title}; in total, against {baseline}")


def _by_what_they_are_against(rows: Sequence[_Measured], baseline: str | None) -> dict[str, list[_Measured]]:
    if all(row.parent in (None, baseline) for row, _ in rows):
        return {f"against {baseline}": list(rows)}
    steps: list[_Measured] = []
    groups = {"each step against the one above": steps}
    for row, level in rows:
        follows = not steps or steps[-1][1].state in (row.parent, level.state)
        is_next = follows and row.rung.state.kind in ("baseline", "step")
        (steps if is_next else groups.setdefault(f"against {row.parent or baseline}", [])).append((row, level))
    return groups


def _step(row: LadderRow) -> Row | None:
    """The hosts as they were found stand on no other state."""
    return row.against_parent if row.parent else row.against_baseline


def _fewer_rounds(rows: Sequence[_Measured]) -> Iterator[str]:
    """A change is that of the rounds which both states have, so it may not be that between the values shown."""
    levels = {(level.state, level.point): level for _, level in rows}
    for row, level in rows:
        step, base = row.against_parent, levels.get((row.parent or "", level.point))
        if step and base and step.point == level.point and (step.n_base, step.n_new) != (base.n, level.n):
            yield (
                f"{place_label(level.state, level.point * (level.point != OVERALL))} is compared with {base.state} in "
                f"the {count_of(step.n_new, 'round')} that both have: {' -> '.join(_level_cells(step))}."
            )


def _name(row: LadderRow) -> str:
    return row.rung.state.name + f" ({row.rung.state.kind})" * row.is_beside_the_ladder


def _point_tables(analyses: Analyses, run: RunName, metrics: Sequence[str]) -> Iterator[Table]:
    """A run of one state has nothing to compare, so its figures are what there is to show."""
    values = [value for value in analyses.values(run) if value.point != OVERALL]
    for workload, own in groupby(values, lambda value: value.workload):
        cells = [
            [v.point, series_label(v), format_value(v.value, v.unit), str(v.n)]
            for v in own
            if not metrics or v.metric in metrics or "all" in metrics
        ]
        yield Table(("point", "metric", "value", "rounds"), cells, "llrr", f"{workload}: every figure")


def _cost_tables(ladder: Ladder) -> Iterator[Table]:
    by_title: dict[tuple[str, str], list[list[str]]] = {}
    for each in ladder.costs:
        cost = each.cost
        cells = by_title.setdefault((place_label(cost.work.workload, cost.where), metric_label(cost.work.metric)), [])
        used, per_core = format_value(cost.cpu.new, "cores"), format_value(cost.per_core.new, cost.work.unit)
        ratios = format_ratio(cost.work_ratio), format_ratio(cost.cpu_ratio)
        cells.append([each.state, *ratios, used, per_core, next(iter(each.surely_beaten_by), "")])
    for (workload, work), cells in by_title.items():
        headings = ("state", work, "CPU", "CPU used", f"{work} per core", "beaten on both by")
        yield Table(headings, cells, "lrrrrl", f"{workload}: cost, against the baseline")


def _settings_table(settings: Sequence[SettingRecord]) -> Table:
    cells = []
    for (step, host, knob), own in groupby(settings, lambda each: (each.step, each.host, each.knob)):
        rows = list(own)
        shown = [row for at, row in enumerate(rows) if at < _MOST_SETTINGS_OF_A_KNOB or row.status == "refused"]
        for row in shown:
            change = row.new if row.old is None else f"{row.old} -> {row.new}"
            notes = (row.status if row.status != "changed" else "", row.note)
            cells.append([step, host, row.key, change, ": ".join(filter(None, notes))])
        if len(rows) > len(shown):
            cells.append([step, host, f"{len(rows) - len(shown)} more of {knob}", "see --json", ""])
    return Table(("step", "host", "setting", "old -> new", "note"), cells, caption="settings")
