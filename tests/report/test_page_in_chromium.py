import re
import shutil
from pathlib import Path

from tests.support import report_runs
from tests.support.reports import results_of
from tests.support.runs import make_run


def test_the_page_stands_alone_fits_a_phone_and_prints(bench_here, page, no_png):
    script, wide = report_runs.HOSTILE[0], "W" * 150
    texts = {"name": wide, "description": script, "scenario_text": f"</pre>{script}{wide}", "warnings": [wide]}
    made = make_run({"baseline": 1, script: 0.7, wide: 0.5}, points=("4k", "64k"), vars={wide: script}, **texts)
    results_of(report_runs.with_topology(made, 256, 8))
    bench_here("report", "--out", "out")
    alone = Path(shutil.copy("out/index.html", "alone.html")).resolve().as_uri()

    page.set_viewport_size({"width": 390, "height": 800})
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
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    # An SVG's lengths are points, and the page scales them with the picture.
    svg = Path("out/summary.svg").read_text()
    scale = page.evaluate("document.images[0].width") / float(re.search(r'width="([\d.]+)pt"', svg)[1])
    assert min(map(float, re.findall(r"font(?:-size)?:[^;]*?([\d.]+)px", svg))) * scale > 10.5

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 1000})  # A4 between its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 672
