"""Whether a fit's states and levels can be trusted. Each check gives one record."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import listed
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Labelling

CLOSE_RIVAL = 1.0  # Log-likelihood, counting correlated frames once: odds of under 3 to 1.
LEAST_SHARE = 0.01  # A rarer label is too rare to train on.
LEAST_SEPARATION = 2.0  # SDs. Two Gaussians any closer make one hump.
# A level is apart if it is both an outlier among raters and well into another state's place.
APART_DEVIATIONS = 5.0
APART_GAPS = 1.5
MOST_NAMED = 6  # Raters in one sentence; `Check.raters` has them all.


class Check(NamedTuple):
    check: str
    passed: bool
    value: float
    message: str
    advice: str
    raters: tuple[str, ...] = ()
    finding: bool = False  # Failing it is no fault, but limits what may be claimed.


def table(checks: Iterable[Check]) -> pd.DataFrame:
    return pd.DataFrame([c._replace(advice="Nothing to do.") if c.passed else c for c in checks])


def _about_raters(name: str, faulty: pd.DataFrame, *, fine: str, fault: str, advice: str) -> Check:
    pairs = faulty[["rater", "dimension"]].to_numpy()
    who = listed((f"{rater} ({dimension})" for rater, dimension in pairs), MOST_NAMED)
    return Check(
        check=name,
        passed=faulty.empty,
        value=len(faulty),
        message=fine if faulty.empty else f"{fault}: {who}.",
        advice=advice,
        raters=tuple(dict.fromkeys(faulty["rater"])),
    )


def empty_states(labelling: Labelling) -> Check:
    ratings, states = labelling.ratings, labelling.probabilities.shape[1]
    shares = {
        f"{name} {dimension}": share
        for dimension, names in labelling.names.items()
        # A few new recordings need not use every state.
        if not (ratings.keeps_categories(dimension, states) or labelling.predicted)
        for name, share in zip(names, labelling.shares(dimension), strict=True)
    }
    empty = [name for name, share in shares.items() if share < LEAST_SHARE]
    text = f"Under 1% of frames are {listed(empty)}." if empty else "Every state is used."
    smallest = min(shares.values(), default=1.0)
    return Check("empty_states", not empty, smallest, text, "Use fewer states.")


def overlapping_states(estimates: Estimates) -> Check:
    gaps = estimates.keys.assign(gap=estimates.separation)
    typical = gaps.groupby(["rater", "dimension"], as_index=False)["gap"].median()
    return _about_raters(
        "overlapping_states",
        typical[typical["gap"] < LEAST_SEPARATION],
        fine="Neighbouring levels are at least 2 SDs apart for every rater.",
        fault="Neighbouring levels are under 2 SDs apart for",
        advice="Train on the probabilities rather than the hard labels, or use fewer states.",
    )


def rival_mode(estimates: Estimates, middle_is_fixed: bool) -> Check:
    hint = "" if middle_is_fixed else " If the stick has a resting value, pin it with neutral=."
    return _about_raters(
        "rival_mode",
        estimates.keys[estimates.rival_margin < CLOSE_RIVAL],
        fine="No rater has a second set of levels that fits nearly as well.",
        fault="A different set of levels fits nearly as well for",
        advice=f"Look at these raters' levels.{hint}",
    )


def rater_apart(estimates: Estimates) -> Check:
    mean, apart = estimates.parameters.mean, np.zeros(len(estimates.keys), bool)
    for rows in estimates.keys.groupby("dimension").indices.values():
        usual = np.median(mean[rows], axis=0)
        distance = abs(mean[rows] - usual)
        limit = np.maximum(
            APART_DEVIATIONS * np.median(distance, axis=0), APART_GAPS * np.diff(usual).mean()
        )
        apart[rows] = (distance > limit).any(1) & (len(rows) > 2)
    return _about_raters(
        "rater_apart",
        estimates.keys[apart],
        fine="No rater's levels sit apart from the others'.",
        fault="A level lies well over a state from the other raters' for",
        advice="Check that these raters understood the task, and used the same scale.",
    )
