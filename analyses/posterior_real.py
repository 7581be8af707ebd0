"""The posterior on real traces. Name studies to run only those; --textbook fits that model."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pymc as pm
from common import DATA, MODEL, bo, case, ceap, green, main, show, violence

from bayesord.em.levels import fit_levels
from bayesord.fitted.sampled import Sampler
from bayesord.hmm import Parameters
from bayesord.posterior.level_design import LevelDesign
from bayesord.posterior.level_model import levels
from bayesord.posterior.nuts import sample_model

QUICK = {"draws": 300, "tune": 200, "chains": 2} | MODEL
CLOSE_RATERS = 6  # In each dimension.


@cache
def case_groups():
    return bo.read_groups(DATA / "case/groups.csv")


@cache
def case_fit():
    return bo.fit_posterior(case(), groups=case_groups(), **MODEL)


def convergence():
    fits = {"CASE, with its groups": case_fit} | {
        name: lambda read=read: bo.fit_posterior(read(), **MODEL)
        for name, read in {"ceap": ceap, "green": green, "violence": violence}.items()
    }
    rows = []
    for corpus, fit in fits.items():
        value = fit().checks().set_index("check")["value"]
        wanted = ["r_hat", "effective_sample_size", "divergences", "distinct_levels"]
        rows.append({"corpus": corpus, **value[wanted]})
    show("Convergence under default settings", rows, 4)


def scary_and_boring():
    fit = case_fit()
    cells = fit.compare_transitions("scary", "boring").query("abs(from_state - to_state) == 1")
    show("Scary minus boring", cells.drop(columns=["first", "second", "step"]))
    found = fit.levels()
    found["apart"] = (found["state"] == 0) | (found["lower"] > found["upper"].shift())
    apart = found.groupby(["dimension", "rater"])["apart"].all().groupby("dimension").sum()
    show("Raters whose neighbouring intervals stay apart", apart.reset_index())


def level_draws(ratings, seed):
    """Adjusted levels do not depend on the transitions, so their part is sampled alone."""
    if MODEL:
        return bo.fit_posterior(ratings, seed=seed, **QUICK).tree["posterior"]["level_mean"]
    arrays = bo.model_arrays(ratings, seed=seed)
    design = LevelDesign.of(arrays, True, seed)
    with pm.Model(coords=arrays.coords | design.coords) as model:
        levels(design, bo.default_priors())
    start = {name: value for name, value in design.start.items() if name in model.named_vars}
    sampler = Sampler(draws=400, tune=200, chains=1, target_accept=0.9, max_depth=10)
    tree = sample_model(model, sampler, seed, start=start, keep=["level_mean"])
    return tree["posterior"]["level_mean"]


def _gaps(ratings, splits):
    """How often the interval for the gap between a rater's two estimates covers zero."""
    covered, widths = [], []
    for seed, half in enumerate(splits):
        rest = [name for name in ratings.recordings if name not in half]
        one, other = (
            level_draws(ratings.select(part), 2 * seed + at) for at, part in enumerate([half, rest])
        )
        lower, upper = (one - other).quantile([0.05, 0.95], ["chain", "draw"]).to_numpy()
        fitted = upper - lower > 1e-6  # A level fixed at the resting value would always cover.
        covered.append(((lower < 0) & (upper > 0))[fitted].mean())
        widths.append(np.median((upper - lower)[fitted]))
    return {
        "splits": len(splits),
        "covers zero": np.mean(covered),
        "worst split": min(covered),
        "median width": np.mean(widths),
    }


def halves(splits=35):
    """Two estimates of one rater's levels, from different recordings, should agree."""
    rng, rows = np.random.default_rng(0), []
    for corpus, ratings in {"CASE": case(), "ceap": ceap()}.items():
        first, *others = ratings.recordings
        every = [[first, *more] for more in combinations(others, len(others) // 2)]
        chosen = [every[at] for at in rng.permutation(len(every))[:splits]]
        rows.append({"corpus": corpus, "dealt": "whole videos", **_gaps(ratings, chosen)})
    clips = case().cut(38)
    dealt = [list(rng.permutation(clips.recordings)[::2]) for _ in range(3)]
    rows.append({"corpus": "CASE", "dealt": "38 s clips", **_gaps(clips, dealt)})
    show("Two halves of a corpus", rows)


def runner_up():
    """Start the raters whose runner-up is closest from that mode, and compare again."""
    moved = set()

    def from_runner_up(*arguments):
        found = fit_levels(*arguments)
        close = np.argsort(found.rival_margin)[:CLOSE_RATERS]
        close = close[np.isfinite(found.rival_margin[close])]
        best, other = (Parameters(*map(np.copy, p)) for p in (found.parameters, found.runner_up))
        best.put(close, found.runner_up.take(close))
        other.put(close, found.parameters.take(close))
        moved.update(found.data.raters[at] for at in close)
        return replace(found, parameters=best, runner_up=other)

    def cells(fit, pairs, by):
        found = [fit.compare(*pair, by=by) for pair in pairs]
        tables = [getattr(c, name) for c in found for name in ("transitions", "dwell", "occupancy")]
        return pd.concat(tables, ignore_index=True)

    rows, groups = [], sorted(set(case_groups().values()))
    free = bo.read_ratings(DATA / "case/ratings.csv.gz", scale=(0.5, 9.5), neutral=False)
    for middle, ratings in {"at rest": case(), "fitted": free}.items():
        moved.clear()
        with patch("bayesord.fitting.fit_levels", from_runner_up):
            other = bo.fit_posterior(ratings, groups=case_groups(), **QUICK)
        usual = case_fit()
        if ratings is free:
            usual = bo.fit_posterior(ratings, groups=case_groups(), **QUICK)
        row = {"middle level": middle, "raters moved": len(moved)}
        row["same labels"] = (usual.state == other.state).mean()
        for by, pairs in ("group", [*combinations(groups, 2)]), ("rater", [[r] for r in moved]):
            a, b = cells(usual, pairs, by), cells(other, pairs, by)
            shift = abs(a["difference"] - b["difference"]) / (a["upper"] - a["lower"])
            row[f"largest move by {by}, in intervals"] = shift.max()
        rows.append(row)
    show("CASE from EM's runner-up", rows)


def random_groups(groupings=20):
    ratings, rng, differs = case(), np.random.default_rng(1), []
    for seed in range(groupings):
        clips = ratings.select(raters=rng.choice(ratings.raters, 8, replace=False))
        clips = clips.resample(1).cut(38)
        groups = {clip: "ab"[at % 2] for at, clip in enumerate(rng.permutation(clips.recordings))}
        fit = bo.fit_posterior(clips, groups=groups, seed=seed, **QUICK | {"chains": 1})
        cells = fit.compare_transitions("a", "b")
        differs.append(((cells["lower"] > 0) | (cells["upper"] < 0)).mean())
    show("Random groups of CASE clips", [{"cells that differ at 90%": np.mean(differs)}])


def rates():
    ratings = case()
    ratings = ratings.select(raters=ratings.raters[:10])
    fast, slow = (bo.fit_posterior(r, chains=2, **MODEL) for r in (ratings, ratings.resample(5)))
    both = slow.labels().merge(fast.labels(), on=["recording", "rater", "dimension", "time"])
    row = {"same labels": (both["state_x"] == both["state_y"]).mean()}
    for name in "levels", "transitions":
        a, b = (getattr(fit, name)().eval("upper - lower") for fit in (slow, fast))
        row[f"{name}: mean width ratio"] = a.mean() / b.mean()
        row[f"{name} within 15%"] = (abs(a / b - 1) <= 0.15)[b > 1e-9].mean()
    show("5 Hz against 20 Hz, 10 raters of CASE", [row])


STUDIES = convergence, scary_and_boring, halves, runner_up, random_groups, rates

if __name__ == "__main__":
    main(*STUDIES)
