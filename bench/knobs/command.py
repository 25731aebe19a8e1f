"""A setting that the user's own commands read and write."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote

from pydantic import Field, ValidationInfo, field_validator

from bench.hosts import CommandFailed, Completed, Host
from bench.hosts.shelltext import with_values
from bench.knobs import RESTART_ARGUMENTS, Change, NotYet, Persistence, Reading, ReadResult, Setting, Shows, Unreadable
from bench.knobs.application import (
    ApplicationArguments,
    ApplicationKnob,
    Text,
    application_findings,
    enter,
    for_application,
    slips_in,
)
from bench.knobs.file import is_text
from bench.knobs.kernel_files import is_kernel_file, kernel_claim, kernel_setting
from bench.model.errors import BenchError
from bench.model.findings import Finding

_QUOTED_DOCUMENT = re.compile(r"""<<-?[ \t]*['"\\](\w+).*\n((?s:.*?))^\t*\1$""", re.MULTILINE)
_STRIP = 'now=${now#"${now%%[![:space:]]*}"} && now=${now%"${now##*[![:space:]]}"}'  # as `same` does
_VALUE = re.compile(r"\$\{?value\b")


class CommandArguments(ApplicationArguments):
    get: Text = Field(min_length=1, description="Shell text that prints the present value, and changes nothing.")
    undo: Text = Field(
        "", description="Shell text that brings the old value back, where `set` cannot. It gets `$value`."
    )
    set: Text = Field(description="Shell text that sets `$value`. Without `undo`, it is also given what `get` printed.")
    value: Text = Field(description="The value to set, as `get` would print it.")
    name: str = Field("", description="The setting's name in plans and reports. Default: the text of `get`.")
    drops_link: bool = Field(False, description="It may cut the network: ask first, and arm the timed undo.")
    later: bool = Field(False, description="`get` works only after an earlier step.")

    @field_validator("set")
    @classmethod
    def _uses_value(cls, text: str, info: ValidationInfo) -> str:
        if not _VALUE.search(text) and not info.data.get("undo", "").strip():
            raise ValueError("`set` must use $value: that is how bench puts the old value back. Or add `undo`.")
        for word, body in _QUOTED_DOCUMENT.findall(text):
            if _VALUE.search(body):
                raise ValueError(f"The shell puts no $value into a quoted here-document. Write <<{word}, unquoted.")
        return text

    @property
    def key(self) -> str:
        return self.name or self.get.strip()


class CommandKnob(ApplicationKnob[CommandArguments]):
    """Read a setting with one command of yours, and write it with another.

    `$value` is one word of data wherever it stands: bare, in double quotes or in single quotes. Text that you hand to
    a second shell (`sh -c`, `eval`, `ssh`) is read by that shell again: pass the value to it as an argument.
    The commands run in the folder where the run began (over SSH, the login's), and need no root. With `restart`, `get`
    may print the old value until the restart.
    """

    name = "command"
    arguments = CommandArguments
    example = "{get: mytool show, set: mytool set $value, value: fast}"
    shell_arguments = ("get", "set", "undo", *RESTART_ARGUMENTS)
    gathers = True

    def find(self, host: Host, arguments: CommandArguments) -> list[Change]:
        words = re.findall(r"(?<![\w./$-])[\w.][\w./-]*", arguments.get)
        near = f'for word in {" ".join(words)}; do [ ! -e "$word" ] || exit 0; done; false'
        try:
            done = host.run_many(["pwd", near, arguments.get])
        except CommandFailed as failure:
            why = str(failure).partition(" failed: ")[2]
            raise BenchError(f"`{arguments.get.strip()}` failed: {why}. `get` must print the value and end.") from None
        found = done[arguments.get]
        if not found.ok:
            error = NotYet if arguments.later else BenchError
            raise error(f"`{arguments.get.strip()}` failed: {found.reason}. `get` must print the present value.")
        if not is_text(found.stdout):
            raise BenchError(f"`{arguments.get.strip()}` must print UTF-8 text of at most 16 KiB: only the value.")
        where = {"get": arguments.get, "set": arguments.set, "folder": done["pwd"].stdout.removesuffix("\n")}
        where |= {"names_a_file_there": "yes"} if done[near].ok else {}
        where |= {"undo": arguments.undo} if arguments.undo.strip() else {}
        setting = Setting(self.name, arguments.key, where, drops_link=arguments.drops_link)
        return for_application(host, arguments, [Change(setting, arguments.value)])

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        commands = {setting: f"{enter(setting.where)}\n{setting.where['get']}" for setting in settings}
        return {setting: _result(done) for setting, done in host.run_each(commands).items()}

    def write_command(self, setting: Setting, value: str) -> str:
        return _with_value(setting, "set", value)

    def undo_command(self, setting: Setting, value: str) -> str:
        return _with_value(setting, "undo", value) if "undo" in setting.where else ""

    def shows(self, setting: Setting) -> Shows:
        return "either"

    def check_command(self, setting: Setting, value: str) -> str:
        now = f"now=$({enter(setting.where)}; eval {quote(setting.where['get'])})"
        return f'{now} && {_STRIP} && [ "$now" = {quote(value.strip())} ]'

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(reads_back=True)

    def given_names(self, arguments: CommandArguments) -> Mapping[str, str]:
        return {arguments.key: arguments.get.strip()}

    def claim(self, setting: Setting) -> str:
        """The claim follows from `get`, not from the name. A `get` that only prints a file claims that file."""
        get, folder = " ".join(setting.where["get"].split()), setting.where["folder"]
        if file := re.fullmatch(r"cat ([\w./-]+)", get):
            path = posixpath.normpath(posixpath.join(folder, file[1]))
            return kernel_claim(kernel_setting("", path, path)) if is_kernel_file(path) else path
        return f"command {get} {folder if 'names_a_file_there' in setting.where else ''}"

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted.strip() == found.strip()

    def check(self, host: Host, arguments: CommandArguments, run_seconds: float) -> Iterator[Finding]:
        for name, text in (("set", arguments.set), ("undo", arguments.undo)):
            yield from slips_in(host, f"`{name}` of {arguments.key}", text, later=arguments.later)
        yield from application_findings(host, arguments, later=arguments.later)


def _result(done: Completed) -> ReadResult:
    if not done.ok:
        return Unreadable(f"its `get` failed: {done.reason}")
    return Reading(done.stdout.removesuffix("\n")) if is_text(done.stdout) else Unreadable("its `get` printed no value")


def _with_value(setting: Setting, which: str, value: str) -> str:
    return f"({enter(setting.where)}; value={quote(value)}\n{with_values(setting.where[which], {'value': value})}\n)"
