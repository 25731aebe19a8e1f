"""`make demo`'s script, with real fio and iperf3. One short round gives no verdict, so noise decides nothing here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench import open_results

ROOT = Path(__file__).parent.parent
SCRIPTS = ROOT / "scripts"
BRIEFLY = ("--rounds", "1", "--warmup", "100ms", "--measure", "300ms")


def program(name, text):
    path = Path("bin", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def run(*command):
    environment = {**os.environ, "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def test_the_demo_changes_an_mtu_puts_it_back_and_ends_with_its_pages():
    if (probe := run(SCRIPTS / "private-link.sh", "true")).returncode:
        pytest.skip(probe.stderr)
    counters = "cat /sys/class/net/far0/statistics/rx_bytes /sys/class/net/lo/statistics/rx_bytes >received"
    program("bench", f'{sys.executable} -m bench "$@" || exit; [ ! -e /sys/class/net/far0 ] || {counters}')
    done = run(SCRIPTS / "demo.sh", *BRIEFLY)
    assert done.returncode == 0, done.stderr
    assert re.search(r"(?s)near0 mtu: 1500 -> 9000.*Restored and read back", done.stderr)
    assert "After the run, the kernel gives near0 an MTU of 1500." in done.stdout
    over_the_link, over_the_loopback = map(int, Path("received").read_text().split())
    assert over_the_link > 10 * max(over_the_loopback, 9000)

    ending = done.stdout.partition("What was found")[2]
    assert "jumbo-frames shows" in ending
    assert [Path(page).is_file() for page in re.findall(r"Open (\S+)", ending)] == [True, True]
    assert (ROOT / re.search(r"bench tune (\S+)", ending)[1]).is_file()


def test_without_namespaces_the_demo_says_why_and_measures_the_loopback():
    program("unshare", "echo 'unshare: Operation not permitted' >&2; exit 1")
    program("bench", f'case $* in *demo-loopback.yaml*) exec {sys.executable} -m bench "$@" ;; esac')
    done = run(SCRIPTS / "demo.sh", *BRIEFLY)
    assert done.returncode == 0, done.stderr
    assert "(unshare: Operation not permitted), so no setting is changed" in done.stdout
    assert "put back" not in done.stdout
    with open_results() as results:
        assert set(results.trials().state) == {"baseline", "larger-datagrams"}


def test_an_installer_is_heard_only_when_it_fails():
    Path("scripts").mkdir()
    logged = shutil.copy(SCRIPTS / "logged.sh", "scripts")
    done = run(logged, "sh", "-c", "echo fetching; echo unpacking >&2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    done = run(logged, "sh", "-c", "echo no such package; exit 7")
    assert done.returncode == 7
    assert re.search(r"(?s)no such package.*install\.log", done.stderr)
    assert Path("install.log").read_text() == "fetching\nunpacking\nno such package\n"
