"""Finders and offers. A class with a `name` anywhere in this package is found by itself."""

from __future__ import annotations

from functools import cache
from typing import Any

from bench.discovery.base import Choices, Finder, FoundVars, Offer, VarValue
from bench.model.registry import find_classes

__all__ = ["Choices", "Finder", "FoundVars", "Offer", "VarValue", "all_finders", "all_offers"]


@cache
def all_finders() -> dict[str, Finder[Any]]:
    return {name: finder() for name, finder in find_classes(Finder, __name__, group="bench.discovery").items()}


@cache
def all_offers() -> dict[str, Offer]:
    return {name: offer() for name, offer in find_classes(Offer, __name__, group="bench.discovery").items()}
