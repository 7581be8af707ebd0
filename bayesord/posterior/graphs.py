"""Working out a PyTensor graph node by node, which needs no compiling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression
from pymc.pytensorf import constant_fold, find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MissingInputError
from pytensor.scalar import Cast, Second
from pytensor.tensor.random.op import RNGConsumerOp

from bayesord import collector


def performed(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """A node's outputs, by its Op's own Python code."""
    scalar_op = getattr(node.op, "scalar_op", None)
    # PyTensor would call Python for each element of these two.
    if isinstance(scalar_op, Cast):
        return [np.asarray(inputs[0]).astype(node.outputs[0].type.dtype)]
    if isinstance(scalar_op, Second):
        return [np.broadcast_to(inputs[1], np.broadcast_shapes(*map(np.shape, inputs)))]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, list(inputs), cells)
    return [cell[0] for cell in cells]


def walk(
    outputs: Sequence[Variable],
    known: dict[Variable, Any],
    apply: Callable[[Apply, list[Any]], Sequence[Any]] = performed,
) -> list[Any]:
    """The outputs, by calling `apply` on each node that leads there from what is `known`.

    Data have their present values. An Op that is made of other Ops is entered.
    """

    known = dict(known)

    def value_of(variable: Variable) -> Any:
        if variable in known:
            return known[variable]
        if isinstance(variable, Constant):
            return variable.data
        if isinstance(variable, SharedVariable):
            return variable.get_value(borrow=True)
        raise MissingInputError(f"{variable} has no value.")

    for node in toposort(outputs, blockers=list(known)):
        inputs = [value_of(variable) for variable in node.inputs]
        if isinstance(node.op, OpFromGraph) and not isinstance(node.op, RNGConsumerOp):
            inner = dict(zip(node.op.inner_inputs, inputs, strict=True))
            found: Sequence[Any] = walk(node.op.inner_outputs, inner, apply)
        else:
            found = apply(node, inputs)
        known.update(zip(node.outputs, found, strict=True))
    return [value_of(output) for output in outputs]


def initial_point(
    model: pm.Model, overrides: Mapping[str, np.ndarray] | None = None, seed: int = 0
) -> dict[Any, np.ndarray]:
    """What `model.initial_point` gives, by value variable. `overrides` are initial values."""
    tensors = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values
        | convert_str_to_rv_dict(model, dict(overrides or {})),
        return_transformed=True,
    )
    tensors = replace_rng_nodes(tensors)
    reseed_rngs(find_rng_nodes(tensors), seed)
    return dict(zip(model.value_vars, map(np.array, walk(tensors, {})), strict=True))


def plain_logp(model: pm.Model) -> Any:
    """`model.logp()` in a third of the time, where every variable has a density of its own.

    PyMC first rewrites the whole graph, in case a density must be derived from others.
    """
    terms = list(model.potentials)
    for variable in model.basic_RVs:
        value, parameters = model.rvs_to_values[variable], variable.owner.inputs
        if transform := model.rvs_to_transforms[variable]:
            terms.append(transform.log_jac_det(value, *parameters))
            value = transform.backward(value, *parameters)
        terms.append(pm.logp(variable, value))
    return model.replace_rvs_by_values([pt.add(*(term.sum() for term in terms))])[0]


@contextmanager
def building_graphs() -> Iterator[None]:
    """Without two things that each take a sixth of the time: PyTensor's notes of where each
    node was made, and the collector's scans of the new nodes."""
    with pytensor.config.change_flags(traceback__limit=0), collector.paused():
        yield


def present_shapes(tensors: Sequence[Any]) -> list[tuple[int | None, ...]]:
    """Shapes with the data as they are now; None for a length that cannot be known yet."""
    declared = [tensor.type.shape for tensor in tensors]
    if all(None not in shape for shape in declared):
        return declared
    shapes = constant_fold([tensor.shape for tensor in tensors], raise_not_constant=False)
    try:
        found = walk([pt.as_tensor(shape) for shape in shapes], {})
    except (MissingInputError, NotImplementedError):
        return declared
    return [tuple(map(int, shape)) for shape in found]
