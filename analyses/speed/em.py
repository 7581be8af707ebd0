"""EM against hmmlearn and dynamax.

hmmlearn uses one core, so it is timed on a sample and credited with all cores at no loss.
"""

import logging
import warnings

import numpy as np
from common import bo, case
from hmmlearn.hmm import GaussianHMM
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bayesord import hmm
from bayesord.em.levels import STARTS
from bayesord.hmm.chains import normalised, sticky
from speed.harness import CORES, paper_corpus, row, timed

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="sklearn|hmmlearn")


def shapes():
    """The paper's size with 3 states, a tenth of it with other counts, and few long traces."""
    yield "17,776 traces, 3 states", paper_corpus(), 3
    for states in 2, 5, 7:
        yield f"1,760 traces, {states} states", paper_corpus(20, states), states
    yield "4 traces of 100,000, 3 states", bo.simulate(1, 4, 10_000).ratings, 3


def peer_paper(values, states):
    mixture = GaussianMixture(states, covariance_type="diag", random_state=0).fit(values)
    order = mixture.means_[:, 0].argsort()
    tolerance = 1e-4 * abs(mixture.lower_bound_) * len(values)
    model = GaussianHMM(
        states,
        n_iter=10,
        tol=tolerance,
        init_params="",
        implementation="scaling",
        covars_prior=0.01 * len(values) / states,
    )
    model.startprob_, model.transmat_ = np.full(states, 1 / states), sticky(states, 0.1)
    model.means_, model.covars_ = mixture.means_[order], mixture.covariances_[order] + 0.01
    try:
        return model.fit(values).predict(values), model.predict_proba(values)
    except ValueError:  # A state that is never left gets a row of zeros.
        return np.full(len(values), -1), None


def paper():
    for name, ratings, states in shapes():
        small = ratings.take(np.arange(4))
        first = timed(lambda r=small, k=states: bo.fit_paper(r, k))[0]
        ours, labels = timed(lambda r=ratings, k=states: bo.fit_paper(r, k).labels(), 2)
        frames = [
            ratings.frames(at)
            for at in range(0, len(ratings.traces), len(ratings.traces) // 100 + 1)
        ]
        with threadpool_limits(1):
            runs = [
                timed(lambda v=ratings.values[f, None], k=states: peer_paper(v, k)[0])
                for f in frames
            ]
        theirs = np.mean([seconds for seconds, _ in runs]) * len(ratings.traces) / CORES
        same = np.mean(
            np.concatenate(
                [
                    path == labels["state"].to_numpy()[f]
                    for (_, path), f in zip(runs, frames, strict=True)
                ]
            )
        )
        yield row(
            f"fit_paper and labels: {name}",
            "scikit-learn + hmmlearn",
            50,
            ours,
            theirs,
            f"{same:.0%} of labels",
            first,
        )


def iteration():
    import jax
    from dynamax.hidden_markov_model import hmm_smoother

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    @jax.vmap
    def peer(values, mean, sd, transition, initial):
        found = hmm_smoother(
            initial, transition, jax.scipy.stats.norm.logpdf(values[:, None], mean, sd)
        )
        weights = found.smoothed_probs / found.smoothed_probs.sum(0)
        new = values @ weights
        return (
            found.marginal_loglik,
            new,
            values**2 @ weights - new**2,
            found.trans_probs / found.trans_probs.sum(1, keepdims=True),
        )

    def step(traces, models):
        found = hmm.expectations(traces, models)
        shift = found.error / found.visits
        return (
            found.log_likelihood,
            models.mean + shift,
            found.squares / found.visits - shift**2,
            normalised(found.moves),
        )

    for name, ratings, states in shapes():
        count, even = len(ratings.traces), np.ones((1, states))
        one = hmm.Parameters(
            even * np.linspace(-40, 40, states), 25 * even, sticky(states, 0.1)[None], even / states
        )
        models, traces = (
            one.take(np.zeros(count, int)),
            hmm.Traces.packed(ratings.values, ratings.length),
        )
        ours = timed(lambda t=traces, m=models: step(t, m), 3)[0]
        # The peer gets equal lengths, so that it pays nothing for padding, and its best batch size.
        length, rates = int(ratings.length.mean()), []
        for batch in {min(size, count) for size in (64, 512)}:
            values, some = (
                ratings.values[: batch * length].reshape(batch, -1),
                models.take(np.arange(batch)),
            )
            seconds, found = timed(lambda v=values, m=some: jax.block_until_ready(peer(v, *m)), 4)
            rates.append(seconds / values.size)
        mine = step(hmm.Traces.packed(values.ravel(), np.full(batch, length)), some)
        error = max(abs(a / b - 1).max() for a, b in zip(found[:2], mine, strict=False))
        yield row(
            f"Baum-Welch iteration: {name}",
            "dynamax",
            5,
            ours,
            min(rates) * len(ratings.values),
            f"to {error:.0e}",
        )


def peer_em(ratings, states, starts):
    values = ratings.values[:, None]
    settings = {
        "n_iter": 200,
        "tol": 1e-5 * len(values),
        "implementation": "scaling",
        "init_params": "mc",
    }
    models = []
    for seed in range(starts):
        # hmmlearn's tied covariance is its slowest code, so one SD is kept by hand.
        model = SharedSD(states, random_state=seed, **settings)
        model.startprob_, model.transmat_ = np.full(states, 1 / states), sticky(states, 0.01)
        models.append(model.fit(values, ratings.length))
    best = max(models, key=lambda model: model.monitor_.history[-1])
    return (
        best.means_[:, 0].argsort().argsort()[best.predict_proba(values, ratings.length).argmax(1)]
    )


class SharedSD(GaussianHMM):
    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self._covars_[:] = np.average(self._covars_[:, 0], weights=stats["post"])


def em():
    corpora = [("CASE", case(), states) for states in (3, 2, 5, 7)]
    for name, ratings, states in [
        *corpora,
        ("one trace of 1,000,000", bo.simulate(1, 1, 100_000).ratings, 3),
    ]:
        ours, fit = timed(lambda r=ratings, k=states: bo.fit_em(r, k), 2)
        pairs = (ratings.codes("dimension") * len(ratings.raters) + ratings.codes("rater")) % 60
        theirs, same, starts = [], [], 2
        for pair in np.unique(pairs)[::20]:
            own = ratings.take(np.flatnonzero(pairs == pair))
            with threadpool_limits(1):
                seconds, state = timed(lambda r=own, k=states, n=starts: peer_em(r, k, n))
            theirs.append(seconds / len(own.values) * len(ratings.values) * STARTS / starts / CORES)
            same.append((state == fit.state[(pairs == pair).repeat(ratings.length)]).mean())
        yield row(
            f"fit_em: {name}, {states} states",
            "hmmlearn",
            20,
            ours,
            np.mean(theirs),
            f"{np.mean(same):.0%} of labels",
        )
