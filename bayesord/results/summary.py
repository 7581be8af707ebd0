"""A Fit in a few lines."""

from collections import Counter

import numpy as np
import pandas as pd

from bayesord.results import panel, tables
from bayesord.results.labelled import Labelled


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _contents(fit: Labelled) -> str:
    if not fit.has_ratings:
        raters = fit.model.estimates.keys["rater"].nunique()
        return f"saved without its ratings; it knows {counted(raters, 'rater')}"
    ratings = fit.ratings
    unit = "frame" if ratings.spans is None else "segment"
    return (
        f"{counted(np.count_nonzero(fit.state >= 0), unit)} labelled in "
        f"{counted(len(ratings.recordings), 'recording')} by "
        f"{counted(len(ratings.raters), 'rater')}"
    )


def _levels(fit: Labelled, dimension: str) -> str:
    estimates, names = fit.model.estimates, fit.names[dimension]
    levels = np.median(estimates.parameters.mean[estimates.keys["dimension"] == dimension], axis=0)
    if fit.has_ratings:
        shares = fit.labelled.shares(dimension)
        names = [f"{name} {share:.0%}" for name, share in zip(names, shares, strict=True)]
    each = (f"{name} (near {level:.3g})" for name, level in zip(names, levels, strict=False))
    return f"{dimension}: {', '.join(each)}"


def _consensus(fit: Labelled) -> list[str]:
    lines = ["consensus:"]
    for row in panel.reliability(fit).itertuples():
        lines.append(f"  {panel.reliability_sentence(row)}")
        lines += [f"    {note}" for note in panel.rater_sentences(fit, row.dimension)]
    return lines


def describe(fit: Labelled, checks: pd.DataFrame) -> str:
    lines = [f"Fit by {fit.model.description}", f"  {_contents(fit)}"]
    lines += [f"  {_levels(fit, dimension)}" for dimension in fit.names]
    lines += [f"  {line}" for line in fit.model.summary_lines()]
    if fit.has_ratings:
        statuses = Counter(tables.status(fit)["status"]).most_common()
        lines += [f"  {counted(count, 'trace')}: {status}" for status, count in statuses]
        lines += [f"  {line}" for line in _consensus(fit)]
    lines.append(f"  {checks['passed'].sum()} of {len(checks)} checks passed")
    lines += [
        f"  FAILED {c.check}: {c.message} {c.advice}" for c in checks.itertuples() if not c.passed
    ]
    return "\n".join(lines)
