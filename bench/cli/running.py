"""The conversation around a run: the plan, the questions, the progress and the ladder."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from bench.changes.context import RunContext
from bench.changes.signals import Signals
from bench.changes.taking import WrongHost
from bench.cli import terminal
from bench.cli.layout import echo_warnings
from bench.cli.plan_text import plan_lines, time_lines
from bench.cli.progress import Progress
from bench.model.errors import BenchError, ExitCode
from bench.model.findings import Consent
from bench.runner.active_run import ActiveRun, Outcome
from bench.runner.consent import lacking, settle_consents
from bench.runner.missing_vars import complete_vars
from bench.runner.preflight import CheckedPlan, Preflight
from bench.runner.request import Request
from bench.runner.resuming import Resumption, Taken, run_to_resume
from bench.runner.starting import environment_of, start_run
from bench.runner.trial_loop import TrialLoop
from bench.scenario.document import read_document
from bench.scenario.given import answers_path, gather_vars, saved_answers
from bench.store import Store, open_store, why_unwritable

_NEEDS_YES = "This run changes a host, and there is no terminal to ask on. Add --yes."


@contextlib.contextmanager
def preparing(path: Path, files: Iterable[Path], assignments: Iterable[str], request: Request) -> Iterator[Preflight]:
    document = read_document(path)
    ask = terminal.ask_var if terminal.is_interactive() else None
    given = gather_vars(document, files, assignments)
    if saved := [name for name, value in saved_answers(document).items() if given.given[name] == value]:
        _say(f"{answers_path(document)} gives {', '.join(saved)}. Edit it to change them, or use --set.")
    variables = complete_vars(document, given, request.skip, ask, _say, ["bench", *sys.argv[1:]])
    with contextlib.closing(Preflight(document, variables, request, RunContext(Signals(), Progress()))) as preflight:
        yield preflight


def show_plan(preflight: Preflight) -> None:
    scenario = preflight.load()
    checked = settle_consents(preflight, scenario, preflight.check(scenario), None)
    click.echo("\n".join(plan_lines(preflight, checked)))
    for need in lacking(preflight, checked):
        click.echo(str(need))
    echo_warnings(checked.warnings)
    checked.refuse_if_blocked()


def run_scenario(preflight: Preflight, db: str | None, *, yes: bool, detach: bool) -> None:
    terminal.outlive_the_terminal()
    progress = preflight.context.listener = Progress()
    scenario = preflight.load()
    first = preflight.check(scenario)
    unwritable = why_unwritable(db)
    asking = terminal.is_interactive() and not unwritable and not any(finding.blocks for finding in first.findings)
    checked = first if asking else settle_consents(preflight, scenario, first, None)
    _print_plan(preflight, checked)
    if asking and (checked := settle_consents(preflight, scenario, first, terminal.ask_consent)) is not first:
        _print_plan(preflight, checked)
    _refuse_if_blocked(preflight, checked, yes, unwritable)
    environment = environment_of(preflight, checked)
    for host, record in environment.items():
        echo_warnings(f"{host}: {each['text']}" for each in record.get("doctor", ()) if each["status"] == "problem")
    _confirm(checked, yes)
    detached = terminal.Detached() if detach else None
    with open_store(db, create=True) as store:
        preflight.context.signals.install()
        active = start_run(preflight, checked, environment, store)
        _watch(active, progress, detached, TrialLoop(preflight, checked, active, checked.warnings).run)


def resume_run(
    db: str | None, name: str | None, more_rounds: int, allowed: frozenset[Consent], *, yes: bool, detach: bool
) -> None:
    terminal.outlive_the_terminal()
    progress = Progress()
    context = RunContext(Signals(), progress)
    detached = terminal.Detached() if detach else None
    with open_store(db) as store:
        run = run_to_resume(store, name, more_rounds)
        if run.status == "done" and not more_rounds:
            progress.say(f"Run {run.number} is complete. `bench resume {run.number} --rounds N` adds rounds to it.")
            return
        resumption = Resumption(store, run, more_rounds, context)
        unattended = run.status == "paused" and not terminal.is_interactive()
        with contextlib.ExitStack() as stack:
            stack.callback(resumption.active.close)
            try:
                preflight, checked = resumption.prepare(allowed)
                stack.callback(preflight.close)
                times = time_lines(checked.plan, resumption.due(checked.plan))
                click.echo("\n".join([f"Run {run.number}, {run.name}, goes on.", *times]), err=True)
                _ask_consents(preflight, checked)
                _refuse_if_blocked(preflight, checked, yes or unattended)
                _confirm(checked, yes or unattended)
                work = resumption.begin(preflight, checked)
            except BenchError as error:
                if not unattended or isinstance(error, Taken | WrongHost):
                    raise
                # Nobody is there to put it right, so the hosts must not stay changed.
                context.signals.install()
                work = partial(resumption.active.end, "failed", [str(error)])
            _watch(resumption.active, progress, detached, work)


def _ask_consents(preflight: Preflight, checked: CheckedPlan) -> None:
    for consent in Consent if terminal.is_interactive() else ():
        needs = [need for need in lacking(preflight, checked) if need.consent == consent]
        if needs and terminal.confirm("\n".join([*(f"  {need.text}" for need in needs), f"Allow {consent}?"])):
            preflight.request = replace(preflight.request, allowed=preflight.request.allowed | {consent})


def _say(text: str) -> None:
    click.echo(text, err=True)


def _print_plan(preflight: Preflight, checked: CheckedPlan) -> None:
    click.echo("\n".join(plan_lines(preflight, checked)), err=True)
    echo_warnings(checked.warnings)


def _refuse_if_blocked(preflight: Preflight, checked: CheckedPlan, yes: bool, unwritable: str | None = None) -> None:
    unconfirmed = checked.changes_a_host and not yes and not terminal.is_interactive()
    checked.refuse_if_blocked(lacking(preflight, checked), [*filter(None, [unwritable]), *[_NEEDS_YES] * unconfirmed])


def _confirm(checked: CheckedPlan, yes: bool) -> None:
    if checked.changes_a_host and not yes and not terminal.confirm("Apply these changes? They are undone at the end"):
        raise BenchError("Declined. Nothing was changed.")


def _watch(
    active: ActiveRun, progress: Progress, detached: terminal.Detached | None, work: Callable[[], Outcome]
) -> None:
    store, number = active.store, active.number
    database = store.database.location.path
    folder, stem = (database.parent, database.stem) if database else (Path("results").absolute(), "run")
    log = active.checkpoint.log = progress.log_to(
        Path(active.checkpoint.log or folder / "logs" / f"{stem}-{number}.log")
    )
    progress.say(f"Run {number} has started{f'; its log is {log}' if log else ''}.")
    if detached:
        click.echo(f"Run {number} goes on in the background. `bench status` shows it, and `bench stop` ends it.")
        detached.let_go(log)
    with progress.shown():
        outcome = work()
    for problem in () if detached else outcome.problems:
        progress.record(f"error: {problem}")
    progress.record(f"Run {active.number} ends with exit code {int(outcome.code)}.")
    if outcome.code != ExitCode.PAUSED and not active.writer.spooled:
        _print_ladder(store, active.number)
    terminal.leave_with(outcome)


def _print_ladder(store: Store, number: int) -> None:
    from bench.cli.tables import print_ladder

    try:
        if any(attempt[-1] == "ok" for attempt in store.attempts(number)):
            print_ladder(store, number)
    except Exception as error:  # nothing may hide a host that is not restored
        echo_warnings([f"The ladder cannot be shown now: {error}"])
