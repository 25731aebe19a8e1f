"""What a search has shown. Only the fresh rounds of its pick decide that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from bench.analysis.comparison import Compare, Comparison
from bench.analysis.requirements import checks_of, clause, status_of
from bench.analysis.run_data import RunData
from bench.analysis.tried import described
from bench.analysis.wording import UNFINISHED, count_of, listing
from bench.model.records import SearchRecord
from bench.model.search import spelled_out


@dataclass(frozen=True)
class Winner:
    sentence: str
    state: str | None = None
    changes: Mapping[str, str] | None = None


def winner_of(run: RunData, compare: Compare) -> Winner | None:
    """The state that a search has proved, if any. It is None for a run that is no search.

    The pick is measured as a ladder. Testing every rung would give luck several chances, so only the top is tested.
    The next rung down is tested only if the one above gains but cannot win, as when it misses a requirement. The last
    rung without a restart is tested too, since the few visits across a restart may show nothing.
    """
    if not (search := run.record.search):
        return None
    if search.pick is None:
        return Winner("The search has not made its pick, so there is no result.")
    below = checks_of(run, search.base) if run.figures(search.base) else []
    beware = f" As it is, it {clause(below)}." if status_of(below) != "met" else ""
    if not search.pick:
        return Winner(
            f"Nothing beats what you have, of the {count_of(len(run.tried.proven) - 1, 'candidate')} measured.{beware}"
            if len(run.tried.proven) > 1
            else "No candidate could be measured, so there is no winner."
        )
    names, has_a_turn = list(search.pick), True
    rungs = {name: own for at, name in enumerate(names, 1) if name in (own := _applied(search, names[:at]))}
    quick = [name for name in takewhile(lambda var: var not in search.slow, names) if name in rungs][-1:]
    for name, applied in reversed(rungs.items()):
        found = compare(search.base, name) if has_a_turn or name in quick else None
        changes = {var: search.pick[var] for var in applied}
        if found and found.can_win and (found.is_established or status_of(below) == "missed"):
            return Winner(f"The winner is {spelled_out(changes)}. {_afresh(found)}{beware}", found.new.state, changes)
        has_a_turn = bool(found and found.is_established)
    if not (top := compare(search.base, names[-1])):
        return Winner(f"There is no winner: the pick, {spelled_out(search.pick)}, has no fresh round yet.")
    lead = "Nothing is shown to beat" if "inconclusive" in top.verdicts else "Nothing beats"
    lead = "There is no winner" if top.is_established else f"{lead} what you have"
    lead = "There is no winner yet" if run.record.status in UNFINISHED else lead
    return Winner(f"{lead}. The search's pick was {spelled_out(search.pick)}. {_afresh(top)}{beware}")


def search_summary(run: RunData) -> str:
    if not (search := run.record.search):
        return ""
    tried, every = run.tried, math.prod(len(own) + 1 for own in search.values.values())
    return (
        f"The search made {count_of(len(run.search_trials), 'trial')} of {len({it.candidate for it in tried.rounds})} "
        f"of the {every:,} candidates, over {listing(search.values, 8)}. No verdict counts them."
    )


def ruled_out_rows(run: RunData) -> list[tuple[str, str]]:
    """Each value, pair or candidate that the search ruled out, with the reason."""
    return (
        [(described(run.tried.search.values, it.choices), it.reason) for it in run.tried.ruled_out]
        if run.record.search
        else []
    )


def _applied(search: SearchRecord, changed: list[str]) -> list[str]:
    """The changed vars that take effect: an item that uses several vars is applied only once all of them change.

    A run from CSV has no `linked`, so there all count.
    """
    whole = {var for own in search.linked if set(own) <= set(changed) for var in own}
    return [var for var in changed if var in whole or not search.linked]


def _afresh(comparison: Comparison) -> str:
    return f"Measured afresh, {comparison.sentence_about('it')}"
