"""Any program whose last line is JSON, so that other benchmarks can ride the ladder."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from bench.formats.base import Unusable
from bench.formats.json_line import read_metrics
from bench.hosts.base import absent_program
from bench.model.errors import did_you_mean
from bench.model.findings import Finding
from bench.model.quantities import parse_duration
from bench.model.records import Measurement
from bench.workloads.base import Job, OptionProblem, Session, Workload

_OPTIONS = ("host", "run", "timeout")
_VARIABLE = re.compile(r"env_[A-Za-z_][A-Za-z0-9_]*")


class Command(Workload):
    name = "command"
    shell_options = ("run",)
    overhead = 0.05

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        for option, value in job.options.items():
            if option not in _OPTIONS and not _VARIABLE.fullmatch(option):
                known = did_you_mean(option, [*_OPTIONS, "env_NAME"])
                yield OptionProblem(option, f"A command workload has no option '{option}'. {known}")
            elif "\0" in value:
                yield OptionProblem(option, f"'{option}' holds a NUL character, which no program can be given.")
        if not job.options.get("run", "").strip():
            yield OptionProblem("", "A command workload needs `run:`, the shell command to measure with.")
        try:
            _limit(job)
        except ValueError as error:
            yield OptionProblem("timeout", str(error))

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        for name, text in dict.fromkeys((self.hosts(job)[0], job.options["run"]) for job in jobs):
            if program := absent_program(session.hosts[name], text):
                advice = "Install it, or give its whole path in `run:`."
                yield Finding(f"{name}: there is no program '{program}' that can be run. {advice}", blocks=True)

    def run(self, job: Job, session: Session) -> Measurement:
        # A scenario's keys arrive in lower case.
        variables = {option[4:].upper(): value for option, value in job.options.items() if _VARIABLE.fullmatch(option)}
        windows = {"BENCH_WARMUP": job.warmup, "BENCH_MEASURE": job.measure, "BENCH_INTERVAL": job.interval}
        variables |= {name: f"{seconds:.12g}" for name, seconds in windows.items()}
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        command = f"export {exports}\n{job.options['run']}"
        session.starting(0)
        with session.start(self.hosts(job)[0], command, _limit(job)) as process:
            done = process.wait()
        raw = done.stderr + done.stdout
        if not done.ok:
            how = "" if done.timed_out else f" (exit code {done.code})"
            return Measurement(command=command, raw_output=raw, error=f"the program failed{how}: {done.reason}")
        try:
            return Measurement(read_metrics(done.stdout), command=command, raw_output=raw)
        except Unusable as error:
            said = f" ({done.reason})" if done.stderr.strip() else ""
            return Measurement(command=command, raw_output=raw, error=f"{error}{said}")


def _limit(job: Job) -> float:
    return parse_duration(job.options["timeout"]) if "timeout" in job.options else job.limit
