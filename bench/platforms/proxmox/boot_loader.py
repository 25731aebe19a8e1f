"""systemd-boot under `proxmox-boot-tool`, which keeps the kernel command line in one file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from shlex import quote

from bench.hosts import Completed, Host
from bench.model.findings import Finding
from bench.system.boot_loader import BootLines, BootLoader, NextBoot, booted_by_grub, drop_filter, newest, words_of
from bench.system.grub import Grub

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

    def next_boot(self, host: Host, running: list[str], release: str) -> NextBoot | None:
        """Where the tool fills the ESPs, it chooses for GRUB too. Elsewhere it writes its pin into GRUB's own menu."""
        listing, in_use = host.run_many(["proxmox-boot-tool kernel list", _IN_USE]).values()
        if not listing.ok:
            return None
        remedy = f"run `proxmox-boot-tool kernel pin {release}`"
        if not in_use.ok:
            coming = Grub().next_boot(host, running, release)
            return coming and NextBoot(coming.releases, remedy)
        pins = dict(re.findall(r"^(Pinned kernel|Kernel pinned on next-boot):\n(\S+)", listing.stdout, re.MULTILINE))
        if "Kernel pinned on next-boot" in pins:
            remedy = f"run `proxmox-boot-tool kernel unpin --next-boot` and {remedy}"
        default = pins.get("Pinned kernel") or newest(re.findall(r"^[0-9]\S*", listing.stdout, re.MULTILINE))
        return NextBoot([*pins.values(), default], f"{remedy} and `{self.tool}`") if default else None

    def faults(self, host: Host) -> Iterator[Finding]:
        """The refresh skips an ESP that it cannot use, and succeeds all the same."""
        status = host.run(f"{_IN_USE} && proxmox-boot-tool status", check=False)
        for why in re.findall(r"^(?:WARN: )?(.*?) ?- skipping$", status.stderr, re.MULTILINE):
            # A disk that was replaced stays in the list, and nothing boots from it.
            harmless = "does not exist" in why and " is configured with: " in status.stdout
            yield Finding(
                f"{host.name}: `{self.tool}` would skip an EFI system partition ({why}), and a boot from that one "
                "would miss the change. Mend what `proxmox-boot-tool status` shows.",
                blocks=not harmless,
            )
