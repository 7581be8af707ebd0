"""The posterior on real traces, beside the textbook model. Name studies to run only those."""

import time

import numpy as np
from common import DATA, TEXTBOOK, bo, case, green, main, show

# On real traces the textbook model runs into any limit on tree depth, so its runs are cut short.
MODELS = {"default": {}, "textbook": TEXTBOOK | {"draws": 250, "tune": 200, "max_depth": 7}}


def convergence():
    ratings = case()
    corpora = {
        "CASE, 4 raters": ratings.select(raters=ratings.raters[:4]),
        "CASE, 30 raters": ratings,
        "green": green(),
    }
    rows = []
    for corpus, data in corpora.items():
        for model, options in MODELS.items():
            for seed in (1, 2, 3) if model == "default" else (1,):
                began = time.perf_counter()
                value = (
                    bo.fit_posterior(data, seed=seed, **options)
                    .checks()
                    .set_index("check")["value"]
                )
                measures = value[["r_hat", "effective_sample_size", "divergences"]].to_dict()
                rows.append(
                    {
                        "corpus": corpus,
                        "model": model,
                        "seed": seed,
                        **measures,
                        "seconds": time.perf_counter() - began,
                    }
                )
    show("Convergence", rows)


def halves(splits=3):
    """Two estimates of one rater's levels, from clips dealt at random, should agree."""
    ratings, rows = case(), []
    clips = ratings.cut(38)
    for model, options in MODELS.items():
        rng, covered = np.random.default_rng(0), []
        settings = {"draws": 300, "tune": 250, "chains": 2, **options}
        for split in range(splits if model == "default" else 1):
            dealt = rng.permutation(clips.recordings)
            one, other = (
                bo.fit_posterior(
                    clips.select(dealt[half::2]), seed=2 * split + half, **settings
                ).tree["posterior"]["level_mean"]
                for half in (0, 1)
            )
            lower, upper = (one - other).quantile([0.05, 0.95], ["chain", "draw"]).to_numpy()
            covered.append(((lower < 0) & (upper > 0)).mean())
        levels = bo.fit_posterior(ratings, **settings).levels()
        levels["apart"] = (levels["state"] == 0) | (levels["lower"] > levels["upper"].shift())
        apart = levels.groupby(["dimension", "rater"])["apart"].all().groupby("dimension").sum()
        rows.append(
            {
                "model": model,
                "covers zero": np.mean(covered),
                "each split": np.round(covered, 2),
                **apart.add_prefix("raters apart, "),
            }
        )
    show("Halves of CASE", rows)


def random_groups(groupings=30):
    ratings, rows = case(), []
    for model, options in MODELS.items():
        rng, differs = np.random.default_rng(1), []
        for seed in range(groupings if model == "default" else groupings // 3):
            clips = ratings.select(raters=rng.choice(ratings.raters, 8, replace=False)).cut(38)
            groups = {
                clip: "ab"[at % 2] for at, clip in enumerate(rng.permutation(clips.recordings))
            }
            fit = bo.fit_posterior(
                clips,
                groups=groups,
                seed=seed,
                **{"draws": 250, "tune": 200, "chains": 2} | options,
            )
            cells = fit.compare_transitions("a", "b")
            differs.append(((cells["lower"] > 0) | (cells["upper"] < 0)).mean())
        rows.append({"model": model, "cells that differ at 90%": np.mean(differs)})
    show("Random groups of CASE clips, 8 raters drawn anew each time", rows)


def scary_and_boring():
    ratings, groups = case(), bo.read_groups(DATA / "case/groups.csv")
    for model, options in MODELS.items():
        fit = bo.fit_posterior(ratings, groups=groups, chains=2, **options)
        cells = fit.compare_transitions("scary", "boring").query("abs(from_state - to_state) == 1")
        show(f"Scary minus boring, {model}", cells.drop(columns=["first", "second", "step"]))


def rates():
    ratings, rows = case(), []
    ratings = ratings.select(raters=ratings.raters[:10])
    for model, options in MODELS.items():
        fast, slow = (
            bo.fit_posterior(r, chains=2, **options) for r in (ratings, ratings.resample(5))
        )
        both = slow.labels().merge(fast.labels(), on=["recording", "rater", "dimension", "time"])
        row = {"model": model, "same labels": (both["state_x"] == both["state_y"]).mean()}
        for name in "levels", "transitions":
            a, b = (getattr(fit, name)().eval("upper - lower") for fit in (slow, fast))
            row |= {
                f"{name}: mean width ratio": a.mean() / b.mean(),
                f"{name} within 15%": (abs(a / b - 1) <= 0.15).mean(),
            }
        rows.append(row)
    show("5 Hz against 20 Hz, 10 raters of CASE", rows)


if __name__ == "__main__":
    main(convergence, halves, random_groups, scary_and_boring, rates)
