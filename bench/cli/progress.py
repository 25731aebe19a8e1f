"""Shows a run as it goes: a bar on a terminal, plain lines elsewhere, and a log file."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from bench.changes.events import Listener, Position
from bench.cli.terminal import confirm, is_interactive
from bench.model.metrics import METRICS
from bench.model.quantities import format_duration
from bench.model.records import TrialRecord

_BAR_WIDTH = 24
_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


class Progress(Listener):
    def __init__(self) -> None:
        self._log: Path | None = None
        self._log_has_failed = False
        self._live: Live | None = None
        self._position: Position | None = None
        self._reached_at = 0.0
        self._phase, self._next_phase = "", (float("inf"), "")
        self._last = ""

    def log_to(self, path: Path) -> str:
        """Returns the path, or nothing where it cannot be written: a log is not worth a run."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        except OSError as error:
            self.warn(f"There will be no log file: {path}: {error.strerror}.")
            return ""
        self._log = path
        return str(path)

    @contextlib.contextmanager
    def adding_to(self, log: str) -> Iterator[None]:
        before, self._log = self._log, Path(log) if os.path.isfile(log) else None
        try:
            yield
        finally:
            self._log = before

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._live = Live(
                console=Console(stderr=True),
                get_renderable=self._bar,
                refresh_per_second=0.5,  # it shares the machine with the measurement
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
        try:
            with self._live or contextlib.nullcontext():
                yield
        finally:
            self._live = None

    def say(self, text: str) -> None:
        self.record(text)
        if self._live:
            self._live.console.print(Text(text), soft_wrap=True)
        elif not self._stderr_is_the_log():
            click.echo(text, err=True)

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

    def record(self, text: str) -> None:
        if not self._log:
            return
        try:
            with self._log.open("a", errors="replace") as log:
                log.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}\n")
        except OSError as error:
            if not self._log_has_failed:
                self._log_has_failed = True
                self.warn(f"The log {self._log} misses lines: {error.strerror}. The run goes on.")

    def reached(self, position: Position) -> None:
        self._position, self._reached_at = position, time.monotonic()

    def phase(self, name: str, then: tuple[float, str] | None = None) -> None:
        self._phase = name
        self._next_phase = (time.monotonic() + then[0], then[1]) if then else (float("inf"), "")
        if self._live and name in ("warm-up", "restoring"):
            self._live.refresh()

    def finished(self, trial: TrialRecord) -> None:
        at = self._position
        assert at is not None
        line = f"[{at.done + 1}/{at.total}] round {at.round}, {at.state}, {at.point}: "
        if trial.status != "ok":
            self.say(f"{line}{trial.status}: {trial.reason}")
            return
        self._last = f"{at.state}, {at.point}: {_headline(trial)}"
        (self.record if self._live else self.say)(line + _headline(trial))

    def agrees(self, question: str) -> bool | None:
        if not is_interactive():
            return None
        if self._live:
            self._live.stop()
            self._live = None
        try:
            return confirm(question)
        except (click.Abort, OSError):
            return False

    def _stderr_is_the_log(self) -> bool:
        with contextlib.suppress(OSError):
            return self._log is not None and os.path.samestat(os.fstat(2), self._log.stat())
        return False

    def _bar(self) -> RenderableType:
        if (at := self._position) is None:
            return Text(self._phase)
        now = time.monotonic()
        filled = _BAR_WIDTH * at.done // at.total
        left = format_duration(max(round(at.seconds_left - (now - self._reached_at)), 1))
        phase = self._next_phase[1] if now >= self._next_phase[0] else self._phase
        return Group(
            Text.assemble(
                ("━" * filled, "blue"),
                ("─" * (_BAR_WIDTH - filled), "dim"),
                f" {at.done}/{at.total} trials, {left} left",
            ),
            Text.assemble(f"round {at.round}, ", (at.state, "bold"), f", {at.point}: {phase}"),
            Text(f"last: {self._last}" if self._last else "", "dim"),
        )


def _headline(trial: TrialRecord) -> str:
    metrics = trial.measurement.metrics
    names = [name for name in METRICS if any(metric.name == name for metric in metrics) and name != "cpu"]
    name = next(iter(names), metrics[0].name if metrics else "")
    parts = []
    for metric in (metric for metric in metrics if metric.name == name):
        label, unit = (METRICS[name].label, METRICS[name].unit) if name in METRICS else (name, metric.unit)
        scale, prefix = next(
            (pair for pair in _PREFIXES if metric.value >= pair[0] and unit.endswith(("bit/s", "B/s"))), (1, "")
        )
        value = f"{metric.value / scale:,.{0 if metric.value / scale >= 1000 else 2}f}"
        words = (metric.direction, label, value, prefix + {"us": "µs", "1/s": "", "count": ""}.get(unit, unit))
        parts.append(" ".join(filter(None, words)))
    return ", ".join(parts)
