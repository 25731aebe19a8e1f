"""What a knob is. It finds and reads settings, and says in shell text how to write them; `changes` does the rest.

Writes are shell text so that the same words serve the run, the undo script on the host, the lease and
`bench persist`. Each family of knobs has a file in this package, where a class with a `name` is found by itself.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from shlex import quote
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel

from bench.hosts import Completed, Host
from bench.model.errors import BenchError, did_you_mean
from bench.model.findings import Consent, Finding
from bench.model.records import SettingRecord
from bench.model.registry import find_classes

ArgumentsT = TypeVar("ArgumentsT", bound=BaseModel)
# What a read shows of a setting with a restart: its configured value and the one in force, only the first, or one of
# the two without saying which. For the last two kinds, bench itself remembers that a restart is due.
Shows = Literal["both", "configured", "either"]


class NotYet(BenchError):
    """From `find`: the settings do not exist now, but an earlier step may bring them about (an IOThread)."""


@dataclass(frozen=True, eq=False)
class Item:
    """One entry of an `apply:` list, on one host."""

    step: str
    host: str
    knob: str
    arguments: BaseModel
    line: int = 0


@dataclass(frozen=True)
class Setting:
    """One value on a host. It is plain data, since the journal must be enough to read and write it again."""

    knob: str = field(compare=False)
    # Its identity on the host, and its name in messages: `eth0 rx-usecs`. It outlives restarts, so it holds no IRQ
    # number or thread id. Knobs that reach the same value give it the same key (for a file, its real path).
    key: str
    where: Mapping[str, str] = field(default_factory=dict, compare=False)  # what its knob needs to get at it
    restart: str = field(default="", compare=False)  # what must restart before it takes effect: `VM 101`
    reboot: bool = field(default=False, compare=False)
    drops_link: bool = field(default=False, compare=False)  # needs consent, and is written under a timed undo
    transient: bool = field(default=False, compare=False)  # may cease to exist (a thread), leaving nothing to undo


@dataclass(frozen=True)
class Change:
    """A setting and the value wanted. With None, it is one that the other writes disturb: saved, and put back."""

    setting: Setting
    value: str | None
    consents: frozenset[Consent] = frozenset()  # beyond those that `restart`, `reboot` and `drops_link` imply


@dataclass(frozen=True)
class Reading:
    configured: str
    effective: str | None = None  # what is in force, where a restart or a reboot lies between the two
    owner: str = ""  # what else moves it at present (`irqbalance`): a restore does not insist on such a value
    problem: str = ""  # why it counts as neither in place nor restored, whatever its value; a write may cure that
    inactive: str = ""  # why no value at all is in force until its restart: `the VM is stopped`
    remark: str = ""  # a warning for the run, if a state sets it: what of a profile could not be applied


@dataclass(frozen=True)
class Absent:
    """From `read`: the setting is known not to exist now."""


@dataclass(frozen=True)
class Unreadable:
    """From `read`: nothing is known of the setting, so it never counts as restored."""

    why: str


ReadResult = Reading | Absent | Unreadable


@dataclass(frozen=True)
class ConfFile:
    """A file that `bench persist` writes beside its scripts. Several settings, and several knobs, may share one."""

    name: str
    destination: str = ""  # where install.sh copies it; without one, it is only for reading
    arrange: Callable[[list[str]], list[str]] = list  # makes the file's lines from those that the settings give


@dataclass(frozen=True)
class TunedOption:
    """A line of a tuned profile. The values that several settings give one key are joined with commas."""

    plugin: str
    key: str
    value: str
    device: str = ""


@dataclass(frozen=True)
class Persistence:
    """What it takes to make one value permanent, beyond writing it."""

    lines: Mapping[ConfFile, str] = field(default_factory=dict)
    conflicts: str = ""  # a systemd unit that must not start while the tuning is in force
    vm: str = ""  # the value is written each time that this VM starts, and not at boot
    restart_with: str = ""  # how the user brings the value into force, where a plain restart would not
    last: bool = False  # it is written after the others, whose writes may reset it
    optional: bool = False  # the setting may not exist when a script runs, so a write that fails is no error
    reads_back: bool = False  # `check_command` also succeeds whenever the setting has the value
    caveat: str = ""  # the user is told this once; `{steps}` stands for the steps that it concerns
    # For `--format tuned`, whose script writes every value as well.
    tuned: Sequence[TunedOption] = ()  # only lines that tuned can verify
    needs_unit: bool = False  # its write waits for systemd or the network, which tuned's script must not
    is_tuned: bool = False  # it is tuned's own state: `tuned` then says at most which profiles to include


RESTART_ARGUMENTS = ("restart", "ready")  # of a knob whose service the user says how to restart
# Forms for `Knob.stored_forms`.
PLAIN_WORDS = r"(?!(.* )?-\D)[\w .,:=@/+%^!*#()\[\]-]*"  # none of them an option
ANY_TEXT = r"[^\0]*"


class Knob(ABC, Generic[ArgumentsT]):
    """Its docstring is its entry in `bench knobs` and in the reference: a summary line, then the details."""

    name: ClassVar[str]
    arguments: type[ArgumentsT]
    example: ClassVar[str] = ""  # the arguments as one line of YAML
    shell_arguments: ClassVar[tuple[str, ...]] = ()  # shell text, in which a var's value arrives quoted
    cpu_arguments: ClassVar[tuple[str, ...]] = ()  # where `auto` may stand for one CPU
    needs_root: ClassVar[bool] = True
    lasts: ClassVar[bool] = False  # a write outlasts a reboot, so `bench persist` makes it once
    restart_seconds: ClassVar[float] = 60  # for the plan's estimate
    # Internal. `find` and `check` only read through `host.run`, so they may be repeated: see bench.hosts.gathering.
    gathers: ClassVar[bool] = False
    writes_at_once: ClassVar[bool] = False  # internal: many of its writes share the time limit of one
    machine_wide: ClassVar[bool] = False  # all network namespaces of a machine share its settings
    # By `key`, `value`, `restart` or a key of `where`: the regular expression that the field must match in an imported
    # run. It is needed for a field that is more than a plain word.
    stored_forms: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def find(self, host: Host, arguments: ArgumentsT) -> Sequence[Change]:
        """The changes that the arguments mean on this host now. It changes nothing, and is called at every move.

        They are written in this order both ways (a mode before its numbers). Raise BenchError for what cannot be had.
        """

    @abstractmethod
    def read(self, host: Host, settings: Sequence[Setting]) -> Mapping[Setting, ReadResult]:
        """Read in as few round trips as possible. One that is left out is absent if `transient`, else unreadable."""

    @abstractmethod
    def write_command(self, setting: Setting, value: str) -> str:
        """POSIX shell text that sets the value, finding IRQs and threads anew. Safe to repeat; fails with a reason.

        For a transient setting that no longer exists, its exit code is 77.
        """

    def undo_command(self, setting: Setting, value: str) -> str:
        """Shell text that brings back the value from before the run, where `write_command` would not do."""
        return ""

    def check_command(self, setting: Setting, value: str) -> str:
        """Shell text that succeeds only if the setting has the value. With it, several items share a round trip."""
        return ""

    def keeps_edits(self, setting: Setting) -> bool:
        """Whether an unattended undo leaves it alone once someone else has changed it. It needs `check_command`."""
        return False

    def is_layer(self, setting: Setting) -> bool:
        """Internal. Whether its write remembers the values of the settings that it disturbs, as a tuned profile does.

        bench takes its own values off those before the layer changes, and sets them on top of it.
        """
        return False

    def persistence(self, setting: Setting, old: str | None, new: str) -> Persistence:
        """For `bench persist`. By default the value is written at each boot, or once if the knob `lasts`."""
        return Persistence()

    def permanent_command(self, setting: Setting, value: str) -> str:
        """As `write_command`, for the scripts of `bench persist`."""
        return self.write_command(setting, value)

    def given_names(self, arguments: ArgumentsT) -> Mapping[str, str]:
        """The keys that the user chose, each with what it stands for. One key for two things blocks the run."""
        return {}

    def claim(self, setting: Setting) -> str:
        """Its name among all runs on the host. One that begins with a slash holds across network namespaces."""
        return f"/{setting.key}" if self.machine_wide else setting.key

    def restart_command(self, setting: Setting) -> str:
        """Shell text that restarts `setting.restart`, or starts it if it is down, and waits for that."""
        raise NotImplementedError(f"knob {self.name} names a restart but has no restart_command")

    def ready_command(self, setting: Setting) -> str:
        """Shell text that waits, for a limited time, until what was restarted answers."""
        return ""

    def shows(self, setting: Setting) -> Shows:
        """What `read` shows of a setting that has a `restart`: see `Shows`."""
        return "both"

    def restart_named(self, arguments: ArgumentsT) -> str:
        """The `restart` of settings that do not exist yet, so that the plan can count it."""
        return ""

    def same(self, setting: Setting, wanted: str, found: str) -> bool:
        return wanted.split() == found.split()

    def brings_about(self, old: str | None) -> bool:
        """Whether a change from `old` creates what is measured. The run then has no `as-found` state."""
        return False

    def excuse(self, setting: Setting, failure: Completed) -> str | None:
        """Why this failed write need not end the run (a managed IRQ). The setting is then reported as refused."""
        return None

    def check(self, host: Host, arguments: ArgumentsT, run_seconds: float) -> Iterable[Finding]:
        """What the plan should say beyond the changes themselves. Called once, before anything changes."""
        return ()

    def check_boot(self, host: Host, settings: Sequence[SettingRecord]) -> Iterable[Finding]:
        """Internal. As `check`, for a host that boots during the run. It is given all that the run sets there."""
        return ()


@cache
def all_knobs() -> dict[str, Knob[Any]]:
    return {name: knob() for name, knob in find_classes(Knob, __name__, group="bench.knobs").items()}


def knob_named(name: str) -> Knob[Any]:
    if name not in all_knobs():
        raise BenchError(f"There is no knob '{name}'. {did_you_mean(name, all_knobs())}")
    return all_knobs()[name]


def restart_and_wait(restart: str, waits: Iterable[str]) -> str:
    commands = [restart, *filter(None, dict.fromkeys(waits))]
    return " &&\n".join(f"(\n{each}\n)" for each in commands) if commands[1:] else restart


def fail(message: str) -> str:
    """Shell text that prints a reason and fails."""
    return f"{{ printf '%s\\n' {quote(message)} >&2; false; }}"


def gone(message: str) -> str:
    """As `fail`, for a transient setting that no longer exists."""
    return f"({fail(message)}; exit 77)"
