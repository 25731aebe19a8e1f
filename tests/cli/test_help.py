"""`bench --help`, and the examples in the commands' help."""

import re
import shlex
from pathlib import Path

import pytest

from bench.cli import cli
from bench.cli.commands import GROUPS, SUMMARIES

ROOT = Path(__file__).parent.parent.parent
MAIN = [name for names in list(GROUPS.values())[:2] for name in names]


def test_the_help_lists_each_command_once_under_its_job(bench_here):
    listed = re.findall(r"(?m)^  ([a-z-]{2,}) {2,}[A-Z]", bench_here("--help").stdout.partition("\nMeasure:\n")[2])
    assert sorted(listed) == list(SUMMARIES)
    assert listed[:2] == ["try", "run"]


@pytest.mark.parametrize("name", MAIN)
def test_a_main_command_has_examples_that_parse(bench_here, name):
    examples = re.findall(r"(?m)^  bench (.+?)(?: {2,}.*)?$", bench_here(name, "--help").stdout)
    assert name in [example.split()[0] for example in examples]
    for command, *words in map(shlex.split, examples):  # click keeps the help flags of its first context
        cli.get_command(None, command).make_context(command, list(words), **cli.context_settings)
        assert all((ROOT / word).exists() for word in words if word.startswith("scenarios/"))
