"""The hierarchical HMM as a PyMC model. docs/model.md has its equations."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesord.dims import BLOCK, BY_RATER, DIMENSION, GROUP, MATRIX, MOVE, STATE
from bayesord.posterior.arrays import ModelArrays, RatingsModel
from bayesord.posterior.design import Design, Observations, TransitionArrays
from bayesord.posterior.distribution import HiddenMarkov
from bayesord.posterior.level_model import level_jitter, levels
from bayesord.posterior.parts import as_data, rows
from bayesord.priors import Prior

# How far a chain may start from EM's estimate, on the sampler's unconstrained scale.
JITTER = 0.3  # Wider than most posteriors, so that R-hat means something.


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
        narrow = level_jitter(self.design.levels)
        return {rv.name: narrow.get(rv.name, JITTER) for rv in self.free_RVs}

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


def _build(design: Design, priors: dict[str, Prior]) -> Any:
    """Add every variable to the current model. Returns each trace's transition matrix."""
    observations: Observations = as_data(design.observations)
    mean, sd = levels(design.levels, priors)
    transition = _transitions(design, observations, priors)
    logit = priors["initial_logit"].variable("initial_logit", (DIMENSION, STATE))
    initial = pt.special.softmax(logit, axis=-1)
    pm.Deterministic("initial", initial, dims=(DIMENSION, STATE))
    HiddenMarkov(
        "rating",
        mean=rows(mean, design.states)[observations.trace_rater],
        sd=rows(sd, design.states)[observations.trace_rater],
        transition=transition,
        initial=initial[observations.trace_dimension],
        rated=observations.rated,
        observed=observations.values,
    )
    return transition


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
    data: TransitionArrays = as_data(design.transitions)
    effects, members = {}, {}
    for name, arrays in design.effects.items():
        members[name], centring = as_data(arrays, f"{name}_")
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
    departure = pt.add(*(rows(effect, moves)[members[name]] for name, effect in effects.items()))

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
    return matrices(rows(by_group, moves)[group] + departure, states)
