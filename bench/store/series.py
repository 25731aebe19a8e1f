"""Samples and telemetry, packed by column without loss.

A packed value is zlib over one line of JSON, `{column: null or its distinct texts}`, and then the columns as
little-endian doubles: NaN where there is no value, and for text an index. The first bytes of all doubles come
first, then the second bytes and so on, which compresses far better.
"""

from __future__ import annotations

import json
import math
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.model.records import Counter, Sample

METRIC_PREFIX = "values."


@dataclass(frozen=True)
class Column:
    numbers: array[float]
    texts: list[str] | None

    def values(self) -> list[Any]:
        if self.texts is not None:
            return [self.texts[int(index)] for index in self.numbers]
        return [None if math.isnan(number) else number for number in self.numbers]


def pack_samples(samples: Sequence[Sample]) -> bytes:
    names = dict.fromkeys(name for sample in samples for name in sample.values)
    numbers: dict[str, Sequence[float | None]] = {
        "at": [sample.at for sample in samples],
        "warmup": [sample.warmup for sample in samples],
        **{METRIC_PREFIX + name: [sample.values.get(name) for sample in samples] for name in names},
    }
    return _pack({"direction": [sample.direction for sample in samples]}, numbers)


def unpack_samples(data: bytes) -> tuple[Sample, ...]:
    columns = {name: column.values() for name, column in unpack(data).items()}
    fixed = zip(columns.pop("at"), columns.pop("warmup"), columns.pop("direction"), strict=True)
    metrics = {name.removeprefix(METRIC_PREFIX): values for name, values in columns.items()}
    return tuple(
        Sample(at, bool(warmup), {name: v[row] for name, v in metrics.items() if v[row] is not None}, direction)
        for row, (at, warmup, direction) in enumerate(fixed)
    )


def pack_telemetry(counters: Sequence[Counter]) -> bytes:
    def columns(*names: str) -> dict[str, list[Any]]:
        return {name: [getattr(counter, name) for counter in counters] for name in names}

    return _pack(columns("host", "name", "device"), columns("cpu", "at", "value"))


def unpack_telemetry(data: bytes) -> tuple[Counter, ...]:
    columns = unpack(data)
    rows = zip(*(columns[name].values() for name in ("host", "name", "value", "cpu", "device", "at")), strict=True)
    return tuple(
        Counter(host, name, math.nan if value is None else value, None if cpu is None else int(cpu), device, at)
        for host, name, value, cpu, device, at in rows
    )


def _pack(texts: Mapping[str, Sequence[str]], numbers: Mapping[str, Sequence[float | None]]) -> bytes:
    header: dict[str, list[str] | None] = {}
    doubles = array("d")
    for name, words in texts.items():
        indexes = {word: index for index, word in enumerate(dict.fromkeys(words))}
        header[name] = list(indexes)
        doubles.extend([indexes[word] for word in words])
    for name, values in numbers.items():
        header[name] = None
        doubles.extend([math.nan if value is None else value for value in values])
    if sys.byteorder == "big":
        doubles.byteswap()
    flat = doubles.tobytes()
    return zlib.compress(b"".join([json.dumps(header).encode(), b"\n", *(flat[byte::8] for byte in range(8))]), 3)


def unpack(data: bytes) -> dict[str, Column]:
    line, _, planes = zlib.decompress(data).partition(b"\n")
    header = json.loads(line)
    count = len(planes) // 8
    flat = bytearray(len(planes))
    for byte in range(8):
        flat[byte::8] = planes[byte * count : (byte + 1) * count]
    doubles = array("d", flat)
    if sys.byteorder == "big":
        doubles.byteswap()
    rows = count // len(header)
    return {name: Column(doubles[i * rows : (i + 1) * rows], texts) for i, (name, texts) in enumerate(header.items())}
