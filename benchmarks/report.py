"""A full technote report, per chart, side by side with one chart by fio-plot: python benchmarks/report.py"""

import sys
import tempfile
from pathlib import Path

from fio_plot_env import fio_plot_bin
from timing import BENCH, Limits, fio_json, side_by_side

from bench.store import open_store

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.runs import technote_run


def main():
    limits = Limits()
    with fio_plot_bin() as theirs, tempfile.TemporaryDirectory() as folder:
        with open_store(Path(folder, "bench.db"), create=True) as store:
            store.add_runs([technote_run(cpus=32)])
        for state in ("baseline", "tuned"):
            Path(folder, state).mkdir()
            fio_json(Path(folder, state, "randread-1-1.json"))
        report = [BENCH, "report", "--db", "bench.db", "--out", "report"]
        options = ["-T", "chart", "-C", "-r", "randread", "-d", 1, "-n", 1, "-o", "chart.png"]
        chart = [theirs / "fio-plot", "-i", "baseline", "tuned", *options]
        ours, one_of_theirs = side_by_side(report, chart, folder, repeats=3)
        charts = len(list(Path(folder, "report").glob("*.svg")))
        what = f"bench report, per each of {charts} charts as SVG and PNG, against one fio-plot chart"
        limits.check_ratio(what, ours / charts, one_of_theirs, 0.5)
    return limits.missed


if __name__ == "__main__":
    sys.exit(main())
