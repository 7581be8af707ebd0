"""Ordinal labels from continuous emotion ratings, with hidden Markov models."""

from importlib import import_module
from typing import Any

# Names load on first use, so that an EM run never imports PyMC, matplotlib or torch.
_HOMES = {
    "errors": ["InputError"],
    "fitting": ["CheckWarning", "build_model", "fit_em", "fit_paper", "fit_posterior"],
    "io.msp": ["read_msp_categories", "read_msp_turns"],
    "io.reading": ["read_ratings"],
    "io.side_tables": ["read_groups"],
    "io.writing": ["write_table"],
    "measures.evaluation": ["evaluate", "evaluate_turns"],
    "posterior.distribution": ["HiddenMarkov"],
    "posterior.priors": ["Prior", "default_priors"],
    "ratings.lag": ["estimate_lag"],
    "ratings.raters": ["cronbach_alpha", "keep_agreeing", "screen_raters"],
    "ratings.ratings": ["Ratings"],
    "ratings.words": ["split_words"],
    "report.page": ["write_report"],
    "results.fit": ["Fit", "load"],
    "selection": ["compare_states"],
    "simulation": ["simulate"],
    "threads": ["set_threads"],
}
_MODULES = {"measures": "measures", "plots": "report.plots", "speech": "speech"}

__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bayesord")
    if name in _MODULES:
        return import_module(f"bayesord.{_MODULES[name]}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bayesord.{module}"), name)
    raise AttributeError(f"module 'bayesord' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES])
