"""The hierarchical HMM as a PyMC model. docs/model.md has its equations."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import helmert

from bayesord.dims import DIMENSION, STATE
from bayesord.posterior.arrays import ModelArrays, RatingsModel
from bayesord.posterior.design import Design, Observations
from bayesord.posterior.distribution import HiddenMarkov
from bayesord.posterior.graphs import building_graphs
from bayesord.posterior.level_model import level_jitter, levels
from bayesord.posterior.parts import as_data, rows
from bayesord.posterior.solutions import fix_scoring_levels
from bayesord.posterior.transition_model import in_time, matrices, transitions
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
        with self, building_graphs():
            mean, sd = levels(design.levels, options.priors)
            self.solutions = fix_scoring_levels(self, design.levels, self._valid_start())
            self.trace_transition = _build(design, options.priors, mean, sd)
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


def _initial_logit(prior: Prior, states: int) -> Any:
    """The data fix the logits' differences and never their sum, so the sampler is given those as
    its axes. Turning the axes leaves independent normals as they are."""
    name, axes = "initial_logit", (DIMENSION, STATE)
    if prior.distribution != "Normal":
        return prior.variable(name, axes)
    raw = Prior("Normal", **prior.parameters | {"mu": 0}).variable(f"{name}_raw", axes)
    logit = prior.parameters.get("mu", 0) + raw @ helmert(states, full=True)
    return pm.Deterministic(name, logit, dims=axes)


def _build(design: Design, priors: dict[str, Prior], mean: Any, sd: Any) -> Any:
    """Add all but the levels to the current model. Returns each trace's typical matrix."""
    observations: Observations = as_data(design.observations)
    by_trace = transitions(design.transitions, priors)
    initial = pt.special.softmax(_initial_logit(priors["initial_logit"], design.states), axis=-1)
    pm.Deterministic("initial", initial, dims=(DIMENSION, STATE))
    HiddenMarkov(
        "rating",
        mean=rows(mean, design.states)[observations.trace_rater],
        sd=rows(sd, design.states)[observations.trace_rater],
        transition=matrices(by_trace.logit, design.states),
        initial=initial[observations.trace_dimension],
        rated=observations.rated,
        observed=observations.values,
        **in_time(design.transitions, by_trace.slopes),
    )
    return matrices(by_trace.typical_logit, design.states)
