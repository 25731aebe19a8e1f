"""The charts of one report, each with a file name of its own and the Python that draws it again."""

from __future__ import annotations

import itertools

from bench.report.charts.kinds import draw
from bench.report.document import Picture
from bench.report.folder import slug
from bench.report.view import NothingToDraw, RunView

MOST_WORKLOADS = 12  # an import can have hundreds


class Gallery:
    def __init__(self, view: RunView) -> None:
        self._view = view
        self._names: set[str] = set()

    def picture(self, kind: str, **choices: str) -> list[Picture]:
        """The list holds the one picture, or is empty if the run lacks what the chart shows."""
        if choices.get("workload") in self._view.run.workloads[MOST_WORKLOADS:]:
            return []
        try:
            chart = draw(self._view, kind, **choices)
        except NothingToDraw:
            return []
        arguments = "".join(f", {name}={value!r}" for name, value in choices.items())
        call = f"results.chart({kind!r}, run={self._view.record.number}{arguments})"
        return [
            Picture(self._file_name(kind, choices), chart.title, chart.svg(), chart.png(), call, chart.title_height)
        ]

    def _file_name(self, kind: str, choices: dict[str, str]) -> str:
        telling = ["state", *["workload"] * (len(self._view.run.workloads) > 1)]
        stem = "-".join([kind, *(slug(choices[name]) for name in telling if name in choices)])
        numbered = (f"{stem}-{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if name not in self._names)
        self._names.add(name)
        return name
