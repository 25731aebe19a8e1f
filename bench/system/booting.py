"""How a host boots, whichever loader it has: its kernel command line, and the kernel that comes next."""

from __future__ import annotations

from functools import cache

from bench.hosts import Host
from bench.model.findings import Finding
from bench.model.registry import platform_parts
from bench.system.boot_loader import BootLines, BootLoader, newest, releases_in, words_of
from bench.system.grub import Grub
from bench.system.loader_entries import Grubby, SystemdBoot

UNKNOWN = "unknown"


@cache
def all_boot_loaders() -> dict[str, BootLoader]:
    """A platform's goes first, since it manages one of the others."""
    loaders = (*platform_parts(BootLoader, "boot_loader"), Grub(), SystemdBoot(), Grubby())
    return {loader.name: loader for loader in loaders}


def read_boot_lines(host: Host) -> BootLines:
    loaders = all_boot_loaders().values()
    done = host.run_many(["cat /proc/cmdline", *(command for loader in loaders for command in loader.commands)])
    running = words_of(done["cat /proc/cmdline"].stdout)
    found = (loader.read(running, [done[command] for command in loader.commands]) for loader in loaders)
    return next(filter(None, found), BootLines(UNKNOWN, running, running, running, running))


def next_kernel_finding(host: Host) -> Finding | None:
    """For a host that is to boot. Another kernel's effect would be credited to the steps, and no restore undoes it."""
    commands = ["uname -r", "cat /proc/cmdline", "ls /boot/vmlinu[xz]-*"]
    release, line, files = (each.stdout.strip() for each in host.run_many(commands).values())
    answers = (loader.next_boot(host, words_of(line), release) for loader in all_boot_loaders().values())
    if coming := next(filter(None, answers), None):
        if other := next((each for each in coming.releases if each != release), None):
            text = f"{host.name} runs Linux {release} but would boot {other}, and the steps would be credited with that"
            return Finding(f"{text}. Reboot it first, or {coming.remedy}.", blocks=True)
    elif (latest := newest([release, *releases_in(files)])) != release:
        return Finding(
            f"{host.name} runs Linux {release} and has {latest} too. bench cannot read which it boots next, "
            "and ends the run if the kernel changes. Reboot it first, unless you know that it will not."
        )
    return None
