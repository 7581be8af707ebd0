"""Arrays of raters by frames, or the transpose, from NumPy and MATLAB."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io.cells import Table
from bayesord.io.columns import find_roles
from bayesord.io.request import NotRatings, Request
from bayesord.io.text import opening

SUFFIXES = {".npy", ".npz", ".mat"}
NOT_NUMBERS = {"MATLAB_object_decode", "MATLAB_empty"}
FEW = 8  # Raters. No trace is this short when the other side is longer.
ORDERED = 0.75  # Neighbours differ by less than this share of what distant cells do.


def read_tables(path: Path, request: Request) -> list[Table]:
    """A table for each matrix in the file. Its variable's name serves as a sheet's would."""
    variables = {name: np.squeeze(array) for name, array in _variables(path).items()}
    arrays = {n: a for n, a in variables.items() if a.ndim and a.size and a.dtype.kind in "iufb"}
    clock = find_roles([name for name in arrays if arrays[name].ndim == 1], request.columns)
    time = arrays.pop(clock["time"]) if "time" in clock and len(arrays) > 1 else None
    ignored = {name.casefold() for name in request.ignore}
    widest = max((array.ndim for array in arrays.values()), default=0)
    arrays = {n: a for n, a in arrays.items() if a.ndim == widest and n.casefold() not in ignored}
    if not arrays:
        raise NotRatings(
            f"{path} holds no matrix of numbers, only: {listed(variables)}. Save each matrix of a "
            "cell array as a variable of its own."
        )
    if others := [name for name in variables if name not in [*arrays, clock.get("time")]]:
        request.notes.append(f"Left out the variables {listed(others)}.")
    tables = []
    for name, array in arrays.items():
        origin = f"{path}, variable {name!r}" if name else str(path)
        frame = as_frame(array, origin, request, None if time is None else len(time))
        if time is not None:
            frame.insert(0, clock["time"], time)
        tables.append(Table(frame, origin, sheet=name, headed=frame.columns[0] != "1"))
    return tables


def _variables(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".mat":
        with opening(path, "a NumPy array"), path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    import h5py
    from scipy.io import loadmat

    with opening(path, "a MATLAB file"):
        if h5py.is_hdf5(path):  # Version 7.3.
            with h5py.File(path) as file:
                return _fields(file)
        return _fields(loadmat(path, simplify_cells=True))


def _fields(struct: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """MATLAB's variables, and the fields of its structs. What is not numbers comes back empty."""
    found: dict[str, np.ndarray] = {}
    for name, item in struct.items():
        if name.startswith(("__", "#")):
            continue
        if isinstance(item, Mapping):
            found |= _fields(item, f"{prefix}{name}.")
        else:
            # Version 7.3 stores text and objects as integers, and an empty array as its shape.
            about = getattr(item, "attrs", {})
            coded = about.get("MATLAB_class") == b"char" or NOT_NUMBERS & {*about}
            found[prefix + name] = np.empty(0) if coded or type(item) is list else np.asarray(item)
    # A lone struct only wraps its fields.
    lone = not prefix and len({name.partition(".")[0] for name in found}) == 1
    return {name.split(".", 1)[-1] if lone else name: item for name, item in found.items()}


def as_frame(
    array: np.ndarray, origin: str, request: Request, frames: int | None = None
) -> pd.DataFrame:
    """A row for each frame, and raters numbered from 1."""
    if array.ndim not in (1, 2) or array.dtype.kind not in "iufb" or not array.size:
        raise InputError(
            f"{origin} has the shape {array.shape} and type {array.dtype}. Ratings are numbers, "
            "raters by frames, with one matrix for each recording and dimension."
        )
    matrix = np.ma.filled(np.ma.asarray(array, float), np.nan).reshape(len(array), -1)
    if frames is not None and frames not in matrix.shape:
        raise InputError(f"{origin} has the shape {array.shape}, but there are {frames} times.")
    by_times = frames is not None and matrix.shape[0] != matrix.shape[1]
    if matrix.shape[1] == frames if by_times else _time_runs_across(matrix, origin):
        matrix = matrix.T
    names = [str(at + 1) for at in range(matrix.shape[1])]
    rising = [len(matrix) > FEW and (np.diff(column) > 0).all() for column in matrix.T[:2]]
    if frames is None and rising == [True, False]:
        request.notes.append("Took a matrix's first line, which only rises, for its times.")
        names = ["time", *names[:-1]]
    elif len(names) > 1:
        request.notes.append("The raters of a matrix are numbered from 1.")
    frame = pd.DataFrame(matrix, pd.RangeIndex(1, len(matrix) + 1), names)
    return frame.rename(columns={"1": "value"}) if names[-1] == "1" else frame


def _time_runs_across(matrix: np.ndarray, origin: str) -> bool:
    """Frames come in an order, so neighbours are alike. Raters come in none."""
    rows, columns = matrix.shape
    if min(rows, columns) > FEW:
        down, across = _disorder(matrix) < ORDERED, _disorder(matrix.T) < ORDERED
        if down != across:
            return across
    if max(rows, columns) >= 2 * min(rows, columns) or min(rows, columns) == 1:
        return columns > rows
    raise InputError(
        f"{origin} is {rows} by {columns}, and nothing shows which side is time. Make it a table "
        "with a named column for each rater."
    )


def _disorder(matrix: np.ndarray) -> float:
    """How much a row differs from the next, as a share of how much it does from a distant one."""
    near, far = (
        np.nan_to_num(abs(matrix - np.roll(matrix, lag, 0))).sum() for lag in (1, len(matrix) // 3)
    )
    return near / far if far else 1.0
