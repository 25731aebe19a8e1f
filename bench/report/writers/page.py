"""index.html: one file, with its style and charts inside it and no script."""

from __future__ import annotations

import base64
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from bench.model.characters import printable_in_document
from bench.report.document import Heading, Report
from bench.report.writers import MARK


def write_page(document: Report) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    here = files(__package__)
    sections = [
        (number, block.text)
        for number, block in enumerate(document.blocks, 1)
        if isinstance(block, Heading) and block.level == 2
    ]
    template = environment.from_string((here / "page.html").read_text("utf-8"))
    style = (here / "page.css").read_text("utf-8")
    return printable_in_document(template.render(document=document, sections=sections, style=style, mark=MARK))
