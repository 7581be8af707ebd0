"""What the consensus is worth, and what each rater adds to it."""

from typing import Any

import numpy as np
import pandas as pd

from bayesord.consensus.agreement import GOOD
from bayesord.consensus.lags import LONGEST
from bayesord.consensus.learning import LATE
from bayesord.errors import InputError, listed, require_positive
from bayesord.results.labelled import Labelled

FAULTS = {
    "flat": "flat (never moved)",
    "copy": "copy (the same ratings as another rater's, so counted once)",
    "reversed": "reversed (ran against the rest)",
    "noisy": "noisy (followed the rest poorly)",
    "late": f"late ({LATE:g} s or more behind the rest)",
}
VERDICTS = {
    "yes": "good to train on",
    "with care": "use with care",
    "no": "too unreliable to train on",
}


def reliability(fit: Labelled, target: float = GOOD, prob: float = 0.9) -> pd.DataFrame:
    for name, number in ("The target reliability", target), ("prob", prob):
        if not 0 < number < 1:
            raise InputError(f"{name} must lie between 0 and 1, not {number}.")
    rows = []
    for dimension, track in fit.tracks.items():
        agreement = track.agreement
        lower, upper = agreement.interval(prob)
        rows.append(
            {
                "dimension": dimension,
                "raters": agreement.raters,
                "reliability": agreement.reliability(),
                "lower": lower,
                "upper": upper,
                "verdict": agreement.verdict,
                "target": target,
                "needed": agreement.raters_for(target),
            }
        )
    return pd.DataFrame(rows)


def raters(fit: Labelled, best: int = 4) -> pd.DataFrame:
    require_positive("best", best)
    tables = []
    for dimension, model in fit.consensus_models.items():
        table = model.fusion.raters
        if fit.has_ratings:
            if dimension not in fit.tracks:
                continue
            table = table.loc[fit.tracks[dimension].timeline.raters]
        rank = table["agreement"].where(table["advice"] == "keep").rank(ascending=False)
        table = table.assign(
            dimension=dimension,
            weight=table["weight"] / (table["weight"].sum() or np.nan),
            hire=rank <= best,
        )
        tables.append(table[["dimension", "weight", "agreement", "lag", "advice", "hire"]])
    return pd.concat(tables).reset_index()


def reliability_sentence(row: Any) -> str:
    """For a row of `reliability`."""
    if row.verdict == "unknown":
        needs = "two raters who move and overlap, and were not chosen for agreeing"
        return f"{row.dimension}: reliability unknown. It takes {needs}."
    text = (
        f"{row.dimension}: reliability {row.reliability:.2f} ({row.lower:.2f} to {row.upper:.2f}) "
        f"with {row.raters:.3g} raters, {VERDICTS[row.verdict]}."
    )
    if round(row.reliability, 2) < row.target and row.needed > row.raters:
        return f"{text} {row.needed:.0f} raters would reach {row.target:g}."
    return text


def rater_sentences(fit: Labelled, dimension: str) -> list[str]:
    table = raters(fit).query("dimension == @dimension")
    return [
        f"{fault}: {listed(names)}"
        for advice, fault in FAULTS.items()
        if len(names := table["rater"][table["advice"] == advice])
    ]


def methods_sentences(fit: Labelled) -> list[str]:
    """How the consensus was made, for a paper's methods."""
    voted = [name for name in fit.tracks if fit.votes(name)]
    scaled = "each trace was standardised, " * fit.ratings.relative
    aligned = (
        f"any clear lag of up to about {LONGEST:g} s behind the other raters was removed, "
        * (fit.ratings.spans is None)
    )
    text = [
        f"For the consensus, {scaled}{aligned}each rater's offset and gain were matched to the "
        "other raters' on the same material, and raters were weighted by their range and their "
        "correlation with the rest. The weighted mean was filtered to keep, at each time scale, "
        "the share of its variance that raters had in common."
    ]
    if len(voted) < len(fit.tracks):
        text.append(
            "This fused rating was labelled with a Gaussian hidden Markov model of its own, and "
            "each label's probability was taken from the fused rating's error."
        )
    if voted:
        text.append(f"The consensus label of {listed(voted)} is the median of the raters' labels.")
    known = reliability(fit).dropna(subset="reliability")
    figures = [
        f"{row.reliability:.2f} for {row.dimension} "
        f"(90% interval {row.lower:.2f} to {row.upper:.2f})"
        for row in known.itertuples()
    ]
    if figures:
        chosen = any(step.action == "keep_agreeing" for step in fit.ratings.preparation)
        text.append(
            "The fused rating's reliability, its expected correlation with a second panel's, was "
            f"{listed(figures)}{', judged as before raters were chosen' * chosen}."
        )
    return text
