"""What fio's options mean for the load, in a scenario and in saved output alike."""

from __future__ import annotations

import re
from collections.abc import Mapping

from bench.formats.base import multiple
from bench.model.loads import format_block_size

PATTERNS = {
    "read": ("read",),
    "randread": ("read",),
    "write": ("write",),
    "randwrite": ("write",),
    "rw": ("read", "write"),
    "readwrite": ("read", "write"),
    "randrw": ("read", "write"),
    "trim": ("trim",),
    "randtrim": ("trim",),
    "trimwrite": ("write", "trim"),
    "randtrimwrite": ("write", "trim"),
}
SYNC_ENGINES = frozenset({"sync", "psync", "vsync", "pvsync", "pvsync2", "mmap", "splice"})
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?(?:([kmgtp])(i?))?(b?)", re.IGNORECASE)


def parse_size(text: str, *, kb_base: int | None = None) -> int:
    """Bytes. `4k` and `4KiB` are both 4096, unless `kb_base` asks for fio's reading, in which one of them is 4000."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"'{text[:40]}' is not a size. Write it like 4096, 4k or 1G.")
    number, prefix, iec, byte = match.groups("")
    base = 1000 if kb_base and bool(iec and byte) == (kb_base == 1024) else 1024
    return int(float(number) * multiple(prefix, base))


def block_size(spelling: str, pattern: str, *, kb_base: int | None = None) -> str:
    """One spelling for `4k`, `4096,8k` (read, write, trim) and `4k-64k`, of the directions that `pattern` uses."""
    sizes: list[str] = []
    for part in [*spelling.split(","), None, None][:3]:
        if part is None:
            sizes.append(sizes[-1])
        else:
            ends = (parse_size(end, kb_base=kb_base) for end in re.split("[-:]", part or "4k"))
            sizes.append("-".join(dict.fromkeys(map(format_block_size, ends))))
    by_direction = dict(zip(("read", "write", "trim"), sizes, strict=True))
    return ",".join(dict.fromkeys(by_direction[direction] for direction in PATTERNS.get(pattern, ("read",))))


def is_direct(options: Mapping[str, str]) -> bool:
    return options.get("direct") in ("", "1") or options.get("buffered") == "0"


def stated_mix(options: Mapping[str, str]) -> str:
    """The percentage of reads that a job of reads and writes asks for. Of the two options, fio takes the later."""
    mix = "50"
    for name, value in options.items():
        if name in ("rwmixread", "rwmixwrite"):
            known = re.fullmatch("100|[0-9]{1,2}", value)
            mix = str(int(value) if name == "rwmixread" else 100 - int(value)) if known else "?"
    return mix


def is_mixed(pattern: str) -> bool:
    return PATTERNS.get(pattern) == ("read", "write")


def effective_depth(engine: str, iodepth: int) -> int:
    return 1 if engine in SYNC_ENGINES else iodepth
