"""Priors as data. Levels are on the raters' common scale, whose SD is 1."""

from collections.abc import Mapping
from typing import Any

from bayesord.errors import InputError, require_choice

LOCATED_BY_MU = ("Normal", "StudentT", "Laplace", "Logistic")


class Prior:
    """A PyMC distribution by name, such as `Prior("HalfNormal", sigma=0.5)`."""

    def __init__(self, distribution: str, **parameters: float) -> None:
        self.distribution, self.parameters = distribution, parameters

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{self.distribution}({arguments})"

    @property
    def is_zero(self) -> bool:
        return self.distribution == "Fixed" and self.parameters == {"value": 0}

    def shifted(self, name: str, dims: tuple[str, ...], shift: Any) -> Any:
        """The same variable, sampled as itself plus `shift` if its distribution allows that."""
        import pymc as pm

        if self.distribution not in LOCATED_BY_MU:
            return self.variable(name, dims)
        moved = self.parameters | {"mu": self.parameters.get("mu", 0) + shift}
        raw = Prior(self.distribution, **moved).variable(f"{name}_raw", dims)
        return pm.Deterministic(name, raw - shift, dims=dims)

    def variable(self, name: str, dims: tuple[str, ...]) -> Any:
        """The prior as a variable of the current model. A "Fixed" one is just its value."""
        import pymc as pm
        import pytensor.tensor as pt

        try:
            if self.distribution == "Fixed":
                shape = [pm.modelcontext(None).dim_lengths[dim] for dim in dims]
                return pm.Deterministic(
                    name, pt.full(shape, self.parameters["value"], "float64"), dims=dims
                )
            return getattr(pm, self.distribution)(name, **self.parameters, dims=dims)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"The prior {self} for {name} is not a PyMC distribution: {error}"
            ) from error


def default_priors() -> dict[str, Prior]:
    """Every prior by name. The model page of the manual says what each one governs."""
    return {
        "population_centre": Prior("Normal", mu=0.0, sigma=1.0),
        "population_log_gap": Prior("Normal", mu=0.0, sigma=0.7),
        "population_log_sd": Prior("Normal", mu=-1.0, sigma=1.0),
        "centre_scale": Prior("Fixed", value=0.5),
        "gap_scale": Prior("Fixed", value=0.4),
        "sd_scale": Prior("Fixed", value=0.5),
        "population_logit": Prior("Normal", mu=0.0, sigma=1.5),
        "group_scale": Prior("Fixed", value=1.0),
        "covariate_scale": Prior("Fixed", value=1.0),
        "rater_scale": Prior("LogNormal", mu=-1.0, sigma=0.6),
        "recording_scale": Prior("LogNormal", mu=-1.0, sigma=0.6),
        "turn_scale": Prior("LogNormal", mu=-1.0, sigma=0.6),
        "rater_slope_scale": Prior("LogNormal", mu=-1.4, sigma=0.9),
        "recording_slope_scale": Prior("LogNormal", mu=-1.4, sigma=0.9),
        "turn_slope_scale": Prior("LogNormal", mu=-1.4, sigma=0.9),
        "initial_logit": Prior("Normal", mu=0.0, sigma=1.5),
    }


def with_defaults(priors: Mapping[str, Prior] | None) -> dict[str, Prior]:
    chosen = default_priors()
    for name, prior in (priors or {}).items():
        require_choice("prior", name, chosen)
        if not isinstance(prior, Prior):
            raise InputError(f"The prior for {name} must be a bayesord.Prior, not {prior!r}.")
        chosen[name] = prior
    return chosen
