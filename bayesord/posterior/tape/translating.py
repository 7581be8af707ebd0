"""Each kind of PyTensor node, as arithmetic on addresses."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayesord.hmm.prepared import prepare
from bayesord.posterior.graphs import performed, walk
from bayesord.posterior.op import Inputs, MarginalLikelihood
from bayesord.posterior.tape.calls import InPython, hidden_markov, is_numeric
from bayesord.posterior.tape.machine import Code
from bayesord.posterior.tape.running import Tape
from bayesord.posterior.tape.writing import ZERO, Writer, run_of

LONGEST_FOLD = 64  # A maximum or product takes an instruction for each term, up to this many.
MOST_PRODUCTS = 5_000_000  # In a matrix product. Past this, BLAS is worth the call to Python.
MOST_PREPARED = 4_000_000  # Numbers of evidence, 32 MB. Each chain has a copy of them.
SAME_ORDER = (
    Reshape, SpecifyShape, JoinDims, SplitDims, TypeCastingOp, DeepCopyOp,
    basic.ScalarFromTensor, basic.TensorFromScalar,
)  # fmt: skip
SELECTING = DimShuffle, subtensor.Subtensor, subtensor.AdvancedSubtensor, basic.Split


class Varying(NamedTuple):
    """A value that depends on the inputs. Any other is worked out at once."""

    addresses: np.ndarray
    example: Any


def record(
    inputs: dict[Variable, np.ndarray], outputs: Sequence[Variable], check_bounds: bool = True
) -> Tape:
    """A tape for the present data, and for inputs of the same shapes as these examples.

    With `check_bounds`, invalid parameters give a log-probability of minus infinity.
    """
    writer, known = Writer(), {}
    size = sum(np.size(example) for example in inputs.values())
    first = start = writer.block(size)
    for variable, example in inputs.items():
        known[variable] = Varying(run_of(start, np.shape(example)), np.asarray(example))
        start += np.size(example)
    translator = _Translator(writer, check_bounds)
    found = walk(outputs, known, translator.translate)
    return Tape(writer, run_of(first, (size,)), [*map(translator.addresses, found)])


def _formulas(each: Callable[..., np.ndarray]) -> dict[type, Callable[..., np.ndarray]]:
    """PyTensor's scalar Ops in the machine's terms. True is 1 and False is 0."""
    add, subtract, multiply, divide, if_above, exp, log, sqrt, log1p, expm1, power = (
        partial(each, code) for code in Code if code <= Code.POWER
    )

    def larger(a: Any, b: Any) -> np.ndarray:
        return if_above(b, a, b, a)

    def size(a: Any) -> np.ndarray:
        return larger(a, subtract(0.0, a))

    return {
        ps.Add: lambda *terms: reduce(add, terms),
        ps.Mul: lambda *factors: reduce(multiply, factors),
        ps.Sub: subtract,
        ps.TrueDiv: divide,
        ps.Neg: partial(subtract, 0.0),
        ps.Reciprocal: partial(divide, 1.0),
        ps.Sqr: lambda a: multiply(a, a),
        ps.Sqrt: sqrt,
        ps.Pow: power,
        ps.Exp: exp,
        ps.Expm1: expm1,
        ps.Log: log,
        ps.Log1p: log1p,
        ps.Sigmoid: lambda a: divide(1.0, add(1.0, exp(subtract(0.0, a)))),
        ps.Softplus: lambda a: add(larger(a, 0.0), log1p(exp(subtract(0.0, size(a))))),
        ps.Abs: size,
        ps.Sign: lambda a: if_above(a, 0.0, 1.0, if_above(0.0, a, -1.0, 0.0)),
        ps.Maximum: larger,
        ps.Minimum: lambda a, b: if_above(a, b, b, a),
        ps.Clip: lambda a, low, high: if_above(a, high, high, larger(a, low)),
        ps.GT: lambda a, b: if_above(a, b, 1.0, 0.0),
        ps.LT: lambda a, b: if_above(b, a, 1.0, 0.0),
        ps.GE: lambda a, b: if_above(b, a, 0.0, 1.0),
        ps.LE: lambda a, b: if_above(a, b, 0.0, 1.0),
        ps.EQ: lambda a, b: if_above(a, b, 0.0, if_above(b, a, 0.0, 1.0)),
        ps.NEQ: lambda a, b: if_above(a, b, 1.0, if_above(b, a, 1.0, 0.0)),
        ps.IsInf: lambda a: if_above(size(a), float(np.finfo(float).max), 1.0, 0.0),
        ps.Switch: lambda test, a, b: if_above(multiply(test, test), 0.0, a, b),
        ps.Identity: lambda a: a,
    }


class _Translator:
    def __init__(self, writer: Writer, check_bounds: bool) -> None:
        self.writer, self.check_bounds = writer, check_bounds
        self.formulas = _formulas(writer.each)

    def addresses(self, value: Any) -> np.ndarray:
        return value.addresses if isinstance(value, Varying) else self.writer.constant(value)

    def translate(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op = node.op
        varying = [index for index, value in enumerate(inputs) if isinstance(value, Varying)]
        examples = [value.example if isinstance(value, Varying) else value for value in inputs]
        if isinstance(op, CheckParameterValue):
            return [self._checked(inputs[0], examples[0], inputs[1:])]
        outputs = performed(node, examples)
        shape_only = isinstance(getattr(op, "scalar_op", None), ps.Second) and varying == [0]
        if not varying or shape_only or isinstance(op, Shape | Shape_i):
            return outputs
        numeric = list(filter(is_numeric, outputs))
        if not any(map(np.size, numeric)):
            return outputs
        shapes = [np.shape(output) for output in numeric]
        found = self._natively(node, inputs, varying, shapes)
        if found is None:
            arguments = [inputs[index].addresses for index in varying]
            found = self.writer.call(InPython(node, examples, varying, numeric), arguments, shapes)
        results = iter(found if isinstance(found, list) else [found])
        return [
            Varying(np.asarray(next(results)), output) if is_numeric(output) else output
            for output in outputs
        ]

    def _checked(self, value: Any, example: Any, conditions: list[Any]) -> Any:
        if not self.check_bounds:
            return value
        addresses = self.addresses(value)
        for condition in map(self.addresses, conditions):
            addresses = self.writer.each(Code.IF_ABOVE, condition, 0.0, addresses, -np.inf)
        return Varying(addresses, example)

    def _natively(self, node: Apply, inputs: list[Any], varying: list[int], shapes: list) -> Any:
        """The outputs' addresses, or None if the machine cannot do this node."""
        op, shape = node.op, shapes[0]
        if isinstance(op, MarginalLikelihood):
            return self._hidden_markov(op.states, Inputs(*inputs), shapes)
        if isinstance(op, Elemwise):
            found = self._elementwise(node, inputs)
            return None if found is None else np.broadcast_to(found, shape)
        if isinstance(op, CAReduce):
            return self._reduced(node, inputs[0].addresses, shape)
        if isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot):
            return self._product(inputs, shape)
        if isinstance(op, basic.MakeVector):
            return np.stack([*map(self.addresses, inputs)])
        if isinstance(op, basic.Join):
            return np.concatenate([*map(self.addresses, inputs)], op.axis)
        if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
            return self._updated(op, inputs) if max(varying) < 2 else None
        if varying != [0]:
            return None
        if isinstance(op, (*SAME_ORDER, CheckAndRaise)):
            return inputs[0].addresses.reshape(shape)
        if isinstance(op, basic.Alloc):
            return np.broadcast_to(inputs[0].addresses, shape)
        if isinstance(op, SELECTING):
            return performed(node, [inputs[0].addresses, *inputs[1:]])
        return None

    def _hidden_markov(self, states: int, given: Inputs, shapes: list) -> list[np.ndarray]:
        """Where the Gaussians are data, as they are by default, so is each frame's evidence.
        Preparing it once halves the time. The moments are then left out, as no slope needs them."""
        emission, left_out = (given.values, given.length, given.mean, given.sd), np.zeros(1)
        fixed = not any(isinstance(part, Varying) for part in emission)
        if fixed and given.values.ndim == 2 and given.values.size * states <= MOST_PREPARED:
            relative, left_out = prepare(*emission)
            given = given._replace(values=relative, mean=given.mean[:0], sd=given.sd[:0])
        given = Inputs(*map(self.addresses, given))
        function = hidden_markov(states, given.values.ndim, given.steps.ndim)
        total, *slopes = self.writer.call(function, given, shapes)
        return [self.writer.each(Code.ADD, total, self.addresses(left_out)), *slopes]

    def _elementwise(self, node: Apply, inputs: list[Any]) -> np.ndarray | None:
        kind, dtype = type(node.op.scalar_op), node.outputs[0].type.dtype
        if kind is ps.Second:
            return inputs[1].addresses
        if kind is ps.Cast:
            exact = dtype.startswith("float") or node.inputs[0].type.dtype == "bool"
            return inputs[0].addresses if exact else None
        if kind is ps.Pow and not isinstance(inputs[1], Varying):
            exponents = np.unique(inputs[1]).tolist()
            if exponents in ([1], [2], [3]):
                return self.formulas[ps.Mul](*[inputs[0].addresses] * int(exponents[0]))
        arguments = [*map(self.addresses, inputs)]
        if kind is ps.Switch and not isinstance(inputs[0], Varying):
            return np.where(inputs[0], *arguments[1:])
        if dtype == "bool":
            if kind is ps.Invert:
                return self.formulas[ps.Sub](1.0, *arguments)
            kind = {ps.AND: ps.Mul, ps.OR: ps.Maximum}.get(kind, kind)
        return self.formulas[kind](*arguments) if kind in self.formulas else None

    def _reduced(self, node: Apply, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        kind, size = type(node.op.scalar_op), int(np.prod(shape))
        axes = tuple(range(terms.ndim)) if node.op.axis is None else node.op.axis
        if not terms.size:
            return None
        rows = np.moveaxis(terms, axes, range(-len(axes), 0)).reshape(size, -1)

        def totals(rows: np.ndarray) -> np.ndarray:
            return self.writer.sums(size, np.arange(size)[:, None], rows).reshape(shape)

        if kind is ps.Add:
            return totals(rows)
        if kind in (ps.AND, ps.OR) and node.inputs[0].type.dtype == "bool":
            enough = rows.shape[1] if kind is ps.AND else 1
            return self.formulas[ps.GE](totals(rows), float(enough))
        if kind in (ps.Maximum, ps.Minimum, ps.Mul) and rows.shape[1] <= LONGEST_FOLD:
            return reduce(self.formulas[kind], rows.T).reshape(shape)
        return None

    def _product(self, inputs: list[Any], shape: tuple[int, ...]) -> np.ndarray | None:
        left, right = (
            # A design matrix is mostly zeros, which then cost nothing.
            value.addresses
            if isinstance(value, Varying)
            else np.where(value, self.addresses(value), ZERO)
            for value in inputs
        )
        size = int(np.prod(shape))
        if size * left.shape[-1] > MOST_PRODUCTS:
            return None
        factors = left[..., None, :], right.swapaxes(-1, -2)[..., None, :, :]
        return self.writer.sums(size, run_of(0, shape)[..., None], *factors).reshape(shape)

    def _updated(self, op: Any, inputs: list[Any]) -> np.ndarray | None:
        if getattr(op, "ignore_duplicates", False):
            return None
        whole, part = map(self.addresses, inputs[:2])
        index: Any = subtensor.indices_from_subtensor(inputs[2:], op.idx_list)
        if op.set_instead_of_inc:
            whole = whole.copy()
            whole[index] = part
            return whole
        added = self.writer.sums(whole.size, run_of(0, whole.shape)[index], part)
        return self.writer.each(Code.ADD, whole, added.reshape(whole.shape))
