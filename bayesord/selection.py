"""How many states: a comparison on held-out recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesord import hmm
from bayesord.errors import InputError
from bayesord.fitted import predictive
from bayesord.fitting import USUAL_STEP, fit_em
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.fit import Fit

# Cutting any smooth trace into K bands shrinks its residuals about as K ** -0.75, and so raises
# the likelihood whether or not there are K levels.
GAIN_FROM_CUTTING = 0.75
USUAL_STATES = (2, 3, 4, 5)  # Ordinal scales in use seldom have more.
AROUND_NEUTRAL = (3, 5, 7)  # A neutral value needs a middle state.


@dataclass(frozen=True, repr=False)
class StateComparison:
    table: pd.DataFrame  # dimension states held_out beyond_cutting error suggested
    advice: str

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string(index=False)}\n\n{self.advice}"


def compare_states(
    ratings: Ratings,
    states: Sequence[int] | None = None,
    folds: int = 4,
    fit: Callable[[Ratings, int], Fit] = fit_em,
    seed: int = 0,
) -> StateComparison:
    """Score each number of states on recordings that it was not fitted to.

    `held_out` is the log-likelihood of each one-second step, and `beyond_cutting` is what is
    left after the gain that more states always bring. `error` is the standard error of its
    difference from the best. Pass `fit=fit_posterior` to score posterior means.

    By default it tries 2 to 5 states, or 3, 5 and 7 if a neutral value was declared. A rater with
    no other recordings is scored by a typical rater's model.
    """
    seen = predictive.at_step(ratings, USUAL_STEP)
    if states is None:
        states = AROUND_NEUTRAL if seen.neutral is not None and not seen.rests else USUAL_STATES
    states = sorted(states)
    source = seen.codes("source")
    if source.max() < 1 or folds < 2 or len(states) < 2:
        raise InputError(
            "Comparing needs at least two recordings, two folds and two numbers of states."
        )
    fold = (np.random.default_rng(seed).permutation(source.max() + 1) % folds)[source]
    scores, steps = np.zeros((len(source), len(states))), np.zeros(len(source))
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

    tables, advice = [], []
    for dimension in seen.dimensions:
        own = seen.dimension_rows(dimension)[0]
        if not steps[own].any():
            raise InputError(f"{dimension} was rated in too few recordings to hold any out.")
        sums = (
            pd.DataFrame(np.column_stack([steps, scores])[own])
            .groupby(source[own])
            .sum()
            .to_numpy()
        )
        size, total = sums[:, :1], sums[:, 1:]
        held_out = total.sum(0) / size.sum()
        beyond = held_out - GAIN_FROM_CUTTING * np.log(states)
        best = int(beyond.argmax())
        residual = total - total[:, [best]] - size * (held_out - held_out[best])
        error = np.sqrt((residual**2).sum(0) * len(size) / max(len(size) - 1, 1)) / size.sum()
        close = np.array(states)[beyond >= beyond[best] - 2 * error]
        columns = {"states": states, "held_out": held_out, "beyond_cutting": beyond, "error": error}
        tables.append(
            pd.DataFrame(
                {"dimension": dimension, **columns, "suggested": np.array(states) == close[0]}
            )
        )
        verdict = (
            f"{close[0]} states stand out."
            if len(close) == 1
            else (
                f"{' or '.join(map(str, close))} states do about equally well; take the "
                "fewest that serve your purpose."
            )
        )
        advice.append(f"{dimension}: {verdict}")
    advice.append(
        "Do not choose by held_out alone: on smooth traces it nearly always favours more states."
    )
    return StateComparison(pd.concat(tables, ignore_index=True), "\n".join(advice))
