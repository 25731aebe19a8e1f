"""Keeping a host's lease: the time for which it waits for bench before it puts itself back."""

from __future__ import annotations

import contextlib
import secrets
import threading
import time

from bench.changes.context import RunContext
from bench.changes.hold import Hold, WriteCommand, WriteInDoubt
from bench.hosts import Completed, HostLost
from bench.model.errors import BenchError
from bench.model.quantities import format_duration

LOGIN_AFTER_BOOT = 120  # seconds that a host which has just booted allows for bench's login, on top of the lease
_LEAST_SLACK = 2  # seconds, for the renewal's own way to the host
_DOWNTIME_PERIOD = 20


class Lease:
    """A thread renews it whenever the main one has been busy or waiting for a third of it, but never in a window."""

    def __init__(self, hold: Hold, context: RunContext) -> None:
        self._hold, self._context, self._seconds = hold, context, context.lease_seconds
        self._turn = threading.Condition()  # one renewal at a time
        self._thread: threading.Thread | None = None
        self._due = 0.0
        self._downtime = 0.0
        self._slack: float = _LEAST_SLACK

    def start(self) -> None:
        """It may be called again, after a reboot or a lease that ran out."""
        if self._seconds is not None:
            self._hold.install_watcher(self._seconds + LOGIN_AFTER_BOOT)
            self._renew_now(0)
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep, name="bench-lease", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """No more renewals. The host's watcher is not told."""
        with self._turn:
            self._thread = None
            self._turn.notify_all()

    def renew(self, *, window: float = 0, downtime: float = 0) -> None:
        """Raises HoldLost. Nothing is sent for the next `window` seconds; `downtime` is added until the next call."""
        self._downtime = downtime
        if not self._renew_now(window):
            raise self._hold.lost()

    def guard_link(self, command: str, journal: str | None, about: str) -> Completed:
        """Write something that may cut this connection, under a short lease that only a new login renews."""
        hold, context, seconds = self._hold, self._context, self._context.undo_seconds
        if self._seconds is None:
            hold.install_watcher(None)
        if journal is not None:
            hold.write([], journal=journal)
        done = Completed(0, "", "")  # where the answer is lost, the read-back tells

        def carries_full_packets() -> bool | None:
            padding = secrets.token_hex(16384)
            return hold.host.run("cat", stdin=padding, timeout=15, check=False).stdout == padding or None

        with self._turn:
            with contextlib.suppress(HostLost, WriteInDoubt):  # the limit ends only our end of the connection
                (done,) = hold.write([WriteCommand(command)], timeout=max(seconds / 3, 5), short_lease=seconds)
            hold.host.close()
            hold.wait_until_idle(context)
            context.until(hold.host, carries_full_packets, f"{hold.host.name} to answer after setting {about}")
            if not self._renew_now(0):
                raise BenchError(
                    f"Setting {about} cut bench's connection to {hold.host.name}, so the host undid it by itself "
                    f"after {format_duration(seconds)}. Log in over another interface, or --skip the step."
                )
        return done

    def _renew_now(self, window: float, *, aside: bool = False) -> bool:
        with self._turn:
            if self._seconds is None:
                return self._hold.renew(None)
            began = time.monotonic()
            period = min(self._seconds / 3, _DOWNTIME_PERIOD) if self._downtime else self._seconds / 3
            self._due = began + period  # for a renewal that fails
            self._turn.notify_all()
            stands = self._hold.renew(window + self._downtime + self._seconds + self._slack, aside=aside)
            self._slack = _LEAST_SLACK + min(3 * (time.monotonic() - began), 30)
            self._due = began + window + period
            return stands

    def _keep(self) -> None:
        """Whatever goes wrong here, the main thread meets at its next write or check."""
        while True:
            with self._turn:
                if self._thread is not threading.current_thread():
                    return
                if (left := self._due - time.monotonic()) > 0:
                    self._turn.wait(left)
                    continue
                with contextlib.suppress(BenchError, OSError):
                    self._renew_now(0, aside=True)
                self._turn.wait(0.05)  # lets the main thread have its turn
