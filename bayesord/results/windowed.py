"""Labels for windows of time, and relative labels for pairs of windows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.fitted.sampled import SampledModel
from bayesord.progress import progress
from bayesord.ragged import positions
from bayesord.ratings import KEYS, Ratings
from bayesord.results.labelled import Labelled
from bayesord.results.tables import entropy, label_columns
from bayesord.results.targets import median_state, pooled_columns

type Windows = pd.DataFrame | float

DIRECTIONS = ["down", "same", "up"]
MOST_JUDGEMENTS = 50_000_000


class Cells(NamedTuple):
    """Every trace with every window of its recording: by trace, then by the window's start."""

    windows: pd.DataFrame
    trace: np.ndarray
    window: np.ndarray
    weights: Any  # sparse (cells, frames); a row sums to 1, or to 0 if nothing is rated there
    rated: np.ndarray


def ranges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """arange(low[i], high[i]) for each i, end to end."""
    size = high - low
    return low.repeat(size) + positions(size)


def cells_of(ratings: Ratings, windows: Windows) -> Cells:
    from scipy.sparse import csr_array

    table = ratings.windows(windows)
    code = pd.Index(ratings.recordings).get_indexer(table["recording"])
    order = np.lexsort([table["start"], code])
    table, code = table.iloc[order].reset_index(drop=True), code[order]
    opens, stops = (
        np.searchsorted(code, ratings.codes("recording"), side) for side in ("left", "right")
    )
    window, trace = ranges(opens, stops), np.arange(len(opens)).repeat(stops - opens)
    edges = table[["start", "end"]].to_numpy(float)[window]
    if ratings.spans is None:
        offsets = (edges - ratings.traces["start"].to_numpy()[trace, None]) / ratings.step
        bounds = np.clip(np.ceil(offsets - 1e-6), 0, ratings.length[trace, None]).astype(int)
    else:
        bounds = np.zeros(edges.shape, int)
        for row, own in enumerate(np.split(np.arange(len(trace)), np.cumsum(stops - opens)[:-1])):
            spans = ratings.spans[ratings.frames(row)]
            bounds[own, 0] = np.searchsorted(spans[:, 1], edges[own, 0], "right")
            bounds[own, 1] = np.searchsorted(spans[:, 0], edges[own, 1], "left")
    size = np.diff(bounds)[:, 0]
    frame = ranges(*(bounds + ratings.first[trace, None]).T).astype(np.int32)
    weight = (~np.isnan(ratings.values))[frame].astype(np.float32)
    if ratings.spans is not None:
        limits = edges.repeat(size, axis=0)
        weight *= np.diff(ratings.spans[frame].clip(limits[:, :1], limits[:, 1:]))[:, 0]
    matrix = csr_array(
        (weight, frame, np.append(0, np.cumsum(size))),
        (len(trace), len(ratings.values)),
        dtype=float,
    )
    total = matrix.sum(1)
    if not total.any():
        raise InputError(
            "No window holds any rating. Window times are in seconds, on the ratings' clock."
        )
    matrix.data /= np.maximum(total, 1e-300).repeat(size)
    return Cells(table, trace, window, matrix, total > 0)


def _described(fit: Labelled, cells: Cells, rows: np.ndarray, keys: list[str]) -> dict[str, Any]:
    """Names, times and the user's own columns for these cells."""
    own = cells.windows.iloc[cells.window[rows]].drop(columns=KEYS, errors="ignore")
    names = {key: fit.ratings.keys[key][cells.trace[rows]] for key in keys}
    taken = ("value", "state", "label")
    return names | {f"own_{n}" if n in taken else n: column.to_numpy() for n, column in own.items()}


def labels(fit: Labelled, windows: Windows) -> pd.DataFrame:
    cells = cells_of(fit.ratings, windows)
    rows = np.flatnonzero(cells.rated)
    soft = (cells.weights @ fit.probabilities)[rows].astype(np.float32)
    columns = _described(fit, cells, rows, KEYS)
    columns["value"] = (cells.weights @ np.nan_to_num(fit.ratings.values))[rows]
    return pd.DataFrame(
        columns | label_columns(fit, columns["dimension"].codes, median_state(soft), soft)
    )


def consensus(fit: Labelled, windows: Windows) -> pd.DataFrame:
    cells = cells_of(fit.ratings, windows)
    rows = np.flatnonzero(cells.rated)
    soft = (cells.weights @ fit.probabilities)[rows]
    key = (
        fit.ratings.codes("dimension")[cells.trace[rows]] * len(cells.windows) + cells.window[rows]
    )
    _, first, target = np.unique(key, return_index=True, return_inverse=True)
    total = np.column_stack([np.bincount(target, column) for column in soft.T])
    columns = _described(fit, cells, rows[first], ["recording", "dimension"])
    columns["value"] = np.bincount(
        target, (cells.weights @ np.nan_to_num(fit.ratings.values))[rows]
    ) / np.bincount(target)
    sums = total, np.bincount(target, entropy(soft)), np.bincount(target)
    return pd.DataFrame(columns | pooled_columns(fit, columns["dimension"].codes, *sums))


def pairs(
    fit: Labelled, windows: Windows, within: float, margin: float, draws: int, seed: int
) -> pd.DataFrame:
    for name, number in ("within", min(within, 1e300)), ("margin", margin), ("draws", draws):
        require_positive(name, number)
    cells = cells_of(fit.ratings, windows)
    start, end = (cells.windows[edge].to_numpy(float) for edge in ("start", "end"))
    later = np.zeros(len(start), int)
    for rows in cells.windows.groupby("recording").indices.values():
        later[rows] = (
            rows[0] + np.searchsorted(start[rows], start[rows] + within + 1e-9, "right") - rows - 1
        )
    cell, partners = np.arange(len(cells.window)), later[cells.window]
    if partners.sum() > MOST_JUDGEMENTS:
        raise InputError(
            f"That makes {partners.sum():,} judgements of pairs; the limit is {MOST_JUDGEMENTS:,}. "
            "Use longer windows or a shorter `within`."
        )
    first, second = cell.repeat(partners), ranges(cell + 1, cell + 1 + partners)
    both = cells.rated[first] & cells.rated[second]
    first, second = first[both], second[both]
    key = (
        fit.ratings.codes("dimension")[cells.trace[first]] * len(start) + cells.window[first]
    ) * len(start)
    _, sample, pair = np.unique(key + cells.window[second], return_index=True, return_inverse=True)
    raters = np.bincount(pair)

    def shares(state: np.ndarray) -> np.ndarray:
        level = cells.weights @ state
        rise = level[second] - level[first]
        direction = 1 + (rise >= margin - 1e-9) - (rise <= 1e-9 - margin)
        return (
            np.bincount(3 * pair + direction, minlength=3 * len(raters)).reshape(-1, 3)
            / raters[:, None]
        )

    votes = probabilities = shares(fit.state)
    if isinstance(fit.model, SampledModel):
        probabilities = np.zeros(votes.shape)
        with progress("Drawing paths", draws) as advance:
            for done, path in enumerate(fit.model.paths(fit.labelled, draws, seed)):
                probabilities += shares(path) / draws
                advance(done)
    direction = median_state(probabilities)
    columns = {
        key: fit.ratings.keys[key][cells.trace[first[sample]]] for key in ("recording", "dimension")
    }
    for name, cell in ("first", first), ("second", second):
        window = cells.window[cell[sample]]
        columns |= {f"{name}_start": start[window], f"{name}_end": end[window]}
    columns["direction"] = pd.Categorical.from_codes(direction, DIRECTIONS, ordered=True)
    columns |= {"support": votes[np.arange(len(votes)), direction], "raters": raters}
    return pd.DataFrame(
        columns | {f"p_{name}": p for name, p in zip(DIRECTIONS, probabilities.T, strict=True)}
    )
