"""A study's design: a formula over covariates, and the matrix that it gives for some ratings."""
