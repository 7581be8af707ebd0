"""Ratings in a few lines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesord.errors import listed

if TYPE_CHECKING:
    from bayesord.ratings.ratings import Ratings


def describe(ratings: Ratings) -> str:
    traces = ratings.describe()
    if ratings.spans is None:
        size = f"{len(ratings.values):,} frames at {ratings.rate:.6g} Hz"
        size += f", {traces['missing'].sum():,} of them in gaps"
    else:
        size = f"{len(ratings.values):,} segments, median length {ratings.step:.3g} s"
    lines = [
        f"Ratings: {len(traces):,} traces, {size}",
        f"  recordings ({len(ratings.recordings)}): {listed(ratings.recordings)}",
        f"  raters ({len(ratings.raters)}): {listed(ratings.raters)}",
    ]
    for name in ratings.dimensions:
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
        ("flat", traces.loc[ratings.flat, ["recording", "rater", "dimension"]].to_numpy()),
        ("empty", ratings.unrated),
    ):
        if len(names):
            lines.append(f"  {title} traces ({len(names)}): {listed(map(' '.join, names), 3)}")
    if ratings.history:
        lines.append(f"  prepared: {'; '.join(ratings.history)}")
    return "\n".join(lines + [f"  note: {note}" for note in ratings.notes])
