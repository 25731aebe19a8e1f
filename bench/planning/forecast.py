"""What `rounds: auto` tells the user about its time: before the run, and once the pilot is over."""

from __future__ import annotations

import math
from collections.abc import Iterator

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.run_data import RunData
from bench.analysis.wording import format_percent
from bench.model.findings import Finding
from bench.model.pace import Pace
from bench.model.quantities import format_duration
from bench.planning.blocks import History
from bench.planning.pilot import downtime_seconds
from bench.planning.plan import Plan, downtimes
from bench.planning.rounds import Rounds
from bench.planning.windows import Windows
from bench.workloads import all_tools

_ROUNDS_TO_TELL = 10


def budget_findings(plan: Plan) -> Iterator[Finding]:
    if plan.search:
        yield from _too_short_for_a_search(plan)
        return
    if not plan.scenario.auto or plan.scenario.auto.fewest or not plan.trials:
        return
    windows, trials = Windows(plan, Pace(), 0), plan.trials_of(MIN_ROUNDS)
    timed = [trial.point for trial in trials if not all_tools()[trial.point.tool].may_keep_own_time]
    least = sum(windows.seconds(point) for point in timed)
    down = sum(each.seconds for _, each in downtimes(trials))
    if least + down > plan.seconds:
        yield Finding(
            f"A budget of {format_duration(plan.seconds)} is too short: {MIN_ROUNDS} rounds of the shortest windows "
            f"take about {format_duration(1.2 * (least + down))}{', restarts included' * bool(down)}. "
            "Raise --budget, sweep fewer points, or --skip steps.",
            blocks=least > plan.seconds,  # how long a restart takes is only a guess
        )


def search_seconds(plan: Plan) -> tuple[float, float]:
    """The least for one trial of each value and the fewest fresh rounds, and enough to be of use."""
    values = plan.search.values if plan.search else {}
    variants, windows = [state for state in plan.measured if state.record.swept], Windows(plan, Pace(), 0)
    each = sum(windows.seconds(point) for point in plan.measured[0].points)
    states = len(plan.measured) - len(variants) + min(len(values), 3)
    down = sum(downtime_seconds(Pace(), plan.measured[0], state) for state in variants)
    return each * (len(variants) + 1 + MIN_ROUNDS * states), each * 10 * (len(variants) + states) + 6 * down


def _too_short_for_a_search(plan: Plan) -> Iterator[Finding]:
    if not plan.search or not plan.search.values or not plan.trials or not plan.auto.budget:
        return
    least, useful = search_seconds(plan)
    more = f"--budget {math.ceil(useful / 60)}m"
    is_known = not any(all_tools()[spec.tool].may_keep_own_time for spec in plan.scenario.workloads)
    if is_known and plan.seconds < least:
        yield Finding(
            f"A budget of {format_duration(plan.seconds)} is too short: one trial of each value and {MIN_ROUNDS} "
            f"fresh rounds take about {format_duration(least)}. Give {more}, or search fewer values.",
            blocks=True,
        )
    elif is_known and plan.seconds < useful / 2:
        yield Finding(f"In {format_duration(plan.seconds)} only large gains can be found. {more} would do more.")


def too_few_operations(rounds: Rounds) -> str:
    short = next(filter(rounds.windows.is_too_short, rounds.timed.values()), None)
    if not short:
        return ""
    return (
        f"The windows of {short.workload} hold too few operations: a mean needs a hundred, and a percentile ten beyond "
        "it. Raise --budget or --measure."
    )


def expected_precision(rounds: Rounds, history: History, seconds_left: float) -> str:
    """It is empty until there are rounds enough to tell."""
    pace = rounds.pace
    if pace.first_round <= max(min(_ROUNDS_TO_TELL, pace.rounds // 2), MIN_ROUNDS) or not (found := history.results()):
        return ""
    from bench.analysis.stopping import expected_width  # it is slow to import, and `bench plan` does without it

    if (width := expected_width(RunData(found[1], found[0]), pace.rounds)) is None:
        return ""
    job = next(iter(rounds.timed.values())).job
    windows = f" of {format_duration(job.warmup)} of warm-up + {format_duration(job.measure)} measured"
    return (
        f"The pilot expects about ±{format_percent(width)} in another {format_duration(seconds_left)}, "
        f"from some {pace.rounds} rounds{windows * (not pace.keeps_own_time)}."
    )
