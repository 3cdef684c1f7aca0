"""Digests that change whenever an object's behaviour could, and are equal across processes.

A pickle will not do: it names a function without its code, and its bytes vary between runs.
"""

import copyreg
import dataclasses
import functools
import hashlib
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (bool, int, float, complex, str, bytes, np.dtype)
_BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl")


def fingerprint(value: Any) -> str:
    """Digest a value. An object may stand in for itself with a ``fingerprint`` attribute."""
    return Digester().hexdigest(value)


class Digester:
    """Digests each object once. A subclass may say otherwise what determines a value."""

    def __init__(self) -> None:
        # It keeps the objects alive, so that no identity is reused.
        self._seen: dict[int, tuple[Any, bytes]] = {}

    def hexdigest(self, value: Any) -> str:
        """Digest a value."""
        try:
            return self._digest(value).hex()
        except RecursionError:
            return _unmatchable()

    def _digest(self, value: Any) -> bytes:
        if value is None or isinstance(value, _PLAIN):
            return hashlib.sha256(repr(value).encode()).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"cycle"
            digest = hashlib.sha256(type(value).__qualname__.encode())
            for part in self.parts(value):
                digest.update(part if isinstance(part, memoryview) else self._digest(part))
            self._seen[id(value)] = value, digest.digest()
        return self._seen[id(value)][1]

    def unreadable(self, value: Any) -> Any:
        """Stand for what cannot be read, such as a connection: it might have changed."""
        return _unmatchable()

    def parts(self, value: Any) -> Any:
        """List what determines a composite value."""
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return value.items()
        if type(value) is np.ndarray and value.dtype.kind in "biufcSU":
            return f"{value.dtype}{value.shape}", np.ascontiguousarray(value).data
        if type(value) is np.ndarray and value.dtype.names:
            # The padding between fields, as in a fitted tree, holds arbitrary bytes.
            return [(name, value[name]) for name in value.dtype.names]
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if isinstance(value, types.ModuleType):
            return value.__name__, _module_state(value.__name__)
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, type | types.FunctionType):
            return _definition(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return (value.func,)
        if isinstance(value, staticmethod | classmethod):
            return (value.__func__,)
        return self._instance_parts(value)

    def _instance_parts(self, value: Any) -> Any:
        kind = type(value)
        is_ours = kind.__module__.startswith("bayescv.")
        if isinstance(getattr(kind, "fingerprint", None), property | functools.cached_property):
            return kind, value.fingerprint
        if isinstance(value, pd.DataFrame):
            return list(value.columns), value.index, [column.array for _, column in value.items()]
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return repr(value.dtype), getattr(value, "categories", None), np.asarray(value)
        if is_ours and dataclasses.is_dataclass(value):
            # Whatever else these hold is derived from their fields.
            return kind, [getattr(value, field.name) for field in dataclasses.fields(value)]
        if kind.__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            # Its pickle holds a random number.
            return kind, value.__wrapped__
        if value is check_random_state(None):
            # Every SciPy distribution holds NumPy's global generator, whose state is by chance.
            return ()
        if isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
            # np.frompyfunc hides its function, and gives every lambda the same name.
            return (_unmatchable(),)
        try:
            # Ufuncs and regular expressions are in the table.
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            return (self.unreadable(value),)
        if isinstance(reduced, str):
            return reduced, getattr(value, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _unmatchable() -> str:
    return uuid.uuid4().hex


def home_of(value: Any) -> tuple[str, str] | None:
    """Give the module and the name under which a class or function is found, if it is."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if module in sys.modules and isinstance(name, str):
        with suppress(AttributeError):
            if attrgetter(name)(sys.modules[module]) is value:
                return module, name
    return None


def written_in(definition: Any) -> str:
    """Give the module of a class or function. `functools.wraps` falsifies ``__module__``."""
    if isinstance(definition, types.FunctionType):
        return definition.__globals__.get("__name__") or "__main__"
    return definition.__module__ or "__main__"


def _definition(value: Any) -> Any:
    """Identify library code by name and version, and the user's code by its content."""
    module = value.__module__ or "__main__"
    name = (module, value.__qualname__)
    members = {key: member for key, member in vars(value).items() if key not in _BOOKKEEPING}
    if isinstance(value, type):
        if is_library(module) and "<" not in value.__qualname__:
            return name, _module_state(module)
        return name, value.__bases__, members
    if is_library(module) and is_library(written_in(value)) and home_of(value):
        return name, _module_state(module)
    closure = [_content(cell) for cell in value.__closure__ or ()]
    own = name, value.__code__, value.__defaults__, value.__kwdefaults__, closure, members
    if is_library(written_in(value)):
        return own, _module_state(written_in(value))
    names = sorted(names_in(value.__code__))
    used = {key: value.__globals__.get(key) for key in names}
    return own, used, _attributes([*used.values(), *closure], names)


def _content(cell: types.CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents


def _attributes(values: list[Any], names: list[str]) -> dict[tuple[str, str], Any]:
    """Give what some code may read from the user's modules among `values`, as in ``config.P``."""
    found: dict[tuple[str, str], Any] = {}
    while values:
        module = values.pop()
        if isinstance(module, types.ModuleType) and not is_library(module.__name__):
            for name in names:
                if name in vars(module) and (module.__name__, name) not in found:
                    found[module.__name__, name] = vars(module)[name]
                    values.append(vars(module)[name])
    return found


def names_in(code: types.CodeType) -> set[str]:
    """Give the globals, attributes and modules that some code names."""
    nested = (names_in(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
    return set(code.co_names).union(*nested)


@functools.cache
def is_library(module: str) -> bool:
    """Tell an installed module from one that the user may edit."""
    package = module.partition(".")[0]
    if package == "bayescv" or package in sys.stdlib_module_names:
        return True
    # A namespace package has no file of its own.
    files = (getattr(sys.modules.get(name), "__file__", None) for name in (package, module))
    path = next(filter(None, files), "")
    return package != "__main__" and (path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path)


def _module_state(module: str) -> Any:
    if is_library(module):
        return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", None))
    found = sys.modules.get(module)
    if path := getattr(found, "__file__", None):
        with suppress(OSError):
            return Path(path).read_bytes()
    return None if hasattr(found, "__path__") else _unmatchable()
