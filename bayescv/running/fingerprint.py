"""Digests that change whenever an object's behaviour could, and are equal across processes.

A pickle will not do: it names a function without its code, and its bytes vary between runs.
"""

import dataclasses
import functools
import hashlib
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    """Digest a value. An object may stand in for itself with a ``fingerprint`` attribute."""
    try:
        return _digest(value, {}).hex()
    except RecursionError:
        return _unmatchable()


def _unmatchable() -> str:
    """Stand for what cannot be read, such as a connection: it might have changed."""
    return uuid.uuid4().hex


def _digest(value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
    """Digest each object once. `seen` keeps them alive, so that no identity is reused."""
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | np.dtype):
        return hashlib.sha256(repr(value).encode()).digest()
    if id(value) not in seen:
        seen[id(value)] = value, b"cycle"
        digest = hashlib.sha256(type(value).__qualname__.encode())
        if type(value) is np.ndarray and value.dtype.kind in "biufcSU":
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            for part in _parts(value):
                digest.update(_digest(part, seen))
        seen[id(value)] = value, digest.digest()
    return seen[id(value)][1]


def _parts(value: Any) -> Any:
    """List what determines a composite value."""
    if type(value) in (list, tuple):
        return value
    if type(value) is dict:
        return value.items()
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, types.ModuleType):
        return value.__name__, _module_state(value.__name__)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, type | types.FunctionType):
        return _definition(value)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(getattr(type(value), "fingerprint", None), property | functools.cached_property):
        return (value.fingerprint,)
    if isinstance(value, pd.DataFrame):
        return list(value.columns), value.index, [column.array for _, column in value.items()]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return repr(value.dtype), getattr(value, "categories", None), np.asarray(value)
    if dataclasses.is_dataclass(value):
        return type(value), [getattr(value, field.name) for field in dataclasses.fields(value)]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return (_unmatchable(),)
    if isinstance(reduced, str):
        return reduced, getattr(value, "__wrapped__", None)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _definition(value: Any) -> Any:
    """Identify library code by name and version, and the user's code by its content."""
    module = value.__module__ or "__main__"
    name = (module, value.__qualname__)
    if _is_library(module) and "<" not in value.__qualname__:
        return name, _module_state(module)
    if isinstance(value, type):
        hidden = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl")
        members = {key: member for key, member in vars(value).items() if key not in hidden}
        return name, value.__bases__, members
    used = {key: value.__globals__.get(key) for key in sorted(_names(value.__code__))}
    closure = [cell.cell_contents for cell in value.__closure__ or ()]
    return name, value.__code__, value.__defaults__, value.__kwdefaults__, closure, used


def _names(code: types.CodeType) -> set[str]:
    nested = (_names(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
    return set(code.co_names).union(*nested)


@functools.cache
def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "bayescv" or package in sys.stdlib_module_names:
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and (path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path)


def _module_state(module: str) -> Any:
    if _is_library(module):
        return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", None))
    path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path).read_bytes() if path else _unmatchable()
