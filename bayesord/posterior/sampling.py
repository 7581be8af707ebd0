"""Draws from the hierarchical model by nutpie, as the groups of a DataTree."""

import threading
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from bayesord.dims import MATRIX
from bayesord.fitted.sampled import Sampler
from bayesord.posterior.compiled import arguments, compiled
from bayesord.posterior.model import HierarchicalModel
from bayesord.progress import progress
from bayesord.threads import thread_count

MOST_LOG_LIKELIHOODS = 8_000_000  # Past this many numbers, that group is thinned.
STATISTICS = ("diverging", "depth", "maxdepth_reached", "energy", "logp", "step_size", "n_steps")


def _start(model: HierarchicalModel) -> tuple[list[np.ndarray], np.ndarray]:
    """Each value variable at EM's estimate, and how far chains may start from there."""
    arrays, jitter = [], []
    for variable in model.free_RVs:
        shape = [len(model.coords[dim]) for dim in model.named_vars_to_dims[variable.name]]
        value = np.broadcast_to(model.start.get(variable.name, 0.0), shape)
        if variable.name in model.start and model.rvs_to_transforms[variable] is not None:
            value = np.log(value)
        arrays.append(np.array(value, float))
        jitter.append(np.full(value.size, model.jitter[variable.name]))
    return arrays, np.concatenate(jitter)


def _keep_freed_memory() -> None:
    """Stop glibc from returning each gradient's scratch memory to the system.

    Mapping it again takes longer than the gradient. glibc keeps twice the largest block that has
    been freed, for blocks up to 32 MiB: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


def sample(model: HierarchicalModel, sampler: Sampler, seed: int) -> xr.DataTree:
    """The model's kept variables, the sampler's statistics, and two summaries of each trace."""
    draws, tune, chains = sampler.draws, sampler.tune, sampler.chains
    with progress("Compiling the model (the first time takes a minute or two)"):
        functions, data = compiled(model), arguments(model)
        start, jitter = _start(model)
        at_start = functions.logp_and_gradient(*start, *data)
        *examples, _, matrices = functions.results(*start, *data)

    def of_position(function: Callable[..., tuple]) -> Callable[[np.ndarray], tuple]:
        room = np.empty(len(jitter))
        pieces = np.split(room, np.cumsum([array.size for array in start])[:-1])
        inputs = [
            piece.reshape(array.shape) for piece, array in zip(pieces, start, strict=True)
        ] + data

        def call(position: np.ndarray) -> tuple:
            room[:] = position
            return function(*inputs)

        return call

    # Draws are kept here rather than by nutpie, which would also hold all of the tuning ones.
    thinning = -(-chains * draws * len(matrices) // MOST_LOG_LIKELIHOODS)
    books: dict[int, list[np.ndarray]] = {}
    numbers = count()

    def recorder(*_: int) -> Callable[[np.ndarray], dict]:
        # nutpie does not say which chain this is for, so each draw reports the book it went in.
        results, drawn, number = of_position(functions.results), count(-tune), next(numbers)
        *stores, log_likelihood, matrix_sum = books[number] = [
            *(np.empty((draws, *example.shape)) for example in examples),
            np.empty((-(-draws // thinning), len(matrices)), np.float32),
            np.zeros(matrices.shape),
        ]

        def record(position: np.ndarray) -> dict[str, np.ndarray]:
            if (draw := next(drawn)) >= 0:
                *variables, each_trace, transition = results(position)
                for store, variable in zip(stores, variables, strict=True):
                    store[draw] = variable
                if draw % thinning == 0:
                    log_likelihood[draw // thinning] = each_trace
                matrix_sum[:] += transition
            return {"place": np.array([number, draw], float)}

        return record

    stopping = threading.Event()

    def density() -> Callable[[np.ndarray], tuple]:
        # nutpie stops only between draws, so after Ctrl-C the draws under way must end quickly.
        evaluate = of_position(functions.logp_and_gradient)
        return lambda position: at_start if stopping.is_set() else evaluate(position)

    centre = np.concatenate([array.ravel() for array in start])
    target = from_pyfunc(
        len(centre),
        density,
        recorder,
        [np.dtype(float)],
        [(2,)],
        ["place"],
        make_initial_point_fn=lambda seed: (
            centre + jitter * np.random.default_rng(seed).uniform(-1, 1, len(centre))
        ),
    )
    _keep_freed_memory()
    trace = _run(
        target,
        stopping,
        draws=draws,
        tune=tune,
        chains=chains,
        target_accept=sampler.target_accept,
        maxdepth=sampler.max_depth,
        seed=seed,
    )
    place = trace["posterior"]["place"].to_numpy().astype(int)
    assert (place[..., 1] == np.arange(draws)).all(), "nutpie skipped or repeated a draw"
    by_chain = (books.pop(number) for number in place[:, 0, 0])
    *stored, log_likelihood, matrix_sums = map(np.stack, zip(*by_chain, strict=True))

    numbering = {"chain": np.arange(chains), "draw": np.arange(draws)}
    variables = {
        name: (("chain", "draw", *model.named_vars_to_dims[name]), store)
        for name, store in zip(model.kept, stored, strict=True)
    }
    used = {dim for dims, _ in variables.values() for dim in dims[2:]}
    back = np.argsort(model.arrays.order)
    groups = {
        "posterior": xr.Dataset(
            variables, numbering | {dim: list(model.coords[dim]) for dim in sorted(used)}
        ),
        "sample_stats": trace["sample_stats"].to_dataset()[list(STATISTICS)].drop_attrs(),
        "log_likelihood": xr.Dataset(
            {"rating": (("chain", "draw", "trace"), log_likelihood[..., back])},
            numbering | {"draw": np.arange(0, draws, thinning), "trace": np.arange(len(back))},
        ),
        "effects": xr.Dataset(
            {"trace_transition": (("trace", *MATRIX), matrix_sums.mean(0)[back] / draws)}
        ),
    }
    return xr.DataTree.from_dict(groups)


def _run(target: Any, stopping: threading.Event, **settings: Any) -> xr.DataTree:
    """Sample with our own progress bar. nutpie alone would answer Ctrl-C with half a trace."""
    with progress(
        "Sampling", settings["chains"] * (settings["tune"] + settings["draws"])
    ) as advance:
        sampler = nutpie.sample(
            target,
            cores=min(thread_count(), settings["chains"]),
            blocking=False,
            progress_bar=False,
            progress_callback=lambda chains: advance(sum(chain.finished_draws for chain in chains)),
            save_warmup=False,
            **settings,
        )
        try:
            return sampler.wait()
        except BaseException:
            stopping.set()
            sampler.cancel()
            raise
