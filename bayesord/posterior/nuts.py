"""NUTS by nutpie for any PyMC model with continuous variables, with no compiling of its graph."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayesord.errors import InputError, listed, require_seed
from bayesord.fitted.convergence import with_arviz_names
from bayesord.fitted.sampled import USUAL_SAMPLER, Sampler
from bayesord.hmm.jit import kernel
from bayesord.limits import free_memory
from bayesord.posterior.graphs import initial_point
from bayesord.posterior.internals import DENSITY, NEAR_NORMAL, c_address, nutpie_target
from bayesord.posterior.tape import Runner, Tape, record
from bayesord.posterior.tape.machine import FUNCTION, call, pointer, run
from bayesord.progress import progress
from bayesord.threads import thread_count

# On the unconstrained scale. PyMC's 1, and even 0.3, start an HMM's chains in other modes.
JITTER = 0.05
POLL = 0.02  # Seconds between looks at the chains, for the progress bar and Ctrl-C.
CLIFF = -1e100  # The log-probability given to nutpie where a trajectory must end.
EARLY_DRAWS, EARLY_STEPS = 20, 32  # See `_early_limit`.
STATISTICS = (
    "diverging",
    "depth",
    "maxdepth_reached",
    "energy",
    "logp",
    "step_size",
    "n_steps",
    "mean_tree_accept",
)
BYTES_OF_STATISTICS = 300  # About what nutpie holds for each draw, those of tuning too.


class Recorded(NamedTuple):
    """Tensors of the model to work out at each draw, and what to do with their values."""

    tensors: Sequence[Any]
    take: Callable[[int, int, list[np.ndarray]], None]  # given chain, draw and the values


def sample(
    model: pm.Model,
    *,
    draws: int = USUAL_SAMPLER.draws,
    tune: int = USUAL_SAMPLER.tune,
    chains: int = USUAL_SAMPLER.chains,
    target_accept: float = USUAL_SAMPLER.target_accept,
    max_depth: int = USUAL_SAMPLER.max_depth,
    seed: int = 0,
) -> xr.DataTree:
    """Like `pm.sample` from the model's initial values, without the wait for compiling it."""
    if not isinstance(model, pm.Model):
        raise InputError(f"sample takes a PyMC model, not {type(model).__name__}.")
    sampler = Sampler(draws, tune, chains, target_accept, max_depth)
    return sample_model(model, sampler, seed, jitter=getattr(model, "jitter", None))


def sample_model(
    model: pm.Model,
    sampler: Sampler,
    seed: int,
    *,
    start: Mapping[str, np.ndarray] | None = None,
    jitter: Mapping[str, float] | None = None,
    keep: Sequence[str] | None = None,
    also: Recorded | None = None,
    moved: Callable[[int, int], np.ndarray] | None = None,
    logp: Any = None,
    check_bounds: bool = True,
    starts_close: bool = False,
) -> xr.DataTree:
    """Draws as `pm.sample` gives them, with ArviZ's names for the statistics.

    Args:
        start: free variables' values by name, in place of the model's initial values.
        jitter: by name, how far from there a chain may begin on the unconstrained scale.
        keep: the names to keep; by default every free and deterministic variable.
        moved: given chain and draw, what to add to its position before it is recorded.
        logp: the density to sample, in place of the model's own.
        check_bounds: False saves time if the parameters are valid by construction.
        starts_close: the start is an estimate from the data, which allows a quicker integrator.
    """
    sampler.checked()
    require_seed(seed)
    if discrete := model.discrete_value_vars:
        raise InputError(f"NUTS cannot sample discrete variables: {listed(discrete)}.")
    names = [variable.name for variable in model.unobserved_RVs] if keep is None else list(keep)
    with progress("Preparing the model"):
        point = initial_point(model, start, seed)
        density = density_tape(model, point, check_bounds, logp)
        tensors = [*(model[name] for name in names), *(also.tensors if also else ())]
        results = record(point, model.replace_rvs_by_values(tensors))
    centre = np.concatenate([value.ravel() for value in point.values()])
    if not all(np.isfinite(part).all() for part in Runner(density)(centre)):
        raise InputError("The model's log-probability or its gradient is not finite at the start.")
    widths = [(jitter or {}).get(model.values_to_rvs[value].name, JITTER) for value in point]
    spread = np.repeat(widths, [value.size for value in point.values()])
    stores = _room_for(results.shapes[: len(names)], sampler)

    def chain(number: int) -> _Chain:
        evaluate = Runner(results)

        def take(draw: int, position: np.ndarray) -> None:
            values = evaluate(position + moved(number, draw) if moved else position)
            for store, value in zip(stores, values, strict=False):
                store[number, draw] = value
            if also:
                also.take(number, draw, values[len(stores) :])

        def first_position(seed: int) -> np.ndarray:
            return centre + spread * np.random.default_rng(seed).uniform(-1, 1, len(centre))

        own_seed = np.random.SeedSequence(seed, spawn_key=[number]).generate_state(1, np.uint64)
        return _Chain(density, first_position, take, sampler, int(own_seed[0]), starts_close)

    statistics = _run(chain, sampler)
    numbering = {"chain": np.arange(sampler.chains), "draw": np.arange(sampler.draws)}
    posterior = _labelled(model, dict(zip(names, stores, strict=True)))
    groups = {"posterior": posterior, "sample_stats": with_arviz_names(statistics)}
    return xr.DataTree.from_dict(
        {name: part.assign_coords(numbering) for name, part in groups.items()}
    )


def density_tape(
    model: pm.Model, point: dict[Any, np.ndarray], check_bounds: bool = True, logp: Any = None
) -> Tape:
    """From the value variables to the log-probability and its gradient, end to end."""
    logp = model.logp() if logp is None else logp
    slopes: Any = pytensor.grad(logp, list(point), disconnected_inputs="ignore")
    return record(point, [logp, pt.concatenate([slope.ravel() for slope in slopes])], check_bounds)


def _room_for(shapes: Sequence[tuple[int, ...]], sampler: Sampler) -> list[np.ndarray]:
    each_draw = 8 * sum(map(math.prod, shapes))
    steps = sampler.draws + sampler.tune
    needed = sampler.chains * (sampler.draws * each_draw + steps * BYTES_OF_STATISTICS)
    if needed > (free := free_memory()):
        raise InputError(
            f"{sampler.chains:,} chains of {sampler.draws:,} draws after {sampler.tune:,} to tune "
            f"need {needed / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free. Ask for fewer."
        )
    return [np.empty((sampler.chains, sampler.draws, *shape)) for shape in shapes]


def _labelled(model: pm.Model, stores: dict[str, np.ndarray]) -> xr.Dataset:
    variables = {}
    for name, store in stores.items():
        given = model.named_vars_to_dims.get(name) or [None] * (store.ndim - 2)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given)]
        variables[name] = ("chain", "draw", *dims), store
    used = sorted({dim for dims, _ in variables.values() for dim in dims[2:]})
    return xr.Dataset(
        variables, {dim: list(labels) for dim in used if (labels := model.coords.get(dim))}
    )


@kernel
def _density(size: int, position_at: int, gradient_at: int, logp_at: int, data_at: int) -> int:
    """What nutpie calls. See `DENSITY`, and `_Chain` for the data."""
    data = pointer(data_at, np.int64)
    data[1] -= 1
    stopping, machine, memory_at, tape_at = data[0] or data[1] == 0, data[2], data[3], data[4]
    inputs, total, slopes, memory = data[5], data[6], data[7], pointer(memory_at, np.float64)
    position, gradient = pointer(position_at, np.float64), pointer(gradient_at, np.float64)
    for i in range(size):
        memory[inputs + i] = position[i]
    if stopping or call(machine, memory_at, tape_at):
        # A cliff ends any trajectory. nutpie panics if a point that it had accepted is refused.
        pointer(logp_at, np.float64)[0] = CLIFF
        for i in range(size):
            gradient[i] = 1.0
        return 0
    logp = pointer(logp_at, np.float64)[0] = memory[total]
    faults = 0
    for i in range(size):
        slope = gradient[i] = memory[slopes + i]
        faults += not abs(slope) < np.inf
    return 1 if faults or not abs(logp) < np.inf else 0


class _Limit(NamedTuple):
    draws: int
    steps: int


def _early_limit(sampler: Sampler, starts_close: bool) -> _Limit:
    """How many of the first draws are cut short, and at which step.

    nutpie's first mass matrices rest on a few draws. Among thousands of parameters some are far
    out, so steps are tiny and trees are deep. Those only help a chain that has far to travel.
    """
    # The cut counts as a rejected step, which must leave the target within reach.
    steps = max(EARLY_STEPS, 2 ** math.ceil(math.log2(2 / (1 - sampler.target_accept))))
    if starts_close:
        return _Limit(sampler.tune // 2, steps)
    return _Limit(min(EARLY_DRAWS, sampler.tune // 4), 2 * steps)


class _Chain:
    """One chain, running in a thread of nutpie's, in memory of its own."""

    def __init__(
        self,
        density: Tape,
        first_position: Callable[[int], np.ndarray],
        take: Callable[[int, np.ndarray], None],
        sampler: Sampler,
        seed: int,
        starts_close: bool,
    ) -> None:
        self.early = _early_limit(sampler, starts_close)
        self.runner, self.take, self.tune, self.steps = Runner(density), take, sampler.tune, 0
        self.failure: BaseException | None = None
        machine = c_address(run, FUNCTION)
        places = self.runner.memory.ctypes.data, density.rows.ctypes.data
        addresses = [part.start for part in (density.inputs, *density.outputs)]
        # Whether to stop, and the steps after which this draw is cut short, if ever.
        self.data = np.array([False, self._most_steps(), machine, *places, *addresses])
        size = density.inputs.stop - density.inputs.start
        self.running = nutpie.sample(
            nutpie_target(
                size, c_address(_density, DENSITY), self.data, first_position, self._drawn
            ),
            draws=sampler.draws,
            tune=sampler.tune,
            chains=1,
            cores=1,
            target_accept=sampler.target_accept,
            maxdepth=sampler.max_depth,
            blocking=False,
            progress_bar=False,
            save_warmup=False,
            seed=seed,
            **(NEAR_NORMAL if starts_close else {}),
        )

    def _most_steps(self) -> int:
        return self.early.steps * (self.steps < self.early.draws)

    def _drawn(self, position: np.ndarray) -> None:
        try:
            if self.steps >= self.tune:
                self.take(self.steps - self.tune, position)
        except BaseException as error:  # It cannot pass through nutpie.
            self.failure = error
        self.steps += 1
        self.data[1] = self._most_steps()

    def statistics(self, wait: float) -> xr.Dataset | None:
        """None if it is still running after this many seconds."""
        try:
            return self.running.wait(timeout=wait)["sample_stats"].to_dataset()[list(STATISTICS)]
        except TimeoutError:
            return None
        finally:
            self.runner.raise_failure()
            if self.failure is not None:
                raise self.failure

    def stop(self) -> None:
        self.data[0] = True  # nutpie alone would first finish its draw, which can take seconds.
        with suppress(RuntimeError):
            self.running.cancel()


def _run(chain: Callable[[int], _Chain], sampler: Sampler) -> xr.Dataset:
    """Keep a chain on each core until all are done."""
    waiting, steps = deque(range(sampler.chains)), sampler.tune + sampler.draws
    running: dict[int, _Chain] = {}
    done: dict[int, xr.Dataset] = {}
    with progress("Sampling", sampler.chains * steps) as advance:
        try:
            while waiting or running:
                while waiting and len(running) < thread_count():
                    running[waiting[0]] = chain(waiting[0])
                    waiting.popleft()
                for number, own in list(running.items()):
                    if (found := own.statistics(POLL / len(running))) is not None:
                        assert own.steps == steps, "nutpie skipped or repeated a draw"
                        done[number] = found
                        del running[number]
                advance(len(done) * steps + sum(own.steps for own in running.values()))
        finally:
            for own in running.values():
                own.stop()
    return xr.concat([done[number] for number in sorted(done)], "chain").drop_attrs()
