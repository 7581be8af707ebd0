"""A PyTensor graph as a list of instructions for one small machine, which is compiled once.

PyTensor has numba compile each of a graph's several hundred nodes, and does so again whenever the
graph changes. While a model is sampled its data and shapes are fixed. So all indexing, reshaping
and broadcasting can be worked out beforehand, and what is left is a few kinds of loop.
"""

from bayesord.posterior.tape.running import Runner, Tape
from bayesord.posterior.tape.translating import record

__all__ = ["Runner", "Tape", "record"]
