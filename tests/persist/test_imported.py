"""A pack is someone else's word. No script that these tests write is run."""

import json
import os
import pty
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bench.model.records import SettingRecord, StateRecord
from bench.store import open_store
from tests.released.machine import MADE, Machine
from tests.support.runs import make_run

ATTACHED = {
    "en0": {
        "up": True,
        "mtu": "1500",
        "options": {"rfc1323": "1"},
        "addresses": [["192.0.2.1", "0xffffff00", "192.0.2.255"], ["::1", "128", ""]],
        "routes": [["192.0.2/24", "192.0.2.1", "UG"]],
    }
}
NQN = "nqn.2014-08.org.example:disk"
# As the knobs store them: key, old, new, where.
SOUND = {
    "aix_device": (
        "ent0 queues_rx",
        "1",
        "4",
        {"device": "ent0", "name": "queues_rx", "attached": json.dumps(ATTACHED)},
    ),
    "cpu_governor": ("/sys/x/scaling_governor", "powersave", "performance", {"path": "/sys/x/scaling_governor"}),
    "halt_polling": ("/sys/devices/system/cpu/cpuidle/current_driver", "none", "haltpoll", {}),
    "irq_affinity": ("eth0 IRQ q@pci:0 #1", "0-3", "1", {"port": "eth0", "name": "q@pci:0", "position": "1"}),
    "kernel_cmdline": ("kernel parameter a", "(absent)", "a=1,2", {"name": "a", "loader": "grub", "base": "(absent)"}),
    "module": ("module null_blk", "unloaded", "loaded a=-1", {"name": "null_blk", "parameters": "a"}),
    "mtu": ("eth0.100 mtu", "1500", "9000", {"interface": "eth0.100"}),
    "nic_coalesce": ("eth0 rx-usecs", "3", "0", {"port": "eth0", "option": "rx-usecs", "mode": "adaptive-rx"}),
    "ntuple": ("eth0 ntuple a", "none", "queue 1", {"port": "eth0", "flow": "192.0.2.1 1 192.0.2.2 2"}),
    "nvme_connection": (
        f"{NQN} I/O queues",
        "8 (default)",
        "4",
        {"subsystem": NQN, "options": f"transport=tcp,nqn={NQN}", "secret_file": "/etc/key", "ctrl_secret_file": ""},
    ),
    "service": ("service irqbalance", "running", "stopped", {"name": "irqbalance"}),
    "vcpu_affinity": ("VM 101 vCPU 0 affinity", "0-3", "1", {"qmp": "/run/101.qmp", "thread": "vcpu:0", "vm": "101"}),
    "vm_disk": ("VM 101 scsi1 aio", "default", "native", {"vm": "101", "disk": "scsi1", "option": "aio"}),
}


def sound(knob, **where):
    key, old, new, own = SOUND[knob]
    return SettingRecord("s", "local", knob, key, old, new, where=own | where, reboot=knob == "kernel_cmdline")


def store_imported(*states):
    """A run for each list of settings."""
    record, trials = make_run({"baseline": 1, "s": 0.6}, rounds=1)
    start = StateRecord("baseline", "baseline")
    tuned = [StateRecord("s", parent="baseline", steps=["s"], settings=settings) for settings in states]
    with open_store(create=True) as store:
        store.add_runs([(replace(record, status="imported", states=[start, each]), trials) for each in tuned])


def test_a_packs_commands_are_shown_and_need_yes(bench_here):
    bench_here("import", MADE / "finished.benchpack")
    said = bench_here("persist", "two", code=2, stdin="y\n").stderr
    assert all(text in said for text in ("get: cat a", "| sh tool a 2", "| sh tool a 1", "/plain", "--yes"))
    assert not Path("persist").exists()
    assert "| sh tool a 2" in bench_here("persist", "two", "--yes").stderr
    assert "sh tool a 2" in Path("persist/1-killed/local/apply.sh").read_text()


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("n", 2), ("", 2)])
def test_a_terminal_is_asked(bench_here, answer, code):
    bench_here("import", MADE / "finished.benchpack")
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as keyboard, open(theirs) as terminal:
        keyboard.write(f"{answer}\n".encode())
        command = [sys.executable, "-m", "bench", "persist", "two"]
        assert subprocess.run(command, stdin=terminal, stderr=terminal, stdout=subprocess.DEVNULL).returncode == code
    assert os.path.exists("persist") == (code == 0)


def test_a_plugins_shell_text_is_shown(tmp_path):
    store_imported([SettingRecord("s", "local", "slow", "conf", "1", "2", where={"folder": "/somewhere"})])
    said = Machine(tmp_path / "machine").bench("persist", "s", "--db", tmp_path / "results/bench.db", code=2)
    assert "| printf %s 2 > /somewhere/conf" in said


def test_nothing_that_is_written_hides_behind_a_name_or_an_escape(bench_here):
    where = {"path": "/etc/other", "ending": "\n"}
    store_imported([SettingRecord("s", "local", "file", "harmless", "0", "it's\r\x1b[2K$(x)", where=where)])
    said = bench_here("persist", "s", code=2).stderr
    assert "path: /etc/other" in said and r"it's\r\x1b[2K$(x)" in said


def test_the_commands_that_only_undo_sh_has_are_shown_too(bench_here):
    where = {"get": "look", "set": "touch $value", "folder": "/"}
    store_imported([sound("mtu"), SettingRecord("t", "local", "command", "c", "1", "2", where=where, found="1")])
    assert "| touch 1" in bench_here("persist", "s", "--drop", "t", code=2).stderr


@pytest.mark.parametrize("knob", SOUND)
def test_a_field_that_is_not_plain_data_is_refused_even_with_yes(bench_here, knob):
    good, bad = sound(knob), []
    for text in ("'$(x)'", "\nx"):
        bad += [replace(good, **{name: getattr(good, name) + text}) for name in ("key", "new", "old", "restart")]
        bad += [replace(good, found=text), *(sound(knob, **{name: own + text}) for name, own in good.where.items())]
    store_imported([good], *([each] for each in bad))
    bench_here("persist", "1:s", "--yes", "--out", "good")
    for number in range(2, len(bad) + 2):
        assert "Nothing was written" in bench_here("persist", f"{number}:s", "--yes", code=2).stderr
    assert not Path("persist").exists()


@pytest.mark.parametrize(
    "setting",
    [
        sound("service", name="../../bin/x"),
        sound("module", name="-C"),
        replace(sound("module"), new="loaded --config=/x"),
        sound("vm_disk", disk="scsi1 --hookscript x"),
        sound("vcpu_affinity", vm="x"),
        sound("aix_device", attached=json.dumps(ATTACHED).replace("rfc1323", "a;x")),
        sound("aix_device", attached=json.dumps(ATTACHED).replace("en0", "$(x)")),
        replace(sound("mtu"), where={}),
        replace(sound("mtu"), restart="it"),
        replace(sound("mtu"), knob="nvme_align"),
    ],
)
def test_a_setting_that_no_knob_makes_is_refused(bench_here, setting):
    store_imported([setting])
    assert "Nothing was written" in bench_here("persist", "s", "--yes", code=2).stderr
    assert not Path("persist").exists()
