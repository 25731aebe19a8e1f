"""A scenario's text for a redacted report. It is written anew from its values, so comments are gone."""

from __future__ import annotations

import re
from typing import Any, ClassVar, Protocol

import yaml

from bench.model.errors import BenchError
from bench.report.harmless import is_own
from bench.scenario.tree import Items, Keys, Node, parse_tree

_STEPS = "(?:steps|variants|references|search)"
# Each is matched against the keys that lead to a value, joined by line breaks. The result names its kind.
_KEPT = {
    "names": "name",
    "states": rf"{_STEPS}\n(?:name|needs|after)",
    "descriptions": rf"(?:{_STEPS}\n|baseline\n)?description|vars\n.*\nabout",
    "settings": r".*\napply\ncommand\nname",
    "options": r"vars\n.*\n(?:env|offer)",
    "goals": r"goal\n.*",
    "tools": r"workloads\n.*\ntool",
    "units": r"workloads\n.*\nmetrics\n.*\nunit",
}
# The same for the keys of a mapping.
_KEPT_KEYS = {
    "vars": rf"vars|{_STEPS}\neach|discover\n.*\nroles",
    "workloads": rf"workloads|{_STEPS}\nwith",
    "metrics": r"workloads\n.*\nmetrics",
}
_HOST_KEYS = r"hosts|telemetry\ninterfaces"
_OPTION_KEYS = rf"(?:workloads|{_STEPS}\nwith)\n.*"


class Rules(Protocol):
    def text(self, text: str) -> str: ...
    def kept(self, text: str, what: str) -> str: ...
    def host(self, name: str) -> str: ...
    def key(self, text: str, where: str) -> str: ...
    def option_name(self, name: str) -> str: ...
    def value(self, value: Any, name: str, where: str) -> Any: ...


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]  # all is text, so 4 needs no quotes


def redacted_scenario(text: str, rules: Rules) -> str:
    try:
        tree = parse_tree(text, "")
    except BenchError:
        tree = None
    if not isinstance(tree, Keys):
        return "[hidden]" if text else ""
    shown = _Walk(tree, rules).node(tree, ())
    return yaml.dump(shown, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


class _Walk:
    def __init__(self, tree: Keys, rules: Rules) -> None:
        self._rules = rules
        sections = {key.lower(): node for key, node in tree.items() if isinstance(node, Keys)}
        self._hosts = {"local", *sections.get("hosts", ())}
        self._vars: set[str] = {*sections.get("vars", ())}

    def node(self, node: Node, path: tuple[str, ...]) -> Any:
        if isinstance(node, Items):
            return [self.node(item, path) for item in node]
        if not isinstance(node, Keys):
            return self._value(str(node), path)
        self._vars.update(
            name for key, each in node.items() if key.lower() == "each" and isinstance(each, Keys) for name in each
        )
        return {self._key(str(key), path): self.node(value, (*path, key.lower())) for key, value in node.items()}

    def _key(self, key: str, path: tuple[str, ...]) -> str:
        place = "\n".join(path)
        if what := _kind(_KEPT_KEYS, place):
            return self._rules.kept(key, what)
        if re.fullmatch(_HOST_KEYS, place):
            return self._rules.host(key)
        if re.fullmatch(_OPTION_KEYS, place):
            return self._rules.option_name(key)
        is_argument = is_own(key) and re.fullmatch(r"[\w-]+", key)
        return key if is_argument else self._rules.key(key, "the scenario")

    def _value(self, text: str, path: tuple[str, ...]) -> Any:
        if what := _kind(_KEPT, "\n".join(path)):
            return self._rules.kept(text, what)
        name = path[1] if path[0] == "vars" and path[-1] == "default" else path[-1]
        if text in self._hosts and name in ("host", "client", "server", "hypervisor", "guest"):
            return self._rules.host(text)
        reference = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text)
        if (reference and (reference[1] or reference[2]) in self._vars) or (
            path[0] == "discover" and text in self._vars
        ):
            return self._rules.text(text)
        return self._rules.value(text, "" if path[::2] == ("vars", "secret") else name, "the scenario")


def _kind(places: dict[str, str], place: str) -> str | None:
    return next((what for what, pattern in places.items() if re.fullmatch(pattern, place)), None)
