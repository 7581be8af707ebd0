"""The hierarchical HMM as a PyMC model. docs/model.md has its equations."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.posterior.design import Design, usual_gap
from bayesord.posterior.distribution import HiddenMarkov
from bayesord.posterior.priors import Prior

BY_RATER = ("dimension", "rater")
MATRIX = ("from_state", "to_state")

type Variables = dict[str, Any]


def hierarchical_model(design: Design, priors: dict[str, Prior]) -> pm.Model:
    states = list(range(design.states))
    coords = design.coords | {
        "from_state": states,
        "to_state": states,
        "gap": states[:-1],
        "sd": [0] if design.shared_sd else states,
        "move": [f"{i} to {j}" for i in states for j in states if i != j],
        "trace": design.order,
    }
    with pm.Model(coords=coords) as model:
        for name, array in design.data.items():
            pm.Data(name, array)
        data = {name: model[name] for name in design.data}
        mean, sd = _levels(design, data, priors)
        transition = _transitions(design, data, priors)
        initial = pt.special.softmax(
            priors["initial_logit"].variable("initial_logit", ("dimension", "state")), axis=-1
        )
        pm.Deterministic("initial", initial, dims=("dimension", "state"))
        rater = data["trace_rater"]
        HiddenMarkov(
            "rating",
            _rows(mean, design.states)[rater],
            _rows(sd, design.states)[rater],
            transition,
            initial[data["trace_dimension"]],
            data["rated"],
            observed=data["values"],
        )
    return model


def _rows(array: Any, width: int) -> Any:
    """(dimension, member, width) as one row for each dimension and member."""
    return array.reshape((-1, width))


def _levels(design: Design, data: Variables, priors: dict[str, Prior]) -> tuple[Any, Any]:
    """Each rater's means and SDs on the common scale, as the frames are scored with them."""
    states = design.states
    # Gap g lifts every level above it, measured from the middle of the scale.
    steps = (np.arange(states) > np.arange(states - 1)[:, None]) * usual_gap(states)
    steps -= (steps[:, [(states - 1) // 2]] + steps[:, [states // 2]]) / 2

    def pooled(name: str, scale: str, *dims: str, shift: Any = 0) -> tuple[Any, Any]:
        typical = priors[f"population_{name}"].variable(f"population_{name}", ("dimension", *dims))
        spread = pt.shape_padright(priors[scale].variable(scale, ("dimension",)), 1 + len(dims))
        own = pm.Normal(name, typical[:, None] + shift, spread, dims=(*BY_RATER, *dims))
        return typical, own - shift

    def from_centre(log_gap: Any) -> Any:
        return (pt.exp(log_gap)[..., None] * steps).sum(-2)

    def with_pins(mean: Any) -> Any:
        return pt.where(data["pinned"][:, None], data["mean_estimate"], mean)

    typical_gap, log_gap = pooled("log_gap", "gap_scale", "gap")
    # What is sampled is the point of the scale that the data fix best, wherever the centre is.
    to_firmest = (data["firmness"] * from_centre(log_gap)).sum(-1)
    typical_centre, centre = pooled("centre", "centre_scale", shift=to_firmest)
    _, log_sd = pooled("log_sd", "sd_scale", "sd")
    middle = states // 2
    centre = pt.where(data["pinned"][:, None, middle], data["mean_estimate"][..., middle], centre)
    mean = with_pins(centre[..., None] + from_centre(log_gap))

    def spread_over_states(log_sd: Any) -> Any:
        fixed = data["pinned"].all(1)[:, None, None]
        chosen = pt.where(fixed, data["log_sd_estimate"], log_sd)
        return pt.exp(chosen[..., 0, None] if design.shared_sd else chosen) * np.ones(states)

    offset, gain = data["offset"][..., None], data["gain"][..., None]
    pm.Deterministic(
        "population_level",
        typical_centre[:, None] + from_centre(typical_gap),
        dims=("dimension", "state"),
    )
    pm.Deterministic("level_mean", offset + gain * mean, dims=(*BY_RATER, "state"))
    pm.Deterministic("level_sd", gain * spread_over_states(log_sd), dims=(*BY_RATER, "state"))
    if not design.adjust:
        return mean, spread_over_states(log_sd)

    def as_seen(name: str, long_run: Any, last: str) -> Any:
        """What these recordings happen to show of a long-run value, kept in EM's best mode."""
        seen = pm.Normal(f"seen_{name}", long_run, data[f"{name}_wobble"], dims=(*BY_RATER, last))
        pm.Potential(
            f"{name}_mode", -0.5 * ((seen - data[f"{name}_estimate"]) / data[f"{name}_tether"]) ** 2
        )
        return seen

    return with_pins(as_seen("mean", mean, "state")), spread_over_states(
        as_seen("log_sd", log_sd, "sd")
    )


def matrices(logits: Any, states: int) -> Any:
    """Transition matrices from the log odds of each move against staying, on the last axis."""
    moves = states * (states - 1)
    odds = pt.concatenate([pt.exp(logits), pt.ones_like(logits[..., :1])], axis=-1)
    source = np.full((states, states), moves)
    source[~np.eye(states, dtype=bool)] = np.arange(moves)
    odds = odds[..., source]
    return odds / odds.sum(-1, keepdims=True)


def _with_fresh_means(effect: Any, scale: Any, data: Variables) -> Any:
    """The same normal effects, with each block's mean drawn as a variable of its own.

    The data say nothing about that mean, and moving it would take all the effects at once.
    """
    block, size = data["block_of"], data["block_size"][:, None]
    fresh = pm.Normal("block_raw", dims=("dimension", "block", "move")) * scale / pt.sqrt(size)
    mean = pt.zeros_like(fresh)[:, block].inc(effect) / size
    return effect + (fresh - mean)[:, block]


def _transitions(design: Design, data: Variables, priors: dict[str, Prior]) -> Any:
    """Each trace's matrix: logits of population + group + rater + recording (+ turn)."""
    states, moves = design.states, design.states * (design.states - 1)
    effects = {}
    for name in design.effects:
        scale = priors[f"{name}_scale"].variable(f"{name}_scale", ("dimension",))
        if priors[f"{name}_scale"].parameters == {"value": 0}:
            effects[name] = pt.zeros_like(data[f"{name}_centring"])
            continue
        log_scale = pt.log(scale)[:, None, None]
        # Normal(0, scale) either way: centred where the data are strong, and not where weak.
        centring = data[f"{name}_centring"]
        raw = pm.Normal(
            f"{name}_raw", 0, pt.exp(centring * log_scale), dims=("dimension", name, "move")
        )
        effects[name] = raw * pt.exp((1 - centring) * log_scale)
        if name == "recording":
            effects[name] = _with_fresh_means(effects[name], pt.exp(log_scale), data)
    departure = pt.add(
        *(_rows(effect, moves)[data[f"trace_{name}"]] for name, effect in effects.items())
    )

    # The data fix a group's logits plus its traces' mean departure, so that sum is what is sampled.
    group = data["trace_group"]
    dimensions, groups = data["group_share"].shape[0], data["group_share"].shape[1]
    swept = pt.zeros((dimensions * groups, moves))[group].inc(data["trace_weight"] * departure)
    swept = swept.reshape((dimensions, groups, moves))
    population = priors["population_logit"].variable("population_logit", ("dimension", "move"))
    spread = priors["group_scale"].variable("group_scale", ("dimension",))[:, None, None]
    baseline = pm.Normal(
        "group_baseline", population[:, None] + swept, spread, dims=("dimension", "group", "move")
    )
    by_group = data["usual_logit"] + baseline - swept

    typical = (data["group_share"][..., None] * by_group).sum(1)
    pm.Deterministic(
        "population_transition", matrices(typical, states), dims=("dimension", *MATRIX)
    )
    pm.Deterministic(
        "group_transition", matrices(by_group, states), dims=("dimension", "group", *MATRIX)
    )
    pm.Deterministic(
        "transition",
        matrices(typical[:, None] + effects["rater"], states),
        dims=(*BY_RATER, *MATRIX),
    )
    return matrices(_rows(by_group, moves)[group] + departure, states)
