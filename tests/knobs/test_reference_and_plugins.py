import os
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from bench import open_results
from bench.knobs import all_knobs

DOCS = Path(__file__).parents[2] / "docs"
VARS = {"value": "$value", "vm": "101", "disk": "scsi1", "subsystem": "nqn.2026-01.test:disk"}
VARS |= {"peer": "127.0.0.2", "own": "127.0.0.1", "adapter": "ent1"}


def test_the_reference_page_is_that_of_the_code(bench_here):
    assert (DOCS / "knobs.md").read_text() == bench_here("knobs", "--markdown").stdout, "run `make knobs-page`"


@pytest.mark.parametrize("name", all_knobs())
def test_every_knob_is_listed_with_an_example_that_it_accepts(bench_here, name):
    knob = all_knobs()[name]
    assert re.search(rf"^{name} +\w", bench_here("knobs").stdout, re.MULTILINE)
    assert knob.example in bench_here("knobs", name).stdout
    example = re.sub(r"\$(\w+)", lambda var: VARS.get(var[1], "1"), knob.example)
    knob.arguments.model_validate(yaml.load(example, yaml.BaseLoader))


def test_an_unknown_knob_gets_the_nearest_name(bench_here):
    assert "Did you mean 'sysctl'" in bench_here("knobs", "sysclt", code=2).stderr


def test_the_documented_package_adds_a_knob_and_a_workload(bench, tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (DOCS / "plugins.md").read_text(), re.DOTALL))
    groups = tomllib.loads(blocks["toml"])["project"]["entry-points"]
    groups["bench.knobs"]["broken"] = "bench_extras:Missing"
    metadata = tmp_path / "site" / "bench_extras-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: bench-extras\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()) for group, entries in groups.items()
        )
    )
    (metadata.parent / "bench_extras.py").write_text(blocks["python"])
    Path("extras.yaml").write_text(blocks["yaml"])
    Path("first").write_bytes(bytes(1111))
    Path("other").write_bytes(bytes(2222))
    Path("link").symlink_to("first")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(metadata.parent), os.environ.get("PYTHONPATH")]))}

    listed = bench("knobs", env=env)
    assert "Point a symbolic link elsewhere." in listed.stdout and "plugin 'broken'" in listed.stderr
    bench("run", "extras.yaml", "--yes", "--set", f"link={tmp_path}/link", env=env)
    assert os.readlink("link") == "first"
    with open_results("results/bench.db") as results:
        trials = results.trials().query("metric == 'bandwidth'")
        read = {row.state: re.search(r"(\d+) bytes", results.raw_output(row.trial))[1] for row in trials.itertuples()}
    assert read == {"baseline": "1111", "other-file": "2222"}
