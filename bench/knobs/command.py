"""A setting that the user's own commands read and write."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from shlex import quote

from pydantic import Field, field_validator

from bench.hosts import CommandFailed, Completed, Host
from bench.hosts.base import absent_program
from bench.hosts.shelltext import with_values
from bench.knobs import Change, Knob, NotYet, Persistence, Reading, ReadResult, Setting, Unreadable
from bench.knobs.file import Text, is_text
from bench.knobs.kernel_files import is_kernel_file, kernel_claim, kernel_setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding

_QUOTED_DOCUMENT = re.compile(r"""<<-?[ \t]*['"\\](\w+).*\n((?s:.*?))^\t*\1$""", re.MULTILINE)
_STRIP = 'now=${now#"${now%%[![:space:]]*}"} && now=${now%"${now##*[![:space:]]}"}'  # as `same` does
_VALUE = re.compile(r"\$\{?value\b")


class CommandArguments(Arguments):
    get: Text = Field(min_length=1, description="Shell text that prints the present value, and changes nothing.")
    set: Text = Field(description="Shell text that sets `$value`. It is also given what `get` printed, to undo.")
    value: Text = Field(description="The value to set, as `get` would print it.")
    name: str = Field("", description="The setting's name in plans and reports. Default: the text of `get`.")
    drops_link: bool = Field(False, description="It may cut the network: ask first, and arm the timed undo.")
    later: bool = Field(False, description="`get` works only after an earlier step.")

    @field_validator("set")
    @classmethod
    def _uses_value(cls, text: str) -> str:
        if not _VALUE.search(text):
            raise ValueError("`set` must use $value: that is how bench puts the old value back.")
        for word, body in _QUOTED_DOCUMENT.findall(text):
            if _VALUE.search(body):
                raise ValueError(f"The shell puts no $value into a quoted here-document. Write <<{word}, unquoted.")
        return text

    @property
    def key(self) -> str:
        return self.name or self.get.strip()


class CommandKnob(Knob[CommandArguments]):
    """Read a setting with one command of yours, and write it with another.

    `$value` is one word of data wherever it stands: bare, in double quotes or in single quotes. Text that you hand to
    a second shell (`sh -c`, `eval`, `ssh`) is read by that shell again: pass the value to it as an argument.
    Both commands run in the folder where the run began (over SSH, the login's), and need no root.
    """

    name = "command"
    arguments = CommandArguments
    example = "{get: mytool show, set: mytool set $value, value: fast}"
    shell_arguments = ("get", "set")
    needs_root = False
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
        setting = Setting(self.name, arguments.key, where, drops_link=arguments.drops_link)
        return [Change(setting, arguments.value)]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        commands = {setting: f"{_enter(setting)}\n{setting.where['get']}" for setting in settings}
        return {setting: _result(done) for setting, done in host.run_each(commands).items()}

    def write_command(self, setting: Setting, value: str) -> str:
        text = with_values(setting.where["set"], {"value": value})
        return f"({_enter(setting)}; value={quote(value)}\n{text}\n)"

    def check_command(self, setting: Setting, value: str) -> str:
        now = f"now=$({_enter(setting)}; eval {quote(setting.where['get'])})"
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
        """`set` cannot be tried, but a slip in it need not wait for its step to show."""
        about = f"{host.name}: `set` of {arguments.key}"
        if not (parsed := host.run(["sh", "-n"], stdin=arguments.set, check=False)).ok:
            yield Finding(f"{about} is not valid for sh: {parsed.reason}. Correct it.", blocks=True)
        elif not arguments.later and (program := absent_program(host, arguments.set)):
            yield Finding(f"{about} runs '{program}', which is not there. Install it, or give its path.", blocks=True)


def _result(done: Completed) -> ReadResult:
    if not done.ok:
        return Unreadable(f"its `get` failed: {done.reason}")
    return Reading(done.stdout.removesuffix("\n")) if is_text(done.stdout) else Unreadable("its `get` printed no value")


def _enter(setting: Setting) -> str:
    """`bench restore` and the undo script may start anywhere."""
    return f"cd {quote(setting.where['folder'])} 2>/dev/null"
