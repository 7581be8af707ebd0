"""Point estimates: the paper's method, and levels for each rater."""
