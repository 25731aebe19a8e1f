"""pgbench as a workload: asks for consent, fills the tables and runs a trial."""

from __future__ import annotations

import hashlib
import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import ClassVar

from bench.formats.base import Unusable
from bench.formats.pgbench import Windows, read_trial, without_log
from bench.hosts import Completed, Host
from bench.hosts.process import as_output
from bench.model.cpusets import format_cpu_list
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.metrics import DeclaredMetric
from bench.model.records import Measurement
from bench.model.secrets import MARK
from bench.system.postgres import PGDG_PATH, is_scratch
from bench.workloads.base import Job, Session, Workload
from bench.workloads.common import IN_TEMPORARY_FOLDER, exporting, unusable_cpus
from bench.workloads.options import OptionProblem
from bench.workloads.pgbench.options import PgbenchOptions
from bench.workloads.pgbench.scripts import only_reads, script_texts

_LOG_BLOCKS = 2 << 20  # of 512 bytes, for all threads together: the log lies in memory
_READ_ONLY = 'export PGOPTIONS="$PGOPTIONS -c default_transaction_read_only=on"\n'
# These could lead past the scratch server's socket, or make it refuse the connection.
_NOT_FOR_SCRATCH = "PGSERVICE PGHOSTADDR PGGSSENCMODE PGCHANNELBINDING PGREQUIREPEER PGTARGETSESSIONATTRS PGREQUIREAUTH"


class Pgbench(Workload):
    """PostgreSQL's transactions a second, and their latency.

    Options go under pgbench's long names, with `-` or `_`. Without `scratch`, it connects as pgbench would, and what
    writes needs `--allow writes`.
    """

    name = "pgbench"
    finest_window, runs_whole_seconds = 0.1, True
    example = "scratch: true, scale: 10, client: [1, 8]"
    options_model = PgbenchOptions
    other_host_option = "pghost"
    cpu_options: ClassVar[Mapping[str, str]] = {"cpus": "host"}
    declared_metrics: ClassVar[Mapping[str, DeclaredMetric]] = {
        "failed_transactions": DeclaredMetric("count", "lower"),
        "skipped_transactions": DeclaredMetric("count", "lower"),
    }
    measures = ("transactions", "latency_mean", "latency_p50", "latency_p99", "latency_p999", *declared_metrics)
    overhead = 0.4

    def __init__(self) -> None:
        self._tables: dict[tuple[str, ...], list[str]] = {}  # by host and database: how they were last made

    def validate(self, job: Job) -> Iterable[OptionProblem]:
        if problems := list(PgbenchOptions.problems(self.name, job.options)):
            return problems
        try:
            script_texts(job, PgbenchOptions.of(job.options))
        except BenchError as error:
            return [OptionProblem("file", f"file: {error}")]
        return ()

    def baseline_settings(self, job: Job) -> Mapping[str, Mapping[str, str]]:
        folder = PgbenchOptions.of(job.options).scratch
        return {"scratch_postgres": {"folder": folder}} if folder else {}

    def shell_variables(self, job: Job) -> Mapping[str, str | None]:
        options = PgbenchOptions.of(job.options)
        cleared = dict.fromkeys(_NOT_FOR_SCRATCH.split() if options.scratch else ())
        return {**options.environment, **options.connection, **cleared}

    def load(self, job: Job) -> str:
        """A script of the user's goes by its text, since a load is not redacted."""
        options = PgbenchOptions.of(job.options)
        digests = (hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8] for text in script_texts(job, options))
        mix = [*options.builtins, *zip(digests, (weight for _, weight in options.file), strict=True)]
        script = ",".join(sorted(f"{name}@{weight}" if len(mix) > 1 else name for name, weight in mix))
        return f"script={script} clients={options.client}" + (f" rate={options.rate:.12g}" if options.rate else "")

    def check(self, jobs: Sequence[Job], session: Session) -> Iterable[Finding]:
        findings: list[Finding | None] = []
        places = {}
        for job in jobs:
            options = PgbenchOptions.of(job.options)
            places[*_database_of(options), options.cpus] = job
            findings += _consents(job, options)
        for job in places.values():
            options = PgbenchOptions.of(job.options)
            host = session.hosts[options.host]
            findings += [unusable_cpus(host, options.cpus), self._absent(host, job, options)]
        return list(dict.fromkeys(filter(None, findings)))

    def _absent(self, host: Host, job: Job, options: PgbenchOptions) -> Finding | None:
        if not _version(host):
            advice = "Install it there, for example with `apt install postgresql` or `dnf install postgresql-contrib`."
            return Finding(f"{host.name}: pgbench is not installed. {advice}", blocks=True)
        if options.scratch or MARK.search(str(_database_of(options))):  # the plan has no secrets
            return None
        flags = ["--dbname" if word == "--" else word for word in options.connecting_flags]
        done = host.run(self._preamble(job) + shlex.join(["pg_isready", *flags]), check=False)
        if done.code not in (1, 2):
            return None
        # No blocker: the baseline may be what starts it.
        return Finding(
            f"{host.name}: PostgreSQL does not take connections for workload {job.workload} ({done.reason}). "
            "Start it, name it with `pghost` and `port`, or let bench make one with `scratch: true`."
        )

    def describe(self, job: Job, session: Session) -> Mapping[str, Mapping[str, Mapping[str, str]]]:
        host = session.hosts[self.hosts(job)[0]]
        return {host.name: {"tools": {"pgbench": _version(host)}}}

    def prepare(self, job: Job, session: Session) -> None:
        options = PgbenchOptions.of(job.options)
        # A search combines more options than its plan can check.
        if Consent.WRITES not in session.allowed and (need := next(_consents(job, options), None)):
            raise BenchError(f"{need.text}. That needs `--allow writes`.")
        if options.scratch and not session.hosts[options.host].run(is_scratch(options.scratch), check=False).ok:
            raise BenchError(f"{options.host}: there is no scratch server of bench's in {options.scratch}.")
        database, flags = _database_of(options), options.initializing_flags
        if not options.initializes or self._tables.get(database) == flags:
            return
        self._tables.pop(database, None)
        command = self._preamble(job) + shlex.join(["pgbench", *flags, *options.connecting_flags])
        with session.start(options.host, command, 600 + 10 * (options.scale or 1)) as process:
            done = process.wait()
        if not done.ok:
            raise BenchError(f"{options.host}: pgbench could not make its tables: {_reason(done)}")
        self._tables[database] = flags

    def run(self, job: Job, session: Session) -> Measurement:
        options = PgbenchOptions.of(job.options)
        seconds = math.ceil(round(job.warmup + job.measure, 6))  # pgbench takes only whole ones
        windows = Windows(max(seconds - job.measure, 0), job.interval, options.sampling_rate or 1)
        is_guarded = options.file and not options.scratch and Consent.WRITES not in session.allowed
        preamble, command = self._preamble(job) + (_READ_ONLY if is_guarded else ""), _command(options, seconds)
        script = preamble + _logged(command, script_texts(job, options), windows, options.jobs)
        session.starting(windows.warmup - job.warmup)
        # Reading the log takes time too.
        with session.start(options.host, script, job.limit + 1 + seconds / 2) as process:
            done = process.wait()
        try:
            if not done.ok:
                raise Unusable(f"pgbench {'was aborted' if done.code == 2 else 'failed'}: {_reason(done)}")
            measurement = read_trial(done.stdout, windows)
        except Unusable as error:
            measurement = Measurement(error=str(error))
        version = re.match(r"pgbench \(([0-9][\w.]*)", done.stdout)
        return replace(
            measurement,
            command=preamble.removeprefix(PGDG_PATH) + command,
            raw_output=done.stderr + without_log(done.stdout),
            tool_version=version[1] if version else "",
            warnings=list(_warnings(job, options, measurement)),
        )

    def _preamble(self, job: Job) -> str:
        return PGDG_PATH + exporting(self.shell_variables(job))


def _database_of(options: PgbenchOptions) -> tuple[str, ...]:
    named = {
        name: value for name, value in options.environment.items() if re.match("PG(HOST|PORT|USER|DATAB|SERVICE)", name)
    }
    return options.host, *(f"{name}={value}" for name, value in (named | options.connection).items())


def _consents(job: Job, options: PgbenchOptions) -> Iterator[Finding]:
    if options.scratch:
        return
    scripts = zip(options.file, script_texts(job, options), strict=True)
    acts = [
        *(["drops and refills pgbench's tables"] if options.initialize else []),
        *(["writes to pgbench's tables"] if options.builtin_writes else []),
        *(["vacuums pgbench's tables"] if dict(options)["vacuum_all"] else []),
        *(f"runs {name}, which may write" for (name, _), text in scripts if not only_reads(text)),
    ]
    database = " ".join(_database_of(options)[1:]) or f"the one that pgbench finds on {options.host}"
    if acts:
        yield Finding(
            f"Workload {job.workload} {' and '.join(acts)} in your database ({database})", needs=Consent.WRITES
        )


def _version(host: Host) -> str:
    """Debian's wrapper is there even where pgbench is not."""
    found = re.search(r"\) ([0-9][\w.]*)", host.run(f"{PGDG_PATH}pgbench --version", check=False).stdout)
    return found[1] if found else ""


def _command(options: PgbenchOptions, seconds: int) -> str:
    pinned = ["taskset", "-c", format_cpu_list(options.cpus)] if options.cpus else []
    scripts = (f"--file={number}.sql@{weight}" for number, (_, weight) in enumerate(options.file))
    own = (f"--time={seconds}", "--log", "--log-prefix=log")
    return shlex.join([*pinned, "pgbench", *options.trial_flags, *scripts, *own, *options.connecting_flags])


def _logged(command: str, scripts: Sequence[str], windows: Windows, threads: int) -> str:
    """A log that reaches its limit ends there, which its count of lines then shows."""
    program = files(__package__).joinpath("reduce.awk").read_text("utf-8")
    return (
        IN_TEMPORARY_FOLDER
        + "".join(f"{as_output(text)} > {number}.sql || exit\n" for number, text in enumerate(scripts))
        + f"(trap '' XFSZ; ulimit -f {_LOG_BLOCKS // threads} 2>/dev/null; exec {command}) || exit\n"
        + f"awk -v warmup={windows.warmup * 1e6:.0f} -v interval={windows.interval * 1e6:.0f} "
        + f"{shlex.quote(program)} log.*"
    )


def _reason(done: Completed) -> str:
    """Its first complaint is the cause, and its last only says that it gave up."""
    first = re.search(r"(?m)^pgbench: (?:error|fatal): (.*(?:\n(?!pgbench: error).+){0,3})", done.stderr)
    reason = " ".join(first[1].split())[:600] if first and not done.timed_out else done.reason
    has_no_tables = re.search(r'relation "pgbench_\w+" does not exist', reason)
    return f"{has_no_tables[0]}. Give the workload `initialize: true`" if has_no_tables else reason


def _warnings(job: Job, options: PgbenchOptions, measurement: Measurement) -> Iterator[str]:
    values = {metric.name: metric.value for metric in measurement.metrics}
    for name, what in (("failed_transactions", "failed"), ("skipped_transactions", "were skipped for being late")):
        if values.get(name):
            yield f"In {job.workload}, transactions {what}. Rate and latency are those of the others: see {name}."
    if options.rate and values:
        chance = 4 / math.sqrt(options.rate * job.measure * (options.sampling_rate or 1))  # arrivals are random
        if values["transactions"] < options.rate * (0.95 - chance):
            yield (
                f"{job.workload} did not keep up with its rate of {options.rate:.12g}/s, so its latency includes a "
                "backlog that grows with the window. Lower the rate, or add clients."
            )
