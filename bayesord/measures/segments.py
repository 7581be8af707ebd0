"""Describing ratings given to segments: section 3 of Cauzinille et al."""

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.ratings import Ratings

LIMIT = 3.0  # Seconds.


def merged_ratings(ratings: Ratings) -> pd.DataFrame:
    """The raters' mean and spread for each stretch, and the share who chose each category."""
    tables = []
    for panel in ratings.panels():
        rated = (panel.frame >= 0).any(0)
        values = panel.gather(ratings.values)[:, rated]
        raters = (~np.isnan(values)).sum(0)
        columns = {
            "recording": panel.recording,
            "dimension": panel.dimension,
            "start": panel.time[rated],
            "end": panel.end[rated],
            "raters": raters,
            "mean": np.nanmean(values, 0),
            "sd": np.nanstd(values, 0),
            "lowest": np.nanmin(values, 0),
            "highest": np.nanmax(values, 0),
        }
        for rank, name in enumerate(ratings.categories.get(panel.dimension, ())):
            columns[f"p_{name}"] = (values == ratings.scales[panel.dimension][0] + rank).sum(
                0
            ) / raters
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).fillna(0)


def bin_width(ratings: Ratings, dimension: str) -> float:
    """Half a point of a Likert scale, as in the paper, or a twelfth of any other scale."""
    low, high = ratings.scales[dimension]
    return 0.5 if dimension in ratings.categories else (high - low) / 12 or 1.0


def distribution(ratings: Ratings, width: float | None = None) -> pd.DataFrame:
    """Table 1: merged ratings counted in bins [lower, upper) centred on multiples of `width`."""
    tables = []
    for dimension, mean in merged_ratings(ratings).groupby("dimension", sort=False)["mean"]:
        require_positive(
            "The bins' width", size := bin_width(ratings, dimension) if width is None else width
        )
        index = np.floor(mean.to_numpy() / size + 0.5 + 1e-9).astype(int)
        count = np.bincount(index - index.min())
        centre = (index.min() + np.arange(len(count))) * size
        columns = {
            "lower": centre - size / 2,
            "upper": centre + size / 2,
            "count": count,
            "share": count / len(mean),
        }
        tables.append(pd.DataFrame({"dimension": dimension, **columns}))
    return pd.concat(tables, ignore_index=True)


def _with_lengths(ratings: Ratings) -> pd.DataFrame:
    if ratings.spans is None:
        raise InputError("These are continuous traces, which have no segments.")
    table = ratings.to_frame().drop(columns="time")
    return table.assign(seconds=(table["end"] - table["start"]).round(9))


def segment_lengths(ratings: Ratings, limit: float = LIMIT) -> pd.DataFrame:
    """Lengths of the distinct segments of each dimension, and the share within `limit` seconds."""
    distinct = _with_lengths(ratings).drop_duplicates(["recording", "dimension", "start", "end"])
    seconds = distinct.groupby("dimension")["seconds"]
    return seconds.agg(
        segments="size",
        median="median",
        mean="mean",
        longest="max",
        within_limit=lambda s: (s <= limit).mean(),
    ).reset_index()


def long_segments(ratings: Ratings, limit: float = LIMIT) -> pd.DataFrame:
    """The ratings whose segment lasts over `limit` seconds."""
    table = _with_lengths(ratings)
    return table[table["seconds"] > limit].reset_index(drop=True)
