from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from bench.cli.run_options import request_of, scenario_options


@click.command()
@scenario_options
# So that `run` can be swapped for `plan` in any command line.
@click.option("--db", hidden=True, expose_value=False)
@click.option("--yes", "-y", "--detach", is_flag=True, hidden=True, expose_value=False)
def command(scenario: Path, files: list[Path], assignments: list[str], **flags: Any) -> None:
    """Show every change of SCENARIO as old -> new, the restarts and the total time. Nothing is changed.

    Exits 2 with everything that would block the run.
    """
    from bench.cli.running import preparing, show_plan

    with preparing(scenario, files, assignments, request_of(**flags)) as preflight:
        show_plan(preflight)
