"""Reference text for knobs and workloads, made from their docstrings and their pydantic models."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import BaseModel


@dataclass(frozen=True)
class Topic:
    """One knob or tool."""

    name: str
    summary: str
    details: str
    example: str  # a line of YAML, or empty
    keys: Mapping[str, str]  # the description of each argument or option

    @staticmethod
    def of(name: str, documented: type, example: str, model: type[BaseModel]) -> Topic:
        summary, _, details = inspect.cleandoc(documented.__doc__ or "").partition("\n")
        keys = {
            field.alias or key: f"{'Required. ' if field.is_required() else ''}{field.description or ''}".strip()
            for key, field in model.model_fields.items()
            if key != "root"
        }
        return Topic(name, summary, details.strip(), example, keys)

    def as_text(self) -> str:
        details = [
            textwrap.fill(" ".join(paragraph.split()), 100, break_on_hyphens=False)
            for paragraph in self.details.split("\n\n")
        ]
        example = textwrap.indent(self.example, "  ")
        return _paragraphs([f"{self.name}: {self.summary}", example, _aligned(self.keys, "  "), *details])

    def as_markdown(self, key_heading: str) -> str:
        example = self.example and f"```yaml\n{self.example}\n```"
        rows = [f"| `{key}` | {text} |" for key, text in self.keys.items()]
        table = "\n".join([f"| {key_heading} | |", "| --- | --- |", *rows]) if rows else ""
        return _paragraphs([f"## {self.name}", self.summary, example, table, self.details])


def list_topics(topics: Iterable[Topic]) -> str:
    return _aligned({topic.name: topic.summary for topic in topics})


def _aligned(rows: Mapping[str, str], indent: str = "") -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"{indent}{name:{width}}  {text}" for name, text in rows.items())


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
