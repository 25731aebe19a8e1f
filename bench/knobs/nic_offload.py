"""Offloads and the other features of `ethtool -K`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bench.hosts import Completed, Host
from bench.knobs import Change, Reading
from bench.knobs.ethtool import OFF, ON, EthtoolArguments, EthtoolKnob, switch
from bench.model.errors import BenchError, did_you_mean
from bench.system.ethtool import FEATURE_NAMES, Feature, parse_features

_SHORT_NAMES = {long: short for short, long in FEATURE_NAMES.items()}
_KERNEL_NAMES = {
    "rx-checksum": "rx",
    "tx-generic-segmentation": "gso",
    "rx-gro": "gro",
    "rx-lro": "lro",
    "rx-vlan-hw-parse": "rxvlan",
    "tx-vlan-hw-insert": "txvlan",
    "rx-ntuple-filter": "ntuple",
    "rx-hashing": "rxhash",
}
_OFF_BY_DESIGN = "tx-tcp-mangleid-segmentation"  # listed under TSO, but off on a NIC whose TSO is on


class OffloadArguments(EthtoolArguments):
    @classmethod
    def option(cls, name: str, value: str) -> tuple[str, str]:
        return (_SHORT_NAMES | _KERNEL_NAMES).get(name, name), switch(value)


class NicOffload(EthtoolKnob):
    """Turn offloads on or off, with the features of `ethtool -K`.

    Short names (`gro`, `tso`, `ntuple`) and those that `ethtool -k` prints both work. Features that the kernel turns
    off along with another (TSO with `tx`) are put back too. Turning off a feature that the NIC lacks is already
    satisfied.
    """

    name = "nic_offload"
    arguments = OffloadArguments
    example = "{interface: $nic, gro: off, lro: off}"
    letter = "k"

    def changes(self, host: Host, port: str, shown: Completed, options: Mapping[str, str]) -> list[Change]:
        features = _features(shown.stdout)
        if not features:
            raise BenchError(f"ethtool shows no features of {port}: {shown.reason}. Skip this step.")
        wanted: dict[str, str] = {}
        # A feature that is named wins over its group.
        for name, value in sorted(options.items(), key=lambda option: not _members(features, option[0])):
            wanted |= dict.fromkeys(_switchable(port, features, name, value), value)
        # ethtool lists a feature after those that it depends on.
        singles = [name for name, feature in features.items() if not feature.fixed and not _members(features, name)]
        names = [name for name in dict.fromkeys((*features, *wanted)) if name in wanted or name in singles]
        return [Change(self.setting(port, name), wanted.get(name)) for name in names]

    def readings(self, shown: str, options: Sequence[str]) -> dict[str, Reading]:
        features = _features(shown)
        return {name: Reading(ON if name in features and features[name].on else OFF) for name in options if features}


def _features(shown: str) -> dict[str, Feature]:
    return {_SHORT_NAMES.get(name, name): feature for name, feature in parse_features(shown).items()}


def _members(features: Mapping[str, Feature], group: str) -> list[str]:
    return [name for name, feature in features.items() if feature.group == FEATURE_NAMES.get(group)]


def _switchable(port: str, features: Mapping[str, Feature], name: str, value: str) -> list[str]:
    """The single features to write. Writing a group back would also turn on members that were off."""
    # Some of the kernel's names have an underscore among their hyphens.
    name = next((known for known in features if known.replace("_", "-") == name), name)
    if name not in features and name not in FEATURE_NAMES:
        raise BenchError(f"{port} has no feature '{name}'. {did_you_mean(name, features)}")
    members = {it: features.get(it, Feature(on=False, fixed=True)) for it in _members(features, name) or [name]}
    free = [it for it in members if not members[it].fixed and (it == name or (it, value) != (_OFF_BY_DESIGN, ON))]
    stuck_on = any(feature.fixed and feature.on for feature in members.values())
    if (value == OFF and stuck_on) or (value == ON and not free and not stuck_on):
        raise BenchError(f"{port} cannot turn {name} {value}: its driver has it fixed. Leave it out.")
    return free or [name]
