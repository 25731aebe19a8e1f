"""How a boot loader's kernel command line is read and edited, so that an undo leaves its files as they were.

An `owner` (`run`, or `kept` for `bench persist`) is part of each file name, so that the two never undo each other.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from shlex import quote

from bench.hosts import Host

GRUB, SYSTEMD_BOOT, UNKNOWN = "grub", "systemd-boot", "unknown"
_GRUB_MENU = "/boot/grub/grub.cfg"
_GRUB_DEFAULTS = "/etc/default/grub"
_CMDLINE = "/etc/kernel/cmdline"
_PROXMOX = "[ -s /etc/kernel/proxmox-boot-uuids ]"
_RUN_FILE = f"{_GRUB_DEFAULTS}.d/zz-bench-run.cfg"


@dataclass(frozen=True)
class BootLines:
    """The command line, as words, at each stage on its way into the kernel."""

    loader: str
    base: list[str]  # the loader's settings without a run's edits
    edited: list[str]  # with them
    installed: list[str] | None  # what the next boot gets; None where an edit was cut short
    running: list[str]


def read_boot_lines(host: Host) -> BootLines:
    commands = {
        "running": "cat /proc/cmdline",
        "grub": f"command -v update-grub >/dev/null && cat {_GRUB_MENU}",
        "base": _grub_defaults(skip=_RUN_FILE),
        "edited": _grub_defaults(skip=""),
        "unfinished": f"[ -e {_GRUB_MENU}.bench-run ] && [ ! -e {_RUN_FILE} ]",
        "proxmox": f"{_PROXMOX} && command -v proxmox-boot-tool >/dev/null && cat {_CMDLINE}",
        "saved": f"cat {_CMDLINE}.bench-run",
        "stale": f"[ -e {_CMDLINE}.bench-stale ]",
    }
    results = host.run_many(commands.values())
    done = {name: results[command] for name, command in commands.items()}
    running = _words(done["running"].stdout)
    # Both loaders' files can exist, and editing the wrong one fails in silence. Only GRUB passes BOOT_IMAGE.
    by_grub = any(word.startswith("BOOT_IMAGE=") for word in running)
    entry = re.search(r"^\s*linux(?:efi|16)?\s+\S*/vmlinu\S+(.*)", done["grub"].stdout, re.MULTILINE)
    if by_grub and entry and done["base"].ok:
        installed = None if done["unfinished"].ok else _words(entry[1])
        return BootLines(GRUB, _words(done["base"].stdout), _words(done["edited"].stdout), installed, running)
    if not by_grub and done["proxmox"].ok:
        edited = _words(done["proxmox"].stdout)
        base = _words(done["saved"].stdout) if done["saved"].ok else edited
        return BootLines(SYSTEMD_BOOT, base, edited, None if done["stale"].ok else edited, running)
    return BootLines(UNKNOWN, running, running, running, running)


def edit_grub(name: str, words: str | None, owner: str) -> str:
    """Replace a parameter by `words`, in a file of bench's own; with None, take that replacement away."""
    edit = (
        f'GRUB_CMDLINE_LINUX=$(printf %s "$GRUB_CMDLINE_LINUX" | {_without(name)}); '
        f'GRUB_CMDLINE_LINUX_DEFAULT="$(printf %s "$GRUB_CMDLINE_LINUX_DEFAULT" | {_without(name)}) {words}" # {name}:'
    )
    add = "" if words is None else f"; printf '%s\\n' {quote(edit)}"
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
  if {_PROXMOX}; then proxmox-boot-tool refresh || exit; fi
  [ -n "$lines" ] || rm -f $saved
  sync
)"""


def edit_systemd_boot(name: str, words: str, owner: str) -> str:
    """Replace a parameter by `words` in Proxmox's one line. Once it has its old words again, it gets its old bytes."""
    return f"""(
  file={_CMDLINE}; saved=$file.bench-{owner}
  words() {{ tr -s ' \\t' '\\n\\n' < $1 | grep . | sort; }}
  line=$(head -n 1 $file | {_without(name)}) && [ -n "$line" ] || exit
  : > $file.bench-stale && {{ [ -e $saved ] || cp -p $file $saved; }} && cp -p $file $file.new || exit
  {{ printf '%s%s\\n' "$line" {quote(words and f" {words}")}; tail -n +2 $file; }} > $file.new || exit
  if [ "$(words $file.new)" = "$(words $saved)" ]; then rm $file.new; mv $saved $file; else mv $file.new $file; fi &&
    proxmox-boot-tool refresh && rm $file.bench-stale && sync
)"""


def _words(line: str) -> list[str]:
    return re.findall(r'(?:[^\s"]|"[^"]*")+', line.partition("\n")[0])


def _without(name: str) -> str:
    """A filter that drops a parameter from a line. To the kernel, `-` and `_` in a name are the same."""
    pattern = name.replace(".", "[.]").replace("_", "[-_]")
    return f"sed -E -e :a -e 's/(^|[[:blank:]]+){pattern}(=[^[:blank:]]*)?([[:blank:]]|$)/\\3/' -e ta"


def _grub_defaults(skip: str) -> str:
    return (
        f'. {_GRUB_DEFAULTS}; for file in {_GRUB_DEFAULTS}.d/*.cfg; do if [ -e "$file" ] && [ "$file" != "{skip}" ]; '
        'then . "$file" >/dev/null; fi; done; printf \'%s %s\' "$GRUB_CMDLINE_LINUX" "$GRUB_CMDLINE_LINUX_DEFAULT"'
    )
