"""The short forms and other spellings that knobs accept."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator, Field


def respell(given: object, *, bare: str = "", **others: str) -> object:
    """Arguments under their proper names. `-` may stand for `_`; text or a list alone is the argument `bare`."""
    if not isinstance(given, dict):
        return {bare: given} if bare and isinstance(given, str | list) else given
    proper: dict[str, object] = {}
    for key, value in given.items():
        name = str(key).lower().replace("-", "_")
        name = others.get(name, name)
        if name in proper:
            raise ValueError(f"'{name}' is given twice, once as '{key}'. Keep one.")
        proper[name] = value
    return proper


def _words(given: object) -> object:
    return given.replace(",", " ").split() if isinstance(given, str) else given


Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
# Not split at blanks or commas, so that a wrong name is reported as it was typed.
Interfaces = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1, description="One or a list. A bridge, bond or VLAN stands for its physical ports."),
]
