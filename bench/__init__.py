"""Which of my tuning steps made this machine faster, by how much, and how sure can I be?

The public interface is what this module exports, `bench.plugin` and `bench.notebook`. Every other module is internal.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from bench.model.errors import BenchError
from bench.model.version import __version__

if TYPE_CHECKING:
    from bench.api import Results, open_results, run

__all__ = ["BenchError", "Results", "__version__", "open_results", "run"]


def __getattr__(name: str) -> Any:
    """The rest is imported when it is first used, so that the commands start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(importlib.import_module("bench.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
