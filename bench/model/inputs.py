"""What a run was made from, beside its scenario's text and vars."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Inputs:
    files: dict[str, str] = field(default_factory=dict)  # job files: the text, by the name from the scenario's folder
    environment: dict[str, str] = field(default_factory=dict)  # the variables that job files use
    options: dict[str, Any] = field(default_factory=dict)  # of `bench run`, as `parse_request` takes them
    commit: str = ""  # of the git repository that holds the scenario; `-dirty` follows if tracked files had changes
    scripts: dict[str, str] = field(default_factory=dict)  # the text, by the name from the working directory
    given: dict[str, Any] | None = None  # the vars that the user gave. None in a run from before these were stored

    @property
    def short_commit(self) -> str:
        digest, dash, mark = self.commit.partition("-")
        return f"{digest[:12]}{dash}{mark}"

    @property
    def texts(self) -> list[tuple[str, str]]:
        return [*self.files.items(), *self.scripts.items()]
