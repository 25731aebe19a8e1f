"""`bench rerun`, and the inputs that a run stores for it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.model.inputs import Inputs
from bench.runner.inputs import without_passwords
from bench.scenario.shell_texts import mentions
from bench.store import open_store
from tests.support.bed import stored_run, stored_trials

JOB = "[r]\nioengine=null\nrw=read\nsize=1m\nbs={}\n"


def change_tool(bed):
    with (bed.folder / "tool").open("a") as file:
        file.write("# edited\n")


def update(number, **changes):
    with open_store() as store:
        store.update_run(number, **changes)


@pytest.mark.parametrize("old", [False, True], ids=["new", "from before inputs were stored"])
def test_the_same_text_vars_and_options_from_another_folder(bed, bench_here, monkeypatch, old):
    steps = [{"name": "up", "apply": [{"file": {"path": "a", "value": "$top"}}]}, bed.step("other", b=2)]
    path = bed.scenario(vars={"top": "2"}, steps=steps)
    flags = ("--set", "top=4", "--rounds", 2, "--measure", "0.3s", "--skip", "other", "--label", "mine")
    bench_here("run", path, *flags, "--yes", "--allow", "restarts")
    if old:
        update(1, inputs=Inputs())
    path.write_text("nonsense")
    Path("bed.local.yaml").write_text("top: 9")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "Add --yes" in bench_here("rerun", 1, "--db", "../results/bench.db", code=2).stderr
    monkeypatch.chdir(bed.folder / "elsewhere")
    done = bench_here("rerun", "mine", "--yes", "--db", "../results/bench.db")
    assert ("cannot tell if it has changed" in done.stderr) == old
    bench_here("rerun", 2, "--yes", "--set", "top=5", "--measure", "0.4s")

    def measured(run):
        return sorted((each.state, each.measure, each.measurement.metrics[0].value) for each in stored_trials(run))

    assert measured(1) == measured(2) == [("baseline", 0.3, 101)] * 2 + [("up", 0.3, 401)] * 2
    assert measured(3)[2:] == [("up", 0.4, 501)] * 2
    assert (stored_run(2).label, stored_run(2).checkpoint.allowed) == ("mine", [])


def test_a_new_requirement_keeps_the_stored_ones(bed, bench_here):
    bench_here(
        "run", bed.scenario(), "--yes", "--rounds", 1, "--require", "throughput > 1", "--require", "throughput < 9k"
    )
    bench_here("rerun", 1, "--yes", "--require", "throughput > 2")
    assert stored_run(2).goal.require == ("throughput < 9k", "throughput > 2")


def test_a_changed_script_is_refused_and_a_missing_one_written(bed, bench_here):
    bench_here("run", bed.scenario(), "--yes", "--minimize", "throughput")
    text = Path("tool").read_text()
    assert stored_run().inputs.scripts == {str(bed.folder / "tool"): text}
    change_tool(bed)
    for command in (("rerun", 1), ("resume", 1, "--rounds", 1)):
        assert "tool has changed" in bench_here(*command, "--yes", code=2).stderr
    assert len(stored_trials()) == 3 and stored_run().status == "done" and bed.is_released
    bench_here("run", "bed.yaml", "--yes")
    assert "tool has changed" in bench_here("compare", "1:tuned", "2:tuned").stderr
    Path("tool").unlink()
    assert "missing" in bench_here("rerun", 1, code=2).stderr and not Path("tool").exists()
    bench_here("rerun", 1, "--yes")
    assert Path("tool").read_text() == text and stored_run(3).goal == stored_run(1).goal


def test_a_job_file_is_repeated_as_it_was(bed, bench_here):
    Path("db.fio").write_text(JOB.format("8k"))
    bench_here("run", bed.scenario(workloads={"disk": {"tool": "fio", "job_file": "db.fio"}}, steps=[]))
    Path("db.fio").write_text(JOB.format("16k"))
    assert "db.fio has changed" in bench_here("resume", 1, "--rounds", 1, code=2).stderr
    assert "db.fio has changed" in bench_here("rerun", 1).stderr
    assert stored_run(2).inputs.files == {"db.fio": JOB.format("8k")}
    assert stored_trials(2)[0].load == stored_trials(1)[0].load != ""


def test_an_unattended_resume_that_refuses_puts_the_host_back(bed, bench_here):
    bed.kill_at("trial 2 2")
    bed.let_go()
    change_tool(bed)
    assert "bench restore" in bench_here("resume", "--yes", code=2).stderr
    update(1, status="paused")
    assert "tool has changed" in bench_here("resume", "--yes", code=1).stderr
    assert bed.values == ("1", "1") and bed.is_released and stored_run().restored


def test_a_pack_shows_everything_before_anything_runs(bed, bench_here, sshd, monkeypatch):
    Path("measure.sh").write_text("echo measured >> marks # \x1b[2K\necho '{\"iops\": 5}'\n")
    workloads = {"w": {"tool": "command", "run": "sh measure.sh", "before_trial": "echo before >> $marks"}}
    setting = {"get": f"echo get >> $marks; cat {bed.folder}/a", "set": f"echo $value > {bed.folder}/a", "value": 2}
    steps = [{"name": "up", "host": "box", "apply": [{"command": setting}]}]
    variables = {"box": sshd.destination, "marks": str(bed.folder / "all-marks")}
    bench_here("run", bed.scenario(vars=variables, hosts={"box": "$box"}, workloads=workloads, steps=steps), "--yes")
    bench_here("pack", 1)
    Path("all-marks").unlink()
    Path("theirs").mkdir()
    monkeypatch.chdir("theirs")
    bench_here("import", "../run-1.benchpack")
    proxied = f"-o 'ProxyCommand=touch {bed.folder}/contacted' {sshd.destination}"
    said = bench_here("rerun", 1, "--set", f"box={proxied}", code=2).stderr
    shown = (f"echo get >> {bed.folder}/all-marks", f"echo before >> {bed.folder}/all-marks", f"ssh {proxied}")
    assert all(each in said for each in (*shown, "echo measured >> marks # \\x1b[2K", "add --yes"))
    assert not any(Path(name).exists() for name in ("../all-marks", "../contacted", "measure.sh"))
    bench_here("rerun", 1, "--yes")
    assert Path("marks").read_text() == "measured\n" * 2 and stored_run(2).status == "done"


def test_a_pack_gives_no_consent_and_writes_no_script_elsewhere(bed, bench_here, monkeypatch):
    bench_here("run", bed.scenario(), "--yes")
    inputs = stored_run().inputs
    inputs.options["allow"] = ["writes"]
    update(1, inputs=inputs)
    bench_here("pack", 1)
    Path("theirs").mkdir()
    monkeypatch.chdir("theirs")
    bench_here("import", "../run-1.benchpack")
    bench_here("rerun", 1, "--yes")
    assert stored_run(2).checkpoint.allowed == []
    Path("../tool").unlink()
    assert "only inside this folder" in bench_here("rerun", 1, "--yes", code=2).stderr


def test_the_commit_and_scripts_are_reported_without_secrets(bed, bench_here, monkeypatch, undrawn):
    monkeypatch.setenv("WORD", "swordfish-7")
    Path("go.sh").write_text("# zebra-quartz\nPGPASSWORD=hunter-22\n: swordfish-7\necho '{\"iops\": 5}'\n")
    workloads = {"w": {"tool": "command", "run": "sh go.sh $word >> log; cat log"}}
    path = bed.scenario(vars={"word": {"secret": True}}, workloads=workloads, steps=[])
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "a"], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert json.loads(bench_here("run", path, "--json").stdout)["commit"] == commit
    Path("a").write_text("2")
    bench_here("rerun", 1)
    inputs = stored_run(2).inputs
    assert inputs.commit == f"{commit}-dirty" and list(inputs.scripts) == ["go.sh"]
    assert "swordfish" not in str(inputs) and "hunter" not in str(inputs)
    for flags, shown in (((), True), (("--redact",), False)):
        shutil.rmtree("out", ignore_errors=True)
        bench_here("report", 2, "--out", "out", *flags)
        text = Path("out/report.md").read_text()
        assert (commit in text, "zebra-quartz" in text) == (shown, shown)


@pytest.mark.parametrize(
    ("text", "run"),
    [
        ("./x --in data > out.sh", ["x"]),
        ("A=1 python3 -u x; cat ./data", ["x"]),
        ("cd sub && . ./x", ["sub/x"]),
        ("sh -c 'true | ./x'", ["x"]),
        ("bench_s='my x'; sh \"${bench_s}\"", ["my x"]),
        ("# it's\ntrue\n./x", ["x"]),
    ],
)
def test_the_files_that_shell_text_runs(text, run):
    assert [each.path for each in mentions(text) if each.is_run] == run


@settings(max_examples=200)
@given(st.text("ax/.-c $={}'\"\\\n;><#(", max_size=30))
def test_any_shell_text_can_be_read(text):
    assert all(each.path for each in mentions(text)) and without_passwords(text) == text


@pytest.mark.parametrize(
    "line", ["PGPASSWORD=abc x", "password = 'abc'", "x --password=abc", "psql postgres://u:abc@h"]
)
def test_spelled_out_passwords_are_taken_out(line):
    assert "abc" not in without_passwords(line)
    assert without_passwords(line.replace("'abc'", "x()").replace("abc", "$A")).count("@secret") == 0
