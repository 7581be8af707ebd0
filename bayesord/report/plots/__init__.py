"""Pictures of fits and ratings, each from a function that returns a matplotlib Figure."""

from bayesord.report.plots.effects import along, effects, level_differences
from bayesord.report.plots.measures import comparison_matrices, measures
from bayesord.report.plots.parameters import (
    densities,
    differences,
    dwell_times,
    levels,
    transitions,
)
from bayesord.report.plots.sampler import energy, predictive, rank, sampler_trace
from bayesord.report.plots.segments import (
    heat_map,
    histogram,
    lengths,
    predictions,
    timeline,
    violins,
)
from bayesord.report.plots.traces import consensus, traces

__all__ = [
    "along",
    "comparison_matrices",
    "consensus",
    "densities",
    "differences",
    "dwell_times",
    "effects",
    "energy",
    "heat_map",
    "histogram",
    "lengths",
    "level_differences",
    "levels",
    "measures",
    "predictions",
    "predictive",
    "rank",
    "sampler_trace",
    "timeline",
    "traces",
    "transitions",
    "violins",
]
