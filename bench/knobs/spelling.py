"""The short forms and other spellings that knobs accept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, model_validator

from bench.model.arguments import Arguments


class KnobArguments(Arguments):
    """A key may be in any letter case, and `-` may stand for `_`. One that is no argument stays as it was typed."""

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
        known = {"interfaces": "interface"} if "interface" in cls.model_fields else {}
        known |= {**cls.spellings, **{name: name for name in cls.model_fields}}
        proper: dict[object, object] = {}
        for key, value in given.items():
            name = known.get(str(key).lower().replace("-", "_"), key)
            if name in proper:
                raise ValueError(f"'{name}' is given twice, once as '{key}'. Keep one.")
            proper[name] = value
        return cls.long_form(proper)


def _words(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
# Not split at blanks or commas, so that a wrong name is reported as it was typed.
Interfaces = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1, description="One or a list. A bridge, bond or VLAN stands for its physical ports."),
]
