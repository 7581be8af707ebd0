"""Comparisons on held-out recordings: of numbers of states, and of whole models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesord import hmm
from bayesord.errors import InputError
from bayesord.fitted import predictive
from bayesord.fitted.distinct import banded
from bayesord.fitted.sampled import USUAL_SAMPLER, Sampler
from bayesord.fitting import USUAL_STEP, fit_em
from bayesord.progress import progress
from bayesord.ratings import KEYS, Ratings
from bayesord.results.fit import Fit

if TYPE_CHECKING:
    import pymc as pm

# Cutting any smooth trace into K bands shrinks its residuals about as K ** -0.75, and so raises
# the likelihood whether or not there are K levels.
GAIN_FROM_CUTTING = 0.75
USUAL_STATES = (2, 3, 4, 5)  # Ordinal scales in use seldom have more.
AROUND_NEUTRAL = (3, 5, 7)  # A neutral value needs a middle state.


@dataclass(frozen=True, repr=False)
class HeldOutComparison:
    table: pd.DataFrame
    advice: str

    def __repr__(self) -> str:
        return f"{self.table.round(4).to_string(index=False)}\n\n{self.advice}"


def _folds(ratings: Ratings, folds: int, seed: int) -> np.ndarray:
    """Each trace's fold. The turns of one recording stay together."""
    source = ratings.codes("source")
    if source.max() < 1 or folds < 2:
        raise InputError("Comparing needs at least two recordings and two folds.")
    return (np.random.default_rng(seed).permutation(source.max() + 1) % folds)[source]


class _Scores(NamedTuple):
    """Of one dimension, for each candidate."""

    held_out: np.ndarray  # the log-likelihood of a step
    by_recording: np.ndarray  # (recordings, candidates) a recording's part in that, less its due

    @classmethod
    def of(cls, ratings: Ratings, dimension: str, steps: np.ndarray, scores: np.ndarray) -> Self:
        own = ratings.dimension_rows(dimension)[0]
        by_trace = pd.DataFrame(np.column_stack([steps, scores])[own])
        sums = by_trace.groupby(ratings.codes("source")[own]).sum().to_numpy()
        if len(sums) < 2 or not steps[own].any():
            raise InputError(f"{dimension} was rated in too few recordings to hold any out.")
        size, total = sums[:, :1], sums[:, 1:]
        held_out = total.sum(0) / size.sum()
        return cls(held_out, (total - size * held_out) / size.sum())

    def error(self, best: int) -> np.ndarray:
        """The standard error, over recordings, of each one's difference from the best."""
        residual, count = self.by_recording - self.by_recording[:, [best]], len(self.by_recording)
        return np.sqrt((residual**2).sum(0) * count / (count - 1))


def _verdict(close: np.ndarray, distinct: bool) -> str:
    if not distinct:
        return (
            "the ratings show no distinct levels, so the states are bands of a continuum and no "
            f"number of them is the true one. Choose by your purpose; {close[0]} bands score well."
        )
    if len(close) == 1:
        return f"{close[0]} states stand out."
    return (
        f"{' or '.join(map(str, close))} states do about equally well; take the fewest that "
        "serve your purpose."
    )


def compare_states(
    ratings: Ratings,
    states: Sequence[int] | None = None,
    folds: int = 4,
    fit: Callable[[Ratings, int], Fit] = fit_em,
    seed: int = 0,
) -> HeldOutComparison:
    """Score each number of states on recordings that it was not fitted to.

    `held_out` is the log-likelihood of each one-second step, and `beyond_cutting` is what is
    left after the gain that more states always bring. `error` is the standard error of its
    difference from the best. `distinct` is whether the ratings are scarce between that many
    levels; if not, the states are only bands. Pass `fit=fit_posterior` to score posterior means.

    By default it tries 2 to 5 states, or 3, 5 and 7 if a neutral value was declared. A rater with
    no other recordings is scored by a typical rater's model.
    """
    seen = predictive.at_step(ratings, USUAL_STEP)
    if states is None:
        states = AROUND_NEUTRAL if seen.neutral is not None and not seen.rests else USUAL_STATES
    states = sorted(states)
    if len(states) < 2:
        raise InputError("Comparing needs at least two numbers of states.")
    fold = _folds(seen, folds, seed)
    scores, steps = np.zeros((len(fold), len(states))), np.zeros(len(fold))
    with progress("Comparing numbers of states"):
        for number in np.unique(fold):
            rest = seen.take(np.flatnonzero(fold != number))
            # Nothing can predict a dimension that was rated only in this fold.
            rows = np.flatnonzero((fold == number) & seen.traces["dimension"].isin(rest.dimensions))
            if not len(rows):
                continue
            held = seen.take(rows)
            traces = hmm.Traces.packed(held.values, held.length)
            steps[rows] = np.add.reduceat(1.0 * ~np.isnan(held.values), held.first)
            for column, count in enumerate(states):
                models = fit(rest, count).model.for_unseen(held)
                scores[rows, column] = hmm.expectations(traces, models).log_likelihood
        wholes = (fit_em(seen, count) for count in states)
        bands = [banded(whole.labelled, whole.model.estimates) for whole in wholes]

    tables, advice = [], []
    for dimension in seen.dimensions:
        found = _Scores.of(seen, dimension, steps, scores)
        beyond = found.held_out - GAIN_FROM_CUTTING * np.log(states)
        best = int(beyond.argmax())
        error = found.error(best)
        close = np.array(states)[beyond >= beyond[best] - 2 * error]
        distinct = [dimension not in each for each in bands]
        columns = {
            "states": states,
            "held_out": found.held_out,
            "beyond_cutting": beyond,
            "error": error,
            "suggested": np.array(states) == close[0],
            "distinct": distinct,
        }
        tables.append(pd.DataFrame({"dimension": dimension, **columns}))
        advice.append(f"{dimension}: {_verdict(close, distinct[states.index(close[0])])}")
    advice.append(
        "Do not choose by held_out alone: on smooth traces it nearly always favours more states."
    )
    return HeldOutComparison(pd.concat(tables, ignore_index=True), "\n".join(advice))


def compare_models(
    models: Mapping[str, "pm.Model"],
    folds: int = 4,
    *,
    draws: int = 300,
    tune: int = 300,
    chains: int = 2,
    target_accept: float = USUAL_SAMPLER.target_accept,
    max_depth: int = USUAL_SAMPLER.max_depth,
    seed: int = 0,
) -> HeldOutComparison:
    """Score models of the same ratings on recordings that they were not sampled with.

    `models` are by name, from `build_model` or `model_arrays(...).model()`. Each is sampled once
    for each fold. `held_out` is the log predictive density of a step, `difference` is from the
    best model's, and `error` is that difference's standard error over recordings.

    What a model takes from EM, such as the common scale and adjusted levels, has seen all the
    recordings. So choose the number of states with `compare_states` instead.
    """
    from bayesord.posterior.draws import arrays_of
    from bayesord.posterior.held_out import held_out_scores

    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError("compare_models takes a dict of two or more models by name.")
    for name, model in models.items():
        if not hasattr(model, "arrays"):
            raise InputError(f"{name} is not from build_model or model_arrays(...).model().")
    arrays = {name: arrays_of(model, None) for name, model in models.items()}
    first, *others = arrays.values()
    seen = first.seen
    for other in others:
        same = other.seen.traces[KEYS].equals(seen.traces[KEYS])
        if not (same and np.array_equal(other.seen.values, seen.values, equal_nan=True)):
            raise InputError("The models must be of the same ratings, at the same step.")
        if other.states != first.states:
            raise InputError("The models differ in their number of states. Use compare_states.")
    fold = _folds(seen, folds, seed)
    sampler = Sampler(draws, tune, chains, target_accept, max_depth)
    scores = np.column_stack(
        [held_out_scores(models[name], arrays[name], fold, sampler, seed) for name in models]
    )
    steps, names = np.add.reduceat(1.0 * ~np.isnan(seen.values), seen.first), np.array([*models])
    tables, advice = [], []
    for dimension in seen.dimensions:
        found = _Scores.of(seen, dimension, steps, scores)
        best = int(found.held_out.argmax())
        difference, error = found.held_out - found.held_out[best], found.error(best)
        columns = {"held_out": found.held_out, "difference": difference, "error": error}
        tables.append(pd.DataFrame({"dimension": dimension, "model": names, **columns}))
        close = names[difference >= -2 * error]
        alike = f"{' and '.join(map(str, close))} predict about equally well."
        advice.append(f"{dimension}: {alike if len(close) > 1 else f'{close[0]} predicts best.'}")
    return HeldOutComparison(pd.concat(tables, ignore_index=True), "\n".join(advice))
