"""What the level side and the transition side of the hierarchical model both use."""

from typing import Any

import numpy as np
import pymc as pm

type Start = dict[str, np.ndarray]  # by the name of a free variable


def as_data(arrays: Any, prefix: str = "") -> Any:
    """The same named tuple, with each array a pm.Data of the current model."""
    fields = arrays._asdict().items()
    return arrays._make(pm.Data(f"{prefix}{name}", array) for name, array in fields)


def rows(array: Any, width: int) -> Any:
    """(dimension, member, width) as one row for each dimension and member."""
    return array.reshape((-1, width))
