"""The consensus of a few raters against the other raters, beside the usual averages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus.survey import SECONDS, Survey, ratio
from bayesord.consensus.timeline import Timeline
from bayesord.consensus.track import Track
from bayesord.errors import require_positive
from bayesord.ratings import Ratings
from bayesord.results.windowed import Asked, placed

PANEL = 4  # Raters: the commonest size in published corpora.
PANELS = 20  # Enough to tell methods apart by about 0.005.
MOST_FRAMES = 200_000  # For each dimension. More material would hardly change a correlation.
COLUMNS = ["dimension", "method", "raters", "value", "label", "consensus_wins", "reason"]


class Split(NamedTuple):
    panel: Ratings
    others: Ratings


def splits(ratings: Ratings, size: int, count: int, seed: int) -> Iterator[Split]:
    """Of one dimension's raters, in a random order, each recording gives its first `size` to the
    panel, or two thirds if those are fewer. The last half of them, or all that are left, are the
    others."""
    rng, recording = np.random.default_rng(seed), ratings.codes("recording")
    present = np.bincount(recording)[recording]
    chosen = np.minimum(size, present * 2 // 3)
    for _ in range(count):
        order = pd.Series(rng.permutation(len(ratings.raters))[ratings.codes("rater")])
        rank = order.groupby(recording).rank().to_numpy() - 1
        sides = rank < chosen, (rank >= np.maximum(chosen, present // 2)) & (chosen > 0)
        yield Split(*(ratings.take(np.flatnonzero(side)) for side in sides))


def averages(ratings: Ratings) -> dict[str, np.ndarray]:
    """For each slot of one dimension's timeline, the averages that are usual in this field.

    The evaluator weighted estimator (EWE) weighs each rater by their correlation with the mean,
    and by 0 if that is negative. Relative traces have no mean but the standardised one.
    """
    line = Timeline.of(ratings, ratings.dimensions[0])
    survey = Survey.of(line, line.gathered(ratings.values), seconds=0)

    def standardised(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
        count = np.bincount(owner)
        centred = values - ratio(np.bincount(owner, values), count)[owner]
        sd = np.sqrt(ratio(np.bincount(owner, centred**2), count))
        return ratio(centred / (sd.max() or 1), sd[owner] / (sd.max() or 1))

    def mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        total = np.bincount(survey.moment, weight, line.size)
        return np.bincount(survey.moment, weight * values, line.size) / np.where(
            total, total, np.nan
        )

    equal = np.ones(len(survey.value))
    scores = standardised(survey.value, survey.trace if ratings.relative else survey.rater)
    raw = mean(survey.value, equal)
    products = scores * standardised(raw[survey.moment], survey.rater)
    weight = ratio(survey.by_rater(products), survey.by_rater(equal)).clip(1e-9)
    return {
        "mean": mean(scores, equal) if ratings.relative else raw,
        "standardised mean": mean(scores, equal),
        "EWE": mean(survey.value, weight[survey.rater]),
    }


def reference(others: Ratings) -> np.ndarray:
    """The mean of the others' standardised traces. Where raters heard different recordings,
    standardising would erase the differences between those, so it is their plain mean."""
    complete = len(others.traces) >= 0.9 * len(others.raters) * len(others.recordings)
    return averages(others)["standardised mean" if complete else "mean"]


def moments_of(ratings: Ratings) -> Asked:
    """The middle of each slot of one dimension's timeline."""
    line = Timeline.of(ratings, ratings.dimensions[0])
    slots = np.arange(line.size)
    names = ratings.traces[["recording"]].iloc[line.first_trace[line.recording_of(slots)]]
    return Asked(names, np.mean(line.edges(slots), axis=0)[:, None].repeat(2, 1))


def at(moments: Asked, ratings: Ratings, by_slot: np.ndarray) -> np.ndarray:
    """What is known for each slot of the ratings' timeline, at these moments; NaN outside it."""
    _, low, high = placed(ratings, Timeline.of(ratings, ratings.dimensions[0]), moments)
    return np.where(high > low, by_slot.take(low.astype(int), mode="clip"), np.nan)


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Pearson's, over what both have; 0 if either never changes."""
    both = ~np.isnan(one + other)
    one, other = one[both], other[both]
    varies = both.any() and np.ptp(one) > 0 and np.ptp(other) > 0
    return float(np.corrcoef(one, other)[0, 1]) if varies else 0.0


def in_equal_shares(values: np.ndarray, states: int) -> np.ndarray:
    """Cut at quantiles: into thirds, for three states."""
    edges = np.nanquantile(values, np.arange(1, states) / states)
    return np.digitize(values, edges) + 0 * values


def scores(panel: Ratings, moments: Asked, truth: np.ndarray, states: int = 3) -> pd.DataFrame:
    """For each method, how its value and its label correlate with the truth at these moments."""
    track = Track.of(panel, panel.dimensions[0], states, 0, None)
    found = {"consensus": (track.value, track.state + 0 * track.value)}
    found |= {name: (mean, in_equal_shares(mean, states)) for name, mean in averages(panel).items()}
    rows = {
        name: [correlation(at(moments, panel, part), truth) for part in parts]
        for name, parts in found.items()
    }
    return pd.DataFrame.from_dict(rows, "index", columns=["value", "label"])


def split_panels(
    ratings: Ratings, states: int = 3, size: int = PANEL, panels: int = PANELS, seed: int = 0
) -> pd.DataFrame:
    """How well panels of `size` raters predict other raters, by the consensus and by averages.

    `value` and `label` are correlations over all recordings, averaged over random panels. An
    average's labels are equal shares of it. `consensus_wins` is the share of panels in which the
    consensus's value does better.
    """
    for name, number in ("size", size), ("panels", panels):
        require_positive(name, number)
    tables = []
    for dimension in ratings.dimensions:
        some = _some(ratings, dimension)
        if some is None:
            tables.append(pd.DataFrame({"dimension": [dimension], "reason": "it takes 3 raters"}))
            continue
        moments, each, sizes = moments_of(some), [], []
        for panel, others in splits(some, size, panels, seed):
            found = scores(panel, moments, at(moments, others, reference(others)), states)
            each.append(found.assign(consensus_wins=found["value"]["consensus"] > found["value"]))
            sizes.append(len(panel.traces) / len(panel.recordings))
        table = pd.concat(each).groupby(level=0, sort=False).mean().reset_index(names="method")
        table.loc[0, "consensus_wins"] = np.nan
        chosen = any(step.action == "keep_agreeing" for step in ratings.preparation)
        reason = "too high: these raters were chosen for agreeing" * chosen
        tables.append(table.assign(dimension=dimension, raters=np.mean(sizes), reason=reason))
    return pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)


def _some(ratings: Ratings, dimension: str) -> Ratings | None:
    """Evenly spaced recordings with three raters or more, no finer than the consensus learns."""
    rows = np.arange(len(ratings.traces))[ratings.dimension_rows(dimension)[0]]
    recording = ratings.codes("recording")[rows]
    rows, recording = (part[np.bincount(recording)[recording] > 2] for part in (rows, recording))
    if not len(rows):
        return None
    coarser = max(round(SECONDS / ratings.step), 1) if ratings.spans is None else 1
    every = -(-ratings.length[rows].sum() // (coarser * MOST_FRAMES))
    some = ratings.take(rows[np.unique(recording, return_inverse=True)[1] % every == 0])
    return some.resample(some.rate / coarser) if coarser > 1 else some
