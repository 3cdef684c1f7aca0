"""The mean responses of a fitted Bayesian estimator, in each posterior draw."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayescv.errors import InputError
from bayescv.models.bayesian.transformed import normal_mean
from bayescv.models.estimators.forecasts import Fitted
from bayescv.models.estimators.glm import BayesianGLM
from bayescv.models.estimators.linear import BayesianLinear
from bayescv.models.estimators.pipelines import densified
from bayescv.models.estimators.wrappers import innermost, possible_cores
from bayescv.models.means import NO_DRAWS, Means
from bayescv.models.options import Transform

# Exact draws are cheap, and this many put a probability within 0.01.
N_EXACT_DRAWS = 10_000


def check_has_draws(estimator: Any) -> None:
    """Refuse an estimator that cannot come to predict from a posterior."""
    cores = possible_cores(estimator)
    if not any(isinstance(core.estimator, BayesianGLM | BayesianLinear) for core in cores):
        raise InputError(NO_DRAWS)


def estimator_means(fitted: Fitted, X: Any, seed: int) -> Means:
    """Take features through the fitted steps, and give their means on the scale of y."""
    check_has_draws(fitted.estimator)
    core = innermost(fitted.estimator, X)
    estimator, features = core.estimator, np.asarray(densified(core.X), dtype=float)
    if isinstance(estimator, BayesianLinear):
        means = _linear_means(estimator, features, seed)
    else:
        means = estimator._model.means_at(estimator._chains, features)
        if means.is_rate and estimator.classes_.dtype.kind not in "biuf":
            means = replace(means, event=str(estimator.classes_[1]))
    if not core.transformers:
        return means
    warp = core.warp(fitted.y)
    return means.transformed(partial(normal_mean, Transform(warp.forward, warp.inverse)))


def _linear_means(linear: BayesianLinear, X: np.ndarray, seed: int) -> Means:
    solution = linear._solution
    level, slopes, sigma = solution.draws(N_EXACT_DRAWS, np.random.default_rng(seed))
    return Means(
        lambda rows: solution.centred(X[rows]) @ slopes.T + level,
        [X],
        np.ones(len(X)),
        lambda rows: sigma[None],
    )
