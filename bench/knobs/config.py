"""Keys in an application's configuration file. The host's awk reads it, so its other lines never reach bench."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote
from typing import ClassVar

from pydantic import Field, field_validator

from bench.hosts import Completed, Host
from bench.hosts.shelltext import awk_program
from bench.knobs import ANY_TEXT, Absent, Change, NotYet, Reading, ReadResult, Setting, Unreadable
from bench.knobs.application import ApplicationArguments, ApplicationKnob, Text, application_findings, for_application
from bench.knobs.file import is_text, rewrite_file
from bench.knobs.kernel_files import is_kernel_file
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Consent, Finding

NOT_SET, NO_VALUE = "(not set)", "(no value)"  # as config.awk has them
_KEY = r"[A-Za-z0-9_][A-Za-z0-9_./*@+-]*"
_QUOTED = r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*\""""
_READS_BACK = re.compile(rf"""(?![=#;\s])(?:{_QUOTED.replace("|''", "")}|[^'"\s]|\s+(?![#;\s]|$))+""")
_POSTGRES_WORD = r"[A-Za-z_]\w*|-?\d+[A-Za-z]*|-?\d*\.\d+"
_POSTGRES_SAFEGUARDS = ("fsync", "full_page_writes", "synchronous_commit")
_OFF = r"(?i)off?|f(a(l(se?)?)?)?|no?|0"  # PostgreSQL takes any unambiguous prefix


class ConfigArguments(ApplicationArguments):
    path: Text = Field(min_length=1, description="The file. A link is followed.")
    set: dict[str, Text] = Field(description="Keys and their values.")
    section: Text | None = Field(None, description="The `[section]` of the keys, where the file leaves a doubt.")
    later: bool = Field(False, description="The file appears only with an earlier step.")
    spellings: ClassVar = {"file": "path"}

    @field_validator("set", mode="before")
    @classmethod
    def _keys_and_values(cls, given: object) -> object:
        if not isinstance(given, dict) or not given:
            raise ValueError("Name keys and their values, like {shared_buffers: 1GB}.")
        for key, value in given.items():
            if not re.fullmatch(_KEY, str(key)):
                raise ValueError(f"'{key}' is not the name of a key. Write it like shared_buffers.")
            if isinstance(value, dict | list):
                raise ValueError(f"{key} needs one value. Quote a list as text, and name a section with `section:`.")
            if not str(value).replace("\t", " ").isprintable() or value in (NOT_SET, NO_VALUE):
                raise ValueError(f"{key} cannot be {value!r}. Give a value on one line.")
        if len({_folded(str(key)) for key in given}) < len(given):
            raise ValueError("A key is given twice, in two spellings. Keep one.")
        return {key: str(value) for key, value in given.items()}


class ConfigKnob(ApplicationKnob[ConfigArguments]):
    """Set keys in a configuration file of `key = value` lines, and restart its service.

    It suits postgresql.conf, my.cnf, sysctl.conf and redis.conf, of any size. The last line that sets a key gets the
    value, in the quotes that it had; a key that is missing or commented out gets a new line. The file comes back byte
    for byte, and its other lines are never stored. PostgreSQL's `fsync`, `full_page_writes` and `synchronous_commit`
    need `--allow insecure` to be turned off. docs/applications.md has the details.
    """

    name = "config"
    arguments = ConfigArguments
    example = "{path: $conf, set: {shared_buffers: 1GB}, restart: pg_ctl restart -w, ready: pg_isready}"
    gathers = True
    stored_forms: ClassVar = {
        **dict.fromkeys(("key", "path", "section"), ANY_TEXT),
        "name": _KEY,
        "value": r"[^\0\r\n]*",
    }

    def find(self, host: Host, arguments: ConfigArguments) -> list[Change]:
        if not (path := host.resolve(arguments.path).get(arguments.path)):
            if arguments.later:
                wanted = ", ".join(f"{name} = {value}" for name, value in arguments.set.items())
                raise NotYet(f"{wanted} in {arguments.path}, which is not there yet.")
            raise BenchError(f"There is no file {arguments.path}. Check the path: bench creates no file.")
        if is_kernel_file(path):
            raise BenchError(f"{path} is the kernel's. Set it with the `file` knob.")
        looks = _look(host, path, dict.fromkeys(arguments.set, ""))
        sections = {name: _section_of(path, name, look, arguments.section) for name, look in looks.items()}
        looks |= _look(host, path, {name: section for name, section in sections.items() if section})
        postgres = _is_postgres(host, path)
        changes = []
        for name, value in arguments.set.items():
            section = sections[name]
            key = " ".join(filter(None, (path, section and f"[{section}]", name.lower())))
            setting = Setting(self.name, key, {"path": path, "section": section, "name": name})
            risk = frozenset([Consent.INSECURE] if _risks_data(name, value) else [])
            changes.append(Change(setting, _spelt(name, value, looks[name], postgres=postgres), risk))
        return for_application(host, arguments, changes)

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        done = host.run_each({setting: _awk(setting.where, "read") for setting in settings})
        return {setting: _result(each) for setting, each in done.items()}

    def write_command(self, setting: Setting, value: str) -> str:
        compose = f"""edit=$({_awk(setting.where, "edit", value)} && echo .) || exit
at=${{edit%% *}}; edit=${{edit#* }}; cut=${{edit%% *}}; edit=${{edit#* }}; edit=${{edit%.}}
[ "$cut$edit" != 0 ] || exit 0
new=$(head -c "$at" "$file" && printf %s "$edit" && tail -c "+$((at + cut + 1))" "$file" && echo .) || exit
[ ${{#new}} = $((${{#was}} - cut + ${{#edit}})) ] || {{ echo "$file changed meanwhile" >&2; exit 1; }}"""
        return rewrite_file(setting.where["path"], '"${new%.}"', compose)

    def undo_command(self, setting: Setting, value: str) -> str:
        """The same write. Having it makes bench go back to the old text with its quotes, which `same` overlooks."""
        return self.write_command(setting, value)

    def check_command(self, setting: Setting, value: str) -> str:
        return f'[ "$({_awk(setting.where, "read")})" = {quote(f"value {value}")} ]'

    def keeps_edits(self, setting: Setting) -> bool:
        return True

    def claim(self, setting: Setting) -> str:
        """The whole file, since two runs that rewrite it at once would lose each other's lines."""
        return setting.where["path"]

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return _unquoted(wanted) == _unquoted(found)

    def check(self, host: Host, arguments: ConfigArguments, run_seconds: float) -> Iterator[Finding]:
        path = host.resolve(arguments.path).get(arguments.path)
        yield from application_findings(host, arguments, later=arguments.later and not path)
        if not path:
            risky = (name for name, value in arguments.set.items() if _risks_data(name, value))
            yield from (Finding(f"Turning {name} off risks data", needs=Consent.INSECURE) for name in risky)
            return
        if not host.run(["test", "-w", path], check=False).ok:
            yield Finding(f"{path} cannot be written: no permission. Run as its owner or as root.", blocks=True)
        auto = posixpath.join(posixpath.dirname(path), "postgresql.auto.conf")
        reads = {name: _awk({"path": auto, "section": "", "name": name}, "read") for name in arguments.set}
        for name, done in host.run_each(reads if auto != path else {}).items():
            if done.ok and _result(done) != Reading(NOT_SET):
                yield Finding(f"{auto} sets {name} too, which overrides {path}. Set it there instead.")


def _awk(where: Mapping[str, str], job: str, value: str = "") -> str:
    """A device or a pipe is never opened."""
    program = awk_program(__package__, "config.awk")
    given = {"job": job, "key": where["name"], "section": where["section"], "value": value}
    return f"""file={quote(where["path"])}; [ -e "$file" ] || {{ echo "There is no $file." >&2; exit 66; }}
[ -f "$file" ] || {{ echo "it is a device or a folder. Name a plain file" >&2; exit 1; }}
size=$(wc -c < "$file") || exit
[ "$(tr -d '\\000' < "$file" | wc -c)" = "$size" ] || {{ echo "it is binary or UTF-16. Save it as UTF-8" >&2; exit 1; }}
LC_ALL=C size=$size {" ".join(f"{name}={quote(text)}" for name, text in given.items())} awk {program} < "$file\""""


def _result(done: Completed) -> ReadResult:
    if not done.ok:
        return Absent() if done.code == 66 else Unreadable(done.reason)
    value = done.stdout.removesuffix("\n").rpartition("\n")[2].removeprefix("value ")
    return Reading(value) if is_text(value) else Unreadable("its value is not UTF-8 text of at most 16 KiB")


def _look(host: Host, path: str, sections: Mapping[str, str]) -> dict[str, dict[str, list[str]]]:
    """For each key, what awk says of it, by the first word of each line."""
    commands = {name: _awk({"path": path, "section": it, "name": name}, "look") for name, it in sections.items()}
    looks: dict[str, dict[str, list[str]]] = {}
    for name, done in host.run_each(commands).items():
        if not done.ok:
            raise BenchError(f"{path} cannot be read: {done.reason}.")
        look = looks[name] = {"section": [], "in": [], "quote": [], "value": []}
        for word, _, rest in (line.partition(" ") for line in done.stdout.split("\n")[:-1]):
            look[word].append(rest)
    return looks


def _section_of(path: str, name: str, look: Mapping[str, list[str]], given: str | None) -> str:
    sections = list(dict.fromkeys(look["section"]))
    if given is not None:
        if (section := _folded(given.strip().strip("[]").strip())) and section not in sections:
            hint = did_you_mean(section, filter(None, sections)) if any(sections) else "Leave `section` out."
            raise BenchError(f"{path} has no section [{given}]. {hint}")
        return section
    if len(candidates := list(dict.fromkeys(look["in"])) or sections or [""]) > 1:
        listed = ", ".join(f"[{each}]" if each else "the top ('')" for each in candidates[:8])
        raise BenchError(f"In {path}, {name} could belong to {listed}. Name one with `section:`.")
    return candidates[0]


def _is_postgres(host: Host, path: str) -> bool:
    return "postgres" in posixpath.basename(path) or bool(
        re.search(r"/postgresql/.*\.conf$", path) or host.resolve(f"{posixpath.dirname(path)}/PG_VERSION")
    )


def _spelt(name: str, value: str, look: Mapping[str, list[str]], *, postgres: bool) -> str:
    """The value as it goes into the file. YAML has taken its quotes off, so the file says whether it needs any."""
    if re.fullmatch(_QUOTED, value):
        return value
    old = look["value"][0]
    mark = old[0] if re.fullmatch(_QUOTED, old) else look["quote"][0] if old == NOT_SET else ""
    if postgres and (mark or not re.fullmatch(_POSTGRES_WORD, value, re.ASCII)):
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
    mark = mark or '"' * (not value)
    if not _READS_BACK.fullmatch(spelt := f"{mark}{value}{mark}") or (mark and mark in value):
        raise BenchError(
            f"{name} = {spelt} would not be read as one value. Give it with the quotes that the file needs."
        )
    return spelt


def _risks_data(name: str, value: str) -> bool:
    return name.lower() in _POSTGRES_SAFEGUARDS and bool(re.fullmatch(_OFF, _unquoted(value).strip()))


def _unquoted(value: str) -> str:
    return value[1:-1] if re.fullmatch(_QUOTED, value) else value


def _folded(name: str) -> str:
    """As awk does it, for ASCII alone."""
    return name.encode().lower().decode().replace("-", "_")
