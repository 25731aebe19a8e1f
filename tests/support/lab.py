"""The QEMU lab, for tests. The fixtures are in tests/lab/conftest.py; docs/contributing/lab.md describes the guest."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from bench import open_results
from lab.guest import Guest, write_random_disk

__all__ = ["Guest", "rehearse", "temporary_guest", "write_random_disk"]


@contextlib.contextmanager
def temporary_guest(**options):
    """A guest, not yet started, that is stopped and deleted at the end. pytest's folders are too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="bench-lab-") as folder:
        guest = Guest(folder, **options)
        try:
            yield guest
        finally:
            guest.stop()


def rehearse(bench, name, scenario, *arguments):
    """Run, compare and report. Gives the trials."""
    began = time.monotonic()
    done = bench("run", scenario, "--quick", "--yes", *arguments, timeout=3600)
    compared = bench("compare", "baseline", "tuned")
    report = Path(os.environ.get("BENCH_REHEARSAL_DIR", "reports")) / name
    bench("report", "--out", report)
    assert (report / "index.html").exists()
    print(f"\n{done.stderr}\n{done.stdout}\n{compared.stdout}\n{name}: {time.monotonic() - began:.0f} s, {report}")
    trials = open_results("results/bench.db").trials()
    latencies = trials[trials.metric == "latency_mean"]
    assert (latencies.value > 0).all()
    return {state: sorted(points) for state, points in latencies.groupby("state", sort=False).point}
