"""The profiles of the tuned daemon."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from shlex import join, quote
from typing import ClassVar

from pydantic import Field, field_validator

from bench.hosts import Host
from bench.knobs import Change, Knob, Persistence, Reading, Setting, TunedOption
from bench.knobs.kernel_files import kernel_changes, sysctl_path
from bench.model.arguments import Arguments, Words
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Consent, Finding
from bench.model.records import SettingRecord
from bench.system.programs import require_program
from bench.system.topology import CPU
from bench.system.tuned import (
    ACTIVE,
    AUTO,
    CHOICE,
    IS_RUNNING,
    MAIN_CONF,
    MODE,
    NAME,
    OFF,
    Installation,
    is_auto,
    names_in,
    options_of,
    read_installation,
)

_PROFILE = Setting("tuned", "tuned profile")
DAEMON = Setting("service", "service tuned", {"name": "tuned"})
# A switch succeeds whatever fails in it. This has tuned log what is not in force, before other knobs set their values.
VERIFY = "{ tuned-adm verify --ignore-missing >/dev/null 2>&1 || :; }"
_LOG = "/var/log/tuned/tuned.log"
_ERRORS = f"""[ -r {_LOG} ] && cat {_LOG}.1 {_LOG} 2>/dev/null |
awk '/: loading profiles?: / {{ all = "" }} $3 == "ERROR" {{ all = all $0 "\\n" }} END {{ printf "%s", all }}'"""
_MOST_ERRORS = 5
_RIVALS = 'for it in $(systemctl show -p Conflicts --value tuned); do systemctl -q is-active "$it" && echo "$it"; done'
_WORDS = dict.fromkeys((OFF, "none", "false", "no"), OFF) | dict.fromkeys((AUTO, "auto_profile", "recommended"), AUTO)
# What the plugins cpu, vm and disk write.
_PLUGIN_FILES = (
    f"{CPU}/cpufreq/policy*/scaling_governor",
    f"{CPU}/cpu[0-9]*/power/energy_perf_bias",
    *(f"{CPU}/intel_pstate/{name}" for name in ("min_perf_pct", "max_perf_pct", "no_turbo")),
    *(f"/sys/kernel/mm/transparent_hugepage/{name}" for name in ("enabled", "defrag")),
    *(f"/proc/sys/vm/{name}" for name in ("dirty_ratio", "dirty_background_ratio")),
    *(f"/sys/block/*/queue/{name}" for name in ("scheduler", "read_ahead_kb")),
)
_SYSTEM_SYSCTLS = ("/run/sysctl.d/*.conf", "/etc/sysctl.d/*.conf", "/etc/sysctl.conf")  # each switch applies them anew
_BEYOND_A_RUN = {
    "bootloader": "That needs a reboot, so it is not measured: try it with `kernel_cmdline`. tuned edits the boot "
    "loader's files at once, so a boot during the run would have it, and leaves empty variables in them afterwards.",
    "modules": "Options count only when a module is next loaded, and one that tuned loads (+r) stays after the run.",
    "systemd": "That needs a reboot, so it is not measured.",
    "script": "bench cannot read what that does, so only the script's own `stop` undoes it.",
}


class TunedArguments(Arguments):
    profile: Words = Field(min_length=1, description="A name, several that tuned merges, `off` or `auto`.")
    spellings: ClassVar = dict.fromkeys(("profiles", "name", "value"), "profile")

    @classmethod
    def long_form(cls, given: object) -> object:
        return {"profile": given} if isinstance(given, str | list) else given

    @field_validator("profile")
    @classmethod
    def _names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(NAME, name):
                raise ValueError(f"'{name}' is not the name of a profile. Write it like throughput-performance.")
            if name.lower() in _WORDS and names[1:]:
                raise ValueError(f"'{name}' cannot be merged with a profile. Give it alone.")
        return tuple(_WORDS.get(name.lower(), name) for name in names)


class Tuned(Knob[TunedArguments]):
    """Switch to a profile of the tuned daemon, or to none.

    `tuned: throughput-performance`, `tuned: [A, B]` and `tuned: off` are short forms. A stopped daemon is started, and
    stopped again afterwards. What another knob sets holds on top of the profile, whichever comes first. What tuned
    could not apply is a warning of the run. See [tuned.md](tuned.md).
    """

    name = "tuned"
    machine_wide = True
    gathers = True
    lasts = True
    arguments = TunedArguments
    example = "{profile: throughput-performance}"
    stored_forms: ClassVar = {"value": rf"{NAME}( {NAME})*|{AUTO} \({NAME}( {NAME})*\)"}

    def find(self, host: Host, arguments: TunedArguments) -> list[Change]:
        require_program(host, "tuned-adm", "tuned")
        if not (tuned := read_installation(host)):
            raise BenchError(f"{MAIN_CONF} cannot be read. Install tuned again.")
        choice = _choice(host, arguments)
        for name in names_in(choice):
            if name not in tuned.profiles:
                raise BenchError(f"tuned has no profile '{name}'. {did_you_mean(name, sorted(tuned.profiles))}")
        # The daemon is started last and stopped first, so it never applies the profile that it was merely set to.
        return [
            Change(DAEMON, None),
            Change(_PROFILE, choice),
            Change(DAEMON, "running"),
            *moved_by_profiles(host, tuned),
        ]

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        done = host.run_many([CHOICE, _ERRORS])
        if not done[CHOICE].ok:
            return {}
        choice = done[CHOICE].stdout.strip()
        remark = _failures(done[_ERRORS].stdout) if done[_ERRORS].ok else f"{_LOG} is missing, so failures go unseen."
        return dict.fromkeys(settings, Reading(choice, remark="" if choice == OFF else remark))

    def write_command(self, setting: Setting, value: str) -> str:
        return _switch(value, f" && {VERIFY}" * (value != OFF))

    def undo_command(self, setting: Setting, value: str) -> str:
        return _switch(value)

    def check_command(self, setting: Setting, value: str) -> str:
        pattern = f"{AUTO} | '{AUTO} ('*" if is_auto(value) else quote(value)
        return f"choice=$({CHOICE}) && case $choice in {pattern}) ;; *) false ;; esac"

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted == found or (is_auto(wanted) and is_auto(found))

    def check_boot(self, host: Host, settings: Sequence[SettingRecord]) -> Iterable[Finding]:
        return boot_findings(host, settings)

    def is_layer(self, setting: Setting) -> bool:
        return True

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(is_tuned=True, tuned=[TunedOption("main", "include", " ".join(names_in(new)))])

    def check(self, host: Host, arguments: TunedArguments, run_seconds: float) -> Iterator[Finding]:
        if not (tuned := read_installation(host)):
            return
        done = host.run_many([CHOICE, IS_RUNNING, _RIVALS])
        wanted, found, runs = _choice(host, arguments), done[CHOICE].stdout.strip(), done[IS_RUNNING].ok
        if why := _no_way_back(tuned, to_or_from_off=OFF in (wanted, found), runs=runs):
            yield Finding(why, blocks=True)
        elif not runs and (others := ", ".join(done[_RIVALS].stdout.split())):
            yield Finding(f"Starting tuned would stop {others}. Stop that before the run.", blocks=True)
        elif runs and found == f"{AUTO} ({wanted})":
            yield Finding(f"tuned has chosen {wanted} by itself already. To see what it does, try `tuned: off`.")
        elif not (runs and self.same(_PROFILE, wanted, found)):
            yield from _beyond_a_run(tuned, names_in(wanted))
            yield from _left_in_force(tuned, names_in(found) if runs else [])


def moved_by_profiles(host: Host, tuned: Installation) -> list[Change]:
    """The kernel files to save, since tuned puts back its profile's values and not those that were set by hand since.

    It takes those of all profiles, so the answer is the same whichever is active, and no include has to be followed.
    """
    profiles = [profile for own in tuned.profiles.values() for profile in own]
    sysctls = [key for key, _ in options_of(profiles, "sysctl")]
    sysctls += re.findall(r"^\s*(\w[\w./-]*)\s*=", "\n".join(host.read_all(*_SYSTEM_SYSCTLS).values()), re.MULTILINE)
    sysfs = [key for key, _ in options_of(profiles, "sysfs") if key.startswith("/sys/")]
    texts = host.read_all(*dict.fromkeys([*_PLUGIN_FILES, *sysfs, *map(sysctl_path, sysctls)]))
    paths = [path for path, text in texts.items() if "\n" not in text]
    changes = kernel_changes(host, "file", dict.fromkeys(paths, ""))
    return [Change(replace(change.setting, transient=True), None) for change in changes]


def stop_findings(host: Host) -> Iterator[Finding]:
    """For a step that stops the daemon."""
    done = host.run_many([CHOICE, IS_RUNNING])
    names = names_in(done[CHOICE].stdout.strip())
    if names and done[IS_RUNNING].ok and (tuned := read_installation(host)):
        if tuned.rolls_back:
            yield Finding(
                f"Stopping tuned rolls back its whole profile, {' '.join(names)}, and the step measures that too. "
                "The old values in this plan are those with the profile in force."
            )
        else:
            yield Finding(
                f"Stopping tuned leaves the settings of {' '.join(names)} in force, since {MAIN_CONF} has "
                "`rollback = not_on_exit`. Started again, tuned takes them for the system's own until the next boot."
            )
        yield from _left_in_force(tuned, names)


def boot_findings(host: Host, settings: Iterable[SettingRecord]) -> Iterator[Finding]:
    """For a host that is to boot. A profile's kernel parameters would then be in force in other states, and after."""
    changed = [each for each in settings if each.key in (_PROFILE.key, DAEMON.key) and each.status == "changed"]
    if not (changed and (tuned := read_installation(host))):
        return
    choices = {host.run(CHOICE).stdout.strip(), *(it.new if it.key == _PROFILE.key else OFF for it in changed)}
    if len({frozenset(options_of(tuned.with_includes(names_in(each)), "bootloader")) for each in choices}) > 1:
        yield Finding(
            f"{host.name} boots during the run, while tuned changes the kernel parameters of [bootloader]. It could be "
            "left running with others than it has now. Measure the tuned step in a run without restarts and reboots.",
            blocks=True,
        )


def _choice(host: Host, arguments: TunedArguments) -> str:
    if arguments.profile == (AUTO,):
        return f"{AUTO} ({host.run('tuned-adm recommend').stdout.strip()})"
    return " ".join(arguments.profile)


def _switch(choice: str, then: str = "") -> str:
    """A stopped daemon only gets its files written: tuned-adm would start it."""
    names = names_in(choice)
    words = ["auto_profile"] if is_auto(choice) else ["profile", *names] if names else [OFF]
    mode = "" if choice == AUTO else AUTO if is_auto(choice) else "manual"
    files = {ACTIVE: " ".join(names), MODE: mode}
    write = " && ".join(f"{f'echo {quote(text)}' if text else 'true'} > {path}" for path, text in files.items())
    return f"if {IS_RUNNING}; then {join(['tuned-adm', *words])} >&2{then}; else {write}; fi"


def _failures(log: str) -> str:
    errors = list(dict.fromkeys(line.partition(": ")[2].rstrip(".") for line in log.splitlines()))
    more = f"; and {len(errors) - _MOST_ERRORS} more" * (len(errors) > _MOST_ERRORS)
    return f"tuned did not apply all of it: {'; '.join(errors[:_MOST_ERRORS])}{more}. See {_LOG}." if errors else ""


def _no_way_back(tuned: Installation, *, to_or_from_off: bool, runs: bool) -> str:
    if not tuned.is_daemon:
        return f"tuned cannot take a profile back with `daemon = 0`. Set it to 1 in {MAIN_CONF}, and restart tuned."
    if not tuned.rolls_back and (to_or_from_off or not runs):
        return (
            f"With `rollback = not_on_exit` in {MAIN_CONF}, a profile's settings stay when tuned is stopped or turned "
            "off. Take that line out and restart tuned, or only switch between profiles of a running tuned."
        )
    if tuned.post_loaded and to_or_from_off:
        return (
            f"`tuned-adm off` would forget the post-loaded profile {tuned.post_loaded}. Only switch between profiles."
        )
    return ""


def _beyond_a_run(tuned: Installation, names: Sequence[str]) -> Iterator[Finding]:
    profiles, about = tuned.with_includes(names), f"The profile {' '.join(names)}"
    for plugin, consequence in _BEYOND_A_RUN.items():
        if options := [f"{key}={value}" for key, value in options_of(profiles, plugin)]:
            yield Finding(f"{about} has [{plugin}] {' '.join(', '.join(options).split())[:200]}. {consequence}")
    if any(key in ("ring", "channels", "mtu") for key, _ in options_of(profiles, "net")):
        yield Finding(f"{about} changes rings, channels or an MTU, which may drop the link.", needs=Consent.RESTARTS)
    if any("${" in value for key, value in options_of(profiles, "main") if key == "include"):
        yield Finding(f"{about} includes one that a variable or function names. This plan does not cover that one.")


def _left_in_force(tuned: Installation, names: Sequence[str]) -> Iterator[Finding]:
    if any(options_of(tuned.with_includes(names), "bootloader")):
        yield Finding(
            f"The kernel parameters of the present profile, {' '.join(names)}, stay in force without it. tuned takes "
            "them out of the boot loader meanwhile, so a boot during the run would lack them."
        )
