"""The model compiled as plain functions of its variables and data, for nutpie's threads.

nutpie's own wrappers for a PyMC model are rebuilt in every process, which takes longer than
sampling a small corpus. These functions come from PyTensor's disk cache, release the GIL,
and are reused for any data with the same structure.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph.replace import graph_replace
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.linker import NumbaLinker

from bayesord.posterior.distribution import terms_of
from bayesord.posterior.model import HierarchicalModel
from bayesord.posterior.op import log_likelihood


class _ThreadedLinker(NumbaLinker):
    def jit_compile(self, fn_and_cache: Any) -> Any:
        function, key = fn_and_cache
        return numba_njit(function.py_func, final_function=True, cache=key is not None, nogil=True)


class Compiled(NamedTuple):
    """Both functions take the value variables, then the arrays that `arguments` lists."""

    logp_and_gradient: Callable[..., tuple]
    results: Callable[..., tuple]  # the kept variables, then log-likelihoods and traces' matrices


_cache: dict[str, Compiled] = {}


def _shared(model: pm.Model) -> list[Any]:
    return [*model.data_vars, *model.dim_lengths.values()]


def arguments(model: pm.Model) -> list[np.ndarray]:
    return [np.array(variable.get_value(borrow=True), order="C") for variable in _shared(model)]


def compiled(model: HierarchicalModel) -> Compiled:
    key = model.structure
    if key not in _cache:
        logp = model.logp()
        slopes: Any = pytensor.grad(logp, model.value_vars)
        gradient = pytensor.tensor.concatenate([slope.ravel() for slope in slopes])
        results = model.replace_rvs_by_values(
            [*(model[name] for name in model.kept), *_by_trace(model, model.design.states)]
        )
        _cache[key] = Compiled(_function(model, [logp, gradient]), _function(model, results))
    return _cache[key]


def _by_trace(model: pm.Model, states: int) -> list[Any]:
    """The plain log-likelihood at the reported levels, in the ratings' units; and each matrix."""
    terms, rater = terms_of(model, model["rating"]), model["trace_rater"]
    transition, initial, rated = terms.transition, terms.initial, terms.rated
    offset, gain = (model[name].ravel()[rater, None] for name in ("offset", "gain"))
    mean, sd = (model[name].reshape((-1, states))[rater] for name in ("level_mean", "level_sd"))
    values = offset + gain * model["values"]
    return [log_likelihood(states, values, rated, mean, sd, transition, initial), transition]


def _function(model: pm.Model, outputs: list[Any]) -> Callable[..., tuple]:
    plain = {variable: variable.type() for variable in _shared(model)}
    outputs = graph_replace(outputs, plain, strict=False)
    mode = Mode(_ThreadedLinker(), NUMBA.provided_optimizer)
    # Parameters are valid by construction, so PyMC may drop its checks of them.
    with pm.Model(check_bounds=False, model=None):
        function = pm.pytensorf.compile(
            [*model.value_vars, *plain.values()], outputs, mode=mode, on_unused_input="ignore"
        )
    return function.vm.jit_fn
