"""`bench knobs` and docs/knobs.md, made from the knobs' own docstrings and arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from bench.knobs import Knob, all_knobs
from bench.knobs.application import ApplicationArguments
from bench.model.reference import Topic, list_topics

_INTRODUCTION = """\
# Knobs

<!-- Made from the code by `bench knobs --markdown`. Edit the knobs' docstrings, not this file. -->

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
    return list_topics(map(_topic, all_knobs().values()))


def entry(knob: Knob[Any]) -> str:
    return _topic(knob).as_text()


def page() -> str:
    knobs = all_knobs().values()
    rows = [
        f"| [`{knob.name}`](#{knob.name}) | {_topic(knob).summary} | {'yes' if knob.needs_root else 'no'} |"
        for knob in knobs
    ]
    index = "\n".join([_INTRODUCTION, "| knob | what it does | needs root |", "| --- | --- | --- |", *rows])
    return "\n\n".join([index, *(_topic(knob).as_markdown("argument") for knob in knobs)])


def _topic(knob: Knob[Any]) -> Topic:
    topic = Topic.of(knob.name, type(knob), knob.example and f"- {knob.name}: {knob.example}", knob.arguments)
    # A knob's own arguments come before those that it inherits.
    keys = sorted(topic.keys.items(), key=lambda pair: pair[0] in ApplicationArguments.model_fields)
    return replace(topic, keys=dict(keys))
