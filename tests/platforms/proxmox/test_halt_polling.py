"""No emulated guest has halt polling. These use files, and a modprobe that follows the kernel's source."""

import pytest

from bench.hosts import LocalHost
from bench.knobs import knob_named
from bench.knobs.halt_polling import CPUIDLE
from bench.model.errors import BenchError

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
    assert list(KNOB.check(guest, KNOB.arguments(), 60)) == []
    guest.write(wanted(guest))
    (warning,) = KNOB.check(guest, KNOB.arguments(), 60)
    assert "uses halt polling already" in warning.text
    assert list(before.values()) == ["haltpoll", "teo"]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ({"available_governors": "ladder menu "}, "offers no haltpoll governor"),
        ({"current_driver": "acpi_idle"}, "acpi_idle is in its way"),
        ({"cmdline": "ro idle=poll"}, "idle=poll on its kernel command line"),
        ({"module": "(builtin)"}, r"cpuidle_haltpoll\.force=1"),
        ({"module": None}, "no module cpuidle-haltpoll"),
    ],
)
def test_a_guest_without_halt_polling_is_told_the_way_on(pve, kernel, message):
    with pytest.raises(BenchError, match=f"{message}.*--skip"):
        wanted(Guest(pve, **kernel))
