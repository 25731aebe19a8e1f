"""Workloads, one module or package per tool. A class with a `name` anywhere in this package is found by itself."""

from __future__ import annotations

from functools import cache

from bench.model.registry import find_classes
from bench.workloads.base import Job, Session, Workload
from bench.workloads.options import OptionProblem

__all__ = ["Job", "OptionProblem", "Session", "Workload", "all_tools"]


@cache
def all_tools() -> dict[str, type[Workload]]:
    return find_classes(Workload, __name__, group="bench.workloads")
