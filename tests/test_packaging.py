import importlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click

from bench.cli.commands import SUMMARIES

ROOT = Path(__file__).parent.parent
SHIPPED = {path.name for path in ROOT.glob("scenarios/*.yaml") if ".local." not in path.name}


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "bench", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert not imported & {"pandas", "matplotlib", "scipy", "sqlalchemy", "numpy", "pydantic", "rich"}


def test_every_command_is_listed_and_has_help(bench_here):
    paths = ROOT.glob("bench/cli/commands/[!_]*.py")
    members = [
        each for path in paths for each in vars(importlib.import_module(f"bench.cli.commands.{path.stem}")).values()
    ]
    assert set(SUMMARIES) == {each.name for each in members if isinstance(each, click.Command)}
    for name in SUMMARIES:
        assert f" {name} [OPTIONS]" in bench_here(name, "--help").stdout


def test_init_writes_the_shipped_scenarios_and_overwrites_nothing(bench_here):
    Path("scenarios").mkdir()
    Path("scenarios/local-qd1.yaml").write_text("mine")
    bench_here("init")
    assert {path.name for path in Path("scenarios").iterdir()} == SHIPPED
    assert Path("scenarios/local-qd1.yaml").read_text() == "mine"


def test_the_wheel_is_to_hold_every_shipped_scenario():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["force-include"] == {f"scenarios/{name}": f"bench/scenarios/{name}" for name in SHIPPED}


def test_nothing_that_is_installed_names_a_make_target():
    rules = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("mk/*.mk")))
    targets = re.findall(r"(?m)^([a-z][\w-]*):(?!=)", rules)
    assert {"demo", "notebook"} <= set(targets)
    naming = re.compile(rf"`make\b|\bmake (?:{'|'.join(targets)})\b".encode())
    files = [path for folder in ("bench", "scenarios") for path in (ROOT / folder).rglob("*.*") if path.is_file()]
    assert [path for path in files if path.suffix != ".pyc" and naming.search(path.read_bytes())] == []
