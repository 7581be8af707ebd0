"""What the states are called."""

from collections.abc import Sequence

import numpy as np

from bayesord.errors import InputError
from bayesord.ratings import Ratings

MOST_STATES = 16  # Work grows with its square, and nobody rates more finely.


def natural_names(states: int) -> list[str]:
    if states > 7:
        return [f"level_{number + 1}" for number in range(states)]
    degrees = ["", "very_", "extremely_"][: states // 2]
    middle = ["medium"] * (states % 2)
    return [f"{d}low" for d in reversed(degrees)] + middle + [f"{d}high" for d in degrees]


def state_names(ratings: Ratings, states: int, names: Sequence[str] | None) -> dict[str, list[str]]:
    """Each dimension's labels. A scale with no more categories than states keeps its own."""
    if not (isinstance(states, int | np.integer) and 2 <= states <= MOST_STATES):
        raise InputError(f"The number of states must be from 2 to {MOST_STATES}, not {states}.")
    if names is not None and not len(set(names)) == len(names) == states:
        raise InputError(f"{states} states need {states} different names, not {list(names)}.")
    chosen = natural_names(states) if names is None else [str(name) for name in names]
    return {
        name: ratings.categories[name] if ratings.keeps_categories(name, states) else chosen
        for name in ratings.dimensions
    }


def state_count(names: dict[str, list[str]]) -> int:
    return max(2, *map(len, names.values()))
