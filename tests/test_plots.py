"""bo.plots, the text summary, and that neither shows as data what is not."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import long_table, missing
from matplotlib.font_manager import fontManager

import bayesord as bo
from bayesord.measures import corpus

NAMES = {"rater1": "<script>", "rater2": r"$x_1$ $\bad{$", "rater3": "評価者 Ωя"}


@pytest.fixture(scope="module")
def odd(simulated):
    table = simulated.ratings.to_frame().astype({"rater": str}).replace(NAMES)
    return bo.fit_em(bo.read_ratings(table))


@pytest.mark.parametrize("name", ["traces", "levels", "densities", "comparison_matrices"])
def test_figures_draw_every_letter(odd, name):
    if not any("CJK" in font.name for font in fontManager.ttflist):
        missing("No CJK font is installed")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        getattr(bo.plots, name)(odd).savefig(file := io.BytesIO(), format="png")
    assert file.tell() > 5000


def test_summaries_in_a_notebook_are_escaped(odd):
    assert "&lt;script&gt;" in odd.ratings._repr_html_() and "checks passed" in odd._repr_html_()


def test_the_consensus_is_drawn_as_its_table_has_it(odd):
    axes = bo.plots.consensus(odd, "clip2", "valence", 10, 30).axes[0]
    table = odd.consensus().query("recording == 'clip2' and dimension == 'valence'")
    table = table.query("10 <= time < 30")
    np.testing.assert_allclose(axes.lines[-1].get_xydata()[::2], table[["time", "value"]])
    highest = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert highest == pytest.approx((table["value"] + 1.645 * table["sd"]).max())


def test_the_summary_leads_with_the_consensus(odd):
    first, _, labels, *_ = repr(odd).splitlines()
    shares = odd.consensus().query("dimension == 'arousal'")["label"].value_counts(normalize=True)
    assert "FAILED distinct_levels" not in repr(odd)
    assert first == "Consensus of 3 raters on 6 recordings"
    assert all(f"{label} {share:.0%} (near" in labels for label, share in shares.items())


def test_levels_and_stays_that_no_rating_shows_are_left_out():
    noise = np.random.default_rng(0).normal(0, 0.05, 400)
    steps = np.repeat([1.0, 0, 1, 0, 1, 2, 2, 2], 50) + noise  # High is never left.
    traces = {("clip", "a"): steps, ("clip", "b"): steps + noise, ("clip", "flat"): 0 * steps}
    fit = bo.fit_em(bo.read_ratings(long_table(traces), neutral=False))
    stays = fit.dwell_times().query("rater == 'a'")
    np.testing.assert_allclose(stays["seconds"], [5, 5, np.nan], rtol=0.05)
    assert stays["share"].isna().all()
    dots = [np.isfinite(line.get_xdata()) for line in bo.plots.dwell_times(fit).axes[0].lines]
    assert [own.sum() for own in dots] == [2, 2, 0]
    for line in bo.plots.levels(fit).axes[0].lines:
        assert list(np.isfinite(line.get_xdata())) == [True, True, False]


def test_a_single_segment_is_not_flat_and_two_values_have_no_levels():
    rows = [("long", "a", at, at + 1, ["LOW", "HIGH"][at % 2]) for at in range(10)]
    rows += [(f"short{at}", "a", 0, 1, "LOW") for at in range(5)]
    table = pd.DataFrame(rows, columns=["recording", "rater", "start", "end", "arousal"])
    ratings = bo.read_ratings(table)
    assert bo.screen_raters(ratings)["flag"].item() == ""
    assert "LOW 67%, HIGH 33%\n" in repr(bo.fit_em(ratings))


def test_a_crowds_pairs_in_groups_stand_for_all_pairs(monkeypatch):
    ratings = bo.simulate(2, 150, 60, 1, seed=4).ratings
    values = ratings.to_frame().pivot(index="rater", columns=["recording", "time"], values="value")
    x = values.to_numpy()
    mean, covariance = x.mean(1), np.cov(x, bias=True)
    spread = np.add.outer(*[covariance.diagonal()] * 2) + np.subtract.outer(mean, mean) ** 2
    every = (2 * covariance / spread)[np.triu_indices(len(x), 1)].mean()
    for most, tolerance in (150, 1e-9), (40, 0.003):
        monkeypatch.setattr(corpus, "MOST_PAIRED", most)
        found = bo.measures.agreement_statistics(ratings).set_index("statistic")["value"]
        assert found["CCC"] == pytest.approx(every, abs=tolerance)
