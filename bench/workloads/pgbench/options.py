"""pgbench's options, under their long names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from bench.model.quantities import parse_duration
from bench.system.postgres import data_folder, scratch_folder
from bench.workloads.options import (
    OnOff,
    OptionProblem,
    OptionsWithVariables,
    PinnedCpus,
    ProgramText,
    passing_on,
    read_by,
    whole_number,
)

_BUILTINS = ("tpcb-like", "simple-update", "select-only")
_DECIMAL = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_CONNECTION = {"pghost": "PGHOST", "port": "PGPORT", "username": "PGUSER", "dbname": "PGDATABASE"}
_OF_INITIALIZING = "fillfactor foreign_keys unlogged_tables partitions partition_method tablespace index_tablespace"
_OF_A_TRIAL = "client jobs rate protocol connect latency_limit max_tries random_seed sampling_rate vacuum_all"

Weighted = tuple[tuple[str, int], ...]


def _weighted(text: str) -> Weighted:
    parts = [re.fullmatch(r"([^\0]+?)(?:@([0-9]{1,6}))?", part.strip()) for part in text.split(",")]
    if not all(parts):
        raise ValueError("A name is missing. Write one, or a mix like `a@9, b@1`.")
    return tuple((part[1], int(part[2] or 1)) for part in parts if part)


def _builtins(text: str) -> Weighted:
    """pgbench takes any beginning that only one name has."""
    found = []
    for typed, weight in _weighted(text):
        names = [name for name in _BUILTINS if name.startswith(typed.lower().replace("_", "-"))]
        if len(names) != 1:
            raise ValueError(f"{typed[:60]!r} is not one of {', '.join(_BUILTINS)}.")
        found.append((names[0], weight))
    return tuple(found)


def _like(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:60]!r} is not {what}.")
        return text

    return parse


def _port(text: str) -> int | None:
    return whole_number(1, 65535)(text) if text else None


def _rate(text: str) -> float | None:
    if text.lower() in ("none", "max", "unlimited"):
        return None
    if not (typed := re.fullmatch(rf"({_DECIMAL}) ?(k?)(?:/s|tps)?", text.lower())):
        raise ValueError(f"{text[:60]!r} is not a number of transactions a second, such as 500, or `none`.")
    return float(typed[1]) * (1000 if typed[2] else 1) or None


def _milliseconds(text: str) -> float:
    if not (value := float(text) if re.fullmatch(_DECIMAL, text) else parse_duration(text) * 1000):
        raise ValueError("It must be above 0.")
    return value


def _share(text: str) -> float:
    if not re.fullmatch(_DECIMAL, text) or not 0 < float(text) <= 1:
        raise ValueError(f"{text[:60]!r} is not a share above 0 and up to 1, such as 0.1.")
    return float(text)


def _database(text: str) -> str:
    if re.search(r"\bpassword\s*=|://[^/@]*:[^/]*@", text):
        raise ValueError(f"It holds a password, which would be stored and seen in `ps`. Take it out: {_USE_A_SECRET}.")
    return text


def _definitions(text: str) -> tuple[str, ...]:
    return tuple(map(_like(r"\w+=[^\0]+", "NAME=VALUE"), re.split(r"(?:,\s*|\s+)(?=\w+=)", text)))


_USE_A_SECRET = "declare the var `password: {secret: true, env: PGPASSWORD}` and write `env_PGPASSWORD: $password`"
_Count = Annotated[int, read_by(whole_number(1, 100_000))]


@passing_on(
    {
        "connect vacuum_all foreign_keys unlogged_tables": OnOff,
        "max_tries partitions": Annotated[int, read_by(whole_number(0, 100_000))],
        "fillfactor": Annotated[int, read_by(whole_number(10, 100))],
        "protocol": Annotated[str, read_by(_like("simple|extended|prepared", "simple, extended or prepared"))],
        "partition_method": Annotated[str, read_by(_like("range|hash", "range or hash"))],
        "random_seed": Annotated[str, read_by(_like("time|rand|[0-9]{1,18}", "time, rand or a whole number"))],
        "tablespace index_tablespace": ProgramText,
    }
)
class PgbenchOptions(OptionsWithVariables):
    aliases: ClassVar[Mapping[str, str]] = {
        "clients": "client",
        "threads": "jobs",
        "script": "file",
        "database": "dbname",
        "user": "username",
    }
    refused: ClassVar[Mapping[str, str]] = {
        "bench sets the length of a trial. Use `warmup:` and `measure:`": "time transactions",
        "bench needs pgbench's output and log as it sets them": (
            "log log_prefix aggregate_interval progress progress_timestamp quiet debug failures_detailed "
            "report_per_command report_latencies verbose_errors show_script"
        ),
        "`initialize: true` takes the usual steps": "init_steps",
        f"it would be stored. Instead, {_USE_A_SECRET}": "password",
    }

    host: str = Field(
        "local",
        description="One of the scenario's hosts: where pgbench runs. Default: `local`. Anything else means `pghost`.",
    )
    pghost: ProgramText = Field("", description="pgbench's `--host`: the server's name, or its socket's folder.")
    port: Annotated[int | None, read_by(_port)] = Field(None, description="The server's port.")
    username: ProgramText = Field("", description="Also `user`.")
    dbname: Annotated[ProgramText, read_by(_database)] = Field(
        "", description="Also `database`. A name, or a connection string without a password."
    )
    scratch: Annotated[str, read_by(scratch_folder)] = Field(
        "", description="`true` makes a server for the run, in /var/tmp. A path that does not exist yet makes it there."
    )
    initialize: OnOff = Field(
        False, description="Drops and fills pgbench's tables, once for the run. A scratch server always gets them."
    )
    scale: _Count | None = Field(None, description="The size of those tables, at 15 MB each. Default: 1.")
    client: _Count = Field(1, description="Also `clients`. Default: 1.")
    jobs: _Count = Field(1, description="Also `threads`. Default: 1.")
    rate: Annotated[float | None, read_by(_rate)] = Field(
        None, description="Transactions a second, over all clients. Default: `none`, as fast as they go."
    )
    builtin: Annotated[Weighted, read_by(_builtins)] = Field(
        (), description="`tpcb-like` (the default), `simple-update`, `select-only`, or a mix: `select@9, tpcb@1`."
    )
    select_only: OnOff = Field(False, description="The same as `builtin: select-only`.")
    skip_some_updates: OnOff = Field(False, description="The same as `builtin: simple-update`.")
    file: Annotated[Weighted, read_by(_weighted)] = Field(
        (), description="Also `script`. Your script, beside the scenario, or a mix: `read.sql@9, write.sql@1`."
    )
    define: Annotated[tuple[str, ...], read_by(_definitions)] = Field(
        (), description="Variables for your script: `a=1, b=2`."
    )
    no_vacuum: OnOff = Field(False, description="Default: pgbench vacuums only before a built-in script that writes.")
    latency_limit: Annotated[float | None, read_by(_milliseconds)] = Field(
        None, description="In ms, or with a unit. With `rate`, a transaction that is this late is skipped."
    )
    sampling_rate: Annotated[float | None, read_by(_share)] = Field(
        None, description="The share of transactions to log, for long windows. Default: all."
    )
    cpus: PinnedCpus = Field((), description="The CPUs that pgbench runs on: `3`, `4-7`, `auto` or `none` (default).")

    @classmethod
    def proper_name(cls, typed: str) -> str:
        return super().proper_name(typed.replace("-", "_"))

    def conflicts(self) -> Iterator[OptionProblem]:
        given = dict(self)
        for name in (*_CONNECTION, *(f"env_{each.lower()}" for each in _CONNECTION.values())):
            if self.scratch and (given.get(name) or self.variables.get(name)):
                yield OptionProblem(name, f"`{name}` is for a server of your own. Take it out, or `scratch`.")
        if not any(weight for _, weight in (*self.builtins, *self.file)):
            yield OptionProblem("", "every script has the weight 0. Give one of them more.")
        if given.get("max_tries") == 0 and not self.latency_limit:
            yield OptionProblem("max_tries", "`max_tries: 0` could retry for ever. Add `latency_limit`.")
        if given.get("partition_method") and not given.get("partitions"):
            yield OptionProblem("partition_method", "`partition_method` needs `partitions`. Add it.")
        for name in _OF_INITIALIZING.split():
            if given.get(name) and not self.initializes:
                yield OptionProblem(name, f"`{name}` shapes new tables. Add `initialize: true`, or take it out.")

    @property
    def initializes(self) -> bool:
        return self.initialize or bool(self.scratch)

    @property
    def builtins(self) -> Weighted:
        short = (("select-only", self.select_only), ("simple-update", self.skip_some_updates))
        named = (*self.builtin, *((name, 1) for name, is_on in short if is_on))
        return named if named or self.file else (("tpcb-like", 1),)

    @property
    def builtin_writes(self) -> bool:
        return any(name != "select-only" for name, _ in self.builtins)

    @property
    def connection(self) -> dict[str, str]:
        """By libpq's environment variable."""
        if self.scratch:
            return dict(
                zip(_CONNECTION.values(), (data_folder(self.scratch), "5432", "postgres", "postgres"), strict=True)
            )
        return {variable: str(value) for name, variable in _CONNECTION.items() if (value := getattr(self, name))}

    @property
    def connecting_flags(self) -> list[str]:
        """They come last. As flags they also outrank a service file, which the environment does not."""
        known, flags = self.connection, {"PGHOST": "--host", "PGPORT": "--port", "PGUSER": "--username"}
        words = [f"{flag}={known[variable]}" for variable, flag in flags.items() if variable in known]
        return [*words, "--", known["PGDATABASE"]] if "PGDATABASE" in known else words

    @property
    def initializing_flags(self) -> list[str]:
        return ["--initialize", "--quiet", *self._flags(f"scale {_OF_INITIALIZING}")]

    @property
    def trial_flags(self) -> list[str]:
        return [
            *self._flags(_OF_A_TRIAL if self.builtins else f"{_OF_A_TRIAL} scale"),  # built-in scripts count it
            *(f"--builtin={name}@{weight}" for name, weight in self.builtins),
            *(f"--define={each}" for each in self.define),
            *(["--no-vacuum"] if self.no_vacuum or not self.builtin_writes else []),
        ]

    def _flags(self, names: str) -> Iterator[str]:
        for name in names.split():
            flag, value = f"--{name.replace('_', '-')}", getattr(self, name)
            if value is not None and value is not False:
                yield flag if value is True else f"{flag}={f'{value:.12g}' if isinstance(value, float) else value}"
