"""From fitted parameters to states on the ratings' own grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesord import hmm
from bayesord.hmm.chains import restep
from bayesord.hmm.jit import kernel
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.estimates import model_of_trace, parameters_of, representative_draws
from bayesord.threads import in_threads

DECODERS = ("viterbi", "marginal", "threshold")
DECODED_AT_ONCE = 250_000  # Frames: few enough to stay in the processor's cache.


@kernel
def _average(total: np.ndarray, draws: int, probabilities: np.ndarray, state: np.ndarray) -> None:
    """Fill in the mean probabilities, and the likeliest state of each frame."""
    share = 1 / draws
    for t in range(len(total)):
        best, top = 0, 0.0
        for k in range(total.shape[1]):
            probabilities[t, k] = total[t, k] * share
            if total[t, k] > top:
                best, top = k, total[t, k]
        state[t] = best


@dataclass(frozen=True)
class Decoder:
    ratings: Ratings
    draws: hmm.Parameters  # (draws, models, ...), for one frame's step
    model: np.ndarray  # for each trace
    power: np.ndarray  # for each trace

    @classmethod
    def of(cls, ratings: Ratings, parts: dict[str, xr.Dataset]) -> "Decoder":
        estimates = parts["estimates"]
        if "posterior" in parts:
            draws = representative_draws(parts["posterior"], estimates)
        else:
            draws = hmm.Parameters(*(field[None] for field in parameters_of(estimates)))
        if ratings.spans is None:
            draws = draws._replace(
                transition=restep(draws.transition, ratings.step / estimates.step)
            )
        model = model_of_trace(estimates, ratings)
        # Frames whose noise is correlated over n frames each count for 1 / sqrt(n).
        power = np.maximum(estimates["memory"].to_numpy() / ratings.step, 1) ** -0.5
        sharpening = parts["decoding"]["sharpening"].to_numpy() if "decoding" in parts else 1
        return cls(ratings, draws, model, power[model] * sharpening)

    def _piece(self, rows: slice, frames: slice) -> hmm.Traces:
        return hmm.Traces.packed(self.ratings.comparable[frames], self.ratings.length[rows])

    def _models(self, draw: int, rows: slice) -> hmm.Parameters:
        return hmm.Parameters(*(field[draw] for field in self.draws)).take(self.model[rows])

    def decode(self, decoder: str = "marginal") -> tuple[np.ndarray, np.ndarray]:
        """Each frame's state, -1 if unrated, and its probabilities averaged over the draws."""
        count, _, states = self.draws.mean.shape
        state = np.empty(len(self.ratings.values), np.int8)
        probabilities = np.empty((len(state), states), np.float32)

        def label(piece: tuple[slice, slice]) -> int:
            rows, frames = piece
            traces = self._piece(rows, frames)
            for draw in range(count):
                models, power = self._models(draw, rows), self.power[rows]
                if decoder == "threshold":
                    even = np.full(models.transition.shape, 1 / states)
                    models = models._replace(transition=even, initial=even[:, 0])
                    power = np.ones(len(power))
                if draw == 0:
                    total = hmm.state_probabilities(traces, models, power)
                else:
                    total += hmm.state_probabilities(traces, models, power)
            _average(total, count, probabilities[frames], state[frames])
            if decoder == "viterbi":
                state[frames] = hmm.viterbi(traces, self._models(0, rows), self.power[rows])
            return frames.stop

        with progress("Labelling", len(state)) as advance:
            for done in in_threads(label, self.ratings.pieces(DECODED_AT_ONCE)):
                advance(done)
        for row in np.flatnonzero(self.ratings.flat):
            frames = self.ratings.frames(row)
            level = probabilities[frames][~np.isnan(self.ratings.values[frames])].mean(
                0, dtype=float
            )
            probabilities[frames], state[frames] = level, level.argmax()
        for frames in self._settle(state):
            probabilities[frames] = state[frames, None] == np.arange(states)
        return state, probabilities

    def paths(self, count: int, seed: int) -> Iterator[np.ndarray]:
        """Joint draws of every frame's state, one at a time."""
        rng = np.random.default_rng(seed)
        for draw in np.linspace(0, len(self.draws.mean) - 1, count).astype(int):
            path = np.empty(len(self.ratings.values), np.int8)
            for rows, frames in self.ratings.pieces():
                models = self._models(draw, rows)
                path[frames] = hmm.draw_paths(
                    self._piece(rows, frames), models, rng, self.power[rows]
                )
            for row in np.flatnonzero(self.ratings.flat):
                frames = self.ratings.frames(row)
                path[frames] = rng.choice(path[frames][~np.isnan(self.ratings.values[frames])])
            self._settle(path)
            yield path

    def _settle(self, state: np.ndarray) -> list[slice]:
        """Set the states that need no model: categories, whose frames are returned, and gaps."""
        ratings, kept = self.ratings, []
        for dimension in ratings.dimensions:
            if ratings.keeps_categories(dimension, self.draws.mean.shape[-1]):
                kept.append(frames := ratings.dimension_rows(dimension)[1])
                state[frames] = np.rint(
                    np.nan_to_num(ratings.values[frames] - ratings.scales[dimension][0])
                )
        state[np.isnan(ratings.values)] = -1
        return kept
