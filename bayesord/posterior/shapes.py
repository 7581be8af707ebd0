"""What each argument of HiddenMarkov may look like, and what is said when it does not."""

from typing import NamedTuple

from bayesord.errors import InputError

type Shape = tuple[int | None, ...]  # None is a length that is not known yet.

MOST_STATES = 127  # A path holds each state in a signed byte.


class Layout(NamedTuple):
    """The axes that an argument has after those of the traces."""

    last: tuple[str, ...]
    may_vary: bool = False  # It may have an axis for time before those.


LAYOUTS = {
    "transition": Layout(("states", "states"), may_vary=True),
    "emission": Layout(("states",), may_vary=True),
    "mean": Layout(("states",), may_vary=True),
    "sd": Layout(("states",), may_vary=True),
    "initial": Layout(("states",)),
    "rated": Layout(("time",)),
    "covariates": Layout(("time", "covariates")),
    "slopes": Layout(("covariates", "states", "states")),
}


def varies(name: str, rank: int, trace_axes: int) -> bool:
    """An argument varies in time if it has an axis more than the traces account for."""
    layout = LAYOUTS[name]
    return layout.may_vary and rank == trace_axes + 1 + len(layout.last)


def count_states(shapes: dict[str, Shape]) -> int:
    """The kernel is compiled for a number of states, so that must be known when building."""
    lengths = (shapes[name][-1:] for name in ("transition", "mean", "emission") if name in shapes)
    states = next((length[0] for length in lengths if length and length[0]), None)
    if states is None or states > MOST_STATES:
        raise InputError(
            f"HiddenMarkov's `transition` has shape {shapes['transition']}. Its last two axes "
            f"must both be as long as there are states, at most {MOST_STATES}."
        )
    return states


def check_shapes(shapes: dict[str, Shape], values: Shape, trace_axes: int) -> None:
    """Refuse the first argument that does not fit `values`, which is (*traces, time)."""
    *traces, time = values
    lengths = {
        "states": count_states(shapes),
        "time": time,
        "covariates": (None, *shapes.get("covariates", ()))[-1],
    }
    for name, shape in shapes.items():
        last = [lengths[axis] for axis in LAYOUTS[name].last]
        allowed = [{length} for length in last]
        if name == "sd":
            allowed[0].add(1)
        if varies(name, len(shape), trace_axes):
            allowed.insert(0, {1, time, time and time - (name == "transition")})
        core = len(allowed)
        allowed = [{1, length} for length in traces] + allowed
        pairs = zip(shape[::-1], allowed[::-1], strict=False)
        fits = all(found is None or {found, None} & choices for found, choices in pairs)
        if not (fits and (core <= len(shape) <= len(allowed) or (name, shape) == ("sd", ()))):
            raise InputError(_complaint(name, shape, values, last))


def _complaint(name: str, shape: Shape, values: Shape, last: list[int | None]) -> str:
    layout, (*traces, time) = LAYOUTS[name], values
    forms = [f"{tuple(last)} for all traces alike"]
    if traces:
        forms.append(f"{(*traces, *last)} for each trace")
    if layout.may_vary:
        forms.append(f"{(*traces, time, *last)} to vary in time")
        if traces:
            forms.append(f"{(*[1] * len(traces), time, *last)} to vary alike in all traces")
    return (
        f"HiddenMarkov's `{name}` has shape {shape}, but must end in ({', '.join(layout.last)}). "
        f"For ratings of shape {values}, with time last, it can be {'; '.join(forms)}."
    )
