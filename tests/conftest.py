import os
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.places import claims_folder, end_leases

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

settings.register_profile(
    "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")
# Hypothesis also draws the constants in whichever of bench's modules are loaded, so that a test's examples would
# depend on the tests that its worker has run before.
providers.is_local_module_file = lambda path: False

pytest_plugins = [
    "tests.support.sshd",
    "tests.support.bed",
    "tests.support.namespaces",
    "tests.support.postgres",
    "tests.support.databases",
    "tests.support.shortcuts",
    "tests.support.fleet_hosts",
]
_RUNNER_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


@pytest.fixture(autouse=True)
def own_places(tmp_path, monkeypatch):
    """No test sees this machine's journal or database, or leaves a file in the checkout."""
    monkeypatch.setenv("BENCH_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("_BENCH_CLAIMS", str(claims_folder(tmp_path)))
    monkeypatch.delenv("BENCH_LEASE", raising=False)
    monkeypatch.delenv("BENCH_DB", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each start of bench compiles all of it
    monkeypatch.chdir(tmp_path)
    yield
    end_leases(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skipped test fails. {report.longrepr[-1]}"
    return report


@pytest.fixture
def bench():
    """Runs the real command in the test's folder. `code` is the exit code that it must give; None takes any."""

    def run(*arguments, code=0, stdin="", env=None, timeout=600):
        done = subprocess.run(
            [sys.executable, "-m", "bench", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture
def bench_here():
    """As `bench`, inside the test's process: far quicker, where no signal or terminal is involved."""
    from click.testing import CliRunner

    from bench.cli import cli

    def run(*arguments, code=0, stdin="", env=None):
        handlers = {number: signal.getsignal(number) for number in _RUNNER_SIGNALS}
        try:
            done = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, env=env, catch_exceptions=False)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        assert code is None or done.exit_code == code, f"exit {done.exit_code}\n{done.output}"
        return done

    return run
