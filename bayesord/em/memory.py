"""How long a rater's departures from their levels last."""

import numpy as np

from bayesord.hmm import Parameters, Traces, viterbi
from bayesord.hmm.jit import kernel

LAGS = np.unique(np.rint(1.3 ** np.arange(44)).astype(np.int64))
MOST_PRODUCTS = 100_000  # For each rater and lag.


def autocorrelation_time(traces: Traces, owner: np.ndarray, models: Parameters) -> np.ndarray:
    """For each model, how many frames of its residuals are worth one independent frame."""
    path = viterbi(traces, models.take(owner))
    stride = np.bincount(owner, traces.length).astype(np.int64) // MOST_PRODUCTS + 1
    lags = np.concatenate([[0], LAGS])
    products = _lagged_products(*traces, owner, path, models.mean, lags, stride)
    correlation = products / np.maximum(products[:, :1], 1e-12 * models.sd[:, :1] ** 2)
    # Stop at the first lag that is lost in noise; the rest would only add variance.
    correlation *= np.minimum.accumulate(correlation > 0.01, axis=1)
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
