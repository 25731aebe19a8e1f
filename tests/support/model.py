"""A host in memory, for the safety core: coupled, vanishing and restart-bound settings, and a fault at any call.

Only what runs on a host is replaced. The journal's text, and all that reads and acts on it, are the real ones.
"""

import json
from dataclasses import asdict, dataclass, field

import pytest

from bench.changes.downtime import REBOOT_COMMAND
from bench.changes.folder import Contents, StateFolder
from bench.changes.hold import Hold, WriteInDoubt
from bench.changes.undo_script import restart_lines, setting_lines
from bench.hosts import Completed, Host, HostLost, HostSpec
from bench.model.checkpoint import Identity
from bench.model.errors import BenchError
from bench.plugin import Absent, Arguments, Change, Knob, NotYet, Reading, Setting

TOKEN = "model"
DEFAULT = "default"
# Kinds that wait for a service's restart, by what a read shows. "lagging" shows only the value in force.
SERVICES = {"config": "configured", "lagging": "either"}


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Trait:
    """How one setting behaves. `source` is an earlier setting."""

    kind: str = "plain"  # or restart, reboot, link, file, or one of SERVICES
    source: str = ""
    # follows: any write of the source sets it; sticks: only a write of a tuned value does;
    # vanishes: it is gone while the source is tuned; appears: it is there only then.
    bond: str = ""
    declared: bool = False  # whether the source's knob says that it moves this one
    volatile: bool = False  # a downtime gives it its default
    checkable: bool = False


@dataclass
class World:
    traits: dict[str, Trait]
    faults: dict[int, str] = field(default_factory=dict)  # by the number of the call

    def __post_init__(self):
        self.values = {name: "found" for name, trait in self.traits.items() if trait.bond != "appears"}
        self.in_force = dict(self.values)
        self.files, self.claimed = {}, False
        self.calls = self.boots = 0
        self.intruders = {}  # by fault: what happens at that moment

    @property
    def state(self):
        slow = (name for name, trait in self.traits.items() if trait.kind in ("restart", "reboot", *SERVICES))
        return dict(self.values), {name: self.in_force[name] for name in slow}

    def fault(self):
        """What goes wrong with this call, if that is the caller's to act out."""
        self.calls += 1
        if self.calls > 3000:
            pytest.fail("it does not come to an end")
        fault = self.faults.pop(self.calls, "")
        if fault in self.intruders:
            faults, self.faults = self.faults, {}
            self.intruders[fault]()
            self.faults = faults
        if fault == "kill":
            raise Killed
        if fault == "lost":
            raise HostLost("box: cannot be reached.")
        return fault

    def setting(self, name):
        trait = self.traits[name]
        restart, transient = "the box" * (trait.kind == "restart"), trait.bond == "vanishes"
        restart = restart or "the service" * (trait.kind in SERVICES)
        transient |= trait.bond == "appears" and not trait.checkable
        return Setting("model", name, {}, restart, trait.kind == "reboot", trait.kind == "link", transient)

    def execute(self, text):
        match text.split():
            case ["set", name, value]:
                if name not in self.values:
                    return 77 if self.setting(name).transient else 1
                self.set(name, value)
            case ["restart"]:
                self.go_down("restart")
            case ["restart", "service"]:
                self.go_down(*SERVICES)
            case _ if text.startswith(REBOOT_COMMAND):
                self.boots += 1
                self.go_down("restart", "reboot", *SERVICES)
            case _:
                return int(not any(self.values.get(name) == value for _, name, value in _checks(text)))
        return 0

    def set(self, name, value):
        was, self.values[name] = self.values[name], value
        for other, trait in self.traits.items():
            if trait.source != name or was == value:
                continue
            tuned = value.startswith("tuned")
            if trait.bond == "follows" or (trait.bond == "sticks" and tuned):
                self.values[other] = f"by-{value}"
            elif trait.bond in ("vanishes", "appears"):
                if tuned == (trait.bond == "appears"):
                    self.values.setdefault(other, DEFAULT)
                else:
                    self.values.pop(other, None)

    def go_down(self, *kinds):
        for name, trait in self.traits.items():
            if trait.kind in kinds:
                self.in_force[name] = self.values[name]
            elif trait.volatile and name in self.values:
                self.values[name] = DEFAULT

    def holds(self, text):
        """For a guard, which is several checks that must all pass."""
        return all(self.values.get(name) == value for _, name, value in _checks(text))

    def run_out_the_lease(self, journal):
        """What watch.sh and undo.sh do, from the same lines as the real script."""
        own, kept, notes = f"bench-{TOKEN}-box", set(), []
        if f"{own}.receipt" in self.files or not any(".hold." in name for name in self.files):
            return
        if text := self.files.get("undo-box.sh"):
            journal.load(text)
        entries = journal.entries.values()
        rounds = {
            each: [it for it in setting_lines(entries) if each in it.rounds] for each in ("before", "first", "second")
        }
        kept = {line.name for line in rounds["before"] if self.holds(line.is_there)}
        for line in (*rounds["first"], *restart_lines(entries), *rounds["second"]):
            if line.duty == "keep" and line.name not in kept:
                continue
            if line.is_there and self.holds(line.is_there):
                notes += [f"undone {line.name}"] * ("first" in line.rounds)
            elif line.is_as_left and self.execute(line.is_as_left):
                notes.append(f"edited {line.name}")
            elif self.execute(line.command) in (0, 77):
                notes.append(f"undone {line.name}")
        self.files[f"{own}.receipt"] = "\n".join([*notes, "end"])


def _checks(text):
    words = text.replace("(", " ").replace(")", " ").split()
    return [words[at : at + 3] for at, word in enumerate(words) if word == "is"]


class ModelArguments(Arguments):
    name: str
    value: str


class ModelKnob(Knob):
    """As a released plugin does, it leaves out a transient setting that does not exist."""

    name = "model"
    arguments = ModelArguments

    def __init__(self, world):
        self.world = world

    def _may_fail(self):
        fault = self.world.fault()
        if fault in ("error", "timeout"):
            raise BenchError("It does not answer.")
        if fault == "exception":
            raise ValueError("n/a")

    def find(self, host, arguments):
        self._may_fail()
        world = self.world
        if arguments.name not in world.values:
            raise NotYet(f"There is no {arguments.name}.")
        moved = (it for it, trait in world.traits.items() if trait.source == arguments.name and trait.declared)
        return [
            Change(world.setting(arguments.name), arguments.value),
            *(Change(world.setting(name), None) for name in moved if name in world.values),
        ]

    def read(self, host, settings):
        self._may_fail()
        values, in_force = self.world.state
        for name, trait in self.world.traits.items():
            if trait.kind in SERVICES:
                running = in_force.pop(name)
                values[name] = running if trait.kind == "lagging" else values[name]
        absent = {each: Absent() for each in settings if not each.transient}
        return absent | {it: Reading(values[it.key], in_force.get(it.key)) for it in settings if it.key in values}

    def write_command(self, setting, value):
        return f"set {setting.key} {value}"

    def check_command(self, setting, value):
        trait = self.world.traits[setting.key]
        return f"is {setting.key} {value or '-'}" if trait.checkable or self.keeps_edits(setting) else ""

    def keeps_edits(self, setting):
        return self.world.traits[setting.key].kind in ("file", "config")

    def shows(self, setting):
        return SERVICES.get(self.world.traits[setting.key].kind, "both")

    def restart_command(self, setting):
        return "restart service" if setting.restart == "the service" else "restart"


class ModelHost(Host):
    address = None

    def __init__(self, world):
        super().__init__(HostSpec("box", ssh="box"))
        self.world = world

    def _launch(self, script, **options):
        raise AssertionError("the model starts no process")

    def run(self, command, *, stdin="", **options):
        self.world.fault()
        return Completed(int(command not in ("true", "cat")), stdin, "")

    def run_many(self, commands):
        return dict.fromkeys(commands, self.run("false"))

    def boot_id(self):
        self.world.fault()
        return f"boot-{self.world.boots}"


class ModelFolder(StateFolder):
    def contents(self):
        if self.host.world.fault() in ("error", "timeout"):
            raise BenchError("box: the folder cannot be read.")
        return Contents(dict(self.host.world.files))


class ModelHold(Hold):
    identity = Identity("machine", "box", "boot", "net")
    outlives_reboot = False

    def __init__(self, world, holder):
        super().__init__(ModelFolder(ModelHost(world), "/state"), holder)
        self.world, self.own = world, f"bench-{TOKEN}-box"

    @property
    def stands(self):
        files = self.world.files
        return f"{self.own}.hold.{self._process}{self._turn}" in files and f"{self.own}.receipt" not in files

    def _remove(self, start):
        self.world.files = {name: text for name, text in self.world.files.items() if not name.startswith(start)}

    def lock(self):
        self.sign()

    def sign(self, holder=None):
        self.world.fault()
        self.world.files["lock"] = json.dumps(asdict(holder or self.holder))

    def take(self):
        self.world.fault()
        self._turn += 1
        self._remove(f"{self.own}.hold.")
        self.world.files[f"{self.own}.hold.{self._process}{self._turn}"] = ""

    def claim(self, settings):
        self.world.claimed = True
        self.claimed |= set(settings)

    def is_claimed(self):
        return self.world.claimed

    def write(self, commands, *, journal=None, stop_at_failure=True, **limits):
        """A fault may come before the journal, before each write, and after the last, when the answer is lost."""
        results = []
        for command in (*[None] * (journal is not None), *commands):
            fault = self.world.fault()
            if not self.stands:
                raise self.lost()
            if fault == "timeout":
                raise WriteInDoubt("it did not finish in time")
            if command is None:
                if fault == "error" and stop_at_failure:
                    raise BenchError("box: the journal cannot be written.")
                if fault != "error":
                    self.world.files.pop("undo-box.sh", None)
                    self.world.files |= {"undo-box.sh": journal} if journal else {}
                continue
            if command.only_if and not self.world.holds(command.only_if):
                break
            results.append(Completed(1 if fault == "error" else self.world.execute(command.text), "", "refused"))
            if stop_at_failure and not results[-1].ok:
                break
        self.world.fault()
        return results

    def renew(self, seconds, *, aside=False):
        self.world.fault()
        return self.stands

    def install_watcher(self, seconds_after_boot):
        self.world.fault()

    def is_idle(self, *, end_brief_write=False):
        self.world.fault()
        return True

    def accept_receipt(self):
        if f"{self.own}.receipt" in self.world.files:
            self.world.files[f"{self.own}.undone"] = self.world.files.pop(f"{self.own}.receipt")

    def leave(self, *, until_boot=False):
        self.world.fault()

    def release(self):
        self.world.fault()
        if not self.stands:
            raise self.lost()
        self.world.files, self.world.claimed = {}, False

    def release_remains(self):
        self.world.fault()
