"""Tells who is using a loader. A framework or a wrapper does not announce itself to its data, but
it is among the callers of `__iter__` and `__len__`.

It runs on the trainer's thread, never for a single batch, and keeps nothing.
"""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple


class Caller(NamedTuple):
    module: str
    function: str
    owner: Any  # its `self`, or None

    def is_method_of(self, *names: str) -> bool:
        """By the names of classes, so that no framework has to be imported."""
        return any(kind.__name__ in names for kind in type(self.owner).__mro__)


def callers() -> Iterator[Caller]:
    """The nearest first."""
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        owner = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
        yield Caller(str(frame.f_globals.get("__name__")), code.co_name, owner)
        frame = frame.f_back
