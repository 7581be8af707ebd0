"""How the adjusted posterior carries its levels, and the doubt about them, to the transitions.

Frames are scored at fixed levels: the mode of the levels' own posterior, so priors on levels
reach the transitions. Each of EM's refits gives another such mode, a *solution*. Scoring the
frames with a solution instead would move the transitions' posterior, so each draw is dealt a
solution and moved by that much. This pools the solutions' posteriors at the cost of sampling one.
"""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from bayesord.posterior.climbing import Climber
from bayesord.posterior.graphs import initial_point, plain_logp
from bayesord.posterior.level_design import LevelDesign, Solutions
from bayesord.posterior.parts import Start
from bayesord.progress import progress

SOLUTIONS = 24  # The mean of their shifts is then known to a fifth of their SD.
OTHER_MODE = 0.5  # SDs. If no solution moves any level this far, all label the frames alike.
ESTIMATES = ("mean_estimate", "log_sd_estimate")
SCORING = ("scoring_mean", "scoring_log_sd")


def _is_scale(variable: Any) -> bool:
    """A scale is held where it starts, since a joint mode would shrink it to 0."""
    return variable.name.endswith("_scale")


def fix_scoring_levels(model: pm.Model, design: LevelDesign, start: Start) -> Solutions | None:
    """Set the levels that score the frames. Returns the solutions, if they differ from those.

    The model must hold only the levels so far.
    """
    if design.refits is None:
        return None
    arrays = design.arrays
    climber = Climber(
        plain_logp(model),
        initial_point(model, start),
        free=[model.rvs_to_values[rv] for rv in model.free_RVs if not _is_scale(rv)],
        data=[model[name] for name in ESTIMATES],
        results=model.replace_rvs_by_values([model["level_mean"], model["level_sd"]]),
    )

    def mode(*estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = climber.results(estimates)
        offset, gain = arrays.offset[..., None], arrays.gain[..., None]
        return (mean - offset) / gain, np.log(sd / gain)[..., : estimates[1].shape[-1]]

    mean, log_sd = mode(arrays.mean_estimate, arrays.log_sd_estimate)
    for name, values in zip(SCORING, (mean, log_sd), strict=True):
        model.set_data(name, values)
    refits = Solutions(*(part[:SOLUTIONS] for part in design.refits))
    if (abs(refits.mean - arrays.mean_estimate) < OTHER_MODE * np.exp(log_sd)).all():
        return None
    return Solutions(*map(np.stack, zip(*map(mode, *refits), strict=True)))


def shifts_of(
    model: pm.Model, solutions: Solutions | None, logp: Any = None
) -> dict[str, np.ndarray]:
    """For each free variable, (solution, ...) how far its mode moves. Empty with no solutions.

    Levels stay, since their posterior has this doubt already. So do bounded variables, which
    a shift could take out of their range. `logp` saves building the model's again.
    """
    if solutions is None:
        return {}
    of_levels = set(ancestors([model["mean_likelihood"], model["log_sd_likelihood"]]))
    start = initial_point(model)
    moving = [
        rv
        for rv in model.free_RVs
        if rv not in of_levels and not _is_scale(rv) and model.rvs_to_transforms[rv] is None
    ]
    with progress("Weighing other solutions"):
        free = [model.rvs_to_values[rv] for rv in moving]
        logp = model.logp() if logp is None else logp
        climber = Climber(logp, start, free, data=[model[name] for name in SCORING])
        found = zip(*map(climber.shifts, zip(*solutions, strict=True)), strict=True)
        shifts = {rv.name: np.stack(each) for rv, each in zip(moving, found, strict=True)}
    return {
        rv.name: shifts.get(rv.name, np.zeros((SOLUTIONS, *start[model.rvs_to_values[rv]].shape)))
        for rv in model.free_RVs
    }


def deal_solutions(chains: int, draws: int, seed: int) -> np.ndarray:
    """(chain, draw) a solution for each draw: all equally often, in a random order."""
    in_turn = np.tile(np.arange(draws) % SOLUTIONS, (chains, 1))
    return np.random.default_rng(seed).permuted(in_turn, axis=1)
