"""Writing a report of synthetic runs, and reading it back."""

import base64
import html
import io
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from bench.api import Results
from bench.store import open_store


def results_of(*made, path="results/bench.db"):
    store = open_store(path, create=True)
    store.add_runs(made)
    return Results(store)


def page_text(folder):
    """What a reader of index.html sees."""
    body = Path(folder, "index.html").read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def svg_text(path):
    return [element.text or "" for element in ElementTree.parse(path).iterfind(".//{*}text")]


def executed(path, folder=None):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    place = {"metadata": {"path": str(folder or Path(path).parent)}}
    return NotebookClient(notebook, timeout=600, resources=place).execute()


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pixels(notebook):
    images = (output.data["image/png"] for output in outputs(notebook) if "image/png" in output.get("data", ()))
    return [Image.open(io.BytesIO(base64.b64decode(image))).convert("RGB").tobytes() for image in images]
