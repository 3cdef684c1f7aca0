"""Pickles that name some objects instead of holding them.

When cloudpickle loads a class in the process that defined it, it overwrites the class's methods
with copies whose globals are frozen. So whatever comes back must only name the user's code.
"""

import io
import pickle
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import cloudpickle


def dumps(value: Any, name_of: Callable[[Any], Hashable]) -> bytes:
    """Pickle a value, less the objects for which `name_of` gives something other than None."""

    class Pickler(cloudpickle.Pickler):
        persistent_id = staticmethod(name_of)

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def loads(payload: bytes, named: Mapping[Any, Any]) -> Any:
    """Load a pickle, with the given objects in the place of their names."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return named[name]

    return Unpickler(io.BytesIO(payload)).load()


def naming(named: Mapping[Any, Any]) -> Callable[[Any], Hashable]:
    """Give the `name_of` that matches `named`."""
    names = {id(value): name for name, value in named.items()}
    return lambda value: names.get(id(value))
