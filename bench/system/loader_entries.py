"""The boot loaders that keep one entry file for each kernel: systemd-boot, and GRUB under grubby."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from shlex import quote
from typing import ClassVar

from bench.hosts import Completed, Host
from bench.system.boot_loader import (
    BootLines,
    BootLoader,
    NextBoot,
    booted_by_grub,
    drop_filter,
    name_of,
    name_pattern,
    releases_in,
    words_of,
)

_CMDLINE = "/etc/kernel/cmdline"  # a new kernel's entry gets this line
_NOTES = "/etc/kernel/bench-"
_LOADER_INFO = "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


def _commands(listing: str) -> tuple[str, ...]:
    return listing, f"cat {_NOTES}run/base", f"cat {_NOTES}run/edits", f"[ -e {_NOTES}run/unfinished ]"


class _EntryLoader(BootLoader):
    """Its files are edited in place, so a folder keeps their copies, the listing from before, and the edits."""

    files: ClassVar[str]  # shell text that prints the name of each file that an edit may change

    @abstractmethod
    def default_words(self, listing: str) -> list[str] | None:
        """The default entry's command line, from the output of the first of `commands`."""

    @abstractmethod
    def change(self, name: str, words: str) -> str:
        """Shell text that replaces the parameter in all `$files`. It may call `replace FILE`, with the new text."""

    def read(self, running: list[str], results: Sequence[Completed]) -> BootLines | None:
        listing, before, edits, unfinished = results
        if (installed := self.default_words(listing.stdout)) is None:
            return None
        base = self.default_words(before.stdout) or installed
        edited = base
        for name, *words in map(str.split, edits.stdout.splitlines()):
            edited = [*(word for word in edited if name_of(word) != name), *words]
        return BootLines(self.name, base, edited, None if unfinished.ok else installed, running)

    def edit(self, name: str, words: str, owner: str, *, as_found: bool) -> str:
        """After the last undo, each file gets its old bytes, unless someone else has changed it meanwhile."""
        add = "" if as_found else f"; echo {quote(f'{name} {words}')}"
        return f"""(
  notes={_NOTES}{owner}
  edits=$(grep -sv {quote(f"^{name_pattern(name)} ")} $notes/edits{add})
  [ -n "$edits" ] || [ -e $notes ] || exit 0
  list() {{
    {self.files}
  }}
  files=$(list)
  copy() {{ printf %s "$notes/$(printf %s "$1" | tr / _)"; }}
  replace() {{ cp -a "$1" "$1.new" && cat > "$1.new" && sync "$1.new" && mv "$1.new" "$1"; }}
  IFS='
'
  if [ ! -e $notes/base ]; then
    mkdir -p -m 700 $notes || exit
    for file in $files; do cat "$file" > "$(copy "$file")" || exit; done
    ({self.commands[0]}) > $notes/base.new && sync && mv $notes/base.new $notes/base || exit
  fi
  for file in $files; do
    saved=$(copy "$file")
    if [ -e "$saved.sum" ] && [ "$(cksum < "$file")" != "$(cat "$saved.sum")" ]; then rm -f "$saved" "$saved.made"; fi
    rm -f "$saved.sum"
  done
  : > $notes/unfinished && printf '%s\\n' "$edits" | sed '/^$/d' > $notes/edits && sync || exit
  {self.change(name, words)} || exit
  for file in $(list); do
    saved=$(copy "$file")
    printf '%s\\n' "$files" | grep -qxF "$file" || : > "$saved.made"
    if [ -n "$edits" ]; then cksum < "$file" > "$saved.sum"
    elif [ -e "$saved.made" ]; then rm "$file"
    elif [ -e "$saved" ]; then replace "$file" < "$saved"; fi || exit
  done
  sync
  if [ -n "$edits" ]; then rm $notes/unfinished; else rm $notes/base && rm -r $notes; fi && sync
)"""


class SystemdBoot(_EntryLoader):
    name = "bootctl"  # `systemd-boot` stands for Proxmox's
    title = "systemd-boot with entry files"
    commands = _commands(f"tr -d '\\0' < {_LOADER_INFO} | grep -q systemd-boot && SYSTEMD_COLORS=0 bootctl list")
    # The entries of another system on the same partition name another root.
    files = f"""root=$(tr ' ' '\\n' < /proc/cmdline | grep -m 1 ^root=)
    SYSTEMD_COLORS=0 bootctl list | sed -n 's|^ *source: \\(/.*[.]conf\\).*|\\1|p' | while read -r file; do
      if [ -z "$root" ] || tr ' \\t' '\\n\\n' < "$file" | grep -qxF "$root"; then echo "$file"; fi
    done
    [ ! -e {_CMDLINE} ] || readlink -f {_CMDLINE}"""

    def default_words(self, listing: str) -> list[str] | None:
        options = re.search(r"^ *options: (.*(?:\n {14}.*)*)", self._default_entry(listing), re.MULTILINE)
        return words_of(options[1].replace("\n", " ")) if options else None

    def change(self, name: str, words: str) -> str:
        """The new words end the last line of options, of which an entry may have several."""
        return f"""for file in $files; do
    case $file in *.conf) lines='^[[:blank:]]*options' ;; *) lines='^[[:blank:]]*[^#[:blank:]]' ;; esac
    last=$(grep -n "$lines" "$file" | tail -n 1 | cut -d : -f 1)
    [ -n "$last" ] || continue
    text=$({drop_filter(name, lines="lines")} "$file" | sed "$last"{quote(f"s|$|{words and f' {words}'}|")})
    [ -n "$text" ] && printf '%s\\n' "$text" | replace "$file" || exit
  done"""

    def next_boot(self, host: Host, running: list[str], release: str) -> NextBoot | None:
        entry = self._default_entry(host.run(self.commands[0], check=False).stdout)
        # openSUSE's entries have a snapshot's number before the release, and OSTree's only a number.
        releases = re.findall(r"^ *version: (?:[0-9]+@)?([0-9]+\.[0-9]\S*)", entry, re.MULTILINE) or releases_in(entry)
        return NextBoot(releases, "run `bootctl set-default @current`") if releases else None

    def _default_entry(self, listing: str) -> str:
        """Empty for a unified kernel image, whose command line is sealed in, and whose version is not the kernel's."""
        entries = (each for each in listing.split("\n\n") if re.search(r"^ *title: .*\(default\)", each, re.MULTILINE))
        return next((each for each in entries if re.search(r"^ *source: /.*\.conf", each, re.MULTILINE)), "")


class Grubby(_EntryLoader):
    name = "grubby"
    title = "GRUB with grubby"
    commands = _commands("grep -q BOOT_IMAGE= /proc/cmdline && grubby --info=DEFAULT")
    files = f"""for file in /boot/loader/entries/*.conf /boot/grub2/grubenv /etc/default/grub {_CMDLINE}; do
      [ ! -e "$file" ] || readlink -f "$file"
    done"""

    def default_words(self, listing: str) -> list[str] | None:
        arguments = re.search(r'^args="(.*)"$', listing, re.MULTILINE)
        # A variable that is not set, such as $tuned_params, is listed by its name.
        return [word for word in words_of(arguments[1]) if not word.startswith("$")] if arguments else None

    def change(self, name: str, words: str) -> str:
        """grubby knows a parameter only as it is spelt. It makes /etc/kernel/cmdline if that is missing."""
        spellings = f"""tr ' "' '\\n\\n' | cut -d = -f 1 | grep -x {quote(name_pattern(name))} | sort -u"""
        return f"""old=$(grubby --info=ALL | {spellings})
  grubby --update-kernel=ALL --remove-args="$(echo $old)" --args={quote(words)}"""

    def next_boot(self, host: Host, running: list[str], release: str) -> NextBoot | None:
        commands = ["grubby --info=DEFAULT", "grubby --info=ALL", "cat /boot/grub2/grubenv"]
        default, entries, variables = (each.stdout for each in host.run_many(commands).values())
        if not (booted_by_grub(running) and (releases := releases_in(default)[:1])):
            return None
        if once := re.search(r"^next_entry=(.+)", variables, re.MULTILINE):
            naming = re.compile(rf'^(index|title|id)="?{re.escape(once[1])}"?$', re.MULTILINE)
            releases += releases_in("".join(filter(naming.search, re.split(r"(?m)^(?=index=)", entries))))
        return NextBoot(releases, f"run `grubby --set-default /boot/vmlinuz-{release}`")
