"""bench's start-up and `compare`, side by side with fio-plot on the same fio output: python benchmarks/startup.py"""

import sys
import tempfile
from pathlib import Path

from fio_plot_env import fio_plot_bin
from timing import BENCH, Limits, fio_json, run, side_by_side

STATES = ("baseline", "tuned")


def main():
    limits = Limits()
    with fio_plot_bin() as theirs, tempfile.TemporaryDirectory() as folder:
        for state in STATES:
            for repeat in range(4):  # fio-plot takes one file of a load from each folder
                Path(folder, state, str(repeat)).mkdir(parents=True)
                fio_json(Path(folder, state, str(repeat), "fio.json"))
            run([BENCH, "import", state, "--label", state, "--db", "bench.db"], folder)
        times = side_by_side([BENCH, "--help"], [theirs / "bench-fio", "--help"])
        limits.check_ratio("bench --help against bench-fio --help", *times, 0.5)
        options = "-T chart -C -r randread -d 1 -n 1 -o chart.png"
        chart = [theirs / "fio-plot", "-i", *sorted(Path(folder).glob("*/[0-9]")), *options.split()]
        times = side_by_side([BENCH, "compare", *STATES, "--db", "bench.db"], chart, folder)
        limits.check_ratio("bench compare against one fio-plot chart", *times, 0.7)
    return limits.missed


if __name__ == "__main__":
    sys.exit(main())
