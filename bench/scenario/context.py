"""What the readers of a scenario's sections share."""

from __future__ import annotations

from dataclasses import dataclass, field

from bench.scenario.inputs import InputReader
from bench.scenario.reader import Reader
from bench.scenario.tree import Node
from bench.scenario.variables import Unsettled, Variables


@dataclass
class AutoCpus:
    """The CPUs that stand for `auto`. The first reading of a scenario fills `wanted`; the second uses `chosen`."""

    chosen: dict[str, dict[str, str]] = field(default_factory=dict)  # by host and role
    wanted: dict[str, list[str]] = field(default_factory=dict)

    def settle(self, value: str, host: str, role: str) -> str:
        if value.strip().lower() != "auto":
            return value
        if role not in self.wanted.setdefault(host, []):
            self.wanted[host].append(role)
        return self.chosen.get(host, {}).get(role, "0")


@dataclass(frozen=True)
class Context:
    reader: Reader
    variables: Variables
    host_names: list[str]
    auto_cpus: AutoCpus
    inputs: InputReader

    def settled(self, node: Node | None) -> Node | None:
        """The node with vars replaced, or None while one of them has no value."""
        try:
            return None if node is None else self.variables.fill(node)
        except Unsettled:
            return None
