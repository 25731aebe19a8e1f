"""What bench costs a measurement: a run's time against a shell loop of its fio commands, and its CPU in a window.

Telemetry is on, as it is by default; --each-second also records it every second. Run it on an idle machine.
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from timing import BENCH, Limits, run

from bench.store import open_store

SECONDS = 5
SCENARIO = """name: overhead
workloads:
  qd1: {{tool: fio, filename: target, rw: randread}}
warmup: 0
measure: {seconds}
rounds: {rounds}
telemetry: {{each_second: {each_second}}}
"""


def family(pid):
    """A process and all below it."""
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [member for child in children.read_text().split() for member in family(int(child))]
    return found


def is_fio(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"fio\0--output-format")
    return False


def cpu_seconds(pids):
    """By process: its threads' time to the nanosecond, and that of the children that it has waited for."""
    spent = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            own = sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
            ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            spent[pid] = own + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return spent


def share_of_a_core(folder, command):
    """Of bench and all that it has started but fio, over the middle of one long window."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not any(map(is_fio, family(process.pid))):
            if process.poll() is not None:
                raise SystemExit("bench ended before its trial")
            time.sleep(0.2)
        time.sleep(1)
        readings = []
        for pause in (3 * SECONDS, 0):
            readings.append(cpu_seconds(pid for pid in family(process.pid) if not is_fio(pid)))
            time.sleep(pause)
    before, after = readings
    return sum(seconds - before.get(pid, 0) for pid, seconds in after.items()) / (3 * SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=9)
    parser.add_argument("--each-second", action="store_true")
    arguments = parser.parse_args()
    limits = Limits()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        (folder / "target").write_bytes(os.urandom(64 << 20))
        scenario = SCENARIO.format(seconds=SECONDS, rounds=arguments.trials, each_second=arguments.each_second)
        (folder / "overhead.yaml").write_text(scenario)
        os.environ["BENCH_STATE_DIR"] = str(folder / "state")
        command = [BENCH, "run", "overhead.yaml", "--yes", "--db", "bench.db"]
        run(command, folder)
        with contextlib.closing(open_store(str(folder / "bench.db"))) as store:
            trials = [store.trial(trial) for trial in store.trial_ids(1)]
        # From the first trial's start to the last one's: all but the last, and everything between them.
        ours = (trials[-1].started_at - trials[0].started_at).total_seconds()
        loop, _ = run(["sh", "-ec", "\n".join(trial.measurement.command for trial in trials[:-1])], folder)
        limits.check_ratio("a run against a shell loop of its fio commands", ours, loop, 1.03)
        share = share_of_a_core(folder, [*command, "--rounds", "1", "--measure", str(3 * SECONDS + 3)])
        limits.check("bench's own CPU inside a window", 100 * share, 0.5, "% of a core")
    raise SystemExit(limits.missed)


if __name__ == "__main__":
    main()
