"""report.ipynb. Each chart is a cell whose output is what its code drew for this report, so no kernel is started."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import nbformat
import pandas as pd

from bench.report.document import Picture, Report
from bench.report.style import NOTEBOOK_WIDTH
from bench.report.writers import MARK, markdown

_IMPORTS = 'import pandas as pd\n\nimport bench\n\npd.set_option("display.max_columns", None)\n'
_FIRST = (
    "**Run the next cell before any other.** The charts below are stored pictures, and `results` does not exist "
    "until that cell has run. Then you can change any cell and run it again."
)
_REMINDER = "  # run the first code cell before this one"  # on the line that a NameError shows
_make: Any = nbformat.v4  # untyped


@dataclass(frozen=True)
class Query:
    """Python, and the frame that it gave."""

    call: str
    frame: pd.DataFrame


def write_notebook(document: Report, opening: str, query: Query) -> str:
    """`opening` is the code that makes `results`."""
    cells = [_make.new_markdown_cell(f"# {_escape(document.title)}\n\n{_escape(document.byline)}\n\n{_FIRST}")]
    cells.append(_make.new_code_cell(_IMPORTS + opening))
    for are_pictures, blocks in groupby(document.unfolded(), lambda block: isinstance(block, Picture)):
        if are_pictures:
            cells += [_picture_cell(block) for block in blocks if isinstance(block, Picture)]
        else:
            cells.append(_make.new_markdown_cell("\n\n".join(markdown.markdown_of(block, _escape) for block in blocks)))
    cells += [_make.new_markdown_cell("## The numbers\n\nAs a DataFrame, to take further."), _query_cell(query)]
    for count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), 1):
        cell.execution_count = count
        for output in cell.outputs:
            output.execution_count = count
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    metadata = {
        "generator": MARK,
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    return str(_make.writes(_make.new_notebook(cells=cells, metadata=metadata))) + "\n"


def _escape(text: str) -> str:
    """Jupyter looks for math after it has read the Markdown, but never across elements."""
    return markdown.escape(text).replace("\\$", "<span>&#36;</span>").replace("\\\\", "<span>&#92;</span>")


def _picture_cell(picture: Picture) -> Any:
    data = {"image/png": base64.b64encode(picture.png).decode(), "text/plain": f"<Chart: {picture.title}>"}
    output = _make.new_output("execute_result", data, metadata={"image/png": {"width": NOTEBOOK_WIDTH}})
    return _make.new_code_cell(picture.call + _REMINDER, outputs=[output])


def _query_cell(query: Query) -> Any:
    data = {"text/html": query.frame._repr_html_(), "text/plain": repr(query.frame)}  # type: ignore[operator]
    return _make.new_code_cell(query.call + _REMINDER, outputs=[_make.new_output("execute_result", data)])
