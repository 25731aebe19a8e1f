"""A fleet's controller. It checks every host, asks once, runs the canary, and then the rest."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from bench.analysis.wording import count_of
from bench.changes.signals import Signals
from bench.fleet import members
from bench.fleet.engine import Engine, open_engine
from bench.fleet.inventory import Inventory
from bench.fleet.jobs import Answer, Check, Job
from bench.fleet.plan import FleetPlan, grouped, hosts_named
from bench.fleet.recovery import FleetOutcome, outcome_of, refuse_if_running
from bench.model.errors import BenchError, ExitCode
from bench.model.findings import Consent
from bench.model.fleet import FleetRecord
from bench.model.owner import this_process
from bench.runner.checked_plan import Need
from bench.runner.consent import question_for
from bench.runner.request import parse_request
from bench.runner.secrets import Secrets, gather_secrets
from bench.runner.user import User
from bench.scenario.document import Document
from bench.scenario.hosts import hosts_by_destination_var
from bench.store import RunSummary, Store, fleets, open_store
from bench.store.location import parse_location

_PASSED_ON = ("BENCH_LEASE", "BENCH_HOST_TIMEOUT", "BENCH_UNDO_TIMEOUT", "BENCH_HANG_MARGIN")  # to a cluster's workers


class Controller(contextlib.ExitStack):
    def __init__(
        self,
        fleet: FleetRecord,
        document: Document,
        inventory: Inventory,
        allowed: frozenset[Consent],
        db: str,
        user: User,
    ) -> None:
        super().__init__()
        if fleet.cluster and parse_location(db).path:
            raise BenchError("--cluster needs a database that every worker reaches. Give a PostgreSQL URL with --db.")
        self._fleet, self._document, self._allowed, self._user = fleet, document, allowed, user
        self._db = db
        self._members = {each.name: each for each in fleet.members}
        self._runs: Mapping[str, RunSummary] = {}
        self._answers: dict[str, Answer] = {}
        self._machines: dict[object, str] = {}  # each with the member that it is
        self._more_rounds = 0
        self._warned: set[str] = set()
        self._secrets = self._gather_secrets()
        self._own_secrets = {each.name: members.secrets_of(inventory, each, document) for each in fleet.members}
        self._engine: Engine = self.enter_context(open_engine(fleet.cluster))

    def take_up(
        self, store: Store, runs: Mapping[str, RunSummary], restored: Mapping[str, Answer], more_rounds: int
    ) -> None:
        self._runs, self._more_rounds = runs, more_rounds
        self._answers = {name: answer for name, answer in restored.items() if answer.code}
        own = hosts_by_destination_var(self._document.sections.get("hosts"), self._document.declared)
        for name, summary in runs.items():
            checkpoint = store.run(summary.number).checkpoint
            for host, identity in checkpoint.identities.items() if checkpoint else ():
                if host in own[self._fleet.host_var]:
                    self._machines[identity.running_system] = name

    def agreed_plan(self, names: Sequence[str], yes: bool) -> FleetPlan:
        user, plan = self._user, self._shown_plan(names)
        while not self._has_consents(plan, yes):
            user.say("That consent may bring back a workload that was left out, so here is the plan again.")
            plan = self._shown_plan(list(plan.checks))
        question = f"Apply these changes to {count_of(len(plan.checks), 'host')}? They are undone at the end"
        if plan.changes_a_host and not yes and not user.confirms(question):
            raise BenchError("Declined. No host was started.")
        self._fleet = replace(self._fleet, allowed=sorted({*self._fleet.allowed, *self._allowed}))
        return plan

    def _shown_plan(self, names: Sequence[str]) -> FleetPlan:
        user, fleet, runs = self._user, self._fleet, self._runs.values()
        has_passed = any(each.status == "done" and each.restored for each in runs)
        if not has_passed and not all(each.restored for each in runs):
            raise BenchError("The canary is not restored, so no other host is started.")
        width = min(fleet.parallel or self._engine.width, self._engine.most)
        checks = self._check([name for name in names if name not in self._answers], width)
        left_out = [
            f"{hosts_named(own)}: {text}"
            for text, own in grouped((name, "\n".join(it.problems)) for name, it in self._answers.items()).items()
        ]
        if not checks:
            error = BenchError("\n- ".join(["no host can run:", *left_out]))
            still_changed = any(each.code == ExitCode.NOT_RESTORED for each in self._answers.values())
            error.exit_code = ExitCode.NOT_RESTORED if still_changed else ExitCode.REFUSED
            raise error
        failed = frozenset(name for name in checks if self._members[name].problem)
        plan = FleetPlan(checks, width, fleet.max_failed, bool(self._more_rounds) or not has_passed, failed)
        user.show("\n".join(plan.lines()))
        for text in (*plan.warnings(), *(f"Left out: {each}" for each in left_out)):
            user.warn(text)
        return plan

    def go(self, plan: FleetPlan, *, is_new: bool) -> FleetOutcome:
        user, signals = self._user, Signals(give_back=not self._user.owns_the_process)
        store = self.enter_context(open_store(self._db, create=True))
        if is_new:
            self._keep_inputs(plan)
            fleets.add(store, self._record())
        else:
            refuse_if_running(store, next(each for each in fleets.every(store) if each.uid == self._fleet.uid))
        self.enter_context(signals.installed())
        fleets.update(store, replace(self._record(), owner=this_process()))
        label, order = self._fleet.label, plan.order
        ended: list[ExitCode] = []
        user.say(f"Fleet {label} has started. `bench status {label}` shows it, and `bench stop {label}` ends it.")

        def goes_on() -> bool:
            if signals.received:
                signals.received = None
                self._engine.stop()
                user.say("Stopping. Each member puts its host back, and does so even if this process is killed.")
            return sum(map(bool, ended)) <= plan.max_failed

        for batch in (order[: plan.has_canary], order[plan.has_canary :]):
            if any(ended):  # the canary
                break
            for job, answer in self._engine.answers((self._job("run", name) for name in batch), plan.parallel, goes_on):
                self._answers[job.member.name] = answer
                ended.append(answer.code)
                self._tell(f"[{len(ended)}/{len(order)}] {job.member.name}", answer)
        problems = []
        if len(ended) < len(order) and not self._engine.is_stopped:
            why = (
                "The canary failed" if plan.has_canary and ended[0] else f"That is past --max-failed {plan.max_failed}"
            )
            problems.append(f"{why}, so bench started none of the other {count_of(len(order) - len(ended), 'host')}.")
        with contextlib.suppress(BenchError):  # the outcome says so if the database is away
            fleets.update(store, self._record())
        return outcome_of(store, self._db, self._record(), self._answers, problems, is_stopped=self._engine.is_stopped)

    def _check(self, names: Sequence[str], width: int) -> dict[str, Check]:
        self._user.say(f"Checking {count_of(len(names), 'host')}.")
        jobs = (self._job("check", name) for name in names)
        answers = {job.member.name: answer for job, answer in self._engine.answers(jobs, width)}
        checks = {}
        for name in names:
            if not (check := answers[name].check):
                self._answers[name] = answers[name]
            elif (
                name not in self._runs and (twin := self._machines.setdefault(check.host.running_system, name)) != name
            ):
                self._user.warn(f"{name} and {twin} are two names for one machine, so {name} is left out.")
                del self._members[name]
            else:
                checks[name] = check
        return checks

    def _has_consents(self, plan: FleetPlan, yes: bool) -> bool:
        """Each is asked for once, for all hosts. False if one that is given now may change the plan."""
        user, before = self._user, self._allowed
        refusals: list[str] = []
        for consent in (each for each in Consent if each not in self._allowed):
            needs = [
                Need(consent, f"{hosts_named(own)}: {it[1]}") for it, own in plan.needs.items() if it[0] == consent
            ]
            if needs and user.can_answer and not refusals and user.confirms(question_for(consent, needs)):
                self._allowed |= {consent}
            else:
                refusals += map(str, needs)
        if plan.changes_a_host and not yes and not user.can_answer:
            refusals.append("It changes hosts, and there is no terminal to ask on. Add --yes.")
        if refusals:
            raise BenchError("\n- ".join(["the fleet cannot start:", *refusals]))
        return self._allowed == before or not any(check.drops_a_workload for check in plan.checks.values())

    def _gather_secrets(self) -> Secrets:
        declared, user = self._document.declared, self._user
        spared = self._document.spared_vars(parse_request(**self._fleet.inputs.options).skip)
        spared |= {name for name, var in declared.items() if var.optional}
        spared |= {name for name in declared if all(name in each.secrets for each in self._fleet.members)}
        return gather_secrets(declared.values(), {}, spared, user.ask_secret if user.can_answer else None)

    def _keep_inputs(self, plan: FleetPlan) -> None:
        inputs = replace(self._fleet.inputs, given={})
        for check in plan.checks.values():
            inputs.files.update(check.inputs.files)
            inputs.environment.update(check.inputs.environment)
        self._fleet = replace(self._fleet, inputs=inputs)

    def _record(self) -> FleetRecord:
        """As it is stored: with what went wrong, and with no secret that a job file spells out."""
        own, said = self._fleet.inputs, self._answers
        of_hosts = {(env, value) for each in self._own_secrets.values() for env, value in each.items()}

        def clean(text: str) -> str:
            for name, value in (*self._secrets.values.items(), *of_hosts):
                text = Secrets({name: value}).out_of_own_text(text)
            return text

        inputs = replace(own, files={name: clean(text) for name, text in own.files.items()})
        hosts = [
            replace(it, problem=clean("\n".join(said[name].problems))) if name in said else it
            for name, it in self._members.items()
        ]
        return replace(self._fleet, members=hosts, inputs=inputs, owner=None)

    def _job(self, action: Literal["check", "run"], name: str) -> Job:
        environment = {each: os.environ[each] for each in _PASSED_ON if each in os.environ}
        environment |= {self._document.declared[var].env: value for var, value in self._secrets.values.items()}
        run = self._runs.get(name)
        return Job(
            action,
            replace(self._fleet, members=()),
            self._members[name],
            self._db,
            environment | self._own_secrets[name],
            # A check keeps the workloads that earlier consents let in, so that those are asked for again.
            self._allowed | frozenset(map(Consent, self._fleet.allowed if action == "check" else ())),
            (run.number, run.finished_at) if run else None,
            self._more_rounds,
        )

    def _tell(self, who: str, answer: Answer) -> None:
        self._user.say(f"{who}: {answer.code.name.lower().replace('_', ' ')}")
        new = [each for each in dict.fromkeys(answer.warnings) if each not in self._warned]
        self._warned.update(new)
        for text in (*(f"warning: {each}" for each in new), *answer.problems):
            self._user.say(f"  {text}")
