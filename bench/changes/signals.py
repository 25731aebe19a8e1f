"""When a request to stop takes effect: at once while bench waits or measures, else at the next safe point."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What `bench stop` sends. SIGTERM may mean that the machine is going down, which is no time to ask for a reboot.
STOP = signal.SIGUSR1


class Interrupted(KeyboardInterrupt):
    pass


class Signals:
    def __init__(self, *, give_back: bool) -> None:
        self._give_back = give_back
        self.received: int | None = None
        self._pending = False
        self._interruptible = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Only the main thread can have signals. In any other, nothing interrupts the run."""
        handlers: dict[int, Callable[[int, object], None]] = dict.fromkeys(
            (signal.SIGINT, signal.SIGTERM, STOP), self._note
        )
        handlers[signal.SIGHUP] = lambda *_: None  # a handler, since the tools would inherit SIG_IGN
        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, handler) for number, handler in handlers.items() if is_main}
        try:
            yield
        finally:
            # A command is about to exit, and a late Ctrl-C must not hide its exit code. A notebook goes on.
            for number, handler in before.items() if self._give_back else ():
                signal.signal(number, handler or signal.SIG_DFL)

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
