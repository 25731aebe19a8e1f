"""Synthetic runs whose settings are temporary files. tests/lab installs the real thing."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from bench.hosts import LocalHost
from bench.model.records import SettingRecord, StateRecord
from bench.store import open_store
from tests.support.knobs import find, tree_to_install_on
from tests.support.proxmox import temporary_node
from tests.support.runs import make_run


def file_setting(step, name, new="1", **more):
    path = Path(name).absolute()
    path.write_text("0\n")
    return SettingRecord(step, "local", "file", str(path), "0", new, where={"path": str(path), "ending": "\n"}, **more)


def store_run(costs, settings=None, without=None, **fields):
    """A ladder in which step number N sets the file `knobN`, with leave-one-out variants if `without` has costs."""
    _, *steps = costs
    settings = {step: [file_setting(step, f"knob{number}")] for number, step in enumerate(steps, 1)} | (settings or {})

    def state(name, own, kind="step", **more):
        records = [each for step in ("baseline", *own) for each in settings.get(step, ())]
        return StateRecord(name, kind, steps=own, settings=records, **more)

    states = [state("baseline", [], "baseline")]
    for height, step in enumerate(steps, 1):
        states.append(state(step, steps[:height], parent=states[-1].name))
    for step, cost in (without or {}).items():
        others = [each for each in steps if each != step]
        states.append(state(f"without-{step}", others, "variant", parent=steps[-1], leaves_out=step))
        costs = {**costs, f"without-{step}": cost}
    record, trials = make_run(costs, noise=0.002, **fields)
    with open_store(create=True) as store:
        store.add_runs([(replace(record, states=states), trials)])


def knobs():
    return "".join(path.read_text().strip() for path in sorted(Path().glob("knob?")))


@pytest.fixture
def persisted(bench_here):
    """What the files hold after apply.sh, and what the command said. undo.sh must put them back."""

    def run(*arguments):
        said = bench_here("persist", "--out", "out", *arguments).stdout
        assert set(knobs()) == {"0"}
        subprocess.run(["sh", "out/local/apply.sh"], check=True, capture_output=True)
        applied = knobs()
        subprocess.run(["sh", "out/local/undo.sh"], check=True, capture_output=True)
        assert set(knobs()) == {"0"}
        return applied, said

    return run


def test_the_best_rung_keeps_a_step_that_gains_nothing_alone(persisted):
    store_run({"baseline": 1, "irq": 1, "pin": 0.6, "harm": 0.9})
    applied, said = persisted()
    assert applied == "110" and "State pin of run 1" in said and "largest established gain" in said
    assert persisted("1:harm")[0] == persisted("tuned")[0] == persisted("1", "--state", "harm")[0] == "111"
    assert "Against baseline: the ladder up to pin cuts" in persisted("--state", "pin")[1]
    applied, said = persisted("--drop", "irq", "--drop", "harm")
    assert applied == "010" and "never measured" in said


def test_only_leave_one_out_evidence_drops_a_step(persisted):
    store_run({"baseline": 1, "idle": 1, "irq": 1, "pin": 0.6}, without={"idle": 0.6, "irq": 0.9, "pin": 1})
    applied, said = persisted()
    assert applied == "011" and "measured, as without-idle" in said and "irq is needed" in said
    assert persisted("--keep", "idle")[0] == "111"


def test_steps_that_stand_in_for_each_other_are_not_both_dropped(persisted):
    store_run({"baseline": 1, "a": 0.8, "b": 0.8, "c": 0.6}, without={"a": 0.6, "b": 0.6, "c": 0.8})
    applied, said = persisted()
    assert applied in ("011", "101") and "several steps at once was never measured" in said


@pytest.mark.parametrize(("weak", "by_default", "measured"), [("b", "10", True), ("a", "01", False)])
def test_a_step_that_weakens_security_must_be_named(persisted, weak, by_default, measured):
    setting = file_setting(weak, "knob1" if weak == "a" else "knob2", consents=["insecure"])
    store_run({"baseline": 1, "a": 0.8, "b": 0.6}, {weak: [setting]})
    applied, said = persisted()
    assert applied == by_default and f"--keep {weak}" in said and ("never measured" not in said) == measured
    assert persisted("tuned")[0] == persisted("1:tuned")[0] == by_default
    assert persisted("--keep", weak)[0] == "11"


def test_a_setting_of_two_steps_goes_back_to_the_value_as_found(persisted):
    store_run({"baseline": 1, "a": 0.8, "b": 0.6}, {"b": [replace(file_setting("b", "knob1", "2"), old="1")]})
    assert persisted()[0] == persisted("--drop", "a")[0] == "20"


def test_where_no_step_gained_not_even_the_untuned_start_is_written(bench_here):
    store_run({"baseline": 1, "a": 1.2}, {"baseline": [file_setting("baseline", "knob0")]})
    assert "nothing was written" in bench_here("persist").stdout
    assert not Path("persist").exists()


@pytest.mark.parametrize("name", ["<script>", "$x^2$", "=1+1", "a|b", "it's $(touch made) `touch made`\\"])
def test_a_name_is_shown_as_typed_and_runs_nowhere(persisted, name):
    store_run({"baseline": 1, name: 0.6}, name=f"../{name}")
    applied, said = persisted()
    assert applied == "1" and name in said and name in Path("out/local/apply.sh").read_text()
    assert not Path("made").exists()


def test_refusals_write_nothing(bench_here):
    store_run({"baseline": 1, "pin": 0.6})
    assert "Did you mean 'pin'" in bench_here("persist", "--drop", "pinn", code=2).stderr
    assert "Did you mean 'pin'" in bench_here("persist", "--state", "pinn", code=2).stderr
    Path("mine/local").mkdir(parents=True)
    Path("mine/local/undo.sh").write_text("my own")
    assert "did not write it" in bench_here("persist", "--out", "mine", code=2).stderr
    assert os.listdir("mine/local") == ["undo.sh"] and not Path("persist").exists()


def test_files_of_an_earlier_choice_do_not_linger(bench_here):
    where = {"name": "mitigations", "loader": "grub", "base": "(absent)", "owner": "run"}
    weak = SettingRecord("b", "local", "kernel_cmdline", "k", "(absent)", "mitigations=off", where=where, reboot=True)
    store_run({"baseline": 1, "a": 0.8, "b": 0.6}, {"b": [replace(weak, consents=["insecure"])]})
    bench_here("persist", "1:b")
    assert Path("persist/1-synthetic/local/cmdline.txt").read_text().endswith("\nmitigations=off\n")
    bench_here("persist")
    assert not any("mitigations" in path.read_text() for path in Path("persist/1-synthetic/local").iterdir())


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="pinning needs two CPUs to show")
def test_the_hook_pins_calls_the_earlier_hook_and_never_blocks_a_start(bench_here, tmp_path, monkeypatch):
    with temporary_node() as node:
        monkeypatch.setenv("PATH", f"{node.bin}:{os.environ['PATH']}")
        monkeypatch.setenv("SNIPPETS", "local")
        earlier, ours = tmp_path / "owner.sh", tmp_path / "snippets" / "bench-hook-101.sh"
        earlier.write_text(f'#!/bin/sh\necho "$*" >> {tmp_path}/called\n[ "$1" = 101 ]\n')
        earlier.chmod(0o755)
        node.add_volume("local:snippets/owner's.sh", earlier)
        node.add_volume("local:snippets/bench-hook-101.sh", ours)
        node.add_vm(kind="empty", hookscript="local:snippets/owner's.sh")
        cpu, config = max(os.sched_getaffinity(0)), node.config_file().read_text()
        pins = [
            SettingRecord("pin", "pve", it.setting.knob, it.setting.key, None, it.value, where=it.setting.where)
            for it in find(LocalHost(), "vcpu_affinity", {"vm": "101", "cpus": str(cpu)})
        ]
        store_run({"baseline": 1, "pin": 0.6}, {"pin": pins})
        bench_here("persist", "--out", "out")
        host = tree_to_install_on(tmp_path / "tree", "out/pve")

        host.run("sh out/pve/install.sh")
        assert "installed already" in host.run("sh out/pve/install.sh", check=False).stderr
        node.qm("shutdown", "101")
        for phase in ("pre-start", "post-start"):  # there is no QEMU to pin
            assert subprocess.run([ours, "101", phase], capture_output=True).returncode == 0
        assert subprocess.run([ours, "102", "pre-start"]).returncode == 1  # the owner's own veto
        (tmp_path / "called").unlink()
        node.qm("start", "101")
        assert frozenset([cpu]) in node.affinities()
        assert (tmp_path / "called").read_text() == "101 post-start\n"

        host.run("sh out/pve/undo.sh")
        assert node.config_file().read_text() == config
        assert not ours.exists() and os.listdir(host.root / "etc") == ["hostname"]


def test_a_script_has_the_config_knobs_awk_program_once(bench_here):
    conf = Path("app.conf").absolute()
    conf.write_text("mode = slow\nsize = 1\n")
    records = [
        SettingRecord("a", "local", "config", f"{conf} {name}", old, new, where=where)
        for name, old, new in (("mode", "slow", "fast"), ("size", "1", "'$config_program'"))
        for where in [{"path": str(conf), "section": "", "name": name}]
    ]
    store_run({"baseline": 1, "a": 0.5}, {"a": records})
    bench_here("persist", "--out", "out")
    for script, text in (("apply", "mode = fast\nsize = '$config_program'\n"), ("undo", "mode = slow\nsize = 1\n")):
        assert Path(f"out/local/{script}.sh").read_text().count("function value_length") == 1
        subprocess.run(["sh", f"out/local/{script}.sh"], check=True, capture_output=True)
        assert conf.read_text() == text
