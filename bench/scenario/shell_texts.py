"""The shell text in a scenario, and the scripts that it names."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from string import Template
from typing import NamedTuple

from bench.knobs import knob_named
from bench.model.arguments import plain_key
from bench.scenario.model import Scenario
from bench.scenario.points import options_under
from bench.workloads import all_tools

_INTERPRETER = re.compile(r"\.|source|(?:ba|da|k|z)?sh|python[\d.]*|perl|ruby|node|php|lua")
_BEFORE_A_COMMAND = re.compile(
    r"[;&|()`\n]+|[{!]|if|then|else|do|while|until|exec|env|sudo|time|nice|\w+=.*", re.DOTALL
)
_DEEPEST = 3  # of shell text inside a word, as after `sh -c`


class ShellText(NamedTuple):
    host: str
    owner: str  # `workload db` or `step buffers`
    key: str
    text: str
    is_of_a_knob: bool = False


class Mention(NamedTuple):
    path: str  # from the working directory
    is_run: bool  # it stands where a program or an interpreter's script does


def shell_texts(scenario: Scenario) -> list[ShellText]:
    return list(dict.fromkeys([*_of_workloads(scenario), *_of_knobs(scenario)]))


def _of_workloads(scenario: Scenario) -> Iterator[ShellText]:
    for spec in scenario.workloads:
        tool = all_tools()[spec.tool]
        for stack in scenario.stacks:
            options = {"before_trial": spec.before_trial, **options_under(spec, stack)}
            for host in _each(options.get(next(iter(tool.host_options), "host"), "local")):
                for key in ("before_trial", *tool.shell_options):
                    yield from (ShellText(host, f"workload {spec.name}", key, each) for each in _each(options.get(key)))


def _of_knobs(scenario: Scenario) -> Iterator[ShellText]:
    for item in (item for step in (scenario.baseline, *scenario.all_steps) for item in step.items):
        shell = set(map(plain_key, knob_named(item.knob).shell_arguments))
        for key, field in type(item.arguments).model_fields.items():
            if shell & {plain_key(key), plain_key(field.alias)}:
                texts = _each(getattr(item.arguments, key))
                yield from (ShellText(item.host, f"step {item.step}", key, each, True) for each in texts)


def _each(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each]


def mentions(text: str, folder: str = "", depth: int = 0) -> Iterator[Mention]:
    """Each word that may name a file that is read. Nothing is run, so a name that the shell computes is missed."""
    assigned: dict[str, str] = {}
    before, starts_a_command, interpreted = "", True, False
    for raw in _words(text):
        word = Template(raw).safe_substitute(assigned)
        if word[:1].isalpha() and (assignment := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL)):
            assigned[assignment[1]] = assignment[2]
        elif before == "cd":
            folder = os.path.join(folder, word)
        elif not before.endswith(">") and "\0" not in word:
            name = word.partition("=")[2] if word.startswith("-") else word
            is_run = (starts_a_command and "/" in word) or interpreted
            if name:
                yield Mention(os.path.normpath(os.path.join(folder, name)), is_run)
            if depth < _DEEPEST and re.fullmatch(r"-\w*c", before):
                yield from mentions(word, folder, depth + 1)
        is_interpreter = _INTERPRETER.fullmatch(os.path.basename(word)) and (word != "." or starts_a_command)
        interpreted = bool(is_interpreter) or (interpreted and word.startswith(("-", "<")) and word[-1] not in "cem")
        before, starts_a_command = word, bool(_BEFORE_A_COMMAND.fullmatch(word))


def _words(text: str) -> Iterator[str]:
    lexer = shlex.shlex(re.sub(r"(?m)^[ \t]*#.*|\\\n", "", text), posix=True, punctuation_chars="();<>|&`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        yield from lexer
    except ValueError:  # a lone quote, as in a here-document
        return
