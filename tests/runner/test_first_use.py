"""The answers that a user gives to the questions for missing vars."""

from pathlib import Path

import pytest

from bench.runner.missing_vars import complete_vars
from bench.scenario.document import read_document
from bench.scenario.given import GivenVars, gather_vars, saved_answers

SCENARIO = """name: s
vars: {window: null, program: null}
workloads: {w: {tool: command, run: $program}}
measure: $window
"""
SAVED = Path("s.local.yaml")


@pytest.fixture
def document():
    Path("s.yaml").write_text(SCENARIO)
    return read_document(Path("s.yaml"))


def answer(document, *replies):
    waiting, said = list(replies), []

    def ask(*_):
        if not waiting:
            raise KeyboardInterrupt
        return waiting.pop(0)

    return complete_vars(document, gather_vars(document, GivenVars()), [], ask, said.append, []).given, said


def test_an_answer_that_the_scenario_refuses_is_asked_again(document):
    given, said = answer(document, "soon", "2s", "true")
    assert given == saved_answers(document) == {"window": "2s", "program": "true"}
    assert "soon" in said[0] and str(SAVED) in said[1]


@pytest.mark.parametrize(("reply", "kept"), [("soon", {}), ("2s", {"window": "2s"})])
def test_ctrl_c_keeps_the_good_answers_only(document, reply, kept):
    with pytest.raises(KeyboardInterrupt):
        answer(document, reply)
    assert saved_answers(document) == kept


@pytest.mark.parametrize(
    "earlier",
    [
        "# rack 4\nprogram: ls",
        "program: ls  # rack 4\n",
        "\ufeff# rack 4\r\nprogram: ls\r\n",
        "# rack 4\n{program: ls}\n",
        "vars:\n  # rack 4\n  program: ls\n",
        "# rack 4\nwindow:\nprogram: ls\n",
    ],
)
def test_saving_keeps_what_the_user_wrote(document, earlier):
    SAVED.write_bytes(earlier.encode())
    answer(document, "2s")
    assert saved_answers(document) == {"window": "2s", "program": "ls"}
    assert "# rack 4" in SAVED.read_text()


def test_answers_that_cannot_be_saved_still_serve_this_run(document):
    SAVED.symlink_to("no/such/folder")
    given, said = answer(document, "2s", "true")
    assert given == {"window": "2s", "program": "true"}
    assert "could not be saved" in said[0]


def test_a_plan_says_which_values_come_from_the_saved_answers(document, bench_here):
    SAVED.write_text("window: 2s\nprogram: ls\n")
    assert "s.local.yaml gives program." in bench_here("plan", "s.yaml", "--set", "window=3s").stderr
