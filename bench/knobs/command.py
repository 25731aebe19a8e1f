"""A setting that the user's own commands read and write."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from shlex import quote

from pydantic import Field, field_validator

from bench.arguments import Arguments
from bench.errors import BenchError
from bench.hosts import Host
from bench.knobs.base import Change, Knob, NotYet, Reading, Setting
from bench.knobs.file import MAX_BYTES, Text
from bench.knobs.shell import run_each
from bench.shelltext import with_values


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
        if not re.search(r"\$\{?value\b", text):
            raise ValueError("`set` must use $value: that is how bench puts the old value back.")
        return text


class Command(Knob[CommandArguments]):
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

    def find(self, host: Host, arguments: CommandArguments) -> list[Change]:
        done = run_each(host, ["pwd", arguments.get])
        found = done[arguments.get]
        if not found.ok:
            error = NotYet if arguments.later else BenchError
            raise error(f"`{arguments.get.strip()}` failed: {found.reason}. `get` must print the present value.")
        if len(found.stdout.encode()) > MAX_BYTES or "\0" in found.stdout:
            raise BenchError(f"`{arguments.get.strip()}` must print text of at most 16 KiB: only the value.")
        where = {"get": arguments.get, "set": arguments.set, "folder": done["pwd"].stdout.removesuffix("\n")}
        setting = Setting(self.name, arguments.name or arguments.get.strip(), where, drops_link=arguments.drops_link)
        return [Change(setting, arguments.value)]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        commands = {setting: f"{_enter(setting)}\n{setting.where['get']}" for setting in settings}
        done = run_each(host, commands.values())
        return {
            setting: Reading(done[command].stdout.removesuffix("\n"))
            for setting, command in commands.items()
            if done[command].ok
        }

    def write_command(self, setting: Setting, value: str) -> str:
        text = with_values(setting.where["set"], {"value": value})
        return f"({_enter(setting)}; value={quote(value)}\n{text}\n)"

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted.strip() == found.strip()


def _enter(setting: Setting) -> str:
    """`bench restore` and the undo script may start anywhere."""
    return f"cd {quote(setting.where['folder'])} 2>/dev/null"
