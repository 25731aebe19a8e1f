"""A report's folder. A new report replaces an earlier one whole, and nobody else's file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from bench.model.errors import BenchError
from bench.report.writers import MARK

_SIGNED = {
    "index.html": f'<meta name="generator" content="{MARK}">',
    "report.md": f"<!-- {MARK} -->",
    "report.ipynb": f'"generator": "{MARK}"',
}


def slug(text: str) -> str:
    """Safe as a file name and in a link, on any system. Text without a usable letter is known by its hash."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if len(plain) > 60:
        plain = f"{plain[:35]}-{plain[-24:]}"
    return plain or hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise BenchError(f"{folder} is a file, and a report is a folder. Give --out another name.")
    for name, signature in _SIGNED.items():
        if (folder / name).exists() and signature not in _read(folder / name):
            raise BenchError(f"{folder / name} is not from a bench report. Move it, or give --out another folder.")


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Charts of the earlier report go too: a redacted report must not stand beside what it hides."""
    earlier = re.findall(r"^!\[.*\]\(([a-z0-9-]+)\.png\)$", _read(folder / "report.md"), re.MULTILINE)
    folder.mkdir(parents=True, exist_ok=True)
    parts = {name: folder / f".{name}.part" for name in files}
    try:
        for name, content in files.items():  # all are written before any is replaced, in case the disk is full
            parts[name].write_bytes(content)
        for name in {f"{chart}.{ending}" for chart in earlier for ending in ("svg", "png")} - files.keys():
            (folder / name).unlink(missing_ok=True)
        for name, part in parts.items():
            part.replace(folder / name)
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)


def _read(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
