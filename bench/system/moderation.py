"""What Intel's drivers make of `rx-usecs` and `tx-usecs`, by the source of each driver's `set_coalesce`."""

from __future__ import annotations

from typing import NamedTuple

_MODES = {"ixgbe": (1,), "ixgbevf": (1,), "igb": (1, 3), "igc": (1, 3), "e1000": (1, 3, 4), "e1000e": (1, 3, 4)}
_LEAST = 10  # the shortest time that Intel's 1 GbE drivers take, and that ixgbe takes without a reset


class Quirk(NamedTuple):
    text: str  # follows the driver's name
    fails: bool = False  # the value is refused, or reads back as another


def quirk_of(driver: str, usecs: int) -> Quirk | None:
    if usecs in _MODES.get(driver, ()):
        return Quirk(f"takes {usecs} as a mode of adaptive moderation, not as a time. 0 turns moderation off")
    if driver in ("igb", "igc", "e1000", "e1000e") and 0 < usecs < _LEAST:
        return Quirk(f"refuses {usecs}. Give 0, or at least {_LEAST}", fails=True)
    if driver in ("i40e", "iavf") and usecs % 2:
        return Quirk(f"rounds {usecs} up to {usecs + 1}. Give an even number", fails=True)
    if driver == "ice" and usecs % 2:
        return Quirk(f"shows {usecs}, but works with {usecs - 1}. Give an even number")
    # These keep a rate, in steps of four interrupts a second.
    if driver in ("e1000", "e1000e") and 0 < usecs <= 10_000 and (kept := 10**6 // (10**6 // usecs & ~3)) != usecs:
        return Quirk(f"rounds {usecs} up to {kept}. Give that", fails=True)
    return None


def resets_link(driver: str, usecs: int) -> bool:
    """Whether going to this value, or away from it, can make the driver reset the NIC."""
    return driver == "ixgbe" and usecs != 1 and usecs < _LEAST


def least_moderation(drivers: set[str]) -> int:
    """1 µs, or else the nearest value that all these drivers take as a time and without a reset."""
    fit = (usecs for usecs in (1, 0) if not any(quirk_of(it, usecs) or resets_link(it, usecs) for it in drivers))
    return next(fit, _LEAST)
