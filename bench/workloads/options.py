"""The base of each tool's model of its options, and the kinds of value that tools share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from bench.model.cpusets import parse_cpu_list
from bench.model.errors import did_you_mean
from bench.model.quantities import parse_switch


@dataclass(frozen=True)
class OptionProblem:
    option: str  # gives the message its line; empty for the workload as a whole
    text: str


class Options(BaseModel):
    """A field's description is its row in `bench workloads`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    aliases: ClassVar[Mapping[str, str]] = {}  # another name -> the proper one
    refused: ClassVar[Mapping[str, str]] = {}  # a reason -> the names that are refused for it, between blanks
    _order: tuple[str, ...] = ()

    @classmethod
    def proper_name(cls, typed: str) -> str:
        return cls.aliases.get(typed, typed)

    @classmethod
    def of(cls, typed: Mapping[str, str]) -> Self:
        named = {cls.proper_name(name): text for name, text in typed.items()}
        options = cls.model_validate(named)
        options._order = tuple(named)
        return options

    @classmethod
    def problems(cls, tool: str, typed: Mapping[str, str]) -> Iterator[OptionProblem]:
        spellings: dict[str, str] = {}  # by proper name
        for name in typed:
            if (first := spellings.setdefault(cls.proper_name(name), name)) != name:
                yield OptionProblem(name, f"'{name}' is another name for '{first}', which is given too. Keep one.")
        try:
            yield from cls.of({name: typed[name] for name in spellings.values()}).conflicts()
        except ValidationError as failure:
            for error in failure.errors():
                proper = str(error["loc"][-1])
                name = spellings.get(proper, "")
                if error["type"] == "missing":
                    yield OptionProblem("", f"{tool} needs `{proper}:`. {cls.model_fields[proper].description}")
                elif error["type"] == "extra_forbidden":
                    yield OptionProblem(name, cls._why_not_taken(tool, name))
                else:
                    yield OptionProblem(name, f"{name}: {error['msg'].removeprefix('Value error, ')}")

    @classmethod
    def _why_not_taken(cls, tool: str, typed: str) -> str:
        for reason, names in cls.refused.items():
            if cls.proper_name(typed) in names.split():
                return f"{tool}'s option '{typed}' is refused: {reason}."
        known = (field.alias or name for name, field in cls.model_fields.items())
        return f"{typed[:60]!r} is not an option that bench takes for {tool}. {did_you_mean(typed, known)}"

    def conflicts(self) -> Iterator[OptionProblem]:
        """The options that are valid one by one, but not together."""
        yield from ()

    def given(self) -> dict[str, Any]:
        """The values that the scenario gives, in its order: a tool may let a later option override an earlier one."""
        return {name: getattr(self, name) for name in self._order}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("It holds a NUL character, which no program can be given.")
    return text


ProgramText = Annotated[str, AfterValidator(_without_nul)]


class OptionsWithVariables(Options):
    variables: dict[str, ProgramText] = Field(
        {},
        alias="env_NAME",
        description="Sets `$NAME` (in capitals), so that a program's options can be swept or changed by a step.",
    )

    @model_validator(mode="before")
    @classmethod
    def _gather_variables(cls, given: dict[str, str]) -> dict[str, object]:
        variables = {name: text for name, text in given.items() if re.fullmatch("env_[A-Za-z_][A-Za-z0-9_]*", name)}
        return {**{name: text for name, text in given.items() if name not in variables}, "env_NAME": variables}

    @property
    def environment(self) -> dict[str, str]:
        """A scenario's keys arrive in lower case."""
        return {name.removeprefix("env_").upper(): value for name, value in self.variables.items()}


ToolOptions = TypeVar("ToolOptions", bound=Options)


def passing_on(kinds: Mapping[str, Any]) -> Callable[[type[ToolOptions]], type[ToolOptions]]:
    """Adds fields for options that bench only checks and hands to the tool. A key lists the names of one kind."""
    fields: dict[str, Any] = {name: (kind, None) for names, kind in kinds.items() for name in names.split()}
    return lambda model: create_model(model.__name__, __base__=model, __module__=model.__module__, **fields)


def read_by(parse: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda text: parse(text.strip()))


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text) or not lowest <= int(text) <= highest:
            raise ValueError(f"{text[:60]!r} is not a whole number from {lowest} to {highest}.")
        return int(text)

    return parse


def _pinned_cpus(text: str) -> list[int]:
    """`auto` names no CPU here, because it is replaced by one before a job is checked or run."""
    if text.lower() in ("none", "auto"):
        return []
    if cpus := parse_cpu_list(text):
        return cpus
    raise ValueError("No CPU is named. Write it like 3, 4-7 or 1,4-7, or `none`.")


PinnedCpus = Annotated[tuple[int, ...], read_by(_pinned_cpus)]
OnOff = Annotated[bool, read_by(parse_switch)]
