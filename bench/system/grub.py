"""GRUB with update-grub, as on Debian, Ubuntu and Proxmox."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import quote

from bench.hosts import Completed, Host
from bench.model.registry import platform_parts
from bench.system.boot_loader import (
    BootLines,
    BootLoader,
    NextBoot,
    booted_by_grub,
    drop_filter,
    releases_in,
    words_of,
)

_GRUB_MENU = "/boot/grub/grub.cfg"
_GRUB_DEFAULTS = "/etc/default/grub"
_RUN_FILE = f"{_GRUB_DEFAULTS}.d/zz-bench-run.cfg"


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
        after = "\n".join(loader.after_grub for loader in platform_parts(BootLoader, "boot_loader"))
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

    def next_boot(self, host: Host, running: list[str], release: str) -> NextBoot | None:
        menu, variables = host.run_many([self.commands[0], "cat /boot/grub/grubenv"]).values()
        if not (booted_by_grub(running) and menu.ok):
            return None
        saved = dict(re.findall(r"^(\w+)=(.*)", variables.stdout, re.MULTILINE))
        # grub-mkconfig sets it twice: to the entry for a single boot, if there is one, and else to the default.
        *once, default = re.findall(r'^\s*set default="?([^"\n]*)', menu.stdout, re.MULTILINE) or ["0"]
        paths = [re.sub(r"\$\{(\w+)\}", lambda name: saved.get(name[1], ""), each) for each in (*once, default)]
        top = _parse_menu(menu.stdout)
        releases = [each for path in (*filter(None, paths[:-1]), paths[-1]) for each in top.releases_at(path)]
        remedy = f"name that kernel's menu entry in GRUB_DEFAULT in {_GRUB_DEFAULTS} and run `update-grub`"
        return NextBoot(releases, remedy) if releases else None


@dataclass
class _Menu:
    """A menu or an entry."""

    names: list[str] = field(default_factory=list)  # its title and its id
    releases: list[str] = field(default_factory=list)
    entries: list[_Menu] = field(default_factory=list)

    def releases_at(self, path: str) -> list[str]:
        """`path` has a number, title or id for each level, as in `1>2`. GRUB takes the first entry if none fits."""
        if not self.entries:
            return self.releases[:1]
        first, _, rest = path.partition(">")
        fitting = (each for number, each in enumerate(self.entries) if first in (str(number), *each.names))
        return next(fitting, self.entries[0]).releases_at(rest)


def _parse_menu(text: str) -> _Menu:
    blocks = [_Menu()]
    for line in map(str.strip, text.splitlines()):
        if line.endswith("{") and not line.startswith("#"):
            blocks.append(_Menu([name for _, name in re.findall(r"""(['"])(.*?)\1""", line)]))
            if line.startswith(("menuentry", "submenu")):
                blocks[-2].entries.append(blocks[-1])
        elif line == "}" and blocks[1:]:
            blocks.pop()
        elif line.startswith("linux"):
            blocks[-1].releases += releases_in(line)
    return blocks[0]
