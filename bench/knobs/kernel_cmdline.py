"""The kernel command line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from bench.hosts import Host
from bench.knobs import PLAIN_WORDS, Change, ConfFile, Knob, Persistence, Reading, Setting, fail
from bench.model.arguments import Arguments
from bench.model.findings import Consent, Finding
from bench.system.boot_loader import name_of
from bench.system.booting import UNKNOWN, all_boot_loaders, read_boot_lines

ABSENT = "(absent)"
_UNFINISHED = "it is edited, but not installed in the boot loader"
# GRUB's menu is a script, so nothing that could be code may go in.
_PARAMETER = re.compile(r"\w[\w.-]*(=[\w.,:=@/+%^!-]*)?", re.ASCII)
_NEEDED_TO_BOOT = {"root", "rootflags", "rootfstype", "init", "rdinit", "initrd", "boot", "ro", "rw", "BOOT_IMAGE"}
_INSECURE = re.compile(
    r"""(mitigations|pti|kpti|spectre_\w+|spec_store_bypass_disable|spec_rstack_overflow|ssbd|l1tf|mds|tsx_async_abort
        |mmio_stale_data|retbleed|srbds|gather_data_sampling|reg_file_data_sampling|indirect_target_selection|tsa
        |vmscape|kvm\.nx_huge_pages|kvm_intel\.vmentry_l1d_flush|noexec|noexec32|ibt|cfi|selinux|apparmor|enforcing
        |hardened_usercopy|randomize_kstack_offset|init_on_alloc)=(.*,)?(off|force-off|never|no?|0|false)(,.*)?
    |mitigations=.*no_\w+.*|tsx=(on|auto)|nospec\w*|no_\w+_(flush|barrier)|no(pti|ibrs|ibpb|kaslr|smep|smap|randmaps)""",
    re.VERBOSE | re.IGNORECASE,
)


class CmdlineArguments(Arguments):
    add: tuple[str, ...] = Field((), description="Parameters to set. Each replaces any other of its name.")
    remove: tuple[str, ...] = Field((), description="Names of parameters to take away.")

    @classmethod
    def long_form(cls, given: object) -> object:
        if isinstance(given, dict) and not given.keys() & {"add", "remove"}:
            if len(given) == 1 and str(*given).lower() in ("set", "append", "parameters", "value"):
                return {"add": next(iter(given.values()))}
            return {"add": given}
        return given if isinstance(given, dict) else {"add": given}

    @field_validator("add", "remove", mode="before")
    @classmethod
    def _parameters(cls, given: object) -> list[str]:
        if isinstance(given, dict):
            given = [name if value in (None, "") else f"{name}={value}" for name, value in given.items()]
        words = " ".join(map(str, given if isinstance(given, list | tuple) else [given or ""])).split()
        for word in words:
            if not _PARAMETER.fullmatch(word):
                raise ValueError(f"'{word}' is not a kernel parameter. Write it like mitigations=off, without quotes.")
            if name_of(word) in _NEEDED_TO_BOOT:
                raise ValueError(f"bench does not change '{name_of(word)}': the host might not boot again.")
        return words

    @model_validator(mode="after")
    def _says_each_once(self) -> Self:
        names = [name for name, _ in groupby(map(name_of, self.add))] + list(map(name_of, self.remove))
        if not names:
            raise ValueError("Name a kernel parameter, like mitigations=off.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is named in two places. Name it once, or its values next to each other.")
        return self


class KernelCmdline(Knob[CmdlineArguments]):
    """Add kernel parameters, or remove them. It takes a reboot, and another to undo.

    `kernel_cmdline: mitigations=off` and `{mitigations: off}` are short forms. It knows GRUB with `update-grub`
    (Debian, Ubuntu, Proxmox) or `grubby` (RHEL, Fedora), and systemd-boot, plain or under `proxmox-boot-tool`. The
    undo leaves their files as they were.
    `mitigations=off`, and each parameter that turns one defence off, needs `--allow insecure`. Parameters that find
    the root file system are refused.
    """

    name = "kernel_cmdline"
    machine_wide = True
    arguments = CmdlineArguments
    example = "{add: [mitigations=off], remove: [quiet]}"
    stored_forms: ClassVar = {"base": PLAIN_WORDS}

    def find(self, host: Host, arguments: CmdlineArguments) -> list[Change]:
        lines = read_boot_lines(host)
        changes = []
        for name in map(name_of, (*arguments.add, *arguments.remove)):
            where = {"name": name, "loader": lines.loader, "base": _value(lines.base, name), "owner": "run"}
            value = _value(arguments.add, name)
            insecure = any(_INSECURE.fullmatch(name + "".join(word.partition("=")[1:])) for word in value.split())
            setting = Setting(self.name, f"kernel parameter {name}", where, reboot=True)
            changes.append(Change(setting, value, frozenset([Consent.INSECURE] if insecure else [])))
        return list({change.setting: change for change in changes}.values())

    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, Reading]:
        lines = read_boot_lines(host)
        readings = {}
        for setting in settings:
            name = setting.where["name"]
            edited = _value(lines.edited, name)
            finished = lines.installed is not None and _value(lines.installed, name) == edited
            readings[setting] = Reading(edited, _value(lines.running, name), problem="" if finished else _UNFINISHED)
        return readings

    def write_command(self, setting: Setting, value: str) -> str:
        name, loader, owner = (setting.where[key] for key in ("name", "loader", "owner"))
        words = "" if value == ABSENT else value
        if loader == UNKNOWN:
            return fail("bench knows no way to edit this host's kernel command line")
        return all_boot_loaders()[loader].edit(name, words, owner, as_found=value == setting.where["base"])

    def permanent_command(self, setting: Setting, value: str) -> str:
        """Under another owner, so that a later run neither takes these boot files for its own nor removes them."""
        return self.write_command(replace(setting, where={**setting.where, "owner": "kept"}), value)

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        return Persistence(
            {ConfFile("cmdline.txt", arrange=_as_one_line): f"# It removes {old}" if new == ABSENT else new}
        )

    def check(self, host: Host, arguments: CmdlineArguments, run_seconds: float) -> list[Finding]:
        lines = read_boot_lines(host)
        wanted = {change.setting: change.value for change in self.find(host, arguments)}
        if lines.loader == UNKNOWN:
            if all(setting.where["base"] == value for setting, value in wanted.items()):
                return []
            known = ", nor by ".join(loader.title for loader in all_boot_loaders().values())
            text = f"The kernel command line cannot be changed: this host did not boot by {known}"
            return [Finding(f"{text}, or its files cannot be read. Skip this step.", blocks=True)]
        tool = all_boot_loaders()[lines.loader].tool
        remedy = f"Run `{tool}` and reboot first." if tool else "Reboot first."
        findings = [
            Finding(
                f"The boot files and the running kernel disagree on {setting.where['name']}, so bench could not "
                f"put it back. {remedy}",
                blocks=True,
            )
            for setting, reading in self.read(host, list(wanted)).items()
            if reading.problem or reading.configured != reading.effective
        ]
        others = set(lines.edited).symmetric_difference(lines.running)
        if not findings and (pending := sorted(word for word in others if name_of(word) not in _NEEDED_TO_BOOT)):
            text = (
                f"The boot files and the running kernel differ in {' '.join(pending)}: the reboot may change that too."
            )
            findings.append(Finding(f"{text} {remedy}"))
        return [*findings, *(each for loader in all_boot_loaders().values() for each in loader.faults(host))]


def _as_one_line(lines: list[str]) -> list[str]:
    heading = "# install.sh puts these on the kernel command line. This file is only for reading."
    removed = [line for line in lines if line.startswith("#")]
    return [heading, *removed, " ".join(line for line in lines if line not in removed)]


def _value(words: Iterable[str], name: str) -> str:
    return " ".join(word for word in words if name_of(word) == name) or ABSENT
