"""`bench knobs` and docs/knobs.md, made from the knobs' own docstrings and arguments."""

from __future__ import annotations

import inspect
import textwrap
from typing import Any

from bench.knobs import Knob, all_knobs

_INTRODUCTION = """\
# Knobs

<!-- Made from the code by `make knobs-page`. Edit the knobs' docstrings, not this file. -->

A knob is one kind of setting. A step lists knobs under `apply`:

```yaml
steps:
  - name: quiet-nic
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $nic, cpus: 3}
```

Whatever the knob, bench journals the old value, writes the new one, reads it back around every trial, and puts it back
at the end. `bench plan` shows each setting as old -> new and changes nothing; a missing program, privilege, interface,
CPU or option shows there too. `bench knobs NAME` prints one entry of this page. To add a knob, see
[plugins.md](plugins.md).
"""


def listing() -> str:
    width = max(map(len, all_knobs()))
    return "\n".join(f"{name:{width}}  {_summary(knob)}" for name, knob in all_knobs().items())


def entry(knob: Knob[Any]) -> str:
    arguments = _arguments(knob)
    width = max(map(len, arguments), default=0)
    table = "\n".join(f"  {name:{width}}  {text}" for name, text in arguments.items())
    details = [
        textwrap.fill(" ".join(paragraph.split()), 100, break_on_hyphens=False)
        for paragraph in _details(knob).split("\n\n")
    ]
    example = knob.example and f"  - {knob.name}: {knob.example}"
    return "\n\n".join(filter(None, [f"{knob.name}: {_summary(knob)}", example, table, *details]))


def page() -> str:
    knobs = all_knobs()
    rows = [
        f"| [`{name}`](#{name}) | {_summary(knob)} | {'yes' if knob.needs_root else 'no'} |"
        for name, knob in knobs.items()
    ]
    parts = [_INTRODUCTION.rstrip(), "\n".join(["| knob | what it does | needs root |", "| --- | --- | --- |", *rows])]
    for name, knob in knobs.items():
        parts += [f"## {name}", _summary(knob), knob.example and f"```yaml\n- {name}: {knob.example}\n```"]
        if rows := [f"| `{argument}` | {text} |" for argument, text in _arguments(knob).items()]:
            parts.append("\n".join(["| argument | |", "| --- | --- |", *rows]))
        parts.append(_details(knob))
    return "\n\n".join(filter(None, parts))


def _summary(knob: Knob[Any]) -> str:
    return inspect.cleandoc(type(knob).__doc__ or "").partition("\n")[0]


def _details(knob: Knob[Any]) -> str:
    return inspect.cleandoc(type(knob).__doc__ or "").partition("\n")[2].strip()


def _arguments(knob: Knob[Any]) -> dict[str, str]:
    return {
        field.alias or name: f"{'Required. ' if field.is_required() else ''}{field.description or ''}".strip()
        for name, field in knob.arguments.model_fields.items()
        if name != "root"
    }
