"""Timing commands side by side, and holding figures to their limits."""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is not compiled anew at each start

BENCH = str(Path(sys.executable).with_name("bench"))


def run(command, cwd=None):
    """Seconds, and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command[0]} {command[1]} failed:\n{errors}")
    return seconds, usage.ru_maxrss / 1000


def side_by_side(first, second, cwd=None, repeats=7):
    """The best time of each. They take turns, after one untimed turn that fills the caches."""
    turns = [(run(first, cwd)[0], run(second, cwd)[0]) for _ in range(repeats + 1)][1:]
    return min(a for a, _ in turns), min(b for _, b in turns)


class Limits:
    def __init__(self):
        self.missed = False

    def check(self, what, figure, limit, unit=""):
        self.missed |= figure > limit
        print(
            f"{'MISS' if figure > limit else 'ok':4}  {what}: {figure:.3g}{unit} (limit {limit:.3g}{unit})", flush=True
        )

    def check_ratio(self, what, ours, theirs, limit):
        self.check(f"{what} ({ours:.2f} s / {theirs:.2f} s)", ours / theirs, limit)


def fio_json(path):
    """Real output, from an engine that touches no disk."""
    job = "--name=job --ioengine=null --size=1g --rw=randread --bs=4k --iodepth=1 --numjobs=1"
    run(["fio", *job.split(), "--time_based", "--runtime=200ms", "--output-format=json", f"--output={path}"])
