"""The shipped postgres-latency scenario, with a real server."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

SCENARIO = str(Path(__file__).parents[2] / "scenarios/postgres-latency.yaml")
SHORT = ("--yes", "--set", "scale=1", "--warmup", "0", "--measure", "1s")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as parent:
        Path(parent).chmod(0o755)
        yield Path(parent, "db")
        if (control := Path(parent, "db/bench-control.sh")).exists():
            subprocess.run(["sh", control, "stop"], check=False)


def servers_in(folder):
    return subprocess.run(["pgrep", "-f", f"postgres -D {folder}"], capture_output=True, check=False).stdout


def test_it_asks_for_consent_and_then_runs_with_p99_as_the_headline(bench_here, folder):
    words = ("run", SCENARIO, *SHORT, "--rounds", "1", "--set", f"scratch={folder}")
    refusal = bench_here(*words, code=2).stderr
    assert ("--allow restarts" in refusal, "--allow insecure" in refusal, "writes" in refusal) == (True, True, False)
    assert not folder.exists()
    done = bench_here(*words, "--allow", "restarts,insecure")
    assert "db: p99 latency" in done.stdout
    assert not folder.exists()
    assert not servers_in(folder)


def test_a_scratch_server_and_the_users_own_are_never_mixed(bench_here, folder):
    mixed = bench_here("plan", SCENARIO, "--set", f"scratch={folder}", "--set", "conf=/my.conf", code=2)
    assert "server of your own" in mixed.stderr
    own = bench_here("run", SCENARIO, "--yes", "--set", f"pghost={folder}", code=2)
    assert "--allow writes" in own.stderr
    assert "--set conf=" in own.stdout + own.stderr


@pytest.mark.parametrize(
    ("lease", "then"), [("2s", ("resume", "1", "--yes", "--allow", "restarts")), ("off", ("restore",))]
)
def test_the_server_is_removed_after_kill_9(bed, bench_here, folder, lease, then):
    words = ("run", SCENARIO, *SHORT, "--set", f"scratch={folder}", "--allow", "restarts", "--skip", "async-commit")
    words += ("--rounds", "1")
    conf = folder / "data/postgresql.conf"
    run = bed.start(*words, env={**os.environ, "BENCH_LEASE": lease})
    wait_until(lambda: conf.exists() and "wal_buffers = 16MB" in conf.read_text(), "the step")
    run.kill()
    run.wait()
    if lease != "off":
        wait_until(lambda: not folder.exists(), "the lease")
        wait_until(lambda: "undone, not read back" in bench_here("status").stdout, "its receipt")
    bench_here(*then)
    assert not folder.exists()
    assert not servers_in(folder)
