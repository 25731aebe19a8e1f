"""Any program whose last line is JSON, so that other benchmarks can ride the ladder."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from bench.formats.base import Unusable
from bench.formats.json_line import read_metrics
from bench.hosts.base import absent_program
from bench.model.findings import Finding
from bench.model.quantities import parse_duration
from bench.model.records import Measurement
from bench.workloads.base import Job, Session, Workload
from bench.workloads.options import OptionProblem, Options, read_by

_VARIABLE = re.compile(r"env_[A-Za-z_][A-Za-z0-9_]*")


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("It holds a NUL character, which no program can be given.")
    return text


_Text = Annotated[str, AfterValidator(_without_nul)]


class CommandOptions(Options):
    run: _Text = Field(description="The shell command to measure with. A var's value arrives in it quoted.")
    host: _Text = Field("local", description="Default: `local`.")
    variables: dict[str, _Text] = Field(
        {},
        alias="env_NAME",
        description="Sets `$NAME` (in capitals), so that a program's options can be swept or changed by a step.",
    )
    timeout: Annotated[float | None, read_by(parse_duration)] = Field(
        None, description="For a program that keeps its own time and needs longer than the windows."
    )

    @model_validator(mode="before")
    @classmethod
    def _gather_variables(cls, given: dict[str, str]) -> dict[str, object]:
        variables = {name: text for name, text in given.items() if _VARIABLE.fullmatch(name)}
        return {**{name: text for name, text in given.items() if name not in variables}, "env_NAME": variables}

    def conflicts(self) -> Iterator[OptionProblem]:
        if not self.run.strip():
            yield OptionProblem("run", "`run:` is empty. Give the shell command to measure with.")


class CommandWorkload(Workload):
    """Any program that prints its metrics as JSON on its last line."""

    name = "command"
    example = "run: ./my-benchmark --seconds $BENCH_MEASURE, env_THREADS: [1, 4]"
    options_model = CommandOptions
    shell_options = ("run",)
    overhead = 0.05

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        return CommandOptions.problems(self.name, job.options)

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        for name, text in dict.fromkeys((self.hosts(job)[0], job.options["run"]) for job in jobs):
            if program := absent_program(session.hosts[name], text):
                advice = "Install it, or give its whole path in `run:`."
                yield Finding(f"{name}: there is no program '{program}' that can be run. {advice}", blocks=True)

    def run(self, job: Job, session: Session) -> Measurement:
        options = CommandOptions.of(job.options)
        # A scenario's keys arrive in lower case.
        variables = {name.removeprefix("env_").upper(): value for name, value in options.variables.items()}
        windows = {"BENCH_WARMUP": job.warmup, "BENCH_MEASURE": job.measure, "BENCH_INTERVAL": job.interval}
        variables |= {name: f"{seconds:.12g}" for name, seconds in windows.items()}
        exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        command = f"export {exports}\n{options.run}"
        session.starting(0)
        with session.start(options.host, command, job.limit if options.timeout is None else options.timeout) as process:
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
