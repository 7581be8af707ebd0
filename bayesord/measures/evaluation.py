"""All the measures of a fit at once, as the papers' tables."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from bayesord.errors import InputError
from bayesord.measures import categories, conversion, segments
from bayesord.measures.corpus import agreement_statistics
from bayesord.measures.panels import PANELS, split_panels
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.fit import Fit

TITLES = {
    "split_panels": "A few raters' consensus and averages: correlation with the other raters",
    "quantisation": "Quantisation error (RMSE) and separation of levels",
    "change_consensus": "Change consensus between ratings and labels (Wu et al., Table 1)",
    "inter_rater_agreement": "Inter-rater agreement on changes (Wu et al., Table 2)",
    "agreement_statistics": "Agreement statistics",
    "segment_counts": "Segments by the categories of their two turns (Wu et al., Table 3)",
    "ks_tests": "KS tests of transition probabilities (Wu et al., Table 4)",
    "rejection_ratio": "Rejection ratio of moves between states",
    "distribution": "Distribution of merged ratings (Cauzinille et al., Table 1)",
    "segment_lengths": "Segment lengths in seconds",
    "long_segments": "Segments over the length limit",
}


class Evaluation(dict[str, pd.DataFrame]):
    """Tables by name; printing shows them all."""

    def __repr__(self) -> str:
        shown = []
        for name, table in self.items():
            if "reason" in table and not table["reason"].any():
                table = table.drop(columns="reason")
            text = (
                table.head(24).round(3).to_string(index=False, na_rep="-")
                if len(table)
                else "None."
            )
            shown.append(
                f"{TITLES[name]}\n{text}" + f"\n... {len(table):,} rows in all" * (len(table) > 24)
            )
        return "\n\n".join(shown)


def _side_by_side(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    keys = ["dimension", "span"]
    means = pd.DataFrame(
        {name: table.groupby(keys)[column].mean() for name, table in tables.items()}
    )
    reason = tables["hmm"].groupby(keys)["reason"].min()
    return means.assign(reason=reason).reset_index()


def evaluate(
    fit: Fit,
    groups: Mapping[str, str] | None = None,
    spans: Sequence[float] = conversion.SPANS,
    limit: float = segments.LIMIT,
    panels: int = PANELS,
) -> Evaluation:
    """The consensus beside the usual averages, over so many split `panels`; then the papers'
    measures beside the threshold baseline. `groups` adds the KS tests."""
    ratings, tables = fit.ratings, Evaluation()
    with progress("Evaluating"):
        if panels:
            tables["split_panels"] = split_panels(ratings, fit.states, panels=panels)
        fits = {"baseline": fit.baseline(), "hmm": fit}
        errors = pd.concat(
            conversion.quantisation(f).assign(labels=name) for name, f in fits.items()
        )
        tables["quantisation"] = (
            errors.groupby(["dimension", "labels"])
            .agg(
                rmse=("rmse", "mean"),
                rmse_sd=("rmse", "std"),
                printed=("printed", "mean"),
                separation=("separation", "mean"),
            )
            .reset_index()
        )
        if ratings.spans is None:
            kept = {name: conversion.change_consensus(f, spans) for name, f in fits.items()}
            sources: dict[str, Ratings | Fit] = {"interval": ratings, **fits}
            agreed = {
                name: conversion.inter_rater_agreement(s, spans) for name, s in sources.items()
            }
            tables["change_consensus"] = _side_by_side(kept, "consensus")
            tables["inter_rater_agreement"] = _side_by_side(agreed, "agreement")
        else:
            tables["distribution"] = segments.distribution(ratings)
            tables["segment_lengths"] = segments.segment_lengths(ratings, limit)
            tables["long_segments"] = segments.long_segments(ratings, limit)
        tables["agreement_statistics"] = agreement_statistics(fit)
        groups = fit.model.groups if groups is None else groups
        if len(groups):
            _add_tests(tables, fit, dict(groups.items()))
    return tables


def _add_tests(tables: Evaluation, fit: Fit, groups: Mapping[str, str]) -> None:
    tables["ks_tests"] = categories.ks_tests(fit, groups)
    tables["rejection_ratio"] = categories.rejection_ratio(tables["ks_tests"])


def evaluate_turns(
    ratings: Ratings,
    turns: pd.DataFrame,
    fit: Callable[[Ratings, dict[str, str] | None], Fit],
    keep: Sequence[str] | None = categories.PRIMARY,
) -> Evaluation:
    """Wu et al.'s whole evaluation: fit and measure the agreed turns, then their joined segments.

    `fit` is given ratings and, for the segments, their groups.
    """
    turns = turns[turns["recording"].astype(str).isin(ratings.recordings)]
    chosen, joined = turns[categories.agreed(turns, keep)], categories.join_turns(turns, keep)
    if not len(chosen):
        raise InputError(
            "No turn of a rated recording has one of the categories with over 60% agreement."
        )
    tables = evaluate(fit(ratings.cut(chosen), None))
    tables["segment_counts"] = (
        categories.segment_counts(joined).rename_axis(columns=None).reset_index()
    )
    if joined["group"].nunique() > 1:
        groups = dict(zip(joined["turn"], joined["group"], strict=True))
        _add_tests(tables, fit(ratings.cut(joined), groups), groups)
    return tables
