"""A load is what a point asks of the machine, in one spelling. Across runs, points are matched on it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

_SIZE_UNITS = (("g", 1 << 30), ("m", 1 << 20), ("k", 1 << 10))
# The options that set how hard a load is, also behind `env_` or a job file's section.
_LEVEL = re.compile(r"(.*\.|env_)?(iodepth|numjobs|jobs|threads|clients?|rate|rate_iops)", re.IGNORECASE)


def format_block_size(size: int) -> str:
    return next((f"{size // unit}{suffix}" for suffix, unit in _SIZE_UNITS if size and size % unit == 0), str(size))


def storage_load(
    rw: str,
    block_size: int | str | None,
    iodepth: int | str | None = 1,
    numjobs: int | None = 1,
    *,
    direct: str = "",
    mix: str = "",
) -> str:
    """Gives a load like `rw=randrw bs=4k iodepth=1 numjobs=1 direct=1 rwmixread=70`, with `?` for what is unknown."""
    pattern = {"readwrite": "rw", "": "?"}.get(rw.lower(), rw.lower())
    size = format_block_size(block_size) if isinstance(block_size, int) else block_size or "?"
    more = "".join(f" {name}={value}" for name, value in (("direct", direct), ("rwmixread", mix)) if value)
    return f"rw={pattern} bs={size} iodepth={iodepth or '?'} numjobs={numjobs or '?'}{more}"


def joint_load(by_section: Mapping[str, str]) -> str:
    """Of jobs that run together: `sections=2 reader.rw=randread reader.bs=4k ...`. One without a name keeps its own."""
    named = {re.sub(r"[\s=?]", "_", name): load.split() for name, load in by_section.items()}
    words = (f"{name}.{word}" for name in sorted(named) for word in named[name])
    return by_section.get("") or " ".join([f"sections={len(by_section)}", *words])


def stream_load(protocol: str, streams: int | None = 1) -> str:
    return f"protocol={protocol.lower()} streams={streams or '?'}"


def request_response_load(protocol: str, sockets: int = 1) -> str:
    return f"protocol={protocol.lower()}_rr sockets={sockets}"


def load_options(load: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in load.split())}


def load_level(point: str) -> str:
    """The part of a point or a load that sets how hard it is: `iodepth=8` of `bs=4k iodepth=8`."""
    return " ".join(word for word in point.split() if _LEVEL.fullmatch(word.partition("=")[0]) and "=" in word)


def fullest(load: str, loads: Iterable[str]) -> str:
    """The one of `loads` that only adds `direct` or the mix, which ordinary text and older runs lack; else `load`."""
    known = set(load.split()) - {"direct=?", "rwmixread=?"}
    fuller = [other for other in loads if known and "?" not in other and known < set(other.split())]
    return fuller[0] if len(fuller) == 1 else load
