"""One trial's fio command, and what its output comes to. No host is touched here."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.formats.base import Result, Unusable, damage_refused
from bench.formats.documents import find_documents
from bench.formats.fio.groups import STOPPED_EARLY
from bench.formats.fio.jobs import WARMUP_JOB, FioJob, complaints, is_short
from bench.formats.fio.json_output import read_document, read_jobs
from bench.formats.fio.logs import Log, windowed_samples
from bench.hosts import Completed
from bench.model.metrics import in_section
from bench.model.records import Measurement, Sample
from bench.workloads.base import Job
from bench.workloads.common import IN_TEMPORARY_FOLDER
from bench.workloads.fio.handover import Handover, without_chatter
from bench.workloads.fio.sections import Section

MEASURING_JOB = "bench-measure"
_LOGS = ("lat", "iops", "bw")
_LOG_MARK = "\n==> "  # as tail names each file
_MISREAD = re.compile(r"[;#]|\s$")  # fio cuts a name at `;` or `#` and trims it, and would then open another file


def aimed_at(path: str) -> tuple[str, str]:
    """Shell text to put before fio in a temporary folder, and the argument that makes `path` its one target."""
    if _MISREAD.search(path):
        return _links({"target": path}), "--filename=target"
    return "", "--filename=" + path.replace(":", "\\:")  # a bare colon parts two files


def option_arguments(options: Mapping[str, str]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


def trial_command(job: Job, sections: Sequence[Section], paths: Sequence[Sequence[str]], handover: Handover) -> str:
    """The warm-up is a job of its own: fio's `ramp_time` would leave no samples of it. `paths` are by section."""
    writes = any(section.options.writes for section in sections)
    aims = [_aim(number, sections, own) for number, own in enumerate(paths)]
    # Without --readonly, even a read job replaces a file that is too short.
    words = ["fio", "--output-format=json", "--eta=never", *([] if writes else ["--readonly"])]
    for phase, seconds in phases(job).items():
        for number, section in enumerate(sections):
            options = section.options
            # Dropping the page cache again would undo the warm-up.
            passed = {**options.passed, **({"invalidate": "0"} if job.warmup and phase == MEASURING_JOB else {})}
            name = _job_name(section.name, number) if phase == MEASURING_JOB else phase
            words += [
                f"--name={name}",
                *handover.arguments(warmup=phase == WARMUP_JOB, first=not number),
                aims[number][1],
            ]
            words += option_arguments(passed)
            words += ["--allow_file_create=0"] if writes and options.ioengine != "null" else []
            words += ["--thread", "--group_reporting", "--time_based", f"--runtime={milliseconds(seconds)}ms"]
            words += ["--lat_percentiles=1", f"--log_avg_msec={milliseconds(job.interval)}"]
            words += [f"--write_{kind}_log={_numbered(phase, number)}" for kind in _LOGS]
    return "".join(links for links, _ in aims) + handover.around(shlex.join(words))


def _aim(number: int, sections: Sequence[Section], paths: Sequence[str]) -> tuple[str, str]:
    """Beside a writer, a reader lacks --readonly. If it has only a link, then that is all that fio can replace."""
    section = sections[number]
    if (len(sections) == len(paths) == 1) or not paths[0].startswith("/"):
        return aimed_at(paths[0])
    each = len(paths) // section.options.numjobs if section.file_for_each_job else len(paths)
    links = {f"file{number}.{at // each}.{at % each}": path for at, path in enumerate(paths)}
    if section.file_for_each_job:
        return _links(links), f"--filename_format=file{number}.$jobnum.$filenum"
    return _links(links), f"--filename={':'.join(links)}"


def _links(paths: Mapping[str, str]) -> str:
    return "".join(f"ln -s {shlex.quote(path)} {name} && " for name, path in paths.items())


def _numbered(phase: str, number: int) -> str:
    return f"{phase}-{number + 1}" if number else phase


def _job_name(section: str, number: int) -> str:
    is_plain = re.fullmatch(r"(?!global|bench-)[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", section)
    return section if is_plain else _numbered(MEASURING_JOB, number)


def trial_script(command: str) -> str:
    """Runs the command and prints its logs after it, so that a trial is one round trip."""
    logs = " ".join(f"*_{kind}.*.log" for kind in _LOGS)
    return f"{IN_TEMPORARY_FOLDER}{command}\ncode=$?\necho\ntail -v -n +1 {logs} 2>/dev/null\nexit $code"


def read_trial(job: Job, command: str, done: Completed, sections: Sequence[str] = ("",)) -> Measurement:
    output, *logs = done.stdout.split(_LOG_MARK)
    output = without_chatter(output)
    raw = done.stderr + output
    try:
        if done.timed_out:
            raise Unusable(f"fio hung: it was stopped after {job.limit:.0f} s. {complaints(raw)}".strip())
        found = find_documents(output)
        if not found.documents:
            raise Unusable(f"fio failed: {Completed(done.code, output, done.stderr).reason}")
        by_name = {result.name: result for result in read_document(found.documents[-1], done.stderr + found.notes)}
        results = [
            (section, _whole(job, section, by_name.get(_job_name(section, number)), raw))
            for number, section in enumerate(sections)
        ]
        if not done.ok:
            raise Unusable(f"fio ended with exit code {done.code}: {complaints(raw) or done.stderr.strip()[-300:]}")
        with damage_refused("fio JSON"):
            entries = read_jobs(found.documents[-1])
    except Unusable as error:
        return Measurement(command=command, raw_output=raw, error=str(error))
    metrics = [
        replace(metric, direction=in_section(section, metric.direction))
        for section, result in results
        for metric in result.metrics
    ]
    warnings = [f"In a trial{_of(section)}, {text}." for section, result in results for text in result.warnings]
    try:
        samples = [
            replace(sample, direction=in_section(section, sample.direction))
            for number, section in enumerate(sections)
            for sample in _samples(
                job, logs, number, dict(zip(phases(job), entries[number :: len(sections)], strict=False))
            )
        ]
    except Unusable as error:
        samples, warnings = [], [*warnings, f"A trial has no samples: {error}."]
    return Measurement(metrics, samples, command, raw, results[0][1].version, warnings=warnings)


def _whole(job: Job, section: str, result: Result | None, raw: str) -> Result:
    measured = (result.measure or 0) if result else 0
    stopped = [text for text in (result.warnings if result else ()) if text.startswith(STOPPED_EARLY)]
    if result is None or stopped or is_short(measured, job.measure):
        why = "; ".join(stopped) or f"fio measured {measured:.3g} s of {job.measure:g}. {complaints(raw)}"
        raise Unusable(f"the run{_of(section)} was cut short: {why.strip()}")
    return result


def _of(section: str) -> str:
    return section and f" of section {section}"


def phases(job: Job) -> dict[str, float]:
    return {**({WARMUP_JOB: job.warmup} if job.warmup else {}), MEASURING_JOB: job.measure}


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 1)  # to fio, 0 is for ever


def _samples(job: Job, printed: list[str], section: int, totals: Mapping[str, FioJob]) -> list[Sample]:
    logs: dict[str, dict[str, list[Log]]] = defaultdict(lambda: defaultdict(list))
    for name, _, text in (part.partition("\n") for part in printed):
        phase, kind, number = re.split("[_.]", name)[:3]
        if text:
            logs[phase][number].append(Log(kind, [text]))
    samples: list[Sample] = []
    for phase, seconds in phases(job).items():
        warmup = phase == WARMUP_JOB
        offset = 0 if warmup else job.warmup
        if seconds >= 1.5 * job.interval:
            found = windowed_samples(
                list(logs[_numbered(phase, section)].values()), job.interval, offset=offset, warmup=warmup
            )
            samples += [sample for sample in found if sample.at <= offset + seconds + 0.001]
        elif phase in totals:  # too short for fio to log a whole interval: the phase is its one sample
            for direction, flow in totals[phase].flows.items():
                values = {"iops": flow.iops, "bandwidth": flow.bandwidth}
                values |= {"latency_mean": flow.latency} if flow.latency else {}
                samples.append(Sample(offset + seconds, warmup, values, direction))
    return samples
