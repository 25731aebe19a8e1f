"""The user of `bench try`, who sees the changes, one table and one sentence. The log has the rest."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from bench.analysis.intervals import MIN_ROUNDS
from bench.analysis.wording import count_of, format_value, metric_label
from bench.cli.layout import echo_warnings
from bench.cli.terminal_user import TerminalUser
from bench.model.errors import ExitCode
from bench.model.quantities import format_duration
from bench.model.records import TrialRecord
from bench.runner.active_run import Outcome
from bench.runner.checked_plan import CheckedPlan
from bench.runner.plan_text import change_lines
from bench.runner.request import Request
from bench.store import Store

if TYPE_CHECKING:
    from bench.results.analyses import Analyses


class BriefUser(TerminalUser):
    def __init__(self, request: Request, *, detach: bool = False, as_json: bool = False) -> None:
        super().__init__(detach=detach, as_json=as_json)
        self._budget = request.budget or 0
        self._began = self._ended = 0.0
        self._was_cut_off = False
        self._shown: set[str] = set()
        self.when_planned: Callable[[], None] = lambda: None  # for a plan that nothing on the hosts blocks

    def show(self, text: str) -> None:
        """Each line comes once, though a restart or a failure is told of many times."""
        if text not in self._shown:
            self._shown.add(text)
            super().show(text)

    def show_plan(self, checked: CheckedPlan) -> None:
        settings = (each for state in checked.plan.measured for each in state.record.settings)
        restarts = dict.fromkeys(f"A change of state restarts {each.restart}." for each in settings if each.restart)
        lines = [*change_lines(checked), *restarts]
        if not any(finding.blocks for finding in checked.findings):
            self.when_planned()
            if lines:
                self.show("\n".join(lines))
        echo_warnings(checked.warnings)

    def started(self, number: int, log: str) -> None:
        self._began = time.monotonic()
        self.record(f"Run {number} has started.")
        self.show(f"Measuring for {format_duration(self._budget)}.")

    def finished(self, trial: TrialRecord) -> None:
        self._ended, has_failed = time.monotonic(), bool(trial.reason)
        took = (datetime.now(UTC) - trial.started_at).total_seconds() if trial.started_at else 0
        self._was_cut_off = has_failed and took >= self._budget
        if (self._live or has_failed) and not self._was_cut_off:
            super().finished(trial)
        else:
            self.record(self.trial_line(trial))

    def show_result(self, store: Store, number: int) -> None:
        from bench.cli.tables import print_run
        from bench.results.analyses import Analyses

        advice = list(self._advice(store, number))
        if self._as_json:
            super().show_result(store, number)
            echo_warnings(advice)
            return
        analyses = Analyses(store)
        print_run(analyses, number, settings=False, ending=advice[0] if advice else _one_sentence(analyses, number))

    def leave_with(self, outcome: Outcome) -> None:
        if self._was_cut_off and outcome.code == ExitCode.FAILED:
            too_small = (
                f"A budget of {format_duration(self._budget)} is too small: the command did not end within it. "
                f"A verdict takes {MIN_ROUNDS} runs of it for each step and the baseline. Give a larger --budget."
            )
            outcome = replace(outcome, problems=[too_small])
        super().leave_with(outcome)

    def _advice(self, store: Store, number: int) -> Iterator[str]:
        record, good = store.run(number), sum(each.status == "ok" for each in store.attempts(number))
        per_round = record.planned_trials // record.rounds
        if record.status == "done" and good < MIN_ROUNDS * per_round:
            a_round = (self._ended - self._began) / good * per_round
            enough = math.ceil(a_round * MIN_ROUNDS * 1.15)
            yield (
                f"A budget of {format_duration(self._budget)} is too small for a verdict, which takes "
                f"{count_of(MIN_ROUNDS, 'round')} of about {format_duration(a_round)} each: "
                f"give --budget {enough}s or more."
            )


def _one_sentence(analyses: Analyses, number: int) -> str:
    """The last line is the one that is quoted, so it has the gain, what got worse, and the state to keep."""
    data, ladder = analyses.run(number), analyses.ladder(number)
    parts = ladder.total.sentences if ladder.total else ladder.sentences
    if ladder.total and ladder.finding:
        parts.append(f"the state to keep is {ladder.best.state}" if ladder.best else "no state is chosen")
    if len(data.record.states) == 1:
        leading = (each for each in analyses.values(number) if each.series in data.headlines)
        figures = (f"{metric_label(v.metric, v.direction)} is {format_value(v.value, v.unit)}" for v in leading)
        parts.insert(0, f"With nothing changed, {' and '.join(figures)}")
    clauses = [re.sub("^(But |Also, )", lambda word: word[0].lower(), part.removesuffix(".")) for part in parts]
    return "; ".join(clauses) + "." * bool(clauses)
