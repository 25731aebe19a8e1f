"""Building blocks for the arguments of knobs and finders. Every scalar of a scenario arrives as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bench.model.cpusets import parse_cpu_list


def plain_key(key: object) -> str:
    """What all spellings of a key have in common: it may be in any letter case, and `-` may stand for `_`."""
    return str(key).lower().replace("-", "_")


class Arguments(BaseModel):
    """Keys are read in any spelling of `plain_key`. One that is no argument stays as it was typed."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    spellings: ClassVar[Mapping[str, str]] = {}  # other names for arguments

    @classmethod
    def long_form(cls, given: object) -> object:
        """A short form as a mapping of arguments. Its keys have their proper names already."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: object) -> object:
        if not isinstance(given, dict):
            return cls.long_form(given)
        aliases = (field.validation_alias or name for name, field in cls.model_fields.items())
        names = [name for name in aliases if isinstance(name, str)]  # a choice of aliases is left to pydantic
        known = {"interfaces": "interface"} if "interface" in names else {}
        known |= {**cls.spellings, **{plain_key(name): name for name in names}}
        proper: dict[object, object] = {}
        for key, value in given.items():
            name = key if key in names else known.get(plain_key(key), key)
            if name in proper:
                raise ValueError(f"'{name}' is given twice, once as '{key}'. Keep one.")
            proper[name] = value
        return cls.long_form(proper)


def _cpus(value: object) -> list[int]:
    cpus = parse_cpu_list(",".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
    if not cpus:
        raise ValueError("No CPU is named. Write it like 3, 4-7 or 1,4-7.")
    return cpus


def _words(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


CpuList = Annotated[tuple[int, ...], BeforeValidator(_cpus)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
# Not split at blanks or commas, so that a wrong name is reported as it was typed.
Interfaces = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1, description="One or a list. A bridge, bond or VLAN stands for its physical ports."),
]
