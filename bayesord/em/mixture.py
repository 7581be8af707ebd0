"""A Gaussian mixture for each trace, which starts the paper's method.

EM runs on the trace's bins, with the values of one bin sharing their responsibilities. That
raises a lower bound on the likelihood, which is tight where no bin straddles two components.
Like a bin, a component is a column of a count, a mean and a variance.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesord.em.clusters import binned, k_means, runs_between
from bayesord.hmm import Traces
from bayesord.hmm.group import FLOOR, FLOOR_LOG2
from bayesord.hmm.jit import kernel
from bayesord.hmm.lanes import WIDTH, at_least, empty, exp2, fill, log2, sum_of, with_lane
from bayesord.threads import in_threads

ADDED_VARIANCE = 1e-6  # Keeps a component on one exact value finite, as in scikit-learn.
# These three are in log-likelihood for each frame.
TOLERANCE = 1e-3  # scikit-learn's default, which is enough to rank starts.
LAST_TOLERANCE = 2e-4  # For the start that wins, whose values Baum-Welch begins from.
FAR_LIKELIER = 0.5  # Enough to outweigh components that nest.
ITERATIONS = 100  # scikit-learn's default.
SORTED_AT_ONCE = 200_000  # Frames: few enough to stay in the processor's cache.


class Mixtures(NamedTuple):
    """Each is (traces, states), sorted by mean, and NaN beyond a trace's distinct values."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@kernel
def improve(mixture: np.ndarray, bins: np.ndarray, tolerance: float) -> float:
    """Run EM in place, and return the bound for each frame at its last E-step.

    A bin with mean m and variance v belongs to component k in proportion to
    weight[k] / sqrt(variance[k]) * exp(-((m - mean[k])**2 + v) / (2 variance[k])).
    """
    states, groups = mixture.shape[1], -(-bins.shape[1] // WIDTH)
    side_by_side, density, sums = empty((3, groups)), empty((states,)), empty((3, states))
    for row in range(3):
        for group in range(groups):
            vector = fill(0.0)
            for lane in range(min(WIDTH, bins.shape[1] - group * WIDTH)):
                vector = with_lane(vector, lane, bins[row, group * WIDTH + lane])
            side_by_side[row, group] = vector
    weight, mean, variance = mixture[0], mixture[1], mixture[2]
    height, curve, frames = np.empty(states), np.empty(states), bins[0].sum()
    for k in range(states):
        variance[k] = max(variance[k], ADDED_VARIANCE)
    previous = -np.inf
    for _ in range(ITERATIONS):
        for k in range(states):
            height[k] = math.log2(weight[k] / frames / math.sqrt(2 * math.pi * variance[k]))
            curve[k] = 0.5 / math.log(2) / variance[k]
            sums[0, k] = sums[1, k] = sums[2, k] = fill(0.0)
        fit = fill(0.0)
        for group in range(groups):
            count, centre, spread = (
                side_by_side[0, group],
                side_by_side[1, group],
                side_by_side[2, group],
            )
            top, total = fill(-np.inf), fill(0.0)
            for k in range(states):
                error = centre - mean[k]
                density[k] = height[k] - curve[k] * (error * error + spread)
                top = at_least(density[k], top)
            for k in range(states):
                density[k] = exp2(at_least(density[k] - top, FLOOR_LOG2))
                total += density[k]
            fit += count * (top + log2(total))
            for k in range(states):
                share, error = density[k] * (count / total), centre - mean[k]
                sums[0, k] += share
                sums[1, k] += share * error
                sums[2, k] += share * (error * error + spread)
        for k in range(states):
            weight[k] = sum_of(sums[0, k])
            if weight[k] > math.sqrt(FLOOR):  # Or else it is unused, and keeps its place.
                shift = sum_of(sums[1, k]) / weight[k]
                mean[k] += shift
                variance[k] = max(sum_of(sums[2, k]) / weight[k] - shift**2, 0.0) + ADDED_VARIANCE
        bound = sum_of(fit) * math.log(2) / frames
        if abs(bound - previous) <= tolerance:
            break
        previous = bound
    return bound


@kernel
def _keeps_order(mixture: np.ndarray, ordered: np.ndarray) -> bool:
    """Whether higher values always belong to components with higher means."""
    weight, mean, variance = mixture[0], mixture[1], mixture[2]
    height, level = np.empty(len(mean)), -np.inf
    for k in range(len(mean)):
        height[k] = math.log(weight[k] / math.sqrt(variance[k]))
    for value in ordered:
        best, own = -np.inf, level
        for k in range(len(mean)):
            density = height[k] - (value - mean[k]) ** 2 / (2 * variance[k])
            if density > best:
                best, own = density, mean[k]
        if own < level:
            return False
        level = own
    return True


@kernel
def _even_ranks(bins: np.ndarray, states: int, by_width: bool) -> np.ndarray:
    """Where to cut the values into equal shares, or into equal widths of at least one bin."""
    count, mean, ranks = bins[0], bins[1], np.zeros(states + 1)
    ranks[states], at = count.sum(), 0
    for k in range(1, states):
        edge, opening = mean[0] + (mean[-1] - mean[0]) * k / states, at
        while at == opening or (mean[at] < edge - 1e-9 and at < len(mean) - (states - k)):
            at += 1
        ranks[k] = count[:at].sum() if by_width else ranks[states] * k / states
    return ranks


@kernel
def _fit_sorted(
    rows: np.ndarray, ordered: np.ndarray, rated: np.ndarray, found: np.ndarray
) -> None:
    states = found.shape[2]
    for line in range(len(rows)):
        bins = binned(ordered[line, : rated[line]], states)
        best = k_means(bins, states)
        if best.shape[1] == states:
            to_beat = improve(best, bins, TOLERANCE)
            for by_width in False, True:
                other = runs_between(bins, _even_ranks(bins, states, by_width))
                lead = improve(other, bins, TOLERANCE) - to_beat
                if lead > FAR_LIKELIER or (lead > TOLERANCE and _keeps_order(other, bins[1])):
                    best, to_beat = other, to_beat + lead
            improve(best, bins, LAST_TOLERANCE)
        for row in range(3):
            for k in range(best.shape[1]):
                found[rows[line], row, k] = best[row, k]


@kernel
def _rated_values(traces: Traces, table: np.ndarray) -> np.ndarray:
    """Fill a line of the table for each trace, with infinity for gaps; count the rest."""
    rated = np.empty(len(table), np.int64)
    for line in range(len(table)):
        source, target, count = traces.values[traces.first[line] :], table[line], 0
        for t in range(traces.length[line]):
            count += source[t] == source[t]
            target[t] = source[t] if source[t] == source[t] else np.inf
        target[traces.length[line] :] = np.inf
        rated[line] = count
    return rated


def mixtures(traces: Traces, states: int) -> Mixtures:
    """Fit a mixture to each trace.

    EM starts from k-means, equal shares and equal widths. A later start wins if it is likelier
    and its components do not nest, or if it is far likelier.
    """
    found = np.full((len(traces.length), 3, states), np.nan)

    def fit(rows: np.ndarray) -> None:
        table = np.empty((len(rows), traces.length[rows[0]]))
        rated = _rated_values(traces.take(rows), table)
        table.sort()
        _fit_sorted(rows, table, rated, found)

    rows, shares = np.argsort(-traces.length), []
    while len(rows):
        share, rows = np.split(rows, [SORTED_AT_ONCE // traces.length[rows[0]] + 1])
        shares.append(share)
    list(in_threads(fit, shares))
    found[:, 0] /= np.nansum(found[:, 0], 1, keepdims=True)
    return Mixtures(*np.take_along_axis(found, found[:, 1:2].argsort(), 2).swapaxes(0, 1))
