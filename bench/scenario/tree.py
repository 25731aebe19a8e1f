"""YAML as a tree of text, lists and mappings that know their lines. No scalar is converted, so none is misread."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, TypeAlias

import yaml

from bench.formats.text import decode
from bench.model.errors import BenchError

MAX_BYTES = 256 << 10
MAX_DEPTH = 20
MAX_NODES = 50_000  # with aliases expanded
MAX_CHARACTERS = 4 << 20  # likewise
_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."


class Text(str):
    line: int
    is_null: bool

    def __new__(cls, value: str, line: int = 0, is_null: bool = False) -> Self:
        text = super().__new__(cls, value)
        text.line, text.is_null = line, is_null
        return text


class Items(list["Node"]):
    def __init__(self, nodes: Any = (), line: int = 0) -> None:
        super().__init__(nodes)
        self.line = line


class Keys(dict[Text, "Node"]):
    def __init__(self, pairs: Any = (), line: int = 0) -> None:
        super().__init__(pairs)
        self.line = line


Node: TypeAlias = Text | Items | Keys


def is_null(node: Node | None) -> bool:
    return node is None or (isinstance(node, Text) and node.is_null)


def without_lines(node: Node) -> Any:
    if isinstance(node, Keys):
        return {str(key): without_lines(value) for key, value in node.items()}
    return [without_lines(item) for item in node] if isinstance(node, Items) else str(node)


def texts(node: Node) -> Iterator[Text]:
    """Every key and scalar."""
    if isinstance(node, Text):
        yield node
        return
    for child in [*node, *node.values()] if isinstance(node, Keys) else node:
        yield from texts(child)


def read_text(path: Path) -> str:
    """A file's text, however an editor saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BenchError(f"{path} does not exist. Check the path; `bench init` writes the shipped scenarios.") from None
    except OSError as error:
        raise BenchError(f"{path} cannot be read: {error.strerror}. Name a readable YAML file.") from None
    if len(data) > MAX_BYTES:
        raise BenchError(f"{path} is larger than the limit of {MAX_BYTES >> 10} KiB. Is it the right file?")
    text = re.sub(r"\r{1,2}\n|\r", "\n", decode(data)).lstrip("\ufeff").rstrip("\x1a")
    # Text pasted from a web page is indented with no-break spaces.
    return re.sub(r"(?m)^[ \u00a0]+|(?<=[:-])\u00a0", lambda match: " " * len(match[0]), text)


def parse_tree(text: str, source: str) -> Node:
    try:
        return _Builder(text, source).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        if "nesting" in str(error.problem):  # the parser looks ahead, and has a limit of its own
            raise BenchError(f"{source}:{line + 1}: {_TOO_DEEP}") from None
        remedy = _remedy_for("".join(text.split("\n")[line : line + 1]))
        raise BenchError(f"{source}:{line + 1}: this is not valid YAML: {error.problem}. {remedy}") from None
    except (yaml.YAMLError, UnicodeError):
        raise BenchError(f"{source} holds characters that YAML forbids. Save it as plain UTF-8 text.") from None


def _remedy_for(line: str) -> str:
    if line.startswith("```"):
        return "Take out the ``` lines: they belong to the page that it was copied from."
    return "Indent with spaces, not tabs." if "\t" in line else "Check the indentation; quote text with ': ' or braces."


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self._events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._source = source
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Node:
        documents = [self._node(event, 1) for event in self._events if isinstance(event, yaml.NodeEvent)]
        filled = [document for document in documents if not is_null(document)]
        if len(filled) > 1:
            raise self._error(filled[1].line, "a second document starts here. Keep one to a file.")
        return filled[0] if filled else Text("", 1, is_null=True)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"*{event.anchor} names no finished anchor. Quote text that starts with '*'.")
            node, nodes, characters, height = self._anchors[event.anchor]
            self._count(line, nodes, characters, depth + height)
            return node
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise self._error(line, "YAML tags are not used here. Quote text that starts with '!'.")
        nodes, characters, deepest, self._deepest = self._nodes, self._characters, self._deepest, 0
        self._count(line, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise self._error(line, "text cannot hold a NUL character. Take it out.")
            node = Text(event.value, line, event.implicit[0] and event.value.lower() in ("", "~", "null"))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(self._children(depth), line)
        else:
            node = self._mapping(list(self._children(depth)), line)
        if event.anchor:
            size = (self._nodes - nodes, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = (node, *size)
        self._deepest = max(self._deepest, deepest)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, depth + 1)

    def _mapping(self, children: list[Node], line: int) -> Keys:
        own, merged = Keys(), Keys()
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Text):
                raise self._error(key.line, 'a key must be plain text. Quote a value that holds braces, as "${var}".')
            if key in own:
                raise self._error(key.line, f"'{key}' is given twice. Keep one.")
            if key != "<<":
                own[key] = value
                continue
            for source in reversed(value) if isinstance(value, Items) else [value]:
                if not isinstance(source, Keys):
                    raise self._error(key.line, "'<<' merges mappings only. Point it at one.")
                merged.update(source)
        return Keys({**merged, **own}, line)

    def _count(self, line: int, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(line, _TOO_DEEP)
        if self._nodes > MAX_NODES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_NODES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise self._error(line, f"with aliases expanded, the file is past the limit of {limit}. Use fewer.")

    def _error(self, line: int, text: str) -> BenchError:
        return BenchError(f"{self._source}:{line}: {text}")
