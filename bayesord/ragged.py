"""Index arithmetic for runs of different lengths that lie end to end."""

import numpy as np


def positions(length: np.ndarray) -> np.ndarray:
    """Each element's place within its own run: lengths 2 and 3 give 0 1 0 1 2."""
    return np.arange(length.sum()) - (np.cumsum(length) - length).repeat(length)
