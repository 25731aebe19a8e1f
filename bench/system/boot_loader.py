"""How a boot loader's kernel command line is read and edited. A platform adds its own in its module `boot_loader`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from shlex import quote
from typing import ClassVar

from bench.hosts import Completed, Host
from bench.model.registry import platform_parts

UNKNOWN = "unknown"
_GRUB_MENU = "/boot/grub/grub.cfg"
_GRUB_DEFAULTS = "/etc/default/grub"
_RUN_FILE = f"{_GRUB_DEFAULTS}.d/zz-bench-run.cfg"


@dataclass(frozen=True)
class BootLines:
    """The command line, as words, at each stage on its way into the kernel."""

    loader: str
    base: list[str]  # the loader's settings without a run's edits
    edited: list[str]  # with them
    installed: list[str] | None  # what the next boot gets; None where an edit was cut short
    running: list[str]


class BootLoader(ABC):
    name: ClassVar[str]  # settings store it
    title: ClassVar[str]  # its name in messages
    tool: ClassVar[str]  # the command that installs an edited line
    commands: ClassVar[tuple[str, ...]]  # they only read, and `read` gets their results in this order
    after_grub: ClassVar[str] = ""  # shell text for a host where this loader's tool must pass on GRUB's new menu

    @abstractmethod
    def read(self, running: list[str], results: Sequence[Completed]) -> BootLines | None:
        """None unless the host booted by this loader. Its files alone do not show that: a host may have both kinds."""

    @abstractmethod
    def edit(self, name: str, words: str, owner: str, *, as_found: bool) -> str:
        """Shell text that replaces a parameter by `words`. With those `as_found`, the files are as they were.

        `owner` (`run`, or `kept` for `bench persist`) is part of each file name, so that the two never undo each other.
        """


@cache
def all_boot_loaders() -> dict[str, BootLoader]:
    return {loader.name: loader for loader in (Grub(), *platform_parts(BootLoader, "boot_loader"))}


def read_boot_lines(host: Host) -> BootLines:
    loaders = all_boot_loaders().values()
    done = host.run_many(["cat /proc/cmdline", *(command for loader in loaders for command in loader.commands)])
    running = words_of(done["cat /proc/cmdline"].stdout)
    found = (loader.read(running, [done[command] for command in loader.commands]) for loader in loaders)
    return next(filter(None, found), BootLines(UNKNOWN, running, running, running, running))


def booted_by_grub(running: Sequence[str]) -> bool:
    return any(word.startswith("BOOT_IMAGE=") for word in running)


def words_of(line: str) -> list[str]:
    return re.findall(r'(?:[^\s"]|"[^"]*")+', line.partition("\n")[0])


def drop_filter(name: str) -> str:
    """A filter that drops a parameter from a line. To the kernel, `-` and `_` in a name are the same."""
    pattern = name.replace(".", "[.]").replace("_", "[-_]")
    return f"sed -E -e :a -e 's/(^|[[:blank:]]+){pattern}(=[^[:blank:]]*)?([[:blank:]]|$)/\\3/' -e ta"


def _grub_defaults(skip: str) -> str:
    return (
        f'. {_GRUB_DEFAULTS}; for file in {_GRUB_DEFAULTS}.d/*.cfg; do if [ -e "$file" ] && [ "$file" != "{skip}" ]; '
        'then . "$file" >/dev/null; fi; done; printf \'%s %s\' "$GRUB_CMDLINE_LINUX" "$GRUB_CMDLINE_LINUX_DEFAULT"'
    )


class Grub(BootLoader):
    name = "grub"
    title = "GRUB with update-grub"
    tool = "update-grub"
    commands = (
        f"command -v update-grub >/dev/null && cat {_GRUB_MENU}",
        _grub_defaults(skip=_RUN_FILE),
        _grub_defaults(skip=""),
        f"[ -e {_GRUB_MENU}.bench-run ] && [ ! -e {_RUN_FILE} ]",
    )

    def read(self, running: list[str], results: Sequence[Completed]) -> BootLines | None:
        menu, base, edited, unfinished = results
        entry = re.search(r"^\s*linux(?:efi|16)?\s+\S*/vmlinu\S+(.*)", menu.stdout, re.MULTILINE)
        if not (booted_by_grub(running) and entry and base.ok):
            return None
        installed = None if unfinished.ok else words_of(entry[1])
        return BootLines(self.name, words_of(base.stdout), words_of(edited.stdout), installed, running)

    def edit(self, name: str, words: str, owner: str, *, as_found: bool) -> str:
        """The replacement is a line in a file of bench's own, and the undo takes that line away."""
        drop = drop_filter(name)
        edit = (
            f'GRUB_CMDLINE_LINUX=$(printf %s "$GRUB_CMDLINE_LINUX" | {drop}); '
            f'GRUB_CMDLINE_LINUX_DEFAULT="$(printf %s "$GRUB_CMDLINE_LINUX_DEFAULT" | {drop}) {words}" # {name}:'
        )
        add = "" if as_found else f"; printf '%s\\n' {quote(edit)}"
        after = "\n".join(loader.after_grub for loader in all_boot_loaders().values() if loader.after_grub)
        # The saved menu goes back only if nobody else has made a new one since (for a new kernel, say).
        return f"""(
  folder={_GRUB_DEFAULTS}.d; edits=$folder/zz-bench-{owner}.cfg; menu={_GRUB_MENU}; saved=$menu.bench-{owner}
  lines=$(grep -svF {quote(f" # {name}:")} $edits{add})
  [ -n "$lines" ] || [ -e $edits ] || [ -e $saved ] || exit 0
  if [ -e $saved.sum ] && [ "$(cksum < $menu)" != "$(cat $saved.sum)" ]; then : > $saved; fi
  rm -f $saved.sum
  if [ -n "$lines" ]; then
    [ -e $saved ] || cp -p $menu $saved || exit
    [ -d $folder ] || {{ mkdir $folder && : > $folder/.made-by-bench; }} || exit
    printf '%s\\n' "$lines" > $edits && update-grub && cksum < $menu > $saved.sum || exit
  else
    rm -f $edits
    if [ "$(ls -A $folder 2>/dev/null)" = .made-by-bench ]; then rm $folder/.made-by-bench; rmdir $folder; fi
    if [ -s $saved ]; then cp -p $saved $menu.new && mv $menu.new $menu; else update-grub; fi || exit
  fi
  {after}
  [ -n "$lines" ] || rm -f $saved
  sync
)"""
