"""The value at which raters leave the stick when they have nothing to report."""

import numpy as np

from bayesord.ratings.ratings import Ratings

SAMPLE = 50_000  # Frames. Shares of a few per cent are known well enough from this many.
LEAST_SHARE = 0.04  # Of all frames. A value that raters only pass through or pause at has 1-3%.
LEAD = 4  # Times commoner than any other value, so that a Likert scale's mode is no rest.
TREMOR = 0.02  # Of the scale. Values this near the rest are a hand on the resting stick.
CENTRAL = 0.05  # Of the scale. A range taken from the data is seldom quite symmetric.
USUAL_RESTS = (0, 5, 50)  # The middles of the usual scales.
COARSE = 12  # Values. On a Likert scale, raters dwell on every one.
MARGIN = 0.15  # Of the scale. A rest this near an end means "none", which is the lowest level.


def find_rests(ratings: Ratings) -> dict[str, float]:
    """For each dimension that has one, the value inside its scale at which raters plainly rest."""
    if ratings.relative or ratings.spans is not None:
        return {}
    numeric = [name for name in ratings.dimensions if name not in ratings.categories]
    return {name: rest for name in numeric if (rest := _rest(ratings, name)) is not None}


def _rest(ratings: Ratings, dimension: str) -> float | None:
    _, own = ratings.dimension_rows(dimension)
    frames = np.arange(own.start, own.stop, (own.stop - own.start) // SAMPLE + 1)
    values = ratings.values[frames]
    low, high = ratings.scales[dimension]
    points, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # A stick pushed to its limit stays there too, so the ends compete with nothing.
    inside = np.minimum(points - low, high - points) > MARGIN * (high - low)
    if not inside.any():
        return None
    commonest = np.where(inside, counts, 0).argmax()
    rest, count = points[commonest], counts[commonest]
    others = counts[inside & (abs(points - rest) > TREMOR * (high - low))]
    if count < LEAST_SHARE * counts.sum() or not len(others) or count < LEAD * others.max():
        return None

    # One long pause is not a rest: raters must share the value, or a lone rater come back to it.
    resting = values == rest
    trace = np.searchsorted(ratings.first, frames, "right") - 1
    rater = ratings.codes("rater")[trace]
    arrives = resting & (np.diff(trace, prepend=-1).astype(bool) | ~np.roll(resting, 1))
    shared = 2 * len(np.unique(rater[resting])) > len(np.unique(rater))
    if not shared or arrives.sum() < 3:
        return None

    # Nor is a plateau. A stick rests in the middle of its scale, or else where it starts.
    if rest == 0 or abs(rest - (low + high) / 2) <= CENTRAL * (high - low):
        return float(rest)
    opens = np.flatnonzero(np.diff(trace, prepend=-1))
    moves = ~np.logical_and.reduceat(resting, opens)
    starts = (resting[opens] & moves).sum() > 0.7 * moves.sum()
    return float(rest) if len(points) > COARSE and (starts or rest in USUAL_RESTS) else None
