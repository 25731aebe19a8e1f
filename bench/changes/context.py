"""What every part of a run shares: its signals, its listener, and how long it waits for a host."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from bench.changes.events import Listener
from bench.changes.signals import Signals
from bench.hosts import Host, HostLost
from bench.hosts.base import HostKeyChanged
from bench.model.errors import BenchError
from bench.model.quantities import duration_setting, format_duration

T = TypeVar("T")


class RunContext:
    def __init__(self, listener: Listener) -> None:
        self.signals = Signals(give_back=not listener.owns_the_process)
        self.listener = listener
        self.seconds = duration_setting("BENCH_HOST_TIMEOUT", "20m")
        self.undo_seconds = duration_setting("BENCH_UNDO_TIMEOUT", "60s")
        self.lease_seconds = _lease_seconds()
        self.given_up: set[str] = set()
        self.any_namespace = False  # `restore --force`: a restarted container is the same host in a new namespace

    def until(self, host: Host, attempt: Callable[[], T | None], what: str) -> T:
        """Try with backoff, through lost connections, until `attempt` has an answer."""
        deadline, pause, last = time.monotonic() + self.seconds, 0.25, ""
        while True:
            try:
                with self.signals.interruptible():
                    answer = attempt()
                if answer is not None:
                    return answer
            except HostKeyChanged:
                self.given_up.add(host.name)
                raise
            except HostLost as error:
                last = f" {error}"
            if time.monotonic() >= deadline:
                self.given_up.add(host.name)
                raise HostLost(
                    f"Gave up after {format_duration(self.seconds)} of waiting for {what} "
                    f"(BENCH_HOST_TIMEOUT sets the limit). Look at its console.{last}"
                )
            if pause == 1:
                self.listener.say(f"Waiting for {what}.")
            self.signals.sleep(pause)
            pause = min(pause * 2, 8)

    def wait_for(self, host: Host) -> None:
        self.until(host, lambda: host.run("true", timeout=30), f"{host.name} to answer")
        if not host.is_local:
            self.until(host, lambda: has_finished_booting(host) or None, f"{host.name} to finish booting")


@contextlib.contextmanager
def best_effort() -> Iterator[None]:
    """For a step that the run can do without. Only a lost connection gets through."""
    try:
        yield
    except HostLost:
        raise
    except BenchError:
        return


def has_finished_booting(host: Host) -> bool:
    """Services that start late would write over settings. A job that never ends is waited for only so long."""
    done = host.run("systemctl is-system-running; echo; cat /proc/uptime", check=False)
    state, _, uptime = done.stdout.partition("\n")
    return state not in ("initializing", "starting") or float([*uptime.split(), "inf"][0]) > 300


def _lease_seconds() -> float | None:
    if os.environ.get("BENCH_LEASE", "").strip().lower() == "off":
        return None
    if (seconds := duration_setting("BENCH_LEASE", "10m")) < 1:
        raise BenchError("BENCH_LEASE must be at least 1s. Give a time like 10m, or off.")
    return seconds
