"""Finds the classes of one kind: bench's own, and those that other packages add through an entry point."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, TypeVar

T = TypeVar("T")
_PLATFORMS = "bench.platforms"


def platform_parts(contract: Callable[..., T], module: str) -> list[T]:
    """Gives an instance of `contract` from each platform that implements it in a module named `module`.

    No other module is imported, so a command that needs one part does not wait for every knob to load.
    """
    names = (f"{each.name}.{module}" for each in _modules_in(_PLATFORMS) if each.ispkg)
    return [part() for part in _classes_in(filter(find_spec, names), contract).values()]


def find_classes(base: type, package: str, group: str) -> dict[str, Any]:
    """Gives, by `name`, every concrete subclass of `base` in the package, the platforms and the entry-point group."""
    found = _classes_in((each.name for root in (package, _PLATFORMS) for each in _modules_in(root)), base)
    for entry in entry_points(group=group):
        try:
            member = entry.load()
            if not issubclass(member, base) or inspect.isabstract(member):
                raise TypeError(f"it is not a complete {base.__name__}")
        except Exception as error:  # one broken plugin must not stand in the way of a restore
            print(f"warning: plugin '{entry.name}' ({entry.value}) is left out: {error}", file=sys.stderr)
        else:
            found.setdefault(getattr(member, "name", entry.name), member)
    return dict(sorted(found.items()))


def _modules_in(package: str) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")


def _classes_in(modules: Iterable[str], base: Any) -> dict[str, Any]:
    classes = (
        each for name in modules for _, each in inspect.getmembers(importlib.import_module(name), inspect.isclass)
    )
    concrete = (each for each in classes if issubclass(each, base) and not inspect.isabstract(each))
    return {vars(each)["name"]: each for each in concrete if "name" in vars(each)}
