"""A fleet's page, Markdown and notebook."""

from pathlib import Path

import nbformat
import pytest

from bench.api import Results
from bench.store import open_store
from tests.support.reports import page_text, svg_text
from tests.support.stored_fleets import add_fleet

HOSTILE = "<script>x</script> $a^2$ *b*|'"


@pytest.fixture
def store():
    with open_store(create=True) as opened:
        yield opened


def rerun(folder, monkeypatch):
    """What the notebook's cells give when they are run again."""
    cells = [cell.source for cell in nbformat.read(folder / "report.ipynb", 4).cells if cell.cell_type == "code"]
    names = {}
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        exec(cells[0], names)
        with names["results"]:
            return [eval(cell, names) for cell in cells[1:]]


def test_names_stay_text_and_the_notebook_keeps_its_fleet(store, bench_here, monkeypatch):
    add_fleet(store, {"a": 0.25, "b": 0.27, HOSTILE: 1.27}, absent={"gone": "No route to host"})
    bench_here("report")
    folder = Path("reports/fleet-web")
    assert "<script" not in (folder / "index.html").read_text() + (folder / "report.md").read_text()
    assert f"harms 1 host, in mean latency: {HOSTILE}" in page_text(folder)
    assert "There is no result for 1 of 4 hosts: gone" in page_text(folder)
    drawn = " ".join(svg_text(folder / "forest.svg"))
    assert all(text in drawn for text in (HOSTILE, "mean of 3 hosts", "+25% (+21 to +30%)"))

    add_fleet(store, {"newer": 0.5})
    chart, frame = rerun(folder, monkeypatch)
    assert chart.svg() == (folder / "forest.svg").read_bytes()
    assert frame["harmed"].tolist() == [[HOSTILE]]


def test_a_large_fleet_names_only_its_worst_hosts(store):
    add_fleet(store, {f"web{at}": 0.7 if at else 1.3 for at in range(45)}, rounds=4)
    chart = Results(store).chart("forest")
    everyone, named = chart.axes
    assert sum(len(line.get_xdata()) for line in everyone.lines if line.get_marker() in "oXs") == 45
    names = [label.get_text() for label in named.get_yticklabels()]
    assert (len(names), names[0], names[-1]) == (11, "web0", "mean of 45 hosts")
    assert chart.get_figheight() < 9


def test_the_figures_of_huge_changes_fit_the_forest_plot(store):
    add_fleet(store, {"a": 1, "b": 500, "c": 800}, rounds=4)
    chart = Results(store).chart("forest")
    (axes,) = chart.axes
    assert all(text.get_window_extent().x1 <= chart.bbox.x1 for text in axes.texts)
    assert "512x" in [label.get_text() for label in axes.get_xticklabels()]


def test_redacting_hides_the_inventory(store, bench_here, monkeypatch):
    names = {"zanzibar": 0.7, "node7": 0.7, "kilimanjaro.example.net": 1.3}
    own = {
        name: {
            "vars": {"target": f"ops@mombasa{at}"},
            "notes": f"{name} is near timbuktu",
            "warnings": [f"{name} is slow"],
        }
        for at, name in enumerate(names)
    }
    text = "hosts:\n  box: {ssh: $target}\n"
    add_fleet(store, names, own=own, scenario_text=text, absent={"timbuktu": "ssh: node9: No route to host"})
    for at, words in enumerate((["baseline", "tuned"], ["1"])):
        folder = Path("reports", str(at))
        shown = bench_here("report", *words, "--redact", "--out", folder).stdout
        shown += "".join(path.read_text() for path in folder.iterdir() if path.suffix in (".svg", ".md")) + page_text(
            folder
        )
        shown += "".join(
            cell.source + str(cell.get("outputs"))[-3000:] for cell in nbformat.read(folder / "report.ipynb", 4).cells
        )
        assert not [
            word for word in ("zanzibar", "node7", "kilimanjaro", "mombasa", "timbuktu", "node9") if word in shown
        ]
        assert "host-1" in shown
    chart, frame = rerun(Path("reports/0"), monkeypatch)
    assert chart.svg() == Path("reports/0/forest.svg").read_bytes()
    assert all(name.startswith("host-") for name in set(frame["member"]) - {""})
