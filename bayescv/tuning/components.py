"""Find the PLS calibrations among the user's models, and their numbers of components."""

from collections.abc import Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import ParameterGrid

from bayescv.models.composite.naming import describe_parameters
from bayescv.models.composite.walk import (
    MAX_VARIANTS,
    Role,
    inside,
    is_estimator,
    is_search,
    steps_of,
    variants_of,
    walk,
)
from bayescv.tuning.family import flatten
from bayescv.tuning.select import Select


def components_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Give each PLS model's components; for a model that chooses, those of each PLS choice."""
    found = {
        label: _count(model) or _counts_by_choice(model)
        for label, model in given.items()
        if is_estimator(model)
    }
    return {label: counts for label, counts in found.items() if counts}


def _count(model: Any) -> int | None:
    """Follow wrappers to the estimator that predicts. A search on the way leaves that open."""
    if isinstance(model, PLSRegression):
        return int(model.n_components) if isinstance(model.n_components, Integral) else None
    if not is_estimator(model) or is_search(model) or isinstance(model, Select):
        return None
    return next((_count(inner) for role, inner in inside(model) if role is Role.DELEGATE), None)


def _counts_by_choice(model: Any) -> dict[str, int]:
    last, candidates = steps_of(model)[-1], {}
    if isinstance(last, Select):
        candidates = flatten(last.candidates)[0]
    elif is_search(last) and hasattr(last, "param_grid") and _holds_pls(last):
        points = islice(ParameterGrid(last.param_grid), MAX_VARIANTS)
        candidates = dict(zip(map(describe_parameters, points), variants_of(last), strict=False))
    return {label: count for label, one in candidates.items() if (count := _count(one))}


def _holds_pls(search: Any) -> bool:
    return any(isinstance(part.estimator, PLSRegression) for part in walk(search))
