"""Facts about Markov chains. Every function takes any leading axes."""

import numpy as np


def sticky(states: int, leave: float) -> np.ndarray:
    """Equation 4 of Wu et al.: leave with this probability, for any other state alike."""
    return np.where(np.eye(states, dtype=bool), 1 - leave, leave / (states - 1))


def row_sums(weights: np.ndarray) -> np.ndarray:
    """Over the last axis, which is kept. `sum` is several times slower on rows this short."""
    return np.einsum("...k->...", weights)[..., None]


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / row_sums(weights)


def restep(transition: np.ndarray, steps: float) -> np.ndarray:
    """The matrix for a time `steps` times as long. Whole steps are exact."""
    whole = int(steps + 1e-9)
    result = np.linalg.matrix_power(transition, whole)
    return result @ _root(transition, steps - whole) if steps - whole > 1e-9 else result


def _root(transition: np.ndarray, fraction: float) -> np.ndarray:
    """A power between 0 and 1, kept a transition matrix although no exact one need exist."""
    same = np.eye(transition.shape[-1], dtype=bool)
    stay = np.einsum("...ii->...i", transition)[..., None]
    destinations = normalised(np.where(same, 0, transition + 1e-300))
    one_move = np.where(same, stay**fraction, (1 - stay**fraction) * destinations)
    # The binomial series for (I + change) ** fraction converges where chains mostly stay.
    change = transition - same
    series = term = np.broadcast_to(same * 1.0, transition.shape)
    for order in range(24):
        term = term @ change * (fraction - order) / (order + 1)
        series = series + term
    converges = (stay > 0.55).all(-2, keepdims=True)
    return normalised(np.where(converges, np.maximum(series, 0.1 * one_move), one_move))


def dwell_steps(transition: np.ndarray) -> np.ndarray:
    """The mean length of a stay in each state."""
    leave = np.where(np.eye(transition.shape[-1], dtype=bool), 0, transition).sum(-1)
    return 1 / np.maximum(leave, 1e-300)


def stationary(transition: np.ndarray) -> np.ndarray:
    """The long-run share of time in each state."""
    states = transition.shape[-1]
    # The small floor joins a chain that falls apart into pieces, so there is one answer.
    system = (np.eye(states) - normalised(transition + 1e-12) + 1).swapaxes(-1, -2)
    return np.linalg.solve(system, np.ones((*system.shape[:-1], 1)))[..., 0]
