"""Which of my tuning steps made this machine faster, by how much, and how sure can I be?

The public interface is what this module exports, and `bench.plugin`. Every other module is internal.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from bench.model.errors import BenchError
from bench.model.version import __version__

if TYPE_CHECKING:
    from bench.api import Results

__all__ = ["BenchError", "__version__", "open_results"]


def open_results(db: str | os.PathLike[str] | None = None) -> Results:
    """Open a results database by path or URL. The default is `$BENCH_DB`, else `results/bench.db`."""
    from bench.api import Results
    from bench.store import open_store

    return Results(open_store(db))
