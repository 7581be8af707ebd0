"""A result that is worked out only if someone asks for it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any


class Deferred[Value]:
    def __init__(self, work: Callable[[], Value]) -> None:
        self._work = work

    @cached_property
    def value(self) -> Value:
        value = self._work()
        del self._work  # It may hold a whole PyMC model.
        return value

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the result, since the work cannot be pickled."""
        return {"value": self.value}
