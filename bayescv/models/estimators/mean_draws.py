"""The mean responses of a fitted Bayesian estimator, in each posterior draw."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.inputs import densified
from bayescv.errors import InputError
from bayescv.estimators.glm import BayesianGLM
from bayescv.estimators.linear import BayesianLinear
from bayescv.models.composite.predictor import innermost, possible_cores
from bayescv.models.estimators.predictions import Fitted
from bayescv.models.means import NO_DRAWS, LinearMean, Means
from bayescv.stats.draws import Need

# Exact draws are cheap, and this many put a probability within 0.01.
N_EXACT_DRAWS = 10_000


def check_has_draws(estimator: Any) -> None:
    """Refuse an estimator that cannot come to predict from a posterior."""
    cores = possible_cores(estimator)
    if not any(isinstance(core.estimator, BayesianGLM | BayesianLinear) for core in cores):
        raise InputError(NO_DRAWS)


def estimator_means(fitted: Fitted, X: Any, y: np.ndarray, seed: int) -> Means:
    """Take features through the fitted steps, and give their means on the scale of y."""
    check_has_draws(fitted.estimator)
    core = innermost(fitted.estimator, X)
    estimator, features = core.estimator, np.asarray(densified(core.X), dtype=float)
    warp = core.warp(fitted.y) if core.transformers else None
    observed = y if warp is None else warp.forward(y)
    if isinstance(estimator, BayesianLinear):
        means = _linear_means(estimator, features, observed, seed)
    else:
        means = _glm_means(estimator, features, observed)
    return means if warp is None else means.transformed(warp)


def _linear_means(linear: BayesianLinear, X: np.ndarray, y: np.ndarray, seed: int) -> Means:
    solution = linear._solution
    level, slopes, sigma = solution.draws(N_EXACT_DRAWS, np.random.default_rng(seed))
    mean = LinearMean(solution.centred(X), lambda centred: centred @ slopes.T + level)

    def log_lik(rows: np.ndarray) -> np.ndarray:
        return -np.square((y[rows, None] - mean(rows)) / sigma) / 2 - np.log(sigma)

    return Means(mean, [X], np.ones(len(X)), lambda rows: sigma[None], log_lik=log_lik)


def _glm_means(glm: BayesianGLM, X: np.ndarray, y: np.ndarray) -> Means:
    def log_lik(rows: np.ndarray) -> np.ndarray:
        model = glm._build(X[rows], glm._encode(y[rows]), np.ones(len(rows)))
        return model.evaluator(glm._chains)(np.arange(len(rows)), Need.DENSITY).log_lik

    means = replace(glm._model.means_at(glm._chains, X), log_lik=log_lik)
    has_name = means.is_rate and glm.classes_.tolist() != [0, 1]
    return replace(means, event=str(glm.classes_[1])) if has_name else means
