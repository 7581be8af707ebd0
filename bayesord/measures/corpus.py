"""Agreement statistics over a whole corpus, with its recordings end to end."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesord.measures import agreement
from bayesord.measures.agreement import Statistic
from bayesord.ratings import Ratings
from bayesord.ratings.panel import Panel
from bayesord.results.fit import Fit

SLOTS = 20_000  # Looked at in one go.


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


def _mean(statistics: list[Statistic]) -> Statistic:
    if defined := [value for value in statistics if not value.reason]:
        return Statistic(float(np.mean(defined)))
    return statistics[0] if statistics else Statistic(reason=agreement.NO_PAIRS)


def _add_pairs(totals: dict[tuple[int, int], Any], raters: np.ndarray, by_pair: np.ndarray) -> None:
    for one, other in combinations(range(len(raters)), 2):
        totals[raters[one], raters[other]] += by_pair[one, other]


def _ordinal(
    ratings: Ratings, dimension: str, code: np.ndarray, count: int
) -> dict[str, Statistic]:
    confusions: dict[tuple[int, int], Any] = defaultdict(float)
    table, points = np.zeros((count, count)), np.arange(count)
    for raters, frame, weight in _stretches(ratings, dimension):
        chosen = (np.where(frame >= 0, code[frame], -1)[:, None] == points[:, None]) * 1.0
        table += agreement.coincidences(chosen.sum(0), weight)
        flat = chosen.reshape(-1, len(weight))
        _add_pairs(
            confusions,
            raters,
            ((flat * weight) @ flat.T).reshape(len(raters), count, -1, count).swapaxes(1, 2),
        )
    distance = (points[:, None] - points) ** 2
    return {
        "quadratic kappa": _mean(
            [agreement.chance_corrected(c, distance) for c in confusions.values()]
        ),
        "ordinal alpha": agreement.ordinal_alpha(table),
    }


def _interval(
    ratings: Ratings, dimension: str, values: np.ndarray, centre: float
) -> dict[str, Statistic]:
    pairs: dict[tuple[int, int], Any] = defaultdict(float)
    sums = np.zeros(6)
    for raters, frame, weight in _stretches(ratings, dimension):
        rated = frame >= 0
        x = np.where(rated, values[frame] - centre, 0)
        sums += agreement.one_way_sums(np.where(rated, x, np.nan), weight)
        count, total, squares = ((part * weight) @ rated.T for part in (rated, x, x * x))
        _add_pairs(
            pairs,
            raters,
            np.stack([count, total, total.T, squares, squares.T, (x * weight) @ x.T], -1),
        )
    return {
        "ICC(1,1)": agreement.one_way_icc(sums),
        "CCC": _mean([agreement.concordance(*s) for s in pairs.values()]),
    }


def agreement_statistics(source: Ratings | Fit) -> pd.DataFrame:
    """Agreement of the ratings and, for a Fit, of its labels. Kappa and CCC are means
    over pairs."""
    ratings = source.ratings if isinstance(source, Fit) else source
    rows = []
    for dimension in ratings.dimensions:
        low, high = ratings.comparable_scale(dimension)
        found = {"ratings": _interval(ratings, dimension, ratings.comparable, (low + high) / 2)}
        if dimension in ratings.categories:
            found["ratings"] |= _ordinal(
                ratings,
                dimension,
                np.rint(ratings.values - low),
                len(ratings.categories[dimension]),
            )
        if isinstance(source, Fit):
            found["labels"] = _interval(ratings, dimension, source.state, 0) | _ordinal(
                ratings, dimension, source.state, source.states
            )
        rows += [
            (dimension, of, name, float(v), v.reason)
            for of, values in found.items()
            for name, v in values.items()
        ]
    return pd.DataFrame(rows, columns=["dimension", "of", "statistic", "value", "reason"])
