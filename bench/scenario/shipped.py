"""The scenarios that come with bench."""

from __future__ import annotations

from pathlib import Path


def shipped_scenarios() -> list[Path]:
    package = Path(__file__).parents[1]
    # A wheel has them inside the package; a checkout, beside it.
    folder = package / "scenarios" if (package / "scenarios").is_dir() else package.parent / "scenarios"
    return sorted(path for path in folder.glob("*.yaml") if not path.name.endswith(".local.yaml"))
