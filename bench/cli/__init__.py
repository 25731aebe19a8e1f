"""The `bench` command: it parses, calls and prints."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys

import click

from bench.cli.commands import GROUPS, SUMMARIES, TOPICS
from bench.model.errors import BenchError, ExitCode, did_you_mean, explained_os_error
from bench.model.version import __version__


class _Commands(click.Group):
    """Imports only the module of the command that is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, SUMMARIES))
        for job, names in GROUPS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), SUMMARIES[name]) for name in names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no command '{cmd_name}'. {did_you_mean(cmd_name, SUMMARIES)}")
        topic = next(topic for topic, names in TOPICS.items() if cmd_name in names)
        members = vars(importlib.import_module(f"{__name__}.commands.{topic}")).values()
        command = next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)
        command.short_help = SUMMARIES[cmd_name]
        command.help = command.help or command.short_help
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BenchError as error:
            _leave(f"error: {error}", error.exit_code)
        except (KeyboardInterrupt, click.Abort):
            _leave("Interrupted.", ExitCode.INTERRUPTED)
        except BrokenPipeError:
            raise
        except OSError as error:
            _leave(f"error: {explained_os_error(error)}", ExitCode.REFUSED)
        return None


def _leave(message: str, code: ExitCode) -> None:
    click.echo(message, err=True)
    raise click.exceptions.Exit(int(code))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="bench")
def cli() -> None:
    """Apply tuning steps one at a time, measure each, put the machine back, and see what each step gained.

    `bench COMMAND --help` explains a command.
    """


def main() -> None:
    # Idle BLAS threads would spin beside the measurement, and cost start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects come from imports and last to the end. Searching them for garbage took a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    cli(prog_name="bench")
