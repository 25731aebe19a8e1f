"""The store at scale, on synthetic runs of the technote's shape: python benchmarks/scale.py [RUNS]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from timing import BENCH, Limits, fio_json, run, side_by_side

from bench.store import RunWriter, open_store

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.runs import technote_run


def seconds_of(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def check_import(folder, limits):
    fio_json(folder / "one.json")
    output = (folder / "one.json").read_text()
    (folder / "fio").mkdir()
    for number in range(1000):  # each under its own job name, or they would be noticed as one file
        (folder / f"fio/{number}.json").write_text(output.replace('"job"', f'"job{number}"'))
    seconds, memory = run([BENCH, "import", folder / "fio", "--label", "many", "--db", folder / "imported.db"])
    limits.check("importing 1,000 fio files, time", seconds, 10, " s")
    limits.check("importing 1,000 fio files, memory", memory, 300, " MB")


def check_growth(folder, limits, many):
    record, trials = technote_run()
    samples = sum(len(trial.measurement.samples) for trial in trials)
    small, large = folder / "small.db", folder / "large.db"
    for path, count in ((small, 10), (large, many)):
        store = open_store(path, create=True)
        for _ in range(count):
            store.add_runs([(record, trials)])
    for command in (["list"], ["compare", "baseline", "tuned"]):
        times = side_by_side([BENCH, *command, "--db", large], [BENCH, *command, "--db", small])
        limits.check_ratio(f"bench {command[0]}, {many} runs against 10", *times, 1.2)
    limits.check("a sample on disk, with all else", large.stat().st_size / many / samples, 60, " bytes")
    store.runs()  # imports pandas
    limits.check(f"{samples:,} samples into pandas", max(seconds_of(store.samples, n) for n in (1, many)), 1, " s")
    writer = RunWriter(store, store.create_run(record))
    median = statistics.median(seconds_of(writer.add_trial, trial) for trial in trials[:50])
    writer.close()
    print(f"      storing a trial of 900 samples durably: {median * 1000:.1f} ms")


def main():
    limits = Limits()
    with tempfile.TemporaryDirectory() as folder:
        check_import(Path(folder), limits)  # first: a child's peak memory starts at its parent's
        check_growth(Path(folder), limits, int(sys.argv[1]) if sys.argv[1:] else 100)
    return limits.missed


if __name__ == "__main__":
    sys.exit(main())
