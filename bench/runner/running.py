"""A run from its file to its outcome, as plain calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.changes.context import RunContext
from bench.changes.taking import WrongHost
from bench.model.errors import BenchError, ExitCode
from bench.model.findings import Consent, Finding
from bench.model.quantities import format_duration
from bench.model.records import RunRecord
from bench.runner.active_run import ActiveRun, Outcome
from bench.runner.checked_plan import CheckedPlan
from bench.runner.consent import lacking, question_for, settle_consents
from bench.runner.inputs import inputs_of
from bench.runner.missing_vars import LOCAL, complete_vars
from bench.runner.preflight import Preflight
from bench.runner.request import Request
from bench.runner.resuming import Resumption, Taken, run_to_resume
from bench.runner.secrets import Secrets, gather_secrets
from bench.runner.starting import environment_of, start_run
from bench.runner.trial_loop import TrialLoop
from bench.runner.user import User
from bench.scenario.document import Document
from bench.scenario.given import GivenVars, answers_path, gather_vars, saved_answers
from bench.scenario.variables import Declared
from bench.store import open_store, why_unwritable

_NEEDS_YES = "This run changes a host, and there is no terminal to ask on. Add --yes."
_DAY = 86400


def plan(document: Document, given: GivenVars, request: Request, user: User) -> CheckedPlan:
    """It reads the hosts and changes nothing."""
    with preflight_of(document, given, request, user, runs=False) as preflight:
        for var in preflight.document.declared.values():
            if var.env and not var.optional and var.name not in preflight.secrets.values:
                user.warn(f"The run will need the secret {var.name}. Set {var.env} in the environment.")
        scenario = preflight.load()
        return settle_consents(preflight, scenario, preflight.check(scenario), None)


def run(
    document: Document,
    given: GivenVars,
    request: Request,
    db: str | None,
    user: User,
    *,
    yes: bool,
    warnings: Sequence[str] = (),
) -> Outcome:
    """`warnings` have been said already, and are stored with the run."""
    with preflight_of(document, given, request, user, runs=True) as preflight:
        scenario = preflight.load()
        first, unwritable = preflight.check(scenario), why_unwritable(db)
        asking = user.can_answer and not unwritable and not any(finding.blocks for finding in first.findings)
        if asking and not yes and _takes_the_short_way(preflight, first, user):
            first = preflight.check(scenario := preflight.request.applied_to(scenario))
        user.follow(scenario)
        checked = first if asking else settle_consents(preflight, scenario, first, None)
        user.show_plan(checked)
        if asking and (checked := settle_consents(preflight, scenario, first, user.confirms)) is not first:
            user.show_plan(checked)
        _refuse_if_blocked(preflight, checked, user, yes, unwritable)
        environment = environment_of(preflight, checked)
        for host, record in environment.items():
            for problem in (each for each in record.get("doctor") or () if each["status"] == "problem"):
                user.warn(f"{host}: {problem['text']}")
        _confirm(checked, user, yes)
        checked = replace(checked, findings=[*map(Finding, warnings), *checked.findings])
        inputs = inputs_of(preflight, checked)
        user.before_hosts_are_taken()
        with open_store(db, create=True) as store, preflight.context.signals.installed():
            active = start_run(preflight, checked, environment, inputs, store)
            with contextlib.closing(active):
                return _carry_out(active, user, TrialLoop(preflight, checked, active, checked.warnings).run)


def resume(
    name: str | None, more_rounds: int, allowed: frozenset[Consent], db: str | None, user: User, *, yes: bool
) -> Outcome:
    context = RunContext(user)
    user.before_hosts_are_taken()
    with open_store(db) as store, contextlib.ExitStack() as stack:
        record = run_to_resume(store, name, more_rounds)
        if record.status == "done" and not more_rounds:
            user.say(f"Run {record.number} is complete. `bench resume {record.number} --rounds N` adds rounds to it.")
            return Outcome(ExitCode.DONE, run=record.number)
        secrets = _secrets_again(record, user)
        resumption = Resumption(store, record, more_rounds, context)
        stack.callback(resumption.active.close)
        unattended = record.status == "paused" and not user.can_answer
        try:
            preflight, checked = resumption.prepare(allowed, secrets)
            stack.callback(preflight.close)
            preflight.secrets = secrets
            user.follow(checked.plan.scenario)
            user.say(f"Run {record.number}, {record.name}, goes on.")
            resumption.tell_what_is_left(checked.plan, user)
            for consent in Consent if user.can_answer else ():
                needs = [need for need in lacking(preflight, checked) if need.consent == consent]
                if needs and user.confirms(question_for(consent, needs)):
                    preflight.allow(consent)
            _refuse_if_blocked(preflight, checked, user, yes or unattended)
            _confirm(checked, user, yes or unattended)
            stack.enter_context(context.signals.installed())
            work = resumption.begin(preflight, checked)
        except BenchError as error:
            if not unattended or isinstance(error, Taken | WrongHost):
                raise
            # Nobody is there to put it right, so the hosts must not stay changed.
            stack.enter_context(context.signals.installed())
            work = partial(resumption.active.end, "failed", [str(error)])
        return _carry_out(resumption.active, user, work)


def _takes_the_short_way(preflight: Preflight, checked: CheckedPlan, user: User) -> bool:
    """Offers it for a run of a day or more whose timing the user has left to the scenario."""
    request, plan = preflight.request, checked.plan
    if plan.scenario.auto or plan.seconds < _DAY or request.options.keys() & {"rounds", "warmup", "measure", "budget"}:
        return False
    if not user.confirms(
        f"With the scenario's windows this takes {format_duration(plan.seconds)}. "
        "Take two hours of short rounds in their place (--rounds auto --budget 2h)?"
    ):
        return False
    options = {**request.options, "rounds": "auto", "budget": "2h"}
    preflight.request = replace(request, rounds="auto", budget=2 * 3600, options=options)
    return True


def _secrets_again(record: RunRecord, user: User) -> Secrets:
    """Before any host is touched, so that a refusal leaves the run as it was."""
    needed = [Declared(name, env=env) for name, env in (record.checkpoint.secrets if record.checkpoint else {}).items()]
    advice = f"Then `bench resume {record.number}` goes on."
    advice += " `bench restore` needs no secret." * (not record.restored)
    secrets = gather_secrets(needed, {}, (), user.ask_secret if user.can_answer else None, advice)
    user.without_secrets = secrets.out_of_own_text
    return secrets


@contextlib.contextmanager
def preflight_of(
    document: Document, given: GivenVars, request: Request, user: User, *, runs: bool
) -> Iterator[Preflight]:
    context, variables = RunContext(user), gather_vars(document, given)
    answers = saved_answers(document) if given.earlier is None else {}
    # Those that are given or may be asked for, and not those that follow from others.
    own = [name for name, var in document.declared.items() if name in variables.given or var.default in (None, LOCAL)]
    if saved := [name for name, value in answers.items() if variables.given[name] == value]:
        user.say(f"{answers_path(document)} gives {', '.join(saved)}. Edit it to change them, or use --set.")
    ask = user.ask_var if user.can_answer else None
    variables = complete_vars(
        document, variables, request.skip, ask, user.say, user.typed or ["bench", "run", document.source]
    )
    optional = {name for name, var in document.declared.items() if var.env and var.optional}
    spared = optional | document.spared_vars(request.skip) if runs else set(document.declared)
    secrets = gather_secrets(document.declared.values(), given.values, spared, user.ask_secret if ask else None)
    user.without_secrets = secrets.out_of_own_text
    chosen = {
        name: variables.given[name] for name in own if name in variables.given and not document.declared[name].env
    }
    variables = variables.having(dict.fromkeys(optional - set(secrets.values), "none"))
    with contextlib.closing(
        Preflight(document, variables, request, context, secrets=secrets, given=chosen)
    ) as preflight:
        try:
            yield preflight
        except BenchError as error:  # a command on this machine inherits the environment, and may print from it
            error.args = tuple(secrets.out_of_own_text(each) if isinstance(each, str) else each for each in error.args)
            raise


def _refuse_if_blocked(
    preflight: Preflight, checked: CheckedPlan, user: User, yes: bool, unwritable: str | None = None
) -> None:
    unconfirmed = checked.changes_a_host and not yes and not user.can_answer
    checked.refuse_if_blocked(lacking(preflight, checked), [*filter(None, [unwritable]), *[_NEEDS_YES] * unconfirmed])


def _confirm(checked: CheckedPlan, user: User, yes: bool) -> None:
    if checked.changes_a_host and not yes and not user.confirms("Apply these changes? They are undone at the end"):
        raise BenchError("Declined. Nothing was changed.")


def _carry_out(active: ActiveRun, user: User, work: Callable[[], Outcome]) -> Outcome:
    store, checkpoint, database = active.store, active.checkpoint, active.store.database.location.path
    folder, stem = (database.parent, database.stem) if database else (Path("results").absolute(), "run")
    log = checkpoint.log = user.log_to(Path(checkpoint.log or folder / "logs" / f"{stem}-{active.number}.log"))
    user.started(active.number, log)
    with user.watching(active.number, log):
        outcome = work()
    for problem in outcome.problems:
        user.record(f"error: {problem}")
    user.record(f"Run {active.number} ends with exit code {int(outcome.code)}.")
    try:
        has_results = not active.writer.spooled and any(
            each.status in ("ok", "search") for each in store.attempts(active.number)
        )
        if has_results and outcome.code != ExitCode.PAUSED:
            user.show_result(store, active.number)
    except Exception as error:  # nothing may hide a host that is not restored
        user.warn(f"The ladder cannot be shown now: {error}")
    return replace(outcome, run=active.number, problems=[*map(user.without_secrets, outcome.problems)])
