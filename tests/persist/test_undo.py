"""Settings that move one another: undo.sh ends with the host as the run found it, or says what it does not know."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bench.model.records import SettingRecord, StateRecord
from bench.store import open_store
from tests.released.machine import MADE, Machine
from tests.support.runs import make_run

COUPLINGS = {
    "by every write": "echo $value > a; echo $((value * 5)) > b",
    "by a change": '[ "$(cat a)" = $value ] || echo $((value * 5)) > b; echo $value > a',
    "only upwards": "[ $value = 1 ] || echo 10 > b; echo $value > a",
}


def command(step, name, old, new, found=None, text=None):
    where = {"get": f"cat {name}", "set": text or f"echo $value > {name}", "folder": str(Path.cwd())}
    status = "unchanged" if old == new else "changed"
    return SettingRecord(step, "local", "command", name, old, new, status, where=where, found=found)


def store_ladder(*settings, **fields):
    """One step for each setting, on a host with a=1 and b=2."""
    Path("a").write_text("1\n")
    Path("b").write_text("2\n")
    steps = [each.step for each in settings]
    states = [StateRecord("baseline", "baseline")]
    for height, step in enumerate(steps, 1):
        states.append(StateRecord(step, parent=states[-1].name, steps=steps[:height], settings=settings[:height]))
    record, trials = make_run({state.name: 1 - height / 5 for height, state in enumerate(states)}, noise=0.002)
    with open_store(create=True) as store:
        store.add_runs([(replace(record, states=states, **fields), trials)])


def sh(script, code=0):
    """The values of a and b afterwards, and what it said."""
    done = subprocess.run(["sh", f"out/local/{script}"], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return tuple(Path(name).read_text().strip() for name in "ab"), done.stdout + done.stderr


@pytest.mark.parametrize("coupling", COUPLINGS.values(), ids=COUPLINGS)
@pytest.mark.parametrize(
    ("order", "b", "choice", "applied"),
    [
        ("ab", "7", ["two"], ("2", "7")),
        ("ab", "10", ["two"], ("2", "10")),
        ("ab", "2", ["two"], ("2", "2")),
        ("ab", "7", ["one"], ("2", "10")),
        ("ab", "7", ["two", "--drop", "one"], ("1", "7")),
        ("ab", "7", ["two", "--drop", "two"], ("2", "10")),
        ("ba", "7", ["two"], ("2", "7")),
        ("ba", "7", ["two", "--drop", "one"], ("2", "10")),
    ],
)
def test_the_host_ends_as_found(bench_here, coupling, order, b, choice, applied):
    step = dict(zip(order, ("one", "two"), strict=True))
    settings = {
        "a": command(step["a"], "a", "1", "2", "1", coupling),
        "b": command(step["b"], "b", "10" if order == "ab" else "2", b, "2"),
    }
    store_ladder(*map(settings.get, order))
    said = bench_here("persist", "--out", "out", *choice).stdout
    assert "10 ->" not in said and "not known" not in said
    assert sh("apply.sh")[0] == applied
    assert sh("undo.sh")[0] == ("1", "2")


@pytest.mark.parametrize("state", ["one", "two"])
def test_a_setting_that_sh_cannot_read_ends_as_found(bench_here, state):
    b = SettingRecord("two", "local", "sysctl", "b", "10", "7", where={"path": str(Path("b").absolute())}, found="2")
    store_ladder(command("one", "a", "1", "2", "1", COUPLINGS["by every write"]), b)
    bench_here("persist", "--out", "out", state)
    sh("apply.sh")
    assert sh("undo.sh")[0] == ("1", "2")


def test_settings_that_never_hold_at_once_are_a_failure(bench_here):
    b = command("two", "b", "10", "7", "2", "echo $value > b; echo 9 > a")
    store_ladder(command("one", "a", "1", "2", "1", COUPLINGS["by every write"]), b)
    bench_here("persist", "--out", "out")
    assert "FAILED: a = 1" in sh("undo.sh", code=1)[1]


def test_a_file_of_another_step_is_written_only_if_the_tuning_may_move_it(bench_here):
    where = {"path": str(Path("b").absolute()), "ending": "\n"}
    for run, (old, end) in enumerate([("2", "edited"), ("10", "2")], 1):
        b = SettingRecord("two", "local", "file", "b", old, "7", where=where, found="2")
        store_ladder(command("one", "a", "1", "2", "1"), b)
        bench_here("persist", "--out", "out", f"{run}:one")
        Path("b").write_text("edited")
        assert sh("undo.sh")[0] == ("1", end)


@pytest.mark.parametrize("state", ["one", "two"])
def test_a_run_of_the_first_release_ends_as_found(tmp_path, state):
    machine = Machine(tmp_path / "machine").load("finished")
    said = machine.bench("persist", state, "--out", "out")
    assert ("b: 2 -> 70" if state == "two" else "also sets: b = 2") in said and "not known" not in said
    machine.run("sh", "out/local/apply.sh")
    machine.run("sh", "out/local/undo.sh")
    assert machine.read("plain", "a", "b") == ("it's old\n", "1", "2")


def test_a_value_that_was_not_stored_is_not_claimed(bench_here):
    store_ladder(command("one", "a", "1", "2", text=COUPLINGS["by a change"]), command("two", "b", "10", "7"))
    said = bench_here("persist", "--out", "out").stdout
    assert "a: 1 -> 2" in said and "b: (not known) -> 7" in said
    sh("apply.sh")
    values, said = sh("undo.sh")
    assert values == ("1", "5") and "not known, so undo.sh sets what it read before its step: b." in said
    assert "though the tuning may move it: b." in bench_here("persist", "one").stdout


def test_a_pack_of_the_first_release_claims_no_starting_value_that_it_lacks(bench_here):
    bench_here("import", MADE / "finished.benchpack")
    assert "b: (not known) -> 70" in bench_here("persist", "two", "--yes").stdout
