"""Hidden Markov model kernels on plain arrays."""

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.batch import (
    Expectations,
    draw_paths,
    draw_traces,
    expectations,
    state_probabilities,
    summed_probabilities,
    viterbi,
)
from bayesord.hmm.general import Chains, Smoothed, draw_states, likeliest_states, smooth

__all__ = [
    "Chains",
    "Expectations",
    "Parameters",
    "Smoothed",
    "Traces",
    "draw_paths",
    "draw_states",
    "draw_traces",
    "expectations",
    "likeliest_states",
    "smooth",
    "state_probabilities",
    "summed_probabilities",
    "viterbi",
]
