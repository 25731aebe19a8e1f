"""Takes typed values out of the tree, and collects every problem with its line so that all are said at once."""

from __future__ import annotations

import re
import typing
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from bench.model.errors import BenchError, did_you_mean
from bench.scenario.tree import Items, Keys, Node, Text, is_null, without_lines

T = TypeVar("T")
_MOST_PROBLEMS = 30
_LONGEST_NAME = 200


class Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self._problems: dict[tuple[int, str], None] = {}

    def problem(self, where: Node | int, text: str) -> None:
        self._problems[where if isinstance(where, int) else where.line, text] = None
        if len(self._problems) >= _MOST_PROBLEMS:
            self.raise_problems()

    @property
    def problems(self) -> list[str]:
        return [f"{self.source}:{line}: {text}" for line, text in sorted(self._problems, key=lambda pair: pair[0])]

    def raise_problems(self) -> None:
        if self._problems:
            raise BenchError("\n".join(self.problems))

    def mapping(self, node: Node | None, what: str) -> Keys:
        if isinstance(node, Keys):
            return node
        if node is not None and not is_null(node):
            self.problem(node, f"{what} must be a mapping. Write it as `key: value` lines.")
        return Keys()

    def section(self, node: Node | None, what: str, known: Collection[str]) -> dict[str, Node]:
        """A mapping with fixed keys, in any letter case. A key without a value counts as left out."""
        found: dict[str, Node] = {}
        for key, value in self.mapping(node, what).items():
            if key.lower() not in known:
                self.problem(key, f"unknown key '{key}' in {what}. {did_you_mean(key, known)}")
            elif key.lower() in found:
                self.problem(key, f"'{key}' is given twice in {what}. Keep one.")
            elif not is_null(value):
                found[key.lower()] = value
        return found

    def sequence(self, node: Node | None, what: str) -> list[Node]:
        if isinstance(node, Items):
            return node
        if node is not None and not is_null(node):
            self.problem(node, f"{what} must be a list. Start each item with `- `.")
        return []

    def words(self, node: Node | None, what: str) -> list[Text]:
        """One text, or a list of them."""
        nodes = node if isinstance(node, Items) else [] if node is None else [node]
        return [text for text in (self.text(each, what) for each in nodes) if text is not None]

    def text(self, node: Node | None, what: str) -> Text | None:
        if node is None or isinstance(node, Text):
            return node
        self.problem(node, f"{what} must be one value, not a list or a mapping. Quote it if it is text.")
        return None

    def name(self, node: Node | None, what: str) -> str:
        text = self.text(node, what)
        if text is not None and (not text.strip() or len(text) > _LONGEST_NAME or re.search(r"[\0-\x1f\x7f]", text)):
            self.problem(text, f"{what} must be one line of 1 to {_LONGEST_NAME} characters.")
        return str(text or "").strip()

    def value(self, node: Node | None, what: str, parse: Callable[[str], T], default: T) -> T:
        text = self.text(node, what)
        try:
            return default if text is None else parse(str(text))
        except ValueError as error:
            self.problem(0 if text is None else text, f"{what}: {error}")
            return default

    def arguments(self, node: Node, what: str, model: type[BaseModel]) -> BaseModel | None:
        if isinstance(node, Keys):
            node = self._in_proper_case(node, what, model)
        try:
            return model.model_validate({} if node == "" and is_null(node) else without_lines(node))
        except ValidationError as failure:
            for error in failure.errors():
                place, path = _follow(node, error["loc"])
                last = str(error["loc"][-1]) if error["loc"] else ""
                if error["type"] == "extra_forbidden":
                    self.problem(place, f"unknown key '{last}' in {what}. {did_you_mean(last, _field_names(model))}")
                elif error["type"] == "missing":
                    self.problem(place, f"{what} lacks '{last}'. Add it.")
                else:
                    message = error["msg"].removeprefix("Value error, ")
                    message = re.sub(r"a valid dictionary.*", "a mapping of `key: value`", message)
                    self.problem(place, f"{' '.join([what, *path])}: {message}{'' if message[-1] in '.?' else '.'}")
            return None

    def _in_proper_case(self, keys: Keys, what: str, model: type[BaseModel]) -> Keys:
        """Keys that name the model's fields get the fields' letter case. Others may be data, and keep theirs."""
        fields = [field.alias or name for name, field in model.model_fields.items() if name != "root"]
        by_lower = {name.lower(): name for name in fields}
        proper = Keys((), keys.line)
        for key, value in keys.items():
            name = key if key in fields else Text(by_lower.get(key.lower(), key), key.line)
            if name in proper:
                self.problem(key, f"'{key}' is given twice in {what}. Keep one.")
            proper[name] = value
        return proper


def _follow(node: Node, location: tuple[int | str, ...]) -> tuple[int, list[str]]:
    """The line that a pydantic location means, and the keys on the way."""
    line, path = node.line, []
    for part in location:
        if (
            isinstance(node, Keys)
            and (key := next((key for key in node if part in (key, key.lower())), None)) is not None
        ):
            line, node = key.line, node[key]
            path.append(str(key))
        elif isinstance(node, Items) and isinstance(part, int) and part < len(node):
            node = node[part]
            line = node.line
    return line, path


def _field_names(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if name != "root":
                yield field.alias or name
            yield from _field_names(field.annotation)
    for inner in typing.get_args(annotation):
        yield from _field_names(inner)
