"""The arrays that the hierarchical model is built on, and a point to start from.

Arrays for each trace are in the order of `ModelArrays`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesord import dims
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.level_design import LevelDesign
from bayesord.posterior.parts import Start
from bayesord.posterior.transition_design import TransitionDesign
from bayesord.priors import Prior
from bayesord.study.covariates import Steps
from bayesord.study.matrix import DesignMatrix, Request


class Observations(NamedTuple):
    values: Any  # (traces, time) on the common scale, with spikes pulled in as for EM
    rated: Any
    trace_dimension: Any  # (traces,)
    trace_rater: Any  # (traces,) positions among (dimension, rater) pairs, flattened


@dataclass(frozen=True, kw_only=True)
class Design:
    coords: dict[str, Any]
    observations: Observations
    levels: LevelDesign
    transitions: TransitionDesign
    start: Start

    @property
    def states(self) -> int:
        return len(self.coords[dims.STATE])

    @classmethod
    def of(
        cls, arrays: ModelArrays, asked: Request, priors: dict[str, Prior], adjust: bool, seed: int
    ) -> Self:
        steps = Steps(arrays.traces, arrays.time, arrays.rated, arrays.step)
        groups = arrays.members[dims.GROUP][arrays.order] if arrays.groups else None
        transitions = TransitionDesign.of(arrays, DesignMatrix.of(asked, steps, groups), priors)
        levels = LevelDesign.of(arrays, adjust, seed)
        values = np.concatenate([fit.data.traces.values for fit in arrays.em.values()])
        observations = Observations(
            values=np.nan_to_num(arrays.padded(values)),
            rated=arrays.rated,
            trace_dimension=arrays.dimension,
            trace_rater=arrays.dimension * len(arrays.coords[dims.RATER]) + arrays.rater,
        )
        return cls(
            coords=arrays.coords | levels.coords | transitions.coords,
            observations=observations,
            levels=levels,
            transitions=transitions,
            start=levels.start | transitions.start,
        )
