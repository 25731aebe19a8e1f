"""Any program, so that other benchmarks can ride the ladder."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from bench.formats.base import Unusable
from bench.formats.program_output import read_program
from bench.hosts import Completed
from bench.hosts.base import absent_program
from bench.model.findings import Finding
from bench.model.quantities import parse_duration
from bench.model.records import Measurement, Metric
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import exporting
from bench.workloads.options import OptionProblem, OptionsWithVariables, ProgramText, read_by

# The host's own clock, so that a connection's latency stays out. The subshell lets the program `exec` and `exit`.
_TIMED = """trap : TERM; bench_began=$(date +%s%N)
(:
{command}
)
bench_code=$?; echo "bench-clock $bench_began $(date +%s%N)" >&2; exit $bench_code"""
_CLOCK = re.compile(r"bench-clock (\S*) (\S*)\n")
_COMPLAINT = re.compile(r"(?im)\b(?:\w{0,30}error|fatal):|^Traceback |: not found$|: Permission denied$")


class CommandOptions(OptionsWithVariables):
    run: ProgramText = Field(description="The shell command to measure with. A var's value arrives in it quoted.")
    host: ProgramText = Field("local", description="Default: `local`.")
    timeout: Annotated[float | None, read_by(parse_duration)] = Field(
        None, description="For a program that keeps its own time and needs longer than the windows."
    )

    def conflicts(self) -> Iterator[OptionProblem]:
        if not self.run.strip():
            yield OptionProblem("run", "`run:` is empty. Give the shell command to measure with.")


class CommandWorkload(Workload):
    """Any program: its metrics are read from what it prints, or else it is timed."""

    name = "command"
    may_keep_own_time = True
    example = "run: ./my-benchmark --seconds $BENCH_MEASURE, env_THREADS: [1, 4]"
    options_model = CommandOptions
    shell_options = ("run",)
    overhead = 0.05
    reads_any_output = True

    def __init__(self) -> None:
        self._reporting: set[str] = set()  # the commands that have printed metrics

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        return CommandOptions.problems(self.name, job.options)

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        for name, text in dict.fromkeys((self.hosts(job)[0], job.options["run"]) for job in jobs):
            if program := absent_program(session.hosts[name], text):
                advice = "Install it, or give its whole path in `run:`."
                yield Finding(f"{name}: there is no program '{program}' that can be run. {advice}", blocks=True)

    def shell_variables(self, job: Job) -> Mapping[str, str]:
        windows = {"BENCH_WARMUP": job.warmup, "BENCH_MEASURE": job.measure, "BENCH_INTERVAL": job.interval}
        return CommandOptions.of(job.options).environment | {name: f"{value:.12g}" for name, value in windows.items()}

    def run(self, job: Job, session: Session) -> Measurement:
        options = CommandOptions.of(job.options)
        command = exporting(self.shell_variables(job)) + options.run
        added = max(job.warmup + job.measure - job.longest, 0) if job.longest else 0  # by `rounds: auto`
        limit = job.limit if options.timeout is None else options.timeout + added
        session.starting(0)
        began = time.monotonic()
        with session.start(options.host, _TIMED.format(command=command), limit) as process:
            done = process.wait()
        seconds = _seconds_on_host(done.stderr) or time.monotonic() - began
        done = replace(done, stderr=_CLOCK.sub("", done.stderr))
        try:
            measurement = self._read(job, done, seconds)
        except Unusable as error:
            measurement = Measurement(error=str(error))
        return replace(measurement, command=command, raw_output=done.stderr + done.stdout)

    def _read(self, job: Job, done: Completed, seconds: float) -> Measurement:
        if done.timed_out:
            raise Unusable(f"the program failed: {done.reason}. If it needs longer, give its workload a `timeout:`")
        if not done.ok:
            raise Unusable(f"the program failed (exit code {done.code}): {done.reason}")
        said = f" ({done.reason})" if done.stderr.strip() else ""
        try:
            read = read_program(done.stdout, done.stderr, job.metrics)
        except Unusable as error:
            raise Unusable(f"{error}{said}") from None
        if "duration" in job.metrics and all(metric.name != "duration" for metric in read.metrics):
            return replace(read, metrics=[*read.metrics, Metric("duration", seconds)])
        if read.metrics:
            self._reporting.add(job.options["run"])
            return read
        if job.options["run"] in self._reporting:
            raise Unusable(f"the program printed no metrics, although it did in an earlier trial{said}")
        if _COMPLAINT.search(done.stderr) or _COMPLAINT.search(done.stdout.rstrip().rpartition("\n")[2]):
            raise Unusable(
                f"the program exited with 0, but printed an error and no metrics: {done.reason}. "
                "To time it all the same, give its workload `metrics: {duration: {}}`"
            )
        return Measurement([Metric("duration", seconds)])


def _seconds_on_host(stderr: str) -> float | None:
    """None where `date` has no nanoseconds, as on AIX, or the clock was set back."""
    began, ended = [("", ""), *_CLOCK.findall(stderr)][-1]
    is_known = re.fullmatch("[0-9]{38}", began + ended) and ended > began
    return (int(ended) - int(began)) / 1e9 if is_known else None
