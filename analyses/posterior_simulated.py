"""The posterior on simulated ratings. Name studies to run only those; --textbook fits that model.

The model treats dimensions as independent, so one fit takes several replicates as its dimensions.
"""

from collections import defaultdict
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd
import pymc as pm
from common import MODEL, bo, chain, correlated_noise, from_rates, main, show
from scipy.stats import chisquare

from bayesord.fitted.distinct import banded

QUICK = {"draws": 300, "tune": 200, "chains": 1} | MODEL
EVEN = np.full((3, 3), 0.05)  # Stays of 10 s.
AT_ONCE = 10  # Replicates in one fit.


def together(replicates, rate):
    """Ratings and each frame's true state, from a {(recording, rater): (values, states)} for each
    dimension. The names sort as their numbers do."""
    traces = {
        (f"c{clip:03}", f"r{rater:03}", f"d{number:03}"): trace
        for number, replicate in enumerate(replicates)
        for (clip, rater), trace in replicate.items()
    }
    keys, length = ["recording", "rater", "dimension"], [len(v) for v, _ in traces.values()]
    table = pd.DataFrame(np.repeat([*traces], length, axis=0), columns=keys).assign(
        time=np.concatenate([np.arange(size) / rate for size in length]),
        value=np.concatenate([values for values, _ in traces.values()]),
    )
    ratings = bo.read_ratings(table, time_unit="s")
    order = ratings.traces[keys].itertuples(index=False, name=None)
    return ratings, np.concatenate([traces[key][1] for key in order])


def in_order(table):
    return table.sort_values(["dimension", "rater"], kind="stable")


def covers(table, truth):
    return (table["lower"] < truth) & (truth < table["upper"])


def noisy_corpus(rng, rate, noise, raters=4, seconds=120, stay=None):
    """Six recordings, with levels 1 apart. Returns the traces, levels and 1 s matrix."""
    rates = EVEN * 10 / (stay or rng.uniform(10, 30))
    sd, memory = rng.uniform(*noise), rng.uniform(3, 5)
    paths = [chain(rng, from_rates(rates, 1 / rate), seconds * rate) for _ in range(6)]
    levels = np.arange(3) + rng.normal(0, 0.5, (raters, 1))
    traces = {
        (clip, rater): (own[path] + correlated_noise(rng, len(path), sd, memory, rate), path)
        for clip, path in enumerate(paths)
        for rater, own in enumerate(levels)
    }
    return traces, levels, np.tile(from_rates(rates, 1), (raters, 1, 1))


def coverage(replicates=40):
    settings = {
        "0.2 to 0.25": (1, {"noise": (0.2, 0.25)}),
        "0.2 to 0.25, 10 Hz": (10, {"noise": (0.2, 0.25)}),
        "0.22, 12 raters": (1, {"noise": (0.22, 0.22), "raters": 12, "seconds": 150, "stay": 20}),
        "0.35": (1, {"noise": (0.35, 0.35)}),
        "0.45": (1, {"noise": (0.45, 0.45)}),
    }
    rows = []
    for number, (name, (rate, options)) in enumerate(settings.items()):
        rng, found = np.random.default_rng(number), defaultdict(list)
        corpora = [noisy_corpus(rng, rate, **options) for _ in range(replicates)]
        for seed, batch in enumerate(batched(corpora, AT_ONCE)):
            traces, levels, matrices = zip(*batch, strict=True)
            ratings, states = together(traces, rate)
            fit = bo.fit_posterior(ratings, seed=seed, **QUICK)
            own, moves = in_order(fit.levels()), in_order(fit.transitions())
            bands = banded(fit.labelled, fit.model.estimates)
            for key, values in {
                "covered": covers(own, np.ravel(levels)),
                "error": abs(own["mean"] - np.ravel(levels)),
                "reach": (own["upper"] - own["lower"]) / 2,
                "moves": covers(moves, np.ravel(matrices)),
                "flagged": [dimension in bands for dimension in ratings.dimensions],
                "p": fit.probabilities.astype(float),
                "truth": states,
            }.items():
                found[key].append(values)
        covered, error, reach, moves, flagged, p, truth = map(np.concatenate, found.values())
        right, bins = p.argmax(1) == truth, np.minimum(p.max(1) * 10, 9).astype(int)
        rows.append(
            {
                "noise": name,
                "levels covered": covered.mean(),
                "width / needed": reach.mean() / np.quantile(error, 0.9),
                "transitions covered": moves.mean(),
                "called bands": flagged.mean(),
                "accuracy": right.mean(),
                "calibration error": abs(np.bincount(bins, right - p.max(1))).sum() / len(p),
                "Brier": ((p - np.eye(3)[truth]) ** 2).sum(1).mean(),
            }
        )
    show("Levels, transitions and states under correlated noise", rows)


def two_groups(rng, ratio, shared):
    """Low to medium is `ratio` times as frequent in the first 30 recordings."""
    levels, traces = np.arange(3) + rng.normal(0, 0.5, (4, 1)), {}
    for clip in range(60):
        odds = np.exp(rng.normal(0, 0.5, (3, 3))) / 18
        odds[0, 1] *= ratio if clip < 30 else 1
        np.fill_diagonal(odds, 1)
        for rater, own in enumerate(levels):
            if rater == 0 or not shared:
                path = chain(rng, odds / odds.sum(1, keepdims=True), 60)
            traces[clip, rater] = own[path] + correlated_noise(rng, 60, 0.2, 3, 1), path
    return traces


def power(replicates=40):
    rows, groups = [], {f"c{clip:03}": "ab"[clip >= 30] for clip in range(60)}
    for ratio, shared in (1, False), (1.5, False), (2, False), (2, True):
        rng, found = np.random.default_rng(2), []
        corpora = [two_groups(rng, ratio, shared) for _ in range(replicates)]
        for seed, batch in enumerate(batched(corpora, AT_ONCE)):
            options = QUICK | {"draws": 250, "tune": 150}
            fit = bo.fit_posterior(together(batch, 1)[0], groups=groups, seed=seed, **options)
            cell = fit.compare_transitions("a", "b").query("from_state == 0 and to_state == 1")
            found += list(~covers(cell, 0))
        paths = "identical" if shared else "their own"
        rows.append({"rate ratio": ratio, "raters' paths": paths, "found": np.mean(found)})
    show("Power at the 90% level", rows)


def unequal_corpus(rng):
    """Calm recordings never reach High, and excited ones never Low. Two raters hear one kind."""
    heard = [range(6), range(6, 12), range(8), range(4, 12), range(0, 12, 2), range(12)]
    matrix, traces = from_rates(np.full((2, 2), 1 / 15), 0.2), {}
    paths = [chain(rng, matrix, 600) + (clip >= 6) for clip in range(12)]
    for rater, clips in enumerate(heard):
        offset, gain = rng.normal(0, 1), rng.uniform(0.5, 2)
        for clip in clips:
            values = paths[clip] + correlated_noise(rng, 600, 0.2, 3, 5)
            traces[clip, rater] = offset + gain * values, paths[clip]
    return traces


def unequal_recordings(replicates=40):
    rng, rows = np.random.default_rng(3), []
    corpora = [unequal_corpus(rng) for _ in range(replicates)]
    batches = [together(batch, 5) for batch in batched(corpora, AT_ONCE)]
    for method, fit in {"em": bo.fit_em, "posterior": partial(bo.fit_posterior, **QUICK)}.items():
        labels = pd.concat(fit(ratings).labels().assign(true=states) for ratings, states in batches)
        rows.append(
            {
                "method": method,
                "labels right": (labels["state"] == labels["true"]).mean(),
                "High for the calm rater": (labels.query("rater == 'r000'")["state"] == 2).mean(),
            }
        )
    show("Raters with unequal recordings", rows, 4)


def pooling(replicates=40):
    """Twenty raters with one minute each, whose logits differ by an SD of 0.3."""
    rng, errors = np.random.default_rng(4), defaultdict(list)
    for seed in range(replicates // AT_ONCE):
        shared = rng.normal(0, 0.3, (AT_ONCE, 1, 3, 3))
        odds = np.exp(rng.normal(0, 0.3, (AT_ONCE, 20, 3, 3)) + shared) / 18
        odds[..., range(3), range(3)] = 1
        truth = odds / odds.sum(-1, keepdims=True)
        paths = [[chain(rng, matrix, 60) for matrix in corpus] for corpus in truth]
        ratings, _ = together(
            [{(0, r): (p + rng.normal(0, 0.2, 60), p) for r, p in enumerate(own)} for own in paths],
            1,
        )
        fits = {
            "posterior": [bo.fit_posterior(ratings, seed=seed, **QUICK)],
            "EM, each rater alone": [bo.fit_em(ratings.select(raters=[r])) for r in ratings.raters],
        }
        for name, parts in fits.items():
            found = in_order(pd.concat(fit.transitions() for fit in parts))
            errors[name].append(found["probability"].to_numpy() - truth.ravel())
    rows = [{"fit": name, "RMSE": np.sqrt(np.square(e).mean())} for name, e in errors.items()]
    show("Error in transition probabilities", rows)


def calibration(replicates=200):
    """Simulation-based calibration: the truth's rank among the draws should be uniform."""
    # Levels that mostly stand clear of the noise, as in ratings that are worth converting.
    priors = {
        "population_log_sd": bo.Prior("Normal", mu=-1.3, sigma=0.3),
        "population_log_gap": bo.Prior("Normal", mu=0.0, sigma=0.3),
        "population_logit": bo.Prior("Normal", mu=0.7, sigma=0.5),
    }
    options = {"adjust": False, "scaling": (0.0, 1.0), "priors": priors}
    rng = np.random.default_rng(5)
    traces = {(c, r): (rng.normal(size=80), np.zeros(80)) for c in range(4) for r in range(3)}
    layout, _ = together([traces] * AT_ONCE, 1)
    model = bo.build_model(layout, **options)
    names = ["level_mean", "level_sd", "transition", "population_transition"]
    names += ["rater_scale", "recording_scale"]
    wanted = [model[name] for name in [*names, "rating"]]
    *truths, values = pm.draw(wanted, replicates // AT_ONCE, random_seed=5, mode="FAST_COMPILE")
    ranks = defaultdict(list)
    for seed, drawn in enumerate(values):
        ratings = layout.rebuilt(layout.traces, list(drawn))
        fit = bo.fit_posterior(ratings, draws=495, tune=250, chains=1, seed=seed, **options)
        for name, truth in zip(names, truths, strict=True):
            thinned = fit.model.posterior[name].to_numpy()[0, ::5]
            ranks[name] += list((thinned < truth[seed]).sum(0).reshape(AT_ONCE, -1))
    rows = []
    for name, each in ranks.items():
        found = np.array(each)
        p = [chisquare(np.bincount(column // 10, minlength=10)).pvalue for column in found.T]
        rows.append(
            {
                "variable": name,
                "elements": len(p),
                "in the 90% interval": ((found >= 5) & (found < 95)).mean(),
                "smallest p": min(p),
            }
        )
    show(f"Ranks over {replicates} replicates, chi-square test on ten bins", rows, 4)


STUDIES = coverage, power, unequal_recordings, pooling, calibration

if __name__ == "__main__":
    main(*STUDIES)
