"""`--json`, `--tag`, `LABEL~N`, and the recipe in docs/ci.md."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from tests.support.bed import stored_run
from tests.support.manual import files_of


def test_the_recipe_passes_first_then_passes_then_fails_a_regression(bed):
    recipe = files_of("ci.md")["nightly.sh"].replace("state=baseline", "state=tuned")
    program = f'bench() {{ {shlex.quote(sys.executable)} -m bench "$@"; }}\n'

    def job(value):
        bed.scenario(rounds=3, steps=[bed.file_step("up", a=value)]).rename("nightly.yaml")
        env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return subprocess.run(["sh", "-c", program + recipe], capture_output=True, text=True, env=env)

    first, same, worse = job(4), job(4), job(2)
    assert (first.returncode, same.returncode, worse.returncode) == (0, 0, 1), worse.stderr
    assert "first run" in first.stdout and "no change" in same.stdout and "The gate failed" in worse.stderr
    assert list(stored_run().tags) == ["ci"]


@pytest.mark.parametrize(("event", "code"), [("before a=2", 1), ("before a=1", 3)])
def test_json_names_the_run_however_it_ends(bed, bench_here, event, code):
    bed.on(event, "exit 1", times=99)
    result = json.loads(bench_here("run", bed.scenario(), "--yes", "--json", code=code).stdout)
    assert (result["run"], result["exit_code"], result["restored"]) == (1, code, code == 1) and result["errors"]


@pytest.mark.parametrize("words", [("run", "absent.yaml"), ("rerun", 7), ("run", "bed.yaml", "--yes", "--tag", "a b")])
def test_json_of_a_refusal_has_no_run(bed, bench_here, words):
    bed.scenario()
    result = json.loads(bench_here(*words, "--json", code=2).stdout)
    assert result["run"] is None and result["errors"]


def test_earlier_runs_of_a_label(bed, bench_here):
    for value in (2, 3, 4):
        bench.run(bed.scenario(steps=[bed.file_step("up", a=value)]), label="nightly", tag="py")

    def shown(word):
        return json.loads(bench_here("show", word, "--json").stdout)["run"]

    assert [*map(shown, ("nightly~0", "nightly~", "nightly~1", "nightly~2"))] == [3, 2, 2, 1]
    assert list(stored_run().tags) == ["py"]
    assert re.search(r"201 bit/s +301 bit/s", bench_here("compare", "nightly~2:up", "nightly~1:up").stdout)
    assert "run 2" in bench_here("persist", "nightly~1", "--out", "kept").output.lower()
    for words in (("show", "nightly~3"), ("compare", "nightly~3:up", "nightly:up")):
        assert "only 3 runs have the label" in bench_here(*words, code=2).stderr
    bench_here("label", 1, "nightly~1")
    assert shown("nightly~1") == 1
    assert re.search(r"201 bit/s +401 bit/s", bench_here("compare", "nightly~1:up", "nightly:up").stdout)
