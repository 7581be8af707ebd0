"""The arrays that levels are built on, with the axes (dimension, rater, ...) unless said."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesord import dims
from bayesord.em.levels import Levels
from bayesord.em.uncertainty import UNKNOWN, standard_errors
from bayesord.hmm.chains import normalised
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.parts import Start

LEAST_GAP = 0.05  # On the common scale. A start needs a logarithm even where two levels coincide.


class LevelArrays(NamedTuple):
    pinned: Any  # (dimension, state) levels that are given, not fitted
    offset: Any
    gain: Any
    mean_estimate: Any  # EM's, on the common scale
    log_sd_estimate: Any
    precision_share: Any  # each level's share of what the data say about a rater's levels


class Adjustment(NamedTuple):
    """How a parameter that scores the frames is tied to its long-run value, and to EM's."""

    corpus_error: Any  # the SD of its value in these recordings around the long-run one
    mode_width: Any  # the SD of the term that keeps it in EM's best mode


@dataclass(frozen=True, kw_only=True)
class LevelDesign:
    coords: dict[str, Any]
    arrays: LevelArrays
    adjustments: dict[str, Adjustment]  # of "mean" and "log_sd"; empty for the plain posterior
    start: Start
    states: int
    shared_sd: bool

    @property
    def adjust(self) -> bool:
        return bool(self.adjustments)

    @classmethod
    def of(cls, arrays: ModelArrays, adjust: bool, seed: int) -> Self:
        shared_sd = next(iter(arrays.em.values())).anchor.shared_sd
        adjustments = _adjustments(arrays, shared_sd, seed) if adjust else {}
        levels = _level_arrays(arrays, shared_sd, adjustments)
        states = range(arrays.states)
        return cls(
            coords={dims.GAP: states[:-1], dims.SD: states[: 1 if shared_sd else None]},
            arrays=levels,
            adjustments=adjustments,
            start=_level_start(levels),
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
        row[raters.get_indexer(fit.sample.raters)] = values
    return table


def _level_arrays(
    arrays: ModelArrays, shared_sd: bool, adjustments: dict[str, Adjustment]
) -> LevelArrays:
    fits = list(arrays.em.values())
    populations = [fit.population for fit in fits]
    own, typical = ([side.parameters for side in sides] for sides in (fits, populations))
    mean = _by_rater(arrays, [p.mean for p in own], [p.mean for p in typical])
    sd = _by_rater(arrays, [p.sd for p in own], [p.sd for p in typical])
    precision = adjustments["mean"].corpus_error ** -2.0 if adjustments else np.ones(mean.shape)
    return LevelArrays(
        pinned=np.array([population.pinned for population in populations]),
        offset=_by_rater(arrays, [fit.offset for fit in fits], [p.offset for p in populations]),
        gain=_by_rater(arrays, [fit.gain for fit in fits], [p.gain for p in populations]),
        mean_estimate=mean,
        log_sd_estimate=np.log(sd[..., : 1 if shared_sd else None]),
        precision_share=normalised(precision),
    )


def _level_start(levels: LevelArrays) -> Start:
    mean = levels.mean_estimate
    start = {
        "centre": (levels.precision_share * mean).sum(-1),
        "log_gap": np.log(np.maximum(np.diff(mean), LEAST_GAP) / usual_gap(mean.shape[-1])),
        "log_sd": levels.log_sd_estimate,
    }
    start |= {f"population_{name}": values.mean(1) for name, values in start.items()}
    return start | {"seen_mean": mean, "seen_log_sd": levels.log_sd_estimate}


def _adjustment(error: np.ndarray, plain: np.ndarray) -> Adjustment:
    """From the error that refits show, and the `plain` one that independent frames would give.

    The likelihood and a mode term of the same width leave the variance plain**2 / 2, so
    corpus_error**2 = max(error, plain)**2 - plain**2 / 2 makes up the rest.
    """
    return Adjustment(np.sqrt(np.maximum(error, plain) ** 2 - plain**2 / 2), mode_width=plain)


def _adjustments(arrays: ModelArrays, shared_sd: bool, seed: int) -> dict[str, Adjustment]:
    def of_dimension(fit: Levels) -> dict[str, Adjustment]:
        errors = standard_errors(fit, seed)
        for_mean = errors.visits + fit.anchor.frames + 1
        for_sd = errors.visits.sum(1, keepdims=True) if shared_sd else errors.visits
        return {
            "mean": _adjustment(errors.mean, fit.parameters.sd / np.sqrt(for_mean)),
            "log_sd": _adjustment(errors.log_sd[:, : for_sd.shape[1]], 1 / np.sqrt(2 * for_sd + 2)),
        }

    each = [of_dimension(fit) for fit in arrays.em.values()]
    return {
        name: Adjustment(
            corpus_error=_by_rater(
                arrays, [own[name].corpus_error for own in each], [UNKNOWN] * len(each)
            ),
            mode_width=_by_rater(arrays, [own[name].mode_width for own in each], [1.0] * len(each)),
        )
        for name in each[0]
    }
