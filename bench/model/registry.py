"""Finds the classes of one kind: bench's own, and those that other packages add through an entry point."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points
from typing import Any

_PLATFORMS = "bench.platforms"


def _modules_in(package: str) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")


def find_classes(package: str, base: type) -> dict[str, Any]:
    """By `name`: every concrete subclass of `base` in `package` and the platforms, and the group so named."""
    found: dict[str, Any] = {}
    for module in (each for name in (package, _PLATFORMS) for each in _modules_in(name)):
        for _, member in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(member, base) and not inspect.isabstract(member) and "name" in vars(member):
                found[vars(member)["name"]] = member
    for entry in entry_points(group=package):
        try:
            member = entry.load()
            if not issubclass(member, base) or inspect.isabstract(member):
                raise TypeError(f"it is not a complete {base.__name__}")
        except Exception as error:  # one broken plugin must not stand in the way of a restore
            print(f"warning: plugin '{entry.name}' ({entry.value}) is left out: {error}", file=sys.stderr)
        else:
            found.setdefault(getattr(member, "name", entry.name), member)
    return dict(sorted(found.items()))
