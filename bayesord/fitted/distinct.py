"""Whether the ratings gather at their levels, or the states are bands of a continuum.

An HMM cuts any smooth trace into states that last and fit well, so neither shows that there are
levels. Ratings that are scarce between the levels do.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesord.errors import listed
from bayesord.fitted.checks import LEAST_SHARE, Check
from bayesord.fitted.estimates import Estimates
from bayesord.fitted.labelling import Labelling

# Ratings midway over those at the rarer level. Any single hump gives 1 or more, and levels under
# Gaussian noise give this at an SD of 0.3 gaps, beyond which noise passes for changes of state.
DEEP_VALLEY = 0.5
CLEAR_SDS = 2.0
REACH = 1 / 8  # Of a gap, on each side of a place where ratings are counted.
MOST_FRAMES = 200_000  # Of a dimension. More would not change the first two digits.
MOST_STEPS = 100  # A scale with more distinct values than this is as good as continuous.


class Valley(NamedTuple):
    """Between two neighbouring states that are in use."""

    lower: str
    upper: str
    ratio: float  # ratings midway for each at the rarer of the two levels
    clear: bool  # whether chance could not have made them so few

    @property
    def distinct(self) -> bool:
        return self.clear and self.ratio < DEEP_VALLEY


def valleys(labelling: Labelling, estimates: Estimates, dimension: str) -> list[Valley]:
    """Each rating is placed among its own rater's levels, and all raters are counted together."""
    ratings, names = labelling.ratings, labelling.names[dimension]
    rows, frames = ratings.dimension_rows(dimension)
    stride = (frames.stop - frames.start) // MOST_FRAMES + 1
    chosen = np.arange(frames.start, frames.stop, stride)
    trace = np.searchsorted(ratings.first, chosen, "right") - 1
    values, owner = ratings.comparable[chosen], estimates.rows_of(ratings)
    # A stick that never moved shows no level.
    counted = ~np.isnan(values) & ~ratings.flat[trace]
    values, levels = values[counted], estimates.parameters.mean[owner[trace[counted]]]
    alike = max(np.median(estimates.memory[owner[rows]]) / (stride * ratings.step), 1)
    points = np.unique(values)
    # On a stepped scale, the empty room between two points is no valley.
    least_reach = np.median(np.diff(points)) / 2 if len(names) < len(points) <= MOST_STEPS else 0
    used, found = np.flatnonzero(labelling.shares(dimension) >= LEAST_SHARE), []
    for lower, upper in pairwise(used):
        low, high = levels[:, lower], levels[:, upper]
        reach = np.maximum(REACH * (high - low), least_reach)
        at_low, midway, at_high = (
            np.count_nonzero(abs(values - place) <= reach)
            for place in (low, (low + high) / 2, high)
        )
        rarer = int(min(at_low, at_high))
        clear = rarer - midway > CLEAR_SDS * np.sqrt((rarer + midway) * alike)
        found.append(Valley(names[lower], names[upper], int(midway) / max(rarer, 1), bool(clear)))
    return found


def banded(labelling: Labelling, estimates: Estimates) -> dict[str, list[Valley]]:
    """For each dimension, the neighbouring states that the ratings do not show to be distinct."""
    states = labelling.probabilities.shape[1]
    each = {
        name: [valley for valley in valleys(labelling, estimates, name) if not valley.distinct]
        for name in labelling.names
        if not labelling.ratings.keeps_categories(name, states)
    }
    return {name: found for name, found in each.items() if found}


def distinct_levels(labelling: Labelling, estimates: Estimates) -> Check:
    bands = banded(labelling, estimates)
    every = [valley for found in bands.values() for valley in found]
    where = listed(f"{v.lower} and {v.upper} {name}" for name, own in bands.items() for v in own)
    if not every:
        message = "The ratings have distinct levels: they are scarce between them."
    elif any(valley.ratio >= DEEP_VALLEY for valley in every):
        message = (
            "The states are bands of a continuum, as is usual for real traces: ratings are not "
            f"scarce between {where}."
        )
    else:
        message = f"There are too few ratings to show distinct levels for {where}."
    return Check(
        check="distinct_levels",
        passed=not every,
        value=len(every),
        message=message,
        advice="Labels and comparisons hold for these bands. Quote moves and dwell times as "
        "crossings of their edges, and not as changes between real levels.",
        finding=True,
    )
