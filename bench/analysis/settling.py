"""The commands that would settle what a run left open."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bench.analysis.intervals import most_worth_naming
from bench.analysis.wording import listing
from bench.model.quantities import format_duration
from bench.model.records import RunRecord

if TYPE_CHECKING:
    from bench.analysis.comparison import Comparison

_LONGER = 20  # times the run's time, where no count of rounds is worth naming
_WARMED_ROUNDS = 5


def with_a_longer_warmup(run: RunRecord, warmup: int, trials_a_round: int) -> str:
    """The command for a rerun. Its budget holds enough rounds, with windows as long as the warm-up."""
    seconds = max(_time_given(run), _WARMED_ROUNDS * trials_a_round * 2 * warmup)
    return _command(run, f"rerun {run.number} --warmup {warmup}s --budget {math.ceil(seconds / 60)}m")


def how_to_settle(run: RunRecord, comparisons: Iterable[Comparison | None]) -> str:
    """It is empty if nothing is open, or if the run cannot be added to."""
    if not run.checkpoint or run.status != "done" or run.quick or not run.started_at or not run.finished_at:
        return ""
    open_rows = [
        (each.subject, row.rounds_needed, min(row.n_base, row.n_new))
        for each in filter(None, comparisons)
        for row in each.headlines
        if row.verdict == "inconclusive" and row.rounds_needed
    ]
    took = (run.finished_at - run.started_at).total_seconds()
    if near := [(name, needed - done) for name, needed, done in open_rows if needed <= most_worth_naming(done)]:
        more = max(rounds for _, rounds in near)
        command = _command(run, f"resume {run.number} --rounds {more}")
        # The time of a run that was resumed includes the pause.
        how_long = f" (about {format_duration(round(took / run.rounds * more) + 1)})" * (not run.extended)
        return f"To settle {listing(name for name, _ in near)}{how_long}: {command}"
    if not open_rows:
        return ""
    minutes = math.ceil((_LONGER * _time_given(run) or took) / 60)
    command = _command(run, f"rerun {run.number} --rounds auto --budget {minutes}m")
    return f"For a narrower interval on {listing(name for name, _, _ in open_rows)}: {command}"


def _time_given(run: RunRecord) -> float:
    """It is 0 for fixed rounds."""
    return (run.checkpoint and run.checkpoint.auto and run.checkpoint.auto.budget) or 0


def _command(run: RunRecord, words: str) -> str:
    """With the consents that the run had."""
    allowed, journals = (run.checkpoint.allowed, run.checkpoint.journals) if run.checkpoint else ((), ())
    return " ".join([f"bench {words}", *(f"--allow {each}" for each in allowed), *["--yes"] * bool(journals)])
