"""When a request to stop takes effect: at once while bench waits or measures, else at the next safe point."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

# What `bench stop` sends. SIGTERM may mean that the machine is going down, which is no time to ask for a reboot.
STOP = signal.SIGUSR1


class Interrupted(KeyboardInterrupt):
    pass


class Signals:
    def __init__(self) -> None:
        self.received: int | None = None
        self._pending = False
        self._interruptible = False

    def install(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, STOP):
            signal.signal(number, self._note)
        # A handler, since the tools would inherit SIG_IGN.
        signal.signal(signal.SIGHUP, lambda *_: None)

    def check(self) -> None:
        if self._pending:
            self._pending = False
            raise Interrupted

    def forget(self) -> None:
        self._pending = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._interruptible = True
        try:
            self.check()
            yield
        finally:
            self._interruptible = False

    def sleep(self, seconds: float) -> None:
        with self.interruptible():
            time.sleep(seconds)

    def _note(self, number: int, _: object) -> None:
        self.received, self._pending = number, True
        if self._interruptible:
            self._interruptible = False  # a second Ctrl-C must not break into the stopping of the tools
            self.check()
