"""Charts, the page and the notebook. They show what the analysis found, and compute no statistics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bench.api import Results


def chart(results: Results, name: str, run: int | str | None = None, **choices: Any) -> Figure:
    from bench.report.charts.kinds import draw
    from bench.report.view import RunView

    return draw(RunView(results.store, run), name, **choices)
