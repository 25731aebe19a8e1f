"""`bench restore`: putting back what dead runs left changed, from a database or from a host's own journal."""

from __future__ import annotations

import contextlib

from bench.errors import BenchError, ExitCode
from bench.hosts import HostSpec, open_host
from bench.liveness import is_alive, this_process
from bench.records import RunRecord, RunStatus
from bench.runner.custody import Outcome
from bench.runner.journal import Journal, journal_name
from bench.runner.lock import Holder, HostLock
from bench.runner.patience import Patience
from bench.runner.power import OwnRebootDue, Power
from bench.runner.restore import Restore
from bench.runner.resuming import custody_of
from bench.store import Store, open_store
from bench.store.location import parse_location

_ENDINGS: dict[str, RunStatus] = {"done": "done", "failed": "failed", "died": "died", "running": "died"}
_OTHER_HOSTS = "Hosts other than this machine are put back with `bench restore --ssh DEST`."
_WORST_FIRST = (ExitCode.NOT_RESTORED, ExitCode.PAUSED, ExitCode.REFUSED)


class Recovery:
    def __init__(self, patience: Patience, *, reboots_allowed: bool, force: bool) -> None:
        self._patience = patience
        self._reboots_allowed = reboots_allowed
        self._force = force
        self._outcomes: list[Outcome] = []
        self._seen: set[str] = set()  # tokens
        patience.signals.install()

    def outcome(self) -> Outcome:
        if not self._outcomes:
            self._patience.listener.say("Nothing to restore: no run has left a change.")
        codes = {outcome.code for outcome in self._outcomes}
        problems = [problem for outcome in self._outcomes for problem in outcome.problems]
        return Outcome(next((code for code in _WORST_FIRST if code in codes), ExitCode.DONE), problems)

    def restore_runs(self, db: str | None) -> None:
        """A database that cannot be read is reported, and does not keep this machine from being restored."""
        try:
            if (path := parse_location(db).path) and not path.exists():
                return
            with open_store(db) as store:
                for run in sorted(store.run_records(), key=lambda run: -run.number):
                    if run.control and (not run.restored or (run.status == "died" and run.control.get("clean_ups"))):
                        self._try_run(store, run)
        except BenchError as error:
            self._outcomes.append(Outcome(error.exit_code, [f"{error} {_OTHER_HOSTS}"]))

    def restore_host(self, spec: HostSpec) -> None:
        try:
            self._restore_host(spec)
        except BenchError as error:  # said along with what the runs left
            self._outcomes.append(Outcome(error.exit_code, [str(error)]))

    def _try_run(self, store: Store, run: RunRecord) -> None:
        """A run that cannot be taken up holds back neither the other runs nor this machine's own journal."""
        listener = self._patience.listener
        with listener.adding_to(run.control.get("log", "")):  # after a reboot, nobody is watching
            try:
                outcome = self._restore_run(store, run)
                self._seen.add(run.control["token"])
            except BenchError as error:
                outcome = Outcome(ExitCode.NOT_RESTORED, [f"run {run.number}: {error} {_OTHER_HOSTS}"])
            for problem in outcome.problems:
                listener.record(f"error: {problem}")
        self._outcomes.append(outcome)

    def _restore_host(self, spec: HostSpec) -> None:
        with contextlib.closing(open_host(spec)) as host:
            lock = HostLock(host)
            holder, names = lock.holder(), lock.journal_names()
            if (holder is None and not names) or (holder and holder.token in self._seen):
                return
            holder = holder or Holder("")
            if refusal := self._still_at_work(holder):
                self._outcomes.append(refusal)
                return
            ours = Holder(holder.token, holder.run, holder.db, this_process())
            journals = [Journal(lock, ours, name) for name in names or [journal_name(host.name)]]
            try:
                left = Restore(
                    journals, Power({host.name: host}, self._patience), self._patience, self._may_reboot
                ).run()
            except OwnRebootDue as due:
                due.journal.leave()
                self._patience.listener.say("Reboot this machine, then type: bench restore")
                self._outcomes.append(Outcome(ExitCode.PAUSED))
                return
        if not left:
            self._patience.listener.say(f"Restored and read back: {host.name}, after {holder}.")
        self._outcomes.append(Outcome(ExitCode.NOT_RESTORED, ["\n".join(left)]) if left else Outcome(ExitCode.DONE))

    def _restore_run(self, store: Store, run: RunRecord) -> Outcome:
        if run.status == "running" and (
            refusal := self._still_at_work(Holder("", run.number, store.location, run.owner))
        ):
            return refusal
        self._patience.listener.say(f"Restoring after run {run.number}, {run.name}.")
        custody = custody_of(store, run, self._patience)
        with contextlib.ExitStack() as stack:
            for name, host in custody.hosts.items():
                stack.callback(host.close)
                try:
                    host.connect()
                    holder = custody.journals[name].lock.holder() if name in custody.journals else None
                except BenchError:
                    # Someone is at the keyboard, and would rather hear of it now. A guest may yet be started.
                    if run.status != "paused" and not host.spec.hypervisor:
                        self._patience.given_up.add(name)
                    continue
                if holder and holder.token == custody.notes.token and (refusal := self._still_at_work(holder)):
                    return refusal
            status = _ENDINGS.get(custody.notes.ending or run.status, "interrupted")
            return custody.end(status, reboots_allowed=self._reboots_allowed)

    def _still_at_work(self, holder: Holder) -> Outcome | None:
        alive = is_alive(holder.process)
        if alive is False or (alive is None and self._force):
            return None
        place = f"process {holder.process['pid']} on {holder.process['machine']}"
        remedy = "`bench stop` ends it and restores." if alive else "If you know that it is dead, add --force."
        return Outcome(ExitCode.REFUSED, [f"{holder} is still running ({place}). {remedy}"])

    def _may_reboot(self, host: str) -> bool:
        question = f"Putting {host} back takes a reboot. Reboot it now?"
        return self._reboots_allowed or bool(self._patience.listener.agrees(question))
