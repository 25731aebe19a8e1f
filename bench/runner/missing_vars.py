"""Vars that only the user can give: asking for them, or saying how to."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bench.discovery import Choices, all_offers
from bench.hosts import open_host
from bench.model.errors import BenchError
from bench.scenario.build import build_scenario
from bench.scenario.discover import undecided
from bench.scenario.document import Document
from bench.scenario.given import answers_path, save_answers, typed_value, with_derived_defaults
from bench.scenario.hosts import read_hosts
from bench.scenario.reader import Reader
from bench.scenario.variables import Declared, Variables

Ask = Callable[[Declared, Choices], str]


def complete_vars(
    document: Document,
    variables: Variables,
    skip: Collection[str],
    ask: Ask | None,
    say: Callable[[str], None],
    typed: Sequence[str],
) -> Variables:
    """The vars with none missing, and the file checked as far as it can be without hosts. `typed` is the command."""
    spared = document.spared_vars(skip)
    missing = [name for name in variables.missing if name not in spared]
    problems = _problems(document, variables)
    if missing and (problems or ask is None):
        problems.append(_how_to_give(document, variables, missing, typed))
    if problems:
        raise BenchError("\n".join(problems))
    if missing and ask:
        variables = _interview(document, variables, missing, ask, say)
    variables = with_derived_defaults(variables)
    return replace(variables, unavailable={name: f"{name} is not given" for name in variables.missing})


def _problems(document: Document, variables: Variables) -> list[str]:
    try:
        build_scenario(document, undecided(document, with_derived_defaults(variables)))
    except BenchError as error:
        return [str(error)]
    return []


def _interview(
    document: Document, variables: Variables, missing: Sequence[str], ask: Ask, say: Callable[[str], None]
) -> Variables:
    """Each answer is saved once the scenario takes it, so that Ctrl-C loses none and a typo does not stay."""
    path = answers_path(document)
    ending = f"The answers are saved in {path}. Edit it to change them, or use --set."
    for name in missing:
        var = document.declared[name]
        choices = _choices(document, variables, var)
        answer = {name: typed_value(var, ask(var, choices))}
        while problems := _problems(document, variables.having(answer)):
            say(problems[0])
            answer = {name: typed_value(var, ask(var, choices))}
        variables = variables.having(answer)
        try:
            save_answers(document, answer)
        except OSError as error:
            ending = f"The answers could not be saved in {path} ({error.strerror}). Next time, --set can give them."
    say(ending)
    return variables


def _choices(document: Document, variables: Variables, var: Declared) -> Choices:
    spec = read_hosts(Reader(document.source), document.sections.get("hosts"), variables).get(var.host)
    if var.offer is None or spec is None:
        return Choices()
    host = open_host(spec)
    try:
        return all_offers()[var.offer].choices(host, variables.known)
    except BenchError as error:
        return Choices(note=str(error))
    finally:
        host.close()


def _how_to_give(document: Document, variables: Variables, missing: Sequence[str], typed: Sequence[str]) -> str:
    lines = [f"{document.source} needs a value for:"]
    notes: dict[str, None] = {}
    for name in missing:
        var = document.declared[name]
        choices = _choices(document, variables, var)
        found = ", ".join(f"{value} ({about})" if about else value for value, about in choices.values.items())
        lines.append(f"  {name}{f': {var.about}' if var.about else ''}{f'. Found: {found}' if found else ''}")
        notes[choices.note] = None
    command = shlex.join([*typed, *(word for name in missing for word in ("--set", f"{name}={name.upper()}"))])
    lines += [f"Give them like this, or as `name: value` lines in {answers_path(document)}:", f"  {command}"]
    return "\n".join([*lines, *filter(None, notes)])
