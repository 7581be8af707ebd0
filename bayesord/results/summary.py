"""A Fit in a few lines: the consensus and its raters first, then how it was made."""

import math

import numpy as np
import pandas as pd

from bayesord.results import panel, targets
from bayesord.results.labelled import Labelled
from bayesord.threads import in_threads


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def decimals_for(low: float, high: float) -> int:
    """Enough to tell apart a hundredth of this scale."""
    return 2 - math.floor(math.log10(high - low)) if high > low else 2


def _rounded(levels: np.ndarray) -> np.ndarray:
    """To a hundredth of their spread, so that rounding error around 0 reads as 0."""
    return levels.round(decimals_for(levels.min(), levels.max())) + 0.0


def consensus_levels(fit: Labelled, dimension: str) -> pd.DataFrame:
    """Each of the consensus's labels with its `share` of the time and its rounded `level`.

    Labels that come from a vote, or are the scale's own points, have no level.
    """
    track, names = fit.tracks[dimension], fit.names[dimension]
    state, level = track.state, np.full(len(names), np.nan)
    if fit.votes(dimension):

        def voted(piece: targets.Piece) -> pd.Series:
            return targets.piece_table(fit, piece, slots=np.arange(piece.low, piece.high))["state"]

        pieces = [p for p in targets.pieces(fit, targets.SLOTS_AT_ONCE) if p.dimension == dimension]
        state = np.concatenate(list(in_threads(voted, pieces)))
    elif not fit.ratings.keeps_categories(dimension, fit.states):
        level = _rounded(track.model.levels.chain.mean[0, : len(names)])
    state = np.minimum(state, len(names) - 1)
    time = np.bincount(state + 1, track.timeline.durations, len(names) + 1)[1:]
    return pd.DataFrame({"label": names, "share": time / (time.sum() or 1), "level": level})


def _consensus(fit: Labelled) -> list[str]:
    ratings = fit.ratings
    lines = [
        f"Consensus of {counted(len(ratings.raters), 'rater')} on "
        f"{counted(len(ratings.recordings), 'recording')}"
    ]
    for row in panel.reliability(fit).itertuples():
        labels = (
            f"{label} {share:.0%}" + ("" if np.isnan(level) else f" (near {level:g})")
            for label, share, level in consensus_levels(fit, row.dimension).itertuples(index=False)
        )
        notes = [", ".join(labels), *panel.rater_sentences(fit, row.dimension)]
        lines += [f"  {panel.reliability_sentence(row)}", *(f"    {note}" for note in notes)]
    return lines


def _without_ratings(fit: Labelled) -> list[str]:
    estimates = fit.model.estimates
    raters = counted(estimates.keys["rater"].nunique(), "rater")
    lines = [f"saved without its ratings; it knows {raters}"]
    for dimension, names in fit.names.items():
        own = estimates.parameters.mean[estimates.keys["dimension"] == dimension, : len(names)]
        levels = zip(names, _rounded(np.median(own, axis=0)), strict=True)
        lines.append(f"{dimension}: {', '.join(f'{name} (near {at:g})' for name, at in levels)}")
    return lines


def _labelled(fit: Labelled) -> list[str]:
    unit = "frame" if fit.ratings.spans is None else "segment"
    lines = [f"{counted(np.count_nonzero(fit.state >= 0), unit)} labelled"]
    if empty := len(fit.ratings.unrated):
        lines.append(f"{counted(empty, 'trace')} with no ratings, and so no labels")
    return lines


def describe(fit: Labelled, checks: pd.DataFrame) -> str:
    findings = [c for c in checks.itertuples() if c.finding]
    failed = [c for c in checks.itertuples() if not (c.passed or c.finding)]
    count = len(checks) - len(findings)
    details = [
        *(_labelled(fit) if fit.has_ratings else _without_ratings(fit)),
        *fit.model.summary_lines(),
        *(check.message + f" {check.advice}" * (not check.passed) for check in findings),
        f"{count - len(failed)} of {count} checks passed",
        *(f"FAILED {check.check}: {check.message} {check.advice}" for check in failed),
    ]
    lines = _consensus(fit) if fit.has_ratings else []
    return "\n".join([*lines, f"Fit by {fit.model.description}", *(f"  {d}" for d in details)])
