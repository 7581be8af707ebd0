"""Raters' levels in the hierarchical HMM. docs/model.md has the equations."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.dims import BY_RATER, DIMENSION, GAP, SD, STATE
from bayesord.posterior.level_design import LevelArrays, LevelDesign, usual_gap
from bayesord.posterior.parts import as_data
from bayesord.priors import Prior

LEVEL_JITTER = 0.01  # More would start the levels that score the frames in other modes.


def level_jitter(design: LevelDesign) -> dict[str, float]:
    """How far from its start a chain may begin, for the variables that need less than usual."""
    scoring = ("seen_mean", "seen_log_sd") if design.adjust else ("centre", "log_gap", "log_sd")
    return dict.fromkeys(scoring, LEVEL_JITTER)


def levels(design: LevelDesign, priors: dict[str, Prior]) -> tuple[Any, Any]:
    """Each rater's means and SDs on the common scale, as the frames are scored with them."""
    states = design.states
    data: LevelArrays = as_data(design.arrays)
    # Gap g lifts every level above it, measured from the middle of the scale.
    steps = (np.arange(states) > np.arange(states - 1)[:, None]) * usual_gap(states)
    steps -= (steps[:, [(states - 1) // 2]] + steps[:, [states // 2]]) / 2

    def pooled(name: str, scale: str, *dims: str, shift: Any = 0) -> tuple[Any, Any]:
        typical = priors[f"population_{name}"].variable(f"population_{name}", (DIMENSION, *dims))
        spread = pt.shape_padright(priors[scale].variable(scale, (DIMENSION,)), 1 + len(dims))
        own = pm.Normal(name, typical[:, None] + shift, spread, dims=(*BY_RATER, *dims))
        return typical, own - shift

    def from_centre(log_gap: Any) -> Any:
        return (pt.exp(log_gap)[..., None] * steps).sum(-2)

    def with_pins(mean: Any) -> Any:
        return pt.where(data.pinned[:, None], data.mean_estimate, mean)

    typical_gap, log_gap = pooled("log_gap", "gap_scale", GAP)
    # What is sampled is the point of the scale that the data fix best, wherever the centre is.
    to_best_known = (data.precision_share * from_centre(log_gap)).sum(-1)
    typical_centre, centre = pooled("centre", "centre_scale", shift=to_best_known)
    _, log_sd = pooled("log_sd", "sd_scale", SD)
    middle = states // 2
    centre = pt.where(data.pinned[:, None, middle], data.mean_estimate[..., middle], centre)
    mean = with_pins(centre[..., None] + from_centre(log_gap))

    def spread_over_states(log_sd: Any) -> Any:
        fixed = data.pinned.all(1)[:, None, None]
        chosen = pt.where(fixed, data.log_sd_estimate, log_sd)
        return pt.exp(chosen[..., 0, None] if design.shared_sd else chosen) * np.ones(states)

    offset, gain = data.offset[..., None], data.gain[..., None]
    pm.Deterministic(
        "population_level",
        typical_centre[:, None] + from_centre(typical_gap),
        dims=(DIMENSION, STATE),
    )
    pm.Deterministic("level_mean", offset + gain * mean, dims=(*BY_RATER, STATE))
    pm.Deterministic("level_sd", gain * spread_over_states(log_sd), dims=(*BY_RATER, STATE))
    if not design.adjust:
        return mean, spread_over_states(log_sd)

    def as_seen(name: str, long_run: Any, estimate: Any, last: str) -> Any:
        """What these recordings happen to show of a long-run value, kept in EM's best mode."""
        adjustment = as_data(design.adjustments[name], f"{name}_")
        seen = pm.Normal(f"seen_{name}", long_run, adjustment.corpus_error, dims=(*BY_RATER, last))
        pm.Potential(f"{name}_mode", -0.5 * ((seen - estimate) / adjustment.mode_width) ** 2)
        return seen

    seen_mean = as_seen("mean", mean, data.mean_estimate, STATE)
    seen_log_sd = as_seen("log_sd", log_sd, data.log_sd_estimate, SD)
    return with_pins(seen_mean), spread_over_states(seen_log_sd)
