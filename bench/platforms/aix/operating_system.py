"""The facts and the telemetry of an AIX host."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Sequence
from typing import ClassVar

from bench.model.records import Counter
from bench.platforms.aix.parsing import parse_busy_cores, parse_losses
from bench.system.operating_system import OperatingSystem, TrialTelemetry


class Aix(OperatingSystem):
    name = "AIX"
    facts: ClassVar = {
        "kernel": 'echo "AIX $(oslevel -s)"',
        "machine": "uname -M",
        "CPU": "lsattr -El proc0 -a type -F value",
        "memory": "lsattr -El sys0 -a realmem -F value",
    }

    def telemetry_script(self, interfaces: Sequence[str], opens_in: float, measure: float) -> str:
        """lparstat gives the CPU use, and entstat the lost packets. Both count in whole seconds."""
        opens = math.ceil(opens_in - 0.1)
        seconds = math.floor(opens_in + measure - opens)
        counters = "".join(f"echo @{name}; entstat -d {name}\n" for name in map(shlex.quote, interfaces))
        return f"sleep {opens}\n{counters}echo @; lparstat {seconds} 1\n{counters}echo @" if seconds >= 1 else ""

    def read_telemetry(self, host: str, output: str) -> TrialTelemetry:
        _, *parts = re.split(r"^@(.*)\n", output, flags=re.MULTILINE)
        texts: dict[str, list[str]] = {}
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            texts.setdefault(name, []).append(text)
        cores = parse_busy_cores(texts.pop("", [""])[0])
        counters = []
        for name, own in texts.items():
            counts = [count for count in map(parse_losses, own) if count is not None]
            if len(counts) == 2 and counts[1] >= counts[0]:
                counters.append(Counter(host, "drops", counts[1] - counts[0], device=name))
        return TrialTelemetry(cores, counters)
