"""The journals, databases and pack that release 0.1.0 left still restore, resume and open."""

import shutil

import pytest

from bench import open_results
from tests.released.machine import DATABASE, MADE, Machine
from tests.support.forked import Forked

SETTINGS, AS_FOUND = ("plain", "a", "b"), ("it's old\n", "1", "2")
LEVELS = {"baseline": [102] * 2, "one": [1210] * 2, "two": [1270] * 2}


def levels(machine):
    """By state: each counted trial's throughput, which tells the values that were in force."""
    with open_results(machine.folder / DATABASE) as results:
        counted = results.trials(1).query("status == 'ok' and metric == 'throughput'")
    return {state: list(own["value"]) for state, own in counted.groupby("state")}


def status(machine):
    with open_results(machine.folder / DATABASE) as results:
        return results.runs()["status"].iloc[0]


class QuickMachine(Machine):
    def bench(self, *arguments, code=0):
        process = Forked(arguments, self.environment, self.folder)
        said = "".join(process.communicate())
        assert process.returncode == code and "Traceback" not in said, f"exit {process.returncode}\n{said}"
        return said


@pytest.fixture
def machine(tmp_path):
    return QuickMachine(tmp_path / "machine")


@pytest.fixture
def killed(machine):
    """In a trial of `one`, whose write of `a` has moved `b`."""
    assert machine.load("killed").read(*SETTINGS) == ("new\n", "2", "10")
    return machine


@pytest.fixture
def rebooted(machine):
    """From here on `live` is `conf` itself, so no reboot can fall due again."""
    machine.placeholders["@BOOT@"] = "00000000-0000-4000-8000-000000000000"
    assert machine.load("paused").read("a", "conf", "live") == ("2", "2", "1")
    (machine.folder / "a").write_text("0")
    (machine.folder / "live").unlink()
    (machine.folder / "live").symlink_to("conf")
    return machine


def test_a_killed_run_is_restored(killed):
    killed.bench("restore")
    assert killed.read(*SETTINGS) == AS_FOUND and killed.is_released
    assert levels(killed) == {"baseline": [102]}
    assert "NOT RESTORED" not in killed.bench("list")


def test_a_killed_run_is_restored_without_its_database(killed):
    shutil.rmtree(killed.folder / "results")
    killed.bench("restore")
    assert killed.read(*SETTINGS) == AS_FOUND and killed.is_released


def test_a_killed_run_is_restored_by_sh_alone(killed):
    killed.run("sh", "state/undo-local.sh")
    assert killed.read(*SETTINGS) == AS_FOUND and killed.is_released
    killed.bench("restore")
    assert killed.read(*SETTINGS) == AS_FOUND and "NOT RESTORED" not in killed.bench("list")


def test_a_killed_run_is_resumed(killed):
    killed.bench("resume", "--yes")
    assert (status(killed), levels(killed)) == ("done", LEVELS)
    assert killed.read(*SETTINGS) == AS_FOUND and killed.is_released


def test_a_killed_run_holds_its_host_against_a_new_run(killed):
    assert "bench restore" in killed.bench("run", "killed.yaml", "--yes", code=3)
    assert killed.read(*SETTINGS) == ("new\n", "2", "10") and not killed.is_released


def test_a_paused_run_is_resumed_after_its_reboot(rebooted):
    assert status(rebooted) == "paused"
    rebooted.bench("resume", "1", "--yes", "--db", rebooted.folder / DATABASE)  # as its boot unit does
    assert (status(rebooted), levels(rebooted)) == (
        "done",
        {"baseline": [101] * 2, "quick": [201] * 2, "slow": [202] * 2},
    )
    assert rebooted.read("a", "conf") == ("1", "1") and rebooted.is_released


def test_a_paused_run_is_restored_after_its_reboot(rebooted):
    rebooted.bench("restore")
    assert rebooted.read("a", "conf") == ("1", "1") and rebooted.is_released


def test_a_paused_run_is_restored_in_place_of_its_reboot(machine):
    machine.load("paused").bench("restore")
    assert machine.read("a", "conf", "live") == ("1", "1", "1") and machine.is_released


def test_a_pack_is_imported_whole(machine):
    machine.bench("import", MADE / "finished.benchpack")
    assert (status(machine), levels(machine)) == ("imported", LEVELS)
    with open_results(machine.folder / DATABASE) as results:
        assert list(results.settings()["new"]) == ["new", "2", "70"]
        assert len(results.telemetry()) and "102" in results.raw_output(1)
    machine.bench("compare", "baseline", "two")
