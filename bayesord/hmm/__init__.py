"""Hidden Markov model kernels on plain arrays."""

from bayesord.hmm.batch import (
    Expectations,
    Parameters,
    Traces,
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
