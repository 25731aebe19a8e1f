"""System services."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from shlex import quote

from pydantic import RootModel, field_validator

from bench.hosts import Host
from bench.knobs import Change, Knob, Persistence, Reading, ReadResult, Setting, TunedOption, Unreadable
from bench.knobs.irq import disturbed_irqs
from bench.knobs.tuned import DAEMON, VERIFY, boot_findings, moved_by_profiles, stop_findings
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.model.records import SettingRecord
from bench.system.tuned import read_installation

RUNNING, STOPPED = "running", "stopped"
_STATES = {
    **dict.fromkeys((RUNNING, "started", "start", "active", "on", "true", "yes"), RUNNING),
    **dict.fromkeys((STOPPED, "stop", "inactive", "off", "false", "no"), STOPPED),
}
_CARRY_THE_LOGIN = {"ssh", "sshd", "networking", "network", "NetworkManager", "systemd-networkd", "openvswitch-switch"}
_USUAL = ("irqbalance", "tuned")
_SYSTEMD = "[ -d /run/systemd/system ]"


class ServiceArguments(RootModel[dict[str, str]]):
    @field_validator("root", mode="before")
    @classmethod
    def _spellings(cls, given: object) -> object:
        if not isinstance(given, dict) or not given:
            raise ValueError("Name services and their states, like {irqbalance: stopped}.")
        if (lower := {str(key).lower(): value for key, value in given.items()}).keys() == {"name", "state"}:
            given = {lower["name"]: lower["state"]}
        for name, state in given.items():
            if not re.fullmatch(r"\w[\w.@:-]*", str(name)):
                raise ValueError(f"'{name}' is not the name of a service. Write it like irqbalance.")
            if str(state).lower() not in _STATES:
                raise ValueError(f"{name} cannot be '{state}'. {did_you_mean(str(state), (RUNNING, STOPPED))}")
        return {str(name).removesuffix(".service"): _STATES[str(state).lower()] for name, state in given.items()}


class Service(Knob[ServiceArguments]):
    """Stop or start services, such as irqbalance and tuned.

    The states are `stopped` and `running`. It uses systemd, or /etc/init.d without it, and does not change what starts
    at boot. A service that is not installed counts as stopped. Where bench starts irqbalance, it also puts back the
    IRQs that irqbalance moved. Stopping tuned rolls back its whole profile: see [tuned.md](tuned.md).
    """

    name = "service"
    machine_wide = True
    gathers = True
    arguments = ServiceArguments
    example = "{irqbalance: stopped}"

    def find(self, host: Host, arguments: ServiceArguments) -> list[Change]:
        changes = []
        for name, state in arguments.root.items():
            if state == RUNNING and not _is_installed(host, name):
                raise BenchError(f"There is no service {name} to start. Install it, or check its name.")
            setting = Setting(self.name, f"service {name}", {"name": name}, drops_link=name in _CARRY_THE_LOGIN)
            changes.append(Change(setting, state))
        if "tuned" in arguments.root and (tuned := read_installation(host)):
            changes += moved_by_profiles(host, tuned)
        return changes + (disturbed_irqs(host) if arguments.root.get("irqbalance") == RUNNING else [])

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        commands = {setting: _either(*_asks_if_running(setting.where["name"])) for setting in settings}
        # systemctl says on stdout how a service is, and on stderr why it cannot tell.
        return {
            setting: Unreadable(it.reason)
            if "Failed" in it.stderr and not it.ok
            else Reading(RUNNING if it.ok else STOPPED)
            for setting, it in host.run_each(commands).items()
        }

    def write_command(self, setting: Setting, value: str) -> str:
        command = self.undo_command(setting, value)
        return f"{command} && {VERIFY}" if (setting, value) == (DAEMON, RUNNING) else command

    def undo_command(self, setting: Setting, value: str) -> str:
        name = quote(setting.where["name"])
        if value == RUNNING:
            # A run starts a service more often than systemd's limit on restarts allows.
            start = f"systemctl reset-failed {name} 2>/dev/null; systemctl start {name}"
            return _either(start, f"/etc/init.d/{name} start")
        unit, script = _asks_if_running(name)
        return _either(f"! {unit} || systemctl stop {name}", f"! {script} || /etc/init.d/{name} stop")

    def check_boot(self, host: Host, settings: Sequence[SettingRecord]) -> Iterable[Finding]:
        return boot_findings(host, settings)

    def is_layer(self, setting: Setting) -> bool:
        return setting == DAEMON

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        name = setting.where["name"]
        unit = name if name.endswith((".socket", ".timer")) else f"{name}.service"
        return Persistence(
            conflicts=unit if new == STOPPED else "",
            tuned=[TunedOption("main", "include", "")] if (setting, new) == (DAEMON, STOPPED) else [],
            needs_unit=True,
            is_tuned=setting == DAEMON,
        )

    def check(self, host: Host, arguments: ServiceArguments, run_seconds: float) -> list[Finding]:
        findings = list(stop_findings(host)) if arguments.root.get("tuned") == STOPPED else []
        # A misspelt service would pass as stopped.
        return findings + [
            Finding(f"There is no service {name}, so it counts as stopped. Did you mean '{near[0]}'?")
            for name in arguments.root
            if name not in _USUAL
            and (near := get_close_matches(name.lower(), _USUAL))
            and not _is_installed(host, name)
        ]


def _is_installed(host: Host, name: str) -> bool:
    return host.run(_either(f"systemctl cat {name}", f"[ -x /etc/init.d/{name} ]"), check=False).ok


def _asks_if_running(name: str) -> tuple[str, str]:
    """Two commands that succeed if the service runs: one for systemd, and one for /etc/init.d."""
    return f"systemctl is-active {name} | grep -qE '^(activ|reload)'", f"/etc/init.d/{name} status >/dev/null 2>&1"


def _either(with_systemd: str, without: str) -> str:
    return f"if {_SYSTEMD}; then\n  {with_systemd}\nelse\n  {without}\nfi"
