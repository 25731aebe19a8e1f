"""One scenario on many independent hosts. Later releases must read these records: add fields, and rename none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.model.inputs import Inputs
from bench.model.owner import Owner


@dataclass(frozen=True)
class Member:
    """One host of a fleet. Once it has begun, it has a run with this name as its `member`."""

    name: str  # in the inventory
    vars: Mapping[str, Any] = field(default_factory=dict)  # all that it is given, its SSH destination among them
    secrets: Sequence[str] = ()  # the names of the secret vars that the inventory gives it
    problem: str = ""  # why its last check or run failed


@dataclass(frozen=True)
class FleetRecord:
    uid: str  # its runs have this as their `fleet`
    label: str
    name: str  # the scenario's
    members: Sequence[Member]
    scenario_text: str = ""
    source: str = ""
    folder: str = ""  # the working directory
    inputs: Inputs = field(default_factory=Inputs)
    inventory: str = ""
    host_var: str = ""  # the var that takes each member's destination
    allowed: Sequence[str] = ()  # the consents that it has had. A resume asks for them again
    parallel: int | None = None
    max_failed: int | None = None
    cluster: str | None = None
    owner: Owner | None = None  # the process that starts its members
