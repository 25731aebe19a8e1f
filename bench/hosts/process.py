"""A command under way, and the shell wrapper that keeps a tool from outliving its trial."""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Self

from bench.model.errors import BenchError

MAX_OUTPUT_BYTES = 256 << 20  # it is held in memory, so a command that prints more is stopped
_LOOK_EVERY = 0.25  # seconds, at the size of the output
_KILL_AFTER = 2  # seconds between SIGTERM and SIGKILL


class CommandFailed(BenchError):
    """A command that had to succeed did not."""


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def reason(self) -> str:
        """The command's own last words."""
        if self.timed_out:
            return "it did not finish in time and was stopped"
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return "; ".join(line.strip() for line in lines[-3:])[-600:] or f"exit code {self.code}"


def flooded() -> Completed:
    return Completed(1, "", f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB and was stopped")


_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\0047", "\0": r"\0000", "\n": r"\n"})


def as_output(text: str) -> str:
    """One line of shell text that prints `text`. Unlike quoting, it hardly grows when it is nested."""
    return f"printf %b '{text.translate(_ESCAPES)}'"


def supervised(script: str, limit: float, tag: str) -> str:
    """Wrap `script` so that its process group ends when standard input closes or `limit` has passed.

    Input closes however bench ends, `kill -9` included. The limit covers a connection that is lost in silence.
    """
    return f"""exec 3<&0 </dev/null
stop() {{ trap '' TERM; kill -s TERM 0; sleep {_KILL_AFTER}; kill -s KILL 0; }}
(trap '' TERM; read -r _ <&3; stop) >/dev/null 2>&1 &
(sleep {math.ceil(limit) + 1} && stop) >/dev/null 2>&1 3<&- &
trap : TERM
BENCH_TRIAL={shlex.quote(tag)} sh -c {shlex.quote(script)} 3<&-
code=$?
trap '' TERM; kill -s TERM 0
exit $code"""


class Process:
    """Output goes to unnamed files, so that bench sleeps through a window and no pipe can fill.

    Use it in a `with` block, which stops it.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes,
        limit: float | None,
        lifeline: bool = False,
        review: Callable[[Completed], Completed] = lambda done: done,
    ) -> None:
        self._review = review
        self._deadline = math.inf if limit is None else time.monotonic() + limit
        self._done: Completed | None = None
        self._stdout, self._stderr = _unnamed_file(), _unnamed_file()
        for file in (self._stdout, self._stderr):  # so that `> /dev/stdout` in a script leaves no gap before later text
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        with _unnamed_file() as given:
            given.write(b"" if lifeline else stdin)
            given.seek(0)
            # Its own session: Ctrl-C reaches bench alone, which then stops things in order.
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE if lifeline else given,
                stdout=self._stdout,
                stderr=self._stderr,
                start_new_session=True,
                bufsize=0,
            )
        if self._child.stdin:
            with contextlib.suppress(BrokenPipeError):  # its exit code tells why
                while stdin:
                    stdin = stdin[self._child.stdin.write(stdin) :]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._finish()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        """Standard output so far. Looking sends nothing to the host."""
        return self._done.stdout if self._done else _text_of(self._stdout)

    def ends_within(self, seconds: float) -> bool:
        if not self.running:
            return True
        try:
            handle = os.pidfd_open(self._child.pid)
        except (AttributeError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
        else:
            try:
                waiter = select.poll()
                waiter.register(handle, select.POLLIN)
                waiter.poll(min(seconds * 1000, 2**31 - 1))
            finally:
                os.close(handle)
        return not self.running

    def wait(self) -> Completed:
        """Wait for the end, and stop it at its limit. Raises HostLost if the connection broke."""
        while not self.ends_within(min(max(self._deadline - time.monotonic(), 0), _LOOK_EVERY)):
            if time.monotonic() >= self._deadline:
                return self._review(self._finish(timed_out=True))
            if max(os.fstat(file.fileno()).st_size for file in (self._stdout, self._stderr)) > MAX_OUTPUT_BYTES:
                self._finish()
                return flooded()
        return self._review(self._finish())

    def stop(self) -> Completed:
        """End it now, with SIGTERM and then SIGKILL, and return what it printed."""
        return self._finish()

    def _finish(self, *, timed_out: bool = False) -> Completed:
        if self._done is None:
            if self._child.stdin:
                self._child.stdin.close()
                self.ends_within(_KILL_AFTER + 3)
            for signal_number in (signal.SIGTERM, signal.SIGKILL):
                if self.running:
                    with contextlib.suppress(OSError):
                        os.killpg(self._child.pid, signal_number)
                    self.ends_within(_KILL_AFTER)
            code = -signal.SIGKILL if self.running else self._child.returncode
            self._done = Completed(code, _text_of(self._stdout), _text_of(self._stderr), timed_out)
            self._stdout.close()
            self._stderr.close()
        return self._done


def _unnamed_file() -> IO[bytes]:
    # In memory where possible: a full disk must not keep bench from putting a host back.
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("bench"), "w+b")
    return tempfile.TemporaryFile()


def _text_of(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    start = max(size - MAX_OUTPUT_BYTES, 0)
    return os.pread(file.fileno(), size - start, start).decode(errors="replace")
