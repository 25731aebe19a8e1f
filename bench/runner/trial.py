"""One attempt at one trial: the warm-up, the tool, and the telemetry around its window."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Mapping
from dataclasses import replace

from bench.analysis.steadiness import is_steady
from bench.hosts import Host
from bench.model.metrics import METRICS
from bench.model.quantities import duration_setting, format_duration
from bench.model.records import Counter, Measurement, Metric, Sample
from bench.planning.pilot import warming_values
from bench.runner.active_run import ActiveRun
from bench.scenario.points import Point
from bench.system.telemetry import Recorder, Recording
from bench.workloads import Job, Session, Workload
from bench.workloads.common import exporting

_SAMPLES_A_BURST = 5


def measure(
    point: Point, tool: Workload, session: Session, recorders: Mapping[str, Recorder], active: ActiveRun
) -> tuple[Measurement, list[Counter], float]:
    """The measurement, its telemetry, and how long the warm-up was."""
    began = time.monotonic()
    while True:
        found = _measure_once(point, tool, session, recorders, active)
        is_over = time.monotonic() - began >= point.job.warmup + point.job.measure / 2
        if is_over or found[0].error or not (point.fills_windows and tool.may_keep_own_time):
            return found


def _measure_once(
    point: Point, tool: Workload, session: Session, recorders: Mapping[str, Recorder], active: ActiveRun
) -> tuple[Measurement, list[Counter], float]:
    job, earlier, warmed = point.job, Measurement(), 0.0
    if failure := _before_trial(job, tool, session):
        return failure, [], warmed
    if point.auto_warmup:
        active.listener.phase("warm-up")
        earlier, warmed = _warm_until_steady(job, tool, session)
        if earlier.error:
            return earlier, [], warmed
        job = replace(job, warmup=min(job.interval, job.warmup))
    active.presence.renew(window=job.warmup + job.measure + tool.overhead)
    recordings: dict[str, Recording] = {}
    with contextlib.ExitStack() as stack:

        def starting(lead: float) -> None:
            active.listener.phase("warm-up", then=(job.warmup + lead, "measuring"))
            for host in (host for host in tool.hosts(job) if host in recorders):
                recordings[host] = recorders[host].start(session.tag, job.warmup + lead, job.measure)
                stack.callback(recordings[host].abandon)

        measurement = tool.run(job, replace(session, starting=starting))
        telemetry = {host: recording.finish() for host, recording in recordings.items() if not measurement.error}
    metrics = list(measurement.metrics)
    if not any(metric.name == "cpu" for metric in metrics):
        busy = {host: cores for host, (cores, _) in telemetry.items() if cores is not None}
        metrics += [Metric("cpu", busy[host], host=host) for host in _one_per_kernel(list(busy), session)]
    measurement = replace(
        measurement,
        metrics=[_with_its_unit(metric, job, tool) for metric in metrics],
        error=measurement.error or _missing_metric(metrics, job),
        samples=[*earlier.samples, *(replace(sample, at=sample.at + warmed) for sample in measurement.samples)],
        warnings=[*earlier.warnings, *measurement.warnings],
    )
    return measurement, [counter for _, counters in telemetry.values() for counter in counters], warmed + job.warmup


def _before_trial(job: Job, tool: Workload, session: Session) -> Measurement | None:
    """The failed trial, if that is what comes of it."""
    if not job.before_trial:
        return None
    command = exporting(tool.shell_variables(job)) + job.before_trial
    limit = duration_setting("BENCH_BEFORE_TRIAL_LIMIT", "10m")
    with session.start(tool.hosts(job)[0], command, limit) as process:
        done = process.wait()
    if done.ok:
        return None
    how = f"$BENCH_BEFORE_TRIAL_LIMIT is {format_duration(limit)}" if done.timed_out else f"exit code {done.code}"
    error = f"before_trial failed ({how}): {done.reason}"
    return Measurement(command=command, raw_output=done.stderr + done.stdout, error=error)


def _with_its_unit(metric: Metric, job: Job, tool: Workload) -> Metric:
    units = (each[metric.name].unit for each in (tool.declared_metrics, job.metrics) if metric.name in each)
    return metric if metric.unit or metric.name in METRICS else replace(metric, unit=next(filter(None, units), ""))


def _missing_metric(metrics: list[Metric], job: Job) -> str:
    given = dict.fromkeys(metric.name for metric in metrics)
    missing = next((name for name in job.metrics if name not in given), None)
    if missing is None:
        return ""
    return (
        f"'{missing}' is declared in `metrics:`, but the trial gave only {', '.join(given)[:300]}. "
        "Correct the name. A `command` must print it in its last line's JSON, or needs a `match` for it"
    )


def end_strays(host: Host, tag: str) -> None:
    """After a connection was lost in silence, that trial's tool may still run, and would disturb the next."""
    found = f"grep -lsF {shlex.quote(f'BENCH_TRIAL={tag}')} /proc/[0-9]*/environ | cut -d/ -f3"
    host.run(f'pids=$({found}); [ -z "$pids" ] || {{ kill $pids; sleep 2; }}', check=False)


def _one_per_kernel(hosts: list[str], session: Session) -> list[str]:
    """Namespaces and containers of one machine each see all its CPUs, which must be counted once."""
    if len(hosts) < 2:
        return hosts
    return list({session.hosts[host].boot_id() or host: host for host in reversed(hosts)}.values())[::-1]


def _warm_until_steady(job: Job, tool: Workload, session: Session) -> tuple[Measurement, float]:
    """Run in short bursts and look at the samples between them, so that nothing has to watch a running tool."""
    burst = replace(job, warmup=0, measure=min(_SAMPLES_A_BURST * job.interval, job.warmup))
    samples: list[Sample] = []
    values: list[float] = []
    warmed = 0.0
    while burst.measure and warmed + burst.measure <= job.warmup:
        done = tool.run(burst, session)
        if done.error:
            return done, warmed
        own = done.samples or [Sample(burst.measure, True, {metric.name: metric.value for metric in done.metrics})]
        samples += [replace(sample, at=sample.at + warmed, warmup=True) for sample in own]
        values += [value for _, value in warming_values(own)]
        warmed += burst.measure
        if is_steady(values):
            return Measurement(samples=samples), warmed
    warning = (
        f"{job.workload} was not yet steady when its warm-up reached the cap of {format_duration(job.warmup)}. "
        "Raise max_warmup, or quieten the host."
    )
    return Measurement(samples=samples, warnings=[warning]), warmed
