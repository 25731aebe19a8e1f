"""The user at a command line: the plan, the questions, a progress bar where there is a terminal, and the ladder."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from bench.cli import terminal
from bench.cli.layout import echo_warnings
from bench.discovery import Choices
from bench.model.quantities import format_duration
from bench.model.records import TrialRecord
from bench.planning.plan import Plan, Trial
from bench.runner.active_run import Outcome
from bench.runner.checked_plan import CheckedPlan
from bench.runner.plan_text import plan_lines, time_lines
from bench.runner.user import User, headline
from bench.scenario.variables import Declared
from bench.store import Store

_BAR_WIDTH = 24


class TerminalUser(User):
    owns_the_process = True

    def __init__(self, *, detach: bool = False, as_json: bool = False, searches: bool = False) -> None:
        super().__init__()
        self.typed = ["bench", *sys.argv[1:]]
        self._detach, self._as_json = detach, as_json
        self._result: dict[str, Any] = {"winner": None} if searches else {}
        self._detached: terminal.Detached | None = None
        self._live: Live | None = None
        self._phase, self._next_phase = "", (float("inf"), "")
        self._last = ""

    @property
    def can_answer(self) -> bool:
        return terminal.is_interactive()

    def ask_var(self, var: Declared, choices: Choices) -> str:
        self.show(f"\n{var.name}: {var.about}" if var.about else "")
        if choices.note:
            self.show(choices.note)
        for value, about in choices.values.items():
            self.show(f"  {value}  {about}")
        only = next(iter(choices.values)) if len(choices.values) == 1 else None
        return str(click.prompt(var.name, default=only, err=True)).strip()

    def confirms(self, question: str) -> bool:
        return terminal.confirm(question)

    def agrees(self, question: str) -> bool:
        if not self.can_answer:
            return False
        if self._live:
            self._live.stop()
            self._live = None
        try:
            return terminal.confirm(question)
        except (click.Abort, OSError):
            return False

    def show_plan(self, checked: CheckedPlan) -> None:
        if text := "\n".join(plan_lines(checked)):
            self.show(self.without_secrets(text))
        echo_warnings(checked.warnings)

    def show_remaining(self, plan: Plan, trials: Sequence[Trial]) -> None:
        self.show("\n".join(time_lines(plan, trials)))

    def before_hosts_are_taken(self) -> None:
        self._detached = terminal.Detached() if self._detach else None

    @contextlib.contextmanager
    def watching(self, number: int, log: str) -> Iterator[None]:
        if self._detached:
            going_on = f"Run {number} goes on in the background. `bench status` shows it, and `bench stop` ends it."
            click.echo(going_on, err=self._as_json)
            if self._as_json:
                terminal.echo_json(number, None)
                self._as_json = False  # from here on, stdout is the log
            self._detached.let_go(log)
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

    def show_result(self, store: Store, number: int) -> None:
        from bench.cli.tables import print_run, run_as_json
        from bench.results.analyses import Analyses

        if self._as_json:
            self._result = run_as_json(Analyses(store), number)
        else:
            print_run(Analyses(store), number, settings=False)

    def leave_with(self, outcome: Outcome) -> None:
        if self._as_json:
            terminal.echo_json(outcome.run, outcome.code, outcome.problems, self._result)
        terminal.leave_with(outcome)

    def show(self, text: str) -> None:
        if self._live:
            self._live.console.print(Text(text), soft_wrap=True)
        else:
            click.echo(text, err=True)

    def phase(self, name: str, then: tuple[float, str] | None = None) -> None:
        self._phase = name
        self._next_phase = (time.monotonic() + then[0], then[1]) if then else (float("inf"), "")
        if self._live and name in ("warm-up", "restoring"):
            self._live.refresh()

    def finished(self, trial: TrialRecord) -> None:
        if self._live and self.position and not trial.reason:
            self._last = f"{self.position.state}, {self.position.point}: {headline(trial, self.goal)}"
            self.record(self.trial_line(trial))
        else:
            super().finished(trial)

    def _bar(self) -> RenderableType:
        if (at := self.position) is None:
            return Text(self._phase)
        filled = _BAR_WIDTH * at.done // at.total
        left = format_duration(max(round(at.seconds_left - (time.time() - at.at)), 1))
        phase = self._next_phase[1] if time.monotonic() >= self._next_phase[0] else self._phase
        return Group(
            Text.assemble(
                ("━" * filled, "blue"),
                ("─" * (_BAR_WIDTH - filled), "dim"),
                f" {at.done}/{at.total} trials, {left} left",
            ),
            Text.assemble(f"{at.stage}, ", (at.state, "bold"), f", {at.point}: {phase}"),
            Text(f"last: {self._last}" if self._last else "", "dim"),
            *([Text(f"leader: {at.leader}")] if at.leader else []),
        )
