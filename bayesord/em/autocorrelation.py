"""How long a rater's departures from their levels last."""

import numpy as np

from bayesord.hmm import Parameters, Traces, viterbi
from bayesord.hmm.jit import kernel

# Each is 1.3 times the last, up to 80,000 frames: correlations change ever more slowly.
LAGS = np.unique(np.rint(1.3 ** np.arange(44)).astype(np.int64))
MOST_PRODUCTS = 100_000  # For each rater and lag; more would not change the first two digits.
LOST_IN_NOISE = 0.01  # A correlation. Summing the later lags would only add variance.


def autocorrelation_time(traces: Traces, owner: np.ndarray, models: Parameters) -> np.ndarray:
    """For each model, how many frames of its residuals are worth one independent frame.

    It is max(1, 2 * the integral over lags of the residuals' autocorrelation), with residuals
    taken from the level on the likeliest path.
    """
    path = viterbi(traces, models.take(owner))
    stride = np.bincount(owner, traces.length).astype(np.int64) // MOST_PRODUCTS + 1
    lags = np.concatenate([[0], LAGS])
    products = _lagged_products(*traces, owner, path, models.mean, lags, stride)
    correlation = products / np.maximum(products[:, :1], 1e-12 * models.sd[:, :1] ** 2)
    correlation *= np.minimum.accumulate(correlation > LOST_IN_NOISE, axis=1)
    return np.maximum(2 * np.trapezoid(correlation, lags), 1)


@kernel
def _lagged_products(
    values: np.ndarray,
    first: np.ndarray,
    length: np.ndarray,
    owner: np.ndarray,
    path: np.ndarray,
    mean: np.ndarray,
    lags: np.ndarray,
    stride: np.ndarray,
) -> np.ndarray:
    products = np.zeros((len(mean), len(lags)))
    for trace in range(len(owner)):
        model, residual = owner[trace], np.zeros(length[trace])
        for t in range(len(residual)):
            if not np.isnan(values[first[trace] + t]):
                residual[t] = values[first[trace] + t] - mean[model, path[first[trace] + t]]
        for column in range(len(lags)):
            total = 0.0
            for t in range(trace % stride[model], len(residual) - lags[column], stride[model]):
                total += residual[t] * residual[t + lags[column]]
            products[model, column] += total
    return products
