"""Relative labels: whether the rating goes up or down, within a stretch or between two windows."""

from typing import Any

import numpy as np
import pandas as pd

from bayesord.consensus.levels import chances
from bayesord.consensus.track import Track
from bayesord.errors import InputError, require_positive
from bayesord.fitted.sampled import SampledModel
from bayesord.progress import progress
from bayesord.ragged import positions
from bayesord.results.labelled import Labelled
from bayesord.results.targets import median_state
from bayesord.results.windowed import (
    Asked,
    Cells,
    Windows,
    asked,
    fused_means,
    placed,
    row_names,
)

DIRECTIONS = ["down", "same", "up"]
MARGIN = 0.1  # Of the gap between levels: about the least move that a hand makes on purpose.
VOTED_MARGIN = 0.5  # Of a state: the label must have changed for most of the window.
MOST_JUDGEMENTS = 50_000_000  # Pairs times their raters; each takes about 50 bytes on the way.


def _direction_columns(chance: np.ndarray, direction: np.ndarray) -> dict[str, Any]:
    columns = {"direction": pd.Categorical.from_codes(direction, DIRECTIONS, ordered=True)}
    return columns | {f"p_{name}": p for name, p in zip(DIRECTIONS, chance.T, strict=True)}


def _fused_change(
    fit: Labelled, track: Track, rows: Asked, first: np.ndarray, second: np.ndarray, least: float
) -> dict[str, Any]:
    """From the rows `first` to the rows `second`. It goes up if it more likely than not rose by
    `least`. Errors that both rows share cancel:

        variance = s1^2 + s2^2 - 2 c s1 s2, where s are the rows' errors and c their correlation
    """
    fused, _ = fused_means(track, placed(fit.ratings, track.timeline, rows), rows.seconds)
    start, end = rows.seconds.T
    spans = np.column_stack([start, np.maximum(end, start + track.timeline.step)])
    own = np.sqrt(track.error_correlation(spans, spans))
    alike = track.error_correlation(spans[first], spans[second]) / (own[first] * own[second])
    change = fused.value[second] - fused.value[first]
    before, after = fused.error[first], fused.error[second]
    sd = np.sqrt((after - before) ** 2 + 2 * before * after * (1 - alike).clip(0))
    chance = chances(change, sd, np.array([-least, least]))
    direction = np.where(np.isnan(change), -1, 1 + (chance[:, 2] > 0.5) - (chance[:, 0] > 0.5))
    return {"change": change, "sd": sd} | _direction_columns(chance, direction)


def changes(fit: Labelled, over: float, hop: float | None, margin: float | None) -> pd.DataFrame:
    require_positive("margin", margin := MARGIN if margin is None else margin)
    ratings = fit.ratings
    # The last frame has nothing after it to be compared with.
    last = ratings.extents().set_index("recording")["end"] - (
        ratings.step if ratings.spans is None else 1e-3
    )
    table = ratings.windows(over, hop)
    whole = np.isclose(table["end"] - table["start"], over)
    table = table[whole & (table["end"] <= table["recording"].map(last) + 1e-6)]
    ends = pd.DataFrame({"recording": pd.concat([table["recording"]] * 2)})
    rows = Asked(ends, np.concatenate([table["start"], table["end"]])[:, None].repeat(2, 1))
    first, second = np.arange(len(ends)).reshape(2, -1)
    tables = [
        row_names(ratings, dimension, table["recording"])
        | {edge: table[edge].to_numpy() for edge in ("start", "end")}
        | _fused_change(fit, track, rows, first, second, margin * track.model.levels.gap)
        for dimension, track in fit.tracks.items()
    ]
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def pairs(
    fit: Labelled, windows: Windows, within: float, margin: float | None, draws: int, seed: int
) -> pd.DataFrame:
    for name, number in ("within", min(within, 1e300)), ("draws", draws):
        require_positive(name, number)
    require_positive("margin", MARGIN if margin is None else margin)
    table, seconds = asked(fit.ratings, windows, None)
    recording = pd.Index(fit.ratings.recordings).get_indexer(table["recording"])
    order = np.lexsort([seconds[:, 0], recording])
    rows, later = Asked(table.iloc[order], seconds[order]), np.zeros(len(order), int)
    start = rows.seconds[:, 0]
    for own in rows.table.groupby("recording").indices.values():
        reach = np.searchsorted(start[own], start[own] + within + 1e-9, "right")
        later[own] = own[0] + reach - own - 1
    tables = [_pairs(fit, name, rows, later, margin, draws, seed) for name in fit.tracks]
    return pd.concat(tables, ignore_index=True)


def _pairs(
    fit: Labelled,
    dimension: str,
    rows: Asked,
    later: np.ndarray,
    margin: float | None,
    draws: int,
    seed: int,
) -> pd.DataFrame:
    """Each row with the `later` rows that follow it, where some rater rated both."""
    track = fit.tracks[dimension]
    line = track.timeline
    cells = Cells(fit, line, placed(fit.ratings, line, rows))
    partners = later[cells.row]
    if partners.sum() > MOST_JUDGEMENTS:
        raise InputError(
            f"That makes {partners.sum():,} judgements of pairs; the limit is {MOST_JUDGEMENTS:,}. "
            "Use longer windows or a shorter `within`."
        )
    one = np.arange(len(partners)).repeat(partners)
    other = one + 1 + positions(partners)
    both = cells.rated[one] & cells.rated[other]
    one, other = one[both], other[both]
    keys, pair = np.unique(cells.row[one] * len(later) + cells.row[other], return_inverse=True)
    (first, second), raters = np.divmod(keys, len(later)), np.bincount(pair)

    def shares(by_frame: np.ndarray, least: float | np.ndarray) -> np.ndarray:
        mean = cells.mean(by_frame) / least
        rise = mean[other] - mean[one]
        direction = 1 + (rise >= 1 - 1e-6) - (rise <= 1e-6 - 1)
        counts = np.bincount(3 * pair + direction, minlength=3 * len(raters))
        return counts.reshape(-1, 3) / raters[:, None]

    margin = margin or (VOTED_MARGIN if fit.votes(dimension) else MARGIN)
    least = margin * track.model.levels.gap
    columns = _fused_change(fit, track, rows, first, second, least)
    if fit.votes(dimension):
        votes = chance = shares(fit.state, margin)
        if isinstance(fit.model, SampledModel):
            with progress("Drawing paths"):
                paths = fit.model.paths(fit.labelled, draws, seed)
                chance = sum((shares(path, margin) for path in paths), 0 * votes) / draws
        columns |= _direction_columns(chance, median_state(chance))
    else:
        votes = shares(fit.ratings.values, least * track.gains(fit.ratings)[cells.trace])
    columns["support"] = votes[np.arange(len(votes)), columns["direction"].codes]
    names = row_names(fit.ratings, dimension, rows.table["recording"].iloc[first])
    for name, row in ("first", first), ("second", second):
        names[f"{name}_start"], names[f"{name}_end"] = rows.seconds[row].T
    return pd.DataFrame(names | columns | {"raters": raters})
