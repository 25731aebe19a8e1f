import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support import report_runs
from tests.support.reports import results_of
from tests.support.runs import make_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_the_page_stands_alone_fits_a_phone_and_prints(bench_here):
    script, wide = report_runs.HOSTILE[0], "W" * 150
    texts = {"name": wide, "description": script, "scenario_text": f"</pre>{script}{wide}", "warnings": [wide]}
    made = make_run({"baseline": 1, script: 0.7, wide: 0.5}, points=("4k", "64k"), vars={wide: script}, **texts)
    results_of(report_runs.with_topology(made, 256, 8))
    bench_here("report", "--out", "out")
    alone = Path(shutil.copy("out/index.html", "alone.html")).resolve().as_uri()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.goto(alone, timeout=120_000)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

        assert [url for url in requests if not url.startswith("data:")] == [alone]
        assert not complaints
        assert page.evaluate("document.scripts.length") == 0
        assert f"1. {script}" in page.inner_text("main")
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.alt !== '')")
        assert drawn == [True] * len(list(Path("out").glob("*.svg")))
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        assert page.evaluate("document.documentElement.scrollWidth") == 400

        page.emulate_media(media="print")
        page.set_viewport_size({"width": 672, "height": 1000})  # A4 between its margins
        assert page.evaluate("document.documentElement.scrollWidth") == 672
        browser.close()
