"""The manual's links, its length, and the examples that a newcomer follows."""

import re
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import bench
from tests.support.manual import ROOT, files_of, follow

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
GENERATED = ("knobs.md", "workload-options.md")
MOST_WORDS = 1800
SOURCE_FOLDERS = ("bench", "benchmarks", "lab", "mk", "notebooks", "scenarios", "scripts")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_of(page):
    """Each relative link or image, as its file and its anchor."""
    parts = (part for token in tokens_of(page) for part in token.children or ())
    targets = (part.attrGet("href") or part.attrGet("src") for part in parts)
    split = (target.partition("#") for target in targets if target and "://" not in target)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in split]


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "tests/support/noise/README.md"]
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {README} - {target for target, _ in links_of(README)} == set()


def test_no_written_page_is_too_long():
    words = {page.name: count for page in PAGES if (count := len(page.read_text().split())) > MOST_WORDS}
    assert {name: count for name, count in words.items() if name not in GENERATED} == {}


def test_every_page_that_the_source_names_exists():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"]
    texts = (path.read_text(errors="replace") for path in [*files, ROOT / "Makefile", *PAGES] if path.is_file())
    named = {name for text in texts for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.\w+", text)}
    assert "docs/applications.md" in named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_tutorial_can_be_followed(bench_here):
    """It asserts no verdict, and it names the state to keep, so noise cannot fail it."""
    transcript = follow("tutorial.md", bench_here, ("--budget 1m --yes", "--rounds 3 --yes"))
    settings = [printed for command, printed in transcript if command == "cat orders.conf"]
    original = files_of("tutorial.md")["orders.conf"]
    assert settings == [original, original.replace("delete", "wal")]
    assert Path("orders.conf").read_text() == original
    assert Path("reports/1-orders/index.html").exists()


@pytest.mark.parametrize(
    ("page", "scenario", "states"),
    [
        ("job-files.md", "db.yaml", ["baseline", "deeper-queue", "two-readers", "fewer-flushes"]),
        ("postgres.md", "pg.yaml", ["baseline", "buffers-32MB", "buffers-512MB"]),
        ("ci.md", "nightly.yaml", ["baseline"]),
    ],
)
def test_the_guides_scenarios_run(bench_here, page, scenario, states):
    for name, text in files_of(page).items():
        Path(name).write_text(re.sub(r"size(=|: )\d+[mM]\b", r"size\g<1>4m", text).replace("scale: 4", "scale: 1"))
    windows = ("--warmup", "0", "--measure", "1s" if page == "postgres.md" else "0.2s")
    bench_here("run", scenario, "--rounds", "1", *windows, "--allow", "restarts", "--yes")
    with bench.open_results() as results:
        assert list(results.trials().query("status == 'ok'")["state"].unique()) == states
