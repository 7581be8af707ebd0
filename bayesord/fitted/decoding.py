"""From fitted parameters to states on the ratings' own grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from bayesord import hmm
from bayesord.fitted.estimates import Estimates, for_frames
from bayesord.hmm.jit import kernel
from bayesord.hmm.lanes import WIDTH
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.threads import in_threads

RULES = ("viterbi", "marginal", "threshold")
DECODED_AT_ONCE = 250_000  # Frames: few enough to stay in the processor's cache.
# In a rater's SDs, the drift is DRIFT / separation**2. Both constants were set on simulated
# levels under correlated noise; see docs/validation.md.
DRIFT, MOST_DRIFT = 4.0, 0.55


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


def evidence_power(memory: np.ndarray, ratings: Ratings) -> np.ndarray:
    """Where noise stays correlated for n frames, each frame's density counts for 1 / sqrt(n)."""
    return np.maximum(memory / ratings.step, 1) ** -0.5


def drift_of(estimates: Estimates) -> np.ndarray:
    """For each row, the SD of the noise that is too slow to average out within a stay.

    The HMM takes such noise for a change of state, and so does not see it in its residuals. The
    closer the levels lie, the more of it is hidden.
    """
    share = np.minimum(DRIFT / np.maximum(estimates.separation, 1) ** 2, MOST_DRIFT)
    return share * estimates.parameters.sd.mean(1) * (estimates.memory > 0)


@dataclass(frozen=True)
class Decoder:
    """Gaussian HMMs, ready for one set of ratings."""

    ratings: Ratings
    draws: hmm.Parameters  # (draws, models, ...), for one frame's step
    model: np.ndarray  # for each trace, its row of the draws
    power: np.ndarray  # for each trace, the exponent of its frames' densities
    drift: np.ndarray  # for each model, the SD of a shift of all its levels, in each draw and trace

    @classmethod
    def of(
        cls,
        ratings: Ratings,
        estimates: Estimates,
        draws: hmm.Parameters,
        sharpening: np.ndarray | float,
        with_drift: bool = False,
    ) -> "Decoder":
        model = estimates.rows_of(ratings)
        power = evidence_power(estimates.memory, ratings)[model] * sharpening
        drift = drift_of(estimates) if with_drift else np.zeros(len(estimates.keys))
        return cls(ratings, for_frames(draws, estimates.step, ratings), model, power, drift)

    def _piece(self, rows: slice, frames: slice) -> hmm.Traces:
        return hmm.Traces.packed(self.ratings.comparable[frames], self.ratings.length[rows])

    def _models(self, draw: int, rows: slice, drifted: np.ndarray | float = 0.0) -> hmm.Parameters:
        """Each trace's HMM, with its levels shifted by `drifted` times its drift."""
        models = hmm.Parameters(*(field[draw] for field in self.draws)).take(self.model[rows])
        return models._replace(mean=models.mean + (drifted * self.drift[self.model[rows]])[:, None])

    def decode(self, rule: str = "marginal") -> tuple[np.ndarray, np.ndarray]:
        """Each frame's state, -1 if unrated, and its probabilities averaged over the draws."""
        count, _, states = self.draws.mean.shape
        state = np.empty(len(self.ratings.values), np.int8)
        probabilities = np.empty((len(state), states), np.float32)
        quantiles = [NormalDist().inv_cdf((draw + 0.5) / count) for draw in range(count)]

        def models_of(rows: slice, draw: int) -> hmm.Parameters:
            models = self._models(draw, rows, quantiles[draw])
            if rule != "threshold":
                return models
            even = np.full(models.transition.shape, 1 / states)
            return models._replace(transition=even, initial=even[:, 0])

        def label(piece: tuple[slice, slice]) -> int:
            rows, frames = piece
            traces = self._piece(rows, frames)
            power = np.ones(len(traces.length)) if rule == "threshold" else self.power[rows]
            total = hmm.summed_probabilities(traces, partial(models_of, rows), count, power)
            _average(total, count, probabilities[frames], state[frames])
            if rule == "viterbi":
                state[frames] = hmm.viterbi(traces, self._models(0, rows), self.power[rows])
            return frames.stop

        at_once = DECODED_AT_ONCE // min(count, WIDTH)
        with progress("Labelling", len(state)) as advance:
            for done in in_threads(label, self.ratings.pieces(at_once)):
                advance(done)
        settle_labels(self.ratings, state, probabilities)
        return state, probabilities

    def paths(self, count: int, seed: int) -> Iterator[np.ndarray]:
        """Joint draws of every frame's state, one at a time."""
        rng = np.random.default_rng(seed)
        for draw in np.linspace(0, len(self.draws.mean) - 1, count).astype(int):
            path = np.empty(len(self.ratings.values), np.int8)
            for rows, frames in self.ratings.pieces():
                drifted = rng.normal(size=len(self.model[rows])) if self.drift.any() else 0.0
                models = self._models(draw, rows, drifted)
                path[frames] = hmm.draw_paths(
                    self._piece(rows, frames), models, rng, self.power[rows]
                )
            settle_path(self.ratings, path, self.draws.mean.shape[-1], rng)
            yield path


def labels_from(ratings: Ratings, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's likeliest state and its probabilities, in the form that `decode` gives."""
    state, probabilities = probabilities.argmax(1).astype(np.int8), probabilities.astype(np.float32)
    settle_labels(ratings, state, probabilities)
    return state, probabilities


def settle_labels(ratings: Ratings, state: np.ndarray, probabilities: np.ndarray) -> None:
    """Give each flat trace one label, and set what needs no model: categories and gaps."""
    for row in np.flatnonzero(ratings.flat):
        frames = ratings.frames(row)
        level = probabilities[frames][~np.isnan(ratings.values[frames])].mean(0, dtype=float)
        probabilities[frames], state[frames] = level, level.argmax()
    states = probabilities.shape[1]
    for frames in _set_known_states(ratings, state, states):
        probabilities[frames] = state[frames, None] == np.arange(states)


def settle_path(ratings: Ratings, path: np.ndarray, states: int, rng: np.random.Generator) -> None:
    """What `settle_labels` does, for one draw of the states."""
    for row in np.flatnonzero(ratings.flat):
        frames = ratings.frames(row)
        path[frames] = rng.choice(path[frames][~np.isnan(ratings.values[frames])])
    _set_known_states(ratings, path, states)


def _set_known_states(ratings: Ratings, state: np.ndarray, states: int) -> list[slice]:
    """Mark the gaps, and make categories their own states. Returns the categories' frames."""
    kept = []
    for dimension in ratings.dimensions:
        if ratings.keeps_categories(dimension, states):
            kept.append(frames := ratings.dimension_rows(dimension)[1])
            rank = ratings.values[frames] - ratings.scales[dimension][0]
            state[frames] = np.rint(np.nan_to_num(rank))
    state[np.isnan(ratings.values)] = -1
    return kept
