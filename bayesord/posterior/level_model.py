"""Raters' levels in the hierarchical HMM. docs/model.md has the equations."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.dims import BY_RATER, DIMENSION, GAP, SD, STATE
from bayesord.posterior.level_design import Adjustment, LevelArrays, LevelDesign, usual_gap
from bayesord.posterior.parts import as_data
from bayesord.priors import Prior

LEVEL_JITTER = 0.01  # More would start the levels that score the frames in other modes.


def level_jitter(design: LevelDesign) -> dict[str, float]:
    """How far from its start a chain may begin, for the variables that need less than usual."""
    return {} if design.adjust else dict.fromkeys(("centre", "log_gap", "log_sd"), LEVEL_JITTER)


def levels(design: LevelDesign, priors: dict[str, Prior]) -> tuple[Any, Any]:
    """Each rater's means and SDs on the common scale, as the frames are scored with them."""
    states = design.states
    data: LevelArrays = as_data(design.arrays)
    # Gap g lifts every level above it, measured from the middle of the scale.
    steps = (np.arange(states) > np.arange(states - 1)[:, None]) * usual_gap(states)
    steps -= (steps[:, [(states - 1) // 2]] + steps[:, [states // 2]]) / 2

    def pooled(name: str, scale: str, *dims: str, shift: Any = None) -> tuple[Any, Any]:
        """The population's value and each rater's. Both are sampled with `shift` added."""
        label, axes = f"population_{name}", (DIMENSION, *dims)
        if shift is not None and design.adjust:
            typical = priors[label].shifted(label, axes, shift.mean(1))
        else:
            typical = priors[label].variable(label, axes)
        shift = 0 if shift is None else shift
        spread = pt.shape_padright(priors[scale].variable(scale, (DIMENSION,)), 1 + len(dims))
        # The same normal either way: a value that the data hardly fix moves with the population's.
        expected = typical[:, None] + shift
        following = pm.Data(f"{name}_following", design.following[name]) * expected
        own = pm.Normal(name, expected - following, spread, dims=(*BY_RATER, *dims))
        return typical, own + following - shift

    def from_centre(log_gap: Any) -> Any:
        return (pt.exp(log_gap)[..., None] * steps).sum(-2)

    def placed(centre: Any, log_gap: Any, estimate: Any, pinned: Any) -> Any:
        middle = states // 2
        centre = pt.where(pinned[..., middle], estimate[..., middle], centre)
        return pt.where(pinned, estimate, centre[..., None] + from_centre(log_gap))

    def spread_over_states(log_sd: Any) -> Any:
        return pt.exp(log_sd[..., 0, None] if design.shared_sd else log_sd) * np.ones(states)

    adjustment: Adjustment | None = design.adjustment and as_data(design.adjustment)
    centre_error, gap_error = _shared_errors(adjustment, states) if adjustment else (0, 0)
    typical_gap, log_gap = pooled("log_gap", "gap_scale", GAP, shift=gap_error)
    shown_steps = from_centre(log_gap + gap_error)
    # What is sampled is the point of the scale that the data fix best, wherever the centre is.
    to_best_known = (data.precision_share * shown_steps).sum(-1)
    typical_centre, centre = pooled("centre", "centre_scale", shift=to_best_known + centre_error)
    _, log_sd = pooled("log_sd", "sd_scale", SD)
    mean = placed(centre, log_gap, data.mean_estimate, data.pinned[:, None])
    sd = spread_over_states(
        pt.where(data.pinned.all(1)[:, None, None], data.log_sd_estimate, log_sd)
    )
    typical = placed(typical_centre, typical_gap, data.typical_estimate, data.pinned)
    typical = data.typical_offset[:, None] + data.typical_gain[:, None] * typical

    offset, gain = data.offset[..., None], data.gain[..., None]
    reported = offset + gain * mean
    if adjustment:
        shown = placed(
            centre + centre_error, log_gap + gap_error, data.mean_estimate, data.pinned[:, None]
        )
        _observe_estimates(shown, log_sd, data, adjustment)
        reported = pt.where(adjustment.spare[:, None], offset + gain * data.mean_estimate, reported)
        reported = _within(reported, adjustment.lowest, adjustment.highest)
        typical = _within(typical, adjustment.lowest.min(1), adjustment.highest.max(1))
    pm.Deterministic("population_level", typical, dims=(DIMENSION, STATE))
    pm.Deterministic("level_mean", reported, dims=(*BY_RATER, STATE))
    pm.Deterministic("level_sd", gain * sd, dims=(*BY_RATER, STATE))
    if not adjustment:
        return mean, sd
    # The model replaces these by the levels' posterior mode, once it can work that out.
    scoring_mean = pm.Data("scoring_mean", design.arrays.mean_estimate)
    scoring_log_sd = pm.Data("scoring_log_sd", design.arrays.log_sd_estimate)
    return scoring_mean, spread_over_states(scoring_log_sd)


def _shared_errors(adjustment: Adjustment, states: int) -> tuple[Any, Any]:
    """How far these recordings put every rater's centre and log gaps from their long-run values."""
    error = pm.Normal("shared_raw", dims=(DIMENSION, STATE)) * adjustment.shared_error
    centre = (error[:, (states - 1) // 2] + error[:, states // 2]) / 2
    return centre[:, None], ((error[:, 1:] - error[:, :-1]) / adjustment.typical_gap)[:, None]


def _within(level: Any, lowest: Any, highest: Any) -> Any:
    return pt.minimum(pt.maximum(level, lowest), highest)


def _observe_estimates(mean: Any, log_sd: Any, data: LevelArrays, adjustment: Adjustment) -> None:
    """The levels' likelihood: EM's estimates stray from them by the errors that refits show."""
    misses = {
        "mean": (data.mean_estimate - mean) / adjustment.own_error,
        "log_sd": (data.log_sd_estimate - log_sd) / adjustment.log_sd_error,
    }
    for name, miss in misses.items():
        pm.Potential(f"{name}_likelihood", -0.5 * miss**2)
