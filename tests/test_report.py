"""The page, in a browser."""

import io
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import likert_table, long_table, missing
from playwright.sync_api import expect, sync_playwright

import bayesord as bo
from bayesord import hmm
from bayesord.report import viewer
from bayesord.report.sentences import SAMPLER_CHECKS

NAMES = {
    "rater1": "<script>alert(1)</script>",
    "rater2": '=SUM(1,"2")',
    "rater3": "評価者 Ωя & #1",
    "clip2": "</script><b>",
}
# One dimension gets three labels, and the other keeps its two words.
MIXED = likert_table().assign(valence=lambda table: np.where(table["valence"] > 0, "POS", "NEG"))
LEFT, RIGHT = 52, 8  # Pixels beside a plot.


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed")
    flags = "gpu quic background-networking component-update sync".split()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{flag}" for flag in flags]
        )


@pytest.fixture(scope="module")
def desktop(browser):
    return browser.new_context()


@pytest.fixture
def open_page(browser, desktop, tmp_path):
    """Opens a fit's page, or a file. It must ask for nothing, and raise no error or dialog."""
    pages, trouble = [], []

    def opened(source, address="", **device):
        path = source if isinstance(source, os.PathLike) else tmp_path / f"{len(pages)}.html"
        if path is not source:
            bo.write_report(source, path)
        pages.append(page := browser.new_page(**device) if device else desktop.new_page())
        own = "data:", "blob:", path.as_uri()
        page.on("request", lambda asked: asked.url.startswith(own) or trouble.append(asked.url))
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda message: trouble.append(message))
        page.goto(path.as_uri() + address)
        page.wait_for_selector("#overlay svg", timeout=10_000)
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield opened
    for page in pages:
        page.close()
    assert not trouble


@pytest.fixture(scope="module")
def fit():
    """Seven raters, of whom rater6 is flat and rater7 reversed."""
    ratings = bo.simulate(3, 7, 150, 2, dimensions=("arousal", "valence"), seed=1).ratings
    table = ratings.to_frame().astype({"rater": str, "recording": str}).round({"value": 2})
    table.loc[table["rater"] == "rater6", "value"] = 12.5
    table.loc[table["rater"] == "rater7", "value"] *= -1
    return bo.fit_em(bo.read_ratings(table.replace(NAMES)))


@pytest.fixture(scope="module")
def report(fit, tmp_path_factory):
    bo.write_report(fit, path := tmp_path_factory.mktemp("page") / "report.html")
    return path


def in_view(page):
    return [float(page.input_value(end)) for end in ("#from", "#to")]


def place(page, plot, time):
    plot.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")  # Scrolling clears the readout.
    box, (start, end) = plot.bounding_box(), in_view(page)
    x = LEFT + (time - start) / (end - start) * (box["width"] - LEFT - RIGHT)
    return box["x"] + x, box["y"] + 30


def readout(page):
    names, words = (page.locator(f"#readout {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, words, strict=True))


def assert_reads(page, row, tolerance):
    shown = readout(page)
    assert float(shown["time"].split()[0]) == pytest.approx(row["time"], abs=1e-4)
    assert float(shown["value"].split()[0]) == pytest.approx(row["value"], abs=tolerance)
    assert shown["label"] == row["label"]
    for label, percent in re.findall(r"(\S+) (\d+)%", shown["chance"]):
        assert int(percent) == pytest.approx(100 * row[f"p_{label}"], abs=0.51)


def row_of(page, rater):
    return page.locator(".row").filter(has=page.get_by_text(rater, exact=True))


def saved(page, figure, kind):
    with page.expect_download() as download:
        page.locator(figure).first.get_by_text(f"Save {kind}").click()
    return download.value.path().read_bytes()


def type_into(page, field, number):
    page.fill(field, str(number))
    page.press(field, "Enter")


def test_the_readout_gives_what_the_files_hold(open_page, fit, report, tmp_path):
    page = open_page(report, "#recording=clip3&dimension=valence&from=40&to=100")
    for name, plot, tolerance in (
        ("labels", row_of(page, "rater4").locator(".plot"), 1e-9),
        ("consensus", page.locator("#overlay .plot"), 0.01),
    ):
        fit.write_labels(tmp_path / f"{name}.csv", consensus=name == "consensus")
        table = pd.read_csv(tmp_path / f"{name}.csv").query("recording == 'clip3'")
        table = table.query("dimension == 'valence' and 40 <= time < 100")
        table = table.query("rater == 'rater4'") if "rater" in table else table
        least_sure = table.filter(like="p_").max(axis=1).idxmin()
        for row in table.iloc[0], table.loc[least_sure], table.iloc[-1]:
            page.mouse.move(*place(page, plot, row["time"] + 0.25))
            assert_reads(page, row, tolerance)


def test_a_tap_reads_a_thinned_relative_trace_in_its_own_units(open_page, monkeypatch):
    table = bo.simulate(1, 3, 60, 4, seed=2).ratings.to_frame().round({"value": 1})
    table = table[(table["rater"] != "rater2") | (table["time"] > 5)]
    table.loc[table["rater"] == "rater2", "value"] += 1000
    fit = bo.fit_em(bo.read_ratings(table, relative=True))
    monkeypatch.setattr(viewer, "MOST_BYTES", 2500)
    page = open_page(fit, viewport={"width": 360, "height": 700}, has_touch=True)
    assert "one point in every 4" in page.inner_text("#viewer")
    page.touchscreen.tap(*place(page, row_of(page, "rater2").locator(".plot"), 30.5))
    assert_reads(page, fit.labels().query("rater == 'rater2' and time == 30").iloc[0], 0.01)
    page.touchscreen.tap(*place(page, row_of(page, "rater2").locator(".plot"), 2))
    assert readout(page)["value"] == "not rated"
    heights = (
        "[...document.querySelectorAll('svg text')].map((t) => t.getBoundingClientRect().height)"
    )
    assert min(page.evaluate(heights)) >= 12


def test_a_flagged_rater_is_found(open_page, report):
    page = open_page(report)
    page.locator("#flagged li", has_text="valence, reversed").get_by_text("rater7").click()
    expect(page.locator(".row").first).to_contain_text("rater7reversed")
    expect(page.locator("#overlay .picked")).to_be_in_viewport()
    assert page.input_value("#dimension") == "valence"
    page.fill("#find", "flat")
    assert page.locator(".row label").all_inner_texts() == ["rater6"]
    assert page.locator(".row [stroke-dasharray]").count() == 0  # They gave no levels.
    page.fill("#find", "")
    page.click("#unpick")
    page.select_option("#sort", "agreement")
    assert page.locator(".row label").all_inner_texts()[:2] == ["rater6", "rater7"]

    table = page.locator("#raters figure").first
    for _ in range(2):
        table.get_by_role("button", name="agreement").click()
    assert table.locator("td a").all_inner_texts()[-2:] == ["rater7", "rater6"]
    page.fill("#find-in-tables", "評価")
    table.locator("td a:visible").click()
    expect(page.locator(".row label").first).to_have_text(NAMES["rater3"])


def test_zooming(open_page, report):
    page = open_page(report)
    plot = page.locator("#overlay .plot")
    page.mouse.move(*place(page, plot, 80))
    page.mouse.down()
    page.mouse.move(*place(page, plot, 60))
    selected = plot.locator(".selection").bounding_box()["width"]
    assert selected == pytest.approx(
        (plot.bounding_box()["width"] - LEFT - RIGHT) * 20 / 150, abs=2
    )
    page.mouse.up()
    assert in_view(page) == pytest.approx([60, 80], abs=0.3)
    type_into(page, "#from", 100)
    type_into(page, "#to", 120)
    assert in_view(page) == [100, 120]
    page.select_option("#dimension", "valence")
    type_into(page, "#from", 999)
    assert in_view(page) == [100, 120]
    row_of(page, NAMES["rater1"]).get_by_role("checkbox").check()

    linked = open_page(report, page.get_attribute("#link", "href"))
    assert linked.inner_html("#overlay .plot svg") == page.inner_html("#overlay .plot svg")
    page.click("#later")
    assert in_view(page) == [110, 130]
    page.click("#whole")
    assert in_view(page) == [0, 150]


def test_saved_figures_and_tables_keep_names_as_text(open_page, fit, report):
    page = open_page(report, color_scheme="dark")
    page.select_option("#recording", NAMES["clip2"])
    type_into(page, "#to", 10)
    as_saved = {name: "'" * name.startswith("=") + name for name in fit.ratings.raters}
    view = pd.read_csv(io.BytesIO(saved(page, "#overlay", "CSV"))).query("source == 'rater'")
    labels = fit.labels().query("recording == @NAMES['clip2'] and dimension == 'arousal'")
    labels = labels[labels["time"] < 10].assign(rater=lambda t: t["rater"].map(as_saved))
    for column in "recording", "rater", "time", "value", "label":
        assert list(view[column]) == list(labels[column])
    raters = pd.read_csv(io.BytesIO(saved(page, "#raters figure", "CSV")))
    assert set(raters["rater"]) == set(as_saved.values())
    assert raters["weight"].sum() == pytest.approx(1)

    drawing = saved(page, "#overlay", "SVG")
    assert NAMES["rater1"] in "".join(ElementTree.fromstring(drawing).itertext())
    assert b"var(" not in drawing and b'fill="rgb(29, 31, 35)"' in drawing  # Dark ink.
    assert saved(page, "#levels figure", "PNG").startswith(b"\x89PNG")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def printed(page):
    if not shutil.which("pdftotext"):
        missing("pdftotext is not installed")
    command = ["pdftotext", "-layout", "-", "-"]
    return subprocess.run(command, input=page.pdf(format="A4"), capture_output=True).stdout.decode()


def test_printing_keeps_every_rater_and_column(open_page, report):
    page = open_page(report, viewport={"width": 360, "height": 700})
    assert page.locator(".row").count() == 5
    text = printed(page)
    assert "Showing 7 of this recording's 7 raters" in text and "rater7 reversed, weight" in text
    assert re.search(r"rater +advice +weight .* high level", text) and "Save" not in text
    assert page.locator(".row").count() == 5


def test_a_crowd(open_page):
    fit = bo.fit_em(bo.simulate(1, 300, 30, 1, stay=6, seed=3).ratings)
    page = open_page(fit)
    assert page.locator("#raters tbody tr").count() == 300 and page.locator(".row").count() == 5
    assert page.locator("#levels figure").first.bounding_box()["height"] < 300
    page.fill("#find", "rater299")
    assert page.locator(".row label").all_inner_texts() == ["rater299"]
    page.fill("#find", "")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert "Showing 100 of this recording's 300 raters. To print" in page.inner_text("#shown")


def test_the_papers_method(open_page, fit):
    page = open_page(bo.fit_paper(fit.ratings.select(["clip1"], dimensions=["arousal"])))
    assert "only within its own trace" in page.inner_text("#answer")
    assert "median of the raters' labels" in page.inner_text("#methods")
    assert page.title() == "Labels of arousal for clip1: bayesord report"


def test_the_shortest_segment_shows_and_two_values_get_no_levels(open_page):
    rows = [
        ("film", rater, start, start + 0.2, ["LOW", "HIGH"][at % 2])
        for rater in "ab"
        for at, start in enumerate(range(0, 8000, 200))
    ]
    table = pd.DataFrame(rows, columns=["recording", "rater", "start", "end", "arousal"])
    page = open_page(bo.fit_em(bo.read_ratings(table)))
    strips = page.locator(".row").first.locator(".chance").all()
    assert [strip.get_attribute("d").count("Z") for strip in strips] == [20, 20]
    page.mouse.move(*place(page, page.locator(".row .plot").first, 1000))
    assert readout(page)["time"] == "1000 to 1000.2 s" and readout(page)["label"] == "HIGH"
    assert page.locator("#levels").count() == 0 and "level" not in page.inner_text("#raters")


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (MIXED, "Yes|With care"),
        (long_table({("a", "b"): [1.0]}), "No: every trace is flat"),
    ],
)
def test_other_kinds_of_ratings(open_page, table, verdict):
    page = open_page(bo.fit_em(bo.read_ratings(table)))
    assert re.match(verdict, page.inner_text(".headline"))
    assert page.locator("#segments").count() == ("start" in table)


def test_a_posterior_whose_groups_and_covariate_differ(open_page):
    rng, even, clips = np.random.default_rng(0), np.full((16, 2), 0.5), np.arange(16)
    leave = np.where(clips < 8, 0.2, 0.05) * np.where(clips % 2, 2, 0.5)
    moves = np.array([hmm.chains.sticky(2, own) for own in leave])
    model = hmm.Parameters(even * [0, 2], even / 4, moves, even)
    drawn = [hmm.draw_traces(np.full(16, 100), model, rng)[1].reshape(16, -1) for _ in "ab"]
    traces = {(clip, rater): v for rater, own in enumerate(drawn) for clip, v in enumerate(own)}
    table = pd.DataFrame({"recording": clips.astype(str), "loudness": clips % 2 * 200.0})
    table["mood"] = np.where(clips < 8, "<i>", "$still$")
    fit = bo.fit_posterior(
        bo.read_ratings(long_table(traces, 1)),
        states=2,
        transitions="~ mood + loudness",
        covariates=[table],
        draws=500,
        tune=200,
        chains=2,
    )
    page = open_page(fit)
    converged = fit.checks().set_index("check")["passed"][list(SAMPLER_CHECKS)].all()
    assert page.inner_text("#convergence").startswith("The sampler converged") == converged
    effect = page.locator(".contrast", has_text="The effect of loudness").inner_text()
    factor = re.search(r"multiplied by about ([\d.]+) for each 100 more loudness", effect)[1]
    factors = np.exp(100 * fit.effects().query("term == 'loudness'")["mean"])
    assert float(factor) > 1.5 and abs(factors - float(factor)).min() < 0.01
    sentence = page.locator(".contrast p").first.inner_text()
    found = re.search(r"(more|less) often in (\S+) .*: ([\d.]+)% against ([\d.]+)%", sentence)
    rates = [float(found[3]), float(found[4])][:: 1 if found[2] == "<i>" else -1]
    assert (found[1] == "more") == (found[2] == "<i>") and rates == pytest.approx([21, 5], abs=5)
    assert page.locator("#sampler img").count() == 4 and "strayed" not in page.inner_text("main")


def test_a_posterior_whose_sampler_failed(open_page):
    ratings = bo.read_ratings(long_table({("a", "b"): [1.0, 1, 2], ("c", "b"): [2.0, 1, 1]}))
    page = open_page(bo.fit_posterior(ratings, groups={"a": "x", "c": "y"}, draws=10, tune=10))
    assert page.inner_text(".headline").startswith("Not yet")
    assert page.inner_text("#convergence").startswith("The sampler has not converged")
    assert "None yet" in page.inner_text("#answer")
    assert "Do not report" in page.inner_text("#differences")
