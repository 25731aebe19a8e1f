import json
import sqlite3
from pathlib import Path

import pytest

import bench as api
from bench.runner.secrets import Secrets
from tests.support.bed import stored_run, stored_trials

SECRET = "Zq7 'x\"$(id)`k9\\Wombat42"
VARS = {"password": {"secret": "true", "env": "DB_PASSWORD"}, "url": "db://me:$password@here"}


def scenario(bed, run="", **keys):
    seen = f'printf "%s\\n" "$PGPASSWORD" "$URL" $password \'$password\' > {bed.folder}/seen'
    lines = f"cat /proc/[0-9]*/cmdline > {bed.folder}/arguments 2>/dev/null"
    run = run or f'{seen}; {lines}; echo "in as $PGPASSWORD" >&2; sh {bed.folder}/tool trial'
    workload = {"tool": "command", "host": bed.host, "run": run, "env_PGPASSWORD": "$password", "env_URL": "$url"}
    return bed.scenario(**{"vars": VARS, "workloads": {"w": workload}, **keys})


def assert_stored_nowhere(folder, word="Wombat42"):
    assert word not in repr([stored_run(), stored_trials()])  # raw output is compressed in the file
    with sqlite3.connect("results/bench.db") as database:
        assert word not in "".join(database.iterdump())
    database.close()
    for path in folder.rglob("*"):
        assert path.name == "seen" or not path.is_file() or word.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("bed", ["local", "ssh"], indirect=True)
def test_the_program_gets_a_secret_and_nothing_else_does(bed, bench_here, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    said = bench_here("run", scenario(bed), "--yes").output
    assert (bed.folder / "seen").read_text().splitlines() == [SECRET, f"db://me:{SECRET}@here", SECRET, SECRET]
    assert "Wombat42" not in said
    assert "named like a password" not in said
    assert "in as @secret:password@" in stored_trials()[0].measurement.raw_output
    assert_stored_nowhere(bed.folder)


def test_a_killed_run_is_restored_without_its_secret_and_resumed_with_it(bed, bench_here, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    bed.kill_at("trial 2 2", "run", scenario(bed), "--yes")
    bed.let_go()
    assert_stored_nowhere(bed.folder)
    monkeypatch.delenv("DB_PASSWORD")
    said = bench_here("resume", "--yes", code=2).output
    assert "Set DB_PASSWORD" in said
    assert "`bench restore` needs no secret" in said
    bench_here("restore")
    assert bed.values == ("1", "1")

    monkeypatch.setenv("DB_PASSWORD", "another")
    bench_here("resume", "--yes")
    assert (bed.folder / "seen").read_text().startswith("another\n")


def test_a_failure_does_not_quote_the_secret(bed):
    path = scenario(bed, 'printf "%s%0585d" "$PGPASSWORD" 0; false', steps=[])  # the reason is cut inside the secret
    with pytest.raises(api.BenchError):
        api.run(path, vars={"password": SECRET})
    assert "@secret:password@000" in stored_trials()[0].reason
    assert_stored_nowhere(bed.folder)


def test_a_secret_that_looks_like_a_result_changes_none(bed):
    api.run(scenario(bed, steps=[]), vars={"password": "101"})
    assert stored_trials()[0].measurement.metrics[0].value == 101


def test_a_secret_that_names_a_job_in_the_output_is_not_stored(bed):
    word = "Quokka73"  # it is on fio's command line, where the tests beside this one look for theirs
    run = "fio --ioengine=null --size=64k --output-format=json --name=$password --name=other --stonewall"
    api.run(scenario(bed, run, steps=[], rounds=1), vars={"password": word})
    assert stored_trials()[0].measurement.metrics[0].direction == "@secret:password@/read"
    assert_stored_nowhere(bed.folder, word)


def test_the_plan_warns_of_a_setting_that_holds_a_secret(bed, bench_here, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Wombat42")
    (bed.folder / "a").write_text("pw=Wombat42")
    said = bench_here("plan", scenario(bed)).output
    assert "holds a secret's value now" in said
    assert "Wombat42" not in said


def test_escaped_forms_go_too():
    hidden = Secrets({"p": 'pä"ss/w'}).out_of(json.dumps('pä"ss/w') + " p%C3%A4%22ss%2Fw")
    assert hidden == '"@secret:p@" @secret:p@'


@pytest.mark.parametrize(
    ("keys", "options", "said"),
    [
        ({}, [], "Set DB_PASSWORD in the environment"),
        ({}, ["--set", "password=Wombat42"], "password is secret"),
        ({}, ["--vars", "mine.yaml"], "mine.yaml:1: password is secret"),
        ({"vars": {**VARS, "password": {"secret": "true", "default": "Wombat42"}}}, [], "Take out its `default:`"),
        ({"vars": {**VARS, "password": {"env": "DB_PASSWORD"}}}, [], "Add `secret: true`"),
        ({"steps": [{"name": "s", "apply": [{"file": {"path": "/x", "value": "$url"}}]}]}, [], "$url is secret"),
        ({"workloads": {"w": {"tool": "fio", "filename": "$password"}}}, [], "$password is secret"),
        ({"vars": {"db": {"secret": "true"}}, "workloads": {"w": {"tool": "fio", "job_file": "j"}}}, [], "${DB} holds"),
    ],
)
def test_what_would_store_or_lack_a_secret_is_refused(bed, bench_here, monkeypatch, keys, options, said):
    monkeypatch.setenv("DB", "Wombat42")
    (bed.folder / "j").write_text("[job]\nsize=1m\nfilename=${DB}.data")
    Path("mine.yaml").write_text("password: Wombat42")
    output = bench_here("run", scenario(bed, **keys), "--yes", *options, code=2).output
    assert said in output
    assert "Wombat42" not in output
    assert not bed.events


def test_the_plan_suggests_a_secret_and_needs_none(bed, bench_here):
    assert "will need the secret password" in bench_here("plan", scenario(bed)).output
    workload = {"tool": "command", "run": "true", "env_PGPASSWORD": "Wombat42", "env_PASSES": "3"}
    said = bench_here("plan", bed.scenario(workloads={"w": workload})).output
    assert "`pgpassword: {secret: true, env: PGPASSWORD}`" in said
    assert "PASSES" not in said
    assert "Wombat42" not in said
