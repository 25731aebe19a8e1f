"""`--format tuned`. The profile's script runs on temporary files; tests/lab installs a profile in the real tuned."""

import configparser
import subprocess
from pathlib import Path

import pytest

from bench.model.records import SettingRecord
from tests.persist.test_imported import sound
from tests.persist.test_persist import knobs, store_run

COSTS = {"baseline": 1, "s": 0.6}


def sysctl(name, value):
    return SettingRecord(
        "s", "local", "sysctl", name, "0", value, where={"path": f"/proc/sys/{name.replace('.', '/')}"}
    )


def sysfs(path, value):
    return SettingRecord("s", "local", "file", path, "0", value, where={"path": path})


def ring(option):
    where = {"port": "eth0", "option": option}
    return SettingRecord("s", "local", "nic_rings", f"eth0 ring {option}", "256", "512", where=where)


def daemon(state):
    return SettingRecord("s", "local", "service", "service tuned", "running", state, where={"name": "tuned"})


@pytest.fixture
def exported(bench_here):
    """The sections as tuned's loader reads them, and what the command said."""

    def run(settings=None, found=None, code=0):
        facts = {"tuned profile": found} if found else {}
        store_run(COSTS, settings and {"s": settings}, environment={"local": {"facts": facts}})
        done = bench_here("persist", "--format", "tuned", "--out", "out", code=code)
        for script in Path("out").glob("*/*.sh"):
            subprocess.run(["sh", "-n", script], check=True)
        parser = configparser.RawConfigParser(delimiters="=", inline_comment_prefixes="#")
        parser.read("out/local/tuned.conf")
        return {name: dict(parser[name]) for name in parser.sections()}, done.stdout + done.stderr

    return run


def test_the_script_sets_verifies_and_puts_back(exported):
    sections, _ = exported()
    assert list(sections) == ["main", "bench_script"]

    def call(*words):
        return subprocess.run(["out/local/script.sh", *words], capture_output=True, check=False).returncode, knobs()

    assert call("verify") == (1, "0")
    assert call("start") == call("verify", "ignore_missing") == call("stop") == (0, "1")
    assert call("stop", "full_rollback") == (0, "0")


def test_native_sections_and_what_goes_beside_the_profile(exported):
    others = [sound(knob) for knob in ("mtu", "module", "irq_affinity", "service", "kernel_cmdline", "vcpu_affinity")]
    own = [
        sysctl("net.ipv4.tcp_rmem", "1 2 3"),
        sysctl("vm.dirty_bytes", "8192"),
        sysfs("/sys/kernel/mm/transparent_hugepage/enabled", "never"),
        sysfs("/sys/block/sda/queue/scheduler", "none"),
    ]
    sections, said = exported([*own, *others, ring("rx"), ring("tx")])
    assert sections["net_eth0"] == {"type": "net", "devices": "eth0", "dynamic": "false", "ring": "rx 512,tx 512"}
    assert sections["sysctl"] == {"net.ipv4.tcp_rmem": "1 2 3", "vm.dirty_bytes": "8192", "vm.dirty_ratio": "0"}
    assert sections["vm"] == {"drop": "dirty_bytes,dirty_ratio", "transparent_hugepages": "never"}
    assert sections["sysfs"] == {"/sys/block/sda/queue/scheduler": "none", "/sys/class/net/eth0.100/mtu": "9000"}
    assert "beside it: kernel parameter a, service irqbalance, VM 101 vCPU 0 affinity." in said
    assert "does not check them: module null_blk, eth0 IRQ" in said
    files = {path.name: path.read_text() for path in Path("out/local").iterdir()}
    assert {"bench-hook-101.sh", "modprobe.conf", "cmdline.txt"} <= files.keys() and "sysctl.conf" not in files
    assert "irqbalance" in files["bench-tuning.service"] and "systemctl" not in files["script.sh"]


@pytest.mark.parametrize("value", ["${f:exec:id}", "a #b", "a\n[script]\nscript=/x", ">5", '"a"', "a|b", "a\rb", ""])
def test_values_stay_text(exported, value):
    sections, _ = exported([sysctl("kernel.core_pattern", value), sysfs("/sys/a*/b=c", "1")])
    assert list(sections) == ["main", "bench_script"] and "$" not in Path("out/local/tuned.conf").read_text()
    assert "/proc/sys/kernel/core_pattern" in Path("out/local/script.sh").read_text()


@pytest.mark.parametrize(
    ("found", "settings", "include"),
    [
        (None, [], None),
        ("off", [], None),
        ("auto (virtual-guest)", [], "virtual-guest"),
        ("a b", [], "a,b"),
        ("a, stopped", [], None),
        ("a, stopped", [daemon("running")], "a"),
        ("a", [daemon("stopped")], None),
        ("a", [SettingRecord("s", "local", "tuned", "tuned profile", "a", "b c"), daemon("running")], "b,c"),
    ],
)
def test_it_includes_what_the_state_was_measured_on(exported, found, settings, include):
    sections, _ = exported([sysctl("vm.swappiness", "1"), *settings], found)
    assert sections["main"].get("include") == include
    assert not Path("out/local/apply.sh").exists()


@pytest.mark.parametrize(("found", "cause"), [("${f:exec:id}", "as a tuned profile"), ("bench-tuning", "one tuning")])
def test_what_cannot_be_included_is_refused(exported, found, cause):
    assert cause in exported(found=found, code=2)[1] and not Path("out").exists()
