"""A Gaussian hidden Markov model with its states integrated out, as a PyMC distribution."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor.random.op import RandomVariable

from bayesord import hmm
from bayesord.posterior.op import log_likelihood

CORE_AXES = (1, 1, 2, 1, 1)  # Of mean, sd, transition, initial and rated.


class HiddenMarkovRV(RandomVariable):
    name = "hidden_markov"
    signature = "(k),(k),(k,k),(k),(t)->(t)"
    dtype = "floatX"
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *arrays, size = arguments
        pairs = list(zip(arrays, CORE_AXES, strict=True))
        if size is None:
            size = np.broadcast_shapes(*(array.shape[:-axes] for array, axes in pairs))
        *rows, rated = (
            np.broadcast_to(array, (*size, *array.shape[-axes:])).reshape(-1, *array.shape[-axes:])
            for array, axes in pairs
        )
        _, values = hmm.draw_traces(np.full(len(rated), rated.shape[1]), hmm.Parameters(*rows), rng)
        return values.reshape(*size, -1)


class HiddenMarkov(pm.Continuous):
    """Traces of shape (..., time) from a Gaussian HMM; the log-probability is for each trace.

    Args:
        mean: (..., states).
        sd: (..., states), or anything that broadcasts to `mean`.
        transition: (..., states, states), with rows that sum to 1.
        initial: (..., states); uniform by default.
        rated: (..., time), False for gaps and for padding after a short trace. PyMC would
            impute NaN, so put any number there.
    """

    rv_op = HiddenMarkovRV()

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 5 and "rated" not in kwargs and kwargs.get("observed") is not None:
            kwargs["rated"] = pt.ones(pt.as_tensor(kwargs["observed"]).shape, "bool")
        return super().__new__(cls, name, *args, **kwargs)

    @classmethod
    def dist(
        cls,
        mean: Any,
        sd: Any,
        transition: Any,
        initial: Any = None,
        rated: Any = None,
        **kwargs: Any,
    ) -> Any:
        if rated is None:
            raise ValueError("HiddenMarkov needs `rated` or `observed` to know the traces' length.")
        mean, sd, transition = map(pt.as_tensor, (mean, sd, transition))
        # The kernel is compiled for a number of states, so that must be known now.
        known = [n for n in (mean.type.shape[-1], *transition.type.shape[-2:]) if n]
        states = known[0] if known else int(mean.shape[-1].eval(mode="FAST_COMPILE"))
        mean = pt.specify_shape(mean, (*[None] * (mean.ndim - 1), states))
        initial = np.full(states, 1 / states) if initial is None else initial
        return super().dist(
            [mean, sd * np.ones(states), transition, initial, pt.as_tensor(rated).astype("bool")],
            **kwargs,
        )

    def support_point(rv: Any, size: Any, mean: Any, *_: Any) -> Any:
        return pt.zeros_like(rv) + mean.mean(-1, keepdims=True)

    def logp(value: Any, mean: Any, sd: Any, transition: Any, initial: Any, rated: Any) -> Any:
        def by_trace(array: Any, axes: int) -> Any:
            core = [array.shape[axis] for axis in range(-axes, 0)]
            if value.ndim == 2 and array.ndim == axes + 1 and not array.type.broadcastable[0]:
                return array
            return pt.broadcast_to(array, (*batch, *core)).reshape((-1, *core))

        batch = [value.shape[axis] for axis in range(value.ndim - 1)]
        *parameters, mask = map(by_trace, (mean, sd, transition, initial, rated), CORE_AXES)
        each_trace = log_likelihood(mean.type.shape[-1], by_trace(value, 1), mask, *parameters)
        return check_parameters(
            each_trace if value.ndim == 2 else each_trace.reshape(batch, ndim=len(batch)),
            sd > 0,
            transition >= 0,
            initial >= 0,
            abs(transition.sum(-1) - 1) < 1e-6,
            abs(initial.sum(-1) - 1) < 1e-6,
            msg="sd > 0, and initial and the rows of transition are probabilities",
        )
