"""How well raters agree on the interval scale, and which of them to keep."""

import math
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.ratings.panel import Panel
from bayesord.ratings.ratings import KEYS, Ratings

MOST_SUBSETS = 200_000  # Past this, swaps improve a greedy choice.


def covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Between rows, each pair over the columns that both have."""
    rated = ~np.isnan(values)
    centred = np.where(rated, values - np.nanmin(values, axis=1, keepdims=True), 0)
    shared = np.maximum((rated * weights) @ rated.T, 1e-300)
    means = (centred * weights) @ rated.T / shared
    return (centred * weights) @ centred.T / shared - means * means.T


def alphas(matrix: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """Cronbach's alpha for each row of rater indices; -inf where their sum never varies."""
    size = subsets.shape[1]
    own = matrix.diagonal()[subsets].sum(1)
    total = sum(matrix[subsets, subsets[:, [member]]].sum(1) for member in range(size))
    varies = total > 1e-12 * own
    return np.where(varies, size / (size - 1) * (1 - own / np.where(varies, total, 1)), -np.inf)


def _panel_covariance(ratings: Ratings, panel: Panel) -> np.ndarray:
    return covariance(panel.gather(ratings.comparable), panel.end - panel.time)


def cronbach_alpha(ratings: Ratings) -> pd.DataFrame:
    """Alpha over the raters of each recording and dimension; `reason` says why one is missing."""
    rows = []
    for panel in ratings.panels():
        raters, alpha, reason = len(panel.traces), np.nan, "there is only one rater"
        if raters > 1:
            alpha = alphas(_panel_covariance(ratings, panel), np.arange(raters)[None])[0]
            alpha, reason = (alpha, "") if alpha > -np.inf else (np.nan, "the raters' sum is flat")
        rows.append((panel.recording, panel.dimension, raters, alpha, reason))
    return pd.DataFrame(rows, columns=["recording", "dimension", "raters", "alpha", "reason"])


def keep_agreeing(ratings: Ratings, count: int = 4) -> Ratings:
    """For each recording and dimension, the `count` raters with the highest Cronbach's alpha."""
    if count < 2:
        raise InputError(f"Agreement needs at least 2 raters, not {count}.")
    kept = []
    for panel in ratings.panels():
        flat = ratings.flat[panel.traces]
        chosen = np.argsort(flat, kind="stable")[: max(count, (~flat).sum())]
        if len(chosen) > count:
            matrix = _panel_covariance(ratings, panel)[np.ix_(chosen, chosen)]
            chosen = chosen[_best_subset(matrix, count)]
        kept.append(panel.traces[chosen])
    return ratings.take(np.concatenate(kept), f"kept the {count} most agreeing raters")


@cache
def _subsets(raters: int, count: int) -> np.ndarray:
    return np.array(list(combinations(range(raters), count)))


def _best_subset(matrix: np.ndarray, count: int) -> np.ndarray:
    def best(subsets: np.ndarray) -> np.ndarray:
        return subsets[alphas(matrix, subsets).round(12).argmax()]

    def extended(chosen: np.ndarray) -> np.ndarray:
        others = np.setdiff1d(np.arange(len(matrix)), chosen)
        return np.column_stack([np.tile(chosen, (len(others), 1)), others])

    if math.comb(len(matrix), count) <= MOST_SUBSETS:
        return best(_subsets(len(matrix), count))
    chosen = best(_subsets(len(matrix), 2))
    while len(chosen) < count:
        chosen = best(extended(chosen))
    while True:
        swaps = [extended(np.delete(chosen, member)) for member in range(count)]
        better = best(np.vstack([chosen, *swaps]))
        if (better == chosen).all():
            return chosen
        chosen = better


def screen_raters(ratings: Ratings) -> pd.DataFrame:
    """For each rater and dimension: flat traces, correlation with the rest, and a `flag`."""
    correlation = np.full(len(ratings.traces), np.nan)
    for panel in ratings.panels():
        moving = ~ratings.flat[panel.traces]
        if moving.sum() > 1:
            matrix = _panel_covariance(ratings, panel)[np.ix_(moving, moving)]
            spread = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
            pairs = matrix / np.outer(spread, spread)
            with_rest = pairs.sum(1) - 1
            rest = np.maximum(pairs.sum() - 2 * with_rest - 1, 1e-12)
            correlation[panel.traces[moving]] = np.clip(with_rest / np.sqrt(rest), -1, 1)
    traces = pd.DataFrame({key: ratings.keys[key] for key in KEYS})
    table = (
        traces.assign(flat=ratings.flat, correlation=correlation)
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
