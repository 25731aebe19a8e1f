"""All that an imported run would execute, for the user to read before any host is contacted."""

from __future__ import annotations

from collections.abc import Iterator

from bench.model.characters import escaped
from bench.model.records import RunRecord
from bench.scenario.document import Document
from bench.scenario.model import Scenario
from bench.scenario.shell_texts import shell_texts
from bench.scenario.variables import Variables


def review_lines(record: RunRecord, document: Document, variables: Variables, draft: Scenario) -> list[str]:
    """The whole scenario comes first, since the commands lack whatever waits for a var that a host must give."""
    return [escaped(line.expandtabs(4)) for line in _lines(record, document, variables, draft)]


def _lines(record: RunRecord, document: Document, variables: Variables, draft: Scenario) -> Iterator[str]:
    yield f"Run {record.number} was imported. Its commands would run with your rights, so read them first."
    yield from _quoted("Its scenario:", document.text)
    for name, text in record.inputs.texts:
        yield from _quoted(f"Its file {name}:", text)
    for name, value in variables.known.items():
        env = document.declared[name].env
        yield f"Var {name}: {f'the secret in your environment variable {env}' if env else value}"
    yield from (f"For its job files: {name}={value}" for name, value in record.inputs.environment.items())
    for name, host in draft.hosts.items():
        if host.ssh or host.sudo:
            yield f"Host {name}: {f'ssh {host.ssh}' if host.ssh else 'this machine'}{', with sudo' * host.sudo}"
    for each in shell_texts(draft):
        yield from _quoted(f"On {each.host}, `{each.key}` of {each.owner}:", each.text)


def _quoted(heading: str, text: str) -> Iterator[str]:
    yield heading
    yield from (f"  | {line}" for line in text.rstrip("\n").split("\n"))
