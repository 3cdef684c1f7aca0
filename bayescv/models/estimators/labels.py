"""Which estimators make no use of a frame's names and types."""

from numbers import Number
from typing import Any

import sklearn
from sklearn import impute, preprocessing

from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.noise import WithNoise
from bayescv.models.composite.walk import parameters_of, steps_of
from bayescv.models.estimators.pipelines import RESCALERS

# These make an array of X before all else. They are matched exactly, since a subclass may not.
ARRAY_PACKAGES = tuple(
    f"sklearn.{name}"
    for name in (
        *("cross_decomposition", "decomposition", "discriminant_analysis", "kernel_ridge"),
        *("linear_model", "naive_bayes", "neighbors", "svm"),
    )
)
ARRAY_TYPES = (
    *RESCALERS,
    BayesianLinear,
    impute.SimpleImputer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    preprocessing.SplineTransformer,
)


def ignores_labels(estimator: Any) -> bool:
    """Tell whether an estimator's first step is sure to make an array of X, and to pass on one."""
    first = steps_of(estimator)[0]
    if type(first) is WithNoise:
        return isinstance(first.cv, int) and ignores_labels(first.estimator)
    if not (type(first) in ARRAY_TYPES or type(first).__module__.startswith(ARRAY_PACKAGES)):
        return False
    gives_frames = hasattr(first, "_sklearn_output_config")
    if gives_frames or sklearn.get_config()["transform_output"] != "default":
        return False
    # A function, a splitter or an estimator among its settings might be handed X as it came.
    return all(map(_is_plain, parameters_of(first).values()))


def _is_plain(value: Any) -> bool:
    items = value if isinstance(value, tuple) else [value]
    return all(item is None or isinstance(item, Number | str) for item in items)
