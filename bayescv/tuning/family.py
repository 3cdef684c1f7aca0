"""Candidates over a grid of parameters."""

import inspect
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice, product
from typing import Any

import numpy as np
from sklearn.base import clone

from bayescv.errors import InputError
from bayescv.models.composite.naming import describe_parameters, describe_value
from bayescv.models.composite.walk import is_estimator

MAX_CANDIDATES = 10_000


class Family(Mapping[str, Any]):
    """Candidates by label, simplest first, as `family` gives them.

    Attributes
    ----------
    parameters : dict
        Each candidate's parameters, by label.
    """

    def __init__(self, members: dict[str, Any], parameters: dict[str, dict[str, Any]]) -> None:
        self._members, self.parameters = members, parameters

    def __getitem__(self, label: str) -> Any:
        return self._members[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        labels = list(self)
        return f"<Family of {len(labels)}, from {labels[0]} to {labels[-1]}>"


def family(base: Any, grid: Mapping[str, Iterable[Any]]) -> Family:
    """Make one candidate for each combination of parameter values.

    The order given is the order of simplicity, which the one-standard-error rule relies on: list
    the simplest values first (few components, large penalties). With several parameters the last
    one varies fastest.

    Parameters
    ----------
    base : estimator or callable
        An estimator whose parameters the grid sets, or a function that takes them as keyword
        arguments and returns any kind of model.
    grid : dict
        The values of each parameter, in a list, or in a dict that names them. At most 10,000
        combinations.

    Returns
    -------
    Family
        A mapping from labels such as ``"degree=3"`` to models.
    """
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("The grid must be a dict such as {'alpha': [10, 1, 0.1]}, and not empty.")
    values = {name: _listed(name, given) for name, given in grid.items()}
    if (size := math.prod(map(len, values.values()))) > MAX_CANDIDATES:
        raise InputError(
            f"The grid has {size:,} combinations, past the limit of {MAX_CANDIDATES:,}. "
            "Use a coarser grid."
        )
    members, parameters = {}, {}
    for point in product(*map(_named, values.values())):
        shown = {name: one for name, (one, _) in zip(values, point, strict=True)}
        if (label := describe_parameters(shown)) in members:
            raise InputError(
                "The grid has values that are equal or print alike. List each once, or name them "
                "in a dict."
            )
        members[label] = _member(base, {n: one for n, (_, one) in zip(values, point, strict=True)})
        parameters[label] = shown
    return Family(members, parameters)


def _named(values: Any) -> list[tuple[Any, Any]]:
    """Pair each value with what stands for it in labels: its key in a dict, or else itself."""
    if isinstance(values, Mapping):
        return list(values.items())
    alike, named = Counter(map(describe_value, values)), []
    for number, value in enumerate(values, start=1):
        # Only their addresses told these apart.
        is_anonymous = alike[describe_value(value)] > 1 and " at 0x" in repr(value)
        named.append((f"{describe_value(value)} #{number}" if is_anonymous else value, value))
    return named


def _listed(name: str, given: Any) -> Any:
    if isinstance(given, str) or not isinstance(given, Iterable) or is_estimator(given):
        raise InputError(f"The grid's {name!r} must be a list of values, such as [{given!r}].")
    if isinstance(given, set | frozenset):
        raise InputError(
            f"The grid's {name!r} is a set, which has no order. List it simplest first."
        )
    values = given if isinstance(given, Sized) else list(islice(given, MAX_CANDIDATES + 1))
    if not len(values):
        raise InputError(f"The grid's {name!r} is empty. Give it at least one value.")
    return values


def _member(base: Any, point: dict[str, Any]) -> Any:
    if is_estimator(base):
        try:
            return clone(base).set_params(**clone(point, safe=False))
        except ValueError as error:
            raise InputError(
                f"The grid does not fit the estimator. {error} In a pipeline, write step__name."
            ) from error
    if not callable(base):
        raise InputError(
            "A family's base must be an estimator, or a function that returns a model."
        )
    try:
        inspect.signature(base).bind(**point)
    except TypeError as error:
        raise InputError(f"The grid {list(point)} does not fit the function: {error}.") from error
    return base(**point)


def flatten(models: Any) -> tuple[dict[str, Any], dict[str, dict[str, dict[str, Any]]]]:
    """Give every model under its full label, and each family's parameters by those labels."""
    if not isinstance(models, Mapping) or hasattr(models, "children") or not models:
        raise InputError(
            "Pass the models as a dict, such as {'ridge': Ridge()}, with at least one."
        )
    flat: dict[str, Any] = {}
    families = {}
    if isinstance(models, Family):
        families[""] = {label: _plain(point) for label, point in models.parameters.items()}
    for name, value in models.items():
        if not isinstance(name, str):
            raise InputError(f"Model labels must be text, not {name!r}.")
        members = {name: value}
        if isinstance(value, Family | dict):
            members = {f"{name}[{label}]": member for label, member in value.items()}
            if not members:
                raise InputError(f"The family {name!r} is empty. Give it a candidate.")
        if isinstance(value, Family):
            families[name] = dict(zip(members, map(_plain, value.parameters.values()), strict=True))
        if repeated := flat.keys() & members:
            raise InputError(f"Two models have the label {repeated.pop()!r}. Rename one.")
        flat |= members
    return flat, families


def real_parameters(member: Any, names: Iterable[str]) -> list[str]:
    """List the parameters whose default is a float, so that a value of 1 is no least count."""
    if not is_estimator(member):
        return []
    parts, found = {"": member} | member.get_params(), []
    for name in names:
        path, _, own = name.rpartition("__")
        declared = inspect.signature(type(parts.get(path))).parameters if path in parts else {}
        if own in declared and isinstance(declared[own].default, float):
            found.append(name)
    return found


def _plain(point: dict[str, Any]) -> dict[str, Any]:
    """Keep parameters that are numbers or text as they are, and describe the others."""
    items = {name: v.item() if isinstance(v, np.generic) else v for name, v in point.items()}
    return {
        k: v if isinstance(v, int | float | str) else describe_value(v) for k, v in items.items()
    }
