"""CPU sets in the kernel's two spellings: lists (`0-3,8`) and masks (`1,00000002`)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

MAX_CPUS = 8192  # the kernel's own largest NR_CPUS


def parse_cpu_list(text: str) -> list[int]:
    """Gives the CPUs in the order written, each once. Empty text gives none."""
    cpus: dict[int, None] = {}
    for part in filter(None, (part.strip() for part in text.split(","))):
        match = re.fullmatch(r"([0-9]{1,5})(?:\s*-\s*([0-9]{1,5}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_CPUS:
            raise ValueError(f"'{text}' is not a CPU list. Write it like 3, 4-7 or 1,4-7.")
        cpus.update(dict.fromkeys(range(int(match[1]), int(match[2] or match[1]) + 1)))
    return list(cpus)


def format_cpu_list(cpus: Iterable[int]) -> str:
    ranges = []
    for _, pairs in groupby(enumerate(sorted(set(cpus))), lambda pair: pair[1] - pair[0]):
        members = [cpu for _, cpu in pairs]
        ranges.append(str(members[0]) if len(members) == 1 else f"{members[0]}-{members[-1]}")
    return ",".join(ranges)


def parse_cpu_mask(text: str) -> list[int]:
    bits = int("".join(group.strip().zfill(8) for group in text.split(",")), 16)
    return [cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1]


def format_cpu_mask(cpus: Iterable[int]) -> str:
    """The mask has groups of 32 bits, highest first, because the kernel refuses a longer group."""
    digits = f"{sum(1 << cpu for cpu in set(cpus)):x}"
    return ",".join(reversed([digits[max(end - 8, 0) : end] for end in range(len(digits), 0, -8)]))


def name_cpus(cpus: Iterable[int]) -> str:
    """Names the CPUs for a sentence: `CPU 3`, `CPUs 4-7`."""
    distinct = set(cpus)
    return f"CPU{'s' * (len(distinct) != 1)} {format_cpu_list(distinct)}"
