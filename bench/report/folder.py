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
_REDACTED = "\n<!-- redacted -->\n"  # the end of report.md
_AUTOSAVED = ".ipynb_checkpoints"


def slug(text: str) -> str:
    """Safe as a file name and in a link, on any system. Text without a usable letter is known by its hash."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if len(plain) > 60:
        plain = f"{plain[:35]}-{plain[-24:]}"
    return plain or hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def check_folder(folder: Path, *, redacted: bool = False) -> None:
    if folder.exists() and not folder.is_dir():
        raise BenchError(f"{folder} is a file, and a report is a folder. Give --out another name.")
    for name, signature in _SIGNED.items():
        if (folder / name).exists() and signature not in _read(folder / name):
            raise BenchError(f"{folder / name} is not from a bench report. Move it, or give --out another folder.")
    was_redacted = _read(folder / "report.md").endswith(_REDACTED)
    if was_redacted and not redacted:
        raise BenchError(f"{folder} holds a redacted report. Add --redact, or give --out another folder.")
    if redacted and folder.is_dir():
        own = {*_SIGNED, *_charts(folder), _AUTOSAVED} if was_redacted else set()
        present = [*folder.iterdir(), *(set(folder.glob(f"{_AUTOSAVED}/*")) - _autosaved(folder))]
        if others := sorted(
            str(path.relative_to(folder)) for path in present if path.parent != folder or path.name not in own
        ):
            raise BenchError(
                f"A redacted report needs a folder of its own, and {folder} holds {others[0]}"
                f"{f' and {len(others) - 1} more' * (len(others) > 1)}. Empty it, or give --out a new folder."
            )


def _charts(folder: Path) -> set[str]:
    names = re.findall(r"^!\[.*\]\(([a-z0-9-]+)\.png\)$", _read(folder / "report.md"), re.MULTILINE)
    return {f"{chart}.{ending}" for chart in names for ending in ("svg", "png")}


def _autosaved(folder: Path) -> set[Path]:
    """Jupyter's copies of the report's files."""
    return {folder / _AUTOSAVED / name.replace(".", "-checkpoint.") for name in (*_SIGNED, *_charts(folder))}


def replace_report(folder: Path, files: Mapping[str, bytes], *, redacted: bool = False) -> None:
    """Charts of the earlier report go too. So do Jupyter's copies of a redacted one, which may show anything."""
    stale = {folder / name for name in _charts(folder) - files.keys()}
    if redacted:
        stale |= _autosaved(folder)
        files = {**files, "report.md": files["report.md"] + _REDACTED.encode()}
    folder.mkdir(parents=True, exist_ok=True)
    parts = {name: folder / f".{name}.part" for name in files}
    try:
        for name, content in files.items():  # all are written before any is replaced, in case the disk is full
            parts[name].write_bytes(content)
        for path in stale:
            path.unlink(missing_ok=True)
        for name, part in parts.items():
            part.replace(folder / name)
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)


def _read(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
