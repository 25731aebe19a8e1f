"""A PCIe link, and how much it carries."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

LINK_FILES = ("current_link_speed", "current_link_width", "max_link_speed", "max_link_width")
# What headers, descriptors and acknowledgements leave for TCP's payload, at the usual 256 bytes a transaction.
_TCP_SHARE = 0.8


@dataclass(frozen=True)
class PcieLink:
    speed: float  # GT/s a lane
    width: int
    max_speed: float
    max_width: int

    @property
    def downgraded(self) -> bool:
        return self.speed < self.max_speed or self.width < self.max_width

    @property
    def gbits(self) -> float:
        """Gbit/s each way, after the line code."""
        coding = 8 / 10 if self.speed < 8 else 128 / 130 if self.speed < 64 else 242 / 256
        return self.speed * self.width * coding

    @property
    def tcp_gbits(self) -> float:
        return self.gbits * _TCP_SHARE

    def __str__(self) -> str:
        speed = f"{self.speed:g} GT/s" + (f" of {self.max_speed:g} GT/s" if self.speed < self.max_speed else "")
        return f"x{self.width} of x{self.max_width} at {speed}"


def link_of(texts: Mapping[str, str], device: str) -> PcieLink | None:
    """From the texts of a device's `LINK_FILES`. None unless all four hold a value: a virtual function's do not."""
    matches = [re.match(r"\s*([0-9]{1,3}(?:\.[0-9]+)?)", texts.get(f"{device}/{name}", "")) for name in LINK_FILES]
    values = [float(match[1]) for match in matches if match]
    if len(values) < len(LINK_FILES) or not all(values) or max(values[1], values[3]) > 32:
        return None
    return PcieLink(values[0], int(values[1]), values[2], int(values[3]))
