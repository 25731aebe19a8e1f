"""The syntax of a fio job file: its sections, each with the lines in force for it. fio itself never gets the file."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.model.errors import BenchError
from bench.model.secrets import is_named_like_a_password
from bench.workloads.base import InputSource
from bench.workloads.fio.options import FioOptions

MAX_DEPTH = 10
MAX_LINES = 10_000  # with includes expanded, and without comments
MAX_SECTIONS = 200
_LONGEST_LINE = 8192  # fio's own limit
_LONGEST_NAME = 200
_OPPOSITES = {"direct": "buffered", "buffered": "direct", "rwmixread": "rwmixwrite", "rwmixwrite": "rwmixread"}


@dataclass(frozen=True)
class Line:
    place: str  # `db.fio:12`
    value: str | None  # as typed; None for a bare flag

    @property
    def is_off(self) -> bool:
        return self.value in ("0", "none")


@dataclass(frozen=True)
class FileSection:
    name: str
    place: str
    lines: Mapping[str, Line]  # by the option's proper name, with those of each [global] before it
    stage: int  # sections of one stage run together, and `stonewall` or `wait_for` starts the next


def read_job_file(name: str, inputs: InputSource) -> list[FileSection]:
    """Raises BenchError, which names the file and the line."""
    if not inputs.find([name]):
        raise BenchError(f"the job file {name} does not exist. A relative name starts at the scenario's folder.")
    lines = list(itertools.islice(_lines(name, inputs, 0), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise BenchError(f"{name} has more than the limit of {MAX_LINES:,} lines, with its includes. Shorten it.")
    shared: dict[str, Line] = {}
    own: dict[str, Line] | None = None
    found: list[tuple[str, str, dict[str, Line]]] = []
    for place, text in lines:
        if text.startswith("["):
            title = _title(place, text)
            if title.startswith("global"):  # as in fio, [global-2] is one too
                own = shared
            else:
                own = {option: line for option, line in shared.items() if option != "name"}
                found.append((title, place, own))
            if len(found) > MAX_SECTIONS:
                raise BenchError(f"{place}: these are more than the limit of {MAX_SECTIONS} sections. Split the file.")
        elif own is None:
            raise BenchError(f"{place}: this line is outside any section. Put [global] above it, or make it a comment.")
        else:
            if "${" in text.partition("=")[0]:
                text = with_variables(text, place, inputs)
            typed, equals, value = text.partition("=")
            if option := FioOptions.proper_name(typed.strip().lower()):
                own.pop(option, None)  # the order counts
                own.pop(_OPPOSITES.get(option, ""), None)
                own[option] = Line(place, value.strip() if equals else None)
    if not found:
        raise BenchError(f"{name} has no job. Add a section such as [reader], beside any [global].")
    return _in_stages(found, inputs)


def with_variables(text: str, place: str, inputs: InputSource) -> str:
    def value_of(match: re.Match[str]) -> str:
        name = match[1]
        if is_named_like_a_password(name) and name not in ("PWD", "OLDPWD"):
            raise BenchError(
                f"{place}: ${{{name}}} is named like a password, and a job file's variables are stored with the run. "
                "If it is none, give it another name."
            )
        if (value := inputs.variable(name)) is None:  # fio would go on, and make /data of ${FOLDER}/data
            raise BenchError(f"{place}: the environment variable {name[:60]} is not set. Set it where bench runs.")
        return value

    return re.sub(r"\$\{([^}]+)\}", value_of, text)


def _lines(name: str, inputs: InputSource, depth: int) -> Iterator[tuple[str, str]]:
    """Each line that says something, with its place. An include counts as one, so that empty ones meet the limit."""
    for number, whole in enumerate(inputs.read(name).split("\n"), 1):
        place, text = f"{name}:{number}", re.split("[;#]", whole, maxsplit=1)[0].strip()
        if len(text) > _LONGEST_LINE or not re.sub(r"\s", " ", text).isprintable():
            raise BenchError(f"{place}: this line is not plain text of up to {_LONGEST_LINE} characters. Retype it.")
        if depth and text.startswith("["):
            raise BenchError(f"{place}: fio allows no section in an included file. Move it to the job file.")
        if include := re.fullmatch(r"(?i)include(?:\s*=\s*|\s+)(.+)", text):
            if depth == MAX_DEPTH:
                raise BenchError(f"{place}: includes are nested past the limit of {MAX_DEPTH}. Do they form a loop?")
            # fio looks in its working folder first, for which the scenario's stands.
            beside = posixpath.join(posixpath.dirname(name), include[1])
            if not (included := inputs.find([include[1], beside])):
                raise BenchError(f"{place}: the included file {include[1]} does not exist. Put it beside {name}.")
            yield place, ""
            yield from _lines(included, inputs, depth + 1)
        elif text:
            yield place, text


def _title(place: str, text: str) -> str:
    title = text[1:-1].strip()
    if not text.endswith("]"):
        raise BenchError(f"{place}: this is not a section's heading. Write it like [reader], on a line of its own.")
    if title.lower() == "global" != title:
        raise BenchError(f"{place}: to fio, [{title}] is a job like any other. Write [global], or rename the job.")
    return title


def _in_stages(found: list[tuple[str, str, dict[str, Line]]], inputs: InputSource) -> list[FileSection]:
    sections: list[FileSection] = []
    stages: dict[str, int] = {}  # by fio's name for a job
    wall = 0
    for title, place, lines in found:
        said = {
            option: with_variables("1" if line.value is None else line.value, line.place, inputs)
            for option in ("name", "stonewall", "wait_for")
            if (line := lines.pop(option, None))
        }
        typed = " ".join(said.get("name", title).split())
        if not 0 < len(typed) <= _LONGEST_NAME or not typed.isprintable():
            raise BenchError(f"{place}: a section's name must have 1 to {_LONGEST_NAME} characters.")
        if sections and said.get("stonewall", "0") != "0":
            wall = max(section.stage for section in sections) + 1
        if "wait_for" in said and said["wait_for"] not in stages:
            raise BenchError(f"{place}: `wait_for` names no section above this one. Correct it.")
        stages[typed] = max(wall, stages[said["wait_for"]] + 1 if "wait_for" in said else 0)
        if title.startswith("/dev/") and "filename" not in lines:  # to fio, such a heading is the target
            lines["filename"] = Line(place, title.replace(":", "\\:"))
        taken = {section.name.lower() for section in sections}
        names = (typed if count == 1 else f"{typed}-{count}" for count in itertools.count(1))
        sections.append(FileSection(next(n for n in names if n.lower() not in taken), place, lines, stages[typed]))
    return sections
