"""EM against hmmlearn and dynamax.

hmmlearn runs in a process on each core. It is timed on a sample, and the time scaled up.
"""

import logging
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import bo, case
from hmmlearn.hmm import GaussianHMM
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bayesord import hmm
from bayesord.em.levels import STARTS
from bayesord.hmm.chains import normalised, sticky
from speed.harness import CORES, STATES, among, long_traces, paper_corpus, row, timed

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="sklearn|hmmlearn")


def on_all_cores(work, jobs, repeats=2):
    """The seconds taken by a pool that is already warm, and the results."""
    columns, size = list(zip(*jobs, strict=True)), 1 + len(jobs) // 50
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), _warm) as pool:
        list(pool.map(time.sleep, [1] * 3 * CORES))
        return timed(lambda: list(pool.map(work, *columns, chunksize=size)), repeats)


def _warm():
    threadpool_limits(1)
    peer_paper(np.random.default_rng(0).normal(size=(50, 1)), 2)


def shapes(only):
    """The paper's size with 3 states, a tenth of it with other counts, and few long traces."""
    cases = [
        ("17,776 traces, 3 states", paper_corpus, 3),
        *((f"1,760 traces, {k} states", partial(paper_corpus, 20, k), k) for k in STATES[1:]),
        ("4 traces of 100,000, 3 states", partial(long_traces, 4, 100_000), 3),
    ]
    return ((name, make(), states) for name, make, states in among(cases, only))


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
    start = mixture.means_[order, 0], mixture.covariances_[order, 0] + 0.01
    model.means_, model.covars_ = (part[:, None].copy() for part in start)
    try:
        rank = model.fit(values).means_[:, 0].argsort().argsort()
        return *start, rank[model.predict(values)], model.predict_proba(values)
    except ValueError:  # A state that is never left gets a row of zeros.
        return *start, np.full(len(values), -1), None


def paper(only=""):
    for name, ratings, states in shapes(only):
        ours = timed(lambda r=ratings, k=states: bo.fit_paper(r, k).labels(), 5)[0]
        some = ratings.take(np.arange(0, len(ratings.traces), len(ratings.traces) // 500 + 1))
        jobs = [(values[:, None], states) for values in np.split(some.values, some.first[1:])]
        seconds, runs = on_all_cores(peer_paper, jobs)
        means, variances, paths, _ = zip(*runs, strict=True)
        same = [
            (bo.fit_paper(some, states, **start).state == np.concatenate(paths)).mean()
            for start in ({}, {"start_means": means, "start_variances": variances})
        ]
        yield row(
            "fit_paper and labels",
            name,
            "scikit-learn + hmmlearn",
            50,
            ours,
            seconds * len(ratings.traces) / len(jobs),
            "{:.0%} of labels; {:.0%} from the same mixture".format(*same),
        )


def iteration(only=""):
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

    for name, ratings, states in shapes(only):
        count, even = len(ratings.traces), np.ones((1, states))
        one = hmm.Parameters(
            even * np.linspace(-40, 40, states), 25 * even, sticky(states, 0.1)[None], even / states
        )
        models, traces = (
            one.take(np.zeros(count, int)),
            hmm.Traces.packed(ratings.values, ratings.length),
        )
        ours = timed(lambda t=traces, m=models: step(t, m), 5)[0]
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
            "Baum-Welch iteration",
            name,
            "dynamax",
            5,
            ours,
            min(rates) * len(ratings.values),
            f"to {error:.0e}",
        )


def peer_em(values, lengths, states, seed):
    model = SharedSD(states, random_state=seed, init_params="mc", **_em_settings(values))
    model.startprob_, model.transmat_ = np.full(states, 1 / states), sticky(states, 0.01)
    return model.fit(values, lengths)


def peer_em_from(fit, ratings):
    """The peer's EM for one rater and dimension, started from our model."""
    models, values = fit.tree["estimates"].to_dataset(), ratings.values[:, None]
    own = (models["rater"] == ratings.raters[0]) & (models["dimension"] == ratings.dimensions[0])
    start = models.isel(model=own.to_numpy().argmax())
    model = SharedSD(fit.states, init_params="", **_em_settings(values))
    model.startprob_, model.transmat_ = start["initial"].to_numpy(), start["transition"].to_numpy()
    model.means_ = start["level_mean"].to_numpy()[:, None].copy()
    # Without faint priors, a state that the rater never visits would become NaN.
    model.means_prior, model.means_weight, model.transmat_prior = model.means_, 1e-9, 1 + 1e-9
    model.covars_ = start["level_sd"].to_numpy()[:, None] ** 2
    return model.fit(values, ratings.length)


def _peer_labels(model, ratings):
    rank = model.means_[:, 0].argsort().argsort()
    return rank[model.predict(ratings.values[:, None], ratings.length)]


def _em_settings(values):
    return {"n_iter": 200, "tol": 1e-5 * len(values), "implementation": "scaling"}


class SharedSD(GaussianHMM):
    """hmmlearn's tied covariance is its slowest code, so one SD is kept by hand."""

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self._covars_[:] = np.average(self._covars_[:, 0], weights=stats["post"])


def em(only=""):
    corpora = {"CASE": lambda _: case(), "one long trace": partial(long_traces, 1, 1_000_000)}
    cases = [(f"{states} states", name, states) for name in corpora for states in STATES]
    for named, name, states in among(cases, only):
        ratings = corpora[name](states)
        ours, fit = timed(lambda r=ratings, k=states: bo.fit_em(r, k), 5)
        pairs = (ratings.codes("dimension") * len(ratings.raters) + ratings.codes("rater")) % 60
        chosen = np.unique(pairs)[::10]
        own = [ratings.take(np.flatnonzero(pairs == pair)) for pair in chosen]
        jobs = [(r.values[:, None], r.length, states, seed) for r in own for seed in range(4)]
        seconds, models = on_all_cores(peer_em, jobs)
        theirs = seconds * STARTS * len(ratings.values) / sum(len(job[0]) for job in jobs)
        same = []
        for at, pair in enumerate(chosen):
            best = max(models[4 * at : 4 * at + 4], key=lambda model: model.monitor_.history[-1])
            mine = fit.state[(pairs == pair).repeat(ratings.length)]
            peers = best, peer_em_from(fit, own[at])
            same.append([(_peer_labels(model, own[at]) == mine).mean() for model in peers])
        yield row(
            f"fit_em on {name}",
            named,
            "hmmlearn",
            20,
            ours,
            theirs,
            "{:.0%} of labels; {:.0%} from our model".format(*np.mean(same, 0)),
        )
