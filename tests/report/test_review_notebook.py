import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import ANY

import nbformat

from bench.analysis.wording import format_change, format_interval, format_value
from tests.support.reports import executed, outputs, pixels, results_of
from tests.support.runs import make_run

NOTEBOOK = Path(__file__).parents[2] / "notebooks/review.ipynb"


def reviewed(choices=""):
    notebook, copy = nbformat.read(NOTEBOOK, 4), Path("notebooks/review.ipynb").resolve()
    notebook.cells[0].source += f"\n{choices}"
    copy.parent.mkdir()
    nbformat.write(notebook, copy)
    return executed(copy)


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
    assert "Make a run with `bench run`" in printed(reviewed())
    assert not Path("results").exists()


def test_its_tables_show_the_answer_in_chromium(page):
    states = {"baseline": 1, "<i>pin": 0.75}
    run, disk = make_run(states, samples=3)
    results = results_of((run, disk + make_run(states, tool="iperf3", samples=3, noise=0.001)[1]))
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        notebook = pool.submit(reviewed).result()
    shown = [output.get("data", {}) for output in outputs(notebook)]
    page.set_viewport_size({"width": 900, "height": 800})
    page.set_content("".join(data.get("text/html", "") for data in shown))

    rows = [row.split("\t") for row in page.locator("tr").all_inner_texts()]
    for row in results.ladder().query("kind == 'step'").itertuples():
        change = f"{format_change(row.change, row.low, row.high)} ({format_interval(row.low, row.high)})"
        cells = ["<i>pin", format_value(row.value, row.unit), ANY, "baseline", change, "better", change]
        assert cells in rows
        assert [ANY, ANY, cells[1], change, "better"] in rows  # in the comparison
    assert not re.search(r"\.\.\.|…|\de[+-]\d|NaN|None|\d{7}", page.inner_text("body"))
    *_, samples, medians = page.locator("table").all_inner_texts()
    assert "Gbit/s" in samples
    assert "20.0 Gbit/s" in medians
    assert page.evaluate("document.documentElement.scrollWidth") == 900

    titles = [data["text/plain"] for data in shown if "image/png" in data]
    for metric in ("mean latency", "throughput"):  # the summary, the waterfall, the step and the comparison
        assert sum(metric in title.lower() for title in titles) >= 4


def test_a_trial_of_another_run_is_refused():
    run, trials = make_run(rounds=1)
    told = [replace(each, measurement=replace(each.measurement, raw_output="of run one")) for each in trials]
    results_of((run, told), make_run({"baseline": 1}, rounds=1))
    text = printed(reviewed("TRIAL = 1"))
    assert "of run one" not in text
    assert text.count("Run 2 has no trial 1") == 2
