"""The scenario that `bench try` makes of its flags."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from typing import Any, ClassVar

import yaml

from bench.model.characters import printable
from bench.model.errors import BenchError
from bench.model.goal import Goal
from bench.model.quantities import parse_duration
from bench.scenario.timing import DEFAULT_ROUNDS
from bench.scenario.tree import Items, Keys, Node, is_null, parse_tree, texts

_LONGEST_NAME = 60
_HEADING = "# Made by `bench try`. `bench run` takes this file, and `bench knobs` lists what else a step can apply.\n"
_EXAMPLES = {
    "sysctl": "--sysctl vm.swappiness=10",
    "file": "--file /sys/block/sda/queue/scheduler=none",
    "apply": "--apply 'sysctl: {vm.swappiness: 10}'",
}


class _Dumper(yaml.SafeDumper):
    # Scenarios read every scalar as text, so only what they take for null needs quotes.
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if text.lower() in ("", "~", "null") or "'" in text or not text.isprintable() else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:str", "null"))


def scenario_text(
    flags: Sequence[tuple[str, str]],
    command: Sequence[str],
    ssh: str | None,
    sudo: bool,
    budget: str,
    goal: Goal | None = None,
) -> str:
    """`flags` are pairs like ("sysctl", "K=V"). The scenario declares no var, so each `$` stays as it is."""
    for word in (*command, *(text for _, text in flags), ssh or ""):
        if any("\ud800" <= each <= "\udfff" for each in word):
            raise BenchError(f"{printable(word)[:100]} is not UTF-8 text, which a scenario is. Put it into a script.")
    if len(command) == 1 and len(command[0].split()) > 1 and not (ssh or os.path.exists(command[0])):
        raise BenchError(
            f"COMMAND is one word with spaces, and no program has that name. Leave out the quotes, or for a shell "
            f"write: -- sh -c {printable(shlex.quote(command[0]))}"
        )
    on_host = {"host": "remote"} if ssh is not None else {}
    host = {**({} if ssh is None else {"ssh": ssh}), **({"sudo": "true"} if sudo else {})}
    steps: dict[str, list[Any]] = {}
    for flag, text in flags:
        name, items = _step(flag, text)
        name = " ".join(printable(name).split())
        if len(name) > _LONGEST_NAME:  # no value is cut in two, since a redacted report would not know the piece
            name = f"{name.partition('=')[0].partition(' ')[0][:_LONGEST_NAME]}=..."
        steps[f"{name} ({len(steps) + 1})" if name in steps else name] = items
    document = {
        "name": "try",
        **({"hosts": {on_host.get("host", "local"): host}} if host else {}),
        **({"goal": _goal(goal)} if goal and str(goal) else {}),
        "workloads": {"command": {"tool": "command", **on_host, "run": shlex.join(command), "timeout": budget}},
        "warmup": "0s",
        "measure": f"{max(round(parse_duration(budget) / DEFAULT_ROUNDS / (1 + len(steps))), 1)}s",  # for `bench run`
        "rounds": "auto",
        "telemetry": "off",  # it follows the windows, which a program that keeps its own time does not
        "steps": [{"name": name, **on_host, "apply": items} for name, items in steps.items()],
    }
    # A no-break space is escaped, since a saved file is read with some of those as plain spaces.
    as_it_is = "\\xa0" not in ascii(document)
    return _HEADING + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=as_it_is, width=2**20)


def _goal(goal: Goal) -> dict[str, Any]:
    parts = {"minimize" if goal.better == "lower" else "maximize": goal.metric, "require": list(goal.require)}
    return {key: part for key, part in parts.items() if part}


def _step(flag: str, text: str) -> tuple[str, list[Any]]:
    if flag == "apply":
        return _applying(text)
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise BenchError(f"--{flag} {printable(text)} needs a name, `=` and a value. Write it like {_EXAMPLES[flag]}")
    if flag == "sysctl":
        return f"{key.strip()}={value.strip()}", [{"sysctl": {key.strip(): value.strip()}}]
    return f"{os.path.basename(key)}={value}", [{"file": {"path": os.path.expanduser(key), "value": value}}]


def _applying(text: str) -> tuple[str, list[Any]]:
    tree = parse_tree(text, "--apply")
    entries = list(tree) if isinstance(tree, Items) else [tree]
    items = [entry for entry in entries if isinstance(entry, Keys) and entry]
    if not items or len(items) < len(entries):
        raise BenchError(
            f"--apply takes a knob and its arguments in YAML, or a list of those. Write it like {_EXAMPLES['apply']}; "
            "`bench knobs` lists the knobs."
        )
    return ", ".join(_what_it_does(*pair) for item in items for pair in item.items()), list(map(_plain, items))


def _what_it_does(knob: str, arguments: Node) -> str:
    if not isinstance(arguments, Keys):
        return " ".join([knob, *texts(arguments)])
    given = {key.lower(): node for key, node in arguments.items()}
    if "value" in given:
        subject = next((given[key] for key in ("name", "path") if key in given), knob)
        return f"{os.path.basename(str(subject))}={','.join(texts(given['value']))}"
    settings = given["set"] if isinstance(given.get("set"), Keys) else arguments
    assert isinstance(settings, Keys)
    pairs = (f"{os.path.basename(key)}={','.join(texts(node))}" for key, node in settings.items())
    return " ".join([*[knob] * (knob not in ("sysctl", "file", "config")), *pairs]) or knob


def _plain(node: Node) -> Any:
    if isinstance(node, Keys):
        return {str(key): _plain(value) for key, value in node.items()}
    return list(map(_plain, node)) if isinstance(node, Items) else None if is_null(node) else str(node)
