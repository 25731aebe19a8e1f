"""What the knobs built on ethtool share: options under ethtool's own names, on the ports behind an interface."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from shlex import join, quote
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, model_validator

from bench.hosts import Completed, Host
from bench.knobs import Change, Knob, Persistence, Reading, Setting, TunedOption
from bench.model.arguments import Arguments, Interfaces
from bench.model.errors import BenchError
from bench.model.quantities import parse_switch
from bench.system.nic_queues import carrying_ports
from bench.system.nics import NET
from bench.system.programs import require_program

ON, OFF = "on", "off"
# By ethtool's letter: the key of tuned's [net], and the options that it can read back. Coalescing is not among them.
_IN_TUNED = {
    "g": ("ring", ("rx", "tx")),
    "l": ("channels", ("combined",)),
    "k": ("features", ("gro", "gso", "lro", "rx", "rxvlan", "txvlan", "ntuple", "rxhash")),
}


def switch(text: str) -> str:
    return ON if parse_switch(text) else OFF


class EthtoolArguments(Arguments):
    """`interface`, and any of ethtool's options."""

    model_config = ConfigDict(extra="allow", frozen=True)
    interface: Interfaces

    @classmethod
    def option(cls, name: str, value: str) -> tuple[str, str]:
        """An option and its value as ethtool prints them. Raises ValueError."""
        raise NotImplementedError

    @property
    def options(self) -> dict[str, str]:
        options = {}
        for typed, given in (self.model_extra or {}).items():
            if isinstance(given, list | dict) or given is None:
                raise ValueError(f"{typed} takes one value. To try several, make a variant of each.")
            name, value = self.option(typed.lower().replace("_", "-"), str(given).strip().lower())
            if name in options:
                raise ValueError(f"{name} is given twice, once as '{typed}'. Keep one.")
            options[name] = value
        return options

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.options:
            raise ValueError("Nothing is set. Give at least one of ethtool's options beside `interface`.")
        return self


def whole_number(name: str, value: str) -> str:
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise ValueError(f"{name} must be a whole number, not '{value}'.")
    return str(int(value))


class EthtoolKnob(Knob[Any]):
    letter: ClassVar[str]  # ethtool reads with it in lower case, and writes with it in upper case
    label: ClassVar[str] = ""  # between port and option in a key, where the option alone would be ambiguous
    drops_link: ClassVar[bool] = False
    gathers = True

    @abstractmethod
    def changes(self, host: Host, port: str, shown: Completed, options: Mapping[str, str]) -> list[Change]:
        """The changes on one port, given what ethtool showed of it."""

    @abstractmethod
    def readings(self, shown: str, options: Sequence[str]) -> Mapping[str, Reading]:
        """Those of the options that have a value in ethtool's output."""

    def find(self, host: Host, arguments: EthtoolArguments) -> list[Change]:
        ports = carrying_ports(host, *arguments.interface)
        require_program(host, "ethtool")
        shown = host.run_each({port: self._show(port) for port in ports})
        return [it for port in ports for it in self.changes(host, port, shown[port], arguments.options)]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        by_port: dict[str, dict[str, Setting]] = {}
        for setting in settings:
            by_port.setdefault(setting.where["port"], {})[setting.where["option"]] = setting
        exists = {port: f"[ -e {quote(f'{NET}/{port}')} ]" for port in by_port}
        done = host.run_many([*exists.values(), *map(self._show, by_port)])
        found: dict[Setting, Reading] = {}
        for port, own in by_port.items():
            if done[exists[port]].ok:
                shown = done[self._show(port)]
                if not shown.ok and "not supported" not in shown.stderr:
                    raise BenchError(f"`{self._show(port)}` failed: {shown.reason}")
                found |= {own[option]: reading for option, reading in self.readings(shown.stdout, list(own)).items()}
        return found

    def write_command(self, setting: Setting, value: str) -> str:
        return self.set_command(setting.where["port"], setting.where["option"], value)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        port, option = setting.where["port"], setting.where["option"]
        key, known = _IN_TUNED.get(self.letter, ("", ()))
        if option not in known or old == new:  # tuned's verification fails for a feature that the driver has fixed
            return Persistence()
        # With `dynamic`, tuned slows an idle link down.
        lines = {"dynamic": "false", key: f"{option} {new}"}
        return Persistence(tuned=[TunedOption("net", *line, port) for line in lines.items()])

    def set_command(self, port: str, *words: str) -> str:
        command = join(["ethtool", f"-{self.letter.upper()}", port, *words])
        return f"{command} || [ $? = 80 ]"  # 80: an old ethtool found nothing to change

    def setting(self, port: str, option: str, **more: str) -> Setting:
        key = " ".join(filter(None, (port, self.label, option)))
        return Setting(self.name, key, {"port": port, "option": option, **more}, drops_link=self.drops_link)

    def _show(self, port: str) -> str:
        return f"ethtool -{self.letter} {quote(port)}"
