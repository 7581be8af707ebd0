"""The posterior on simulated ratings, beside the textbook model. Name studies to run only those."""

import numpy as np
import pymc as pm
from common import MODELS, as_ratings, bo, chain, correlated_noise, from_rates, main, show
from scipy.stats import chisquare

QUICK = {"draws": 300, "tune": 200, "chains": 2}
EVEN = np.full((3, 3), 0.05)  # Stays of 10 s.


def rater_levels(rng):
    return np.arange(3) + rng.normal(0, 0.5)


def coverage(corpora=30):
    rows = []
    for rate in 1, 10:
        for model, options in MODELS.items():
            rng = np.random.default_rng(rate)
            covered, probabilities, truth = [], [], []
            for seed in range(corpora):
                sd, seconds, stay = rng.uniform(0.2, 0.25), rng.uniform(3, 5), rng.uniform(10, 30)
                matrix = from_rates(EVEN * 10 / stay, 1 / rate)
                paths = [chain(rng, matrix, 120 * rate) for _ in range(6)]
                levels = [rater_levels(rng) for _ in range(4)]
                ratings, states = as_ratings(
                    {
                        (clip, rater): (
                            own[path] + correlated_noise(rng, len(path), sd, seconds, rate),
                            path,
                        )
                        for clip, path in enumerate(paths)
                        for rater, own in enumerate(levels)
                    },
                    rate,
                )
                fit = bo.fit_posterior(ratings, seed=seed, **QUICK, **options)
                found = fit.levels()
                covered += list(
                    (found["lower"] < np.ravel(levels)) & (np.ravel(levels) < found["upper"])
                )
                probabilities.append(fit.probabilities)
                truth.append(states)
            p, truth = np.concatenate(probabilities).astype(float), np.concatenate(truth)
            right, bins = p.argmax(1) == truth, np.minimum(p.max(1) * 10, 9).astype(int)
            rows.append(
                {
                    "Hz": rate,
                    "model": model,
                    "levels": len(covered),
                    "coverage": np.mean(covered),
                    "calibration error": abs(np.bincount(bins, right - p.max(1))).sum() / len(p),
                    "Brier": ((p - np.eye(3)[truth]) ** 2).sum(1).mean(),
                    "accuracy": right.mean(),
                }
            )
    show("Levels and states under correlated noise", rows, 4)


def power(replicates=40):
    """Low to medium is `ratio` times as frequent in one group."""
    rows = []
    for ratio, shared in (1, False), (1.5, False), (2, False), (3, False), (2, True):
        row = {"rate ratio": ratio, "raters' paths": "identical" if shared else "their own"}
        for model, options in MODELS.items():
            rng, found = np.random.default_rng(2), []
            for seed in range(replicates if model == "default" else replicates // 2):
                levels, traces = [rater_levels(rng) for _ in range(4)], {}
                for clip in range(60):
                    odds = np.exp(rng.normal(0, 0.5, (3, 3))) / 18
                    odds[0, 1] *= ratio if clip < 30 else 1
                    np.fill_diagonal(odds, 1)
                    for rater, own in enumerate(levels):
                        if rater == 0 or not shared:
                            path = chain(rng, odds / odds.sum(1, keepdims=True), 60)
                        traces[clip, rater] = own[path] + correlated_noise(rng, 60, 0.2, 3, 1), path
                groups = {str(clip): "ab"[clip >= 30] for clip in range(60)}
                fit = bo.fit_posterior(
                    as_ratings(traces, 1)[0], groups=groups, seed=seed, **QUICK, **options
                )
                cell = fit.compare_transitions("a", "b").iloc[1]
                found.append(cell["lower"] > 0 or cell["upper"] < 0)
            row[model] = np.mean(found)
        rows.append(row)
    show("Power at the 90% level", rows)


def unequal_recordings(corpora=8):
    """Calm recordings never reach High, and excited ones never Low. Two raters hear
    only one kind."""
    heard = [range(6), range(6, 12), range(8), range(4, 12), range(0, 12, 2), range(12)]
    methods = {"em": bo.fit_em} | {
        m: lambda r, o=o: bo.fit_posterior(r, **QUICK, **o) for m, o in MODELS.items()
    }
    rows = []
    for method, fit in methods.items():
        rng, right, calm_high = np.random.default_rng(3), [], []
        for _ in range(corpora):
            matrix = from_rates(np.full((2, 2), 1 / 15), 0.2)
            paths = [chain(rng, matrix, 600) + (clip >= 6) for clip in range(12)]
            traces = {}
            for rater, clips in enumerate(heard):
                offset, gain = rng.normal(0, 1), rng.uniform(0.5, 2)
                for clip in clips:
                    values = paths[clip] + correlated_noise(rng, 600, 0.2, 3, 5)
                    traces[clip, rater] = offset + gain * values, paths[clip]
            ratings, states = as_ratings(traces, 5)
            labels = fit(ratings).labels()
            right.append((labels["state"] == states).mean())
            calm_high.append((labels.query("rater == '0'")["state"] == 2).mean())
        rows.append(
            {
                "method": method,
                "labels right": np.mean(right),
                "worst corpus": min(right),
                "High for the calm rater": np.mean(calm_high),
            }
        )
    show("Raters with unequal recordings", rows)


def pooling(corpora=8):
    """Twenty raters with one minute each, whose logits differ by an SD of 0.3."""
    rng, errors = np.random.default_rng(4), {"default": [], "textbook": [], "separate fits": []}
    for _ in range(corpora):
        odds = np.exp(rng.normal(0, 0.3, (20, 3, 3)) + rng.normal(0, 0.3, (3, 3))) / 18
        odds[:, range(3), range(3)] = 1
        truth = odds / odds.sum(-1, keepdims=True)
        paths = [chain(rng, matrix, 60) for matrix in truth]
        ratings, _ = as_ratings(
            {(0, r): (path + rng.normal(0, 0.2, 60), path) for r, path in enumerate(paths)}, 1
        )
        fits = {
            model: [bo.fit_posterior(ratings, **QUICK, **options)]
            for model, options in MODELS.items()
        }
        fits["separate fits"] = [
            bo.fit_em(ratings.select(raters=[rater])) for rater in ratings.raters
        ]
        for name, parts in fits.items():
            found = np.concatenate([fit.transitions()["probability"] for fit in parts])
            errors[name].append(found - truth.ravel())
    show(
        "Error in transition probabilities",
        [
            {"fit": name, "RMSE": np.sqrt(np.square(e).mean()), "MAE": np.abs(e).mean()}
            for name, e in errors.items()
        ],
        4,
    )


def calibration(replicates=200):
    """Simulation-based calibration: the truth's rank among the draws should be uniform."""
    # Levels that mostly stand clear of the noise, as in ratings that are worth converting.
    priors = {
        "population_log_sd": bo.Prior("Normal", mu=-1.3, sigma=0.3),
        "population_log_gap": bo.Prior("Normal", mu=0.0, sigma=0.3),
        "population_logit": bo.Prior("Normal", mu=0.7, sigma=0.5),
        "group_scale": bo.Prior("Fixed", value=0.3),
    }
    options = {"adjust": False, "scaling": (0.0, 1.0), "priors": priors}
    rng = np.random.default_rng(5)
    layout, _ = as_ratings(
        {(c, r): (rng.normal(size=80), np.zeros(80)) for c in range(4) for r in range(3)}, 1
    )
    model = bo.build_model(layout, **options)
    names = [
        "level_mean",
        "level_sd",
        "transition",
        "population_transition",
        "rater_scale",
        "recording_scale",
    ]
    *truths, values = pm.draw(
        [model[name] for name in [*names, "rating"]], replicates, random_seed=5
    )
    ranks = {name: [] for name in names}
    for replicate, drawn in enumerate(values):
        ratings = layout.rebuilt(layout.traces, list(drawn))
        posterior = bo.fit_posterior(
            ratings, draws=495, tune=300, chains=2, seed=replicate, **options
        ).tree["posterior"]
        for name, truth in zip(names, truths, strict=True):
            thinned = posterior[name].to_numpy().reshape(990, -1)[::10]
            ranks[name].append((thinned < truth[replicate].ravel()).sum(0))
    rows = []
    for name, found in ranks.items():
        found = np.array(found)
        p = np.array(
            [chisquare(np.bincount(column // 10, minlength=10)).pvalue for column in found.T]
        )
        rows.append(
            {
                "variable": name,
                "elements": len(p),
                "in the 90% interval": ((found >= 5) & (found < 95)).mean(),
                "smallest p": p.min(),
                "times elements": min(p.min() * len(p), 1),
            }
        )
    show(f"Ranks over {replicates} replicates, chi-square test on ten bins", rows)


if __name__ == "__main__":
    main(coverage, power, unequal_recordings, pooling, calibration)
