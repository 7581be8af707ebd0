"""The two papers' measures, and agreement statistics."""

from bayesord.measures.agreement import Statistic, ccc, icc, krippendorff_alpha, weighted_kappa
from bayesord.measures.categories import join_turns, ks_tests, rejection_ratio, segment_counts
from bayesord.measures.conversion import change_consensus, inter_rater_agreement, quantisation
from bayesord.measures.corpus import agreement_statistics
from bayesord.measures.panels import split_panels
from bayesord.measures.segments import distribution, long_segments, merged_ratings, segment_lengths

__all__ = [
    "Statistic",
    "agreement_statistics",
    "ccc",
    "change_consensus",
    "distribution",
    "icc",
    "inter_rater_agreement",
    "join_turns",
    "krippendorff_alpha",
    "ks_tests",
    "long_segments",
    "merged_ratings",
    "quantisation",
    "rejection_ratio",
    "segment_counts",
    "segment_lengths",
    "split_panels",
    "weighted_kappa",
]
