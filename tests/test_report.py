import base64
import io
import re
import shutil
import warnings

import pytest
from conftest import METHODS, likert_table, long_table, missing
from matplotlib.font_manager import fontManager
from playwright.sync_api import sync_playwright

import bayesord as bo

NAMES = {
    "rater1": "<script>alert(1)</script>",
    "rater2": r"$x_1$ $\bad{$",
    "rater3": "評価者 Ωя",
    "clip2": "</script><b>",
}


@pytest.fixture(scope="module")
def odd(simulated):
    table = simulated.ratings.to_frame().astype({"rater": str, "recording": str}).replace(NAMES)
    ratings = bo.read_ratings(table)
    return METHODS["posterior"](
        ratings, groups={name: ["<i>", "$g$"][at % 2] for at, name in enumerate(ratings.recordings)}
    )


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed")
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


def opened(browser, fit, path):
    bo.write_report(fit, path)
    page, trouble = browser.new_page(), []
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("data:", "blob:", path.as_uri())) or trouble.append(request.url)
        ),
    )
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda message: trouble.append(message))
    page.goto(path.as_uri())
    page.wait_for_selector("canvas")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page, trouble


def test_the_page_works_offline_and_shows_names_as_typed(browser, odd, tmp_path):
    page, trouble = opened(browser, odd, tmp_path / "report.html")

    def picture():
        return page.evaluate("document.querySelectorAll('canvas')[1].toDataURL()")

    assert set(page.locator("#viewer span").all_text_contents()[1:]) == set(odd.ratings.raters)
    page.select_option("#recording", "clip1")
    first = picture()
    page.select_option("#recording", NAMES["clip2"])
    second = picture()
    page.fill("#to", "20")
    page.press("#to", "Enter")
    assert len({first, second, picture()}) == 3
    page.click("#whole")
    assert picture() == second
    assert "<i> against $g$" in page.inner_text(".answer") or "$g$ against <i>" in page.inner_text(
        ".answer"
    )
    drawings = re.findall(r"svg\+xml;base64,([^\"]+)", page.content())
    levels = base64.b64decode(drawings[0]).decode()
    assert all(
        name.replace("<", "&lt;").replace(">", "&gt;") in levels for name in odd.ratings.raters
    )
    assert not trouble


@pytest.mark.parametrize(
    ("method", "table", "verdict"),
    [
        ("em", likert_table(), "Yes|With care"),
        ("paper", long_table({("a", "b"): [1.0]}), "No: every trace is flat"),
        ("posterior", long_table({("a", "b"): [1.0, 1, 2]}), "Not yet"),
    ],
)
def test_other_kinds_of_fit(browser, tmp_path, method, table, verdict):
    page, trouble = opened(
        browser, METHODS[method](bo.read_ratings(table)), tmp_path / "report.html"
    )
    assert re.match(verdict, page.inner_text(".headline")) and not trouble
    assert ("Segment ratings" in page.inner_text("body")) == ("start" in table)


@pytest.mark.parametrize(
    "name", ["traces", "consensus", "levels", "comparison_matrices", "sampler_trace"]
)
def test_figures_draw_every_letter(odd, name):
    if not any("CJK" in font.name for font in fontManager.ttflist):
        missing("No CJK font is installed")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        getattr(bo.plots, name)(odd).savefig(file := io.BytesIO(), format="png")
    assert file.tell() > 5000


def test_summaries_in_a_notebook_are_escaped(odd):
    assert "&lt;script&gt;" in odd.ratings._repr_html_() and "checks passed" in odd._repr_html_()
