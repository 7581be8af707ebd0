"""One target over raters for each frame, and runs of one label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesord.ratings import KEYS
from bayesord.ratings.panel import Panel
from bayesord.results.labelled import Labelled
from bayesord.results.tables import entropy, label_columns

TIE = 0.01  # A split this close to even is a tie between raters.


def median_state(probabilities: np.ndarray) -> np.ndarray:
    """The ordinal hard label. Raters split evenly between low and high give medium."""
    below = np.zeros(len(probabilities))
    lower, upper = np.zeros((2, len(probabilities)), np.int8)
    for column in probabilities.T[:-1]:
        below += column
        lower += below < 0.5 - TIE
        upper += below <= 0.5 + TIE
    # Between neighbours, a tie goes to the one nearer the middle of the scale.
    return (lower + upper + (lower + upper < probabilities.shape[1] - 1)) // 2


def pooled_columns(
    fit: Labelled,
    dimension: np.ndarray,
    total: np.ndarray,
    own_entropy: np.ndarray,
    raters: np.ndarray,
) -> dict[str, Any]:
    """The consensus, from sums over raters of their probabilities and entropies."""
    soft = (total / raters[:, None]).astype(np.float32)
    whole, uncertainty = entropy(soft), (own_entropy / raters).astype(np.float32)
    state = np.empty(len(soft), np.int8)
    for code, name in enumerate(fit.ratings.dimensions):
        state[dimension == code] = median_state(soft[dimension == code, : len(fit.names[name])])
    return label_columns(fit, dimension, state, soft) | {
        "expected": soft @ np.arange(soft.shape[1], dtype=np.float32),
        "raters": raters,
        "entropy": whole,
        "disagreement": np.maximum(whole - uncertainty, 0),
        "uncertainty": uncertainty,
    }


def consensus(
    fit: Labelled, panels: Sequence[Panel] | None = None, spans: bool = False
) -> pd.DataFrame:
    parts, first_traces = [], []
    for panel in fit.ratings.panels() if panels is None else panels:
        rated = panel.frame >= 0
        probabilities = fit.probabilities.take(panel.frame, axis=0)
        probabilities[~rated] = 0
        sums = (
            panel.time,
            panel.end,
            probabilities.sum(0),
            entropy(probabilities).sum(0),
            rated.sum(0),
        )
        heard = sums[-1] > 0
        parts.append(sums if heard.all() else [part[heard] for part in sums])
        first_traces.append(panel.traces[0])
    counts = [len(part[0]) for part in parts]
    time, end, *totals = map(np.concatenate, zip(*parts, strict=True))
    columns = {
        key: fit.ratings.keys[key][first_traces].repeat(counts)
        for key in ("recording", "dimension")
    }
    columns["time"] = time
    if spans or fit.ratings.spans is not None:
        columns |= {"start": time, "end": end}
    return pd.DataFrame(
        columns | pooled_columns(fit, columns["dimension"].codes, *totals), copy=False
    )


def runs(fit: Labelled, of_consensus: bool) -> pd.DataFrame:
    if of_consensus:
        return _joined(consensus(fit, spans=True), ["recording", "dimension"])
    ratings, parts = fit.ratings, []
    for _, frames in ratings.pieces():
        table = ratings.to_frame(frames)
        if ratings.spans is None:
            table = table.assign(start=table["time"], end=np.round(table["time"] + ratings.step, 9))
        state = fit.state[table.index]
        label = label_columns(
            fit, table["dimension"].array.codes, state, fit.probabilities[table.index]
        )["label"]
        parts.append(_joined(table.assign(state=state, label=label), KEYS))
    return pd.concat(parts, ignore_index=True)


def _joined(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    start, end = table["start"].to_numpy(), table["end"].to_numpy()
    breaks = start[1:] - end[:-1] > 1e-6
    for column in (*(table[key].array.codes for key in keys), table["state"].to_numpy()):
        breaks |= column[1:] != column[:-1]
    opens = np.flatnonzero(np.append(True, breaks))
    closes = end[np.append(opens[1:], len(end)) - 1]
    # Rounded times must not make neighbours overlap, which Praat refuses.
    closes[:-1] = np.where(
        abs(closes[:-1] - start[opens[1:]]) < 1e-6, start[opens[1:]], closes[:-1]
    )
    joined = table.iloc[opens].assign(end=closes)
    return joined[[*keys, "start", "end", "state", "label"]].reset_index(drop=True)
