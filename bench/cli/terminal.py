"""The user's terminal, which may be absent, or go away in the middle of a run."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

import click

from bench.changes.signals import STOP
from bench.model.errors import BenchError, ExitCode, explained_os_error

if TYPE_CHECKING:
    from bench.runner.active_run import Outcome


def is_interactive() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def confirm(question: str) -> bool:
    return click.confirm(question, default=False, err=True)


def leave_with(outcome: Outcome) -> None:
    # Python drops its handlers as it exits, and a late Ctrl-C would then hide the exit code.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, STOP):
        signal.signal(number, signal.SIG_IGN)
    for problem in () if Detached.has_let_go else outcome.problems:  # a detached run's log has them already
        click.echo(f"error: {problem}", err=True)
    raise click.exceptions.Exit(int(outcome.code))


def echo_json(
    run: int | None, code: int | None, errors: Sequence[str] = (), more: Mapping[str, Any] | None = None
) -> None:
    """The one object that `--json` gives for a run. `code` is None while the run goes on."""
    click.echo(json.dumps({"run": run, "exit_code": code, "errors": list(errors), **(more or {})}, indent=2))


@contextlib.contextmanager
def answering(as_json: bool, **more: Any) -> Iterator[dict[str, Any]]:
    """With `--json`, a run that does not start gives its object too. The caller may add to its `more` fields."""
    try:
        yield more
    except (BenchError, OSError, KeyboardInterrupt, click.Abort) as error:
        if as_json and isinstance(error, BenchError | OSError):
            refusal = error if isinstance(error, BenchError) else explained_os_error(error)
            echo_json(refusal.run, refusal.exit_code, [str(refusal)], more)
        elif as_json:
            echo_json(None, ExitCode.INTERRUPTED, more=more)
        raise


class _Forgiving:
    """A stream that turns to /dev/null once it cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # so that nobody writes past this
            raise AttributeError(name)
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)

    def flush(self) -> None:
        self.write("")


def outlive_the_terminal() -> None:
    for name in ("stdout", "stderr"):
        setattr(sys, name, _Forgiving(getattr(sys, name) or open(os.devnull, "w")))  # noqa: SIM115


class Detached:
    """Goes on in a child process. The parent waits for the run to start, so that a refusal still reaches the user."""

    has_let_go = False

    def __init__(self) -> None:
        waiting, self._started = os.pipe()
        if child := os.fork():
            os.close(self._started)
            # The child has left this terminal's session, and may still be asking a question on it.
            signal.signal(signal.SIGINT, lambda number, _: os.kill(child, number))
            # No clean-up here: the connections now belong to the child.
            os._exit(0 if os.read(waiting, 1) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os.close(waiting)
        os.setsid()

    def let_go(self, log: str) -> None:
        with open(os.devnull, "r+") as nowhere, open(log or os.devnull, "a") as output:
            os.dup2(nowhere.fileno(), 0)
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        Detached.has_let_go = True
        os.write(self._started, b".")
        os.close(self._started)
