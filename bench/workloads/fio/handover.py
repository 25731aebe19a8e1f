"""How fio's warm-up jobs give way to its measuring jobs, with no idle time between them and no overlap.

At a `stonewall` fio idles for 0.2 to 0.3 s, in which a CPU or a disk falls asleep again. `startdelay` follows the same
coarse clock and may overlap, and `ramp_time` leaves no samples of the warm-up. So both sets of jobs start together,
and the measuring ones wait, set up, in `exec_prerun` until the last warm-up job has reached `exec_postrun`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bench.formats.fio.options import parse_size
from bench.workloads.fio.options import FioOptions

START_SECONDS = 0.25  # fio loads, calibrates its clock and sleeps for 0.1 s
_STONEWALL_SECONDS = 0.3
MOST_JOBS = 32  # each starts a shell at the handover
# Both sets hold their memory, queues and files at once, so these must be far below any host's limits.
_MOST_BYTES = 256 << 20
_MOST_QUEUED = 4096
_MOST_FILES = 256
# With these, a warm-up job that has not ended would keep a CPU, locked memory, a share of the flow or unflushed data.
_MUST_END_FIRST = ("sqthread_poll", "fixedbufs", "flow", "fsync_on_close")

# fio appends a redirection to each hook. Older versions append `&>`, which would put a last command in the background.
_ARRIVED = "--exec_{}run=echo 1<>arrived; {}exit; :"
_CHATTER = re.compile(r"(?m)^.* : Saving output of p(?:re|ost)run in .*\n")


@dataclass(frozen=True)
class Handover:
    jobs: int = 0  # in each set; with none, a stonewall parts the sets

    @property
    def seconds(self) -> float:
        return 0 if self.jobs else _STONEWALL_SECONDS

    def arguments(self, *, warmup: bool, first: bool) -> list[str]:
        """For a section of one set. A warm-up job waits out the window, since closing a device sets udev reading it."""
        if not self.jobs:
            return ["--stonewall" if first else "--new_group"]
        if warmup:
            return ["--new_group", _ARRIVED.format("post", "read _; ")]
        return ["--new_group", _ARRIVED.format("pre", "read _ <&4; "), _ARRIVED.format("post", "")]

    def around(self, fio: str) -> str:
        """Shell text for a temporary folder. If a signal ends the counting, no job waits and no window opens."""
        if not self.jobs:
            return fio
        both = 2 * self.jobs
        counting = f"dd ibs=1 obs={both} count={both} >opened; dd bs=1 count={self.jobs} >/dev/null"
        background = f"{{ {counting}; }} 0<>arrived >closed 2>/dev/null &"
        return f"mkfifo arrived opened closed && {{ {background} }} && {fio} <closed 4<opened"


def handover_for(sections: Sequence[tuple[FioOptions, Sequence[int]]]) -> Handover:
    """Each section comes with the bytes that it may touch in each of its files."""
    jobs = sum(options.numjobs for options, _ in sections)
    fits = (
        jobs <= MOST_JOBS
        and sum(options.numjobs * options.iodepth for options, _ in sections) <= _MOST_QUEUED
        and sum(options.numjobs * len(files) for options, files in sections) <= _MOST_FILES
        and sum(options.numjobs * _bytes_of_a_job(options, sum(files)) for options, files in sections) <= _MOST_BYTES
    )
    return Handover(jobs if fits and not any(_must_end_first(options) for options, _ in sections) else 0)


def without_chatter(output: str) -> str:
    return _CHATTER.sub("", output)


def _must_end_first(options: FioOptions) -> bool:
    passed = options.passed
    return passed.get("mem") == "shmhuge" or any(passed.get(name, "0") != "0" for name in _MUST_END_FIRST)


def _bytes_of_a_job(options: FioOptions, span: int) -> float:
    """Its buffers, and its map of the blocks that it has visited, at a bit each."""
    text = re.sub("/[0-9]*", "", options.passed.get("bssplit") or options.passed.get("bsrange") or options.bs)
    try:
        sizes = [max(parse_size(size), 1) for size in re.split("[-:,]", text) if size]
        mapped = options.pattern.startswith("rand") and options.passed.get("norandommap", "0") == "0"
        return options.iodepth * max(sizes) + mapped * span / min(sizes) / 8
    except ValueError:  # a form that only fio reads
        return float("inf")
