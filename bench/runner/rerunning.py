"""A stored run once more, as a new run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.discovery import VarValue
from bench.model.characters import escaped
from bench.model.checkpoint import TrialWindows
from bench.model.errors import BenchError
from bench.model.goal import parse_goal
from bench.model.records import RunRecord
from bench.model.secrets import MARK
from bench.runner import running
from bench.runner.active_run import Outcome
from bench.runner.inputs import differing_job_files, differing_scripts, local_mentions, script_names
from bench.runner.request import SKIPPED, Request, parse_request
from bench.runner.review import review_lines
from bench.runner.secrets import Secrets, gather_secrets
from bench.runner.user import User
from bench.scenario.build import build_scenario
from bench.scenario.discover import undecided
from bench.scenario.document import Document, parse_document
from bench.scenario.given import GivenVars, gather_vars, with_derived_defaults
from bench.scenario.model import Scenario
from bench.scenario.variables import Variables
from bench.store import Store, open_store


@dataclass(frozen=True)
class Rerun:
    record: RunRecord
    request: Request
    db: str | None


def was_a_search(name: str, db: str | None) -> bool:
    with open_store(db) as store:
        return store.run(name).search is not None


def prepare(name: str, db: str | None, flags: Mapping[str, Any]) -> Rerun:
    """`flags` are as `parse_request` takes them. Those that have a value go on top of the stored ones."""
    flags = {flag: value for flag, value in flags.items() if value not in (None, ())}
    typed = parse_request(**flags)
    with open_store(db) as store:
        record, path = store.run(name), store.database.location.path
        if not record.scenario_text:
            raise BenchError(
                f"Run {record.number} was imported from a tool's output, so it has no scenario to run again. "
                "Write one (`bench init` has examples), or use `bench try`."
            )
        stored = dict(record.inputs.options if record.inputs.given is not None else _options_of_old(record, store))
    if flags.keys() & {"minimize", "maximize"}:
        stored |= {"minimize": None, "maximize": None}
    try:
        flags["require"] = parse_goal(require=stored.get("require", ())).overridden(typed.goal).require
        label = None if record.fleet else record.label  # a member's label is its fleet's
        request = parse_request(**{**stored, "label": label, "allow": (), **flags})
    except (KeyError, TypeError, ValueError, AttributeError):  # a pack may hold anything
        raise BenchError(f"Run {record.number} has options that this bench does not know. Upgrade bench.") from None
    return Rerun(record, request, str(path) if path else db)


def rerun(prepared: Rerun, assignments: Sequence[str], user: User, *, yes: bool) -> Outcome:
    record, checkpoint = prepared.record, prepared.record.checkpoint
    warnings = []
    if checkpoint:
        try:
            os.chdir(checkpoint.folder)  # its relative paths were meant from there
        except OSError as error:
            gone = f"The folder of run {record.number}, {checkpoint.folder}, cannot be used ({error.strerror})"
            warnings.append(f"{gone}, so relative paths start at {os.getcwd()}.")
    source = checkpoint.source if checkpoint else f"run-{record.number}"
    document = parse_document(record.scenario_text, source, record.inputs)
    given = GivenVars(assignments=assignments, earlier=_vars_of(record, document))
    variables = with_derived_defaults(gather_vars(document, given))
    draft = _draft(document, variables, record)
    draft = draft.for_search() if prepared.request.tune else draft
    secrets = gather_secrets(document.declared.values(), {}, document.declared, None)
    user.without_secrets = secrets.out_of_own_text
    if not checkpoint:
        user.show("\n".join(review_lines(record, document, variables, draft)))
    missing = _scripts_to_write(record, draft, secrets)
    for warning in (warnings := [*warnings, *_warnings(record, document, draft, secrets)]):
        user.warn(escaped(warning))
    if not checkpoint:
        _confirm(user, yes, f"Run {record.number} was imported, and would run the commands above", "Run them?")
    if missing:
        names = escaped(", ".join(missing))
        _confirm(
            user, yes, f"Run {record.number} used {names}, which is missing here", "Write it from the stored text?"
        )
        _write_scripts(missing)
        user.say(f"Wrote {names} from the text that run {record.number} stored.")
    return running.run(document, given, prepared.request, prepared.db, user, yes=yes, warnings=warnings)


def _options_of_old(record: RunRecord, store: Store) -> dict[str, Any]:
    """A run from before options were stored: those that give the same states, windows and rounds."""
    if record.checkpoint:
        windows, most = record.checkpoint.windows, record.checkpoint.most_rounds
    else:
        attempts, ids = store.attempts(record.number), store.trial_ids(record.number)
        lasts = {attempt.workload: trial for attempt, trial in zip(attempts, ids, strict=True)}
        trials = {name: store.trial(trial) for name, trial in lasts.items()}
        windows = {
            name: TrialWindows(it.warmup or 0, it.warmup or 0, it.measure) for name, it in trials.items() if it.measure
        }
        most = 0
    return {
        "windows": windows,
        "quick": record.quick,
        "leave_one_out": any(state.leaves_out for state in record.states),
        "skip": [state.name for state in record.states if state.skipped == SKIPPED],
        "rounds": None if record.precision else record.rounds or None,
        "precision": record.precision and f"{record.precision * 100:g}%",
        "max_rounds": most if record.precision and most else None,
    }


def _vars_of(record: RunRecord, document: Document) -> dict[str, VarValue]:
    """What was left `auto` is found anew. An older run does not say which values were found, so all of its stay."""
    values = record.inputs.given
    if values is None:
        optional = (name for name, var in document.declared.items() if var.optional and var.default != "auto")
        declined = record.checkpoint.declined if record.checkpoint else optional
        values = {**dict.fromkeys(declined, "none"), **record.vars}
    return _as_vars(values, document)


def _as_vars(values: Mapping[str, Any], document: Document) -> dict[str, VarValue]:
    return {
        name: [*map(str, value)] if isinstance(value, list | tuple) else str(value)
        for name, value in values.items()
        if name in document.declared and value is not None
    }


def _draft(document: Document, variables: Variables, record: RunRecord) -> Scenario:
    """The scenario as far as it is known before a host is asked. What was found last time stands in for `auto`."""
    found = {name: value for name, value in _as_vars(record.vars, document).items() if name in variables.auto}
    return build_scenario(document, undecided(document, variables.having(found)))


def _scripts_to_write(record: RunRecord, draft: Scenario, secrets: Secrets) -> dict[str, str]:
    """Raises for a script that cannot be had as it was. A file that exists is never replaced."""
    named = {mention.path for mention, _ in local_mentions(draft)}
    stored = {name: text for name, text in record.inputs.scripts.items() if name in named}
    missing, refusals = {}, []
    for each in differing_scripts(stored, Path(), secrets):
        if not each.is_missing:
            remedy = "Move it away to have the stored text written in its place, or measure it as it is in a new run."
        elif MARK.search(stored[each.name]):
            remedy = "It was stored without its secrets, so put it there yourself."
        elif not record.checkpoint and not _is_plainly_here(each.name):
            remedy = "bench writes an imported run's scripts only inside this folder, so put it there yourself."
        else:
            missing[each.name] = stored[each.name]
            continue
        refusals.append(escaped(f"Run {record.number} cannot be repeated, as {each}. {remedy}"))
    if refusals:
        raise BenchError("\n".join([*refusals, f"`bench report {record.number}` shows the stored text."]))
    return missing


def _is_plainly_here(name: str) -> bool:
    """Not among the hidden files either, which shells and git run by themselves."""
    path = Path(name)
    return path.resolve().is_relative_to(Path.cwd()) and not any(part.startswith(".") for part in path.parts)


def _write_scripts(scripts: Mapping[str, str]) -> None:
    for name, text in scripts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with open(name, "xb", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
            file.write(text.encode())


def _warnings(record: RunRecord, document: Document, draft: Scenario, secrets: Secrets) -> Iterator[str]:
    for each in differing_job_files(record.inputs.files, document.inputs.folder, secrets):
        if not each.is_missing:
            yield f"{each} since run {record.number}. This run uses the stored text; `bench run` would use the file."
    for name in script_names(draft):
        if record.inputs.given is None:
            yield f"Run {record.number} did not store the text of {name}, so bench cannot tell if it has changed."


def _confirm(user: User, yes: bool, why: str, question: str) -> None:
    if yes:
        return
    if not user.can_answer:
        raise BenchError(f"{why}. There is no terminal to ask on: add --yes to go on. Nothing was run.")
    if not user.confirms(f"{why}. {question}"):
        raise BenchError("Declined. Nothing was run.")
