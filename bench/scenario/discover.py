"""The `discover:` section: asking the hosts for the vars that were left `auto`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bench.discovery import Finder, all_finders
from bench.hosts import Host
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Finding
from bench.scenario.document import Document
from bench.scenario.hosts import check_host_name, host_names
from bench.scenario.reader import Reader
from bench.scenario.tree import Keys, Node, Text
from bench.scenario.variables import Unsettled, Variables


@dataclass
class Discovery:
    variables: Variables
    why: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, dict[str, str]] = field(default_factory=dict)  # by host


def undecided(document: Document, variables: Variables) -> Variables:
    """The vars as they stand before any finder is asked."""
    return replace(variables, undecided=variables.auto) if "discover" in document.sections else variables


def finder_entries(reader: Reader, document: Document) -> list[tuple[str, Finder[Any], Node]]:
    """(host, finder, its arguments) for each item."""
    entries = []
    for entry in reader.sequence(document.sections.get("discover"), "discover"):
        keys = dict(reader.mapping(entry, "an item of discover"))
        host = reader.text(keys.pop(Text("host"), None), "host") or Text("local")
        check_host_name(reader, host, host_names(reader, document.sections.get("hosts")))
        for name, node in keys.items():
            if name in all_finders():
                entries.append((str(host), all_finders()[name], node))
            else:
                reader.problem(name, f"there is no finder '{name}'. {did_you_mean(name, all_finders())}")
    return entries


def discover(document: Document, variables: Variables, hosts: Mapping[str, Host]) -> Discovery:
    """Ask each finder in turn. `hosts` are those that answer; where a finder cannot be asked, vars stay undecided."""
    reader = Reader(document.source)
    result = Discovery(undecided(document, variables))
    complete = True
    for host, finder, node in finder_entries(reader, document):
        try:
            arguments = reader.arguments(_filled(node, result.variables), finder.name, finder.arguments)
            if arguments is None or host not in hosts:
                complete = False
                continue
            found = finder.find(hosts[host], arguments, result.variables.known, hosts)
        except BenchError as error:
            result.findings.append(Finding(str(error), blocks=True))
            complete = False
            continue
        except Unsettled as error:
            if complete:
                text = f"{finder.name} needs the var {error.name}. Give it with --set {error.name}=VALUE."
                result.findings.append(Finding(text, blocks=True))
            complete = False
            continue
        current = result.variables
        values = {name: value for name, value in found.values.items() if name in current.undecided}
        result.variables = replace(
            current.having(values),
            unavailable={**current.unavailable, **found.unavailable},
            undecided=current.undecided - set(values) - set(found.unavailable),
        )
        result.why |= {name: why for name, why in found.why.items() if name in values}
        result.findings += found.findings
        result.facts.setdefault(host, {}).update(found.facts)
        complete = complete and not any(finding.blocks for finding in found.findings)
    result.findings += [Finding(problem, blocks=True) for problem in reader.problems]
    if complete:
        result.variables = replace(result.variables, undecided=frozenset())
    return result


def _filled(node: Node, variables: Variables) -> Node:
    """Arguments that use a var which cannot be had are dropped."""
    if not isinstance(node, Keys):
        return variables.fill(node)
    kept = Keys((), node.line)
    for key, value in node.items():
        try:
            kept[key] = _filled(value, variables)
        except Unsettled as unsettled:
            if not unsettled.reason:
                raise
    return kept
