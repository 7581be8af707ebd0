"""False alarms, power and coverage of designs, for docs/studies.md. Name studies to run only those.

Ratings are simulated without the package's own kernels, except in `case_raters`.
"""

import numpy as np
import pandas as pd
from common import as_ratings, bo, case, correlated_noise, main, show

REPLICATES = 40
QUICK = {"draws": 150, "tune": 120, "chains": 2}
MOVES = ~np.eye(3, dtype=bool)
USUAL = np.log(1 / 18)  # Each move's log odds, for stays of 10 s.
RECORDING_SD = RATER_SD = 0.35
SECONDS = 60
SPREADS = {"loudness": 1, "tempo": 20, "age": 10}  # The SDs of the covariates in `slopes`.


def paths(rng, logits):
    """State paths (..., time) from each step's log odds against staying, (..., time, 3, 3)."""
    odds = np.where(MOVES, np.exp(logits), 1)
    cumulative = np.cumsum(odds / odds.sum(-1, keepdims=True), -1)
    path = [rng.integers(3, size=logits.shape[:-3])]
    for step in np.moveaxis(cumulative, -3, 0)[:-1]:
        row = np.take_along_axis(step, path[-1][..., None, None], -2)[..., 0, :]
        path.append((rng.random((*row.shape[:-1], 1)) > row[..., :-1]).sum(-1))
    return np.stack(path, -1)


def corpus(rng, effects, raters, recordings, shared=False):
    """Ratings whose log odds are the usual ones plus `effects`, (recording, rater, time, 3, 3)."""
    logits = USUAL + effects + np.zeros((recordings, raters, SECONDS, 3, 3))
    logits += rng.normal(0, RECORDING_SD, (recordings, 1, 1, 3, 3))
    if shared:
        states = paths(rng, logits[:, :1]).repeat(raters, 1)
    else:
        states = paths(rng, logits + rng.normal(0, RATER_SD, (raters, 1, 3, 3)))
    levels = np.arange(3) + rng.normal(0, 0.1, (raters, 3)) + rng.normal(0, 0.3, (raters, 1))
    traces = {
        (clip, rater): (levels[rater, path] + correlated_noise(rng, SECONDS, 0.2, 3, 1), path)
        for clip, own in enumerate(states)
        for rater, path in enumerate(own)
    }
    return as_ratings(traces, 1)[0]


def excludes_zero(table):
    known = table.dropna(subset="lower")
    return ((known["lower"] > 0) | (known["upper"] < 0)).to_numpy()


def two_groups(rng, raters, slope_sd, recordings, ratio=1.0, **options):
    """Each rater's log odds in each group vary by `slope_sd`; Low to Medium is `ratio` times up."""
    group = np.arange(recordings) % 2
    effects = rng.normal(0, slope_sd, (2, raters, 1, 3, 3))
    effects[0, ..., 0, 1] += np.log(ratio)
    groups = {str(clip): "ab"[at] for clip, at in enumerate(group)}
    ratings = corpus(rng, effects[group], raters, recordings)
    return bo.fit_posterior(ratings, groups=groups, **QUICK, **options)


def false_alarms(replicates=REPLICATES):
    rows = []
    for raters, recordings in (4, 40), (12, 16):
        for slope_sd in 0.7, 0.35, 0:
            rng, found = np.random.default_rng([1, raters, int(100 * slope_sd)]), []
            for seed in range(replicates):
                fit = two_groups(rng, raters, slope_sd, recordings, seed=seed)
                everyone, these = (fit.compare("a", "b", raters=who) for who in ("all", "these"))
                widths = [c.transitions.eval("upper - lower").mean() for c in (everyone, these)]
                found.append(
                    {
                        "cells that differ": excludes_zero(everyone.transitions).mean(),
                        "overall test at 10%": fit.effect_tests()["tail_probability"].item() < 0.1,
                        "differ for these raters": excludes_zero(these.transitions).mean(),
                        "width against these": widths[0] / widths[1],
                    }
                )
            rows.append({"raters": raters, "slopes' SD": slope_sd, **pd.DataFrame(found).mean()})
            print(rows[-1], flush=True)
    show("No true difference between two groups of recordings", rows)


def power(replicates=REPLICATES):
    rng, found = np.random.default_rng(2), []
    for seed in range(replicates):
        fit = two_groups(rng, 12, 0.35, 40, ratio=2, seed=seed)
        found.append(fit.compare_transitions("a", "b")["lower"][1] > 0)
    show("A doubled rate, with 12 raters and slopes of SD 0.35", [{"found": np.mean(found)}])


def case_raters(replicates=REPLICATES):
    """Eight of CASE's raters, drawn anew each time, dealt into two groups."""
    ratings, rng, found = case().resample(1), np.random.default_rng(3), []
    for seed in range(replicates):
        raters = rng.choice(ratings.raters, 8, replace=False)
        part = ratings.select(raters=raters, dimensions=[ratings.dimensions[seed % 2]])
        groups = {rater: "ab"[at % 2] for at, rater in enumerate(raters)}
        fit = bo.fit_posterior(part, rater_groups=groups, seed=seed, **QUICK)
        comparison = fit.compare("a", "b", by="rater_group")
        found.append(
            {
                "cells that differ": excludes_zero(comparison.transitions).mean(),
                "levels that differ": excludes_zero(comparison.levels.dropna()).mean(),
                "divergences": int(fit.tree["sample_stats"]["diverging"].sum()),
                "overall test at 10%": fit.effect_tests()["tail_probability"].item() < 0.1,
            }
        )
    show("Random groups of CASE's raters", [pd.DataFrame(found).mean()])


def slow_signal(rng, recordings):
    """(recording, time) with a correlation time of 20 s, and as a table."""
    signal = np.array([correlated_noise(rng, SECONDS, 1, 20, 1) for _ in range(recordings)])
    clip, time = np.indices(signal.shape).reshape(2, -1)
    return signal, pd.DataFrame({"recording": clip, "time": time, "loudness": signal.ravel()})


def idle_covariate(replicates=REPLICATES):
    """A slow covariate with no effect, while the rates drift for other reasons."""
    rows = []
    for shared in True, False:
        rng, found = np.random.default_rng([4, shared]), []
        for seed in range(replicates):
            drift = slow_signal(rng, 16)[0][:, None, :, None, None] * rng.normal(0, 0.5, (3, 3))
            ratings, table = corpus(rng, drift, 4, 16, shared), slow_signal(rng, 16)[1]
            fit = bo.fit_posterior(
                ratings, transitions="~ loudness", covariates=table, seed=seed, **QUICK
            )
            found.append(excludes_zero(fit.effects()).mean())
        rows.append({"raters share one path": shared, "effects found": np.mean(found)})
        print(rows[-1], flush=True)
    show("A slow covariate with no effect", rows)


def slopes(replicates=REPLICATES, raters=8, recordings=16):
    """Covariates of time, recordings and raters in one model, each in units of its own."""
    rng, covered = np.random.default_rng(5), []
    for seed in range(replicates):
        signal, by_time = slow_signal(rng, recordings)
        tempo, age = rng.normal(100, 20, recordings), rng.normal(40, 10, raters)
        truth = {name: rng.normal(0, 0.4, (3, 3)) / sd for name, sd in SPREADS.items()}
        own = {name: rng.normal(0, 0.2, (raters, 1, 3, 3)) / sd for name, sd in SPREADS.items()}
        effects = (
            signal[:, None, :, None, None] * (truth["loudness"] + own["loudness"])
            + (tempo - 100).reshape(-1, 1, 1, 1, 1) * (truth["tempo"] + own["tempo"])
            + (age - 40).reshape(-1, 1, 1, 1) * truth["age"]
        )
        tables = [
            by_time,
            pd.DataFrame({"recording": range(recordings), "tempo": tempo}),
            pd.DataFrame({"rater": range(raters), "age": age}),
        ]
        ratings, formula = corpus(rng, effects, raters, recordings), "~ loudness + tempo + age"
        found = bo.fit_posterior(
            ratings, transitions=formula, covariates=tables, seed=seed, **QUICK
        ).effects()
        true = np.concatenate([slope[MOVES] for slope in truth.values()])
        covered.append(found.assign(covered=(found["lower"] < true) & (true < found["upper"])))
    show(
        "90% intervals for slopes",
        pd.concat(covered).groupby("term", as_index=False)["covered"].mean(),
    )


if __name__ == "__main__":
    main(false_alarms, power, case_raters, idle_covariate, slopes)
