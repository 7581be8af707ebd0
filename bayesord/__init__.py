"""Ordinal labels from continuous emotion ratings, with hidden Markov models."""

from importlib import import_module
from typing import Any

import lazy_loader

from bayesord.caches import redirect_unwritable_caches

redirect_unwritable_caches()

# The names in __init__.pyi load on first use, so an EM run never imports PyMC, matplotlib or torch.
_public, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must not need the optional speech libraries.
__all__ = [name for name in _names if name not in ("measures", "plots", "speech")]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bayesord")
    if name == "plots":  # A package within a package, which lazy-loader does not import.
        return import_module("bayesord.report.plots")
    return _public(name)
