"""One long-lived `sh` that runs a host's commands in turn, which spares a new SSH session for each."""

from __future__ import annotations

import contextlib
import math
import os
import re
import secrets
import select
import shlex
import subprocess
import time
from collections.abc import Sequence

from bench.hosts import process
from bench.hosts.base import RUN_INPUT
from bench.hosts.process import Completed, as_output

_LOST = 255  # as ssh says it


class Shell:
    def __init__(self, argv: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, bufsize=0)
        self._pipes = [each for each in (self._child.stdin, self._child.stdout, self._child.stderr) if each]
        self._input, self._output, self._errors = (each.fileno() for each in self._pipes)
        os.set_blocking(self._input, False)
        self.answered = True  # whether the last command's result is the command's own
        self.login_output = ""

    @property
    def is_ready(self) -> bool:
        """An idle shell says nothing. Anything to read is the end of its connection."""
        if self._pipes and self._wait_for([self._output], [], 0):
            self.close()
        return bool(self._pipes)

    def run(self, script: str, limit: float | None) -> Completed:
        """Whatever cuts the wait short also closes the shell. The command itself goes on."""
        mark = secrets.token_hex(8)
        # Through `cat`, so that nothing which a command leaves in the background can write into a later one's output.
        command = f"{as_output(script)} | sh -c {shlex.quote(RUN_INPUT)} 3>&-; printf '{mark}=%d=' $?"
        request = (
            f"printf {mark}:; {{ {{ {command}; }} 2>&1 >&3 | command -p cat >&2; }} 3>&1 | command -p cat; "
            f"printf {mark}.; printf {mark}. >&2\n"
        )
        self.answered = False
        try:
            output, errors, trouble = self._exchange(request, f"{mark}.".encode(), limit)
            if not trouble and (found := re.match(rf"(.*?){mark}:(.*){mark}=([0-9]+)=", output, re.DOTALL)):
                self.answered, self.login_output = True, found[1]
                return Completed(int(found[3]), found[2], errors.removesuffix(f"{mark}."))
            if trouble or mark in output:
                return trouble or Completed(_LOST, "", errors)
            with contextlib.suppress(subprocess.TimeoutExpired):  # it never began: sudo may have refused
                self._child.wait(5)
            return Completed(self._child.returncode or _LOST, "", errors or output)
        finally:
            if not self.answered:
                self.close()

    def close(self) -> None:
        while self._pipes:
            self._pipes.pop().close()
        self._child.kill()
        self._child.wait()

    def _exchange(self, request: str, end: bytes, limit: float | None) -> tuple[str, str, Completed | None]:
        """Both outputs, up to `end` or as far as they come. The third says why bench stopped waiting, if it did."""
        unsent = memoryview(request.encode(errors="surrogateescape"))
        deadline = math.inf if limit is None else time.monotonic() + limit
        received = {self._output: bytearray(), self._errors: bytearray()}
        reading = list(received)
        while reading:
            if (left := deadline - time.monotonic()) <= 0:
                return "", "", Completed(1, "", "", timed_out=True)
            if max(map(len, received.values())) > process.MAX_OUTPUT_BYTES:
                return "", "", process.flooded()
            for pipe in self._wait_for(reading, [self._input] if unsent else [], min(left, 3600)):
                if pipe == self._input:
                    try:
                        unsent = unsent[os.write(pipe, unsent) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    continue
                received[pipe] += (more := os.read(pipe, 1 << 16))
                if not more or received[pipe].endswith(end):
                    reading.remove(pipe)
        output, errors = (data.decode(errors="replace") for data in received.values())
        return output, errors, None

    @staticmethod
    def _wait_for(reading: Sequence[int], writing: Sequence[int], seconds: float) -> list[int]:
        waiter = select.poll()
        for pipe in (*reading, *writing):
            waiter.register(pipe, select.POLLIN if pipe in reading else select.POLLOUT)
        return [pipe for pipe, _ in waiter.poll(seconds * 1000)]
