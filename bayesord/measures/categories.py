"""Transitions where the emotion category changes and where it does not: section 5 of Wu et al."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from bayesord.dims import MATRIX
from bayesord.errors import InputError, listed, require_choice
from bayesord.results.fit import Fit
from bayesord.results.tables import long_table

PRIMARY = ("happy", "sad", "angry", "neutral")  # The categories that the paper compares.
ARROW = " to "


def agreed(
    turns: pd.DataFrame, keep: Sequence[str] | None = PRIMARY, agreement: float = 0.6
) -> pd.Series:
    """Which turns have one of these categories, by over this share of the votes if that
    is known."""
    if lacking := {"recording", "start", "end", "category"} - set(turns):
        raise InputError(f"The table of turns lacks these columns: {listed(sorted(lacking))}.")
    category = turns["category"].fillna("").astype(str).str.casefold()
    share = pd.to_numeric(
        turns.get("agreement", pd.Series(1.0, turns.index)), errors="coerce"
    ).fillna(1)
    if (share > 1).any():
        raise InputError("A turn's agreement is a share from 0 to 1, not a percentage.")
    wanted = category != "" if keep is None else category.isin([name.casefold() for name in keep])
    return wanted & (share > agreement + 1e-9)


def join_turns(
    turns: pd.DataFrame,
    keep: Sequence[str] | None = PRIMARY,
    agreement: float = 0.6,
    longest_gap: float = 10.0,
) -> pd.DataFrame:
    """A segment for each two agreed turns in a row, ready for `Ratings.cut`.

    `turns` has `recording, start, end, category` and perhaps `agreement`. A segment's `group`
    is "neutral to happy" or the like.
    """
    turns = turns.assign(
        kept=agreed(turns, keep, agreement), category=turns["category"].astype(str).str.casefold()
    )
    turns = turns.sort_values(["recording", "start"], ignore_index=True)
    one, two = turns[:-1], turns[1:].reset_index(drop=True)
    joined = (
        one["kept"]
        & two["kept"]
        & (one["recording"] == two["recording"])
        & (two["start"] - one["end"] <= longest_gap)
    )
    table = pd.DataFrame(
        {
            "turn": one["recording"].astype(str)
            + "/"
            + (one.groupby("recording").cumcount() + 1).astype(str),
            "recording": one["recording"],
            "start": one["start"],
            "end": np.maximum(one["end"], two["end"]),
            "first": one["category"],
            "second": two["category"],
            "group": one["category"] + ARROW + two["category"],
            "change": one["category"] != two["category"],
        }
    )
    return table[joined].reset_index(drop=True)


def segment_counts(segments: pd.DataFrame) -> pd.DataFrame:
    """Table 3: segments by their first turn's category, in rows, and their second's."""
    names = sorted(
        {*segments["first"], *segments["second"]}, key=lambda n: ((*PRIMARY, n).index(n), n)
    )
    return pd.crosstab(segments["first"], segments["second"]).reindex(
        index=names, columns=names, fill_value=0
    )


def trace_matrices(fit: Fit) -> np.ndarray:
    """Each trace's own matrix: fitted by the paper's method, or else counted from its labels."""
    if fit.model.estimates.by_trace:
        return fit.model.estimates.for_traces(fit.ratings).transition
    counts = np.zeros((len(fit.ratings.traces), fit.states, fit.states))
    for row in range(len(counts)):
        state = fit.state[fit.ratings.frames(row)].astype(int)
        moves = (state[:-1] * fit.states + state[1:])[(state[:-1] >= 0) & (state[1:] >= 0)]
        counts[row].flat = np.bincount(moves, minlength=fit.states**2)
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(-1, keepdims=True)


def ks_tests(
    fit: Fit,
    groups: Mapping[str, str],
    pairs: Sequence[tuple[str, str]] | None = None,
    level: float = 0.05,
) -> pd.DataFrame:
    """Table 4: a two-sample KS test for each cell of the traces' transition matrices.

    By default each "a to a" group meets each "a to b" group; other groups all meet each other.
    A posterior with these groups adds `posterior_differs`, at the same level.
    """
    from scipy.stats import ks_2samp

    ratings = fit.ratings
    group = ratings.groups(groups).to_numpy()
    present = [name for name in dict.fromkeys(map(str, groups.values())) if name in group]
    if pairs is None:
        steady = [name for name in present if ARROW in name and len(set(name.split(ARROW))) == 1]
        changing = [name for name in present if name not in steady]
        pairs = list(product(steady, changing)) or list(combinations(present, 2))
    if not pairs:
        raise InputError("The KS tests need at least two groups with ratings.")
    matrices, dimension, tables = trace_matrices(fit), ratings.codes("dimension"), []
    keys = pd.DataFrame({"dimension": ratings.dimensions})
    for pair in pairs:
        for name in pair:
            require_choice("group", name, present)
        found = np.full((2, len(keys), fit.states, fit.states), np.nan)
        for code in range(len(keys)):
            sides = [matrices[(group == name) & (dimension == code)] for name in pair]
            for i, j in np.ndindex(found.shape[2:]):
                samples = [side[~np.isnan(side[:, i, j]), i, j] for side in sides]
                if all(map(len, samples)):
                    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                        found[:, code, i, j] = ks_2samp(*samples)[:2]
        reason = np.where(np.isnan(found[1]), "a group has no trace in this state", "")
        columns = {
            "statistic": found[0],
            "p_value": found[1],
            "reject": found[1] < level,
            "reason": reason,
        }
        table = long_table(fit, keys.assign(first=pair[0], second=pair[1]), MATRIX, columns)
        if fit.model.groups == {str(k): str(v) for k, v in groups.items()}:
            cells = fit.compare_transitions(*pair, prob=1 - level)
            table["posterior_differs"] = (cells["lower"] > 0) | (cells["upper"] < 0)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def rejection_ratio(tests: pd.DataFrame) -> pd.DataFrame:
    """The share of moves between different states that are rejected, averaged over comparisons."""
    moves = tests[(tests["from_state"] != tests["to_state"]) & (tests["reason"] == "")]
    each = moves.groupby(["dimension", "first", "second"])[
        tests.columns.intersection(["reject", "posterior_differs"])
    ].mean()
    table = each.groupby("dimension").mean().rename(columns={"reject": "rejection_ratio"})
    return table.assign(comparisons=each.groupby("dimension").size()).reset_index()
