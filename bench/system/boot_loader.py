"""What bench needs from a boot loader. A platform fills this contract in its module `boot_loader`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from bench.hosts import Completed, Host
from bench.model.findings import Finding


@dataclass(frozen=True)
class BootLines:
    """The command line, as words, at each stage on its way into the kernel."""

    loader: str
    base: list[str]  # the loader's settings without a run's edits
    edited: list[str]  # with them
    installed: list[str] | None  # what the next boot gets; None where an edit was cut short
    running: list[str]


@dataclass(frozen=True)
class NextBoot:
    releases: list[str]  # of the kernels of the coming boots, as `uname -r` prints them: one may be for a single boot
    remedy: str  # how to make the running kernel the one that boots, after "or"


class BootLoader(ABC):
    name: ClassVar[str]  # settings store it
    title: ClassVar[str]  # its name in messages
    tool: ClassVar[str] = ""  # the command that installs an edited line, if it takes one
    commands: ClassVar[tuple[str, ...]]  # they only read, and `read` gets their results in this order
    after_grub: ClassVar[str] = ""  # shell text for a host where this loader's tool must pass on GRUB's new menu

    @abstractmethod
    def read(self, running: list[str], results: Sequence[Completed]) -> BootLines | None:
        """None unless the host booted by this loader. Its files alone do not show that: a host may have both kinds."""

    @abstractmethod
    def edit(self, name: str, words: str, owner: str, *, as_found: bool) -> str:
        """Shell text that replaces a parameter by `words`. With `as_found` they are the old ones: the edit is undone.

        `owner` (`run`, or `kept` for `bench persist`) is part of each file name, so that the two never undo each other.
        """

    @abstractmethod
    def next_boot(self, host: Host, running: list[str], release: str) -> NextBoot | None:
        """None unless this loader chooses the host's kernel, and shows which. `release` is the running one."""

    def faults(self, host: Host) -> Iterable[Finding]:
        """Why an edit might not reach the next boot. Every loader is asked, since one may serve another."""
        return ()


def booted_by_grub(running: Sequence[str]) -> bool:
    return any(word.startswith("BOOT_IMAGE=") for word in running)


def words_of(line: str) -> list[str]:
    return re.findall(r'(?:[^\s"]|"[^"]*")+', line.partition("\n")[0])


def name_of(word: str) -> str:
    """To the kernel, `-` and `_` in a parameter's name are the same."""
    return word.partition("=")[0].replace("-", "_")


def name_pattern(name: str) -> str:
    return name.replace(".", "[.]").replace("_", "[-_]")


def drop_filter(name: str, lines: str = "") -> str:
    """A filter that drops a parameter from each line, or from those that match the pattern in the variable `lines`."""
    drop = f"'s/(^|[[:blank:]]+){name_pattern(name)}(=[^[:blank:]]*)?([[:blank:]]|$)/\\3/'"
    only = f'-e "/${lines}/"\\!b ' if lines else ""
    return f"sed -E {only}-e :a -e {drop} -e ta"


def releases_in(text: str) -> list[str]:
    """Those in the names of kernel files. Arch's `vmlinuz-linux` has none."""
    return re.findall(r"/vmlinu[xz]-([0-9]\S*?)(?:\.efi\.signed)?(?![^\s\"])", text)


def newest(releases: Iterable[str]) -> str | None:
    return max(releases, key=lambda release: [int(each) for each in re.findall("[0-9]+", release)], default=None)
