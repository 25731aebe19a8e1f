"""A live run of `rounds: auto` with fio and a `file` knob: does it keep its budget, and what does a trial waste?

Run it on an idle machine.
"""

import contextlib
import os
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

from timing import BENCH, Limits, run

from bench.store import open_store

BUDGET = 120
SCENARIO = """name: dead-time
workloads:
  qd1: {tool: fio, filename: target, rw: randread, bs: [4k, 64k]}
rounds: auto
steps:
  - name: changed
    apply:
      - file: {path: setting, value: 2}
"""


def main():
    limits = Limits()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        (folder / "target").write_bytes(os.urandom(64 << 20))
        (folder / "setting").write_text("1\n")
        (folder / "s.yaml").write_text(SCENARIO)
        os.environ["BENCH_STATE_DIR"] = str(folder / "state")
        took, _ = run([BENCH, "run", "s.yaml", "--yes", "--db", "bench.db", "--budget", str(BUDGET)], folder)
        with contextlib.closing(open_store(str(folder / "bench.db"))) as store:
            trials = [store.trial(trial) for trial in store.trial_ids(1)]
        dead = statistics.fmean(
            (after.started_at - each.started_at).total_seconds() - each.warmup - each.measure
            for each, after in pairwise(trials)
        )
        last = trials[-1]
        bare = f"fio --name=bare --filename=target --readonly --direct=1 --ioengine=libaio --rw=randread --thread \
            --time_based --ramp_time={round(1000 * last.warmup)}ms --runtime={round(1000 * last.measure)}ms"
        own = statistics.fmean(run(bare.split(), folder)[0] - last.warmup - last.measure for _ in range(20))
    print(f"{len(trials)} trials; bare fio spends {own:.2f} s outside its ramp and its window")
    limits.check("the command's time off its budget", 100 * abs(took / BUDGET - 1), 5, "%")
    limits.check("a trial's time outside its windows", dead, max(0.4, own + 0.1), "s")
    raise SystemExit(limits.missed)


if __name__ == "__main__":
    main()
