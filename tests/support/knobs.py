"""Drive one knob through the safety core, on this machine or on a made-up tree of /sys, /proc, /etc and /boot."""

import contextlib
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

from bench.changes.context import RunContext
from bench.changes.downtime import Downtimes
from bench.changes.events import Listener
from bench.changes.folder import Holder, StateFolder
from bench.changes.hold import Hold
from bench.changes.journal import Journal
from bench.changes.reconcile import Reconciler
from bench.changes.restore import Restore, RestoreOptions
from bench.changes.settings import has_value, read_settings
from bench.changes.taking import acquire
from bench.hosts import LocalHost
from bench.knobs import Item, Reading, knob_named
from bench.model.findings import Consent


def find(host, name, given):
    knob = knob_named(name)
    return knob.find(host, knob.arguments.model_validate(given))


def wanted(host, name, given):
    return {change.setting.key: change.value for change in find(host, name, given) if change.value is not None}


def findings(host, name, given):
    knob = knob_named(name)
    return list(knob.check(host, knob.arguments.model_validate(given), 60))


def write(host, setting, value):
    """Write unless it is so already, and read back."""
    if not has_value(setting, value, reading(host, setting)):
        host.run(knob_named(setting.knob).write_command(setting, value))
        after = reading(host, setting)
        assert after.owner or has_value(setting, value, after), (setting.key, value, after)


def reading(host, setting):
    result = read_settings(host, [setting])[host.name, setting]
    return result if isinstance(result, Reading) else None


@contextlib.contextmanager
def applied(host, name, given):
    """Through the real journal, move and restore. Gives the old values by key."""
    item = Item("step", host.name, name, knob_named(name).arguments.model_validate(given))
    found = {each.setting: reading(host, each.setting).configured for each in find(host, name, given)}
    context = RunContext(Listener())
    downtimes = Downtimes({host.name: host}, context)
    downtimes.reboot = lambda *_: host.reboot()  # only a TreeHost has one
    with tempfile.TemporaryDirectory() as folder:
        context.lease_seconds = None  # a watcher would not run in the host's made-up tree
        journal = Journal(Hold(StateFolder(host, folder), Holder("test")), context)
        acquire(journal, found, context)
        places = {(host.name, setting): value for setting, value in found.items()}
        try:
            Reconciler({host.name: journal}, downtimes, context, Consent, places).move_to([item])
            yield {setting.key: value for setting, value in found.items()}
        finally:
            assert Restore([journal], downtimes, context, RestoreOptions(lambda _: True)).run() == []
        assert not os.listdir(folder)


def left_before_its_reboot(host, name, given, folder):
    """Journals and writes a setting, as a run that then dies. Gives the path of the undo script."""
    item = Item("step", host.name, name, knob_named(name).arguments.model_validate(given))
    found = {(host.name, each.setting): reading(host, each.setting).configured for each in find(host, name, given)}
    context = RunContext(Listener())
    context.lease_seconds = None
    downtimes = Downtimes({host.name: host}, context)
    downtimes.reboot = Mock(side_effect=KeyboardInterrupt)
    journal = Journal(Hold(StateFolder(host, folder), Holder("test")), context)
    acquire(journal, [setting for _, setting in found], context)
    with contextlib.suppress(KeyboardInterrupt):
        Reconciler({host.name: journal}, downtimes, context, Consent, found).move_to([item])
    return journal.hold.journal_path


class TreeHost(LocalHost):
    """Runs the knobs' real shell text, with the system's folders and programs taken from under `root`."""

    is_root = True

    def __init__(self, root):
        super().__init__()
        self.root = root

    def run(self, command, *, stdin="", **options):
        if isinstance(command, str):
            command = self.moved(command)
        path = f"PATH={self.root}/bin:$PATH ROOT={self.root}; export ROOT; "
        words = command if isinstance(command, str) else self.moved(" ".join(f"'{word}'" for word in command))
        done = super().run(path + words, stdin=self.moved(stdin), **options)
        return replace(
            done, stdout=done.stdout.replace(str(self.root), ""), stderr=done.stderr.replace(str(self.root), "")
        )

    def reboot(self):
        """The kernel gets the line that its boot loader has."""
        menu = self.text("/boot/grub/grub.cfg").splitlines()[-1].split()[1:]
        by_grub = self.text("/proc/cmdline").startswith("BOOT_IMAGE")
        self.put({"/proc/cmdline": f"BOOT_IMAGE={' '.join(menu)}" if by_grub else self.text("esp")})

    def moved(self, text):
        return re.sub(r"(?<![\w/.*-])/(sys|proc|etc|boot|run)/", rf"{self.root}/\1/", text)

    def put(self, files):
        for name, text in files.items():
            self._place(name).write_text(text if text.endswith("\n") else text + "\n")

    def link(self, name, target):
        (self.root / target.lstrip("/")).mkdir(parents=True, exist_ok=True)
        self._place(name).symlink_to(self.root / target.lstrip("/"))

    def program(self, name, script):
        self.put({f"/bin/{name}": script if script.startswith("#!") else f"#!/bin/sh\n{script}"})
        self._place(f"/bin/{name}").chmod(0o755)

    def text(self, name):
        return self._place(name).read_text().strip()

    def snapshot(self, *folders):
        paths = [path for folder in folders for path in (self.root / folder.lstrip("/")).rglob("*")]
        return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}

    def add_port(self, name, device, irqs=None, driver=None):
        """A physical port and its IRQs, by number."""
        self.put({f"/sys/devices/{device}/uevent": f"DRIVER={driver}"} if driver else {})
        self.put({f"/sys/class/net/{name}/mtu": "1500", f"/sys/devices/{device}/net/{name}/uevent": ""})
        self.link(f"/sys/class/net/{name}/device", f"/sys/devices/{device}")
        for number in irqs or ():
            self.put({f"/sys/devices/{re.sub('/virtio.*', '', device)}/msi_irqs/{number}": "msix"})
        self.add_irqs(irqs or {})

    def add_irqs(self, irqs):
        self.put({"/sys/devices/system/cpu/online": "0-3"})
        table = self._place("/proc/interrupts")
        lines = table.read_text() if table.exists() else "   CPU0 CPU1 CPU2 CPU3\n"
        for number, name in irqs.items():
            lines += f"{number:4}: 0 1 2 3 IR-PCI-MSI 524288-edge {name}\n"
            self.put({f"/proc/irq/{number}/smp_affinity_list": "0-3"})
            self._place(f"/proc/irq/{number}/{name}").mkdir(exist_ok=True)
        table.write_text(lines)

    def stack(self, upper, *lowers):
        self.put({f"/sys/class/net/{upper}/mtu": "1500"})
        for lower in lowers:
            self.link(f"/sys/class/net/{upper}/lower_{lower}", f"/sys/class/net/{lower}")

    def _place(self, name):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def tree_to_install_on(root, persisted):
    """A made-up host for one host's folder of `bench persist`, whose scripts are rewritten to work under `root`."""
    host, persisted = TreeHost(root), Path(persisted)
    host.put({"/etc/hostname": persisted.name})
    host.program("id", "echo 0")
    host.program("sync", ":")
    for script in (persisted / "install.sh", persisted / "undo.sh"):
        script.write_text(host.moved(script.read_text()))
    return host
