"""A scratch PostgreSQL as a setting, so that the journal and the lease remove it however a run ends."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from bench.hosts import Host
from bench.hosts.process import as_output
from bench.knobs import Change, Knob, Persistence, Reading, ReadResult, Setting, Unreadable, fail
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.postgres import FIND_SERVER, FOLDER, control_script, is_scratch, scratch_folder

_NONE, _STOPPED, _RUNNING = "none", "stopped", "running"
_NOT_OURS = "exists, and is no scratch server of bench's. Name a folder that does not exist yet"
_OWNER = 'owner=; [ "$(id -u)" != 0 ] || owner=$(id -un postgres 2>/dev/null || echo nobody)'


class ScratchPostgresArguments(Arguments):
    folder: Annotated[str, AfterValidator(scratch_folder), Field(min_length=1)] = Field(
        description="The folder to make it in, which must not exist yet."
    )


class ScratchPostgres(Knob[ScratchPostgresArguments]):
    """Make a PostgreSQL server for the run, and remove it afterwards.

    pgbench's `scratch:` puts this into the baseline for you. The server listens only on a Unix socket in
    `FOLDER/data`, which is private and also holds its postgresql.conf. Its user and database are `postgres`.
    `sh FOLDER/bench-control.sh restart` restarts it. It needs no root; under root it runs as `postgres`, else `nobody`.
    """

    name = "scratch_postgres"
    arguments = ScratchPostgresArguments
    example = "{folder: /var/tmp/scratch-db}"
    needs_root = False
    stored_forms: ClassVar[Mapping[str, str]] = {"key": f"PostgreSQL in {FOLDER}", "folder": FOLDER}

    def find(self, host: Host, arguments: ScratchPostgresArguments) -> list[Change]:
        if not (folder := arguments.folder):
            raise BenchError("`folder` names no folder. Give its whole path.")
        return [Change(Setting(self.name, f"PostgreSQL in {folder}", {"folder": folder}), _RUNNING)]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        answers = host.run_each({setting: _state_of(setting.where["folder"]) for setting in settings})
        return {
            setting: Reading(done.stdout.strip()) if done.ok else Unreadable(done.reason)
            for setting, done in answers.items()
        }

    def write_command(self, setting: Setting, value: str) -> str:
        folder = setting.where["folder"]
        control = control_script(folder)
        guard = f"{is_scratch(folder)} || {fail(f'{folder} {_NOT_OURS}')} || exit"
        if value == _NONE:  # the script goes last: it marks the folder as bench's
            remove = f"sh {control} stop immediate && rm -rf {folder}/data {folder}/new && rm -rf {folder}"
            return f"([ -e {folder} ] || exit 0; {guard}; {remove})"
        script = as_output(files(__package__).joinpath("postgres.sh").read_text("utf-8"))
        head = f"""printf "folder={folder} bin='%s' owner='%s'\\n" "$bin" "$owner\""""
        return (
            f"(umask 077; {FIND_SERVER} && {_OWNER}\n"
            f"[ -e {folder} ] || {{ mkdir -m 711 {folder} && {{ {head}; {script}; }} > {control} ||"
            f" {{ rm -f {control}; rmdir {folder}; exit 1; }}; }}\n"
            f"{guard}; sh {control} {'start' if value == _RUNNING else 'stop'})"
        )

    def permanent_command(self, setting: Setting, value: str) -> str:
        return ": a scratch server is not kept"

    def brings_about(self, old: str | None) -> bool:
        return True

    def claim(self, setting: Setting) -> str:
        return setting.where["folder"]

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(
            caveat="This run measured a scratch PostgreSQL. Copy its settings to your own server by hand."
        )

    def check(self, host: Host, arguments: ScratchPostgresArguments, run_seconds: float) -> Iterator[Finding]:
        parent = posixpath.dirname(arguments.folder)
        as_owner = 'setpriv --reuid "$owner" --regid "$(id -g "$owner")" --clear-groups'
        may_enter = f'{_OWNER} && {{ [ -z "$owner" ] || {as_owner} test -x {parent}; }}'
        needs = {
            FIND_SERVER: "PostgreSQL's server is not installed. Install it, for example with `apt install postgresql`.",
            f"[ -d {parent} ] && [ -w {parent} ] && {may_enter}": (
                f"{parent} cannot hold a scratch PostgreSQL. Choose a place that you can write to and, since the "
                "server refuses root, that another user can enter."
            ),
        }
        for command, done in host.run_many(needs).items():
            if not done.ok:
                yield Finding(f"{host.name}: {needs[command]}", blocks=True)


def _state_of(folder: str) -> str:
    return (
        f"if [ ! -e {folder} ] && [ ! -L {folder} ]; then echo {_NONE}\n"
        f"elif ! {is_scratch(folder)}; then {fail(f'the folder {_NOT_OURS}')}\n"
        f"elif sh {control_script(folder)} status; then echo {_RUNNING}; else echo {_STOPPED}; fi"
    )
