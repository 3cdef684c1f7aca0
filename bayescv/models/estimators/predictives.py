"""The kinds of regressor that have a predictive distribution, and how to read it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import PoissonRegressor, TweedieRegressor
from sklearn.preprocessing import KBinsDiscretizer, QuantileTransformer

from bayescv.estimators.glm import BayesianGLM
from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.noise import COUNT_NOISES, WithNoise
from bayescv.estimators.sampled import SampledEstimator
from bayescv.models.composite.predictor import Core, innermost
from bayescv.stats.distributions.predictives import Counts, StudentT

# Steps that follow the ranks of y have no slope that a density could use.
RANK_BASED = (KBinsDiscretizer, QuantileTransformer)


@dataclass(frozen=True)
class Kind:
    """A kind of predictive distribution.

    Attributes
    ----------
    read : callable or None
        Gives it for a fitted estimator and some features; None if it comes from posterior draws.
    is_mass : bool or None
        Whether it is over counts; None if only a fit shows that.
    has_power_tails : bool
    """

    read: Callable[[Any, Any], Any] | None
    is_mass: bool | None = False
    has_power_tails: bool = False


def checked(prediction: Any, n_outputs: int) -> np.ndarray:
    """Give predictions as (rows, outputs), refusing any that are not numbers."""
    prediction = np.asarray(prediction, dtype=float).reshape(len(prediction), n_outputs)
    if not np.isfinite(prediction).all():
        raise ValueError("it predicted NaN or infinity.")
    return prediction


def _mean(fitted: Any, X: Any) -> np.ndarray:
    return checked(fitted.predict(X), 1)[:, 0]


def _normal(fitted: Any, X: Any) -> StudentT:
    mean, std = fitted.predict(X, return_std=True)
    return StudentT(checked(mean, 1)[:, 0], np.ravel(std))


def _process(fitted: Any, X: Any) -> StudentT:
    """Add a Gaussian process's noise variance, alpha, which it leaves out of its std."""
    latent = _normal(fitted, X)
    noise = np.max(fitted.alpha) if np.ptp(fitted.alpha) == 0 else np.nan
    return StudentT(latent.loc, np.sqrt(latent.scale**2 + noise * np.square(fitted._y_train_std)))


def _conjugate(fitted: Any, X: Any) -> StudentT:
    return fitted._solution.predictive(fitted._features(X))


def _student_t(fitted: Any, X: Any) -> StudentT:
    mean = _mean(fitted, X)
    return StudentT(mean, np.full(len(mean), fitted.scale_), fitted.df_)


def _negative_binomial(fitted: Any, X: Any) -> Counts:
    return Counts(_mean(fitted, X), fitted.alpha_)


@lru_cache
def _gives_std(kind: Any) -> bool:
    # DummyRegressor accepts return_std only to answer with zeros.
    takes_std = "return_std" in inspect.signature(getattr(kind, "predict", repr)).parameters
    return takes_std and kind.__name__ != "DummyRegressor"


NORMAL = Kind(_normal)
POISSON = Kind(lambda fitted, X: Counts(_mean(fitted, X)), is_mass=True)
NOISES = {
    "normal": NORMAL,
    "student_t": Kind(_student_t, has_power_tails=True),
    "poisson": POISSON,
    "negative_binomial": Kind(_negative_binomial, is_mass=True),
}
# The first class that an estimator is an instance of gives its kind.
KINDS: dict[type, Callable[[Any], Kind | None]] = {
    WithNoise: lambda noisy: NOISES.get(noisy.noise),
    BayesianLinear: lambda _: Kind(_conjugate, has_power_tails=True),
    BayesianGLM: lambda glm: Kind(None, glm.family in COUNT_NOISES, glm.family == "student_t"),
    SampledEstimator: lambda _: Kind(None, is_mass=None),
    GaussianProcessRegressor: lambda _: Kind(_process),
    PoissonRegressor: lambda _: POISSON,
    TweedieRegressor: lambda tweedie: POISSON if tweedie.power == 1 else None,
    object: lambda other: NORMAL if _gives_std(other.__class__) else None,
}


def _own_kind(regressor: Any) -> Kind | None:
    return next(find for base, find in KINDS.items() if isinstance(regressor, base))(regressor)


def kind_of(core: Core) -> Kind | None:
    """Give the kind of a regressor's distribution, if it can be put on the scale of y."""
    return None if lost_in_transform(core) else _own_kind(core.estimator)


def lost_in_transform(core: Core) -> str | None:
    """Say why a regressor's distribution cannot be taken back through its transform of y."""
    if not core.transformers or (kind := _own_kind(core.estimator)) is None:
        return None
    if kind.is_mass:
        return "It takes a transform of y for counts, so it has no ELPD. Leave the transform out."
    for step in core.transformers:
        if isinstance(step, RANK_BASED):
            return (
                f"Its {type(step).__name__} is not smooth and one to one, so it has no ELPD, and "
                "its MSE is that of its own predictions. Use PowerTransformer or a log."
            )
    return None


def has_density(estimator: Any) -> bool:
    """Tell whether an estimator, fitted or not, gives a predictive distribution."""
    if is_classifier(estimator):
        return hasattr(estimator, "predict_proba")
    return kind_of(innermost(estimator)) is not None
