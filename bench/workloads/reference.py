"""`bench workloads` and docs/workload-options.md, made from the tools' own docstrings and options."""

from __future__ import annotations

import textwrap
from dataclasses import replace

from bench.model.errors import BenchError, did_you_mean
from bench.model.reference import Topic, list_topics
from bench.workloads import all_tools

_INTRODUCTION = """\
# Workload options

<!-- Made from the code by `bench workloads --markdown`. Edit the tools' docstrings and options, not this file. -->

A list is a sweep, and a step changes options with `with:` ([scenarios](scenarios.md)). [workloads.md](workloads.md)
says what each tool measures, and how. `bench workloads NAME` prints one entry of this page."""


def listing() -> str:
    return list_topics(map(_topic, all_tools()))


def entry(name: str) -> str:
    if name not in all_tools():
        raise BenchError(f"There is no tool '{name}'. {did_you_mean(name, all_tools())}")
    return _topic(name).as_text()


def page() -> str:
    return "\n\n".join([_INTRODUCTION, *(_topic(name).as_markdown("option") for name in all_tools())])


def _topic(name: str) -> Topic:
    """Options without a description are the tool's own. They get one paragraph, and no rows."""
    tool = all_tools()[name]
    topic = Topic.of(name, tool, tool.example and f"mine: {{tool: {name}, {tool.example}}}", tool.options_model)
    others = ", ".join(f"`{key}`" for key in sorted(topic.keys) if not topic.keys[key])
    passed_on = others and textwrap.fill(f"Also passed on to {name}: {others}.", 120, break_on_hyphens=False)
    described = {key: text for key, text in topic.keys.items() if text}
    return replace(topic, keys=described, details=f"{topic.details}\n\n{passed_on}".strip())
