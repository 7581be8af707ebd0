"""A fit's preparation, repeated on other ratings."""

import math
from collections.abc import Sequence

import pandas as pd

from bayesord.consensus.choosing import keep_agreeing
from bayesord.consensus.estimating_lag import estimate_lag
from bayesord.errors import InputError
from bayesord.ratings import Ratings
from bayesord.ratings.steps import Step

WORDING = {
    "resample": "resampled to {:g} Hz",
    "smooth": "smoothed over {:g} s",
    "shift": "shifted by {:g} s",
    "keep_agreeing": "limited to the {:g} most agreeing raters",
    "cut": "cut into turns of {:g} s",
}


def repeated(ratings: Ratings, steps: Sequence[Step]) -> Ratings:
    """The ratings after each of `steps` that they have not had. One done otherwise is refused."""
    done = ratings.preparation
    for step in steps:
        wanted, had = ([s for s in side if s.action == step.action] for side in (steps, done))
        if not had:
            ratings = _taken(ratings, step)
        elif len(had) != len(wanted) or not all(map(_alike, had, wanted)):
            raise InputError(
                f"The fit's ratings were {_in_words(wanted)}, and these were {_in_words(had)}. "
                "Leave that step out: the fit repeats its own."
            )
    return ratings


def _alike(one: Step, other: Step) -> bool:
    if isinstance(one.setting, dict) or isinstance(other.setting, dict):
        return isinstance(one.setting, dict) and isinstance(other.setting, dict)
    return math.isclose(one.setting, other.setting, rel_tol=1e-5)  # Format 1 has six digits.


def _in_words(steps: Sequence[Step]) -> str:
    return " and ".join(
        "shifted by each rater's lag"
        if isinstance(step.setting, dict)
        else WORDING[step.action].format(step.setting)
        for step in steps
    )


def _taken(ratings: Ratings, step: Step) -> Ratings:
    if step.action == "keep_agreeing":
        return keep_agreeing(ratings, int(step.setting))
    if step.action == "cut" and (ratings.traces["recording"] != ratings.traces["source"]).any():
        return ratings  # They were cut by a table of their own.
    if isinstance(step.setting, dict):
        return ratings.shift(_lags(ratings, step.setting))
    return getattr(ratings, step.action)(step.setting)


def _lags(ratings: Ratings, fitted: dict[str, float]) -> dict[str, float]:
    """Known raters keep their lags, and new ones are timed against them."""
    lags = pd.Series(fitted, dtype=float).reindex(ratings.raters)
    if lags.isna().any():
        between = estimate_lag(ratings)
        known = (lags - between).dropna() if lags.notna().any() else pd.Series(fitted or [0])
        lags = lags.fillna(between + known.median())
    return lags.to_dict()
