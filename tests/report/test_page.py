import hashlib
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from support import filled, results, scored_traffic

import evalgap

HOSTILE = "</style><script>alert(1)</script><img src=//example.invalid/x>" + "w" * 200
TRAFFIC = scored_traffic(3000, 0.05).with_columns(
    topic=pl.Series(["usual", "usual", HOSTILE] * 1000), text=HOSTILE + pl.col("text")
)
EVAL = results(2, 500, topic="usual")


@pytest.fixture(scope="module")
def report():
    draw = evalgap.sample(TRAFFIC, n=300, score="score")
    labels = {"labels": filled(draw.sheet, TRAFFIC), "design": draw.design}
    return evalgap.audit(EVAL, TRAFFIC, by="topic", max_risk=0.01, **labels)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def test_the_page_is_inert_and_fits_a_phone_in_light_dark_and_print(report, browser):
    page, events = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.route("**", lambda route: (events.append(route.request.url), route.abort()))
    for event in ("dialog", "console", "pageerror"):
        page.on(event, lambda seen: events.append(seen))
    page.set_content(report.to_html())

    assert page.inner_text("h1").startswith("At least")
    assert page.inner_text(".card h3") == HOSTILE
    assert (page.locator("script, img").count(), page.locator("svg").count()) == (0, 2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def label_is_light(**media):
        page.emulate_media(**media)
        fill = page.eval_on_selector("svg .role-axis-title text", "e => getComputedStyle(e).fill")
        return int(fill.removeprefix("rgb(").split(",")[0]) > 128

    assert not label_is_light(color_scheme="light")
    assert label_is_light(color_scheme="dark")
    assert not label_is_light(color_scheme="dark", media="print")
    assert events == []


def test_the_command_records_its_inputs_and_can_keep_traffic_out(evalgap_cli, tmp_path):
    EVAL.write_csv("eval.csv")
    TRAFFIC.write_parquet("traffic.parquet")
    audit = "audit eval.csv --traffic traffic.parquet --by topic --max-risk 5% --html page.html"
    outputs = [
        evalgap_cli(*audit.split(), "--no-examples", "--regions-out", "rows.csv", *more).out
        for more in ([], ["--json"])
    ]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert not any(
        "alert" in text for text in (*outputs, page, (tmp_path / "rows.csv").read_text())
    )
    assert hashlib.sha256((tmp_path / "eval.csv").read_bytes()).hexdigest() in page
    assert "--max-risk 0.05" in page
    assert evalgap.__version__ in page
    assert "http" not in page.replace("http-equiv", "")


def test_results_display_themselves(report):
    assert str(report).startswith("EXCEEDED")
    assert "<script>" not in report._repr_html_()
    assert "cannot bound" in evalgap.audit(EVAL)._repr_html_()
    assert "2,995" in evalgap.plan(0.001, 0.5)._repr_html_()
    assert "Assumes" in str(report.deployment)
    assert "of 3,000 turns" in evalgap.sample(TRAFFIC)._repr_html_()
