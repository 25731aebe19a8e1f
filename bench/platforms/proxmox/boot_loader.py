"""systemd-boot under `proxmox-boot-tool`, which keeps the kernel command line in one file."""

from __future__ import annotations

from collections.abc import Sequence
from shlex import quote

from bench.hosts import Completed
from bench.system.boot_loader import BootLines, BootLoader, booted_by_grub, drop_filter, words_of

_CMDLINE = "/etc/kernel/cmdline"
_IN_USE = "[ -s /etc/kernel/proxmox-boot-uuids ]"


class ProxmoxBootTool(BootLoader):
    name = "systemd-boot"
    title = "proxmox-boot-tool"
    tool = "proxmox-boot-tool refresh"
    commands = (
        f"{_IN_USE} && command -v proxmox-boot-tool >/dev/null && cat {_CMDLINE}",
        f"cat {_CMDLINE}.bench-run",
        f"[ -e {_CMDLINE}.bench-stale ]",
    )
    after_grub = f"if {_IN_USE}; then {tool} || exit; fi"

    def read(self, running: list[str], results: Sequence[Completed]) -> BootLines | None:
        present, saved, stale = results
        if booted_by_grub(running) or not present.ok:
            return None
        edited = words_of(present.stdout)
        base = words_of(saved.stdout) if saved.ok else edited
        return BootLines(self.name, base, edited, None if stale.ok else edited, running)

    def edit(self, name: str, words: str, owner: str, *, as_found: bool) -> str:
        """Once the file has its old words again, it gets its old bytes."""
        return f"""(
  file={_CMDLINE}; saved=$file.bench-{owner}
  words() {{ tr -s ' \\t' '\\n\\n' < $1 | grep . | sort; }}
  line=$(head -n 1 $file | {drop_filter(name)}) && [ -n "$line" ] || exit
  : > $file.bench-stale && {{ [ -e $saved ] || cp -p $file $saved; }} && cp -p $file $file.new || exit
  {{ printf '%s%s\\n' "$line" {quote(words and f" {words}")}; tail -n +2 $file; }} > $file.new || exit
  if [ "$(words $file.new)" = "$(words $saved)" ]; then rm $file.new; mv $saved $file; else mv $file.new $file; fi &&
    proxmox-boot-tool refresh && rm $file.bench-stale && sync
)"""
