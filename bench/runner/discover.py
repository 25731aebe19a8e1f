"""Asks the live hosts for the vars that a scenario left `auto`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bench.discovery import all_offers
from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.findings import Finding
from bench.scenario.discover import finder_entries, undecided
from bench.scenario.document import Document
from bench.scenario.reader import Reader
from bench.scenario.tree import Keys, Node
from bench.scenario.variables import Unsettled, Variables


@dataclass
class Discovery:
    variables: Variables
    why: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    facts: dict[str, dict[str, str]] = field(default_factory=dict)  # by host


def discover(document: Document, variables: Variables, hosts: Mapping[str, Host]) -> Discovery:
    """Ask each finder in turn. `hosts` are those that answer; where a finder cannot be asked, vars stay undecided."""
    for var in document.declared.values():
        if var.offer and var.host in hosts:  # on the wrong kind of host, every other complaint is noise
            all_offers()[var.offer].require(hosts[var.host])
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
