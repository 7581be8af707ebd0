"""The hierarchical HMM as a PyMC model. docs/model.md has its equations."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.dims import BLOCK, BY_RATER, DIMENSION, GAP, GROUP, MATRIX, MOVE, SD, STATE
from bayesord.posterior.arrays import ModelArrays, RatingsModel
from bayesord.posterior.design import Design, LevelArrays, Observations, TransitionArrays, usual_gap
from bayesord.posterior.distribution import HiddenMarkov
from bayesord.priors import Prior

# How far a chain may start from EM's estimate, on the sampler's unconstrained scale.
JITTER = 0.3  # Wider than most posteriors, so that R-hat means something.
LEVEL_JITTER = 0.01  # More would start the levels that score the frames in other modes.


class Options(NamedTuple):
    """The arguments of `build_model` that a fit records."""

    priors: dict[str, Prior]
    sd: str
    adjust: bool
    scaling: tuple[float, float] | None
    seed: int


class HierarchicalModel(RatingsModel):
    """What `build_model` returns. Its initial values are EM's estimates."""

    def __init__(self, arrays: ModelArrays, design: Design, options: Options) -> None:
        super().__init__(arrays, design.coords)
        self.design, self.options = design, options
        with self:
            self.trace_transition = _build(design, options.priors)
        self.own_names = frozenset(self.named_vars)
        self.start = self._valid_start()
        for name, value in self.start.items():
            self.set_initval(self[name], value)

    def _valid_start(self) -> dict[str, np.ndarray]:
        """The design's start, less what may lie outside a prior that the user chose."""
        start = {}
        for variable in self.free_RVs:
            value, transform = (
                self.design.start.get(variable.name),
                self.rvs_to_transforms[variable],
            )
            if value is None:
                continue
            if transform is None or (transform.name == "log" and (value > 0).all()):
                start[variable.name] = value
        return start

    @property
    def jitter(self) -> dict[str, float]:
        """For each free variable, how far from its start a chain may begin."""
        plain = ("centre", "log_gap", "log_sd")
        scoring = ("seen_mean", "seen_log_sd") if self.design.adjust else plain
        return {rv.name: LEVEL_JITTER if rv.name in scoring else JITTER for rv in self.free_RVs}

    @property
    def kept(self) -> list[str]:
        """The variables that `fit_posterior` keeps: the reported ones and every hyperparameter."""
        names = [*(variable.name for variable in self.deterministics), *self.options.priors]
        return [name for name in dict.fromkeys(names) if name in self.own_names]

    @property
    def additions(self) -> tuple[str, ...]:
        """The names of the variables and potentials that the user has added."""
        terms = (*self.basic_RVs, *self.deterministics, *self.potentials)
        return tuple(term.name for term in terms if term.name not in self.own_names)


def _as_data(arrays: Any, prefix: str = "") -> Any:
    """The same named tuple, with each array a pm.Data of the current model."""
    fields = arrays._asdict().items()
    return arrays._make(pm.Data(f"{prefix}{name}", array) for name, array in fields)


def _build(design: Design, priors: dict[str, Prior]) -> Any:
    """Add every variable to the current model. Returns each trace's transition matrix."""
    observations: Observations = _as_data(design.observations)
    mean, sd = _levels(design, priors)
    transition = _transitions(design, observations, priors)
    logit = priors["initial_logit"].variable("initial_logit", (DIMENSION, STATE))
    initial = pt.special.softmax(logit, axis=-1)
    pm.Deterministic("initial", initial, dims=(DIMENSION, STATE))
    HiddenMarkov(
        "rating",
        mean=_rows(mean, design.states)[observations.trace_rater],
        sd=_rows(sd, design.states)[observations.trace_rater],
        transition=transition,
        initial=initial[observations.trace_dimension],
        rated=observations.rated,
        observed=observations.values,
    )
    return transition


def _rows(array: Any, width: int) -> Any:
    """(dimension, member, width) as one row for each dimension and member."""
    return array.reshape((-1, width))


def _levels(design: Design, priors: dict[str, Prior]) -> tuple[Any, Any]:
    """Each rater's means and SDs on the common scale, as the frames are scored with them."""
    states = design.states
    data: LevelArrays = _as_data(design.levels)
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
        adjustment = _as_data(design.adjustments[name], f"{name}_")
        seen = pm.Normal(f"seen_{name}", long_run, adjustment.corpus_error, dims=(*BY_RATER, last))
        pm.Potential(f"{name}_mode", -0.5 * ((seen - estimate) / adjustment.mode_width) ** 2)
        return seen

    seen_mean = as_seen("mean", mean, data.mean_estimate, STATE)
    seen_log_sd = as_seen("log_sd", log_sd, data.log_sd_estimate, SD)
    return with_pins(seen_mean), spread_over_states(seen_log_sd)


def matrices(logits: Any, states: int) -> Any:
    """Transition matrices from the log odds of each move against staying, on the last axis."""
    moves = states * (states - 1)
    odds = pt.concatenate([pt.exp(logits), pt.ones_like(logits[..., :1])], axis=-1)
    source = np.full((states, states), moves)
    source[~np.eye(states, dtype=bool)] = np.arange(moves)
    odds = odds[..., source]
    return odds / odds.sum(-1, keepdims=True)


def _with_fresh_means(effect: Any, scale: Any, data: TransitionArrays) -> Any:
    """The same normal effects, with each block's mean drawn as a variable of its own.

    The data say nothing about that mean, and moving it would take all the effects at once.
    """
    block, size = data.block_of, data.block_size[:, None]
    fresh = pm.Normal("block_raw", dims=(DIMENSION, BLOCK, MOVE)) * scale / pt.sqrt(size)
    mean = pt.zeros_like(fresh)[:, block].inc(effect) / size
    return effect + (fresh - mean)[:, block]


def _transitions(design: Design, observations: Observations, priors: dict[str, Prior]) -> Any:
    """Each trace's matrix: logits of population + group + rater + recording (+ turn)."""
    states, moves = design.states, design.states * (design.states - 1)
    data: TransitionArrays = _as_data(design.transitions)
    effects, members = {}, {}
    for name, arrays in design.effects.items():
        members[name], centring = _as_data(arrays, f"{name}_")
        scale = priors[f"{name}_scale"].variable(f"{name}_scale", (DIMENSION,))
        if priors[f"{name}_scale"].parameters == {"value": 0}:
            effects[name] = pt.zeros_like(centring)
            continue
        log_scale = pt.log(scale)[:, None, None]
        # Normal(0, scale) either way: centred where the data are strong, and not where weak.
        raw = pm.Normal(
            f"{name}_raw", 0, pt.exp(centring * log_scale), dims=(DIMENSION, name, MOVE)
        )
        effects[name] = raw * pt.exp((1 - centring) * log_scale)
        if name == "recording":
            effects[name] = _with_fresh_means(effects[name], pt.exp(log_scale), data)
    departure = pt.add(*(_rows(effect, moves)[members[name]] for name, effect in effects.items()))

    # The data fix a group's logits plus its traces' mean departure, so that sum is what is sampled.
    group = observations.trace_group
    dimensions, groups = data.group_share.shape[0], data.group_share.shape[1]
    mean_departure = pt.zeros((dimensions * groups, moves))[group].inc(
        data.trace_weight * departure
    )
    mean_departure = mean_departure.reshape((dimensions, groups, moves))
    population = priors["population_logit"].variable("population_logit", (DIMENSION, MOVE))
    spread = priors["group_scale"].variable("group_scale", (DIMENSION,))[:, None, None]
    baseline = pm.Normal(
        "group_baseline",
        population[:, None] + mean_departure,
        spread,
        dims=(DIMENSION, GROUP, MOVE),
    )
    by_group = data.usual_logit + baseline - mean_departure

    typical = (data.group_share[..., None] * by_group).sum(1)
    pm.Deterministic("population_transition", matrices(typical, states), dims=(DIMENSION, *MATRIX))
    pm.Deterministic(
        "group_transition", matrices(by_group, states), dims=(DIMENSION, GROUP, *MATRIX)
    )
    pm.Deterministic(
        "transition",
        matrices(typical[:, None] + effects["rater"], states),
        dims=(*BY_RATER, *MATRIX),
    )
    return matrices(_rows(by_group, moves)[group] + departure, states)
