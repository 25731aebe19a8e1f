"""The `discover:` section: which finder is to be asked, on which host, for the vars that were left `auto`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from bench.discovery import Finder, all_finders
from bench.model.errors import did_you_mean
from bench.scenario.document import Document
from bench.scenario.hosts import check_host_name, host_names
from bench.scenario.reader import Reader
from bench.scenario.tree import Node, Text
from bench.scenario.variables import Variables


class FinderEntry(NamedTuple):
    host: str
    finder: Finder[Any]
    arguments: Node


def undecided(document: Document, variables: Variables) -> Variables:
    """The vars as they stand before any finder is asked."""
    return replace(variables, undecided=variables.auto) if "discover" in document.sections else variables


def finder_entries(reader: Reader, document: Document) -> list[FinderEntry]:
    entries = []
    for entry in reader.sequence(document.sections.get("discover"), "discover"):
        keys = dict(reader.mapping(entry, "an item of discover"))
        host = reader.text(keys.pop(Text("host"), None), "host") or Text("local")
        check_host_name(reader, host, host_names(reader, document.sections.get("hosts")))
        for name, node in keys.items():
            if name in all_finders():
                entries.append(FinderEntry(str(host), all_finders()[name], node))
            else:
                reader.problem(name, f"there is no finder '{name}'. {did_you_mean(name, all_finders())}")
    return entries
