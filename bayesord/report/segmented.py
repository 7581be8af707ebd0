"""What the figures of segment ratings show, for the page and for matplotlib alike."""

import numpy as np
import pandas as pd

from bayesord.measures import segments
from bayesord.ratings import Ratings

MOST_RECORDINGS = 40  # More rows would be too thin to read.
LENGTH_BINS = 30


def means_by_recording(merged: pd.DataFrame) -> dict[str, np.ndarray]:
    """One dimension's merged ratings, for the recordings with the most segments."""
    largest = merged["recording"].value_counts().index[:MOST_RECORDINGS]
    means = merged[merged["recording"].isin(largest)].groupby("recording", sort=False)["mean"]
    return {name: own.to_numpy() for name, own in means}


def length_histogram(ratings: Ratings, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Counts and edges. The longest hundredth of the segments goes into the last bin."""
    distinct = segments.long_segments(ratings, 0).drop_duplicates(["recording", "start", "end"])
    longest = max(distinct["seconds"].quantile(0.99), limit) * 1.05
    return np.histogram(distinct["seconds"].clip(upper=longest), LENGTH_BINS, (0, longest))


def time_at_pairs(
    ratings: Ratings, merged: pd.DataFrame, x: str, y: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The seconds spent in each bin of two dimensions' merged ratings, and the bins' edges."""
    starts = merged[["recording", "start"]]
    ends = merged[["recording", "end"]].rename(columns={"end": "start"})
    pieces = pd.concat([starts, ends]).drop_duplicates().sort_values("start", ignore_index=True)
    seconds = pieces.groupby("recording")["start"].shift(-1) - pieces["start"]
    means, edges = [], []
    for name in x, y:
        own = merged[merged["dimension"] == name].sort_values("start")
        found = pd.merge_asof(pieces, own, on="start", by="recording")
        means.append(found["mean"].where(found["start"] < found["end"]).to_numpy())
        width, (low, high) = segments.bin_width(ratings, name), ratings.scales[name]
        edges.append(np.arange(low - width / 2, high + width, width))
    both = ~np.isnan(means).any(0)
    return np.histogram2d(means[0][both], means[1][both], edges, weights=seconds[both])
