"""The arrays that levels are built on, with the axes (dimension, rater, ...) unless said."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.em.levels import LEVEL_SPREAD
from bayesord.em.uncertainty import UNKNOWN, Resampled, resample
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.parts import Start
from bayesord.threads import in_threads

LEAST_GAP = 0.05  # On the common scale. A start needs a logarithm even where two levels coincide.
STRICT_ORDER = 1e-6  # Of the scale. Keeps two levels apart that both lie at its end.


class LevelArrays(NamedTuple):
    pinned: Any  # (dimension, state) levels that are given, not fitted
    offset: Any
    gain: Any
    typical_offset: Any  # (dimension,)
    typical_gain: Any
    typical_estimate: Any  # (dimension, state) EM's levels for all raters together
    mean_estimate: Any  # on the common scale: EM's, or if adjusted the mean of its refits
    log_sd_estimate: Any
    precision_share: Any  # each level's share of what the data say about a rater's levels


class Adjustment(NamedTuple):
    """What the adjusted posterior knows of the levels, in place of the frames' likelihood."""

    own_error: Any  # of `mean_estimate`
    shared_error: Any  # (dimension, state)
    typical_gap: Any  # (dimension, gap) turns that into an error of log gaps
    log_sd_error: Any
    spare: Any  # (dimension, state) levels that no rating shows, and that stay where EM put them
    lowest: Any  # the least that a level may be, in the ratings' units
    highest: Any


class Solutions(NamedTuple):
    """Sets of every rater's levels on the common scale, as (solution, dimension, rater, ...)."""

    mean: np.ndarray
    log_sd: np.ndarray


@dataclass(frozen=True, kw_only=True)
class LevelDesign:
    coords: dict[str, Any]
    arrays: LevelArrays
    adjustment: Adjustment | None  # None for the plain posterior, like `refits`
    refits: Solutions | None
    # For "centre", "log_gap" and "log_sd": near 1 where the data are weak, else near 0. It shapes
    # the sampler's path, not its target.
    following: dict[str, np.ndarray]
    start: Start
    states: int
    shared_sd: bool

    @property
    def adjust(self) -> bool:
        return self.adjustment is not None

    @classmethod
    def of(cls, arrays: ModelArrays, adjust: bool, seed: int) -> Self:
        fits = list(arrays.em.values())
        shared_sd = fits[0].anchor.shared_sd
        sds = slice(1 if shared_sd else None)
        levels, adjustment, refits = _level_arrays(arrays, sds), None, None
        if adjust:
            resampled = list(in_threads(lambda fit: resample(fit, seed), fits))
            refits = _refits(arrays, resampled, sds)
            levels = levels._replace(
                mean_estimate=refits.mean.mean(0), log_sd_estimate=refits.log_sd.mean(0)
            )
            adjustment = _adjustment(arrays, levels, resampled, sds)
            levels = levels._replace(precision_share=normalised(adjustment.own_error**-2.0))
        states, following = range(arrays.states), _following(levels, adjustment)
        return cls(
            coords={dims.GAP: states[:-1], dims.SD: states[sds]},
            arrays=levels,
            adjustment=adjustment,
            refits=refits,
            following=following,
            start=_level_start(levels, following),
            states=arrays.states,
            shared_sd=shared_sd,
        )


def usual_gap(states: int) -> float:
    """The gap between evenly spaced, evenly used levels whose SD is 1: sqrt(12 / (K**2 - 1))."""
    return float(np.sqrt(12 / (states**2 - 1)))


def _by_rater(arrays: ModelArrays, own: list[np.ndarray], typical: list[Any]) -> np.ndarray:
    """(dimension, rater, ...). A rater who skipped a dimension is a typical one there."""
    raters = pd.Index(arrays.ratings.raters)
    table = np.empty((len(own), len(raters), *own[0].shape[1:]))
    for row, fit, values, usual in zip(table, arrays.em.values(), own, typical, strict=True):
        row[:] = usual
        row[raters.get_indexer(fit.data.raters)] = values
    return table


def _level_arrays(arrays: ModelArrays, sds: slice) -> LevelArrays:
    fits = list(arrays.em.values())
    populations = [fit.population for fit in fits]
    own, typical = ([side.parameters for side in sides] for sides in (fits, populations))
    mean = _by_rater(arrays, [p.mean for p in own], [p.mean for p in typical])
    sd = _by_rater(arrays, [p.sd for p in own], [p.sd for p in typical])
    return LevelArrays(
        pinned=np.array([population.pinned for population in populations]),
        offset=_by_rater(arrays, [fit.offset for fit in fits], [p.offset for p in populations]),
        gain=_by_rater(arrays, [fit.gain for fit in fits], [p.gain for p in populations]),
        typical_offset=np.array([population.offset for population in populations], float),
        typical_gain=np.array([population.gain for population in populations], float),
        typical_estimate=np.concatenate([p.mean for p in typical]),
        mean_estimate=mean,
        log_sd_estimate=np.log(sd[..., sds]),
        precision_share=np.full(mean.shape, 1 / arrays.states),
    )


def _following(levels: LevelArrays, adjustment: Adjustment | None) -> dict[str, np.ndarray]:
    """The weight that the population gets beside a rater's own estimate."""
    pinned = np.broadcast_to(levels.pinned[:, None], levels.mean_estimate.shape)
    error, sd_error = np.zeros(pinned.shape), np.zeros(levels.log_sd_estimate.shape)
    if adjustment:
        error, sd_error = adjustment.own_error * ~pinned, adjustment.log_sd_error
    gaps = np.maximum(np.diff(levels.mean_estimate), LEAST_GAP)
    errors = {
        "centre": np.where(pinned.any(-1), np.inf, error.min(-1)),
        "log_gap": np.where(
            pinned.all(-1, keepdims=True), np.inf, np.hypot(error[..., 1:], error[..., :-1]) / gaps
        ),
        "log_sd": sd_error,
    }
    return {name: 1 - 1 / (1 + (e / LEVEL_SPREAD) ** 2) for name, e in errors.items()}


def _level_start(levels: LevelArrays, following: dict[str, np.ndarray]) -> Start:
    mean = levels.mean_estimate
    start = {
        "centre": (levels.precision_share * mean).sum(-1),
        "log_gap": np.log(np.maximum(np.diff(mean), LEAST_GAP) / usual_gap(mean.shape[-1])),
        "log_sd": levels.log_sd_estimate,
    }
    own = {name: (1 - following[name]) * values for name, values in start.items()}
    return own | {
        f"population_{name}{suffix}": values.mean(1)
        for name, values in start.items()
        for suffix in ("", "_raw")  # Which is free depends on the prior.
    }


def _refits(arrays: ModelArrays, resampled: list[Resampled], sds: slice) -> Solutions:
    typical = [fit.population.parameters for fit in arrays.em.values()]
    mean = _by_rater(arrays, [r.mean.swapaxes(0, 1) for r in resampled], [p.mean for p in typical])
    log_sd = _by_rater(
        arrays, [r.log_sd.swapaxes(0, 1) for r in resampled], [np.log(p.sd) for p in typical]
    )
    return Solutions(np.moveaxis(mean, 2, 0), np.moveaxis(log_sd[..., sds], 2, 0))


def _adjustment(
    arrays: ModelArrays, levels: LevelArrays, resampled: list[Resampled], sds: slice
) -> Adjustment:
    unknown = [UNKNOWN] * len(resampled)
    own_error = _by_rater(arrays, [r.own_error for r in resampled], unknown)
    spare = np.array([fit.anchor.spare for fit in arrays.em.values()])
    # A free level between two well known ones would slide along a narrow, curved ridge.
    own_error = np.where(spare[:, None], own_error.min(-1, keepdims=True), own_error)
    lowest, highest = _bounds(arrays, levels)
    return Adjustment(
        own_error=own_error,
        shared_error=np.array([r.shared_error for r in resampled]),
        typical_gap=np.maximum(np.diff(levels.mean_estimate).mean(1), LEAST_GAP),
        log_sd_error=_by_rater(arrays, [r.log_sd_error[:, sds] for r in resampled], unknown),
        spare=spare,
        lowest=lowest,
        highest=highest,
    )


def _bounds(arrays: ModelArrays, levels: LevelArrays) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the scale.

    A scale that was not declared is only the range of these ratings. A level that a rater never
    reached may well lie beyond that, and is then left free.
    """
    ratings, rank = arrays.ratings, np.arange(arrays.states)
    low, high = np.array([ratings.comparable_scale(name) for name in arrays.em]).T[..., None, None]
    declared = np.array([name in ratings.stated or ratings.relative for name in arrays.em])
    gain = levels.gain[..., None]
    estimate = levels.offset[..., None] + gain * levels.mean_estimate
    reach = np.where(declared[:, None, None], np.inf, gain * np.exp(levels.log_sd_estimate))
    room, far = STRICT_ORDER * (high - low), gain * UNKNOWN**2
    return (
        np.where(estimate < low - reach, estimate - far, low + room * rank),
        np.where(estimate > high + reach, estimate + far, high - room * rank[::-1]),
    )
