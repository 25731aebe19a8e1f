"""A run's presence on all its hosts: a journal on each that it changes, and a visit to each that it only measures."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from bench.changes import claims, units
from bench.changes.context import RunContext, best_effort
from bench.changes.folder import Holder, StateFolder
from bench.changes.hold import Hold, HoldLost
from bench.changes.identity import identity_of
from bench.changes.journal import Journal
from bench.changes.lease import Lease
from bench.changes.taking import acquire, check_free
from bench.hosts import Host
from bench.knobs import Setting
from bench.model.checkpoint import Checkpoint
from bench.model.errors import BenchError
from bench.model.quantities import format_duration


def check_host(host: Host, token: str, settings: Collection[Setting], context: RunContext) -> list[str]:
    """Raise what keeps a run off the host. Returns warnings of the other runs there."""
    ended = {hold.holder.token for hold in check_free(StateFolder(host), token, context)}
    identity = identity_of(host)
    others = [each for each in claims.standing_claims(host, identity, token) if each.holder.token not in ended]
    claims.refuse_conflicts(host, identity, others, settings)
    return claims.company(host, identity, others)


def lease_terms(hosts: Sequence[Host], context: RunContext, *, reboots: bool) -> Iterator[str]:
    """For the plan: what the lease covers on the hosts that the run changes, and what it cannot."""
    if hosts and context.lease_seconds is None:
        yield "The lease is off (BENCH_LEASE): if bench is killed, its changes stay until `bench restore`."
    elif hosts and context.lease_seconds:
        lease = format_duration(context.lease_seconds)
        yield f"Lease: a changed host that hears nothing from bench for {lease} puts itself back."
        if bare := [host.name for host in hosts if not units.may_run_at_boot(host, StateFolder(host).path)]:
            needs = "root, systemd, and a state folder that only root can write"
            yield f"  It does not outlive a reboot of {', '.join(bare)}: that needs {needs}."
        if reboots:
            yield "  It never reboots: a kernel parameter then stays in force until the next boot."


class _Visit:
    """It tells other runs of this one, and has a remote host clean up after a dead bench. It never stops a run."""

    def __init__(self, host: Host, holder: Holder, context: RunContext) -> None:
        self.hold = Hold(StateFolder(host), holder, changes=False)
        self.lease = Lease(self.hold, context)
        self._leased = False

    def begin(self, clean_ups: Sequence[str] = ()) -> None:
        with best_effort():
            self.hold.sign()
        if not self.hold.host.is_local:  # there, the end of bench's process shows at once
            with best_effort():
                self.hold.take()
                self.lease.start()
                self._leased = True
                if clean_ups:
                    self.hold.save_clean_ups(clean_ups)

    def renew(self, window: float, clean_ups: Sequence[str]) -> None:
        try:
            if self._leased:
                self.lease.renew(window=window)
        except HoldLost:
            self.begin(clean_ups)

    def end(self) -> None:
        self.lease.stop()
        with contextlib.suppress(BenchError):
            self.hold.release_remains()


class Presence:
    def __init__(self, hosts: Mapping[str, Host], checkpoint: Checkpoint, holder: Holder, context: RunContext) -> None:
        """No host is asked yet."""
        self.hosts, self._holder, self._context, self._identities = hosts, holder, context, checkpoint.identities
        self.journals = {
            name: Journal(Hold(StateFolder(hosts[name], folder), holder), context, self._identities.get(name))
            for name, folder in checkpoint.journals.items()
        }
        self._visits: dict[str, _Visit] = {}
        self._clean_ups: dict[str, Sequence[str]] = {}

    def begin(self, settings: Mapping[str, Collection[Setting]]) -> None:
        """Take every host or none."""
        fresh = [journal for journal in self.journals.values() if not journal.held]
        try:
            for name, journal in self.journals.items():
                if journal in fresh:
                    acquire(journal, settings.get(name, ()), self._context)
                else:
                    journal.hold.claim(settings.get(name, ()))
                    journal.hold.forget_receipt()
            for name in self.hosts.keys() - self.journals.keys():
                self._visits[name] = _Visit(self.hosts[name], self._holder, self._context)
                self._visits[name].begin()
        except BenchError:
            self.withdraw(fresh)
            raise

    def withdraw(self, journals: Collection[Journal]) -> None:
        """Let go of hosts on which nothing was written."""
        for journal in journals:
            with contextlib.suppress(BenchError):
                journal.release()
        self.end_visits()

    def name_run(self, number: int) -> None:
        self._holder = replace(self._holder, run=number)
        for journal in self.journals.values():
            journal.hold.sign(self._holder)
        for visit in self._visits.values():
            with best_effort():
                visit.hold.sign(self._holder)

    def renew(self, window: float = 0) -> None:
        """Raises HoldLost. For `window` seconds nothing more is sent to any host."""
        for journal in self.journals.values():
            journal.lease.renew(window=window)
        for name, visit in self._visits.items():
            visit.renew(window, self._clean_ups.get(name, ()))

    def company(self) -> Iterator[str]:
        """Warnings of the other runs that are on the hosts now."""
        for hold in self._holds.values():
            with best_effort():
                hold.notice_reboot()
                yield from claims.company(hold.host, hold.identity, hold.others())

    def save_clean_ups(self, host: str, commands: Sequence[str]) -> None:
        """Leave the commands on the host, where its lease runs them if bench dies."""
        self._clean_ups[host] = commands
        if host in self.journals or not self.hosts[host].is_local:
            with best_effort():
                self._holds[host].save_clean_ups(commands)

    def is_another_host(self, name: str) -> bool:
        """Whether the name now leads elsewhere. It guards work without a journal, such as removing a scratch file."""
        expected, held = self._identities.get(name), name in self.journals and self.journals[name].held
        if not expected or held:
            return False
        found = identity_of(self.hosts[name])
        return not expected.is_same_machine(found, has_journal=False, any_namespace=self._context.any_namespace)

    def end_visits(self) -> None:
        while self._visits:
            name, visit = self._visits.popitem()
            if name in self._context.given_up:
                visit.lease.stop()
            else:
                visit.end()

    @property
    def _holds(self) -> dict[str, Hold]:
        return {name: it.hold for name, it in self.journals.items()} | {
            name: it.hold for name, it in self._visits.items()
        }
