"""No emulated guest has halt polling. These use files, and a modprobe that follows the kernel's source."""

import pytest

from bench.hosts import LocalHost
from bench.knobs import knob_named
from bench.knobs.halt_polling import CPUIDLE
from bench.model.errors import BenchError
from tests.support.boot_trees import with_grubby
from tests.support.knobs import TreeHost, applied, find, findings

KNOB = knob_named("halt_polling")
UBUNTU = {"current_driver": "none", "current_governor": "teo", "available_governors": "ladder menu teo haltpoll "}


class Guest(LocalHost):
    """Its cpuidle folder and kernel command line are files of the test."""

    def __init__(self, pve, *, module="/lib/modules/cpuidle-haltpoll.ko", cmdline="ro quiet", **files):
        super().__init__()
        self.root = pve.folder / "guest"
        self.cpuidle = self.root / CPUIDLE.lstrip("/")
        self.cpuidle.mkdir(parents=True)
        for name, text in {**UBUNTU, **files}.items():
            (self.cpuidle / name).write_text(f"{text}\n")
        (self.root / "proc").mkdir()
        (self.root / "proc/cmdline").write_text(cmdline)
        pve.add_program("modinfo", f"echo '{module}'" if module else "exit 1")
        pve.add_program(
            "modprobe",
            f'cd {self.cpuidle}; echo "$*" >> calls; case $* in\n'
            "'cpuidle-haltpoll force=1') echo haltpoll | tee current_driver > current_governor ;;\n"
            "'-r cpuidle-haltpoll') echo none > current_driver; echo menu > current_governor ;;\n*) exit 1 ;; esac",
        )

    def read_all(self, *patterns):
        found = super().read_all(*(f"{self.root}{pattern}" for pattern in patterns))
        return {path.removeprefix(str(self.root)): text for path, text in found.items()}

    def write(self, values):
        for setting, value in values.items():
            self.run(KNOB.write_command(setting, value).replace(CPUIDLE, str(self.cpuidle)))

    def values(self, settings):
        return {setting: reading.configured for setting, reading in KNOB.read(self, list(settings)).items()}


def wanted(guest):
    return {change.setting: change.value for change in KNOB.find(guest, KNOB.arguments())}


def test_driver_and_governor_are_set_and_put_back(pve):
    guest = Guest(pve)
    tuned = wanted(guest)
    before = guest.values(tuned)
    guest.write(tuned)
    assert list(guest.values(tuned).values()) == ["haltpoll", "haltpoll"]
    guest.write(before)
    guest.write(before)
    assert list(guest.values(tuned).values()) == ["none", "teo"]
    assert (guest.cpuidle / "calls").read_text() == "cpuidle-haltpoll force=1\n-r cpuidle-haltpoll\n"


def test_a_driver_that_was_there_stays(pve):
    guest = Guest(pve, current_driver="haltpoll", module="(builtin)")
    before = guest.values(wanted(guest))
    (warning,) = KNOB.check(guest, KNOB.arguments(), 60)
    assert "under the governor teo" in warning.text
    guest.write(wanted(guest))
    (warning,) = KNOB.check(guest, KNOB.arguments(), 60)
    assert "uses halt polling already" in warning.text
    assert list(before.values()) == ["haltpoll", "teo"]


def with_the_driver_built_in(tree):
    """A boot with the parameter starts the driver, which brings its own governor."""
    tree.program("modinfo", "echo '(builtin)'")
    boot = tree.reboot

    def reboot():
        boot()
        forced = "cpuidle_haltpoll.force=1" in tree.text("/proc/cmdline")
        files = UBUNTU | dict.fromkeys(("current_driver", "current_governor") if forced else (), "haltpoll")
        tree.put({f"{CPUIDLE}/{name}": text for name, text in files.items()})

    tree.reboot = reboot
    reboot()
    return tree


def test_a_built_in_driver_takes_a_kernel_parameter_and_a_reboot(tmp_path):
    guest = with_the_driver_built_in(with_grubby(TreeHost(tmp_path / "tree")))
    before = guest.snapshot("/etc", "/boot", "/sys", "/proc")
    assert [each.setting.reboot for each in find(guest, "halt_polling", {})] == [True, False]
    (warning,) = findings(guest, "halt_polling", {})
    assert "this step reboots" in warning.text
    with applied(guest, "halt_polling", {}):
        assert guest.text(f"{CPUIDLE}/current_driver") == guest.text(f"{CPUIDLE}/current_governor") == "haltpoll"
    assert guest.snapshot("/etc", "/boot", "/sys", "/proc") == before
    guest.put({"/proc/cmdline": "ro"})
    with pytest.raises(BenchError, match=r"cannot edit its boot loader.*--skip"):
        find(guest, "halt_polling", {})


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ({"available_governors": "ladder menu "}, "offers no haltpoll governor"),
        ({"current_driver": "acpi_idle"}, "acpi_idle is in its way"),
        ({"cmdline": "ro idle=poll"}, "idle=poll on its kernel command line"),
        ({"module": "(builtin)", "cmdline": "cpuidle_haltpoll.force=1"}, "yet the driver did not start"),
        ({"module": None}, "no module cpuidle-haltpoll"),
    ],
)
def test_a_guest_without_halt_polling_is_told_the_way_on(pve, kernel, message):
    with pytest.raises(BenchError, match=f"{message}.*--skip"):
        wanted(Guest(pve, **kernel))
