"""Whether the hosts will come back from the plan's restarts and reboots: the same kernel, and a login without help."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping

from bench.hosts import Host
from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.model.findings import Consent, Finding
from bench.model.records import SettingRecord
from bench.planning.plan import REBOOT, Downtime, Plan
from bench.system.booting import next_kernel_finding
from bench.system.hypervisor import hypervisor_of, restart_name


def downtime_findings(plan: Plan, hosts: Mapping[str, Host], *, goes_on_by_itself: bool) -> Iterator[Finding]:
    """`hosts` are those in use that answer. `goes_on_by_itself` is about a reboot of this machine."""
    downtimes = list(dict.fromkeys(each for state in plan.measured for each in state.downtime_values))
    own_reboot = any(each.what == REBOOT and each.host in hosts and hosts[each.host].is_local for each in downtimes)
    without_agent = own_reboot and goes_on_by_itself and os.geteuid() == 0
    for name, host in hosts.items():
        settings = [each for state in plan.measured for each in state.record.settings if each.host == name]
        if any(_boots(host, each) for each in downtimes):
            yield from filter(None, [next_kernel_finding(host)])
            for knob in dict.fromkeys(each.knob for each in settings):
                yield from knob_named(knob).check_boot(host, settings)
        if any((each.host, each.what) == (name, REBOOT) for each in downtimes) and (
            option := _ends_at_reboot(host, hosts)
        ):
            text = f"{name} would stay off after its reboot, since VM {host.spec.vm} has `{option}`."
            yield Finding(f"{text} Change that and restart the VM, or --skip the step that reboots.", blocks=True)
        # A downtime of one host ends the connections to all others.
        causes = [f"the {each}" for each in downtimes if each.what == REBOOT or each.host != name]
        causes += (f"setting {key}" for key in _link_drops(settings))
        if causes and (why := host.why_no_new_login(without_agent=without_agent)):
            nobody = "nobody there to type a password" + " and no SSH agent" * without_agent
            yield Finding(
                f"{name}: bench must log in again after {causes[0]}, with {nobody}, and that fails: {why.rstrip('.')}. "
                f"Give it a key that needs no passphrase typed: `ssh-copy-id {host.spec.ssh}`.",
                blocks=True,
            )


def _boots(host: Host, downtime: Downtime) -> bool:
    if downtime.host == host.spec.hypervisor:
        return downtime.what in (REBOOT, restart_name(str(host.spec.vm)))
    return (downtime.host, downtime.what) == (host.name, REBOOT)


def _ends_at_reboot(guest: Host, hosts: Mapping[str, Host]) -> str | None:
    with contextlib.suppress(BenchError, ValueError):  # a VM that bench cannot look up is not its to restart
        if (vm := guest.spec.vm) and (host := hosts.get(guest.spec.hypervisor or "")):
            return hypervisor_of(vm).ends_at_reboot(host, vm)
    return None


def _link_drops(settings: Iterable[SettingRecord]) -> Iterator[str]:
    for each in settings:
        if each.status == "changed" and Consent.RESTARTS in each.consents and not each.restart:
            yield each.key
