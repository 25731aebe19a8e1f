import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from bench.analysis.wording import format_change, format_interval, format_value
from bench.model.owner import this_process
from bench.model.records import SettingRecord
from bench.report.document import Bullets, Code, Heading, Paragraph, Table
from bench.report.writers.markdown import markdown_of
from tests.support import report_runs
from tests.support.reports import executed, outputs, page_text, pixels, results_of, svg_text
from tests.support.runs import make_run


def test_a_report_reads_like_the_technote(bench_here, undrawn):
    results_of(report_runs.with_topology(report_runs.as_found_run(), 4, 2))
    assert "reports/1-synthetic/index.html" in bench_here("report").stdout
    text = page_text("reports/1-synthetic").partition("Environment")[2]  # after the links
    order = [
        "Skipped: gone (the guest has no halt polling)",
        "Tuning cuts mean latency by 3",
        "as it was found",
        "without weakening security",
        "1. iothread better",
        "synthetic.iothread sysctl on local 0 → 1",
        "2. gone skipped",
        "(not set) → off needs a reboot",
        "Reference",
        "Warnings",
        "Before run 1, on local: The card runs at x4",
        "Method",
        "6.8.0-synthetic",
        "x4 of x16. Move it",
    ]
    assert re.search(".*".join(map(re.escape, order)), text)
    for row in json.loads(bench_here("compare", "baseline", "iothread", "--json").stdout)["rows"]:
        if row["metric"] == "latency_mean":
            cells = row["point"], *(format_value(row[side], "us") for side in ("base", "new"))
            change, span = format_change(row["change"]), format_interval(row["low"], row["high"])
            assert " ".join((*cells, change, span, row["verdict"])) in text
            line = " | ".join((*cells, f"{change} ({span})", row["verdict"]))
            assert line in Path("reports/1-synthetic/report.md").read_text()


def test_disk_rates_are_tabled_by_pattern_and_state(bench_here, undrawn):
    results_of(report_runs.queue_table_run())
    bench_here("report", "--out", "out")
    text = page_text("out")
    assert "rw=randread 3141 MB/s 767k IOPS 3228 MB/s 788k IOPS 7509 MB/s 1833k IOPS" in text
    assert "rw=randrw (read) 2156 MB/s" in text
    assert "rw=randrw (write) 2155 MB/s" in text
    assert "(2.39x) inconclusive" in text
    assert "was imported" in text


def test_variants_and_steps_left_out_have_their_findings(bench_here, undrawn):
    results_of(report_runs.variants_run())
    bench_here("report", "--out", "out")
    for words in ("a is needed", "b can be dropped", "queues-8 is beaten by queues-4", "queues-4 measured best"):
        assert words in page_text("out")


def running():
    run, trials = make_run(rounds=1, planned_trials=8, status="running", owner=this_process())
    return run, trials[:1]


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (report_runs.failed_run, ["Partial run.", "there is no result", "fio: no such file"]),
        (running, ["is still being measured, with 1 of 8", "There is no result for tuned", "not measured yet"]),
        (lambda: (make_run(status="died")[0], []), ["Run 1 died before it ended, with 0 of 8"]),
        (lambda: make_run({"baseline": 1}), ["Only baseline was measured"]),
        (lambda: make_run(rounds=1, quick=True), ["Rehearsal.", "with no verdict"]),
    ],
)
def test_a_run_that_shows_little_says_so(bench_here, undrawn, made, said):
    results_of(made())
    bench_here("report", "--out", "out")
    assert all(words in page_text("out") for words in said), page_text("out")
    assert "cuts" not in page_text("out")


@pytest.mark.parametrize("seed", [2, 39])
def test_ragged_data_still_gives_a_report(bench_here, undrawn, seed):
    results_of(report_runs.ragged_run(seed))
    bench_here("report", "--out", "out")
    assert not re.search(r"\b(nan|None|inf)\b(?!\.)", page_text("out"))


def test_two_runs_are_compared(bench_here, undrawn):
    newer = {"local": {"facts": {"kernel": "6.14"}}}
    results_of(make_run(label="old"), make_run({"baseline": 1, "tuned": 0.3}, seed=2, environment=newer))
    bench_here("report", "old", "2")
    folder = Path("reports/1-tuned-vs-2-tuned")
    for words in ("tuned of run 2 cuts mean latency by", "6.8.0-synthetic -> 6.14", "State by state", "unpaired"):
        assert words in page_text(folder)
    assert (folder / "compare.svg").read_text().startswith("tuned of run 2 cuts")


def test_two_imported_labels_are_compared(bench_here, undrawn):
    made = (make_run({name: cost}, label=name, status="imported") for name, cost in (("baseline", 1), ("tuned", 0.5)))
    results_of(*made)
    assert re.search("cuts mean latency by (49|50|51)%", bench_here("report", "baseline", "tuned").stdout)
    assert Path("reports/1-baseline-vs-2-tuned/compare.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["9"], "9"),
        (["1", "9"], "9"),
        (["1", "1"], "Both names mean"),
        (["1", "2"], "Run 2 has no counted trial"),
        (["baseline", "tunde"], "Did you mean 'tuned'"),
        (["--out", "site/index.html"], "is a file"),
        (["--out", "site"], "not from a bench report"),
        (["--db", "none.db"], "none.db"),
    ],
)
def test_a_refusal_writes_nothing(bench_here, arguments, message):
    results_of(make_run(), report_runs.failed_run())
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    assert message in bench_here("report", *arguments, code=2).stderr
    assert [path.read_text() for path in Path("site").iterdir()] == ["mine"]
    assert not Path("reports").exists()


def test_names_are_shown_as_typed_in_every_file(bench_here):
    names = report_runs.HOSTILE[:4]
    results_of(make_run({"baseline": 1} | dict.fromkeys(names, 0.5), name="../../up", rounds=1))
    bench_here("report")
    (folder,) = Path("reports").iterdir()
    assert folder.name == "1-up"
    assert all(re.fullmatch(r"[a-z0-9-]+\.\w+", path.name) for path in folder.iterdir())
    notebook = nbformat.read(folder / "report.ipynb", 4)
    prose = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert "$" not in prose
    for source in ((folder / "report.md").read_text(), prose):
        rendered = MarkdownIt("commonmark").enable("table").render(source)
        assert "<script" not in rendered
        cells = re.findall("<td>(.*)</td>", re.sub("</?span>", "", rendered))
        assert {name.replace("<", "&lt;").replace(">", "&gt;") for name in names} <= set(cells)
    assert "<script" not in (folder / "index.html").read_text() + json.dumps(outputs(notebook)[-1].data["text/html"])
    for name in names:
        assert name in page_text(folder)
        assert name in svg_text(folder / "waterfall.svg")
    for link in re.findall(r"\]\((.*\.png)\)", (folder / "report.md").read_text()):
        assert Image.open(folder / link).width > 1000
        assert svg_text(folder / link.replace(".png", ".svg"))


@pytest.mark.parametrize("text", [*report_runs.HOSTILE, "1. one", "- two", "---", "# three", "&amp;", "~~a~~", "> b"])
def test_markdown_keeps_any_text_as_text(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for block in (Heading(text), Paragraph(text), Bullets([text]), Table([text], [[text]])):
        inline = [token for token in parser.parse(markdown_of(block)) if token.type == "inline"]
        assert {(child.type, child.content) for token in inline for child in token.children} == {("text", text)}
    assert [token.content for token in parser.parse(markdown_of(Code(f"```\n{text}")))] == [f"```\n{text}\n"]


PRIVATE = ("zebra7", "10.20.30.40", "S4EWNX0N1", "alice", "fd00:12::9", "jumpbox")


def private_run():
    secret = "zebra7.corp.example at 10.20.30.40 and fd00:12::9, disk S4EWNX0N1"
    environment = {"local": {"facts": {"host": secret}, "private": ["zebra7.corp.example", "S4EWNX0N1"]}}
    run, trials = make_run(
        {"baseline": 1, "pin-zebra7": 0.5},
        rounds=1,
        name="ZEBRA7 disks",
        label="on-zebra7",
        description=secret,
        notes=secret,
        scenario_text=f"# {secret}\nhosts:\n  guest: {{ssh: $login}}\n",
        vars={"login": "alice@jumpbox", "directory": "/home/alice/scratch"},
        warnings=[secret, "jumpbox is slow"],
        environment=environment,
    )
    setting = SettingRecord("pin-zebra7", "local", "file", "/srv/zebra7", "10.20.30.40", secret)
    trials = [replace(t, workload="to-zebra7", measurement=replace(t.measurement, command=secret)) for t in trials]
    trials.append(replace(trials[0], status="failed", reason=secret))
    return report_runs.with_states((run, trials), pin_zebra7={"settings": [setting]})


def leaks(text):
    embedded = b"".join(map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]*)', text))).decode()
    return [word for word in PRIVATE if word.lower() in (text + embedded).lower()]


def test_a_redacted_report_leaks_nothing_and_its_notebook_runs_again(bench_here):
    results_of(private_run())
    bench_here("report", "--out", "plain")
    assert leaks(Path("plain/index.html").read_text()) == list(PRIVATE)
    folder = Path("reports/1-host-2-disks-redacted")

    assert not leaks(bench_here("report", "on-zebra7", "--redact").stdout)
    assert list(Path("reports").iterdir()) == [folder]
    for path in folder.iterdir():
        assert not leaks(f"{path} {path.read_text('latin-1')}"), path
    assert not any(Image.open(path).info for path in folder.glob("*.png"))
    assert "pin-host-2" in page_text(folder)

    written, again = nbformat.read(folder / "report.ipynb", 4), executed(folder / "report.ipynb")
    assert len(pixels(written)) == len(list(folder.glob("*.png"))) > 2
    assert pixels(again) == pixels(written)
    assert outputs(again)[-1].data["text/html"] == outputs(written)[-1].data["text/html"]
    assert not leaks(json.dumps(again))


def test_a_redacted_comparison_takes_the_real_names_and_hides_the_databases_place(bench_here, undrawn):
    results_of(private_run(), path="customers/acme/bench.db")
    bench_here("report", "baseline", "pin-zebra7", "--redact", "--db", "customers/acme/bench.db")
    for path in Path("reports/1-baseline-vs-1-pin-host-2-redacted").iterdir():
        assert not leaks(path.read_text())
        assert "acme" not in path.read_text()


def test_two_states_report_what_was_taken_away(bench_here, undrawn):
    again = [SettingRecord(step, "local", "sysctl", "depth", "0", new) for step, new in ("a1", "b2")]
    made = report_runs.with_states(make_run({"baseline": 1, "a": 1, "b": 1}), a={"settings": again[:1]})
    results_of(*[report_runs.with_states(made, b={"settings": [*again, *made[0].states[2].settings[1:]]})] * 2)
    for base, new, change in (("1:b", "1:a", "2 → 1"), ("1:b", "2:baseline", "2 → 0")):
        bench_here("report", base, new, "--out", "out")
        assert f"depth sysctl on local {change} taken away" in page_text("out")
        assert "synthetic.b sysctl on local 1 → 0 taken away" in page_text("out")
    bench_here("report", "1:a", "1:b", "--out", "out")
    assert "depth sysctl on local 1 → 2" in page_text("out")
    assert "taken away" not in page_text("out")


def test_many_steps_are_listed_and_the_notebook_says_what_to_run_first(bench_here, undrawn):
    results_of(make_run({"baseline": 1} | {f"s{number}": 0.7**number for number in range(1, 6)}))
    bench_here("report", "--out", "out")
    assert "1. s1 better 2. s2 better" in page_text("out")
    page, markdown = Path("out/index.html").read_text(), Path("out/report.md").read_text()
    assert re.search(r'(?s)href="#state-5">5\. s5<.*id="state-5">5\. s5', page)
    assert re.search(r'(?s)s5\]\(#state-5\) \(better\).*id="state-5"', markdown)
    first, _opening, *others = nbformat.read("out/report.ipynb", 4).cells
    assert "Run the next cell before any other" in first.source
    assert all("run the first code cell" in cell.source for cell in others if cell.cell_type == "code")
