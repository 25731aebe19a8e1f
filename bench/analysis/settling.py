"""The command that would settle what a run left inconclusive."""

from __future__ import annotations

from collections.abc import Iterable

from bench.analysis.comparison import Comparison
from bench.analysis.intervals import most_worth_naming
from bench.analysis.wording import listing
from bench.model.quantities import format_duration
from bench.model.records import RunRecord


def how_to_settle(run: RunRecord, comparisons: Iterable[Comparison | None]) -> str:
    """It is empty if nothing is open, or if the run cannot be added to."""
    checkpoint = run.checkpoint
    if not checkpoint or run.status != "done" or run.quick or not run.started_at or not run.finished_at:
        return ""
    open_rows = [
        (each.subject, row.rounds_needed, min(row.n_base, row.n_new))
        for each in filter(None, comparisons)
        for row in each.headlines
        if row.verdict == "inconclusive" and row.rounds_needed
    ]
    consents = [*(f"--allow {each}" for each in checkpoint.allowed), *["--yes"] * bool(checkpoint.journals)]
    took = (run.finished_at - run.started_at).total_seconds()
    if near := [(name, needed - done) for name, needed, done in open_rows if needed <= most_worth_naming(done)]:
        more = max(rounds for _, rounds in near)
        command = " ".join([f"bench resume {run.number} --rounds {more}", *consents])
        # The time of a run that was resumed includes the pause.
        how_long = f" (about {format_duration(round(took / run.rounds * more) + 1)})" * (not run.extended)
        return f"To settle {listing(name for name, _ in near)}{how_long}: {command}"
    if not open_rows:
        return ""
    minutes = round((checkpoint.auto.budget or 0) / 3 if checkpoint.auto else took / 60) + 1
    command = " ".join([f"bench rerun {run.number} --rounds auto --budget {minutes}m", *consents])
    return f"For a narrower interval on {listing(name for name, _, _ in open_rows)}: {command}"
