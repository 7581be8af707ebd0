"""The Fit, and what is derived from it."""
