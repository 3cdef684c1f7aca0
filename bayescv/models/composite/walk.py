"""The one walk through pipelines, searches and wrappers: their parts, and what each does."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ParameterGrid, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

# These hand all their training rows, in order, to the estimators inside them.
ROW_PRESERVING = (
    Pipeline,
    FeatureUnion,
    ColumnTransformer,
    TransformedTargetRegressor,
    VotingClassifier,
    VotingRegressor,
)
# These and searches hand on y as it is, where others may transform it or take it apart.
RESPONSE_PRESERVING = (Pipeline, CalibratedClassifierCV, VotingClassifier, VotingRegressor)
# Of a search's candidates, so many are listed at most, and so many checked before any fit.
MAX_VARIANTS, MAX_CHECKED_CANDIDATES = 10_000, 200


class Role(Enum):
    """What an estimator does for the one around it."""

    STEP = auto()
    RESPONSE_STEP = auto()
    # Its predictions are those of the outer estimator.
    DELEGATE = auto()
    # Its predictions are combined, recalibrated or chosen among.
    MEMBER = auto()


@dataclass(frozen=True)
class Part:
    """An estimator at any depth inside another.

    Attributes
    ----------
    estimator : estimator
    outer : tuple
        The estimators around it, from the outermost in.
    predicts : bool
        False if it only helps to transform X or y.
    gets_all_rows : bool
        Whether it is fitted to the very rows that the outermost estimator is given.
    resampler : estimator or None
        An earlier step that adds or drops rows.
    """

    estimator: Any
    outer: tuple[Any, ...] = ()
    predicts: bool = True
    gets_all_rows: bool = True
    resampler: Any = None

    @property
    def gets_response(self) -> bool:
        """Whether it is known to predict y as the user gave it."""
        keep = (isinstance(outer, RESPONSE_PRESERVING) or is_search(outer) for outer in self.outer)
        return self.predicts and all(keep)


def walk(estimator: Any) -> Iterator[Part]:
    """Give an estimator and all that may be fitted inside it, each before its own parts."""
    return _walk(Part(estimator))


def _walk(part: Part) -> Iterator[Part]:
    yield part
    outer, resampler = part.estimator, part.resampler
    # What is frozen is the user's own object, which is never fitted and must not be changed.
    for role, inner in () if isinstance(outer, FrozenEstimator) else inside(outer):
        predicts = part.predicts and role in (Role.DELEGATE, Role.MEMBER)
        is_final = inner is getattr(outer, "final_estimator", None)
        keeps_rows = (isinstance(outer, ROW_PRESERVING) or is_final) and resampler is None
        path = (*part.outer, outer)
        yield from _walk(Part(inner, path, predicts, part.gets_all_rows and keeps_rows, resampler))
        if isinstance(outer, Pipeline) and hasattr(inner, "fit_resample"):
            resampler = inner


def inside(outer: Any) -> list[tuple[Role, Any]]:
    """List the estimators directly inside another. A fitted search or transform gives its own."""
    if isinstance(outer, FrozenEstimator):
        return [(Role.DELEGATE, outer.estimator)]
    if isinstance(outer, Pipeline):
        last = outer.steps[-1][1]
        steps = _estimators_in(outer.steps)
        return [(Role.DELEGATE if step is last else Role.STEP, step) for step in steps]
    if isinstance(outer, TransformedTargetRegressor):
        regressor = getattr(outer, "regressor_", outer.regressor)
        transformer = getattr(outer, "transformer_", outer.transformer)
        if transformer is None:
            transformer = FunctionTransformer(outer.func, outer.inverse_func)
        regressor = LinearRegression() if regressor is None else regressor
        return [(Role.DELEGATE, regressor), (Role.RESPONSE_STEP, transformer)]
    if hasattr(outer, "best_estimator_"):
        return [(Role.DELEGATE, outer.best_estimator_)]
    if is_search(outer):
        ahead = [name for name, _ in getattr(outer.estimator, "steps", [])[:-1]]
        return [(Role.DELEGATE, outer.estimator)] + [
            (Role.STEP if name.split("__")[0] in ahead else _role_of(value), value)
            for grid in _grids_of(outer)
            for name, values in grid.items()
            for value in _estimators_in(values)
        ]
    return [(_role_of(one), one) for one in _estimators_in(parameters_of(outer))]


def parameters_of(estimator: Any) -> dict[str, Any]:
    """Give ``get_params(deep=False)``, without reading the class's signature each time."""
    if getattr(estimator.get_params, "__func__", None) is not BaseEstimator.get_params:
        return estimator.get_params(deep=False)
    return {name: getattr(estimator, name) for name in _parameter_names(estimator.__class__)}


@lru_cache
def _parameter_names(kind: Any) -> list[str]:
    return kind._get_param_names()


def steps_of(estimator: Any) -> list[Any]:
    """List the steps that run, the predictor last. A subclass of Pipeline is one step."""
    if type(estimator) is not Pipeline:
        return [estimator]
    return [step for _, inner in inside(estimator) for step in steps_of(inner)]


def variants_of(search: Any) -> Iterator[Any]:
    """Give a search's candidates, as far as it lists their settings."""
    listed = [
        grid for grid in _grids_of(search) if not any(hasattr(v, "rvs") for v in grid.values())
    ]
    for point in islice(ParameterGrid(listed), MAX_VARIANTS) if listed else ():
        yield clone(search.estimator).set_params(**clone(point, safe=False))


def is_estimator(value: Any) -> bool:
    """Tell an estimator from any other parameter value."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator tunes another, and then predicts as that one does."""
    has_both = hasattr(estimator, "refit") and hasattr(estimator, "estimator")
    return has_both and not isinstance(estimator, TunedThresholdClassifierCV | FrozenEstimator)


def _grids_of(search: Any) -> list[dict[str, Any]]:
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    return [grid for grid in (grids if isinstance(grids, list) else [grids]) if type(grid) is dict]


def _role_of(inner: Any) -> Role:
    # Some estimators show the method only once fitted, and a frozen one only on the instance.
    predicts = hasattr(type(inner), "predict") or hasattr(inner, "predict")
    return Role.MEMBER if predicts else Role.STEP


def _estimators_in(value: Any) -> Iterator[Any]:
    if is_estimator(value):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _estimators_in(item)
