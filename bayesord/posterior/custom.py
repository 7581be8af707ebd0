"""A user's own model, read through its HiddenMarkov variable.

Labels come from that variable's own emission and transitions. Levels and matrices for the tables
are their averages over the rated steps of each rater, group or dimension.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.sparse import csr_array

from bayesord import dims
from bayesord.errors import InputError
from bayesord.fitted.custom import CustomPosterior
from bayesord.fitted.decoding import evidence_power, labels_from
from bayesord.fitted.estimates import memory_of
from bayesord.fitted.evidence import Evidence, step_of_frames
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.sampled import REPORTED, with_means_of
from bayesord.posterior.arrays import ModelArrays
from bayesord.posterior.distribution import Parts, Terms, hidden_markov_variables, terms_of
from bayesord.posterior.evaluating import at_draws
from bayesord.posterior.prior import prior_of
from bayesord.posterior.samples import Samples, decoded_draws, require_free_variables, thinned
from bayesord.progress import progress
from bayesord.ragged import positions

SIMULATIONS = 30  # What `predictive_tree` takes by default.
SAME_VALUE = 1e-4  # On the common scale: more than single precision loses, less than any edit.
LEAST_LOG_EVIDENCE = -1e4  # Against the best state. As good as impossible, but it has a mean.
LEAST_SD = 1e-3  # On the common scale, for a state whose ratings never vary.


def custom_posterior(
    model: pm.Model, arrays: ModelArrays, samples: Samples, names: Names
) -> tuple[CustomPosterior, Labelling]:
    posterior, ratings = samples.posterior, arrays.ratings
    require_free_variables(model, posterior)
    reader = _Reader(model, _variable_of(model, arrays, posterior), arrays)
    # The model says that a step is one observation, so only frames within a step are discounted.
    memory = np.minimum(memory_of(ratings, arrays.estimates), arrays.step)
    power = evidence_power(memory, ratings)[arrays.estimates.rows_of(ratings)]
    evidence, averaged = reader.averages(decoded_draws(posterior), power)
    state, probabilities = labels_from(ratings, averaged)
    summaries = reader.summaries(posterior, probabilities)
    node = reader.variable.owner
    emission = Parts(*node.op.dist_params(node)).emission.owner.op
    fitted = CustomPosterior(
        estimates=replace(
            with_means_of(arrays.estimates, summaries),
            memory=memory,
            status=np.full(len(memory), "fitted", object),
        ),
        groups=arrays.groups,
        posterior=posterior,
        sample_stats=samples.sample_stats,
        log_likelihood=samples.log_likelihood,
        prior=prior_of(model, samples, posterior),
        summaries=summaries,
        evidence=evidence,
        simulated=reader.simulated(posterior),
        emission=type(emission).__name__.removesuffix("RV"),
        free=tuple(rv.name for rv in model.free_RVs),
    )
    return fitted, Labelling(
        ratings=ratings,
        names=names,
        state=state,
        probabilities=probabilities,
        sharpening=np.ones(len(power)),
    )


def _variable_of(model: pm.Model, arrays: ModelArrays, posterior: xr.Dataset) -> Any:
    """The one HiddenMarkov variable that observes these arrays' values."""
    found = []
    for variable in hidden_markov_variables(model):
        terms = terms_of(model, variable)
        wanted = [terms.values, terms.rated, terms.initial]
        values, rated, initial = next(at_draws(model, wanted, thinned(posterior, 1)))
        if values.shape != arrays.values.shape:
            continue
        if (abs(values - arrays.values)[rated & arrays.rated] > SAME_VALUE).any():
            continue
        if (rated & ~arrays.rated).any():
            raise InputError(
                f"{variable.name} takes gaps or padding for ratings. Give it rated=arrays.rated."
            )
        if initial.shape[-1] != arrays.states:
            raise InputError(
                f"{variable.name} has {initial.shape[-1]} states, and its arrays {arrays.states}. "
                "Give model_arrays the same number."
            )
        found.append(variable)
    if len(found) != 1:
        raise InputError(
            "from_draws needs one HiddenMarkov variable with observed=arrays.values, and this "
            f"model has {len(found)}. To model the ratings in other units, give model_arrays a "
            "scaling=(centre, unit)."
        )
    return found[0]


def _in_order(array: np.ndarray, order: np.ndarray, state_axes: int) -> np.ndarray:
    """(traces, ..., states) with its last axes put in each trace's `order` of states."""
    if (order == np.arange(order.shape[1])).all():
        return array
    for axis in range(-state_axes, 0):
        shape = [len(order), *[1] * (array.ndim - 1)]
        shape[axis] = -1
        array = np.take_along_axis(array, order.reshape(shape), axis)
    return array


@dataclass(frozen=True)
class _Reader:
    """Evaluates the variable at draws. States are numbered by each rater's levels in each draw."""

    model: pm.Model
    variable: Any
    arrays: ModelArrays

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.model, self.variable)

    @cached_property
    def _step_weights(self) -> np.ndarray:
        return self.arrays.rated / self.arrays.rated.sum(1, keepdims=True)

    def _over_time(self, array: np.ndarray) -> np.ndarray:
        return np.einsum("rt,rt...->r...", self._step_weights, array)

    def _averaging(self, *axes: str) -> tuple[csr_array, tuple[int, ...]]:
        """A matrix that averages traces within each cell of `axes`, by their rated steps."""
        shape = tuple(len(self.arrays.coords[axis]) for axis in axes)
        cell = np.ravel_multi_index([self.arrays.index(axis) for axis in axes], shape)
        steps = self.arrays.rated.sum(1)
        weights = steps / np.bincount(cell, steps)[cell]
        return csr_array(
            (weights, (cell, np.arange(len(cell)))), (np.prod(shape), len(cell))
        ), shape

    def _ordered(self, posterior: xr.Dataset, more: list[Any]) -> Iterator[list[np.ndarray]]:
        """For each draw and trace: levels, transition, initial, then `more` by state."""
        terms, (by_rater, _) = self.terms, self._averaging(*dims.BY_RATER)
        cell = by_rater.argmax(0)
        wanted = [terms.centre if terms.mean is None else terms.mean, terms.transition]
        for level, transition, *rest in at_draws(
            self.model, [*wanted, terms.initial, *more], posterior
        ):
            level = self._over_time(level) if terms.mean is None else level
            order = np.argsort(by_rater @ level, axis=1, kind="stable")[cell]
            yield [
                _in_order(level, order, 1),
                _in_order(transition, order, 2),
                *(_in_order(array, order, 1) for array in rest),
            ]

    def _packed(self, padded: np.ndarray) -> np.ndarray:
        """(traces, time, ...) as a row for each step, in the ratings' order."""
        inside = np.arange(padded.shape[1]) < self.arrays.seen.length[:, None]
        return padded[np.argsort(self.arrays.order)][inside]

    def _evidence(self, posterior: xr.Dataset) -> Iterator[Evidence]:
        """For each draw. The n-th frames of all the steps are scored together, in their places."""
        arrays, ratings = self.arrays, self.arrays.ratings
        step = step_of_frames(ratings, arrays.seen.length, arrays.step)
        phase, back = positions(np.bincount(step)), np.argsort(arrays.order)
        trace, gaps = back[ratings.trace_of()], np.isnan(ratings.values)
        place = phase, trace, positions(arrays.seen.length)[step]
        values = np.repeat(arrays.values[None], phase.max() + 1, axis=0)
        common = (ratings.comparable - arrays.offset[trace]) / arrays.gain[trace]
        values[place] = np.nan_to_num(common)
        scores = [terms_of(self.model, self.variable, each).log_evidence for each in values]
        for _, transition, initial, *by_phase in self._ordered(posterior, scores):
            log_evidence = np.array(by_phase)[place]
            best = log_evidence.max(1, keepdims=True)
            # A frame between steps may be one that no state allows. It is taken as a gap.
            silent = gaps[:, None] | ~np.isfinite(best)
            log_evidence = np.where(silent, 0, log_evidence) - np.where(silent, 0, best)
            yield Evidence(
                log_evidence=np.maximum(log_evidence, LEAST_LOG_EVIDENCE),
                transition=transition[back] if transition.ndim == 3 else self._packed(transition),
                initial=initial[back],
                steps=arrays.seen.length,
            )

    def averages(self, posterior: xr.Dataset, power: np.ndarray) -> tuple[Evidence, np.ndarray]:
        """The mean over these draws of the evidence, and of each frame's probabilities."""
        ratings, count = self.arrays.ratings, posterior.sizes[dims.DRAW]
        means: dict[str, Any] = dict.fromkeys(["log_evidence", "transition", "initial"], 0)
        probabilities = np.zeros((len(ratings.values), self.arrays.states))
        with progress("Labelling", count) as advance:
            for done, evidence in enumerate(self._evidence(posterior), 1):
                probabilities += evidence.probabilities(ratings, self.arrays.step, power) / count
                means = {
                    name: mean + getattr(evidence, name) / count for name, mean in means.items()
                }
                advance(done)
        return replace(evidence, **means), probabilities

    def summaries(self, posterior: xr.Dataset, probabilities: np.ndarray) -> xr.Dataset:
        """Every draw of the REPORTED variables; NaN where a rater or group lacks a dimension."""
        arrays, gaussian = self.arrays, self.terms.sd is not None
        offset, gain = arrays.offset[:, None], arrays.gain[:, None]
        own_axes = dims.STATE, *dims.MATRIX
        averaging = {
            name: self._averaging(*(axis for axis in axes if axis not in own_axes))
            for name, axes in REPORTED.items()
        }

        def averaged(name: str, by_trace: np.ndarray) -> np.ndarray:
            matrix, shape = averaging[name]
            cells = matrix @ by_trace.reshape(len(by_trace), -1)
            cells[np.diff(matrix.indptr) == 0] = np.nan
            # Single precision makes equal matrices' averages equal, so that they never "differ".
            cells = cells.astype(np.float32).astype(float) if by_trace.ndim == 3 else cells
            return cells.reshape(*shape, *by_trace.shape[1:])

        found: dict[str, list[np.ndarray]] = {name: [] for name in REPORTED}
        levels, count = 0.0, posterior.sizes[dims.CHAIN] * posterior.sizes[dims.DRAW]
        for level, transition, initial, *sd in self._ordered(posterior, [self.terms.sd] * gaussian):
            matrices = transition if transition.ndim == 3 else self._over_time(transition)
            by_trace = dict.fromkeys((name for name in REPORTED if "transition" in name), matrices)
            by_trace |= {"level_mean": offset + gain * level, "initial": initial}
            if gaussian:
                by_trace["level_sd"] = gain * sd[0]
            for name, values in by_trace.items():
                found[name].append(averaged(name, values))
            levels += by_trace["level_mean"] / count
        if not gaussian:
            found["level_sd"] = [averaged("level_sd", self._spread(levels, probabilities))] * count
        sample = tuple(posterior.sizes[axis] for axis in dims.SAMPLE)
        variables = {
            name: ((*dims.SAMPLE, *axes), np.reshape(found[name], (*sample, *found[name][0].shape)))
            for name, axes in REPORTED.items()
        }
        coords = {axis: list(arrays.coords[axis]) for axes in REPORTED.values() for axis in axes}
        return xr.Dataset(variables, coords | {axis: posterior[axis] for axis in dims.SAMPLE})

    def _spread(self, levels: Any, probabilities: np.ndarray) -> np.ndarray:
        """For each trace, an SD of its rater's ratings about each level, for any emission.

        It is sqrt(pi / 2) * sum(p * |rating - level|) / sum(p), which is the SD of a Gaussian
        and is little moved by heavy tails.
        """
        arrays, ratings = self.arrays, self.arrays.ratings
        trace = np.argsort(arrays.order)[ratings.trace_of()]
        distance = abs(ratings.comparable[:, None] - levels[trace])
        weight = probabilities * ~np.isnan(distance)
        total, frames = (
            np.column_stack([np.bincount(arrays.owner[trace], column) for column in part.T])
            for part in (weight * np.nan_to_num(distance), weight)
        )
        spread = np.sqrt(np.pi / 2) * total / np.maximum(frames, 1e-300)
        return np.maximum(spread[arrays.owner], LEAST_SD * arrays.gain[:, None])

    def simulated(self, posterior: xr.Dataset) -> np.ndarray:
        """(SIMULATIONS, steps) of ratings drawn by the model, in their own units."""
        arrays, name = self.arrays, self.variable.name
        made = pm.sample_posterior_predictive(
            thinned(posterior, SIMULATIONS),
            self.model,
            var_names=[name],
            random_seed=0,
            progressbar=False,
            return_inferencedata=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )[name][0]
        own_units = arrays.offset[:, None] + arrays.gain[:, None] * made
        return np.array([self._packed(ratings) for ratings in own_units])
