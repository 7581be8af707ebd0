"""One dimension's traces in standard units, and the raters whose traces say nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus.survey import SECONDS, Survey, ratio
from bayesord.consensus.timeline import Timeline
from bayesord.hmm import Traces
from bayesord.ratings import Ratings

STILL = 0.02  # A rater whose SD is under this share of the usual one has only jitter.
MANY_CHANGES = 50  # No two people make this many moves at just the same times, to the same values.


class Material(NamedTuple):
    """One dimension's traces, and how to put each in standard units: (value - zero) / unit."""

    timeline: Timeline
    traces: Traces
    zero: np.ndarray
    unit: np.ndarray
    usable: np.ndarray  # A relative trace that never moves has no place on any scale.

    def survey(self, late: np.ndarray | None = None, seconds: float = SECONDS) -> Survey:
        survey = Survey.of(self.timeline, self.traces, late, self.usable, seconds)
        value = (survey.value - self.zero[survey.trace]) / self.unit[survey.trace]
        # Rounding makes what follows identical, bit for bit, in any units.
        return replace(survey, value=np.rint(value * 2**20) / 2**20)


def _moments(survey: Survey, owner: np.ndarray, owners: int) -> tuple[np.ndarray, np.ndarray]:
    """Each owner's mean and SD; NaN and 0 for one who has no point."""
    heard = np.bincount(owner, survey.duration, owners)
    mean = ratio(np.bincount(owner, survey.duration * survey.value, owners), heard)
    squares = np.bincount(owner, survey.duration * (survey.value - mean[owner]) ** 2, owners)
    sd = np.sqrt(ratio(squares, heard))
    return np.where(heard > 0, mean, np.nan), sd * (sd > 1e-9 * abs(mean))


def _only_jitter(survey: Survey, owner: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Whether each owner's values are tiny beside the widest's, and have no course at all."""
    jumps = np.diff(survey.value, prepend=0) ** 2 * (np.diff(survey.trace, prepend=-1) == 0)
    # White noise has a mean squared jump of twice its variance, and a joystick's is far less.
    jumpy = np.bincount(owner, jumps, len(sd)) > sd**2 * np.bincount(owner, minlength=len(sd))
    return jumpy & (sd < STILL * sd.max())


def never_moves(survey: Survey) -> np.ndarray:
    """For each rater of a survey in standard units."""
    return _moments(survey, survey.rater, len(survey.timeline.raters))[1] < STILL


def copies(survey: Survey) -> np.ndarray:
    """For each rater, whether they are an earlier one over again, who would count as agreeing.

    Ratings with few changes can match honestly, and so can a whole panel of simulated ones.
    """
    changes = survey.by_rater(np.diff(survey.value, prepend=0) != 0)
    sums = [survey.by_rater(survey.value * np.cos(survey.moment * pace)) for pace in range(3)]
    again = pd.DataFrame(np.column_stack(sums)).duplicated().to_numpy() & (changes >= MANY_CHANGES)
    return again & (np.sum(~again & (changes >= MANY_CHANGES)) > 1)


def material_of(
    ratings: Ratings, dimension: str, units: tuple[float, float] | None = None
) -> tuple[Material, tuple[float, float]]:
    """The material, and the centre and unit of a typical rater unless `units` gives them."""
    timeline = Timeline.of(ratings, dimension)
    traces, count = timeline.gathered(ratings.values), len(timeline.rater)
    if units is None or ratings.relative:
        survey = Survey.of(timeline, traces)
        owner = survey.trace if ratings.relative else survey.rater
        mean, sd = _moments(survey, owner, count if ratings.relative else len(timeline.raters))
    if units is None:
        low, high = (end[timeline.rows] for end in ratings.extremes)
        centre = np.nanmedian(mean) if len(survey.value) else np.median(low)
        moving = (sd > 0) & ~_only_jitter(survey, owner, sd)
        unit = np.exp(np.median(np.log(sd[moving]))) if sd.any() else (high.max() - low.min()) or 1
        units = float(centre), float(unit)
    if ratings.relative:
        zero = np.where(sd > 0, mean, ratings.extremes[0][timeline.rows])
        return Material(timeline, traces, zero, np.where(sd > 0, sd, units[1]), sd > 0), units
    zero, unit = (np.full(count, part) for part in units)
    return Material(timeline, traces, zero, unit, np.ones(count, bool)), units
