from __future__ import annotations

import click

from bench.cli.options import db_option, ssh_option, sudo_option
from bench.cli.run_options import allow_option
from bench.model.findings import Consent


@click.command()
@ssh_option
@sudo_option
@allow_option
@click.option(
    "--force",
    is_flag=True,
    help="Take over from a run that you know to be dead; without its journal, write the stored old values.",
)
@click.option("--accept", is_flag=True, help="Put back what can be, and release the hosts with the rest as it is.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@db_option
def command(
    ssh: str | None, sudo: bool, allowed: frozenset[Consent], force: bool, accept: bool, db: str | None
) -> None:
    """Put back what a dead run left changed: on the database's hosts, and on this machine.

    With --ssh, work from that host's own journal, without a database. A reboot is asked for, or needs --allow reboots.
    """
    from bench.changes.context import RunContext
    from bench.changes.signals import Signals
    from bench.cli import terminal
    from bench.cli.progress import Progress
    from bench.hosts import HostSpec
    from bench.runner.restoring import Recovery

    terminal.outlive_the_terminal()
    recovery = Recovery(
        RunContext(Signals(), Progress()), reboots_allowed=Consent.REBOOTS in allowed, force=force, accept=accept
    )
    if not ssh:
        recovery.restore_runs(db)
    recovery.restore_host(HostSpec(ssh.split()[-1] if ssh and ssh.strip() else "local", ssh, sudo))
    terminal.leave_with(recovery.outcome())
