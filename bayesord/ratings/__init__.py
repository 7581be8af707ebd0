"""Ratings and their preparation."""

from bayesord.ratings.ratings import KEYS, Ratings

__all__ = ["KEYS", "Ratings"]
