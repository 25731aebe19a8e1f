"""What a run was made from, beside its scenario's text and vars."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Inputs:
    files: dict[str, str] = field(default_factory=dict)  # job files and scripts: the text, by the name as typed
    environment: dict[str, str] = field(default_factory=dict)  # the variables that job files use
    options: dict[str, Any] = field(default_factory=dict)  # of `bench run`, as `parse_request` takes them
    commit: str = ""  # of the git repository that holds the scenario
