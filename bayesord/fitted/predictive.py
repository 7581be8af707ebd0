"""Ratings as a model sees them, and checks of its simulations against them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesord.em.data import DimensionData
from bayesord.fitted.checks import Check
from bayesord.fitted.labelling import Names
from bayesord.ratings import Ratings

CHECKED_DRAWS = 40  # Enough to know the SD of a misfit to about a tenth.
# With much data any model is wrong, so a misfit must be both clear and large.
CLEAR_SDS = 2.5
LARGE_STAY_ERROR = 0.25  # Of the mean stay.
LARGE_SHARE_ERROR = 0.05  # Of the time.


class PathPair(NamedTuple):
    """Two state paths from one draw of the parameters."""

    given_ratings: np.ndarray
    from_model: np.ndarray


def at_step(ratings: Ratings, step: float) -> Ratings:
    """The frames that a model with this step sees, in the units that it sees them in."""
    each = [DimensionData.of(ratings, name).at_step(step) for name in ratings.dimensions]
    lengths = np.concatenate([data.traces.length for data in each])
    seen = replace(
        ratings,
        traces=ratings.traces.assign(length=lengths),
        values=np.concatenate([data.traces.values for data in each]),
        step=each[0].step,
        scales={name: ratings.comparable_scale(name) for name in ratings.dimensions},
        relative=False,
    )
    # Stretching each trace leaves no common resting value.
    return replace(seen, neutral=None, rests={}) if ratings.relative else seen


def checks(seen: Ratings, names: Names, states: int, pairs: Iterable[PathPair]) -> Iterator[Check]:
    """Stays and shares in state paths given the ratings, against paths from the model alone."""
    rated, dimension = ~np.isnan(seen.values), seen.codes("dimension").repeat(seen.length)
    cells = [
        f"{names[name][k]} {name}" if k < len(names[name]) else ""
        for name in seen.dimensions
        for k in range(states)
    ]
    after_gap = np.append(True, ~rated[:-1])
    after_gap[seen.first] = True
    in_dimension = np.bincount(dimension[rated]).repeat(states)

    def stay_and_share(path: np.ndarray) -> np.ndarray:
        cell, begins = dimension * states + path, after_gap | (np.diff(path, prepend=0) != 0)
        frames = np.bincount(cell[rated], minlength=len(cells))
        stays = np.bincount(cell[rated & begins], minlength=len(cells))
        return np.array([frames / np.maximum(stays, 1) * seen.step, frames / in_dimension])

    observed, simulated = np.swapaxes([[*map(stay_and_share, pair)] for pair in pairs], 0, 1)
    gap = simulated - observed
    large = [LARGE_STAY_ERROR * observed.mean(0)[0], np.full(len(cells), LARGE_SHARE_ERROR)]
    allowed = np.maximum(CLEAR_SDS * gap.std(0), large)
    misfit = abs(gap.mean(0)) / np.maximum(allowed, 1e-12) * [bool(cell) for cell in cells]
    for row, (name, what, form) in enumerate(
        [("dwell_times", "mean stay", "{:.1f} s"), ("occupancy", "share of time", "{:.0%}")]
    ):
        worst = misfit[row].argmax()
        real, made = (form.format(side.mean(0)[row, worst]) for side in (observed, simulated))
        yield Check(
            check=f"predictive_{name}",
            passed=misfit[row, worst] <= 1,
            value=misfit[row, worst],
            message=f"The {what} is matched least well for {cells[worst]}: {real} in the "
            f"ratings, {made} in simulations.",
            advice=f"The labels stand, but do not quote the model's {name.replace('_', ' ')}; "
            "count them from runs().",
        )
