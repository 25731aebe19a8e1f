"""Vars: their declarations, their values, and putting those into the scenario's text."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from bench.discovery import VarValue
from bench.hosts.shelltext import NAME, with_values
from bench.model.arguments import plain_key
from bench.model.errors import BenchError
from bench.scenario.tree import Items, Keys, Node, Text, texts

_REFERENCE = re.compile(rf"\$(?:({NAME})|\{{({NAME})\}})")
_LONGEST_TEXT = 64 << 10


@dataclass(frozen=True)
class Declared:
    name: str
    default: VarValue | None = None
    about: str = ""
    offer: str | None = None
    host: str = "local"  # where the offer looks
    optional: bool = False
    env: str = ""  # only a secret var has it: the environment variable with its value


class Unsettled(Exception):
    """A var has no value. With a `reason`, these hosts cannot give it one; without, it may still get one."""

    def __init__(self, name: str, reason: str) -> None:
        self.name, self.reason = name, reason


def names_in(node: Node) -> set[str]:
    return {match[1] or match[2] for text in texts(node) for match in _REFERENCE.finditer(text)}


@dataclass(frozen=True)
class Variables:
    declared: Mapping[str, Declared] = field(default_factory=dict)
    given: Mapping[str, VarValue] = field(default_factory=dict)  # by the user or a finder; taken as they are
    unavailable: Mapping[str, str] = field(default_factory=dict)  # why
    undecided: frozenset[str] = frozenset()  # left `auto`, and the finders have not been asked yet

    def having(self, values: Mapping[str, VarValue]) -> Variables:
        return replace(self, given={**self.given, **values})

    @property
    def missing(self) -> list[str]:
        return [name for name, var in self.declared.items() if var.default is None and name not in self.given]

    @property
    def known(self) -> dict[str, VarValue]:
        found = {}
        for name in self.declared:
            try:
                found[name] = self._value(name)
            except Unsettled:
                continue
        return found

    @property
    def auto(self) -> frozenset[str]:
        raw = {name: self.given.get(name, var.default) for name, var in self.declared.items()}
        return frozenset(name for name, value in raw.items() if str(value).lower() == "auto") - set(self.unavailable)

    def is_declined(self, name: str) -> bool:
        """An optional var that was given as `none`."""
        var = self.declared.get(name)
        return var is not None and var.optional and str(self.given.get(name, var.default)).lower() == "none"

    def fill(self, node: Node, shell_keys: Collection[str] = ()) -> Node:
        """The node with vars replaced. In the shell text under `shell_keys` they are quoted. Raises Unsettled."""
        if isinstance(node, Text):
            return self._fill_text(node)
        if isinstance(node, Items):
            items = Items((), node.line)
            for item in node:
                filled = self.fill(item, shell_keys)
                items += filled if isinstance(item, Text) and isinstance(filled, Items) else [filled]
            return items
        keys = Keys((), node.line)
        for key, value in node.items():
            name = Text(self._expand(key), key.line)
            is_shell = plain_key(name) in map(plain_key, shell_keys)
            keys[name] = self.fill_shell(value) if is_shell else self.fill(value, shell_keys)
        return keys

    def fill_shell(self, node: Node) -> Node:
        if isinstance(node, Items):
            return Items(map(self.fill_shell, node), node.line)
        if isinstance(node, Keys):
            return node
        values = {name: _joined(self._value(name)) for name in sorted(names_in(node)) if self._is_var(name)}
        return Text(with_values(str(node), values), node.line, node.is_null)

    def _fill_text(self, text: Text) -> Node:
        whole = _REFERENCE.fullmatch(text)
        if whole and self._is_var(name := whole[1] or whole[2]) and isinstance(value := self._value(name), list):
            return Items((Text(each, text.line) for each in value), text.line)
        return Text(self._expand(text), text.line, text.is_null)

    def _is_var(self, name: str) -> bool:
        return name in self.declared or name in self.given

    def _expand(self, text: str) -> str:
        room = _LONGEST_TEXT

        def value_of(match: re.Match[str]) -> str:
            nonlocal room
            value = _joined(self._value(name)) if self._is_var(name := match[1] or match[2]) else match[0]
            if (room := room - len(value)) < 0:
                raise BenchError(f"${name} makes a text longer than the limit of {_LONGEST_TEXT >> 10} KiB.")
            return value

        return _REFERENCE.sub(value_of, text)

    def _value(self, name: str) -> VarValue:
        if self.is_declined(name):
            raise Unsettled(name, f"{name} is none")
        if name in self.unavailable:
            raise Unsettled(name, self.unavailable[name])
        if name in self.undecided:
            raise Unsettled(name, "")
        if name in self.given:
            return self.given[name]
        default = self.declared[name].default
        if default is None:
            raise Unsettled(name, "")
        return default


def _joined(value: VarValue) -> str:
    return value if isinstance(value, str) else ",".join(value)
