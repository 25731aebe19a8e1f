"""A scenario file before its vars have values."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.discovery import VarValue, all_offers
from bench.hosts.shelltext import NAME
from bench.model.errors import BenchError, did_you_mean
from bench.model.inputs import Inputs
from bench.model.quantities import parse_switch
from bench.scenario.inputs import InputReader
from bench.scenario.reader import Reader
from bench.scenario.tree import Items, Keys, Node, is_null, parse_tree, read_text, without_lines
from bench.scenario.variables import Declared, names_in

MAX_VARS = 200
_STEP_LISTS = ("steps", "variants", "references")
_TOP_KEYS = (
    *("name", "description", "vars", "hosts", "discover", "workloads", "warmup", "max_warmup", "measure"),
    *("rounds", "precision", "max_rounds", "telemetry", "goal", "baseline", "search", *_STEP_LISTS),
)


@dataclass(frozen=True)
class Document:
    source: str
    text: str
    sections: Mapping[str, Node]
    declared: Mapping[str, Declared]
    problems: Sequence[str]  # they are reported later, together with those of the rest of the file
    inputs: InputReader

    def spared_vars(self, skip: Collection[str]) -> set[str]:
        """The vars that only skipped steps use, and that the user therefore need not give."""
        used: set[str] = set()
        spared: set[str] = set()
        skipped = set(skip)
        optional = {name for name, var in self.declared.items() if var.optional}
        for key, node in self.sections.items():
            if key not in _STEP_LISTS:
                used |= names_in(node) - (optional if key in ("discover", "telemetry", "goal") else set())
        for step in (step for key in _STEP_LISTS for step in self.sections.get(key, ()) if isinstance(step, Keys)):
            name, needs = str(without_lines(step).get("name")), without_lines(step).get("needs", [])
            if skipped & {name, *map(str, needs if isinstance(needs, list) else [needs])}:
                skipped.add(name)
                spared |= names_in(step)
            else:
                used |= names_in(step)
        return spared - used


def read_document(path: Path) -> Document:
    text = read_text(path)
    first = next((line for line in map(str.strip, text.split("\n")) if line and line[0] not in ";#"), "")
    if re.fullmatch(r"\[[^\[\]{},]+\]\s*([;#].*)?", first) and (
        path.suffix == ".fio" or re.search(r"(?m)^[\w ]+=", text)
    ):
        raise BenchError(_scenario_for_job_file(path))
    return parse_document(text, str(path))


def _scenario_for_job_file(path: Path) -> str:
    name, file = (each if re.fullmatch(r"\w[\w.-]*", each) else json.dumps(each) for each in (path.stem, path.name))
    scenario = shlex.quote(str(path.with_name(f"{path.stem}.yaml")))
    return (
        f"{path} is a fio job file, and bench runs scenarios. Save these lines as {scenario}:\n\n"
        f"name: {name}\nworkloads:\n  disk:\n    tool: fio\n    job_file: {file}\n\n"
        f"Then type: bench run {scenario}"
    )


def parse_document(text: str, source: str, stored: Inputs | None = None) -> Document:
    tree = parse_tree(text, source)
    if not isinstance(tree, Keys):
        raise BenchError(f"{source} is not a scenario: it needs `name:` and `workloads:`. See `bench init`.")
    reader = Reader(source)
    sections = reader.section(tree, "the scenario", _TOP_KEYS)
    declarations = reader.mapping(sections.get("vars"), "vars")
    if len(declarations) > MAX_VARS:
        raise BenchError(f"{source}:{declarations.line}: these are more than the limit of {MAX_VARS} vars. Use fewer.")
    declared = {}
    for name, node in declarations.items():
        if not re.fullmatch(NAME, name):
            reader.problem(name, f"'{name}' cannot name a var. Use letters, digits and _.")
        declared[str(name)] = _declare(reader, str(name), node)
    inputs = InputReader(Path(source).parent, stored, frozenset(var.env for var in declared.values() if var.env))
    return Document(source, text, sections, declared, reader.problems, inputs)


def read_var_value(reader: Reader, name: str, node: Node | None) -> VarValue | None:
    if node is None or is_null(node):
        return None
    words = [str(word) for word in reader.words(node, f"var {name}")]
    return words if isinstance(node, Items) else "".join(words)


def _declare(reader: Reader, name: str, node: Node) -> Declared:
    if not isinstance(node, Keys):
        return Declared(name, read_var_value(reader, name, node))
    fields = reader.section(node, f"var {name}", ("default", "about", "offer", "host", "optional", "secret", "env"))
    offer = reader.text(fields.get("offer"), "offer")
    if offer is not None and offer not in all_offers():
        reader.problem(offer, f"there is no offer '{offer}'. {did_you_mean(offer, all_offers())}")
        offer = None
    return Declared(
        name,
        read_var_value(reader, name, fields.get("default")),
        about=reader.value(fields.get("about"), "about", str.strip, ""),
        offer=offer,
        host=reader.value(fields.get("host"), "host", str, "local"),
        optional=reader.value(fields.get("optional"), "optional", parse_switch, False),
        env=_source_of_secret(reader, name, fields),
    )


def _source_of_secret(reader: Reader, name: str, fields: Mapping[str, Node]) -> str:
    if not reader.value(fields.get("secret"), "secret", parse_switch, False):
        if "env" in fields:
            reader.problem(fields["env"], f"var {name}: `env:` is for a secret var. Add `secret: true`.")
        return ""
    if "default" in fields:
        reader.problem(fields["default"], f"var {name} is secret, and this file is stored. Take out its `default:`.")
    env = reader.value(fields.get("env"), "env", str, "")
    if env and not re.fullmatch(NAME, env):
        reader.problem(fields["env"], f"var {name}: `env:` takes an environment variable's name, such as PGPASSWORD.")
        env = ""
    return env or name.upper()
