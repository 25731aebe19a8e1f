"""Reads the files and environment variables that a scenario refers to, and remembers them for the run's record."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.model.errors import BenchError
from bench.model.inputs import Inputs
from bench.scenario.tree import read_text


@dataclass(frozen=True)
class InputReader:
    """With `stored`, a run's own inputs are used again, and neither the disk nor the environment is asked."""

    folder: Path
    stored: Inputs | None = None
    secret: frozenset[str] = frozenset()  # the environment variables of secret vars
    seen: Inputs = field(default_factory=Inputs)

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these that is a file, unless the run has used another of them."""
        known = {**(self.stored.files if self.stored else {}), **self.seen.files}
        on_disk = (name for name in names if os.path.isfile(self.folder / name))
        return next((name for name in names if name in known), None) or next(on_disk, None)

    def read(self, name: str) -> str:
        """A relative name starts at the scenario's folder."""
        if name not in self.seen.files:
            known = self.stored.files if self.stored else {}
            self.seen.files[name] = known[name] if name in known else read_text(self.folder / name)
        return self.seen.files[name]

    def variable(self, name: str) -> str | None:
        if name in self.secret:
            raise BenchError(
                f"${{{name}}} holds a secret var, and a job file's variables are stored with the run. "
                "Take it out of the job file."
            )
        value = (self.stored.environment if self.stored else os.environ).get(name)
        if value is not None:
            self.seen.environment[name] = value
        return value
