"""Guest halt polling: the cpuidle driver, and its governor."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from bench.hosts import Host
from bench.knobs import Change, Knob, Reading, Setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding

CPUIDLE = "/sys/devices/system/cpu/cpuidle"
HALTPOLL = "haltpoll"
_MODULE = "cpuidle-haltpoll"
_DRIVER = Setting("halt_polling", f"{CPUIDLE}/current_driver")
_GOVERNOR = Setting("halt_polling", f"{CPUIDLE}/current_governor")


class HaltPolling(Knob[Arguments]):
    """Have a KVM guest's idle vCPUs poll for a while before they halt.

    That saves the wake-up through the host. It loads the cpuidle-haltpoll driver and selects the haltpoll governor.
    The module is unloaded only if bench loaded it.
    """

    name = "halt_polling"
    arguments = Arguments
    example = "{}"
    stored_forms: ClassVar = {"key": r"[\w/]+"}

    def find(self, host: Host, arguments: Arguments) -> Sequence[Change]:
        if obstacle := _obstacle(host):
            raise BenchError(f"{host.name} has no halt polling: {obstacle}, or leave out its step with --skip.")
        return [Change(_DRIVER, HALTPOLL), Change(_GOVERNOR, HALTPOLL)]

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
        if [reading.configured for reading in self.read(host, [_DRIVER, _GOVERNOR]).values()] == [HALTPOLL] * 2:
            yield Finding(
                f"{host.name} uses halt polling already: it is part of the baseline, and its step adds nothing."
            )


def _obstacle(host: Host) -> str | None:
    files = host.read_all(_DRIVER.key, _GOVERNOR.key, f"{CPUIDLE}/available_governors", "/proc/cmdline")
    driver = files.get(_DRIVER.key, "none").strip()
    if HALTPOLL not in files.get(f"{CPUIDLE}/available_governors", "").split() or _GOVERNOR.key not in files:
        return (
            "its kernel offers no haltpoll governor, which takes KVM and CONFIG_CPU_IDLE_GOV_HALTPOLL (Debian 12's "
            "kernel lacks it). Use a guest whose kernel has it, such as Ubuntu"
        )
    if driver == HALTPOLL:
        return None
    if driver != "none":
        return f"the idle driver {driver} is in its way. Boot the guest without that driver"
    if option := re.search(r"(?<!\S)idle=\S+", files.get("/proc/cmdline", "")):
        return f"{option[0]} on its kernel command line rules it out. Boot the guest without that"
    module = host.run(["modinfo", "-F", "filename", _MODULE], check=False)
    if "(builtin)" in module.stdout:
        return (
            "the driver is built into its kernel, and starts only at boot. Boot the guest with "
            "cpuidle_haltpoll.force=1 cpuidle.governor=menu, so that bench can switch the governor"
        )
    if not module.ok:
        return f"its kernel has no module {_MODULE}. Install it (on Ubuntu, linux-modules-extra for this kernel)"
    return None
