"""The values that the user gives vars: NAME.local.yaml, --vars and --set."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bench.discovery import VarValue
from bench.model.errors import BenchError, did_you_mean
from bench.model.secrets import mark_of
from bench.scenario.document import Document, read_var_value
from bench.scenario.reader import Reader
from bench.scenario.tree import Text, parse_tree, read_text, without_lines
from bench.scenario.variables import Declared, Unsettled, Variables, names_in

_HEADING = "# Your values for the vars of the scenario beside this file. --set overrides them."


@dataclass(frozen=True)
class GivenVars:
    files: Sequence[Path] = ()  # of --vars
    assignments: Sequence[str] = ()  # of --set
    values: Mapping[str, Any] = field(default_factory=dict)  # of `bench.run`
    earlier: Mapping[str, VarValue] | None = None  # of a run that is repeated. With them, NAME.local.yaml is not read


def answers_path(document: Document) -> Path:
    path = Path(document.source)
    return path.with_name(f"{path.stem}.local.yaml")


def saved_answers(document: Document) -> dict[str, VarValue]:
    path = answers_path(document)
    return _read_vars(path, document) if path.exists() else {}


def gather_vars(document: Document, sources: GivenVars) -> Variables:
    """Later sources win: the defaults, NAME.local.yaml, each --vars file, each --set. A secret var gets its mark."""
    given = saved_answers(document) if sources.earlier is None else dict(sources.earlier)
    for path in sources.files:
        given |= _read_vars(path, document)
    for name, value in [*map(_assignment, sources.assignments), *sources.values.items()]:
        if name not in document.declared:
            raise BenchError(f"--set: {document.source} has no var '{name}'. {did_you_mean(name, document.declared)}")
        if document.declared[name].env and name not in sources.values:
            raise BenchError(f"--set: {_not_here(document.declared[name])}")
        is_list = isinstance(value, list | tuple)
        given[name] = [str(each) for each in value] if is_list else typed_value(document.declared[name], str(value))
    given |= {name: mark_of(name) for name, var in document.declared.items() if var.env}
    return Variables(document.declared, given)


def _not_here(var: Declared) -> str:
    return f"{var.name} is secret, and others could read it here. Set {var.env} in the environment instead."


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise BenchError(f"--set {text} has no value. Write --set NAME=VALUE.")
    return name, value


def with_derived_defaults(variables: Variables) -> Variables:
    """Settle the defaults that are made of vars above them, such as `file: $folder/data`."""
    earlier: dict[str, Declared] = {}
    for name, var in variables.declared.items():
        if name not in variables.given and isinstance(var.default, str) and names_in(Text(var.default)) & set(earlier):
            above = Variables(earlier, {key: variables.given[key] for key in earlier if key in variables.given})
            try:
                variables = variables.having({name: without_lines(above.fill(Text(var.default)))})
            except Unsettled:
                continue
        earlier[name] = var
    return variables


def typed_value(var: Declared, text: str) -> VarValue:
    """`[4k,8k]` is a list; so is `4k,8k` for a var whose default is one."""
    bracketed = text.startswith("[") and text.endswith("]")
    if not bracketed and not (isinstance(var.default, list) and text.lower() != "auto"):
        return text
    return [word.strip() for word in (text[1:-1] if bracketed else text).split(",") if word.strip()]


def save_answers(document: Document, answers: Mapping[str, VarValue]) -> None:
    """The answers go below what the user wrote. If that would not parse, the file is rewritten with its comments."""
    path = answers_path(document)
    values = {**saved_answers(document), **answers}
    earlier = read_text(path).rstrip("\n") if path.exists() else _HEADING
    comments = [line.strip() for line in earlier.splitlines() if line.lstrip().startswith("#")]
    text = "\n".join([*comments, _as_yaml(values)])
    with contextlib.suppress(BenchError):
        if _parse_vars(longer := f"{earlier}\n{_as_yaml(answers)}", path, document) == values:
            text = longer
    path.write_text(text, encoding="utf-8")


def _as_yaml(values: Mapping[str, VarValue]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)


def _read_vars(path: Path, document: Document) -> dict[str, VarValue]:
    return _parse_vars(read_text(path), path, document)


def _parse_vars(text: str, path: Path, document: Document) -> dict[str, VarValue]:
    reader = Reader(str(path))
    keys = reader.mapping(parse_tree(text, str(path)), "a vars file")
    if list(keys) == [Text("vars")] and "vars" not in document.declared:
        keys = reader.mapping(keys[Text("vars")], "vars")
    by_lower = {name.lower(): name for name in document.declared}
    values = {}
    for key, node in keys.items():
        name = str(key) if key in document.declared else by_lower.get(key.lower())
        if name is None:
            reader.problem(key, f"{document.source} has no var '{key}'. {did_you_mean(key, document.declared)}")
        elif document.declared[name].env:
            reader.problem(key, _not_here(document.declared[name]))
        elif (value := read_var_value(reader, name, node)) is not None:
            values[name] = value
    reader.raise_problems()
    return values
