"""The shipped scenario from a workstation: on a real terminal, with the stand-in behind a real sshd."""

import contextlib
import os
import pty
import select
import shutil
import subprocess
import sys

import pytest
import yaml

from bench.hosts import LocalHost
from bench.scenario.document import read_document
from bench.scenario.given import answers_path
from tests.support.proxmox import SCENARIO, temporary_node
from tests.support.sshd import Sshd, free_port

SKIPPED = [f"--skip={step}" for step in ("iothread", "halt-polling", "idle-states", "mitigations-off")]
GIVEN = ["--set=vm=101", "--set=disk=scsi1", "--set=nic=none"]

pytestmark = pytest.mark.skipif(os.geteuid() != 0 or LocalHost().has("qm"), reason="needs root on a workstation")


@pytest.fixture
def scenario(tmp_path):
    shutil.copy(SCENARIO, tmp_path)
    return tmp_path / SCENARIO.name


@pytest.fixture
def node(tmp_path):
    """The sshd of a node whose VM 101 has a file as its disk."""
    with temporary_node() as pve:
        pve.add_vm(scsi1="fast:vm-101-disk-1,size=4M")
        (tmp_path / "disk").write_bytes(os.urandom(4 << 20))
        pve.add_volume("fast:vm-101-disk-1", tmp_path / "disk")
        server = Sshd(tmp_path / "node", environment={"PATH": f"{pve.bin}:{os.environ['PATH']}"}).start()
        yield server
        server.stop()


def converse(arguments, *dialogue):
    """Types each answer at its question. Gives the exit code and all that the terminal showed."""
    ours, theirs = pty.openpty()
    waiting, shown, asked = list(dialogue), "", 0
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # the other end has closed
            while select.select([ours], [], [], 120)[0]:
                shown += os.read(ours, 1 << 16).decode()
                if waiting and shown[asked:].endswith(waiting[0][0]):
                    asked = len(shown)
                    os.write(ours, f"{waiting.pop(0)[1]}\n".encode())
        os.close(ours)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
    assert not waiting, shown
    return process.returncode, shown


def test_the_node_is_asked_for_first_and_until_it_is_one(bench_here, scenario, node, sshd, tmp_path):
    options = [*SKIPPED, f"--set=guest_disk={tmp_path}/disk", "--set=size=4M", "--set=sizes=4k"]
    brief = ["--yes", "--rounds=1", "--warmup=0", "--measure=200ms", "--skip=bare-metal"]
    code, shown = converse(
        ["run", scenario, *options, *brief],
        ("pve: ", f"-F /dev/null -p {free_port()} root@127.0.0.1"),
        ("pve: ", sshd.destination),
        ("pve: ", node.destination),
        ("vm [101]: ", ""),
        ("\ndisk: ", "scsi1"),
        ("guest: ", sshd.destination),
        ("\nnic: ", "none"),
    )
    assert code == 0, shown
    for words in ("This machine is not a Proxmox node", "cannot be reached", "test-host is not a Proxmox node"):
        assert shown.count(words) == 1
    saved = answers_path(read_document(scenario))
    assert next(iter(yaml.safe_load(saved.read_text()).items())) == ("pve", node.destination)
    assert (node.folder / "log").read_text().count("Accepted publickey") == 2  # for the questions, and for the run

    saved.unlink()
    bench_here("rerun", "1", "--yes")


@pytest.mark.parametrize("given", [[], [*GIVEN, "--set=guest=local"]])
def test_without_a_terminal_the_node_is_asked_for_once(bench_here, scenario, given):
    said = bench_here("run", scenario, *given, code=2).output
    for words in ("--set pve=", "not a Proxmox node", "local-qd1.yaml", "libvirt-qd1.yaml"):
        assert said.count(words) == 1
    assert ("--set vm=" in said) == (not given)
    assert "trial" not in said


def test_a_host_that_was_given_and_is_no_node_ends_it_before_any_question(bench_here, scenario, sshd):
    code, shown = converse(["plan", scenario, f"--set=pve={sshd.destination}"])
    said = bench_here("plan", scenario, f"--set=pve={sshd.destination}", *GIVEN, "--set=guest=local", code=2).output
    assert code == 2
    for text in (shown, said):
        assert len(text.strip().splitlines()) == 1 and "test-host is not a Proxmox node" in text


def test_a_vm_that_is_not_there_is_said_once_and_under_no_plan(bench_here, scenario, node):
    given = [f"--set=pve={node.destination}", *GIVEN, "--set=vm=999", "--set=guest=local", "--skip=halt-polling"]
    said = bench_here("plan", scenario, *given, code=2).output
    assert said.count("There is no VM 999") == 1
    assert "0 trials" not in said
