"""Reading what rating tools write, and writing labels."""

from bayesord.io.reading import read_ratings

__all__ = ["read_ratings"]
