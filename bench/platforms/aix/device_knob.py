"""An attribute of an AIX device. An Ethernet adapter takes a change only while its interfaces are detached."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from shlex import join, quote
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from bench.hosts import Host
from bench.knobs import Change, Knob, Reading, Setting
from bench.model.arguments import Arguments
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.platforms.aix import devices as aix
from bench.platforms.aix.parsing import Address, Route

_NOT_BACK = "its interface is not as it was"
_OLD_SUFFIX = f" but {_NOT_BACK}"  # release 0.1.0 stored this problem as part of the value
_PAIR = re.compile(r"tx([0-9]{1,4})-rx([0-9]{1,4})")


def queue_pair(text: str) -> dict[str, str]:
    if not (pair := _PAIR.fullmatch(text.lower())):
        raise ValueError(f"{text[:40]!r} is not a pair of queue counts. Write it like tx12-rx4.")
    return {"queues_tx": str(int(pair[1])), "queues_rx": str(int(pair[2]))}


class DeviceArguments(Arguments):
    model_config = ConfigDict(extra="allow", frozen=True)
    device: str = Field(pattern=r"^[A-Za-z]\w{0,30}$", description="The device, such as an adapter `entN`.")
    queues: str = Field("", description="Short for `queues_tx` and `queues_rx`: `tx12-rx4`.")

    @property
    def interface(self) -> list[str]:
        """For telemetry."""
        return aix.interfaces_of(self.device)[:1]

    @property
    def attributes(self) -> dict[str, str]:
        attributes = queue_pair(self.queues) if self.queues else {}
        for name, value in (self.model_extra or {}).items():
            if name in attributes:
                raise ValueError(f"{name} is given twice, once in `queues`. Keep one.")
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or not re.fullmatch(
                r"[\w.,:/+-]+", str(value), re.ASCII
            ):
                raise ValueError(f"{name[:40]!r} must be an attribute's name, with one word as its value.")
            attributes[name] = str(value)
        return attributes

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if re.fullmatch("e[nt][0-9]+|inet0", self.device):
            raise ValueError(f"{self.device} is no adapter, and changing it could cut the login. Name an entN.")
        if not self.attributes:
            raise ValueError("Nothing is set. Give at least one attribute beside `device`, like queues_rx: 4.")
        return self


class AixDevice(Knob[DeviceArguments]):
    """Set attributes of an AIX device with chdev, under the names that `lsattr -El` shows.

    The device says which values it allows. For an Ethernet adapter, the interfaces are detached and brought back with
    their addresses, routes, MTU and TCP options, by a script that finishes even if SSH drops. It refuses the adapter
    that carries bench's own login, one inside an EtherChannel or under a VLAN, and a VIOS. It has been tested against
    stand-ins only, never on a real AIX.
    """

    name = "aix_device"
    arguments = DeviceArguments
    example = "{device: $adapter, queues_rx: 4, queues_tx: 12}"
    lasts = True
    stored_forms: ClassVar = {"attached": r'([][{}:, ]|true|false|"([\w:][\w.:/%]*)?")*'}  # JSON of plain words

    def find(self, host: Host, arguments: DeviceArguments) -> list[Change]:
        aix.require_aix(host)
        device, attributes = arguments.device, arguments.attributes
        for name, allowed in aix.allowed_values(host, device, list(attributes)).items():
            if attributes[name] not in allowed:
                raise BenchError(f"{host.name}: {device} does not allow {name} = {attributes[name]}. It has {allowed}.")
        where, interfaces = {"device": device}, aix.interfaces_of(device)
        if interfaces:
            network = aix.read_network(host)
            if carrying := aix.login_interfaces(host, network).intersection(interfaces):
                raise BenchError(
                    f"{host.name}: {min(carrying)} carries bench's own connection, which detaching it would cut. "
                    "Log in over another interface, or test another adapter."
                )
            where["attached"] = json.dumps(_attached(network, interfaces))
        return [
            Change(Setting(self.name, f"{device} {name}", {**where, "name": name}, drops_link=bool(interfaces)), value)
            for name, value in attributes.items()
        ]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        shown = host.run_each({setting: _show(setting) for setting in settings})
        network = aix.read_network(host)
        return {
            setting: Reading(done.stdout.strip(), problem="" if _is_back(setting, network) else _NOT_BACK)
            for setting, done in shown.items()
            if done.ok
        }

    def write_command(self, setting: Setting, value: str) -> str:
        value = value.removesuffix(_OLD_SUFFIX)
        change = join(["chdev", "-l", setting.where["device"], "-a", f"{setting.where['name']}={value}"])
        attached = json.loads(setting.where.get("attached", "{}"))
        lines = [
            # An interrupted chdev can damage the device database, and a closed pipe must not end the script either.
            "(trap '' HUP INT TERM PIPE; code=0",
            "said=$(exec 2>&1",
            f'if [ "$({_show(setting)})" != {quote(value)} ]; then',
            *(f"  ifconfig {name} down detach" for name in attached),
            f"  {change} || code=1",
            "fi",
            *(line for name, saved in attached.items() for line in _bring_back(name, saved)),
            'exit $code) || { printf "%s\\n" "$said" >&2; exit 1; })',
        ]
        return "\n".join(lines)

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted.removesuffix(_OLD_SUFFIX).split() == found.split()

    def check(self, host: Host, arguments: DeviceArguments, run_seconds: float) -> Iterator[Finding]:
        if host.glob("/usr/ios/cli/ioscli"):
            yield Finding(f"{host.name} is a VIOS, which bench does not change. Name a client partition.", blocks=True)
        for upper in aix.stacked_on(host, arguments.device):
            text = (
                f"{host.name}: {arguments.device} is part of {upper}, which keeps it busy. Test an adapter of its own."
            )
            yield Finding(text, blocks=True)


# What one interface had: `up`, `mtu`, `options`, `addresses` and `routes`, as JSON for the journal.
Saved = dict[str, Any]


def _show(setting: Setting) -> str:
    return join(["lsattr", "-El", setting.where["device"], "-a", setting.where["name"], "-F", "value"])


def _attached(network: aix.Network, names: Sequence[str]) -> dict[str, Saved]:
    return {
        name: {
            "up": interface.up,
            "mtu": network.mtus.get(name, ""),
            "options": interface.options,
            "addresses": [[each.address, each.mask, each.broadcast] for each in interface.addresses],
            "routes": [
                [each.destination, each.gateway, each.flags]
                for each in network.routes
                if each.interface == name and each.is_configured
            ],
        }
        for name, interface in network.interfaces.items()
        if name in names
    }


def _is_back(setting: Setting, network: aix.Network) -> bool:
    def traits(saved: Saved) -> set[object]:
        routes = (("route", *route[:2]) for route in saved["routes"])
        addresses = ((address, mask) for address, mask, _ in saved["addresses"] if mask)
        bare = (address for address, _, _ in saved["addresses"])
        return {saved["up"], saved["mtu"], *saved["options"].items(), *addresses, *bare, *routes}

    before = json.loads(setting.where.get("attached", "{}"))
    now = _attached(network, list(before))
    return all(name in now and traits(saved) <= traits(now[name]) for name, saved in before.items())


def _bring_back(name: str, saved: Saved) -> Iterator[str]:
    """What the device database has comes first, then whatever was only ever set by hand. Safe to repeat."""

    def shows(command: str, text: str) -> str:
        """The words, in a row and whole."""
        return f"{command} | tr -s '\\t%/ ' '    ' | sed 's/.*/ & /' | grep -F -e {quote(f' {text} ')} >/dev/null"

    # `state=up` is stored, so it is given only where it was.
    stored = f'[ "$(lsattr -El {name} -a state -F value)" = up ]'
    yield f"if ! {shows('ifconfig -l', name)} && {stored}; then chdev -l {name} -a state=up; mkdev -l inet0; fi"
    for position, each in enumerate(Address(*fields) for fields in saved["addresses"]):
        if ":" in each.address:
            words = ["inet6", f"{each.address}/{each.mask}"]
        else:
            words = ["inet", each.address, *(["netmask", each.mask] if each.mask else [])]
            words += ["broadcast", each.broadcast] if each.broadcast else []
        add = join(["ifconfig", name, *words, *(["alias"] if position else [])])
        yield f"{shows(f'ifconfig {name}', f'{words[0]} {each.address}')} || {add} || code=1"
    for option, value in saved["options"].items():
        yield f"{shows(f'ifconfig {name}', f'{option} {value}')} || ifconfig {name} {option} {value} || code=1"
    if mtu := saved["mtu"]:
        yield f"{shows('netstat -in', f'{name} {mtu}')} || ifconfig {name} mtu {mtu} || code=1"
    yield f"ifconfig {name} {'up' if saved['up'] else 'down'} || code=1"
    for destination, gateway, flags in saved["routes"]:
        present = shows("netstat -rn", re.sub("[%/]", " ", f"{destination} {gateway}"))
        yield f"{present} || {join(['route', 'add', *Route(destination, gateway, flags, name).arguments()])} || code=1"
