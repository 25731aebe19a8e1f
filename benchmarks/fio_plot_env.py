"""fio-plot, the tool that bench is timed against, in an environment of its own."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def fio_plot_bin():
    """The folder with `fio-plot` and `bench-fio`. $FIO_PLOT_BIN names one that is installed already."""
    if installed := os.environ.get("FIO_PLOT_BIN"):
        yield Path(installed)
        return
    with tempfile.TemporaryDirectory(prefix="fio-plot-") as folder:
        print("Installing fio-plot in a throw-away environment", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([f"{folder}/bin/pip", "install", "-q", "--disable-pip-version-check", "fio-plot"], check=True)
        yield Path(folder, "bin")
