"""Fitted models: what each method learns, and how that labels, checks and describes itself."""
