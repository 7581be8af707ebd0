"""Wu et al.'s method: a Gaussian mixture, then Baum-Welch, for each trace alone.

It runs on the paper's scale of -100 to 100, for which its toolbox's constants were set.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.em import mixture
from bayesord.em.baum_welch import Outcome, baum_welch, in_order, why_stopped
from bayesord.em.clusters import place_on_scale
from bayesord.hmm import Expectations, Parameters, Traces
from bayesord.hmm.chains import normalised, row_sums, sticky
from bayesord.progress import progress
from bayesord.ratings import KEYS, Ratings
from bayesord.threads import in_threads

SCALE_END = 100  # The paper's ratings run from -100 to 100.
ITERATIONS = 10  # The toolbox's default.
ADDED_VARIANCE = 0.01  # The toolbox adds this at each M-step.
RELATIVE_TOLERANCE = 1e-4  # The toolbox stops at this change in log-likelihood...
MOST_DECREASE = 1e-3  # ...unless it fell by more than this.
LEAVE = 0.1  # The starting chance of leaving a state, from the paper's Eq. 4.
CATEGORY_SD = 0.1  # So narrow that categories, which stay the labels, never overlap.
UNVISITED = 1e-60  # Expected frames; the kernel's own floor gives 1e-100 for each.
FITTED_AT_ONCE = 600_000  # Frames: few enough to stay in the processor's cache.


class _Fitted(NamedTuple):
    """Some traces' models, in the ratings' units."""

    parameters: Parameters
    log_likelihood: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray


class _Starts(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    few_values: np.ndarray  # whether a trace has fewer distinct values than states


def fit_traces(
    ratings: Ratings, states: int, given: tuple[np.ndarray, np.ndarray] | None
) -> tuple[Parameters, pd.DataFrame]:
    """Each trace's model in the ratings' units, and how its fit went.

    `given` means and SDs, a row for each trace, take the place of the mixture.
    """
    dimension = ratings.codes("dimension")
    ends = np.array([ratings.comparable_scale(name) for name in ratings.dimensions])[dimension]
    centres, widths = ends.mean(1, keepdims=True), np.diff(ends)
    units = np.where(widths > 0, widths, 1) / (2 * SCALE_END)
    kept = np.array([ratings.keeps_categories(name, states) for name in ratings.dimensions])[
        dimension
    ]
    few = np.zeros(len(ends), bool)

    def fit(piece: tuple[slice, slice]) -> _Fitted:
        rows, frames = piece
        centre, unit = centres[rows], units[rows]
        traces = Traces.packed(ratings.comparable[frames], ratings.length[rows])
        traces = traces.rescaled(centre[:, 0], unit[:, 0])
        if given is None:
            mean, sd, few[rows] = _starts(traces, states)
        else:
            mean, sd = (given[0][rows] - centre) / unit, given[1][rows] / unit
        if (own := kept[rows]).any():
            mean[own] = ((ends[rows, :1] - centre)[own] + np.arange(states)) / unit[own]
            sd[own] = CATEGORY_SD
        found, totals, iterations, converged = _train(traces, mean, sd)
        log_likelihood = totals.log_likelihood - totals.visits.sum(1) * np.log(unit[:, 0])
        found = found._replace(mean=centre + unit * found.mean, sd=unit * found.sd)
        return _Fitted(found, log_likelihood, iterations, converged)

    pieces, results = ratings.pieces(FITTED_AT_ONCE), []
    with progress("Fitting each trace", len(pieces)) as advance:
        for result in in_threads(fit, pieces):
            results.append(result)
            advance(len(results))
    models, *columns = zip(*results, strict=True)
    log_likelihood, iterations, converged = map(np.concatenate, columns)
    status = np.full(len(ends), "fitted", object)
    status[few] = "fewer distinct values than states: placed by the scale"
    status[kept] = "levels are the distinct values"
    return Parameters.stacked(models), ratings.traces[KEYS].assign(
        status=status,
        stopped=why_stopped(converged),
        iterations=iterations,
        log_likelihood=log_likelihood,
        memory=0.0,
    )


def _starts(traces: Traces, states: int) -> _Starts:
    _, mean, variance = mixture.mixtures(traces, states)
    few = np.isnan(mean[:, -1])
    for row in np.flatnonzero(few):
        mean[row] = place_on_scale(mean[row, ~np.isnan(mean[row])], states, -SCALE_END, SCALE_END)
    variance[few] = mixture.ADDED_VARIANCE
    return _Starts(mean, np.sqrt(variance), few)


def _train(traces: Traces, mean: np.ndarray, sd: np.ndarray) -> Outcome:
    """Baum-Welch by the toolbox's rules, except that unvisited states keep their values.

    With g[t, k] the chance of state k at frame t, each step sets

        mean[k] = sum_t g[t, k] y[t] / sum_t g[t, k]
        sd[k] ** 2 = sum_t g[t, k] (y[t] - mean[k]) ** 2 / sum_t g[t, k] + ADDED_VARIANCE
        transition[j, k] in proportion to the expected moves from j to k
    """
    count, states = mean.shape
    transition = np.broadcast_to(sticky(states, LEAVE), (count, states, states))
    start = Parameters(mean, sd, transition, np.full(mean.shape, 1 / states))

    def maximise(totals: Expectations, old: Parameters, _: np.ndarray) -> Parameters:
        visited = totals.visits > UNVISITED
        frames = np.where(visited, totals.visits, 1)
        shift = np.where(visited, totals.error / frames, 0)
        variance = np.maximum(totals.squares / frames - shift**2, 0) + ADDED_VARIANCE
        left = row_sums(totals.moves) > UNVISITED
        return Parameters(
            old.mean + shift,
            np.where(visited, np.sqrt(variance), old.sd),
            normalised(np.where(left, totals.moves, old.transition)),
            normalised(totals.opening),
        )

    def settled(new: np.ndarray, old: np.ndarray, _: Expectations) -> np.ndarray:
        small = abs(new - old) < RELATIVE_TOLERANCE * (abs(new) + abs(old)) / 2
        return small & (new - old >= -MOST_DECREASE)

    outcome = baum_welch(traces, np.arange(count), start, maximise, settled, ITERATIONS)
    return outcome._replace(parameters=in_order(outcome.parameters))
