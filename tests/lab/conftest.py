import contextlib
import os

import pytest

from tests.support.lab import Guest, temporary_guest

# Made absolute now: tests run in folders of their own.
RUNNING_LAB = os.environ.get("BENCH_LAB_DIR") and os.path.abspath(os.environ["BENCH_LAB_DIR"])


@pytest.fixture(autouse=True)
def time_to_start(monkeypatch):
    """Under emulation on a busy machine, a tool can take longer to start than bench allows."""
    monkeypatch.setenv("BENCH_HANG_MARGIN", "5m")


@pytest.fixture(scope="session")
def lab():
    """The guest that all tests marked `lab` share: leave it as you found it."""
    if RUNNING_LAB:
        guest = Guest(RUNNING_LAB)
        if not guest.pid:
            pytest.fail(f"No guest is running in BENCH_LAB_DIR ({RUNNING_LAB}). Run `make lab`, or unset it.")
        guest.wait_for_ssh()
        yield guest
    else:
        with temporary_guest() as guest:
            yield guest.start()


@pytest.fixture
def new_guest():
    """Boots a guest for this test alone, which is marked `lab_long`. Options are those of lab.qemu.Hardware."""
    with contextlib.ExitStack() as guests:
        yield lambda wait=True, **options: guests.enter_context(temporary_guest(**options)).start(wait=wait)
