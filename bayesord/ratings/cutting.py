"""Moving traces in time, and cutting them into turns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed, require_choice

if TYPE_CHECKING:
    from bayesord.ratings.ratings import Ratings


def shifted(ratings: Ratings, lag: float | Mapping[str, float] | pd.Series) -> Ratings:
    if isinstance(lag, Mapping | pd.Series):
        lags = {str(rater): float(seconds) for rater, seconds in lag.items()}
        for rater in lags:
            require_choice("rater", rater, ratings.raters)
        did = (
            f"shifted by each rater's lag ({min(lags.values(), default=0):g} to "
            f"{max(lags.values(), default=0):g} s)"
        )
    else:
        lags, did = dict.fromkeys(ratings.raters, float(lag)), f"shifted by a lag of {lag:g} s"
    if not np.isfinite(list(lags.values())).all():
        raise InputError("A lag must be a number of seconds.")
    table = ratings.traces.assign(end=ratings.traces["start"] + ratings.length * ratings.step)
    moved = np.rint(table["rater"].map(lags).fillna(0) / ratings.step) * ratings.step
    recording = table.groupby("recording")
    opening = np.minimum(recording["start"].transform("min"), table["start"].clip(lower=0))
    return _between(
        ratings,
        np.arange(len(table)),
        ratings.traces.assign(start=table["start"] - moved),
        opening.to_numpy(),
        recording["end"].transform("max").to_numpy(),
        did,
    )


def cut(ratings: Ratings, turns: pd.DataFrame) -> Ratings:
    if "turn" not in turns:
        number = (turns.groupby("recording").cumcount() + 1).astype(str)
        turns = turns.assign(turn=turns["recording"] + "/" + number)
    if (again := turns["turn"].duplicated()).any():
        raise InputError(f"Turn names must differ; repeated: {listed(turns['turn'][again])}.")
    bounds = turns[["recording", "turn", "start", "end"]].rename(columns={"start": "opens"})
    pairs = ratings.traces.reset_index(names="row").merge(bounds, on="recording")
    stops = pairs["start"] + pairs["length"] * ratings.step if ratings.spans is None else np.inf
    pairs = pairs[(pairs["start"] < pairs["end"]) & (stops > pairs["opens"])]
    table = pairs.assign(recording=pairs["turn"].astype(str))[ratings.traces.columns]
    edges = pairs["opens"].to_numpy(), pairs["end"].to_numpy()
    did = f"cut into {table['recording'].nunique()} turns"
    return _between(ratings, pairs["row"].to_numpy(), table, *edges, did)


def _between(
    ratings: Ratings,
    rows: np.ndarray,
    table: pd.DataFrame,
    opens: np.ndarray,
    ends: np.ndarray,
    did: str,
) -> Ratings:
    """The frames of `rows` from `opens` up to `ends`, timed by `table`'s starts."""
    starts, kept = [], []
    for row, start, *edges in zip(rows, table["start"], opens, ends, strict=True):
        if ratings.spans is None:
            edge = np.ceil((np.array(edges) - start) / ratings.step - 1e-6)
            low, high = np.clip(edge, 0, ratings.length[row]).astype(int)
            starts.append(round(start + low * ratings.step, 9))
        else:
            times = ratings.spans[ratings.frames(row), 0]
            low, high = np.searchsorted(times, edges)
            starts.append(times[min(low, len(times) - 1)])
        kept.append(slice(ratings.first[row] + low, ratings.first[row] + high))
    spans = None if ratings.spans is None else [ratings.spans[frames] for frames in kept]
    return ratings.rebuilt(
        table.assign(start=starts), [ratings.values[f] for f in kept], spans, did
    )
