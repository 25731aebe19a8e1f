"""Guest halt polling: the cpuidle driver, and its governor."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from bench.hosts import Host
from bench.knobs import Change, Knob, Reading, Setting
from bench.knobs.kernel_cmdline import CmdlineArguments, KernelCmdline
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.system.booting import UNKNOWN, read_boot_lines
from bench.system.topology import CPU

CPUIDLE = f"{CPU}/cpuidle"
HALTPOLL = "haltpoll"
_MODULE = "cpuidle-haltpoll"
_FORCE = "cpuidle_haltpoll.force=1"
_AT_BOOT = CmdlineArguments.model_validate(_FORCE)
_DRIVER = Setting("halt_polling", f"{CPUIDLE}/current_driver")
_GOVERNOR = Setting("halt_polling", f"{CPUIDLE}/current_governor")


class HaltPolling(Knob[Arguments]):
    """Have a KVM guest's idle vCPUs poll for a while before they halt.

    That saves the wake-up through the host. It loads the cpuidle-haltpoll driver and selects the haltpoll governor.
    The module is unloaded only if bench loaded it. Where the driver is built into the kernel (Debian 13, RHEL 9 and
    10, Fedora), it starts only at boot: the knob then adds the kernel parameter `cpuidle_haltpoll.force=1`, as
    `kernel_cmdline` does, and reboots the guest.
    """

    name = "halt_polling"
    arguments = Arguments
    example = "{}"
    stored_forms: ClassVar = {"key": r"[\w/]+"}

    def find(self, host: Host, arguments: Arguments) -> Sequence[Change]:
        driver = KernelCmdline().find(host, _AT_BOOT) if _starts_at_boot(host) else [Change(_DRIVER, HALTPOLL)]
        return [*driver, Change(_GOVERNOR, HALTPOLL)]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        files = host.read_all(*(setting.key for setting in settings))
        return {setting: Reading(files[setting.key].strip()) for setting in settings if setting.key in files}

    def write_command(self, setting: Setting, value: str) -> str:
        if setting == _GOVERNOR:
            return f"echo {shlex.quote(value)} > {setting.key}"
        if value == HALTPOLL:
            return f"modprobe {_MODULE} force=1"
        return f'[ "$(cat {setting.key})" != {HALTPOLL} ] || modprobe -r {_MODULE}'

    def check(self, host: Host, arguments: Arguments, run_seconds: float) -> Iterator[Finding]:
        values = {setting: each.configured for setting, each in self.read(host, [_DRIVER, _GOVERNOR]).items()}
        if values.get(_DRIVER) != HALTPOLL:
            if _starts_at_boot(host):
                yield Finding(
                    f"{host.name} has the halt polling driver built in, which starts only at boot. "
                    f"So this step reboots {host.name}, with {_FORCE}."
                )
                yield from KernelCmdline().check(host, _AT_BOOT, run_seconds)
        elif values.get(_GOVERNOR) == HALTPOLL:
            yield Finding(
                f"{host.name} uses halt polling already: it is part of the baseline, and its step adds nothing."
            )
        else:
            yield Finding(
                f"{host.name} runs the haltpoll driver under the governor {values.get(_GOVERNOR)}. The driver turns "
                "off the host's own polling for this VM, so the baseline may be slower than a stock VM, and this "
                "step's gain too large. Boot the guest without that driver."
            )


def _starts_at_boot(host: Host) -> bool:
    """Whether it takes the kernel parameter. Raises where the guest can have no halt polling."""

    def refusal(obstacle: str) -> BenchError:
        return BenchError(f"{host.name} has no halt polling: {obstacle}, or leave out its step with --skip.")

    files = host.read_all(_DRIVER.key, _GOVERNOR.key, f"{CPUIDLE}/available_governors", "/proc/cmdline")
    driver, line = files.get(_DRIVER.key, "none").strip(), files.get("/proc/cmdline", "")
    if HALTPOLL not in files.get(f"{CPUIDLE}/available_governors", "").split() or _GOVERNOR.key not in files:
        raise refusal(
            "its kernel offers no haltpoll governor, which takes KVM and CONFIG_CPU_IDLE_GOV_HALTPOLL (Debian 12's "
            "kernel lacks it). Use a guest whose kernel has it, such as Ubuntu or Debian 13"
        )
    module = host.run(["modinfo", "-F", "filename", _MODULE], check=False)
    is_built_in, is_forced = "(builtin)" in module.stdout, _FORCE in line.split()
    if driver == HALTPOLL:
        return is_built_in and is_forced
    if driver != "none":
        raise refusal(f"the idle driver {driver} is in its way. Boot the guest without that driver")
    if option := re.search(r"(?<!\S)idle=\S+", line):
        raise refusal(f"{option[0]} on its kernel command line rules it out. Boot the guest without that")
    if not module.ok:
        raise refusal(
            f"its kernel has no module {_MODULE}. Install it (on Ubuntu, linux-modules-extra for this kernel)"
        )
    if is_built_in and is_forced:
        raise refusal(f"it booted with {_FORCE}, yet the driver did not start. See why in its `dmesg`")
    if is_built_in and read_boot_lines(host).loader == UNKNOWN:
        raise refusal(
            f"the driver is built into its kernel and starts only at boot, with {_FORCE}, but bench cannot edit its "
            "boot loader. Use a guest that boots by GRUB or systemd-boot"
        )
    return is_built_in
