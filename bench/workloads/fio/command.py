"""One trial's fio command, and what its output comes to. No host is touched here."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping

from bench.formats.base import Unusable, damage_refused
from bench.formats.documents import find_documents
from bench.formats.fio.groups import STOPPED_EARLY
from bench.formats.fio.jobs import WARMUP_JOB, FioJob, complaints, is_short
from bench.formats.fio.json_output import read_document, read_jobs
from bench.formats.fio.logs import Log, windowed_samples
from bench.hosts import Completed
from bench.model.records import Measurement, Sample
from bench.workloads.base import Job
from bench.workloads.common import IN_TEMPORARY_FOLDER
from bench.workloads.fio.options import FioOptions

MEASURING_JOB = "bench-measure"
_LOGS = ("lat", "iops", "bw")
_LOG_MARK = "\n== bench log "


def aimed_at(path: str) -> tuple[str, str]:
    """Shell text to put before fio in a temporary folder, and the argument that makes `path` its one target."""
    # fio cuts a name at `;` or `#` and trims it, and would then open another file.
    if re.search(r"[;#]|\s$", path):
        return f"ln -s {shlex.quote(path)} target && ", "--filename=target"
    return "", "--filename=" + path.replace(":", "\\:")  # a bare colon parts two files


def option_arguments(options: Mapping[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


def trial_command(job: Job, options: FioOptions, path: str) -> str:
    """The warm-up is a job of its own: fio's `ramp_time` would leave no samples of it."""
    link, filename = aimed_at(path)
    # Without --readonly, even a read job replaces a file that is too short.
    words = ["fio", "--output-format=json", "--eta=never", *([] if options.writes else ["--readonly"])]
    for name, seconds in phases(job).items():
        # Dropping the page cache again would undo the warm-up.
        passed = {**options.passed, **({"invalidate": "0"} if job.warmup and name == MEASURING_JOB else {})}
        words += [f"--name={name}", "--stonewall", filename, *option_arguments(passed)]
        words += ["--allow_file_create=0"] if options.writes and options.ioengine != "null" else []
        words += ["--thread", "--group_reporting", "--time_based", f"--runtime={milliseconds(seconds)}ms"]
        words += ["--lat_percentiles=1", f"--log_avg_msec={milliseconds(job.interval)}"]
        words += [f"--write_{kind}_log={name}" for kind in _LOGS]
    return link + shlex.join(words)


def trial_script(command: str) -> str:
    """Runs the command and prints its logs after it, so that a trial is one round trip."""
    logs = " ".join(f"*_{kind}.*.log" for kind in _LOGS)
    show = f"""[ -s "$log" ] && printf '%s\\n' "{_LOG_MARK}$log" && cat "$log" """
    return f"{IN_TEMPORARY_FOLDER}{command}\ncode=$?\nfor log in {logs}; do {show}; done\nexit $code"


def read_trial(job: Job, command: str, done: Completed) -> Measurement:
    output, *logs = done.stdout.split(_LOG_MARK)
    raw = done.stderr + output
    try:
        if done.timed_out:
            raise Unusable(f"fio hung: it was stopped after {job.limit:.0f} s. {complaints(raw)}".strip())
        found = find_documents(output)
        if not found.documents:
            raise Unusable(f"fio failed: {Completed(done.code, output, done.stderr).reason}")
        result = read_document(found.documents[-1], done.stderr + found.notes)[-1]
        measured = (result.measure or 0) if result.name == MEASURING_JOB else 0
        stopped = [text for text in result.warnings if text.startswith(STOPPED_EARLY)]
        if stopped or is_short(measured, job.measure):
            why = "; ".join(stopped) or f"fio measured {measured:.3g} s of {job.measure:g}. {complaints(raw)}"
            raise Unusable(f"the run was cut short: {why.strip()}")
        if not done.ok:
            raise Unusable(f"fio ended with exit code {done.code}: {complaints(raw) or done.stderr.strip()[-300:]}")
        with damage_refused("fio JSON"):
            totals = {entry.name: entry for entry in read_jobs(found.documents[-1])}
    except Unusable as error:
        return Measurement(command=command, raw_output=raw, error=str(error))
    warnings = [f"In a trial, {text}." for text in result.warnings]
    try:
        samples = _samples(job, logs, totals)
    except Unusable as error:
        samples, warnings = [], [*warnings, f"A trial has no samples: {error}."]
    return Measurement(result.metrics, samples, command, raw, result.version, warnings=warnings)


def phases(job: Job) -> dict[str, float]:
    return {**({WARMUP_JOB: job.warmup} if job.warmup else {}), MEASURING_JOB: job.measure}


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 1)  # to fio, 0 is for ever


def _samples(job: Job, printed: list[str], totals: Mapping[str, FioJob]) -> list[Sample]:
    logs: dict[str, dict[str, list[Log]]] = defaultdict(lambda: defaultdict(list))
    for name, _, text in (part.partition("\n") for part in printed):
        phase, kind, number = re.split("[_.]", name)[:3]
        logs[phase][number].append(Log(kind, [text]))
    samples: list[Sample] = []
    for phase, seconds in phases(job).items():
        warmup = phase == WARMUP_JOB
        offset = 0 if warmup else job.warmup
        if seconds >= 1.5 * job.interval:
            found = windowed_samples(list(logs[phase].values()), job.interval, offset=offset, warmup=warmup)
            samples += [sample for sample in found if sample.at <= offset + seconds + 0.001]
        elif phase in totals:  # too short for fio to log a whole interval: the phase is its one sample
            for direction, flow in totals[phase].flows.items():
                values = {"iops": flow.iops, "bandwidth": flow.bandwidth}
                values |= {"latency_mean": flow.latency} if flow.latency else {}
                samples.append(Sample(offset + seconds, warmup, values, direction))
    return samples
