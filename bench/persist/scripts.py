"""The files for one host. Every write in them is its knob's own command, which finds IRQs and threads anew."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from shlex import quote

from bench.hosts.shelltext import awk_program
from bench.knobs import ConfFile, restart_and_wait
from bench.model.characters import printable
from bench.persist.settings import HostTuning, PersistentSetting, in_undo_order, not_known
from bench.system.hypervisor import StartHook, all_hypervisors, hypervisor_of, restart_name

HOME = "/etc/bench-tuning"
UNIT = "bench-tuning.service"
_START = """LC_ALL=C; PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"; export LC_ALL PATH
status=0
say() { doing=$1; printf '%s\\n' "$1"; }
failed() { printf 'FAILED: %s\\n' "$doing" >&2; status=1; }
refuse() { printf '%s\\n' "$1" >&2; exit 2; }"""
_NEEDS_ROOT = '[ "$(id -u)" = 0 ] || refuse "Run this as root."'
_MOST_PASSES = 10


@dataclass(frozen=True)
class Addition:
    """Another format's part in install.sh and undo.sh."""

    checks: Sequence[str] = ()
    install: Sequence[str] = ()
    remove: Sequence[str] = ()
    settings: Sequence[PersistentSetting] = ()  # it writes these itself, but their conf files are needed


def host_files(tuning: HostTuning, origin: str, more: Addition | None = None) -> dict[str, str]:
    """The texts by file name. `origin` says which run, state and host they are from."""
    more = more or Addition()
    confs = {ConfFile(UNIT, f"/etc/systemd/system/{UNIT}"): list(_unit(tuning.at_boot))} if tuning.at_boot else {}
    for each in (*tuning.everything, *more.settings):
        for conf, line in each.persistence.lines.items():
            confs.setdefault(conf, []).append(one_line(line))
    hooks = {vm: _hook(vm, settings, origin) for vm, settings in tuning.at_vm_start.items()}
    files = {conf.name: "\n".join([_comment(origin), *conf.arrange(lines), ""]) for conf, lines in confs.items()}
    files |= {hook.file_name: hook.script for hook in hooks.values()}
    copies = {conf.name: conf.destination for conf in confs if conf.destination}
    if tuning.at_boot:
        about = "Sets the values now, until the next boot. install.sh has it run at every boot."
        files["apply.sh"] = script(origin, about, apply_parts(tuning.at_boot))
    about = "Makes the tuning permanent. undo.sh takes it away."
    files["install.sh"] = script(origin, about, _install(tuning, copies, hooks, more))
    about = "Takes away what install.sh installed, and sets the values that the run found, where they are known."
    files["undo.sh"] = script(origin, about, _undo(tuning, copies, hooks, more))
    return files


def script(origin: str, about: str, parts: Iterable[str]) -> str:
    head = f"#!/bin/sh\n{_comment(origin)}\n{_comment(about)}\n{_START}"
    return "\n\n".join([head, _with_one_awk_program("\n\n".join([*parts, 'exit "$status"\n']))])


def _with_one_awk_program(body: str) -> str:
    """Each read and write of a `config` key has the same long program, which would bury what the script does."""
    program = awk_program("bench.knobs", "config.awk")
    if f"awk {program}" not in body:
        return body
    about = _comment("This program finds a key in a configuration file, and prints its value or how to edit it.")
    return f"{about}\nconfig_program={program}\n\n" + body.replace(f"awk {program}", 'awk "$config_program"')


def _hook(vm: str, settings: Iterable[PersistentSetting], origin: str) -> StartHook:
    commands = {
        _comment(f"{each.setting.key} = {each.new}"): each.knob.permanent_command(each.setting, each.new)
        for each in settings
    }
    return hypervisor_of(vm).start_hook(vm, commands, _comment(origin), HOME)


def apply_parts(settings: Sequence[PersistentSetting]) -> Iterator[str]:
    for number, own in enumerate(_by_restart(settings)):
        holds = " &&\n".join(f"({each.knob.check_command(each.setting, each.new) or 'false'}\n)" for each in own)
        about = _comment("A boot restarts only what did not start with its values.")
        yield f'{about}\n[ "$1" = boot ] &&\n{holds} </dev/null\ndue{number}=$?'
    for step, of_step in groupby(settings, lambda each: each.step):
        writes = []
        for each in of_step:
            # What was right already may be a feature that the NIC lacks, so its write may fail.
            writes.append(_write(each, each.new, may_fail=not each.differs or each.persistence.optional))
        yield "\n".join([_comment(f"Step: {step}"), *writes])
    yield from _settle((each, each.new) for each in settings)
    for number, own in enumerate(_by_restart(settings)):
        yield f"if [ $due{number} != 0 ]; then\n{_restart(own)}\nfi"


def verify_parts(settings: Iterable[PersistentSetting]) -> Iterator[str]:
    for each in settings:
        if holds := each.check(each.new):
            yield f"{_announce(each, each.new)}\n({holds}\n) </dev/null || failed"


def _by_restart(settings: Iterable[PersistentSetting]) -> list[list[PersistentSetting]]:
    groups: dict[str, list[PersistentSetting]] = {}
    for each in settings:
        if each.setting.restart and each.differs:
            groups.setdefault(each.setting.restart, []).append(each)
    return list(groups.values())


def _restart(own: Sequence[PersistentSetting]) -> str:
    first, waits = own[0], (each.knob.ready_command(each.setting) for each in own)
    command = restart_and_wait(first.knob.restart_command(first.setting), waits)
    return f"say {quote(one_line(f'restart {first.setting.restart}'))}\n(\n{command}\n) || failed"


def _install(
    tuning: HostTuning, copies: Mapping[str, str], hooks: Mapping[str, StartHook], more: Addition
) -> Iterator[str]:
    checks = [_NEEDS_ROOT, 'cd "$(dirname "$0")" || exit']
    checks.append(f'[ ! -e {HOME} ] || refuse "A tuning is installed already. First run: sh {HOME}/undo.sh"')
    if tuning.at_boot:
        checks.append('[ -d /run/systemd/system ] || refuse "There is no systemd here. Have apply.sh run at boot."')
    checks += [f'[ ! -e {path} ] || refuse "{path} is in the way."' for path in copies.values()]
    yield "\n".join([*checks, *more.checks, *dict.fromkeys(hook.precondition for hook in hooks.values())])
    scripts = "undo.sh apply.sh" if tuning.at_boot else "undo.sh"
    lines = ["umask 022", f"mkdir {HOME} && cp {scripts} {HOME} || exit"]
    for name, path in copies.items():
        lines.append(f"say {path}; mkdir -p {path.rpartition('/')[0]} && cat {name} > {path} || failed")
    if tuning.at_boot:
        lines.append(f"say 'enable {UNIT}'; systemctl daemon-reload && systemctl enable {UNIT} || failed")
    yield "\n".join(lines)
    for each in tuning.once:
        yield f"{_comment(f'Step: {each.step}')}\n{_write(each, each.new)}"
    for vm, hook in hooks.items():
        yield f"say {quote(f'pins of VM {vm}')}\n{hook.install} || failed"
    yield from more.install
    now = f"To set the rest without a reboot: systemctl start {UNIT}" if tuning.at_boot else ""
    pins = [each for own in tuning.at_vm_start.values() for each in own]
    yield "\n".join(["sync", *_last_words([*pins, *tuning.once]), *_say(now, f"To take it away: sh {HOME}/undo.sh")])


def _undo(
    tuning: HostTuning, copies: Mapping[str, str], hooks: Mapping[str, StartHook], more: Addition
) -> Iterator[str]:
    yield (
        f"if [ -e {HOME} ]; then\n"
        f'cmp -s "$0" {HOME}/undo.sh || refuse "Another tuning is installed. To take that away: sh {HOME}/undo.sh"\n'
        f"{_NEEDS_ROOT}"
    )
    yield from more.remove
    if tuning.at_boot:
        yield f"say 'disable {UNIT}'; systemctl disable --now {UNIT} 2>/dev/null"
    if copies:
        yield f"rm -f {' '.join(copies.values())}{' && systemctl daemon-reload' if tuning.at_boot else ''} || failed"
    for vm, hook in hooks.items():
        yield f"say {quote(f'pins of VM {vm}')}\n{hook.remove} || failed"
    following = [each for each in (*tuning.once, *tuning.others) if each.lasts and each.follows]
    for each in (*in_undo_order(tuning.once), *following):
        if each.old is not None:
            yield _write(each, each.old)
    forget = f'if [ "$status" = 0 ]; then rm -r {HOME}; else echo "To try again: sh {HOME}/undo.sh" >&2; fi'
    yield "\n".join([forget, "sync", *_last_words(tuning.once), "fi"])
    yield from put_back(*([each for each in own if not each.lasts] for own in (tuning.everything, tuning.others)))
    yield from map(_restart, _by_restart(tuning.at_boot))
    yield from _say(*not_known(tuning))


def _last_words(settings: Sequence[PersistentSetting]) -> list[str]:
    if any(each.setting.reboot for each in settings):
        return _say("Reboot this host to finish.")
    ways = {
        restart_name(each.persistence.vm)
        if each.persistence.vm
        else each.setting.restart: each.persistence.restart_with
        for each in settings
    }
    return _say(*(f"Restart {what} to finish{how and f', with {how}'}." for what, how in ways.items() if what))


def _say(*sentences: str) -> list[str]:
    return [f"say {quote(one_line(sentence))}" for sentence in sentences if sentence]


def _unit(settings: list[PersistentSetting]) -> Iterator[str]:
    units = [each.persistence.conflicts for each in settings if each.persistence.conflicts]
    yield "[Unit]\nDescription=Tuning measured with bench\nWants=network-online.target"
    yield "After=network-online.target systemd-sysctl.service systemd-modules-load.service tuned.service"
    yield f"After=systemd-udev-trigger.service\nBefore={' '.join(each.guests_unit for each in all_hypervisors())}"
    if units:
        yield f"Conflicts={' '.join(units)}"
    yield "StartLimitIntervalSec=1h\nStartLimitBurst=6\n"
    yield "[Service]\nType=oneshot\nRemainAfterExit=yes\nTimeoutStartSec=5min"
    boot = " boot" * bool(_by_restart(settings))
    yield f"ExecStartPre=-/bin/sh -c 'udevadm settle --timeout=120'\nExecStart=/bin/sh {HOME}/apply.sh{boot}"
    yield "# A device may appear late.\nRestart=on-failure\nRestartSec=10\n\n[Install]\nWantedBy=multi-user.target"


def _write(each: PersistentSetting, value: str, *, may_fail: bool = False) -> str:
    command = each.command(value)
    # Not indented: a value may span lines.
    wrapped = f"(\n{command}\n)" if "\n" in command else f"( {command} )"
    return f"{_announce(each, value)}\n{wrapped} || {'true' if may_fail else 'failed'}"


def _settle(values: Iterable[tuple[PersistentSetting, str]]) -> Iterator[str]:
    """Write those that `sh` can read and that differ, until all hold at once."""
    checks = [
        f"if ! ({holds}\n) </dev/null; then\nmoved=1\nif [ $passes = 0 ]; then {_announce(each, value)}; failed; else\n"
        f"{_write(each, value, may_fail=True)}\nfi\nfi"
        for each, value in values
        if (holds := each.check(value))
    ]
    if checks:
        yield f"# One write may move another setting.\npasses={min(len(checks), _MOST_PASSES)}\nwhile moved=; do"
        yield from checks
        yield '[ "$moved" ] && [ $((passes -= 1)) -ge 0 ] || break\ndone'


def put_back(own: Sequence[PersistentSetting], others: Sequence[PersistentSetting]) -> Iterator[str]:
    """The writes of undo.sh. An uncertain value is written only once, early, so that a later write may correct it."""
    for each in in_undo_order(own):
        if each.old is not None and each.differs:
            yield _write(each, each.old, may_fail=each.certain or each.persistence.optional)
    known = [(each, each.old) for each in (*own, *others) if each.certain and each.old is not None]
    # Settings that `sh` cannot read are written without a check. Those of other steps go first, since the kernel takes
    # back `dirty_bytes` only by way of `dirty_ratio`. Those that were seen to follow another setting go last.
    blind = [(each, old) for each, old in known if not each.check(old)]
    yield from (_write(each, old, may_fail=True) for each, old in blind if each in others)
    for each, old in sorted(blind, key=lambda pair: pair[0].follows):
        needless = not (each.differs or each.follows)  # it may be a feature that the NIC lacks
        yield _write(each, old, may_fail=needless or each.persistence.optional)
    yield from _settle(known)


def _announce(each: PersistentSetting, value: str) -> str:
    return f"say {quote(one_line(f'{each.setting.key} = {value}'))}"


def one_line(text: str) -> str:
    return printable(text, " ")


def _comment(text: str) -> str:
    """A comment line. It never ends in a backslash, which in a unit or a modprobe file joins the next line."""
    line = f"# {one_line(text)}".rstrip()
    return f"{line} ." if line.endswith("\\") else line
