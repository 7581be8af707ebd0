"""Whether a fit can be trusted. Each check gives one record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayesord import hmm
from bayesord.errors import listed
from bayesord.results.estimates import model_keys, parameters_of
from bayesord.results.predictive import at_model_step, trace_models

if TYPE_CHECKING:
    from bayesord.results.fit import Fit

LARGEST_R_HAT = 1.01
LEAST_ESS = 400
CLOSE_RIVAL = 1.0  # In log-likelihood, counting correlated frames once.
LEAST_SHARE = 0.01
LEAST_SEPARATION = 2.0  # SDs. Two Gaussians any closer make one hump.
PREDICTIVE_DRAWS = 40


class Check(NamedTuple):
    check: str
    passed: bool
    value: float
    message: str
    advice: str
    raters: tuple[str, ...] = ()


def run(fit: Fit) -> pd.DataFrame:
    found = [*(_sampler(fit) if "posterior" in fit.parts else ()), *_states(fit)]
    if fit.method != "paper":
        found += _raters(fit)
    if "effects" in fit.parts:
        found += _predictions(fit)
    return pd.DataFrame([c._replace(advice="Nothing to do.") if c.passed else c for c in found])


def convergence(fit: Fit) -> tuple[float, float]:
    """The largest R-hat and the smallest bulk ESS of levels and transitions."""
    from arviz_stats.base import array_stats

    posterior = fit.posterior("Convergence")
    names = ("level_mean", "level_sd", "transition", "group_transition")
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    draws = np.concatenate([posterior[name].to_numpy().reshape(shape) for name in names], -1)
    draws = np.moveaxis(draws[..., draws.std((0, 1)) > 1e-10 * abs(draws).max((0, 1))], -1, 0)
    if shape[0] < 2 or shape[1] < 4 or not len(draws):
        return np.inf, float(array_stats.ess(draws).min()) if shape[1] >= 4 and len(draws) else 0.0
    return float(array_stats.rhat(draws).max()), float(array_stats.ess(draws).min())


def _sampler(fit: Fit) -> Iterator[Check]:
    r_hat, ess = convergence(fit)
    longer = "Sample again with more draws and tune, and at least 2 chains."
    text = f"The largest R-hat is {r_hat:.3f}; chains that agree give at most {LARGEST_R_HAT}."
    yield Check(
        "r_hat",
        r_hat <= LARGEST_R_HAT,
        r_hat,
        text if r_hat < np.inf else "R-hat needs 2 chains of at least 4 draws.",
        longer,
    )
    text = f"The smallest effective sample size is {ess:.0f}; intervals need {LEAST_ESS}."
    yield Check("effective_sample_size", ess >= LEAST_ESS, ess, text, longer)
    stats = fit.parts["sample_stats"]
    count = int(stats["diverging"].sum())
    advice = "Raise target_accept to 0.95, or use fewer states."
    yield Check("divergences", count == 0, count, f"{count} draws diverged.", advice)
    share = float(stats["maxdepth_reached"].mean())
    text = f"{share:.1%} of draws stopped at the sampler's greatest tree depth."
    yield Check(
        "tree_depth",
        share <= 0.01,
        share,
        text,
        "Raise max_depth, tune for longer, or use fewer states.",
    )


def _about_raters(
    name: str, keys: pd.DataFrame, bad: np.ndarray, fine: str, fault: str, advice: str
) -> Check:
    who = listed((f"{r} ({d})" for r, d in keys.loc[bad, ["rater", "dimension"]].to_numpy()), 6)
    raters = tuple(dict.fromkeys(keys.loc[bad, "rater"]))
    return Check(
        name,
        not bad.any(),
        int(bad.sum()),
        f"{fault}: {who}." if bad.any() else fine,
        advice,
        raters,
    )


def _states(fit: Fit) -> Iterator[Check]:
    shares: dict[str, float] = {}
    for dimension, names in fit.names.items():
        # A few new recordings need not use every state.
        if not (fit.ratings.keeps_categories(dimension, fit.states) or "predicted" in fit.settings):
            state = fit.state[fit.ratings.dimension_rows(dimension)[1]]
            counts = np.array([np.count_nonzero(state == k) for k in range(len(names))])
            shares |= {
                f"{n} {dimension}": c / counts.sum() for n, c in zip(names, counts, strict=True)
            }
    empty = [name for name, share in shares.items() if share < LEAST_SHARE]
    text = f"Under 1% of frames are {listed(empty)}." if empty else "Every state is used."
    yield Check(
        "empty_states", not empty, min(shares.values(), default=1.0), text, "Use fewer states."
    )

    estimates = fit.parts["estimates"]
    mean, sd = parameters_of(estimates)[:2]
    keys = model_keys(estimates)
    separation = (np.diff(mean) / np.sqrt((sd[:, 1:] ** 2 + sd[:, :-1] ** 2) / 2)).min(1)
    typical = (
        keys.assign(gap=separation).groupby(["rater", "dimension"], as_index=False)["gap"].median()
    )
    yield _about_raters(
        "overlapping_states",
        typical,
        typical["gap"].to_numpy() < LEAST_SEPARATION,
        "Neighbouring levels are at least 2 SDs apart for every rater.",
        "Neighbouring levels are under 2 SDs apart for",
        "Train on the probabilities rather than the hard labels, or use fewer states.",
    )


def _raters(fit: Fit) -> Iterator[Check]:
    estimates = fit.parts["estimates"]
    keys = model_keys(estimates)
    yield _about_raters(
        "rival_mode",
        keys,
        estimates["rival_margin"].to_numpy() < CLOSE_RIVAL,
        "No rater has a second set of levels that fits nearly as well.",
        "A different set of levels fits nearly as well for",
        "Look at these raters' levels. If the stick has a resting value, pin it with neutral=.",
    )
    mean, apart = estimates["level_mean"].to_numpy(), np.zeros(len(keys), bool)
    for rows in keys.groupby("dimension").indices.values():
        usual = np.median(mean[rows], axis=0)
        distance = abs(mean[rows] - usual)
        limit = np.maximum(5 * np.median(distance, axis=0), 1.5 * np.diff(usual).mean())
        apart[rows] = (distance > limit).any(1) & (len(rows) > 2)
    yield _about_raters(
        "rater_apart",
        keys,
        apart,
        "No rater's levels sit apart from the others'.",
        "A level lies well over a state from the other raters' for",
        "Check that these raters understood the task, and used the same scale.",
    )


def _predictions(fit: Fit) -> Iterator[Check]:
    """Stays and shares in state paths given the ratings, against paths from the model alone."""
    seen, rng = at_model_step(fit.ratings, fit.step), np.random.default_rng(0)
    traces = hmm.Traces.packed(seen.values, seen.length)
    rated, dimension = ~np.isnan(seen.values), seen.codes("dimension").repeat(seen.length)
    names = [
        f"{fit.names[d][k]} {d}" if k < len(fit.names[d]) else ""
        for d in seen.dimensions
        for k in range(fit.states)
    ]
    opening = np.append(True, ~rated[:-1])
    opening[seen.first] = True

    def statistics(path: np.ndarray) -> np.ndarray:
        cell = dimension * fit.states + path
        frames = np.bincount(cell[rated], minlength=len(names))
        stays = np.bincount(
            cell[rated & (opening | (np.diff(path, prepend=0) != 0))], minlength=len(names)
        )
        in_dimension = np.bincount(dimension[rated]).repeat(fit.states)
        return np.array([frames / np.maximum(stays, 1) * fit.step, frames / in_dimension])

    pairs = [
        (
            statistics(hmm.draw_paths(traces, models, rng)),
            statistics(hmm.draw_traces(seen.length, models, rng)[0]),
        )
        for models in trace_models(fit, PREDICTIVE_DRAWS)
    ]
    observed, replicated = np.swapaxes(pairs, 0, 1)
    gap = replicated - observed
    # With much data any model is wrong, so a misfit must be both clear and large.
    allowed = np.maximum(2.5 * gap.std(0), [0.25 * observed.mean(0)[0], np.full(len(names), 0.05)])
    misfit = abs(gap.mean(0)) / np.maximum(allowed, 1e-12) * [bool(name) for name in names]
    advice = "The labels stand, but do not quote the model's {}; count them from runs()."
    for row, (name, what, form) in enumerate(
        [("dwell_times", "mean stay", "{:.1f} s"), ("occupancy", "share of time", "{:.0%}")]
    ):
        worst = misfit[row].argmax()
        real, made = (form.format(side.mean(0)[row, worst]) for side in (observed, replicated))
        text = (
            f"The {what} is matched least well for {names[worst]}: {real} in the "
            f"ratings, {made} in simulations."
        )
        yield Check(
            f"predictive_{name}",
            misfit[row, worst] <= 1,
            misfit[row, worst],
            text,
            advice.format(name.replace("_", " ")),
        )
