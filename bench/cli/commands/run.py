from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from bench.cli.options import db_option
from bench.cli.run_options import detach_option, request_of, scenario_options, yes_option


@click.command()
@scenario_options
@yes_option
@detach_option
@db_option
def command(
    scenario: Path, files: list[Path], assignments: list[str], yes: bool, detach: bool, db: str | None, **flags: Any
) -> None:
    """Show the plan for SCENARIO, confirm it, run it, put the hosts back, and print the ladder."""
    from bench.cli.running import preparing, run_scenario

    with preparing(scenario, files, assignments, request_of(**flags)) as preflight:
        run_scenario(preflight, db, yes=yes, detach=detach)
