"""Agreement statistics over a whole corpus, with its recordings end to end."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bayesord.measures import agreement
from bayesord.measures.agreement import Statistic
from bayesord.ratings import Ratings
from bayesord.ratings.panel import Panel
from bayesord.results.fit import Fit

SLOTS = 20_000  # Looked at in one go.
MOST_PAIRED = 100  # Raters. A larger panel is paired within groups, so as not to cost its square.


def slot_weights(ratings: Ratings, panel: Panel) -> np.ndarray:
    """1 for a frame or a shared segment; its share, for a piece that boundaries cut from one."""
    if ratings.spans is None:
        return np.ones(len(panel.time))
    lengths = np.diff(ratings.spans[panel.frame])[..., 0] * (panel.frame >= 0)
    return (panel.end - panel.time) * (panel.frame >= 0).sum(0) / np.maximum(lengths.sum(0), 1e-300)


def _stretches(
    ratings: Ratings, dimension: str
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Raters, their frames and the slots' weights, a bounded stretch at a time."""
    rater = ratings.codes("rater")
    for panel in ratings.panels():
        if panel.dimension == dimension and len(panel.traces) > 1:
            weight = slot_weights(ratings, panel)
            for at in range(0, len(weight), SLOTS):
                yield rater[panel.traces], panel.frame[:, at : at + SLOTS], weight[at : at + SLOTS]


def _groups(raters: np.ndarray, shuffled: np.ndarray) -> list[np.ndarray]:
    """Positions in `raters`, at random but alike in every recording.

    Their number is a power of two, so that a larger panel's groups lie within a smaller one's.
    """
    count = 1 << ((len(raters) - 1) // MOST_PAIRED).bit_length()
    return [np.flatnonzero(shuffled[raters] % count == group) for group in range(count)]


def _by_pair(by_group: dict[tuple[int, ...], np.ndarray], raters: int) -> np.ndarray:
    """Adds up each pair's sums, from a (members, members, 6) array for each group of raters."""
    pairs, sums = [np.empty(0, int)], [np.empty((0, 6))]
    for members, own in by_group.items():
        one, other = np.triu_indices(len(members), 1)
        pairs.append(np.take(members, one) * raters + np.take(members, other))
        sums.append(own[one, other])
    pair = np.unique(np.concatenate(pairs), return_inverse=True)[1]
    return np.column_stack([np.bincount(pair, part) for part in np.concatenate(sums).T])


def _statistics(
    ratings: Ratings, dimension: str, values: np.ndarray, centre: float, points: np.ndarray | None
) -> dict[str, Statistic]:
    """`points` are the categories that the values take, if they are ordinal."""
    shuffled = np.random.default_rng(0).permutation(len(ratings.raters))
    by_group: dict[tuple[int, ...], Any] = defaultdict(float)
    one_way: Any = np.zeros(6)
    table: Any = 0 if points is None else np.zeros((len(points), len(points)))
    for raters, frame, weight in _stretches(ratings, dimension):
        rated = frame >= 0
        x = np.where(rated, values[frame] - centre, 0.0)
        gapped = np.where(rated, x, np.nan)
        one_way += agreement.one_way_sums(gapped, weight)
        if points is not None:
            counts = [(abs(gapped - (point - centre)) < 0.5).sum(0) for point in points]
            table += agreement.coincidences(np.array(counts, float), weight)
        for own in _groups(raters, shuffled):
            both, y = 1.0 * rated[own], x[own]
            count, total, squares = ((part * weight) @ both.T for part in (both, y, y * y))
            sums = [count, total, total.T, squares, squares.T, (y * weight) @ y.T]
            by_group[tuple(raters[own])] += np.stack(sums, -1)
    concordance = agreement.concordance(_by_pair(by_group, len(shuffled)))
    found = {"ICC(1,1)": agreement.one_way_icc(one_way), "CCC": concordance}
    if points is None:
        return found
    # With evenly spaced categories, kappa with quadratic weights is Lin's coefficient.
    return found | {"quadratic kappa": concordance, "ordinal alpha": agreement.ordinal_alpha(table)}


def agreement_statistics(source: Ratings | Fit) -> pd.DataFrame:
    """Agreement of the ratings and, for a Fit, of its labels.

    Kappa and CCC are means over pairs of raters. Where over 100 rated a recording, they are
    divided at random into groups of up to about 100, and paired within those.
    """
    ratings = source.ratings if isinstance(source, Fit) else source
    rows = []
    for dimension in ratings.dimensions:
        low, high = ratings.comparable_scale(dimension)
        categories = ratings.categories.get(dimension)
        points = low + np.arange(len(categories)) if categories else None
        centre = (low + high) / 2
        # On products this small, BLAS's threads spend far longer waiting than working.
        with threadpool_limits(1, "blas"):
            found = {"ratings": _statistics(ratings, dimension, ratings.comparable, centre, points)}
            if isinstance(source, Fit):
                states = np.arange(source.states)
                found["labels"] = _statistics(ratings, dimension, source.state, 0, states)
        rows += [
            (dimension, of, name, float(v), v.reason)
            for of, values in found.items()
            for name, v in values.items()
        ]
    return pd.DataFrame(rows, columns=["dimension", "of", "statistic", "value", "reason"])
