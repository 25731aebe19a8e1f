"""Building blocks for the arguments of knobs and finders. Every scalar of a scenario arrives as text."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from bench.model.cpusets import parse_cpu_list


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _cpus(value: object) -> list[int]:
    cpus = parse_cpu_list(",".join(map(str, value)) if isinstance(value, list | tuple) else str(value))
    if not cpus:
        raise ValueError("No CPU is named. Write it like 3, 4-7 or 1,4-7.")
    return cpus


CpuList = Annotated[tuple[int, ...], BeforeValidator(_cpus)]
