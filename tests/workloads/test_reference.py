import re
from pathlib import Path

import pytest

from bench.model.errors import BenchError
from bench.scenario.build import build_scenario
from bench.scenario.document import read_document
from bench.scenario.variables import Variables
from bench.workloads import Workload, all_tools, reference

PAGE = Path(__file__).parents[2] / "docs/workload-options.md"


def test_the_reference_page_is_that_of_the_code():
    assert PAGE.read_text() == reference.page() + "\n", "run `make workloads-page`"


@pytest.mark.parametrize("name", all_tools())
def test_every_tool_is_listed_with_all_its_options_and_an_example_that_it_accepts(name, tmp_path):
    assert re.search(rf"^{name} +\w", reference.listing(), re.MULTILINE)
    entry = reference.entry(name)
    for option, field in all_tools()[name].options_model.model_fields.items():
        assert re.search(rf"^  {field.alias or option} |`{option}`", entry, re.MULTILINE)
    example = entry.split("\n\n")[1]
    (tmp_path / "s.yaml").write_text(f"name: s\nhosts: {{guest: somewhere}}\nworkloads:\n{example}\n")
    assert build_scenario(read_document(tmp_path / "s.yaml"), Variables()).workloads[0].tool == name


def test_a_plugin_without_a_model_has_its_docstring_for_an_entry(monkeypatch):
    class Dd(Workload):
        """Reads a file once."""

    monkeypatch.setitem(all_tools(), "dd", Dd)
    assert reference.entry("dd") == "dd: Reads a file once."


def test_an_unknown_tool_is_answered_with_the_nearest():
    with pytest.raises(BenchError, match="Did you mean 'iperf3'"):
        reference.entry("iperf")
