"""A plan as the user reads it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from bench.analysis.wording import count_of, listing, unset_option
from bench.changes.settings import shown
from bench.hosts.shelltext import readable
from bench.model.quantities import format_duration
from bench.model.records import SearchRecord, SettingRecord
from bench.planning.forecast import search_seconds
from bench.planning.plan import Plan, State, Trial, change_seconds, downtimes, total_seconds
from bench.planning.rounds import downtime_share
from bench.runner.checked_plan import CheckedPlan, distinct_jobs
from bench.scenario.points import count_points
from bench.workloads import all_tools

_LONG_RUN = 2 * 3600
_MOST_TIMES = 8


def plan_lines(checked: CheckedPlan, *, timed: bool = True) -> Iterator[str]:
    """Times depend on how quickly a host answers, so a fleet compares its members' plans without them."""
    plan, scenario = checked.plan, checked.plan.scenario
    if not plan.trials and any(finding.blocks for finding in checked.findings):
        return  # only the refusal has something to say
    yield f"{scenario.name}{' (a rehearsal: --quick)' if checked.quick else ''}"
    remote = [f"{name} (ssh {spec.ssh})" for name, spec in scenario.hosts.items() if spec.ssh]
    if remote:
        yield f"Hosts: {', '.join(remote)}"
    if checked.chosen:
        yield "\nChosen:"
    yield from (f"  {line}" for line in checked.chosen)
    yield "\nWorkloads:"
    for spec in scenario.workloads:
        sweeps = "; ".join(
            f"{key} = {', '.join(each)}" for key, each in spec.options.items() if isinstance(each, tuple)
        )
        warmup = f"{'up to ' if spec.warmup is None else ''}{format_duration(spec.longest_warmup)}"
        points = count_of(count_points(spec), "point") + (f" ({sweeps})" if sweeps else "")
        windows = f"{warmup} of warm-up + {format_duration(spec.measure)} measured"
        if auto := scenario.auto:
            warmup = warmup if auto.keeps_warmup else f"up to {format_duration(spec.longest_warmup)}"
            windows = (
                f"{warmup} of warm-up + {format_duration(spec.measure) if auto.keeps_measure else 'short windows'}"
            )
        yield f"  {spec.name}: {spec.tool}, {points}, {windows}"
        if spec.before_trial:
            yield f"      before each trial, untimed: {readable(spec.before_trial)}"
        tool = all_tools()[spec.tool]()
        notes = (note for job in distinct_jobs(plan.measured, spec.name) for note in tool.notes(job))
        yield from (f"      {note}" for note in dict.fromkeys(notes))
    if goal := str(scenario.goal):
        yield f"\nGoal: {goal}"
    yield "\nStates:"
    for state in (state for state in plan.states if not (plan.search and state.record.swept)):
        yield from _state_lines(state, checked)
    yield ""
    if plan.search:
        yield from _search_lines(checked, plan.search)
    elif timed:
        yield from _auto_lines(plan) if scenario.auto else time_lines(plan, plan.trials_of(scenario.rounds))
    yield from checked.lease_terms


def change_lines(checked: CheckedPlan) -> Iterator[str]:
    """The short plan: each change once, and nothing else."""
    hosts = checked.plan.scenario.hosts
    settings = (setting for state in checked.plan.measured for setting in state.record.settings)
    yield from dict.fromkeys(f"{hosts[each.host].ssh or each.host}: {_change(each)}" for each in settings)
    for item in checked.found.later:
        yield f"{hosts[item.host].ssh or item.host}: {item.step}, once the steps before it are applied"


def time_lines(plan: Plan, trials: Sequence[Trial]) -> Iterator[str]:
    scenario, seconds = plan.scenario, total_seconds(trials)
    shape = ""
    if plan.measured and len(trials) == len(plan.trials_of(scenario.rounds)):
        counts = ((len(plan.measured), "state"), (len(plan.measured[0].points), "point"), (scenario.rounds, "round"))
        shape = f" ({' x '.join(count_of(*count) for count in counts)})"
    changes = change_seconds(trials)
    included = f"warm-ups and {format_duration(changes)} of changes" if changes >= 0.1 else "warm-ups"
    yield f"{count_of(len(trials), 'trial')}{shape}. Total time: about {format_duration(seconds)}, {included} included."
    if scenario.precision:
        most = f"{scenario.most_rounds} rounds, {format_duration(total_seconds(plan.trials))}"
        yield f"Rounds are added until the intervals are within ±{scenario.precision * 100:g}%: at most {most}."
    due = list(downtimes(trials))
    for downtime, count in Counter(each for _, each in due).items():
        times = [format_duration(at) if at else "the start" for at, each in due if each == downtime]
        yield f"{count} x {downtime}, at about: {', '.join(times[:_MOST_TIMES])}{', ...' * (count > _MOST_TIMES)}"
    if seconds > _LONG_RUN:
        yield (
            "To shorten it: --rounds auto --budget 2h; or --budget 8h, --warmup auto, --measure 1m, --rounds 3 or "
            "--skip STEP. --quick rehearses it in minutes, and --detach lets it outlive this terminal."
        )


def _auto_lines(plan: Plan) -> Iterator[str]:
    counts = ((len(plan.measured), "state"), (len(plan.measured[0].points) if plan.measured else 0, "point"))
    yield (
        f"As many short rounds of {' x '.join(count_of(*count) for count in counts)} as fit. Total time: about "
        f"{format_duration(plan.seconds)}, which --budget changes. A pilot then says what precision to expect."
    )
    if precision := plan.scenario.precision:
        yield f"A state is measured no further once its intervals are within ±{precision * 100:g}%."
    if due := list(dict.fromkeys(str(each) for _, each in downtimes(plan.trials))):
        share = downtime_share(plan)
        yield f"Up to about {share:.0%} of that time goes to these, each made many times: {'; '.join(due)}."


def _search_lines(checked: CheckedPlan, search: SearchRecord) -> Iterator[str]:
    plan, about = checked.plan, checked.plan.scenario.search
    count = math.prod(len(own) + 1 for own in search.values.values())
    yield f"Search, on top of {search.base}: {count:,} candidates. Each var may also be left as it is."
    yield from (f"  {line}" for line in (about.description if about else "").splitlines()[:1])
    for state in (state for state in plan.states if state.record.swept):
        head, *changes = _state_lines(state, checked)
        yield f"  {state.name}: {'; '.join(map(str.strip, changes))}" if changes else head
    if plan.scenario.auto and plan.scenario.auto.budget:
        yield f"\nTotal time: {format_duration(plan.seconds)}. A fifth to a half of it measures the pick afresh."
    elif search.values and plan.trials:
        yield f"\n`bench tune` runs this, given a time such as --budget {math.ceil(search_seconds(plan)[1] / 60)}m."
    if search.slow:
        yield f"A change of {listing(search.slow)} takes a restart or a reboot, which is made many times."


def _state_lines(state: State, checked: CheckedPlan) -> Iterator[str]:
    record = state.record
    kind = f" ({record.kind}, on top of {record.parent})" if record.kind in ("variant", "reference") else ""
    if record.skipped:
        yield f"  {record.name}: left out: {record.skipped}"
        return
    about = record.description.partition("\n")[0]
    yield f"  {record.name}{'' if record.leaves_out else kind}{f': {about}' if about else ''}"
    parent = next((other.record for other in checked.plan.states if other.name == record.parent), None)
    own = {*record.steps, record.name, *(record.swept if checked.plan.search else ())} - set(
        parent.steps if parent else ()
    )
    if record.leaves_out:
        return
    for (host, step), settings in groupby(record.settings, lambda each: (each.host, each.step)):
        if step in own:
            yield from (f"      {host}: {line}" for line in _changes(list(settings)))
    for item, why in checked.found.later.items():
        if item.step in own and item in state.items:
            yield f"      {item.host}: {item.knob}, once the steps before it are applied ({why.rstrip('.')})"
    for workload, options in record.options.items() if parent else ():
        before = parent.options.get(workload, {}) if parent else {}
        for option in {**before, **options}:
            if before.get(option) != options.get(option):
                unset = unset_option(option, options)
                old, new = (" ".join(str(side.get(option, unset)).split()) for side in (before, options))
                yield f"      {workload}: {option}: {old} -> {new}"


def _changes(settings: Sequence[SettingRecord]) -> Iterator[str]:
    """A service's restart is said once, after the settings that share it."""
    yield from map(_change, settings)
    services = (each.restart for each in settings if "restart" in each.where and each.status != "unchanged")
    yield from (f"then restarts {each}" for each in dict.fromkeys(services))


def _change(setting: SettingRecord) -> str:
    if setting.status == "unchanged":
        return f"{setting.key}: {shown(setting.old)} (already in place)"
    restart = "" if "restart" in setting.where else setting.restart
    effect = " (reboot)" if setting.reboot else f" (restarts {restart})" if restart else ""
    return f"{setting.key}: {shown(setting.old)} -> {shown(setting.new)}{effect}"
