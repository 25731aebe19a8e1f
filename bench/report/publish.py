"""`bench report`: from the user's words to a folder of files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.analysis.comparison import NothingToCompare
from bench.analysis.naming import StateRef
from bench.model.characters import printable_in_document
from bench.model.goal import Goal
from bench.report import compose
from bench.report.document import Paragraph, Report
from bench.report.fleet import fleet_report
from bench.report.folder import check_folder, replace_report, slug
from bench.report.harmless import is_own
from bench.report.redact import Redactor, redacted, redactor_for
from bench.report.view import RunView
from bench.report.writers.markdown import write_markdown
from bench.report.writers.notebook import Query, write_notebook
from bench.report.writers.page import write_page
from bench.results.analyses import Analyses
from bench.results.fleets import Fleet, FleetAnalyses, find_fleet, fleet_and_pair
from bench.results.frames import comparison_frame, fleet_ladder_frame, ladder_frame
from bench.store import RunName, Store

_REPORTS = Path("reports")


@dataclass(frozen=True)
class Written:
    page: Path
    headlines: Sequence[str]
    listing: Sequence[str] = ()  # of a redacted report: what was hidden and what was kept


def write_report(
    store: Store, words: Sequence[str], out: Path | None = None, *, redact: bool = False, goal: Goal | None = None
) -> Written:
    """`words` name one run or fleet (none: the newest), or two runs or states to compare."""
    fleet, states = _fleet(store, words)
    pair = _pair(store, words) if len(words) == 2 and not fleet else []
    runs: list[RunName] = [fleet.uid] if fleet else [*dict.fromkeys(r.run for r in pair)] or [store.run(*words).number]
    redactor = redactor_for(store, runs) if redact else None
    shown = redacted(store, redactor) if redactor else store
    goal = redactor.clean(goal) if redactor else goal
    analyses = Analyses(shown, flags=goal)
    if redactor:
        pair, states = [StateRef(ref.run, redactor.text(ref.state)) for ref in pair], [*map(redactor.text, states)]
        fleet = fleet and find_fleet(shown, fleet.uid)
    listing = [*map(printable_in_document, redactor.listing())] if redactor else []
    if fleet:
        name = "-".join(map(slug, ["fleet", fleet.label, *[" vs ".join(states)] * bool(states)]))
    else:
        name = "-vs-".join(f"{ref.run}-{slug(ref.state)}" for ref in pair)
        name = name or f"{runs[0]}-{slug(analyses.run(runs[0]).record.name)}"
    folder = out or _REPORTS / (name + "-redacted" * redact)
    check_folder(folder, redacted=redact)

    opening = _opening(store, folder, runs, redactor) + _judging(goal)
    if fleet:
        document, query = _of_fleet(FleetAnalyses(analyses, fleet), states, redact)
        opening += f"\nfleet = {fleet.uid!r}  # a newer fleet may take its label"
    else:
        document, query = _of_runs([RunView(shown, run, analyses) for run in runs], pair, redact)
    notebook = write_notebook(document, opening, query)
    replace_report(folder, _files(document, notebook), redacted=redact)
    said = [each for each in document.blocks if isinstance(each, Paragraph) and each.role in ("notice", "finding")]
    headlines = [printable_in_document(f"{each.lead} {each.text}".strip()) for each in said]
    return Written(folder / "index.html", headlines, listing)


def _of_runs(views: Sequence[RunView], pair: Sequence[StateRef], redact: bool) -> tuple[Report, Query]:
    analyses, number = views[0].analyses, views[0].record.number
    if not pair:
        document = compose.run_report(views[0], redacted=redact)
        return document, Query(f"results.ladder(run={number})", ladder_frame(analyses, number))
    comparison = analyses.compare(*pair)
    base, new = map(str, pair)
    document = compose.comparison_report(views[0], views[-1], comparison, redacted=redact)
    return document, Query(f"results.compare({base!r}, {new!r})", comparison_frame(comparison))


def _of_fleet(review: FleetAnalyses, states: Sequence[str], redact: bool) -> tuple[Report, Query]:
    if not states:
        query = Query("results.ladder(fleet)", fleet_ladder_frame(review.ladder))
        return fleet_report(review.fleet, review.ladder, redacted=redact), query
    comparison = review.compare(*states)
    query = Query(f"results.compare({states[0]!r}, {states[1]!r}, run=fleet)", comparison_frame(comparison))
    return fleet_report(review.fleet, comparison, redacted=redact), query


def _fleet(store: Store, words: Sequence[str]) -> tuple[Fleet | None, list[str]]:
    """The fleet that the words mean, if any, and the two states that they name."""
    if len(words) < 2:
        return find_fleet(store, words[0] if words else None), []
    found = fleet_and_pair(store, *words)
    return (found[0], [*found[1:]]) if found else (None, [])


def _pair(store: Store, words: Sequence[str]) -> list[StateRef]:
    """Finds two states as `bench compare` does, but a whole run stands for its tuned state."""
    analyses, runs = Analyses(store), store.summaries()
    states = {state.name for run in runs for state in run.states}

    def exact(word: str) -> str:
        if not word.isdecimal() and (word in states or word not in (run.label for run in runs)):
            return word
        run = analyses.run(word)
        if run.tuned is None:
            raise NothingToCompare(f"Run {run.record.number} has no counted trial. `bench show {word}` tells why.")
        return f"{run.record.number}:{run.tuned}"

    return list(analyses.resolve(*map(exact, words)))


def _opening(store: Store, folder: Path, runs: Sequence[RunName], redactor: Redactor | None) -> str:
    """The code with which the notebook opens its results."""
    path = store.database.location.path
    place = path and _path_from(folder, path, redactor)
    opened = f"bench.open_results({place!r})" if place else "bench.open_results()"
    if redactor:
        opened += f".redacted({', '.join(map(repr, runs))})"
    hint = "" if place else "# Set BENCH_DB to the results database, or name it in the call.\n"
    return f"{hint}results = {opened}"


def _judging(goal: Goal | None) -> str:
    """The call that makes the notebook judge as the command's flags did."""
    arguments = (
        [f"{'minimize' if goal.better == 'lower' else 'maximize'}={goal.metric!r}"] if goal and goal.metric else []
    )
    arguments += [f"require={list(goal.require)!r}"] if goal and goal.require else []
    return f".with_goal({', '.join(arguments)})" * bool(arguments)


def _path_from(folder: Path, database: Path, redactor: Redactor | None) -> str | None:
    """A nearby database gets a relative path, so that it can move with the report.

    A redacted report gives no other path, since a long one may name a user or a customer.
    """
    relative = os.path.relpath(database.resolve(), folder.resolve())
    near = sum(part != ".." for part in Path(relative).parts) <= 2
    if redactor:
        return relative if near and is_own(relative) and redactor.text(relative) == relative else None
    return relative if near else str(database)


def _files(document: Report, notebook: str) -> dict[str, bytes]:
    texts = {"report.md": write_markdown(document), "report.ipynb": notebook, "index.html": write_page(document)}
    charts = {
        f"{each.name}.{ending}": data
        for each in document.pictures()
        for ending, data in (("svg", each.svg), ("png", each.png))
    }
    return charts | {name: text.encode(errors="replace") for name, text in texts.items()}
