"""A Fit in a few lines."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from bayesord.posterior.priors import default_priors

if TYPE_CHECKING:
    from bayesord.results.fit import Fit

METHODS = {
    "em": "EM, with levels for each rater",
    "paper": "the method of Wu et al., with a model for each trace",
    "posterior": "the hierarchical posterior",
}


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(fit: Fit) -> str:
    ratings, estimates = fit.ratings, fit.parts["estimates"]
    unit = "frame" if ratings.spans is None else "segment"
    lines = [
        f"Fit by {METHODS[fit.method]}",
        f"  {counted(np.count_nonzero(fit.state >= 0), unit)} labelled in "
        f"{counted(len(ratings.recordings), 'recording')} by "
        f"{counted(len(ratings.raters), 'rater')}",
    ]
    for dimension, names in fit.names.items():
        state = fit.state[ratings.dimension_rows(dimension)[1]]
        counts = np.array([np.count_nonzero(state == k) for k in range(len(names))])
        levels = np.median(
            estimates["level_mean"].to_numpy()[estimates["dimension"].to_numpy() == dimension],
            axis=0,
        )
        parts = (
            f"{n} {c / counts.sum():.0%} (near {v:.3g})"
            for n, c, v in zip(names, counts, levels, strict=False)
        )
        lines.append(f"  {dimension}: {', '.join(parts)}")
    if priors := fit.settings.get("priors"):
        usual = {name: str(prior) for name, prior in default_priors().items()}
        own = [f"{name} ~ {prior}" for name, prior in priors.items() if prior != usual.get(name)]
        lines.append(
            f"  priors: {'; '.join([*own, 'otherwise the defaults']) if own else 'the defaults'}"
        )
    statuses = Counter(fit.status()["status"])
    lines += [f"  {counted(count, 'trace')}: {status}" for status, count in statuses.most_common()]
    checks = fit.checks()
    lines.append(f"  {checks['passed'].sum()} of {len(checks)} checks passed")
    lines += [
        f"  FAILED {c.check}: {c.message} {c.advice}" for c in checks.itertuples() if not c.passed
    ]
    return "\n".join(lines)
