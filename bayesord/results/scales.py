"""Whether other ratings are plainly on another scale than the one that was fitted.

A calm recording uses little of its scale, so a small range is not enough to refuse on.
"""

import math

import numpy as np

from bayesord import dims
from bayesord.errors import InputError
from bayesord.fitted.estimates import Estimates
from bayesord.ratings import Ratings

type Scale = tuple[float, float]

COMMON_SCALES = (
    (0, 1), (-1, 1), (-2, 2), (-3, 3), (-4, 4), (-5, 5), (-10, 10), (-100, 100),
    (1, 5), (1, 7), (1, 9), (0, 10), (0, 100),
)  # fmt: skip
FILLED = 0.6  # Ratings that lie within a common scale and span this much of it look like it.
OVERSHOOT = 0.1  # Of a scale: how far noise or calibration can carry a stick past its end.
SPIKES = 0.02  # The share of values at either end that may be glitches.
BEYOND = 0.5  # Of the fitted scale: further out than new recordings would take the same stick.
# Shares of the fitted levels' reach. Ratings that look like a common scale under SMALL are taken
# to be on it. Any under TINY are refused, given so many moving traces that calm is no explanation.
SMALL, TINY, MANY_TRACES = 1 / 3, 1 / 10, 6
MOST_VALUES = 200_000  # Enough for two quantiles.


def rounded_outwards(scale: Scale) -> Scale:
    """Ends that lie strictly outside these, at two digits of the width."""
    low, high = scale
    unit = 10.0 ** math.floor(math.log10((high - low) or abs(high) or 1) - 1)
    return (math.ceil(low / unit - 1e-9) - 1) * unit, (math.floor(high / unit + 1e-9) + 1) * unit


def _within(inner: Scale, outer: Scale, slack: float) -> bool:
    margin = slack * (outer[1] - outer[0])
    return outer[0] - margin <= inner[0] and inner[1] <= outer[1] + margin


def require_same_scale(
    ratings: Ratings, dimension: str, fitted: Scale, estimates: Estimates
) -> None:
    own = estimates.parameters.take(np.flatnonzero(estimates.keys[dims.DIMENSION] == dimension))
    if not len(own.mean) or fitted[0] == fitted[1]:
        return
    levels = np.median(own.mean, axis=0)
    # The stretch that a typical rater's values covered. Unlike the scale, it ignores spikes.
    reach = min(np.ptp(levels) + 4 * np.median(own.sd), fitted[1] - fitted[0])
    low, high = seen = ratings.scales[dimension]
    if dimension in ratings.stated:
        alike = _within((levels[0], levels[-1]), seen, OVERSHOOT) and reach > TINY * (high - low)
        alike |= _within(fitted, seen, OVERSHOOT) and _within(seen, fitted, BEYOND)
    else:
        alike = not (_too_wide(ratings, dimension, fitted) or _too_small(ratings, dimension, reach))
    if not alike:
        raise InputError(
            f"These ratings of {dimension} run from {low:g} to {high:g}, and the fit's from "
            f"{fitted[0]:g} to {fitted[1]:g}, so they seem to be on another scale. Convert them to "
            "the fit's units, or declare the scale that both share with scale= (--scale)."
        )


def _too_wide(ratings: Ratings, dimension: str, fitted: Scale) -> bool:
    values = ratings.values[ratings.dimension_rows(dimension)[1]]
    values = values[~np.isnan(values)]
    low, high = np.quantile(values[:: len(values) // MOST_VALUES + 1], [SPIKES, 1 - SPIKES])
    return not _within((low, high), fitted, BEYOND)


def _too_small(ratings: Ratings, dimension: str, reach: float) -> bool:
    rows = ratings.dimension_rows(dimension)[0]
    lowest, highest = (end[rows] for end in ratings.extremes)
    seen = lowest.min(), highest.max()
    span = seen[1] - seen[0]
    if span < TINY * reach and np.count_nonzero(~ratings.flat[rows]) >= MANY_TRACES:
        return True
    return any(
        _within(seen, (low, high), OVERSHOOT) and span >= FILLED * (high - low)
        for low, high in COMMON_SCALES
        if high - low < SMALL * reach
    )
