"""The `search:` section."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bench.model.search import MOST_VALUES, MOST_VARS
from bench.scenario.context import Context
from bench.scenario.model import Search
from bench.scenario.steps import Workloads, read_step, why_skipped
from bench.scenario.tree import Items, Keys, Node
from bench.scenario.variables import Unsettled, names_in
from bench.scenario.workloads import with_sections_spelled_out


def read_search(context: Context, node: Node | None, workloads: Workloads) -> Search | None:
    if node is None:
        return None
    reader = context.reader
    fields = reader.section(node, "search", ("description", "host", "each", "apply", "with"))
    each = reader.mapping(fields.get("each"), "each")
    if not 0 < len(each) <= MOST_VARS:
        reader.problem(node, f"a search needs `each:` with 1 to {MOST_VARS} vars, as in `each: {{depth: [1, 8]}}`.")
        return None
    values, left_out = _read_values(context, each)
    parts = [
        (part, [str(var) for var in each if var in names_in(it)], it) for part, it in _parts(context, fields, workloads)
    ]
    for var in (var for var in each if not any(var in used for _, used, _ in parts)):
        reader.problem(var, f"nothing in the search uses ${var}. Use it under `apply:` or `with:`, or take it out.")
    for it in (it for _, used, it in parts if not used):
        reader.problem(it, "this uses no var of `each:`, so there is nothing to search. Move it into a step.")
    groups = dict.fromkeys(tuple(used) for _, used, _ in parts if used)
    if sum(math.prod(len(values[var]) for var in group) for group in groups) > MOST_VALUES:
        reader.problem(each, f"the search has more than the limit of {MOST_VALUES} values. List fewer.")
        return None
    steps = []
    for part, used, _ in parts:
        for chosen in itertools.product(*(values[var] for var in used)) if used else ():
            swept = dict(zip(used, chosen, strict=True))
            own = replace(context, variables=context.variables.having(swept))
            steps.append(replace(read_step(own, used[-1], part, workloads, node.line), swept=swept))
    description = reader.value(context.settled(fields.get("description")), "description", str.strip, "")
    return Search(values, tuple(steps), left_out, description, node.line)


def _read_values(context: Context, each: Keys) -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    """Each var's values, and why a var has none on these hosts."""
    values, left_out = {}, {}
    for var, node in each.items():
        try:
            values[str(var)] = tuple(
                dict.fromkeys(map(str, context.reader.words(context.variables.fill(node), "each")))
            )
        except Unsettled as unsettled:
            values[str(var)], left_out[str(var)] = (), why_skipped([unsettled])
        if var not in left_out and (not values[var] or getattr(node, "is_null", False)):
            context.reader.problem(var, f"{var} has no value to try. List some, as in `{var}: [1, 2]`.")
    return values, left_out


def _parts(
    context: Context, fields: Mapping[str, Node], workloads: Workloads
) -> Iterator[tuple[dict[str, Node], Node]]:
    """Each item and each option as a step's fields, with the text in which its vars stand."""
    reader, host = context.reader, {key: node for key, node in fields.items() if key == "host"}
    for entry in reader.sequence(fields.get("apply"), "apply"):
        yield {**host, "apply": Items([entry], entry.line)}, entry
    for name, node in reader.mapping(fields.get("with"), "with").items():
        options = reader.mapping(node, f"with {name}")
        if spec := workloads.get(name):
            options = with_sections_spelled_out(context, spec.tool, options, spec.options)
        for key, value in options.items():
            option = Keys({key: value}, key.line)
            yield {"with": Keys({name: option}, name.line)}, option
