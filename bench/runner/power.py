"""Restarts and reboots: making a configured value take effect."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Mapping

from bench.errors import BenchError
from bench.hosts import Host, HostLost, hypervisor
from bench.knobs import Setting, knob_named
from bench.runner.journal import Journal
from bench.runner.patience import Patience
from bench.runner.writing import marked_busy, run_to_its_end

REBOOT_COMMAND = "if [ -d /run/systemd/system ]; then systemctl reboot; else reboot; fi"


class OwnRebootDue(Exception):
    """The machine that bench runs on has to reboot. Everything is configured for it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal


class Power:
    def __init__(self, hosts: Mapping[str, Host], patience: Patience) -> None:
        self._hosts = hosts
        self._patience = patience
        self.reboots = 0

    def restart(self, journal: Journal, setting: Setting) -> None:
        self._patience.listener.say(f"Restarting {setting.restart} on {journal.host.name}.")
        done = run_to_its_end(journal, knob_named(setting.knob).restart_command(setting))
        self._drop_other_connections(journal.host)
        if not done.ok:
            raise BenchError(f"{journal.host.name}: the restart of {setting.restart} failed: {done.reason}")

    def reboot(self, journal: Journal, purpose: str) -> None:
        """`purpose` names the values that wait. The journal remembers it, so that no fault makes a reboot loop."""
        host, boot = journal.host, journal.host.boot_id()
        if journal.reboot.get("for") == purpose and journal.reboot["boot"] != boot:
            raise BenchError(
                f"{host.name} has rebooted, yet this is still not in force: {purpose}. Check its boot loader."
            )
        if blockers := [each.text for each in hypervisor.reboot_findings(host, journal.vms) if each.blocks]:
            raise BenchError("\n".join(blockers))
        journal.reboot, journal.vms_stopped = {"boot": boot, "for": purpose}, bool(journal.vms)
        journal.save()
        hypervisor.stop_guests(host, journal.vms)
        self.reboots += 1
        if host.is_local:
            raise OwnRebootDue(journal)
        self._patience.listener.say(f"Rebooting {host.name}.")
        # It stays busy until it goes down, so that a restore does not begin on a host that is about to.
        going_down = marked_busy(journal, f"sleep 1; {REBOOT_COMMAND} && sleep 600", "patient")
        with contextlib.suppress(HostLost):
            host.run(f"nohup sh -c {shlex.quote(going_down)} </dev/null >/dev/null 2>&1 &")
        self._drop_other_connections(host)

        def has_rebooted() -> bool | None:
            host.close()
            return host.boot_id() not in ("", boot) or None

        self._patience.until(host, has_rebooted, f"{host.name} to come back from its reboot")
        self._patience.until(host, lambda: has_finished_booting(host) or None, f"{host.name} to finish booting")
        self.start_guests(journal)

    def start_guests(self, journal: Journal) -> None:
        if journal.vms_stopped:
            with self._patience.signals.interruptible():
                hypervisor.start_guests(journal.host, journal.vms)
            journal.vms_stopped = False
            journal.save()

    def wait_for_all(self) -> None:
        for host in self._hosts.values():
            self._patience.wait_for(host)

    def _drop_other_connections(self, host: Host) -> None:
        """Any of them may have led to what has just gone down, and a dead connection takes minutes to notice."""
        for other in self._hosts.values():
            if other is not host:
                other.close()


def has_finished_booting(host: Host) -> bool:
    """Services that start late would write over settings. A job that never ends is waited for only so long."""
    state, _, uptime = host.run("systemctl is-system-running; echo; cat /proc/uptime", check=False).stdout.partition(
        "\n"
    )
    return state not in ("initializing", "starting") or float([*uptime.split(), "inf"][0]) > 300
