"""Vars that the hosts answer: finders settle those left `auto`, and offers suggest values for missing ones.

A class with a `name` anywhere in this package is found by itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from bench.hosts import Host
from bench.model.findings import Finding
from bench.model.registry import find_classes

ArgumentsT = TypeVar("ArgumentsT", bound=BaseModel)
VarValue = str | list[str]
Vars = Mapping[str, VarValue]
Hosts = Mapping[str, Host]  # those of the scenario that answer, by name


def given_value(known: Vars, var: str) -> str:
    """A var's value, or nothing if it is left `auto`."""
    return "" if (value := str(known.get(var, "auto"))).lower() == "auto" else value


@dataclass(frozen=True)
class FoundVars:
    values: Mapping[str, VarValue] = field(default_factory=dict)  # by var; used only where the var is `auto`
    why: Mapping[str, str] = field(default_factory=dict)  # by var, for the plan
    # By var, why this host has no value for it. Steps, variants and references that use it are left out.
    unavailable: Mapping[str, str] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    facts: Mapping[str, str] = field(default_factory=dict)  # for the host's environment record


class Finder(ABC, Generic[ArgumentsT]):
    """An item of a scenario's `discover:`. Its arguments name the vars that it settles."""

    name: ClassVar[str]
    arguments: type[ArgumentsT]

    @abstractmethod
    def find(self, host: Host, arguments: ArgumentsT, known: Vars, hosts: Hosts) -> FoundVars:
        """Look, and change nothing. `known` holds the vars settled so far: work around those that the user gave."""


@dataclass(frozen=True)
class Choices:
    values: Mapping[str, str] = field(default_factory=dict)  # value -> what it is
    note: str = ""  # said with the question, or with the list of missing vars


class Offer(ABC):
    """A var's `offer:`."""

    name: ClassVar[str]

    def require(self, host: Host) -> None:  # noqa: B027
        """Raise BenchError if this is the wrong kind of host. It is asked before every plan, so it must be quick."""

    @abstractmethod
    def choices(self, host: Host, known: Vars) -> Choices: ...


@cache
def all_finders() -> dict[str, Finder[Any]]:
    return {name: finder() for name, finder in find_classes(Finder, __name__, group="bench.discovery").items()}


@cache
def all_offers() -> dict[str, Offer]:
    return {name: offer() for name, offer in find_classes(Offer, __name__, group="bench.discovery").items()}
