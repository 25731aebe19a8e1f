"""Chooses between a scratch PostgreSQL and the user's own, so that a scenario never mixes the two."""

from __future__ import annotations

import shlex

from bench.discovery import Finder, FoundVars, Hosts, Vars, given_value
from bench.hosts import Host
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.system.postgres import control_script, data_folder, scratch_folder


class PostgresArguments(Arguments):
    """Each names a var. The first four are settled."""

    scratch: str = "scratch"
    conf: str = "conf"
    restart: str = "restart"
    ready: str = "ready"
    pghost: str = "pghost"
    port: str = "port"
    username: str = "username"
    dbname: str = "dbname"


class PostgresFinder(Finder[PostgresArguments]):
    name = "postgres"
    arguments = PostgresArguments

    def find(self, host: Host, arguments: PostgresArguments, known: Vars, hosts: Hosts) -> FoundVars:
        given = {var: value for var in dict(arguments).values() if (value := given_value(known, var))}
        try:
            folder = scratch_folder(given.pop(arguments.scratch, "") or str(not given))
        except ValueError as error:
            raise BenchError(f"{arguments.scratch}: {error}") from None
        if not folder:
            return _of_own_server(host, arguments, given)
        values = {
            arguments.conf: f"{data_folder(folder)}/postgresql.conf",
            # The lease restarts services after it has removed the server.
            arguments.restart: f"[ ! -O {folder} ] || sh {control_script(folder)} restart",
            arguments.ready: "true",  # that restart waits
        }
        if own := [var for var, value in given.items() if values.get(var) != value]:
            raise BenchError(f"{own[0]} is for a server of your own. Leave it out, or {arguments.scratch}.")
        why = {arguments.scratch: "no server of yours is named, so bench makes one for the run"}
        return FoundVars({**values, arguments.scratch: folder}, why)


def _of_own_server(host: Host, arguments: PostgresArguments, given: dict[str, str]) -> FoundVars:
    if (conf := given.get(arguments.conf)) and not host.resolve(conf):
        raise BenchError(f"{host.name}: there is no file {conf}. `psql -c 'show config_file'` gives its path.")
    needs = {
        arguments.conf: "your server's postgresql.conf",
        arguments.restart: "the command that restarts your server",
    }
    flags = (("--host", arguments.pghost), ("--port", arguments.port))
    ready = shlex.join(["pg_isready", *(f"{flag}={given[var]}" for flag, var in flags if var in given)])
    return FoundVars(
        {arguments.scratch: "none", arguments.ready: ready},
        {arguments.scratch: "your own server is measured"},
        {var: f"it needs {what}: --set {var}=..." for var, what in needs.items() if var not in given},
    )
