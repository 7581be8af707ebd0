"""How well raters agree on the interval scale, and which of them to keep."""

import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.ratings.ratings import KEYS, Ratings

MOST_SUBSETS = 200_000  # Past this, swaps improve a greedy choice.
MOST_PARTNERS = 200  # Raters with whom each is paired, so that a crowd does not cost its square.
LEAST_SHARED = 3  # Frames. Any two points lie on a line.
WIDEST = 1.5  # Times the usual rater's SD, so that no one's wide range outvotes the rest.
OFFSET_ROUNDS = 10  # Of alternating means, which have then settled to well under an SD.


class Pairs(NamedTuple):
    """Sums over the frames that each pair of raters shares, about their means on those frames."""

    products: np.ndarray
    squares: np.ndarray  # the mean of the two raters' sums
    met: np.ndarray  # whether the pair shares enough frames; if not, the sums are 0


def _pairs(values: np.ndarray, weights: np.ndarray, partners: np.ndarray) -> Pairs:
    """Each row of (raters, frames) with each of the rows `partners`."""
    rated = 1.0 * ~np.isnan(values)
    x = np.nan_to_num(values - np.nanmin(values, axis=1, keepdims=True))
    y, both = x[partners] * weights, rated[partners] * weights
    met = rated @ rated[partners].T >= LEAST_SHARED
    met[partners, np.arange(len(partners))] = False
    shared, of_x, of_y = np.maximum(rated @ both.T, 1e-300), x @ both.T, rated @ y.T
    squares = (x * x) @ both.T + rated @ (y * x[partners]).T - (of_x**2 + of_y**2) / shared
    return Pairs(met * (x @ y.T - of_x * of_y / shared), met * squares / 2, met)


def _alpha(products: np.ndarray, squares: np.ndarray, raters: int) -> np.ndarray:
    """k c / (v + (k - 1) c), for mean covariance c and variance v; -inf if the sum is flat."""
    total = squares + (raters - 1) * products
    varies = total > 1e-12 * squares
    return np.where(varies, raters * products / np.where(varies, total, 1), -np.inf)


def _alphas(pairs: Pairs, subsets: np.ndarray) -> np.ndarray:
    """Alpha for each row of rater indices; -inf if one of them meets none of the others."""
    products, squares, met = (
        np.array([part[subsets, member[:, None]].sum(1) for member in subsets.T]) for part in pairs
    )
    return np.where(met.all(0), _alpha(products.sum(0), squares.sum(0), len(met)), -np.inf)


def _panel_alpha(values: np.ndarray, weights: np.ndarray) -> tuple[float, str]:
    raters, rated = len(values), ~np.isnan(values)
    if raters < 2:
        return np.nan, "there is only one rater"
    if (rated == rated[0]).all() and rated[0].sum() >= LEAST_SHARED:
        # All pairs share the same frames, so the raters' sum gives their total in one pass.
        x, weights = values[:, rated[0]], weights[rated[0]]
        x = x - x[:, :1]
        x -= np.average(x, 1, weights, keepdims=True)
        own = (x * x).sum(0) @ weights
        products, squares = x.sum(0) ** 2 @ weights - own, (raters - 1) * own
    else:
        pairs = _pairs(values, weights, np.arange(0, raters, math.ceil(raters / MOST_PARTNERS)))
        if not pairs.met.any():
            return np.nan, f"no two raters share {LEAST_SHARED} frames"
        products, squares = pairs.products.sum(), pairs.squares.sum()
    alpha = float(_alpha(products, squares, raters))
    return (alpha, "") if alpha > -np.inf else (np.nan, "the raters' sum is flat")


def cronbach_alpha(ratings: Ratings) -> pd.DataFrame:
    """Alpha over the raters of each recording and dimension; `reason` says why one is missing.

    Each pair of raters is compared on the frames that it shares.
    """
    rows = [
        (
            panel.recording,
            panel.dimension,
            len(panel.traces),
            *_panel_alpha(panel.gather(ratings.comparable), panel.end - panel.time),
        )
        for panel in ratings.panels()
    ]
    return pd.DataFrame(rows, columns=["recording", "dimension", "raters", "alpha", "reason"])


def most_agreeing(ratings: Ratings, count: int) -> np.ndarray:
    """The traces of each recording and dimension's `count` raters with the highest alpha."""
    if count < 2:
        raise InputError(f"Agreement needs at least 2 raters, not {count}.")
    kept = []
    for panel in ratings.panels():
        flat = ratings.flat[panel.traces]
        chosen = np.argsort(flat, kind="stable")[: max(count, (~flat).sum())]
        values, weights = panel.gather(ratings.comparable), panel.end - panel.time
        if len(chosen) > (most := max(count, MOST_PARTNERS)):
            chosen = chosen[np.argsort(-correlations_with_rest(values[chosen], weights))[:most]]
        if len(chosen) > count:
            pairs = _pairs(values[chosen], weights, np.arange(len(chosen)))
            chosen = chosen[_best_subset(pairs, count)]
        kept.append(panel.traces[chosen])
    return np.concatenate(kept)


@cache
def _subsets(raters: int, count: int) -> np.ndarray:
    return np.array(list(combinations(range(raters), count)))


def _best_subset(pairs: Pairs, count: int) -> np.ndarray:
    raters = len(pairs.met)

    def best(subsets: np.ndarray) -> np.ndarray:
        return subsets[_alphas(pairs, subsets).round(12).argmax()]

    def extended(chosen: np.ndarray) -> np.ndarray:
        others = np.setdiff1d(np.arange(raters), chosen)
        return np.column_stack([np.tile(chosen, (len(others), 1)), others])

    if math.comb(raters, count) <= MOST_SUBSETS:
        return best(_subsets(raters, count))
    chosen = best(_subsets(raters, 2))
    while len(chosen) < count:
        chosen = best(extended(chosen))
    while True:
        swaps = [extended(np.delete(chosen, member)) for member in range(count)]
        better = best(np.vstack([chosen, *swaps]))
        if (better == chosen).all():
            return chosen
        chosen = better


def correlations_with_rest(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row with the mean of the others, on the frames that both have; NaN if undefined."""
    rated = ~np.isnan(values)
    present = rated.sum(0)

    def centred(rows: np.ndarray, counted: np.ndarray) -> np.ndarray:
        total = np.maximum(counted @ weights, 1e-300)
        return (rows - ((rows * counted) @ weights / total)[:, None]) * counted

    x = centred(np.nan_to_num(values), rated)
    sd = np.sqrt(np.maximum((x * x) @ weights / (rated @ weights), 1e-300))
    x *= np.minimum(1, WIDEST * np.median(sd) / sd)[:, None]
    # Where a rater joins or leaves, their own offset would put a step in the mean.
    for _ in range(0 if rated.all() else OFFSET_ROUNDS):
        mean = x.sum(0) / np.maximum(present, 1)
        x = centred(x - mean, rated) + mean * rated
    shared = rated & (present > 1)
    own, rest = centred(x, shared), centred((x.sum(0) - x) / np.maximum(present - 1, 1), shared)
    spread = np.sqrt(((own * own) @ weights) * ((rest * rest) @ weights))
    defined = (shared.sum(1) >= LEAST_SHARED) & (spread > 1e-9 * ((x * x) @ weights))
    return np.clip((own * rest) @ weights / np.where(defined, spread, np.nan), -1, 1)


def screen_raters(ratings: Ratings) -> pd.DataFrame:
    """For each rater and dimension: flat traces, correlation with the rest, and a `flag`."""
    correlation = np.full(len(ratings.traces), np.nan)
    for panel in ratings.panels():
        moving = ~ratings.flat[panel.traces]
        if moving.sum() > 1:
            correlation[panel.traces[moving]] = correlations_with_rest(
                panel.gather(ratings.comparable)[moving], panel.end - panel.time
            )
    traces = pd.DataFrame({key: ratings.keys[key] for key in KEYS})
    table = (
        traces.assign(flat=ratings.flat & ~ratings.single, correlation=correlation)
        .groupby(["rater", "dimension"])
        .agg(traces=("flat", "size"), flat=("flat", "sum"), correlation=("correlation", "mean"))
        .reset_index()
    )
    flags = {
        "never moves": table["flat"] == table["traces"],
        "runs against the rest": table["correlation"] < -0.1,
        "flat in most recordings": table["flat"] > table["traces"] / 2,
    }
    return table.assign(flag=np.select(list(flags.values()), list(flags), ""))
