"""Restarts and reboots: making a configured value take effect."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence

from bench.changes.context import RunContext
from bench.changes.entries import Status, restart_command, saved
from bench.changes.hold import WriteCommand, WriteInDoubt
from bench.changes.journal import Journal, next_group
from bench.changes.lease import LOGIN_AFTER_BOOT
from bench.changes.settings import is_pending, needs_downtime, read_settings, shown
from bench.changes.undo import Undo
from bench.hosts import CommandFailed, Host, HostLost
from bench.hosts.base import BOOT_ID
from bench.knobs import Reading, Setting, all_knobs
from bench.model.errors import BenchError, HostUnfit
from bench.model.records import HostEnvironment
from bench.system.booting import next_kernel_finding
from bench.system.environment import KERNEL
from bench.system.hypervisor import (
    Hypervisor,
    hypervisor_of,
    hypervisors_on,
    outdated_qemu,
    reboot_findings,
    restart_name,
)

REBOOT_COMMAND = "if [ -d /run/systemd/system ]; then systemctl reboot; else reboot; fi"
_MOST_REQUESTS = 6  # the first few may end only because the host is going down
_SECONDS_BETWEEN_LOOKS = 60


class OwnRebootDue(Exception):
    """The machine that bench runs on has to reboot. Everything is configured for it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal


class RestartFailed(BenchError):
    """Its service or VM may be down."""


class Downtimes:
    """`journals` are always those of the hosts that answer: a downtime may reach any of them."""

    def __init__(
        self,
        hosts: Mapping[str, Host],
        context: RunContext,
        reboots: int = 0,
        recorded: Mapping[str, HostEnvironment] | None = None,
    ) -> None:
        self._recorded = recorded or {}
        self._hosts = hosts
        self._context = context
        self.reboots = reboots
        self.undoing = False  # in a restore, which a full disk must not stop
        self._next_look = 0.0

    def restart(self, journals: Sequence[Journal], journal: Journal, setting: Setting) -> None:
        self._refuse_other_qemus(journal, only=setting.restart)
        journal.unfinished = list(dict.fromkeys([*journal.unfinished, setting.restart]))
        self._get_ready(journals, getattr(all_knobs().get(setting.knob), "restart_seconds", 60))
        self._context.listener.say(f"Restarting {setting.restart} on {journal.host.name}.")
        done = journal.hold.run_to_its_end(restart_command(journal.entries.values(), setting.restart))
        self._drop_other_connections(journal.host)
        if not done.ok:
            raise RestartFailed(f"{journal.host.name}: the restart of {setting.restart} failed: {done.reason}")
        journal.note_restart(setting.restart)

    def reboot(self, journals: Sequence[Journal], journal: Journal, purpose: str) -> None:
        """`purpose` names the values that wait. The journal remembers it, so that no fault makes a reboot loop."""
        host, boot, record = journal.host, journal.host.boot_id(), journal.reboot
        if record.purpose == purpose and record.boot != boot:
            raise HostUnfit(
                f"{host.name} has rebooted, yet this is still not in force: {purpose}. Check its boot loader."
            )
        if blockers := [each.text for each in reboot_findings(host, record.guests) if each.blocks]:
            raise HostUnfit("\n".join(blockers))
        if not self.undoing and (kernel := next_kernel_finding(host)) and kernel.blocks:  # installed since the plan
            raise HostUnfit(kernel.text)
        self._refuse_other_qemus(journal)
        record.boot, record.purpose = boot, purpose
        guests = _managed_guests(journal)
        # Until they are seen to be down, whoever starts them has to wait for that first.
        stops = [hypervisor.stop_command(vm) for vm, hypervisor in guests.items()]
        record.start_guests, record.stopping = [*stops, *_start_commands(guests)] or None, bool(guests)
        self._get_ready(journals, LOGIN_AFTER_BOOT)
        journal.save()
        self._stop_guests(journal)
        self.reboots += 1
        if host.is_local:
            raise OwnRebootDue(journal)
        self._context.listener.say(f"Rebooting {host.name}.")
        failures: list[str] = []

        def has_rebooted() -> bool | None:
            if (now := host.boot_id()) != boot:
                return bool(now) or None
            if journal.hold.is_idle():  # it has not been asked yet, or the request was lost
                # It stays busy until it goes down, so that no undo begins on a host that is about to.
                request = WriteCommand(
                    f"{REBOOT_COMMAND} && sleep 600", f'[ "$(cat {BOOT_ID})" = {shlex.quote(boot)} ]'
                )
                with contextlib.suppress(HostLost, WriteInDoubt):
                    failures.extend(done.reason for done in journal.hold.write([request], timeout=3))
                if len(failures) >= _MOST_REQUESTS:
                    raise HostUnfit(f"{host.name} does not reboot: {failures[-1]}")
                self._drop_other_connections(host)
            host.close()
            return None

        self._context.until(host, has_rebooted, f"{host.name} to come back from its reboot")
        self._context.wait_for(host)
        self.start_guests(journal)
        if self.undoing and (change := self._kernel_change(host)):
            self._context.listener.warn(f"{change} The restore does not undo that.")

    def start_guests(self, journal: Journal) -> None:
        if journal.reboot.start_guests is not None:
            with self._context.signals.interruptible():
                try:
                    self._stop_guests(journal)
                except CommandFailed:  # one that hangs must not keep the others down
                    _start_guests(journal)
                    raise
                _start_guests(journal)
            journal.reboot.start_guests = None
            journal.try_to_save()

    def refuse_new_guests(self, journals: Iterable[Journal]) -> None:
        """Between trials. A guest that HA or a person has started would block the reboot that restores its host."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        for journal in journals:
            if any(it.reboot and entry.status == Status.WRITTEN for it, entry in journal.entries.items()):
                host, own = journal.host, journal.reboot.guests
                with contextlib.suppress(CommandFailed):  # the next reboot asks again
                    if others := [guest for each in hypervisors_on(host) for guest in each.other_guests(host, own)]:
                        raise HostUnfit(
                            f"{host.name} runs with changed boot settings, and other guests have started on it: "
                            f"{', '.join(others)}. Move them away, so that `bench restore` can reboot it."
                        )

    def wait_for_all(self) -> None:
        for host in self._hosts.values():
            self._context.wait_for(host)
        self.refuse_other_kernels()

    def refuse_other_kernels(self) -> None:
        """Called before the trials go on, and never by a restore."""
        if change := next(filter(None, map(self._kernel_change, self._hosts.values())), None):
            raise HostUnfit(f"{change} Later trials could not be compared with the earlier ones. Start a new run.")

    def _kernel_change(self, host: Host) -> str | None:
        before = self._recorded.get(host.name, {}).get("facts", {}).get("kernel")
        now = before and host.run(KERNEL, check=False).stdout.strip()
        return f"{host.name} now runs {now}, but the run began on {before}." if now and now != before else None

    def _stop_guests(self, journal: Journal) -> None:
        if journal.reboot.stopping:
            for vm, hypervisor in (guests := _guests(journal)).items():
                hypervisor.stop_guest(journal.host, vm, journal.hold.run_to_its_end)
            journal.reboot.start_guests, journal.reboot.stopping = _start_commands(guests), False
            journal.try_to_save()

    def _refuse_other_qemus(self, journal: Journal, only: str = "") -> None:
        for vm in () if self.undoing else _managed_guests(journal):
            if only in ("", restart_name(vm)) and (reason := outdated_qemu(journal.host, vm)):
                raise HostUnfit(f"VM {vm} {reason}, and start a new run.")

    def _get_ready(self, journals: Sequence[Journal], seconds: float) -> None:
        """Journal the settings that bench has not written, and lengthen the lease by the downtime's `seconds`.

        A downtime also drops a value that the owner had set by hand, and other states count on that value.
        """
        for journal in journals:
            unsaved = (it for it, entry in journal.entries.items() if entry.status in (Status.FOUND, Status.EXPOSED))
            group = next_group(journals)
            for (_, setting), result in read_settings(
                journal.host, (it for it in unsaved if not needs_downtime(it))
            ).items():
                entry = journal.entries[setting]
                value = result.configured if isinstance(result, Reading) else entry.original
                journal.entries[setting] = saved(entry, setting, value, group)
            journal.write([], undoing=self.undoing)
            journal.lease.renew(downtime=seconds)

    def _drop_other_connections(self, host: Host) -> None:
        """Any of them may have led to what has just gone down, and a dead connection takes minutes to notice."""
        for other in self._hosts.values():
            if other is not host:
                other.close()


def _guests(journal: Journal) -> dict[str, Hypervisor]:
    """The run's own VMs on this host. Just after a boot, their hypervisor may not answer yet."""
    guests = {}
    for vm in journal.reboot.guests:
        with contextlib.suppress(ValueError):
            guests[vm] = hypervisor_of(vm)
    return guests


def _managed_guests(journal: Journal) -> dict[str, Hypervisor]:
    """Those whose hypervisor runs on the host. A scenario may also name a VM of one that bench does not know."""
    return {vm: hypervisor for vm, hypervisor in _guests(journal).items() if hypervisor.runs_on(journal.host)}


def _start_guests(journal: Journal) -> None:
    for vm, hypervisor in _guests(journal).items():
        hypervisor.start_guest(journal.host, vm, journal.hold.run_to_its_end)


def _start_commands(guests: Mapping[str, Hypervisor]) -> list[str]:
    return [hypervisor.start_command(vm) for vm, hypervisor in guests.items()]


def pending_settings(journal: Journal, undo: Undo) -> dict[Setting, Reading]:
    """The settings that wait for a restart or a reboot."""
    slow = [it for it, entry in journal.entries.items() if needs_downtime(it) and entry.status != Status.FOUND]
    if slow:
        undo.read(journal)
    results = {setting: undo.readings[journal.host.name, setting] for setting in slow}
    return {it: result for it, result in results.items() if isinstance(result, Reading) and is_pending(it, result)}


def describe_pending(pending: Mapping[Setting, Reading]) -> str:
    return ", ".join(sorted(f"{setting.key} = {shown(reading.configured)}" for setting, reading in pending.items()))
