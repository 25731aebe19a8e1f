"""ethtool's text, which unlike its JSON exists in every version. Values come under the names that set them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

# What `ethtool -k` prints for the features that `ethtool -K` knows by a short name.
FEATURE_NAMES = {
    "rx": "rx-checksumming",
    "tx": "tx-checksumming",
    "sg": "scatter-gather",
    "tso": "tcp-segmentation-offload",
    "ufo": "udp-fragmentation-offload",
    "gso": "generic-segmentation-offload",
    "gro": "generic-receive-offload",
    "lro": "large-receive-offload",
    "rxvlan": "rx-vlan-offload",
    "txvlan": "tx-vlan-offload",
    "ntuple": "ntuple-filters",
    "rxhash": "receive-hashing",
}
_PAIRS = re.compile(r"(Adaptive|CQE mode) RX:\s*(\S+)\s+TX:\s*(\S+)")


@dataclass(frozen=True)
class Sizes:
    """Rings or channels. What the NIC does not support is left out."""

    current: dict[str, str]
    maximum: dict[str, int]


@dataclass(frozen=True)
class Feature:
    on: bool
    fixed: bool = False
    group: str = ""  # the feature under which it is listed, and which switches it along with others


def parse_coalescing(text: str) -> dict[str, str]:
    """`ethtool -c`, without the fields that are `n/a`. Old versions print those as 0."""
    values: dict[str, str] = {}
    for kind, receive, transmit in _PAIRS.findall(text):
        values |= {f"{_option(kind)}-rx": receive, f"{_option(kind)}-tx": transmit}
    for label, value in _fields(text):
        if re.fullmatch(r"[0-9]+|on|off", value):
            values[re.sub(r"-frame-(?=low|high)", "-frames-", _option(label))] = value
    return {name: value for name, value in values.items() if value != "n/a"}


def parse_sizes(text: str) -> Sizes:
    """`ethtool -g` or `ethtool -l`."""
    limits, _, settings = text.partition("Current hardware settings:")
    maximum = {_option(label): int(value) for label, value in _fields(limits) if value.isdecimal()}
    current = {_option(label): value for label, value in _fields(settings) if value not in ("", "n/a")}
    return Sizes(
        {name: value for name, value in current.items() if maximum.get(name) != 0},
        {name: limit for name, limit in maximum.items() if limit},
    )


def parse_features(text: str) -> dict[str, Feature]:
    """`ethtool -k`, by the names that it prints."""
    features = {}
    group = ""
    for indent, name, state, remark in re.findall(r"^([ \t]*)([\w-]+): (on|off)\b(.*)", text, re.MULTILINE):
        features[name] = Feature(state == "on", "[fixed]" in remark, group if indent else "")
        group = group if indent else name
    return features


def parse_fields(text: str) -> dict[str, str]:
    """The `label: value` lines of `ethtool IF` or `ethtool -i IF`, by label in lower case."""
    return {label.lower(): value for label, value in _fields(text) if value}


def _fields(text: str) -> Iterator[tuple[str, str]]:
    for line in text.splitlines():
        label, colon, value = line.partition(":")
        if colon:
            yield label.strip(), value.strip()


def _option(label: str) -> str:
    return "-".join(label.lower().split())
