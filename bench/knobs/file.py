"""Any file that holds a setting, and sysctls."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from glob import escape
from shlex import quote
from typing import ClassVar

from pydantic import Field, RootModel, field_validator

from bench.hosts import Completed, Host
from bench.knobs import ANY_TEXT, PLAIN_WORDS, Absent, Change, NotYet, Reading, ReadResult, Setting, Unreadable
from bench.knobs.application import (
    MAX_BYTES,
    ApplicationArguments,
    ApplicationKnob,
    Text,
    application_findings,
    for_application,
)
from bench.knobs.kernel_files import (
    SYSCTL,
    KernelFileKnob,
    is_kernel_file,
    kernel_changes,
    sysctl_name,
    sysctl_path,
)
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding

# Families of sysctls that appear when their module is loaded.
_OF_MODULES = ("net/bridge", "net/netfilter", "net/sctp", "net/rds", "net/smc", "sunrpc", "fs/nfs", "fs/xfs")


class FileArguments(ApplicationArguments):
    path: Text = Field(min_length=1, description="The file, or a glob for several.")
    value: Text = Field(description="What to write.")
    later: bool = Field(False, description="The file appears only with an earlier step.")

    @classmethod
    def long_form(cls, given: object) -> object:
        if isinstance(given, dict) and len(given) == 1 and "/" in str(path := next(iter(given))):
            return {"path": path, "value": given[path]}
        return given


class FileKnob(ApplicationKnob[FileArguments], KernelFileKnob[FileArguments]):
    """Write a value to a file of sysfs or procfs, or to an ordinary text file.

    `{PATH: VALUE}` is short for it. A kernel file that reads `none [mq-deadline] kyber` has the value in brackets; CPU
    masks and lists are compared as sets. What the kernel resets along with a file (`nr_requests` with `scheduler`) is
    put back too. An ordinary file of up to 16 KiB gets its content back byte for byte, and needs no root. No file is
    ever created, and devices are refused.
    """

    name = "file"
    arguments = FileArguments
    example = "{path: /sys/block/$disk/queue/rq_affinity, value: 2}"
    stored_forms: ClassVar = {"key": ANY_TEXT, "path": ANY_TEXT, "value": ANY_TEXT, "ending": r"(\r?\n)?"}

    def find(self, host: Host, arguments: FileArguments) -> list[Change]:
        real = host.resolve(arguments.path) or host.resolve(*host.glob(arguments.path))
        if not real:
            folder, slash, name = arguments.path.rpartition("/")
            near = did_you_mean(name, (path.rpartition("/")[2] for path in host.glob(f"{folder}{slash}*")))
            hint = near if near.startswith("Did") else "Check the path: bench creates no file."
            raise (NotYet if arguments.later else BenchError)(f"There is no file {arguments.path}. {hint}")
        value = arguments.value.rstrip("\n")
        # A name under /sys/class or /sys/block lasts longer than the path of the device behind it.
        kernel = [path if path.startswith("/sys/") else real[path] for path in real if is_kernel_file(real[path])]
        _refuse_one_way_files(host, kernel)
        changes = kernel_changes(host, self.name, dict.fromkeys(kernel, value))
        for path, content in _contents(host, [path for path in real.values() if not is_kernel_file(path)]).items():
            if not isinstance(content, str):
                raise BenchError(f"{path} is a device, a folder or unreadable. Name a plain file that you may read.")
            if not is_text(content):
                raise BenchError(f"{path} is not UTF-8 text of at most 16 KiB. Change it with the `command` knob.")
            ending = next(ending for ending in ("\r\n", "\n", "") if content.endswith(ending))
            changes.append(Change(Setting(self.name, path, {"path": path, "ending": ending}), value))
        return for_application(host, arguments, changes)

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        results = dict(super().read(host, [setting for setting in settings if not _is_ordinary(setting)]))
        ordinary = {setting.where["path"]: setting for setting in settings if _is_ordinary(setting)}
        for path, content in _contents(host, list(ordinary)).items():
            setting = ordinary[path]
            if not isinstance(content, str):
                results[setting] = content
            elif is_text(content) and content.endswith(setting.where["ending"]):
                results[setting] = Reading(content.removesuffix(setting.where["ending"]))
            else:
                results[setting] = Unreadable("it is no longer text of at most 16 KiB with the line ending that it had")
        return results

    def write_command(self, setting: Setting, value: str) -> str:
        if _is_ordinary(setting):
            return rewrite_file(setting.where["path"], quote(value + setting.where["ending"]))
        return super().write_command(setting, value)

    def check_command(self, setting: Setting, value: str) -> str:
        if _is_ordinary(setting):
            content = quote(f"{value}{setting.where['ending']}.")
            return f'[ "$(cat {quote(setting.where["path"])} && echo .)" = {content} ]'
        return super().check_command(setting, value)

    def keeps_edits(self, setting: Setting) -> bool:
        return _is_ordinary(setting)

    def claim(self, setting: Setting) -> str:
        return setting.key if _is_ordinary(setting) else super().claim(setting)

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted == found if _is_ordinary(setting) else super().same(setting, wanted, found)

    def check(self, host: Host, arguments: FileArguments, run_seconds: float) -> list[Finding]:
        try:
            return [*super().check(host, arguments, run_seconds), *application_findings(host, arguments, later=False)]
        except NotYet:
            return list(application_findings(host, arguments, later=True))

    def _unusable(self, host: Host, settings: Sequence[Setting]) -> list[Finding]:
        probes = {setting: f"[ -w {quote(setting.key)} ]" for setting in settings if _is_ordinary(setting)}
        return super()._unusable(host, [setting for setting in settings if setting not in probes]) + [
            Finding(f"{setting.key} cannot be written: no permission. Run as its owner or as root.", blocks=True)
            for setting, done in host.run_each(probes).items()
            if not done.ok
        ]


def _refuse_one_way_files(host: Host, paths: Sequence[str]) -> None:
    """It judges files by their mode, since merely reading some of them (/proc/kmsg) has an effect."""
    script = "xargs -0 sh -c 'find -L \"$@\" -maxdepth 0 ! \\( -type f -perm -600 \\)' sh"
    if paths and (others := host.run(script, stdin="\0".join(paths)).stdout.splitlines()):
        raise BenchError(f"{others[0]} is not a setting that can be both read and written. Name one that is.")


def is_text(content: str) -> bool:
    """Whether it can be journalled, and put back byte for byte."""
    return len(content.encode()) <= MAX_BYTES and not re.search("[\0\ufffd]", content)


def _is_ordinary(setting: Setting) -> bool:
    return "ending" in setting.where


def _contents(host: Host, paths: Sequence[str]) -> dict[str, str | Absent | Unreadable]:
    """A device or a pipe is never opened."""
    read = f'[ -e "$file" ] || exit 77; [ -f "$file" ] && head -c {4 * MAX_BYTES + 3} "$file"'
    done = host.run_each({path: f"file={quote(path)}; {read}" for path in paths})
    return {path: each.stdout if each.ok else _why_unread(each) for path, each in done.items()}


def _why_unread(failure: Completed) -> Absent | Unreadable:
    return Absent() if failure.code == 77 else Unreadable(f"it cannot be read: {failure.reason}")


class SysctlArguments(RootModel[dict[str, Text]]):
    @field_validator("root", mode="before")
    @classmethod
    def _spellings(cls, given: object) -> object:
        if isinstance(given, str) and "=" in given:
            name, _, value = given.partition("=")
            given = {name.strip(): value.strip()}
        if not isinstance(given, dict) or not given:
            raise ValueError("Name sysctls and their values, like {net.core.busy_read: 50}.")
        for name in given:
            parts = sysctl_path(str(name).removeprefix(SYSCTL)).split("/")[1:]
            if {"", ".", ".."} & set(parts) or not str(name).isprintable():
                raise ValueError(f"'{name}' is not the name of a sysctl. Write it like net.core.busy_read.")
        return {name: " ".join(map(str, value)) if isinstance(value, list) else value for name, value in given.items()}


class Sysctl(KernelFileKnob[SysctlArguments]):
    """Set kernel parameters, named as sysctl names them.

    A name may hold `*`. A value of several numbers is text or a list. `vm.dirty_bytes` and `vm.dirty_ratio`, and the
    pairs like them, zero each other: both are put back. A value that only a reboot undoes is refused.
    """

    name = "sysctl"
    arguments = SysctlArguments
    example = "{net.core.busy_read: 50, net.ipv4.tcp_rmem: 4096 131072 33554432}"
    stored_forms: ClassVar = {"path": PLAIN_WORDS, "value": ANY_TEXT}

    def find(self, host: Host, arguments: SysctlArguments) -> list[Change]:
        values: dict[str, str] = {}
        for name, value in arguments.root.items():
            pattern = sysctl_path(name.removeprefix(SYSCTL))
            paths = host.glob(pattern)
            if not paths:
                folder = pattern.rpartition("/")[0]
                if folder.removeprefix(SYSCTL) in _OF_MODULES and not host.glob(folder):
                    raise NotYet(f"There is no sysctl {name} until its module is loaded. Add a `module` step first.")
                known = host.glob(f"{escape(folder)}/*") or host.glob(f"{SYSCTL}*/*", f"{SYSCTL}*/*/*")
                raise BenchError(f"There is no sysctl {name}. {did_you_mean(name, map(sysctl_name, known))}")
            values |= dict.fromkeys(paths, " ".join(value.split()))
        return kernel_changes(host, self.name, values)


def rewrite_file(path: str, word: str, first: str = ":") -> str:
    """Gives an ordinary file the text of a shell word, which the shell text `first` may prepare.

    It is written in place before it is cut, so on a full disk it keeps its old content. A file that shrinks keeps its
    blocks, so that it can grow back.
    """
    return f"""(LC_ALL=C; file={quote(path)}; was=$(cat "$file" && echo .) || exit
{first}
blocks=$(stat -c '%b * %B' "$file" 2>/dev/null)
put() {{ printf %s "$1" | cat 1<>"$file" && {{ dd if=/dev/null of="$file" bs=1 seek=${{#1}} 2>/dev/null || :; }}; }}
put {word} || {{ put "${{was%.}}"; exit 1; }}
room=$((${{blocks:-0}})) most=$((${{#was}} + {4 * MAX_BYTES}))
fallocate -n -l $((room < most ? room : most)) "$file" 2>/dev/null || :)"""
