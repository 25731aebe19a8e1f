"""What all parsers share."""

from __future__ import annotations

from bench.errors import BenchError


class Unusable(BenchError):
    """A tool's output holds no result that can be trusted. The message gives the cause."""
