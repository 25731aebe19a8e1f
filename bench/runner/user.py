"""Whoever started a run. This one answers no question, and is told everything on stderr and in the run's log."""

from __future__ import annotations

import contextlib
import getpass
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bench.analysis.wording import format_value, metric_label
from bench.changes.events import Listener
from bench.model.checkpoint import Position
from bench.model.goal import Goal, is_named
from bench.model.metrics import METRICS
from bench.model.quantities import format_duration
from bench.model.records import Metric, TrialRecord

if TYPE_CHECKING:
    from bench.discovery import Choices
    from bench.planning.plan import Plan, Trial
    from bench.runner.checked_plan import CheckedPlan
    from bench.scenario.model import Scenario
    from bench.scenario.variables import Declared
    from bench.store import Store

_MOST_STATES = 3  # in the line of a round
_QUIET_TRIALS = 10  # of a search: one in so many gets a line


class User(Listener):
    typed: Sequence[str] = ()  # the command line, for a message that repeats it

    def __init__(self) -> None:
        self.position: Position | None = None
        self.goal = Goal()
        self._has_short_rounds = False
        self._round: list[TrialRecord] = []
        self.without_secrets: Callable[[str], str] = str
        self._log: Path | None = None
        self._log_has_failed = False

    @property
    def can_answer(self) -> bool:
        return False

    def ask_var(self, var: Declared, choices: Choices) -> str:
        raise NotImplementedError("only a user who can answer is asked")

    def ask_secret(self, var: Declared) -> str:
        """Nothing is echoed or saved."""
        try:
            return getpass.getpass(f"{var.about or var.name} (secret; {var.env} is not set): ")
        except EOFError:
            return ""

    def confirms(self, question: str) -> bool:
        """Before a run begins, when Ctrl-C may still end it at once."""
        return False

    def show_plan(self, checked: CheckedPlan) -> None:
        for warning in checked.warnings:
            self.warn(warning)

    def show_remaining(self, plan: Plan, trials: Sequence[Trial]) -> None:
        pass

    def before_hosts_are_taken(self) -> None:
        """The last moment to go on in another process."""

    def started(self, number: int, log: str) -> None:
        self.say(f"Run {number} has started{f'; its log is {log}' if log else ''}.")

    def watching(self, number: int, log: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def show_result(self, store: Store, number: int) -> None:
        pass

    def reached(self, position: Position) -> None:
        self.position = position

    def finished(self, trial: TrialRecord) -> None:
        if self._has_short_rounds and trial.status == "ok" and trial.round > 1:
            self._round.append(trial)
            self.record(self.trial_line(trial))
        elif trial.status == "search" and self.position and self.position.done % _QUIET_TRIALS:
            self.record(self.trial_line(trial))
        else:
            self.say(self.trial_line(trial))

    def follow(self, scenario: Scenario) -> None:
        self.goal, self._has_short_rounds = scenario.goal, bool(scenario.auto)

    def round_ended(self) -> None:
        """Short trials are too many for a line each. This gives those of the round's last point."""
        if (at := self.position) and self._round:
            last, left = self._round[-1], format_duration(max(round(at.seconds_left - (time.time() - at.at)), 1))
            own = {
                each.state: headline(each, self.goal)
                for each in self._round
                if (each.workload, each.point) == (last.workload, last.point)
            }
            figures = "; ".join(f"{state}: {text}" for state, text in sorted(own.items())[:_MOST_STATES])
            more = "; ..." * (len(own) > _MOST_STATES)
            self.say(f"[{at.done + 1}/{at.total}] round {last.round}, {left} left, {at.point}: {figures}{more}")
        self._round = []

    def trial_line(self, trial: TrialRecord) -> str:
        at, outcome = self.position, f"{trial.status}: {trial.reason}" if trial.reason else headline(trial, self.goal)
        if trial.status == "probe":
            outcome += f", after {format_duration(trial.warmup or 0)} in this state (a probe, not counted)"
        return f"[{at.done + 1}/{at.total}] {at.stage}, {at.state}, {at.point}: {outcome}" if at else outcome

    def say(self, text: str) -> None:
        text = self.without_secrets(text)
        self.record(text)
        with contextlib.suppress(OSError):
            if self._log and os.path.samestat(os.fstat(2), self._log.stat()):
                return  # a detached run's stderr is its log
        self.show(text)

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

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

    def record(self, text: str) -> None:
        if not self._log:
            return
        try:
            with self._log.open("a", errors="replace") as log:
                log.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {self.without_secrets(text)}\n")
        except OSError as error:
            if not self._log_has_failed:
                self._log_has_failed = True
                self.warn(f"The log {self._log} misses lines: {error.strerror}. The run goes on.")


def headline(trial: TrialRecord, goal: Goal) -> str:
    """The goal's metric, or else the first, and those that the goal requires."""
    metrics = trial.measurement.metrics

    def named(name: str) -> list[Metric]:
        return [each for each in metrics if is_named(name, each.name, trial.workload, each.direction, each.host)]

    usual = (named(name) for name in (*METRICS, *(each.name for each in metrics)) if name != "cpu" or len(metrics) == 1)
    shown = named(goal.metric) or next(filter(None, usual), [])
    shown += [metric for each in goal.requirements for metric in named(each.name) if metric not in shown]
    return ", ".join(
        f"{metric_label(each.name, each.direction)} "
        + format_value(each.value, each.unit or (METRICS[each.name].unit if each.name in METRICS else ""))
        for each in shown
    )
