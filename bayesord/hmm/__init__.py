"""Hidden Markov model kernels on plain arrays."""

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.batch import (
    Expectations,
    draw_paths,
    draw_traces,
    expectations,
    state_probabilities,
    viterbi,
)

__all__ = [
    "Expectations",
    "Parameters",
    "Traces",
    "draw_paths",
    "draw_traces",
    "expectations",
    "state_probabilities",
    "viterbi",
]
