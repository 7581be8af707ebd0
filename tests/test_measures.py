"""Each measure against a literal reading of its formula, and a public implementation."""

from collections import Counter
from itertools import combinations, product

import krippendorff
import numpy as np
import pandas as pd
import pingouin
import pytest
from conftest import each_method, likert_table, long_table
from sklearn.metrics import cohen_kappa_score

import bayesord as bo
from analyses import msp_tables, simulated_msp
from bayesord import measures


@pytest.fixture(scope="module")
def small():
    table = bo.simulate(
        recordings=1, raters=4, seconds=25, rate=4, stay=5, seed=2
    ).ratings.to_frame()
    fit = bo.fit_paper(bo.read_ratings(table.sample(frac=0.9, random_state=0)))
    panel = next(fit.ratings.panels())
    return fit, panel.gather(fit.ratings.values), panel.gather(fit.state)


def test_quantisation_error(small):
    fit, values, states = small
    mean = fit.levels()["mean"].to_numpy().reshape(4, 3)
    for row, found in measures.quantisation(fit).iterrows():
        errors = [
            y - mean[row, int(s)] for y, s in zip(values[row], states[row], strict=True) if s >= 0
        ]
        assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
        assert found["printed"] == pytest.approx(np.sqrt(np.sum(np.square(errors))) / len(errors))
        assert found["separation"] == pytest.approx((mean[row, 2] - mean[row, 0]) / 2)


@pytest.mark.parametrize("span", [1, 3, 5])
def test_change_consensus_and_agreement(small, span):
    fit, values, states = small
    matrices = [np.sign(side[:, None] - side[..., None]) for side in (values, states)]
    distance = abs(np.subtract.outer(*[np.arange(values.shape[1])] * 2))
    near = (distance > 0) & (distance < span * 4) & ~np.isnan(matrices[0])
    expected = [(a == b)[cells].mean() for a, b, cells in zip(*matrices, near, strict=True)]
    np.testing.assert_allclose(measures.change_consensus(fit, [span])["consensus"], expected)
    for source, matrix in zip((fit.ratings, fit), matrices, strict=True):
        votes = [
            cell[~np.isnan(cell)] for cell in matrix[:, (distance > 0) & (distance <= span * 4)].T
        ]
        agreed = [max(Counter(cell).values()) > len(cell) / 2 for cell in votes if len(cell) > 1]
        assert measures.inter_rater_agreement(source, [span])["agreement"].item() == pytest.approx(
            np.mean(agreed)
        )


def test_rounding_noise_is_no_change():
    steps = np.repeat([0.1, 0.7, 0.3], 3000)
    noisy = steps + np.random.default_rng(0).normal(0, 1e-15, len(steps))
    ratings = bo.read_ratings(long_table({("a", "b"): noisy, ("a", "c"): steps}))
    assert (measures.change_consensus(bo.fit_em(ratings))["consensus"] == 1).all()
    assert (measures.inter_rater_agreement(ratings)["agreement"] == 1).all()


@pytest.fixture
def scores():
    rng = np.random.default_rng(1)
    return (
        np.clip(
            rng.integers(0, 5, 60) + rng.integers(-1, 2, (4, 60)) + np.array([[0], [0], [1], [0]]),
            0,
            4,
        )
        * 1.0
    )


@pytest.mark.parametrize(("weights", "power"), [("linear", 1), ("quadratic", 2)])
def test_weighted_kappa(scores, weights, power):
    a, b = np.where(scores[:2] == 3, 4, scores[:2])  # The scale's point 3 goes unused.
    literal = 1 - np.mean(abs(a - b) ** power) / np.mean(
        [abs(x - y) ** power for x, y in product(a, b)]
    )
    assert measures.weighted_kappa(a, b, weights) == pytest.approx(literal)
    assert literal == pytest.approx(cohen_kappa_score(a, b, labels=range(5), weights=weights))


def test_krippendorffs_alpha(scores):
    scores[np.random.default_rng(2).random(scores.shape) < 0.3] = np.nan
    units = [unit for column in scores.T if len(unit := column[~np.isnan(column)]) > 1]
    pooled = np.concatenate(units)

    def distance(a, b):
        return (
            ((pooled >= min(a, b)) & (pooled <= max(a, b))).sum()
            - ((pooled == a).sum() + (pooled == b).sum()) / 2
        ) ** 2

    observed = sum(
        distance(*pair) / (len(unit) - 1) for unit in units for pair in combinations(unit, 2)
    )
    literal = 1 - observed * (len(pooled) - 1) / sum(
        distance(*pair) for pair in combinations(pooled, 2)
    )
    assert measures.krippendorff_alpha(scores) == pytest.approx(literal)
    assert literal == pytest.approx(krippendorff.alpha(scores, level_of_measurement="ordinal"))


def test_icc_and_ccc(scores):
    table = pd.DataFrame(scores).stack().rename_axis(["rater", "item"]).reset_index(name="value")
    theirs = pingouin.intraclass_corr(table, "item", "rater", "value")["ICC"].to_numpy()[
        [0, 1, 2, 4, 5]
    ]
    np.testing.assert_allclose(
        [measures.icc(scores, form) for form in ("1,1", "2,1", "3,1", "2,k", "3,k")], theirs
    )
    among, within = 4 * scores.mean(0).var(ddof=1), scores.var(0, ddof=1).mean()
    assert measures.icc(scores, "1,1") == pytest.approx((among - within) / (among + 3 * within))
    a, b = scores[1:3]
    assert measures.ccc(a, b) == pytest.approx(
        2 * np.cov(a, b, bias=True)[0, 1] / (a.var() + b.var() + (a.mean() - b.mean()) ** 2)
    )


def test_undefined_statistics_say_why():
    flat = np.full((2, 9), 0.1)
    for found in (
        measures.ccc(*flat),
        measures.weighted_kappa(*flat),
        measures.icc(flat),
        measures.icc(flat, "1,1"),
        measures.krippendorff_alpha(flat),
    ):
        assert np.isnan(found) and found.reason == "the ratings never vary"
    alone = bo.evaluate(bo.fit_em(bo.simulate(raters=1).ratings))
    assert (
        alone["agreement_statistics"]["reason"].all()
        and alone["inter_rater_agreement"]["reason"].all()
    )


def test_the_segment_analysis():
    table = likert_table()
    ratings = bo.read_ratings(table, scale=(-3, 3), dimensions=["arousal"])
    pair = table.pivot(index=["recording", "start", "end"], columns="rater", values="arousal")
    found = measures.agreement_statistics(ratings).set_index("statistic")["value"]
    assert found["quadratic kappa"] == pytest.approx(
        cohen_kappa_score(*pair.to_numpy().T, labels=range(-3, 4), weights="quadratic")
    )
    assert found["ordinal alpha"] == pytest.approx(measures.krippendorff_alpha(pair.T))
    assert found["ICC(1,1)"] == pytest.approx(measures.icc(pair.T, "1,1"))
    assert found["CCC"] == pytest.approx(measures.ccc(*pair.to_numpy().T))
    merged = measures.merged_ratings(ratings)
    np.testing.assert_allclose(
        merged[["mean", "sd", "p_1"]].T,
        [pair.mean(axis=1), pair.std(axis=1, ddof=0), (pair == 1).mean(axis=1)],
    )
    for row in measures.distribution(ratings).itertuples():
        assert row.count == pair.mean(axis=1).between(row.lower, row.upper, "left").sum()
    seconds = (table["end"] - table["start"]).round(6)
    assert len(measures.long_segments(ratings)) == (seconds > 3).sum() > 0
    assert measures.segment_lengths(ratings)["median"].item() == pytest.approx(seconds.median())


def test_turns_are_joined():
    turns = pd.DataFrame(
        {
            "recording": list("aaaaabb"),
            "start": [0, 5, 10, 15, 20, 0, 5],
            "category": ["neutral", "Happy", "happy", "sad", "sad", "fear", "sad"],
            "agreement": [1, 0.8, 0.7, 0.6, 1, 1, 1],
        }
    ).assign(end=lambda table: table["start"] + 4)
    joined = measures.join_turns(turns)
    assert joined[["start", "end", "group", "change"]].to_numpy().tolist() == [
        [0, 9, "neutral to happy", True],
        [5, 14, "happy to happy", False],
    ]
    assert measures.segment_counts(joined).to_numpy().tolist() == [[1, 0], [1, 0]]


def test_ks_tests(fits, groups):
    cells = fits["paper"].transitions().assign(group=lambda table: table["recording"].map(groups))
    tests = measures.ks_tests(fits["paper"], groups)
    for test in tests.itertuples():
        own = cells.query(
            "dimension == @test.dimension and from_state == @test.from_state "
            "and to_state == @test.to_state"
        )
        a, b = (own.query("group == @name")["probability"].to_numpy() for name in "ab")
        assert test.statistic == pytest.approx(
            max(abs((a <= x).mean() - (b <= x).mean()) for x in [*a, *b])
        )
    moves = tests.query("from_state != to_state")
    np.testing.assert_allclose(
        measures.rejection_ratio(tests)["rejection_ratio"],
        (moves["p_value"] < 0.05).groupby(moves["dimension"]).mean(),
    )


@each_method
def test_from_msp_folders_to_the_papers_tables(method, tmp_path):
    simulated_msp.write(tmp_path, conversations=1, seconds=100)
    turns = bo.read_msp_turns(tmp_path / "Time_Labels").set_index("turn")
    assert turns.loc["MSP-PODCAST_0001_0010"].tolist() == ["MSP-Conversation_0001_2", 10, 18]
    tables = msp_tables.tables(tmp_path, tmp_path, method)
    assert (
        tables["change_consensus"]["hmm"].between(0.2, 1).all()
        and len(tables["change_consensus"]) == 6
    )
    agreement = tables["inter_rater_agreement"].query("span == 1")
    assert (agreement["hmm"] > agreement["interval"]).all()
    assert tables["segment_counts"].iloc[:, 1:].to_numpy().sum() >= 8
    assert ("posterior_differs" in tables["ks_tests"]) == (method == "posterior")
    assert tables["rejection_ratio"]["rejection_ratio"].between(0, 1).all()
