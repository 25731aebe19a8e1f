"""Vars that only the user can give: asking for them, or saying how to."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from bench.discovery import Choices, all_offers
from bench.hosts import Host, HostSpec, open_host
from bench.model.errors import BenchError
from bench.scenario.build import build_scenario
from bench.scenario.discover import undecided
from bench.scenario.document import Document
from bench.scenario.given import answers_path, save_answers, typed_value, with_derived_defaults
from bench.scenario.hosts import read_hosts
from bench.scenario.reader import Reader
from bench.scenario.tree import Keys
from bench.scenario.variables import Declared, Variables, names_in

Ask = Callable[[Declared, Choices], str]
LOCAL = "local"


class _Offers:
    """The hosts on which the vars' offers look. Each is logged in to once, however many questions there are."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._open: dict[HostSpec, Host] = {}

    def close(self) -> None:
        for host in self._open.values():
            host.close()

    def named_by(self, name: str) -> list[str]:
        """The hosts whose entry uses this var."""
        section = self._document.sections.get("hosts")
        return [host for host, node in section.items() if name in names_in(node)] if isinstance(section, Keys) else []

    def objection(self, variables: Variables, hosts: Collection[str] | None = None) -> str:
        """Why one of these hosts, or of all, is of no use to its offers: it does not answer, or is the wrong kind."""
        try:
            for var in self._document.declared.values():
                if var.offer and (hosts is None or var.host in hosts) and (host := self._host(variables, var)):
                    all_offers()[var.offer].require(host)
        except BenchError as error:
            return str(error)
        return ""

    def choices(self, variables: Variables, var: Declared) -> Choices:
        try:
            host = self._host(variables, var) if var.offer else None
            return all_offers()[var.offer].choices(host, variables.known) if var.offer and host else Choices()
        except BenchError as error:
            return Choices(note=str(error))

    def _host(self, variables: Variables, var: Declared) -> Host | None:
        reader = Reader(self._document.source)
        spec = read_hosts(reader, self._document.sections.get("hosts"), variables).get(var.host)
        if spec and spec not in self._open:
            host = open_host(spec)
            host.connect()
            self._open[spec] = host
        return self._open[spec] if spec else None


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
    problems = _problems(document, variables)
    with contextlib.closing(_Offers(document)) as offers:
        # By var, why it is asked for in spite of a default. Those come first: the offers depend on them.
        wanted = {} if problems else _wrong_defaults(variables, offers)
        variables = replace(variables, undecided=frozenset(wanted))
        wanted |= {name: "" for name in variables.missing if name not in spared}
        objection = offers.objection(variables) if wanted else ""
        if wanted and (problems or ask is None):
            problems.append(_how_to_give(document, variables, wanted, None if objection else offers, typed))
        if problems or objection:
            raise BenchError("\n".join(filter(None, [*problems, objection])))
        if wanted and ask:
            variables = _interview(document, variables, wanted, offers, ask, say)
    variables = with_derived_defaults(variables)
    return replace(variables, unavailable={name: f"{name} is not given" for name in variables.missing})


def _wrong_defaults(variables: Variables, offers: _Offers) -> dict[str, str]:
    """The vars that make a host `local` by default, where this machine is not that kind of host."""
    names = (name for name, var in variables.declared.items() if var.default == LOCAL and name not in variables.given)
    return {name: why for name in names if (why := offers.objection(variables, offers.named_by(name)))}


def _problems(document: Document, variables: Variables) -> list[str]:
    try:
        build_scenario(document, undecided(document, with_derived_defaults(variables)))
    except BenchError as error:
        return [str(error)]
    return []


def _interview(
    document: Document,
    variables: Variables,
    wanted: Mapping[str, str],
    offers: _Offers,
    ask: Ask,
    say: Callable[[str], None],
) -> Variables:
    """Each answer is saved once the scenario takes it, so that Ctrl-C loses none and a typo does not stay."""
    path = answers_path(document)
    ending = f"The answers are saved in {path}. Edit it to change them, or use --set."
    for name, why in wanted.items():
        var = document.declared[name]
        choices = Choices(note=why) if why else offers.choices(variables, var)
        variables = replace(variables, undecided=variables.undecided - {name})
        while True:
            answer = {name: typed_value(var, ask(var, choices))}
            answered = variables.having(answer)
            problem = "".join(_problems(document, answered)) or offers.objection(answered, offers.named_by(name))
            if not problem:
                break
            say(problem)
            choices = replace(choices, note="")
        variables = answered
        try:
            save_answers(document, answer)
        except OSError as error:
            ending = f"The answers could not be saved in {path} ({error.strerror}). Next time, --set can give them."
    say(ending)
    return variables


def _how_to_give(
    document: Document, variables: Variables, wanted: Mapping[str, str], offers: _Offers | None, typed: Sequence[str]
) -> str:
    lines = [f"{document.source} needs a value for:"]
    notes = dict.fromkeys(wanted.values())
    for name in wanted:
        var = document.declared[name]
        choices = offers.choices(variables, var) if offers else Choices()
        found = ", ".join(f"{value} ({about})" if about else value for value, about in choices.values.items())
        lines.append(f"  {name}{f': {var.about}' if var.about else ''}{f'. Found: {found}' if found else ''}")
        notes[choices.note] = None
    command = shlex.join([*typed, *(word for name in wanted for word in ("--set", f"{name}={name.upper()}"))])
    lines += [f"Give them like this, or as `name: value` lines in {answers_path(document)}:", f"  {command}"]
    return "\n".join([*lines, *filter(None, notes)])
