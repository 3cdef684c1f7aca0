"""The user's own code that a job reaches, and whether another process has the same.

What is defined in a script, a notebook or a function travels to a worker whole. What lives in a
module travels by name, and the worker's import may differ from the caller's: the file was edited
since, or an attribute was set.
"""

import importlib
import pickle
import sys
import types
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import cloudpickle

from bayescv.running.caching.fingerprint import Digester, home_of, is_library, names_in, written_in

# A module's name, and an attribute's name within it.
Address = tuple[str, str]


@dataclass(frozen=True)
class UserCode:
    """The user's classes, functions and module attributes on which some values depend.

    Attributes
    ----------
    copied : dict
        The classes and functions that a pickle would hold whole, by their identity.
    sent : dict
        Those of them that the values' own pickle holds. A worker finds the rest in its imports.
    imported : dict
        The digest of all that a worker would import, by its address.
    is_present : bool
        Whether any code is the user's.
    """

    copied: dict[int, Any]
    sent: dict[int, Any]
    imported: dict[Address, str]
    is_present: bool

    @classmethod
    def of(cls, value: Any) -> Self:
        """Follow a value to its code, and that code to all that it names."""
        tracer, found = _Tracer(), _code_in(value)
        tracer.hexdigest(found)
        imported: dict[Address, str] = {}
        while waiting := tracer.addresses - imported.keys():
            for address in waiting:
                imported[address] = tracer.digest_at(address)
        is_present = bool(imported) or any(map(_is_users, tracer.copied.values()))
        sent = {id(one): one for one in found if id(one) in tracer.copied}
        return cls(tracer.copied, sent, imported, is_present)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Give the code of several values together."""
        parts = list(parts)
        return cls(
            {key: value for part in parts for key, value in part.copied.items()},
            {key: value for part in parts for key, value in part.sent.items()},
            {key: value for part in parts for key, value in part.imported.items()},
            any(part.is_present for part in parts),
        )


def _code_in(value: Any) -> tuple:
    """List the classes, functions and modules that a value's pickle holds or names."""
    finder = _Finder()
    # What cannot be pickled goes to no worker.
    with suppress(Exception):
        finder.dump(value)
    return tuple(finder.found)


def first_difference(imported: Mapping[Address, str]) -> str | None:
    """Name something that this process imports otherwise than the caller did."""
    for module in sorted({module for module, _ in imported}):
        try:
            importlib.import_module(module)
        except Exception:
            return module
    for address, digest in sorted(imported.items()):
        if _Tracer().digest_at(address) != digest:
            return ".".join(address)
    return None


def imported_files() -> frozenset[str]:
    """Give the files of the modules in this process that the user may edit."""
    modules = (module for name, module in sys.modules.copy().items() if not is_library(name))
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return frozenset(filter(None, paths))


def _is_users(definition: Any) -> bool:
    return not is_library(written_in(definition))


def _is_imported(module: str) -> bool:
    """Tell whether a worker would import a module, and not be sent its contents."""
    by_value = cloudpickle.list_registry_pickle_by_value()
    return module in sys.modules and not any(
        f"{module}.".startswith(f"{name}.") for name in by_value
    )


def _is_definition(value: Any) -> bool:
    # The last are decorated functions, such as those of `functools.cache`.
    return isinstance(value, type | types.FunctionType) or (
        callable(value) and "__wrapped__" in getattr(value, "__dict__", ())
    )


class _Finder(cloudpickle.Pickler):
    def __init__(self) -> None:
        nowhere = types.SimpleNamespace(write=len)
        super().__init__(nowhere, pickle.HIGHEST_PROTOCOL, buffer_callback=lambda buffer: False)
        self.found: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType) or _is_definition(value):
            self.found.append(value)
        kind = type(value)
        if kind.__module__.startswith("bayescv.") and kind.__reduce__ is not object.__reduce__:
            # An adapter that pickles itself to bytes would hide the code in its graphs.
            return object, (), vars(value)
        return super().reducer_override(value)


class _Tracer(Digester):
    """Digests up to whatever has an address of its own, and notes that address."""

    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[Address] = set()
        self.copied: dict[int, Any] = {}
        self._root: Any = None

    def digest_at(self, address: Address) -> str:
        """Digest what is at an address, whatever was digested before."""
        module, name = address
        try:
            self._root = attrgetter(name)(sys.modules[module])
        except AttributeError:
            return ""
        self._seen.clear()
        return self.hexdigest(self._root)

    def unreadable(self, value: Any) -> Any:
        # Each process has its own locks and connections.
        return None

    def parts(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            self._note_module(value.__name__)
            return (value.__name__,)
        if _is_definition(value):
            home = home_of(value)
            if home is None or home[0] == "__main__" or not _is_imported(home[0]):
                self.copied[id(value)] = value
            elif is_library(home[0]):
                self.addresses |= _patches(value)
            elif value is not self._root:
                self.addresses.add(home)
                return home
        if isinstance(value, types.FunctionType) and _is_users(value):
            for module in _modules_named(value):
                self._note_module(module)
        return super().parts(value)

    def _note_module(self, module: str) -> None:
        """Note a module's every attribute, since code that holds it may read any."""
        if _is_imported(module) and not is_library(module):
            names = (name for name in vars(sys.modules[module]) if not name.startswith("__"))
            self.addresses |= {(module, name) for name in names}


def _patches(definition: Any) -> set[Address]:
    """Find the user's functions that were put in the place of a library's methods."""
    return {
        (base.__module__, f"{base.__qualname__}.{name}")
        for base in getattr(definition, "__mro__", ())
        for name, member in vars(base).items()
        if isinstance(member, types.FunctionType)
        and written_in(member) in sys.modules
        and _is_users(member)
    }


def _modules_named(function: types.FunctionType) -> set[str]:
    """Give the modules that a function may import when it is called."""
    names = names_in(function.__code__)
    names |= {constant for constant in function.__code__.co_consts if isinstance(constant, str)}
    package = function.__globals__.get("__package__") or ""
    while package:
        names |= {f"{package}.{name}" for name in names}
        package = package.rpartition(".")[0]
    return names & sys.modules.keys() - {"__main__"}
