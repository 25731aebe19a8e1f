from pathlib import Path

from tests.support.reports import executed, outputs, pixels, results_of
from tests.support.runs import make_run

NOTEBOOK = Path(__file__).parents[2] / "notebooks/review.ipynb"


def reviewed():
    Path("notebooks").mkdir()
    return executed(NOTEBOOK, Path("notebooks").resolve())


def printed(notebook):
    return "".join(output.get("text", "") for output in outputs(notebook))


def test_it_reviews_the_newest_run():
    results_of(make_run(), make_run({"baseline": 1, "newest-step": 0.5}, samples=4, warmup_samples=2, cpus=2))
    notebook = reviewed()
    assert len(pixels(notebook)) == 9
    tables = [output.data["text/html"] for output in outputs(notebook) if "text/html" in output.get("data", ())]
    assert "cuts mean latency by" in tables[1]
    assert "newest-step" in tables[-1]
    assert printed(notebook) == "This trial has no raw output.\n"


def test_without_results_it_says_what_to_run():
    assert "make demo" in printed(reviewed())
    assert not Path("results").exists()
