"""The posterior of the hierarchical model that `build_model` makes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from bayesord import dims, hmm
from bayesord.em.levels import Levels
from bayesord.fitted import convergence, newcomers, predictive
from bayesord.fitted.checks import Check
from bayesord.fitted.decoding import Decoder
from bayesord.fitted.labelling import Labelling, Names
from bayesord.fitted.model import Datasets
from bayesord.fitted.ordering import decode_in_order
from bayesord.fitted.raters import RaterModel
from bayesord.fitted.sampled import DECODED_DRAWS, REPORTED, SampledModel, evenly
from bayesord.fitted.study import Study
from bayesord.hmm.chains import normalised
from bayesord.priors import default_priors
from bayesord.ratings import Ratings

MONITORED = ("level_mean", "level_sd", "transition", "group_transition", "coefficient")
FORMAT_1_EFFECTS = "The transition logits had effects of rater, recording and group."


@dataclass(frozen=True, eq=False, kw_only=True)
class HierarchicalPosterior(SampledModel, RaterModel):
    kind = "hierarchical"
    description = "the hierarchical posterior"

    priors: dict[str, str]
    sd: str  # "shared" or "state"
    adjust: bool
    scaling: tuple[float, float] | None
    additions: tuple[str, ...] = ()  # the names of what the user added to the model
    # (traces, states, states) posterior means, with the effects of the recordings that were fitted
    trace_transition: np.ndarray | None = None

    @property
    def monitored(self) -> list[xr.DataArray]:
        names = (*MONITORED, *self.additions)
        found = {name: self.posterior[name] for name in names if name in self.posterior}
        if dims.SOLUTION in self.sample_stats:
            solution = self.sample_stats[dims.SOLUTION].to_numpy()
            for name in found.keys() - {"level_mean", "level_sd"}:
                # A solution adds to log odds, and so nearly to log chances.
                chances = name in ("transition", "group_transition")
                draws: Any = np.log(found[name].clip(1e-300)) if chances else found[name]
                found[name] = convergence.within_solutions(draws, solution)
        return list(found.values())

    def _representative_draws(self) -> hmm.Parameters:
        """Evenly thinned draws, moved so that their mean levels are those of all the draws."""
        every, total = self.draws, len(self.draws.mean)
        some = every.take(evenly(total, min(DECODED_DRAWS, total)))
        return some._replace(mean=np.sort(some.mean + every.mean.mean(0) - some.mean.mean(0)))

    def decoder(self, ratings: Ratings, sharpening: np.ndarray | float = 1.0) -> Decoder:
        draws = self._representative_draws()
        return Decoder.of(ratings, self.estimates, draws, sharpening, with_drift=True)

    def label(self, ratings: Ratings, names: Names) -> Labelling:
        # Where the evidence needs no discount the posterior is exact, and is left so.
        return decode_in_order(self.decoder(ratings), names, only_discounted=True)

    def under_prior(self) -> Self | None:
        if self.prior is None or self.prior.value is None:
            return None
        return replace(self, posterior=self.prior.value, trace_transition=None)

    def of_traces(self, ratings: Ratings, kept: np.ndarray) -> Self:
        matrices = None if self.trace_transition is None else self.trace_transition[kept]
        return replace(self, trace_transition=matrices, log_likelihood=None)

    def with_newcomers(self, fits: dict[str, Levels]) -> Self:
        return replace(
            super().with_newcomers(fits),
            posterior=newcomers.with_draws(self.posterior, fits, self.step, self.seed),
            trace_transition=None,
            log_likelihood=None,
            prior=None,
        )

    def for_sharing(self) -> Self:
        # Named variables only: one that the user added could hold anything.
        wanted = {*REPORTED, *self.priors, "population_level", "coefficient", "panel_coefficient"}
        model = super().for_sharing()
        posterior = self.posterior[[name for name in self.posterior if name in wanted]]
        kept = posterior[dims.RATER].isin(model.estimates.keys[dims.RATER].to_numpy())
        return replace(
            model,
            posterior=posterior.sel({dims.RATER: kept}),
            study=self.study and self.study.for_sharing(),
            trace_transition=None,
            log_likelihood=None,
            prior=None,
        )

    def _trace_models(self, ratings: Ratings, count: int) -> Iterator[hmm.Parameters]:
        """For some draws, each trace's HMM with its recording's effect at the posterior mean."""
        draws, rows = self._representative_draws(), self.estimates.rows_of(ratings)
        effect: np.ndarray | float = 1.0
        if self.trace_transition is not None:
            effect = self.trace_transition / draws.transition.mean(0)[rows]
        for draw in evenly(len(draws.mean), count):
            models = draws.take(draw).take(rows)
            yield models._replace(transition=normalised(models.transition * effect))

    def replicates(self, seen: Ratings, count: int, seed: int) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(seed)
        for models in self._trace_models(seen, count):
            yield hmm.draw_traces(seen.length, models, rng)[1]

    def checks(self, labelling: Labelling | None) -> Iterator[Check]:
        yield from super().checks(labelling)
        if labelling is None or self.trace_transition is None:
            return
        seen, rng = predictive.at_step(labelling.ratings, self.step), np.random.default_rng(0)
        traces = hmm.Traces.packed(seen.values, seen.length)
        pairs = (
            predictive.PathPair(
                given_ratings=hmm.draw_paths(traces, models, rng),
                from_model=hmm.draw_traces(seen.length, models, rng)[0],
            )
            for models in self._trace_models(seen, predictive.CHECKED_DRAWS)
        )
        yield from predictive.checks(seen, labelling.names, self.states, pairs)

    def summary_lines(self) -> list[str]:
        usual = {name: str(prior) for name, prior in default_priors().items()}
        own = [f"{name} ~ {text}" for name, text in self.priors.items() if text != usual.get(name)]
        lines = [
            f"priors: {'; '.join([*own, 'otherwise the defaults']) if own else 'the defaults'}"
        ]
        if self.additions:
            lines.append(f"added to the model: {', '.join(self.additions)}")
        return lines + (self.study.summary_lines() if self.study else [])

    def methods(self, labelling: Labelling) -> list[str]:
        step = self.step_in_words(labelling)
        text = [
            *([] if self.scaling else self.how_scaled()),
            f"A hierarchical Gaussian hidden Markov model with a step of {step} gave each rater "
            f"ordered means and {'one SD' if self.sd == 'shared' else 'an SD for each state'}.",
            *(self.study.methods() if self.study else [FORMAT_1_EFFECTS]),
        ]
        if self.additions:
            text.append(f"It was extended with {', '.join(self.additions)}.")
        text.append(self.how_sampled(self.seed))
        if self.adjust:
            text.append(
                "The posterior is an adjusted one: the levels' uncertainty came from a Bayesian "
                "bootstrap of the recordings, and transitions were estimated given the levels."
            )
        return text + super().methods(labelling)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "priors": self.priors,
            "sd": self.sd,
            "adjust": self.adjust,
            "scaling": self.scaling and list(self.scaling),
            "additions": list(self.additions),
            **(self.study.settings() if self.study else {}),
        }

    def to_datasets(self) -> Datasets:
        datasets = super().to_datasets()
        if self.trace_transition is not None:
            matrices = (dims.TRACE, *dims.MATRIX), self.trace_transition
            datasets["effects"] = xr.Dataset({"trace_transition": matrices})
        if self.study is not None:
            datasets["visits"] = self.study.to_dataset()
        return datasets

    @classmethod
    def saved_fields(cls, datasets: Datasets, settings: Mapping[str, Any]) -> dict[str, Any]:
        effects, visits = datasets.get("effects"), datasets.get("visits")
        return super().saved_fields(datasets, settings) | {
            "priors": settings["priors"],
            "sd": settings["sd"],
            "adjust": settings["adjust"],
            "scaling": settings["scaling"] and tuple(settings["scaling"]),
            "additions": tuple(settings["additions"]),
            "study": None if visits is None else Study.from_saved(visits, settings),
            "trace_transition": None if effects is None else effects["trace_transition"].to_numpy(),
        }
