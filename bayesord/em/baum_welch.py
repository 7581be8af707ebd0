"""The EM loop, for many models at once. Each method brings its own M-step and stopping rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesord.hmm import Expectations, Parameters, Traces, expectations

# Both are given the indices of the models that are still running.
type Maximise = Callable[[Expectations, Parameters, np.ndarray], Parameters]
type Settled = Callable[[np.ndarray, np.ndarray, Expectations], np.ndarray]


class Outcome(NamedTuple):
    parameters: Parameters
    totals: Expectations  # at each model's last E-step
    iterations: np.ndarray
    converged: np.ndarray


def why_stopped(converged: np.ndarray) -> np.ndarray:
    return np.where(converged, "converged", "iteration limit").astype(object)


def summed(
    found: Expectations, owner: np.ndarray, weight: np.ndarray | None = None
) -> Expectations:
    """Totals for each distinct value of the sorted `owner`."""
    opens = np.flatnonzero(np.diff(owner, prepend=-1))
    parts = list(found) if weight is None else [(part.T * weight).T for part in found]
    if len(opens) < len(owner):
        parts = [np.add.reduceat(part, opens) for part in parts]
    return Expectations(*parts)


def baum_welch(
    traces: Traces,
    owner: np.ndarray,
    start: Parameters,
    maximise: Maximise,
    settled: Settled,
    most: int,
    weight: np.ndarray | None = None,
) -> Outcome:
    """Repeat E-step, M-step and test. `owner` gives each trace's model; every model needs one."""
    parameters = Parameters(*(np.array(field, float) for field in start))
    models = len(parameters.mean)
    iterations, converged = np.zeros(models, int), np.zeros(models, bool)
    rows = np.argsort(owner, kind="stable")
    for iteration in range(1, most + 1):
        running = np.flatnonzero(~converged)
        rows = rows[~converged[owner[rows]]]
        found = expectations(traces.take(rows), parameters.take(owner[rows]))
        totals = summed(found, owner[rows], None if weight is None else weight[rows])
        parameters.put(running, maximise(totals, parameters.take(running), running))
        iterations[running] = iteration
        if iteration == 1:
            latest = totals
            continue
        converged[running] = settled(totals.log_likelihood, latest.log_likelihood[running], totals)
        for kept, part in zip(latest, totals, strict=True):
            kept[running] = part
        if converged.all():
            break
    return Outcome(parameters, latest, iterations, converged)


def gain_for_each_frame(tolerance: float) -> Settled:
    """A stopping rule that does not depend on the ratings' units."""
    return lambda new, old, totals: abs(new - old) <= tolerance * totals.visits.sum(1)


def in_order(parameters: Parameters) -> Parameters:
    """The same models with their states sorted by mean."""
    order = np.argsort(parameters.mean, axis=1, kind="stable")
    model = np.arange(len(order))[:, None]
    mean, sd, transition, initial = parameters
    moves = transition[model[..., None], order[:, :, None], order[:, None, :]]
    return Parameters(mean[model, order], sd[model, order], moves, initial[model, order])
