"""Interrupt coalescing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.hosts import Completed, Host
from bench.knobs import Change, Reading, Setting
from bench.knobs.ethtool import OFF, ON, EthtoolArguments, EthtoolKnob, switch, whole_number
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.system.ethtool import parse_coalescing
from bench.system.moderation import quirk_of, resets_link
from bench.system.nics import driver_of

_MODES = ("adaptive-rx", "adaptive-tx", "cqe-mode-rx", "cqe-mode-tx")
_NUMBERS = (
    *(
        f"{direction}-{unit}{kind}"
        for kind in ("", "-irq", "-low", "-high")
        for direction in ("rx", "tx")
        for unit in ("usecs", "frames")
    ),
    *("stats-block-usecs", "sample-interval", "pkt-rate-low", "pkt-rate-high"),
    *("tx-aggr-max-bytes", "tx-aggr-max-frames", "tx-aggr-time-usecs"),
)
_TIMES = ("rx-usecs", "tx-usecs")
# The numbers that a driver resets with a direction's modes, and owns while that direction is adaptive.
_ADAPTED = {f"{direction}-{unit}": direction for direction in ("rx", "tx") for unit in ("usecs", "frames")}


class CoalesceArguments(EthtoolArguments):
    @classmethod
    def option(cls, name: str, value: str) -> tuple[str, str]:
        name = name.replace("-frame-", "-frames-")
        if name not in (*_MODES, *_NUMBERS):
            raise ValueError(f"`ethtool -C` has no option '{name}'. {did_you_mean(name, (*_MODES, *_NUMBERS))}")
        return name, switch(value) if name in _MODES else whole_number(name, value)


class NicCoalesce(EthtoolKnob):
    """Set interrupt coalescing, with the options of `ethtool -C`.

    Modes (`adaptive-rx`, `cqe-mode-rx`) are written before numbers (`rx-usecs`, `rx-frames`), since drivers reset the
    numbers with the mode; these are put back too. While a direction is adaptive its numbers are the driver's, and may
    differ after the run. Turning off a mode that the NIC lacks is already satisfied.

    The plan knows the ways of Intel's drivers with `rx-usecs` and `tx-usecs`. It refuses a value that would be rounded
    or turned down, and warns of one that is a mode and not a time, as 1 is on ixgbe, igb, igc and e1000e. On ixgbe, 0
    and 2 to 9 reset the NIC, which needs `--allow restarts`.
    """

    name = "nic_coalesce"
    arguments = CoalesceArguments
    example = "{interface: $nic, adaptive-rx: off, rx-usecs: 10}"
    letter = "c"

    def changes(self, host: Host, port: str, shown: Completed, options: Mapping[str, str]) -> list[Change]:
        present = parse_coalescing(shown.stdout)
        for name, value in options.items():
            if name not in present and value != OFF:
                remedy = f"It has {', '.join(present)}." if present else "It has no coalescing: skip this step."
                raise BenchError(f"{port} does not support {name}. {remedy}")
        changes = [Change(self.setting(port, mode), options[mode]) for mode in _MODES if mode in options]
        switched = {mode[-2:] for mode in _MODES if mode in options and mode in present}
        for name in _NUMBERS:
            if name in options or (name in present and _ADAPTED.get(name) in switched):
                mode = f"adaptive-{_ADAPTED.get(name)}"
                more = {"mode": mode} if mode in options and mode in present else {}
                setting = self.setting(port, name, **more)
                if name in _TIMES and name in options:
                    driver, values = driver_of(host, port), (present.get(name, ""), options[name])
                    resets = any(resets_link(driver, int(each)) for each in values if each.isdecimal())
                    setting = replace(setting, drops_link=resets)
                changes.append(Change(setting, options.get(name)))
        return changes

    def readings(self, shown: str, options: Sequence[str]) -> dict[str, Reading]:
        values = dict.fromkeys(_MODES, OFF) | parse_coalescing(shown)
        adapted = {name for name, direction in _ADAPTED.items() if values[f"adaptive-{direction}"] == ON}
        return {
            name: Reading(values[name], owner="adaptive coalescing" if name in adapted else "")
            for name in options
            if name in values
        }

    def write_command(self, setting: Setting, value: str) -> str:
        port, option = setting.where["port"], setting.where["option"]
        write = super().write_command(setting, value)
        if option in _MODES and value == OFF:
            label = "Adaptive" if option.startswith("adaptive") else "CQE mode"
            return f"if {self._is_on(port, label, option)}; then {write}; fi"
        if mode := setting.where.get("mode"):
            # Intel's drivers refuse a number while they adapt, yet keep it for when they no longer do.
            pause = f"{self.set_command(port, mode, OFF, option, value)}; {self.set_command(port, mode, ON)}"
            return f"{write} || {{ {self._is_on(port, 'Adaptive', mode)} && {{ {pause}; }}; }}"
        return write

    def check(self, host: Host, arguments: CoalesceArguments, run_seconds: float) -> list[Finding]:
        settings = [change.setting for change in self.find(host, arguments) if change.value is not None]
        findings = []
        for setting, reading in self.read(host, settings).items():
            mode = f"adaptive-{_ADAPTED.get(setting.where['option'])}"
            if reading.owner and arguments.options.get(mode) != OFF:
                findings.append(Finding(f"{setting.key} has no effect while {mode} is on. Add `{mode}: off`."))
        for setting in (each for each in settings if each.where["option"] in _TIMES):
            driver = driver_of(host, setting.where["port"])
            if quirk := quirk_of(driver, int(arguments.options[setting.where["option"]])):
                findings.append(Finding(f"{host.name}: {setting.key}: {driver} {quirk.text}.", blocks=quirk.fails))
        return findings

    def _is_on(self, port: str, label: str, mode: str) -> str:
        return f"{self._show(port)} 2>/dev/null | grep -q '^{label}.* {mode[-2:].upper()}: on'"
