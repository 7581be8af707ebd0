"""Agreement statistics on arrays, in which NaN is a missing rating."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesord.errors import InputError, require_choice

NO_PAIRS = "no item was rated twice"
ONE_PAIR = "only one item was rated twice"
NO_VARIATION = "the ratings never vary"
MOST_CATEGORIES = 2000
ONE_ITEM = 1 + 1e-9  # Pieces of a segment have weights that add up to 1, but for rounding.


class Statistic(float):
    """A number; or NaN, with the `reason` why it is undefined."""

    reason: str

    def __new__(cls, value: float = np.nan, reason: str = "") -> "Statistic":
        number = super().__new__(cls, value)
        number.reason = reason
        return number

    def __repr__(self) -> str:
        return f"undefined: {self.reason}" if self.reason else super().__repr__()


def _matrix(ratings: ArrayLike) -> np.ndarray:
    try:
        matrix = np.array(ratings, float)
    except ValueError as error:
        raise InputError(f"Each rater needs a number, or NaN, for every item: {error}") from error
    if matrix.ndim != 2:
        raise InputError(
            f"Expected a row for each rater and a column for each item, not shape {matrix.shape}."
        )
    return matrix


def _complete(ratings: Any) -> np.ndarray:
    matrix = _matrix(ratings)
    return matrix[:, ~np.isnan(matrix).any(0)]


def _categories(matrix: np.ndarray) -> np.ndarray:
    points = np.unique(matrix[~np.isnan(matrix)])
    if len(points) > MOST_CATEGORIES:
        raise InputError(f"{len(points):,} distinct values are not categories; use icc or ccc.")
    return points


def chance_corrected(table: np.ndarray, distance: np.ndarray, correction: float = 0) -> Statistic:
    """1 - observed / expected distance, for a table of counts of pairs of categories."""
    if table.sum() <= correction:
        return Statistic(reason=NO_PAIRS)
    if table.sum() - correction < ONE_ITEM:
        return Statistic(reason=ONE_PAIR)
    expected = table.sum(1) @ distance @ table.sum(0) / (table.sum() - correction)
    return (
        Statistic(1 - (table * distance).sum() / expected)
        if expected > 0
        else Statistic(reason=NO_VARIATION)
    )


def weighted_kappa(first: ArrayLike, second: ArrayLike, weights: str = "quadratic") -> Statistic:
    """Cohen's kappa. Distances are between values, so an unused scale point still counts."""
    require_choice("weighting", weights, ["quadratic", "linear"])
    pair = _complete([first, second])
    points = _categories(pair)
    table = np.zeros((len(points), len(points)))
    np.add.at(table, tuple(np.searchsorted(points, pair)), 1)
    return chance_corrected(
        table, abs(points[:, None] - points) ** (2 if weights == "quadratic" else 1)
    )


def coincidences(counts: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """Krippendorff's matrix, from each item's count of each category: (categories, items)."""
    raters = counts.sum(0)
    weighted = counts * (weight * (raters > 1) / np.maximum(raters - 1, 1))
    return weighted @ counts.T - np.diag(weighted.sum(1))


def ordinal_alpha(table: np.ndarray) -> Statistic:
    rank = np.cumsum(table.sum(0)) - table.sum(0) / 2
    return chance_corrected(table, (rank[:, None] - rank) ** 2, correction=1)


def krippendorff_alpha(ratings: ArrayLike) -> Statistic:
    """Ordinal alpha of a (raters, items) array."""
    matrix = _matrix(ratings)
    counts = np.array([(matrix == point).sum(0) for point in _categories(matrix)], float)
    return ordinal_alpha(coincidences(counts.reshape(len(counts), matrix.shape[1])))


def concordance(sums: np.ndarray) -> Statistic:
    """The mean of Lin's coefficient over the pairs of raters for which it is defined.

    A row holds a pair's sums of 1, x, y, xx, yy and xy over the items that both rated.
    """
    sums = sums[sums[:, 0] > 0]
    if not len(sums):
        return Statistic(reason=NO_PAIRS)
    count, x, y, xx, yy, xy = sums[sums[:, 0] >= ONE_ITEM].T
    if not len(count):
        return Statistic(reason=ONE_PAIR)
    by_chance = xx + yy - 2 * x * y / count
    if not (varies := by_chance > 1e-12 * (xx + yy)).any():
        return Statistic(reason=NO_VARIATION)
    return Statistic(np.mean(2 * (xy - x * y / count)[varies] / by_chance[varies]))


def ccc(first: ArrayLike, second: ArrayLike) -> Statistic:
    """Lin's concordance correlation coefficient."""
    pair = _complete([first, second])
    x, y = pair - pair.ravel()[:1].sum()
    return concordance(np.array([[len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y]]))


def one_way_sums(matrix: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """What `one_way_icc` needs; sums from separate sets of items may be added."""
    raters, total = (~np.isnan(matrix)).sum(0), np.nansum(matrix, 0)
    terms = [
        raters**0,
        raters,
        raters**2,
        total,
        total**2 / np.maximum(raters, 1),
        np.nansum(matrix**2, 0),
    ]
    return np.array(terms) @ (weight * (raters > 1))


def one_way_icc(sums: np.ndarray) -> Statistic:
    items, ratings, squared_raters, total, between, squares = sums
    if items <= 1:
        return Statistic(reason="fewer than two items were rated twice")
    among, within = (
        (between - total**2 / ratings) / (items - 1),
        (squares - between) / (ratings - items),
    )
    usual = (ratings - squared_raters / ratings) / (items - 1)
    spread = among + (usual - 1) * within
    return (
        Statistic((among - within) / spread)
        if spread > 1e-12 * squares / ratings
        else Statistic(reason=NO_VARIATION)
    )


def icc(ratings: ArrayLike, form: str = "2,1") -> Statistic:
    """Shrout and Fleiss's intraclass correlation of a (raters, items) array.

    "1,1" allows missing ratings. "2,1", "3,1", "2,k" and "3,k" use the items that all rated.
    """
    require_choice("ICC form", form, ["1,1", "2,1", "3,1", "2,k", "3,k"])
    if form == "1,1":
        return one_way_icc(one_way_sums(_matrix(ratings)))
    matrix = _complete(ratings)
    raters, items = matrix.shape
    if min(raters, items) < 2:
        return Statistic(reason="it needs two raters, and two items that all of them rated")
    if np.ptp(matrix) == 0:
        return Statistic(reason=NO_VARIATION)
    of_item, of_rater = matrix.mean(0), matrix.mean(1, keepdims=True)
    among, between_raters = raters * of_item.var(ddof=1), items * of_rater.var(ddof=1)
    error = ((matrix - of_item - of_rater + matrix.mean()) ** 2).sum() / (raters - 1) / (items - 1)
    noise = error + (between_raters - error) / items * (form[0] == "2")
    signal = (among - error) / raters
    total = signal + noise / (raters if form[2] == "k" else 1)
    return (
        Statistic(signal / total)
        if abs(total) > 1e-12 * matrix.var()
        else Statistic(reason="the items do not differ")
    )
