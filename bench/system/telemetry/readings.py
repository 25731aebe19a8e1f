"""What record.sh prints. A reading is parsed only as far as it is used: most are never compared with another."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_THREAD = re.compile(r"^([0-9]+) \(.*\) (\S (?:-?[0-9]+ ){36})", re.MULTILINE)


class ThreadTime(NamedTuple):
    ticks: int  # of CPU time
    cpu: int  # where it last ran


@dataclass(frozen=True)
class Snapshot:
    kind: str  # start, open, second, close, late or final
    at: float  # seconds after the script began
    tables: str
    rest: str  # threads and gauges, which the end of the trial may have cut short

    @cached_property
    def interrupts(self) -> dict[int, int]:
        """By CPU, the sum over the watched ports' IRQs: from each one's own file, or else from /proc/interrupts."""
        if rows := [row.split(",") for row in self._lines("irq ([0-9]+(?:,[0-9]+)*)")]:
            cpus = list(range(len(rows[0])))
        else:
            cpus = [int(cpu) for heading in self._lines("columns(.*)") for cpu in re.findall("CPU([0-9]+)", heading)]
            rows = [row.split() for row in self._lines("row +[0-9]+:([ 0-9]+)")]
        columns = zip(*rows, strict=False)
        return {cpu: sum(map(int, counts)) for cpu, counts in zip(cpus, columns, strict=False)}

    def drops(self, port: str) -> int | None:
        """Received, missed and sent packets that were dropped."""
        columns = "".join(self._lines(f"dev +{re.escape(port)}:([ 0-9]+)")).split()
        return int(columns[3]) + int(columns[11]) if len(columns) == 16 else None

    def retransmits(self) -> int | None:
        rows = [row.split() for row in self._lines("Tcp:(.*)")]
        count = dict(zip(*rows, strict=False)).get("RetransSegs") if len(rows) == 2 else None
        return None if count is None else int(count)

    @cached_property
    def threads(self) -> dict[int, ThreadTime]:
        """The tool's, by id."""
        stats = ((int(thread), after_name.split()) for thread, after_name in _THREAD.findall(self.rest))
        return {thread: ThreadTime(int(stat[11]) + int(stat[12]), int(stat[36])) for thread, stat in stats}

    def gauges(self, pattern: str) -> list[tuple[str, int]]:
        """The values of the files under /sys that match, each with the pattern's one group."""
        found = re.findall(rf"^sys/{pattern}:(-?[0-9]+)\n", self.rest, re.MULTILINE)
        return [(name, int(value)) for name, value in found]

    def _lines(self, pattern: str) -> list[str]:
        """The pattern's one group, of each line of the tables that begins with it."""
        return re.findall(f"\n{pattern}", self.tables)


def parse_readings(output: str) -> list[Snapshot]:
    """The readings whose counters are whole."""
    readings = []
    for text in output.split("@reading ")[1:]:
        tables, whole, rest = text.partition("\n@whole")
        if whole and (head := re.match(r"([a-z]+) ([0-9]+)\n", tables)):
            readings.append(Snapshot(head[1], int(head[2]) / 100, tables, rest))
    return readings
