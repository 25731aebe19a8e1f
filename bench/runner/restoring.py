"""`bench restore`: putting back what dead runs left changed, from a database or from a host's own journal."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from bench.changes.claims import Claim, read_claims, standing_claims
from bench.changes.context import RunContext
from bench.changes.downtime import Downtimes, OwnRebootDue
from bench.changes.events import Listener
from bench.changes.folder import Contents, Holder, StateFolder, stem_of
from bench.changes.hold import Hold
from bench.changes.identity import identity_of
from bench.changes.journal import Journal, token_in
from bench.changes.restore import Restore, RestoreOptions, reboot_question
from bench.hosts import Host, HostSpec, open_host
from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError, ExitCode, NotRestored
from bench.model.owner import is_alive, this_process
from bench.model.records import RunRecord, RunStatus
from bench.runner import open_runs
from bench.runner.active_run import ActiveRun, Outcome
from bench.runner.resuming import take_up
from bench.store import NoResults, Store, open_store
from bench.store.location import parse_location

_ENDINGS: dict[str, RunStatus] = {"done": "done", "failed": "failed", "died": "died", "running": "died"}
_OTHER_HOSTS = "Hosts other than this machine are put back with `bench restore --ssh DEST`."
_WORST_FIRST = (ExitCode.NOT_RESTORED, ExitCode.PAUSED, ExitCode.REFUSED)
_ROOTS_FOLDER = "/var/lib/bench"


def restore(
    host: HostSpec,
    db: str | None,
    listener: Listener,
    *,
    reboots: bool,
    force: bool,
    accept: bool,
    run: RunRecord | None = None,
) -> Outcome:
    """A host that is reached by SSH is put back from its own journal alone. With `run`, only that run's hosts are."""
    context = RunContext(listener)
    context.any_namespace = force
    recovery = _Recovery(context, reboots_allowed=reboots, force=force, accept=accept)
    with context.signals.installed():
        if run:
            recovery.restore_one(db, run)
        else:
            if not host.ssh:
                recovery.restore_runs(db)
            recovery.restore_host(host)
    return recovery.outcome()


class _Recovery:
    def __init__(self, context: RunContext, *, reboots_allowed: bool, force: bool, accept: bool) -> None:
        self._context, self._listener = context, context.listener
        self._reboots_allowed = reboots_allowed
        self._choices = RestoreOptions(self._may_reboot, force, accept)
        self._outcomes: list[Outcome] = []
        self._seen: set[str] = set()  # tokens
        self._looked_at: list[str] = []

    def outcome(self) -> Outcome:
        if not self._outcomes:
            self._listener.say(f"Nothing to restore: no run has left a change in {' or '.join(self._looked_at)}.")
        codes = {outcome.code for outcome in self._outcomes}
        problems = [problem for outcome in self._outcomes for problem in outcome.problems]
        return Outcome(next((code for code in _WORST_FIRST if code in codes), ExitCode.DONE), problems)

    def restore_runs(self, db: str | None) -> None:
        """Restore the runs of this database, and those that this user began here with another database."""
        self._restore_from(db)
        for run in open_runs.open_runs():
            token = run.holder.token
            if token not in self._seen and os.path.isabs(run.holder.db):
                self._restore_from(run.holder.db, only=token)
            if token not in self._seen and not is_alive(run.holder.process):
                self._restore_without_database(run)

    def restore_one(self, db: str | None, run: RunRecord) -> None:
        self._looked_at.append(f"the hosts of run {run.number}")
        if run.checkpoint and (_has_left_something(run) or run.status == "running"):
            with open_store(db) as store:
                self._try_run(store, run, run.checkpoint)

    def restore_host(self, spec: HostSpec) -> None:
        try:
            with contextlib.closing(open_host(spec)) as host:
                folder = StateFolder(host)
                self._restore_host(folder)
                self._look_for_other_journals(folder)
        except BenchError as error:  # said along with what the runs left
            self._outcomes.append(Outcome(error.exit_code, [str(error)]))

    def _restore_from(self, db: str | None, only: str = "") -> None:
        """A database that cannot be read is reported, and does not keep this machine from being restored."""
        try:
            with open_store(db) as store:
                self._looked_at.append(f"the database {store.location}")
                for run in sorted(store.run_records(), key=lambda run: -run.number):
                    if not (checkpoint := run.checkpoint) or (only and checkpoint.token != only):
                        continue
                    if _has_left_something(run):
                        self._try_run(store, run, checkpoint)
                    elif only:
                        open_runs.forget(only)
                        self._seen.add(only)
        except NoResults:
            self._listener.say(
                f"There are no runs in {parse_location(db).shown}. Runs that began on another machine, or as another "
                "user, were not checked: name their database with --db, or a host with --ssh."
            )
        except BenchError as error:
            self._outcomes.append(Outcome(error.exit_code, [f"{error} {_OTHER_HOSTS}"]))

    def _try_run(self, store: Store, run: RunRecord, checkpoint: Checkpoint) -> None:
        """A run that cannot be taken up holds back neither the other runs nor this machine's own journal."""
        with self._listener.adding_to(checkpoint.log):  # after a reboot, nobody is watching
            try:
                with contextlib.closing(take_up(store, run, self._context)) as active:
                    outcome = self._restore_run(active, run)
                self._seen.add(checkpoint.token)
            except BenchError as error:
                outcome = Outcome(ExitCode.NOT_RESTORED, [f"run {run.number}: {error} {_OTHER_HOSTS}"])
            for problem in outcome.problems:
                self._listener.record(f"error: {problem}")
        if outcome not in self._outcomes:
            self._outcomes.append(outcome)

    def _restore_run(self, active: ActiveRun, run: RunRecord) -> Outcome:
        owner = Holder("", run.number, active.store.location, run.owner if run.status == "running" else None)
        if is_alive(owner.process):
            return self._still_at_work(owner, alive=True)
        folders: dict[str, Contents] = {}
        for name, host in active.hosts.items():
            try:
                host.connect()
                if name in active.journals:
                    folders[name] = active.journals[name].hold.folder.contents()
            except BenchError:
                # Someone is at the keyboard, and would rather hear of it now. A guest may yet be started.
                if run.status != "paused" and not host.spec.hypervisor:
                    self._context.given_up.add(name)
        token = active.checkpoint.token
        expired = [name for name, contents in folders.items() if contents.own(token, stem_of(name), "receipt")]
        if is_alive(owner.process) is None and not (self._choices.force or 0 < len(expired) == len(active.journals)):
            return self._still_at_work(owner, alive=None)
        for contents in folders.values():
            if contents.holder and contents.holder.token == token and (refusal := self._refusal(contents)):
                return refusal
        active.refuse_another_machine()
        self._listener.say(f"Restoring after run {run.number}, {run.name}.")
        status = _ENDINGS.get(active.checkpoint.ending or run.status, "interrupted")
        choices = replace(self._choices, may_reboot=lambda host: active.may_reboot(host, self._reboots_allowed))
        return active.end(status, choices=choices)

    def _restore_without_database(self, run: open_runs.OpenRun) -> None:
        self._listener.say(f"The database of {run.holder} was not read, so only its hosts' own journals are checked.")
        earlier = len(self._outcomes)
        with contextlib.suppress(OSError):  # its relative paths were meant from there
            os.chdir(run.folder)
        for spec in run.hosts:
            try:
                with contextlib.closing(open_host(spec)) as host:
                    self._restore_host(StateFolder(host), only=run.holder.token)
            except BenchError as error:
                self._outcomes.append(Outcome(ExitCode.NOT_RESTORED, [f"{run.holder}: {error}"]))
        if self._choices.accept or all(each.code == ExitCode.DONE for each in self._outcomes[earlier:]):
            open_runs.forget(run.holder.token)
        if len(self._outcomes) > earlier:
            self._seen.add(run.holder.token)

    def _restore_host(self, folder: StateFolder, only: str = "") -> None:
        host, contents = folder.host, folder.contents()
        self._looked_at.append(f"{folder.path} on {host.name}")
        stems, holder = contents.journals, contents.holder or Holder("")
        tokens = (token_in(contents.journal(stem) or "") for stem in stems)
        holder = replace(holder, token=holder.token or next(filter(None, tokens), ""))
        if not (stems or holder.token) or holder.token in self._seen or holder.token != (only or holder.token):
            return
        if refusal := self._refusal(contents):
            self._outcomes.append(refusal)
            return
        if any(contents.has_lost_journal(holder.token, stem) for stem in stems) and not self._choices.accept:
            raise NotRestored(_journal_gone(holder, host))
        ours = replace(holder, process=this_process())
        # Each under the name that the run had for this host.
        names = {stem: host if len(stems) < 2 else open_host(replace(host.spec, name=stem)) for stem in stems or [""]}
        journals = [
            Journal(Hold(StateFolder(it, folder.path), ours, stem=stem), self._context) for stem, it in names.items()
        ]
        restore = Restore(journals, Downtimes({host.name: host}, self._context), self._context, self._choices)
        try:
            left = restore.run()
        except OwnRebootDue:
            for journal in journals:
                journal.leave(until_boot=True)
            self._listener.say("Reboot this machine, then type: bench restore")
            self._outcomes.append(Outcome(ExitCode.PAUSED))
            return
        finally:
            for each in names.values():
                each.close()
        self._seen.add(holder.token)
        if not left:
            done = "Restored and read back" if restore.read_back else "Released, with nothing read back"
            self._listener.say(f"{done}: {host.name}, after {holder}.")
        self._outcomes.append(Outcome(ExitCode.NOT_RESTORED, ["\n".join(left)]) if left else Outcome(ExitCode.DONE))

    def _look_for_other_journals(self, folder: StateFolder) -> None:
        """Claims show what this login's folder does not: another user's run, and one whose journal was deleted."""
        host, identity = folder.host, identity_of(folder.host)
        standing = standing_claims(host, identity, "")
        own_choice = host.run('[ -n "$BENCH_STATE_DIR" ]', check=False).ok
        for claim in read_claims(host, ""):
            if (
                not claim.changes
                or claim.holder.token in self._seen
                or not identity.is_same_machine(claim.host, has_journal=True)
            ):
                continue
            if claim.folder != folder.path and claim in standing and not is_alive(claim.holder.process):
                self._name_other_journal(folder, claim, counts=not own_choice or (claim.sudo and not host.spec.sudo))
            elif claim.folder == folder.path and (claim not in standing or _has_lost_its_journal(folder, claim)):
                if not self._choices.accept:
                    raise NotRestored(_journal_gone(claim.holder, host))
                Hold(folder, claim.holder, stem=stem_of(claim.stem)).release_remains()
                host.run(["rm", "-f", claim.path])
        hidden = f"[ -d {_ROOTS_FOLDER} ] && [ ! -x {_ROOTS_FOLDER} ]"
        if not self._outcomes and host.run(hidden, check=False).ok:
            command = folder.restore_command(sudo=True)
            self._listener.say(
                f"Root's journals on {host.name}, in {_ROOTS_FOLDER}, were not checked: `{command}` does."
            )

    def _name_other_journal(self, folder: StateFolder, claim: Claim, *, counts: bool) -> None:
        """If the user has named a state folder, journals in other folders are only a warning."""
        if claim.user == "root" and not folder.host.is_root:
            remedy = f"`{folder.restore_command(sudo=True)}` puts it back."
        else:
            remedy = "Run `bench restore` as that user, with that BENCH_STATE_DIR."
        text = f"{folder.host.name} may still be changed by {claim}: {claim.folder!r} was not checked. {remedy}"
        if counts:
            self._outcomes.append(Outcome(ExitCode.NOT_RESTORED, [text]))
        else:
            self._listener.warn(text)

    def _refusal(self, contents: Contents) -> Outcome | None:
        alive = contents.may_be_alive()
        if contents.holder is None or alive is False or (alive is None and self._choices.force):
            return None
        return self._still_at_work(contents.holder, alive=alive)

    def _still_at_work(self, holder: Holder, *, alive: bool | None) -> Outcome:
        remedy = "`bench stop` ends it and restores." if alive else "If you know that it is dead, add --force."
        return Outcome(ExitCode.REFUSED, [f"{holder} is still running ({holder.process}). {remedy}"])

    def _may_reboot(self, host: str) -> bool:
        return self._reboots_allowed or self._listener.agrees(reboot_question(host))


def _has_left_something(run: RunRecord) -> bool:
    return not run.restored or (run.status == "died" and bool(run.checkpoint and run.checkpoint.clean_ups))


def _has_lost_its_journal(folder: StateFolder, claim: Claim) -> bool:
    return not is_alive(claim.holder.process) and folder.contents().has_lost_journal(claim.holder.token, claim.stem)


def _journal_gone(holder: Holder, host: Host) -> str:
    return (
        f"{holder} may have left {host.name} changed, and its journal there is gone, so nothing was checked. "
        "`bench restore --db` with that database compares the host with the stored old values. "
        "`bench restore --accept` takes it as it is."
    )
