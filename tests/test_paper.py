import json

import numpy as np
import pytest
from conftest import long_table
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

import bayesord as bo
from bayesord import hmm
from bayesord.em.mixture import mixtures


@pytest.mark.parametrize("name", ["simulated", "case"])
def test_the_toolbox_is_reproduced(data, name):
    for line in (data / f"toolbox/{name}.jsonl").read_text().splitlines():
        known = json.loads(line)
        ratings = bo.read_ratings(
            long_table({("a", "b"): known["values"]}, known["rate"]), scale=(-100, 100)
        )
        fit = bo.fit_paper(
            ratings,
            len(known["means"]),
            start_means=known["start_means"],
            start_variances=known["start_variances"],
        )
        order, found = np.argsort(known["means"]), fit.tree["estimates"]
        close = {"rtol": 0, "atol": 1e-6}
        np.testing.assert_allclose(fit.levels()["mean"], np.array(known["means"])[order], **close)
        np.testing.assert_allclose(
            fit.levels()["sd"] ** 2, np.array(known["variances"])[order], **close
        )
        np.testing.assert_allclose(
            fit.transitions()["probability"],
            np.array(known["transitions"])[np.ix_(order, order)].ravel(),
            **close,
        )
        np.testing.assert_allclose(found["initial"][0], np.array(known["initial"])[order], **close)
        np.testing.assert_allclose(found["log_likelihood"], known["log_likelihoods"][-1], rtol=1e-6)
        assert fit.status()["iterations"].item() == len(known["log_likelihoods"])
        np.testing.assert_array_equal(
            order[fit.labels()["state"]], np.repeat(*np.transpose(known["viterbi_runs"]))
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("corpus", ["case", "simulated"])
def test_the_mixture_is_as_likely_as_scikit_learns(request, corpus):
    ratings = request.getfixturevalue(corpus)
    ratings = getattr(ratings, "ratings", ratings).smooth(1.0)
    low, high = ratings.scales["arousal"]
    rows = np.flatnonzero(~ratings.flat)[:: len(ratings.traces) // 100 + 1]
    traces = hmm.Traces(
        (ratings.values - low) / (high - low) * 200 - 100, ratings.first, ratings.length
    ).take(rows)
    columns = [traces.values[ratings.frames(row), None] for row in rows]
    theirs = [GaussianMixture(3, random_state=0).fit(column).score(column) for column in columns]
    ours = [
        logsumexp(norm.logpdf(column, mean, variance**0.5), 1, weight).mean()
        for column, weight, mean, variance in zip(columns, *mixtures(traces, 3), strict=True)
    ]
    assert np.mean(ours) >= np.mean(theirs)


def test_the_decoders_follow_their_definitions():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.integers(0, 3, 30), 20) + rng.normal(0, 0.4, 600)
    ratings = bo.read_ratings(long_table({("a", "b"): values}))
    viterbi, marginal, threshold = (
        bo.fit_paper(ratings, decoder=name) for name in ("viterbi", "marginal", "threshold")
    )
    levels = viterbi.levels()
    np.testing.assert_array_equal(
        threshold.state, norm.pdf(values[:, None], levels["mean"], levels["sd"]).argmax(1)
    )
    np.testing.assert_array_equal(viterbi.baseline().state, threshold.state)
    np.testing.assert_array_equal(marginal.state, viterbi.probabilities.argmax(1))
    assert len(viterbi.runs()) < len(threshold.runs()) / 3


def test_an_unvisited_state_keeps_a_proper_row():
    ratings = bo.read_ratings(
        long_table({("a", "b"): np.repeat([0.0, 10.0], 50)}), scale=(-100, 100)
    )
    fit = bo.fit_paper(ratings, start_means=[90, 0, 10], start_variances=[1, 1, 1])
    assert fit.levels()["mean"].tolist() == pytest.approx([0, 10, 90])
    np.testing.assert_allclose(fit.transitions().groupby("from_state")["probability"].sum(), 1)
