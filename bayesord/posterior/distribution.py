"""A hidden Markov model with its states integrated out, as a PyMC distribution."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable, support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.util import check_dist_not_registered
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import normalize_size_param

from bayesord import hmm
from bayesord.errors import InputError
from bayesord.posterior.graphs import present_shapes
from bayesord.posterior.op import log_likelihood
from bayesord.posterior.shapes import LAYOUTS, check_shapes, count_states, varies

ROUNDING = 1e-6  # How far from 1 probabilities may sum.


class Parts(NamedTuple):
    """A HiddenMarkov variable's parameters. Axes of length 1 are broadcast."""

    emission: Any  # a distribution of shape (..., states), with an axis for time at `time_axis`
    transition: Any  # (..., time or time - 1, states, states)
    initial: Any  # (..., states)
    rated: Any  # (..., time)
    covariates: Any  # (..., time, covariates), where there may be 0 covariates
    slopes: Any  # (..., covariates, states, states)
    # A constant: -2, or 0 if the emission came with no such axis. PyMC can add axes only in front.
    time_axis: Any

    @property
    def states(self) -> int:
        return self.transition.type.shape[-1]

    @property
    def has_covariates(self) -> bool:
        return self.covariates.type.shape[-1] != 0

    def time_last(self, array: Any) -> Any:
        """From the emission's order of axes to (..., time, states)."""
        return pt.moveaxis(pt.atleast_Nd(array, n=self.emission.ndim), int(self.time_axis.data), -2)

    def gaussian(self) -> tuple[Any, Any] | None:
        """Mean and SD (..., states), if the emission is a Gaussian that is fixed in time."""
        node = self.emission.owner
        if not isinstance(node.op, pm.Normal):
            return None
        mean, sd = map(self.time_last, node.op.dist_params(node))
        if mean.type.shape[-2] == sd.type.shape[-2] == 1:
            return tuple(part[..., 0, :] * np.ones(self.states) for part in (mean, sd))
        return None

    def matrices(self, with_covariates: bool = True) -> Any:
        """(..., 1, states, states) if they are fixed, else with a matrix for each frame."""
        transition, time = self.transition, self.rated.shape[-1]
        if with_covariates and self.has_covariates:
            effects = self.covariates[..., None, None] * self.slopes[..., None, :, :, :]
            shift = effects.sum(-3)
            odds = transition * pt.exp(shift - shift.max(-1, keepdims=True))
            return odds / odds.sum(-1, keepdims=True)
        steps = transition.type.shape[-3]
        if steps == 1 or (steps and steps == self.rated.type.shape[-1]):
            return transition
        steps = transition.shape[-3]
        fits = pt.eq(steps, 1) | pt.eq(steps, time) | pt.eq(steps, time - 1)
        check: Any = CheckAndRaise(
            ValueError, "HiddenMarkov's `transition` has too few or many steps."
        )
        return transition[..., pt.minimum(pt.arange(time), check(steps, fits) - 1), :, :]

    def log_evidence(self, values: Any) -> Any:
        values = pt.atleast_Nd(values[..., None], n=self.emission.ndim)
        values = pt.moveaxis(values, -2, int(self.time_axis.data))
        return self.time_last(pm.logp(self.emission, values))

    def filled(self, values: Any) -> Any:
        """Gaps take a real rating, since a number outside the support would spoil the gradient."""
        rated = pt.broadcast_to(self.rated, values.shape)
        return pt.where(rated, values, values.ravel()[rated.ravel().argmax()])


def _rows(array: Any, axes: int, values: Any) -> Any:
    """With one row for each trace of `values`, before the last `axes` axes."""
    if values.ndim == 2 and array.ndim == axes + 1 and not array.type.broadcastable[0]:
        return array
    last = tuple(array.shape)[array.ndim - axes :]
    spread = pt.broadcast_to(array, (*tuple(values.shape)[:-1], *last))
    return spread if values.ndim == 2 else spread.reshape((-1, *last))


def _transition_rows(matrices: Any, values: Any) -> Any:
    if matrices.type.shape[-3] == 1:
        return _rows(matrices[..., 0, :, :], 2, values)
    return _rows(matrices, 3, values)


class MarkovPathRV(RandomVariable):
    name = "markov_path"
    signature = "(s,k,k),(k),(t)->(t)"
    dtype = "int64"

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        transition, initial, rated, size = arguments
        frames, states = rated.shape[-1], initial.shape[-1]
        steps = () if transition.shape[-3] == 1 else (frames,)
        transition = np.broadcast_to(transition, (*size, *transition.shape[-3:]))
        initial = np.broadcast_to(initial, (*size, states)).reshape(-1, states)
        chains = hmm.Chains(
            np.zeros((len(initial), frames, states)),
            transition.reshape(-1, *steps, states, states),
            initial,
            np.full(len(initial), frames),
        )
        return hmm.draw_states(chains, rng).reshape(*size, frames)


class HiddenMarkovRV(SymbolicRandomVariable):
    name = "hidden_markov"
    extended_signature = "[rng],[size],(e,k),(s,k,k),(k),(t),(u,c),(c,k,k),()->[rng],(t)"
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        size, parts = normalize_size_param(size), Parts(*parameters)
        time, time_first = parts.rated.shape[-1], parts.time_axis.data == 0
        if hasattr(size, "ndim"):
            traces = tuple(size)
        else:
            leading = zip(parts[1:], (3, 1, 1, 2, 3, 0), strict=True)
            shapes = [tuple(part.shape)[: part.ndim - axes] for part, axes in leading]
            shapes.append(tuple(parts.time_last(parts.emission).shape)[:-2])
            traces = pt.broadcast_shape(*shapes, arrays_are_shapes=True)
        leading_shape = (time, *traces) if time_first else (*traces, time)
        # Every state emits at every frame, and the path picks one.
        emission = change_dist_size(parts.emission, (*leading_shape, parts.states))
        parts = parts._replace(emission=emission)
        inner = Parts(*(part.type() for part in parts))
        emitted = inner._replace(time_axis=parts.time_axis).time_last(inner.emission)
        next_rng, path = MarkovPathRV()(
            inner.matrices(),
            inner.initial,
            inner.rated,
            size=tuple(emitted.shape)[:-2],
            rng=(inner_rng := rng.type()),
            return_next_rng=True,
        )
        values = pt.take_along_axis(emitted, path[..., None], axis=-1)[..., 0]
        op = cls(inputs=[inner_rng, size.type(), *inner], outputs=[next_rng, values])
        return op(rng, size, *parts)


class HiddenMarkov(Distribution):
    """Traces of shape (..., time) from an HMM; the log-probability is for each trace.

    With (traces, time) ratings, an argument is shared by all traces, or has an axis for traces
    in front. `mean`, `sd`, `emission` and `transition` vary in time if they have axes for both
    traces and time in front; either may have length 1.

    Args:
        mean: (..., states), for Gaussian emissions.
        sd: (..., states), or anything that broadcasts to `mean`.
        transition: (..., states, states), with rows that sum to 1. If it varies, matrix t leads
            from frame t to frame t + 1, and the last may be left out.
        initial: (..., states); uniform by default.
        rated: (..., time), False for gaps and for padding after a short trace, where any number
            may stand. NaN in an observed array is a gap too.
        emission: in place of `mean` and `sd`, any univariate `.dist()` of shape (..., states).
        covariates: (..., time, covariates), data. Each step's matrix is then in proportion to
            `transition * exp(sum(covariates[t] * slopes))`, which is much quicker than the same
            matrices given one by one.
        slopes: (..., covariates, states, states).
    """

    rv_type = HiddenMarkovRV
    rv_op = HiddenMarkovRV.rv_op

    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Any:
        kwargs |= zip(("mean", "sd", "transition", "initial", "rated"), args, strict=False)
        observed, rated = kwargs.get("observed"), kwargs.get("rated")
        if observed is not None and not isinstance(observed, pt.TensorVariable):
            gaps = np.ma.getmaskarray(np.ma.masked_invalid(observed))
            kwargs["observed"] = observed = np.where(gaps, 0, observed)
            if gaps.any():
                if rated is not None:
                    rated = pt.as_tensor(rated).astype("bool")
                    shapes = {"rated": present_shapes([rated])[0], "transition": (2, 2)}
                    check_shapes(shapes, gaps.shape, gaps.ndim - 1)
                kwargs["rated"] = rated = ~gaps if rated is None else rated & ~gaps
        if observed is not None:
            observed = pt.as_tensor(observed)
            if observed.ndim == 0:
                raise InputError("HiddenMarkov's `observed` needs an axis for time.")
            if rated is None:
                kwargs["rated"] = pt.ones(tuple(observed.shape), "bool")
        return super().__new__(cls, name, **kwargs)

    @classmethod
    def dist(
        cls,
        mean: Any = None,
        sd: Any = None,
        transition: Any = None,
        initial: Any = None,
        rated: Any = None,
        *,
        emission: Any = None,
        covariates: Any = None,
        slopes: Any = None,
        **kwargs: Any,
    ) -> Any:
        arguments = transition, emission, mean, sd, initial, rated, covariates, slopes
        named = zip(LAYOUTS, arguments, strict=True)
        given = _tensors({name: value for name, value in named if value is not None})
        states, trace_axes = _checked(given, kwargs.get("shape"), kwargs.get("size"))

        def with_time(name: str) -> Any:
            array, axes = given[name], len(LAYOUTS[name].last)
            if varies(name, array.ndim, trace_axes):
                return array
            return pt.expand_dims(pt.atleast_Nd(array, n=axes), -axes - 1)

        time_axis = -2
        if emission is None:
            emission = pm.Normal.dist(with_time("mean"), with_time("sd"))
        elif not varies("emission", emission.ndim, trace_axes):
            emission, time_axis = change_dist_size(emission, (1,), expand=True), 0
        transition = with_time("transition")
        if covariates is not None and transition.type.shape[-3] != 1:
            raise InputError(
                "With `covariates`, HiddenMarkov's `transition` must be fixed in time."
            )
        parts = Parts(
            emission,
            pt.specify_shape(transition, (*[None] * (transition.ndim - 2), states, states)),
            given.get("initial", pt.constant(np.full(states, 1 / states))),
            given["rated"].astype("bool"),
            given.get("covariates", pt.constant(np.empty((1, 0)))),
            given.get("slopes", pt.constant(np.empty((0, states, states)))),
            pt.constant(time_axis),
        )
        return super().dist(list(parts), **kwargs)

    def support_point(rv: Any, size: Any, *parameters: Any) -> Any:
        parts = Parts(*parameters)
        return parts.time_last(support_point(parts.emission))[..., 0]

    def logp(value: Any, *parameters: Any) -> Any:
        parts = Parts(*parameters)
        conditions = [
            condition
            for chances in (parts.transition, parts.initial)
            for condition in (chances >= 0, abs(chances.sum(-1) - 1) < ROUNDING)
        ]
        if gaussian := parts.gaussian():
            scored, mean, sd = (_rows(part, 1, value) for part in (value, *gaussian))
            conditions.append(gaussian[1] > 0)
        else:
            scored, mean, sd = _rows(parts.log_evidence(parts.filled(value)), 2, value), None, None
        covariates = slopes = None
        if parts.has_covariates:
            covariates, slopes = _rows(parts.covariates, 2, value), _rows(parts.slopes, 3, value)
        each_trace = log_likelihood(
            parts.states,
            scored,
            _rows(parts.rated, 1, value),
            mean,
            sd,
            _transition_rows(parts.matrices(with_covariates=False), value),
            _rows(parts.initial, 1, value),
            covariates,
            slopes,
        )
        traces = tuple(value.shape)[:-1]
        return check_parameters(
            each_trace if value.ndim == 2 else each_trace.reshape(traces, ndim=len(traces)),
            *conditions,
            msg="sd > 0, and initial and the rows of transition are probabilities",
        )


def _tensors(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments as tensors, if they make a whole model."""
    if "rated" not in given:
        raise InputError("HiddenMarkov needs `rated` or `observed` to know the traces' length.")
    if "transition" not in given:
        raise InputError("HiddenMarkov needs `transition`.")
    if given.keys() & {"mean", "sd", "emission"} not in ({"mean", "sd"}, {"emission"}):
        raise InputError("HiddenMarkov needs either `mean` and `sd`, or else `emission`.")
    if ("covariates" in given) != ("slopes" in given):
        raise InputError("HiddenMarkov needs both `covariates` and `slopes`, or neither.")
    if (emission := given.get("emission")) is not None:
        op = getattr(getattr(emission, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable) or op.ndim_supp:
            raise InputError(
                "HiddenMarkov's `emission` must be a distribution of one number, made with .dist, "
                "such as pm.StudentT.dist(nu=4, mu=levels, sigma=0.3)."
            )
        check_dist_not_registered(emission)
    tensors = {name: pt.as_tensor(value) for name, value in given.items()}
    if not np.isfinite(getattr(tensors.get("covariates"), "data", 0)).all():
        raise InputError("HiddenMarkov's `covariates` must be finite, in gaps and padding too.")
    return tensors


def _checked(given: dict[str, Any], shape: Any, size: Any) -> tuple[int, int]:
    """The number of states and of axes for traces, if the shapes agree."""
    stated = shape if size is None else size
    *found, room = present_shapes([*given.values(), pt.empty(() if stated is None else stated)])
    shapes = dict(zip(given, found, strict=True))
    time = (None, *shapes["rated"])[-1]
    if stated is not None:
        values = room if size is None else (*room, time)
    else:  # Any argument may then bring axes for traces, unless `rated` has them.
        extra = (len(shapes[name]) - len(LAYOUTS[name].last) for name in shapes)
        values = (*[None] * (len(shapes["rated"][:-1]) or max(extra)), time)
    check_shapes(shapes, values, len(values) - 1)
    return count_states(shapes), len(values) - 1


class Terms(NamedTuple):
    """What a variable's states depend on, as tensors with a row for each trace."""

    values: Any  # (traces, time)
    rated: Any  # (traces, time)
    log_evidence: Any  # (traces, time, states)
    transition: Any  # (traces, states, states), or (traces, time, states, states)
    initial: Any  # (traces, states)
    mean: Any  # (traces, states) for a Gaussian that is fixed in time, else None
    sd: Any
    centre: Any  # (traces, time, states) the emission's typical value


def hidden_markov_variables(model: pm.Model) -> list[Any]:
    return [rv for rv in model.observed_RVs if isinstance(rv.owner.op, HiddenMarkovRV)]


def terms_of(model: pm.Model, variable: Any, value: Any = None) -> Terms:
    """In terms of the model's free variables.

    The log-evidence is that of the observed ratings, and 0 where there is none; or else that of
    every element of `value`, which has the same shape.
    """
    parts = Parts(*variable.owner.op.dist_params(variable.owner))
    observed = model.rvs_to_values[variable]
    if value is None:
        scores = parts.log_evidence(parts.filled(observed))
        scores = pt.where(parts.rated[..., None], scores, 0.0)
    else:
        scores = parts.log_evidence(pt.as_tensor(value))
    mean, sd = [_rows(part, 1, observed) for part in parts.gaussian() or ()] or (None, None)
    return Terms(
        _rows(observed, 1, observed),
        _rows(parts.rated, 1, observed),
        _rows(scores, 2, observed),
        _transition_rows(parts.matrices(), observed),
        _rows(parts.initial, 1, observed),
        mean,
        sd,
        _rows(parts.time_last(support_point(parts.emission)), 2, observed),
    )
