"""A load is what a point asks of the machine, in one spelling. Across runs, points are matched on it."""

from __future__ import annotations

_SIZE_UNITS = (("g", 1 << 30), ("m", 1 << 20), ("k", 1 << 10))


def format_block_size(size: int) -> str:
    return next((f"{size // unit}{suffix}" for suffix, unit in _SIZE_UNITS if size and size % unit == 0), str(size))


def storage_load(rw: str, block_size: int | str | None, iodepth: int | None = 1, numjobs: int = 1) -> str:
    """Gives a load like `rw=randread bs=4k iodepth=1 numjobs=1`, with `?` for what is unknown."""
    pattern = {"readwrite": "rw", "": "?"}.get(rw.lower(), rw.lower())
    size = format_block_size(block_size) if isinstance(block_size, int) else block_size or "?"
    return f"rw={pattern} bs={size} iodepth={iodepth or '?'} numjobs={numjobs}"


def stream_load(protocol: str, streams: int | None = 1) -> str:
    return f"protocol={protocol.lower()} streams={streams or '?'}"


def request_response_load(protocol: str, sockets: int = 1) -> str:
    return f"protocol={protocol.lower()}_rr sockets={sockets}"


def load_options(load: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in load.split())}
