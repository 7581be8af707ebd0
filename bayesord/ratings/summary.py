"""Ratings in a few lines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from bayesord.errors import listed
from bayesord.ratings.names import in_order


class Summary(NamedTuple):
    """The fields of Ratings that the lines tell of."""

    step: float
    rate: float
    spans: object | None
    scales: Mapping[str, tuple[float, float]]
    categories: Mapping[str, Sequence[str]]
    relative: bool
    neutral: float | None
    rests: Mapping[str, float]
    unrated: Sequence[tuple[str, str, str]]
    history: Sequence[str]
    notes: Sequence[str]


def describe(traces: pd.DataFrame, ratings: Summary) -> str:
    """`traces` is the table from `Ratings.describe`."""
    frames = traces["frames"].sum()
    if ratings.spans is None:
        size = f"{frames:,} frames at {ratings.rate:.6g} Hz"
        size += f", {traces['missing'].sum():,} of them in gaps"
    else:
        size = f"{frames:,} segments, median length {ratings.step:.3g} s"
    recordings, raters = in_order(traces["recording"]), in_order(traces["rater"])
    lines = [
        f"Ratings: {len(traces):,} traces, {size}",
        f"  recordings ({len(recordings)}): {listed(recordings)}",
        f"  raters ({len(raters)}): {listed(raters)}",
    ]
    for name in in_order(traces["dimension"]):
        scale = "{:g} to {:g}".format(*ratings.scales[name])
        scale = " < ".join(ratings.categories.get(name, [scale]))
        if ratings.relative:
            scale += ", relative within each trace"
        elif name in ratings.rests:
            scale += f"; raters rest at {ratings.rests[name]:g}, which is the middle level"
        elif ratings.neutral is not None:
            scale += f"; the middle level is the neutral value {ratings.neutral:g}"
        lines.append(f"  {name}: {scale}")
    for title, names in (
        ("flat", traces.loc[traces["flat"], ["recording", "rater", "dimension"]].to_numpy()),
        ("empty", ratings.unrated),
    ):
        if len(names):
            lines.append(f"  {title} traces ({len(names)}): {listed(map(' '.join, names), 3)}")
    if ratings.history:
        lines.append(f"  prepared: {'; '.join(ratings.history)}")
    return "\n".join(lines + [f"  note: {note}" for note in ratings.notes])
